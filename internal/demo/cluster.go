package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rehearsal"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/seed"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	mpiNodes   = 4
	burstJobs  = 300
	gpuMachine = "a2-highgpu-8g"
)

const configFormat = `cluster = "demo"
project = "demo-project"
region  = "us-central1"

[daemon]
sync_interval = "1s"
backoff       = "3s"

[slurm]
suspend_time = "1s"

[nodeset.mpi]
instance_template = "compute"
machine_type      = "c2-standard-60"
max_nodes         = %d

[nodeset.batch]
instance_template = "compute"
max_nodes         = %d

[nodeset.gpu]
instance_template = "compute"
machine_type      = %q
max_nodes         = 2
`

// cluster is a rehearsal that says what it does.
type cluster struct {
	*rehearsal.Cluster
	voice                 *narrator
	configFile            string
	submitted, unfinished atomic.Int32 // jobs of this chapter
}

func startCluster(ctx context.Context, voice *narrator) (c *cluster, err error) {
	c = &cluster{voice: voice}
	file, err := os.CreateTemp("", "gcpd-demo-*.toml") // the daemon compares its config with the file
	if err != nil {
		return nil, err
	}
	c.configFile = file.Name()
	_, err = fmt.Fprintf(file, configFormat, mpiNodes, burstJobs, gpuMachine)
	if err = errors.Join(err, file.Close()); err == nil {
		c.Cluster, err = rehearsal.Start(ctx, c.options())
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(c.configFile))
	}
	return c, nil
}

func (c *cluster) close() error { return errors.Join(c.Close(), os.Remove(c.configFile)) }

func (c *cluster) options() rehearsal.Options {
	return rehearsal.Options{
		Load: func() (*config.Config, error) { return config.Load(c.configFile) }, MachineType: seed.DefaultMachineType,
		Slurm: slurmsim.Config{
			JobStartTick: time.Second, RequeueHold: 3 * time.Second, OnJob: c.onJob,
			OnHook: func(call slurmsim.Hook) {
				c.voice.event(bySlurm, fmt.Sprintf("calls the %s hook for %s", call.Kind, call.Nodes))
			},
		},
		Cloud: gcesim.Options{
			RequestLatency: 20 * time.Millisecond, InsertDuration: time.Second, DeleteDuration: 500 * time.Millisecond,
			OnRequest: func(r gcesim.Request) {
				if strings.HasSuffix(r.Method, bulkInsert) {
					c.voice.event(byDaemon, fmt.Sprintf("sends one %s call for %s", bulkInsert, count(len(r.Names), "VM")))
				}
			},
		},
	}
}

func (c *cluster) submit(spec slurmsim.JobSpec) (slurm.JobID, error) {
	c.submitted.Add(1)
	c.unfinished.Add(1)
	spec.Exclusive = true
	return c.Slurm.Submit(spec)
}

func (c *cluster) onJob(event slurmsim.JobEvent) {
	if event.Kind != slurmsim.JobFinished || c.unfinished.Add(-1) > 0 {
		return
	}
	subject := "job " + event.Job.ID.String()
	if jobs := int(c.submitted.Swap(0)); jobs > 1 {
		subject = count(jobs, "job")
	}
	c.voice.event(bySlurm, "has run "+subject+" to completion")
}
