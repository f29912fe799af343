package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/service"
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

// Paths are relative to the config file.
const configFormat = `cluster = "demo"
project = "demo-project"
region  = "us-central1"

[daemon]
state_dir     = "state"
socket        = "sock"
listen        = "127.0.0.1:0"
sync_interval = "1s"
backoff       = "3s"

[compute]
endpoint = "http://%s"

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

// cluster is the daemon and the simulators around it.
type cluster struct {
	voice  *narrator
	cfg    *config.Config
	zones  []string
	cloud  *gcesim.Cloud
	slurm  *slurmsim.Sim
	daemon control.Client
	port   net.Addr

	submitted, unfinished atomic.Int32 // jobs of this chapter

	faults   chan error // the first thing that broke in the background
	cleanups []func() error
}

func startCluster(ctx context.Context, voice *narrator) (*cluster, error) {
	c := &cluster{voice: voice, faults: make(chan error, 1)}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

func (c *cluster) start(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "gcpd-demo")
	if err != nil {
		return err
	}
	c.onClose(func() error { return os.RemoveAll(dir) })
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	text := fmt.Appendf(nil, configFormat, listener.Addr(), mpiNodes, burstJobs, gpuMachine)
	if c.cfg, err = config.Parse(filepath.Join(dir, "config.toml"), text); err != nil {
		return errors.Join(fmt.Errorf("%w\nset TMPDIR to a shorter path", err), listener.Close())
	}
	c.daemon = control.Client{Socket: c.cfg.Daemon.Socket}
	if err := c.startSlurm(ctx); err != nil {
		return errors.Join(err, listener.Close())
	}
	c.startCloud(listener)
	return c.startDaemon(ctx)
}

func (c *cluster) onClose(cleanup func() error) { c.cleanups = append(c.cleanups, cleanup) }

func (c *cluster) close() (err error) {
	for i := len(c.cleanups) - 1; i >= 0; i-- {
		err = errors.Join(err, c.cleanups[i]())
	}
	return err
}

func (c *cluster) report(fault error) {
	if fault == nil {
		return
	}
	select {
	case c.faults <- fault:
	default:
	}
}

func (c *cluster) startSlurm(ctx context.Context) (err error) {
	conf := slurmsim.Config{
		ClusterName: c.cfg.Cluster, SuspendTime: time.Second, JobStartTick: time.Second, RequeueHold: 3 * time.Second,
		OnHook: func(call slurmsim.Hook) { c.report(c.runHook(ctx, call)) },
		OnJob:  c.onJob,
	}
	for _, set := range c.cfg.Nodesets {
		nodes := hostlist.Sorted(set.Nodes)
		conf.Nodes = append(conf.Nodes, slurmsim.NodeSpec{Names: nodes})
		conf.Partitions = append(conf.Partitions, slurm.Partition{Name: set.Name, Nodes: nodes})
	}
	if c.slurm, err = slurmsim.New(conf); err != nil {
		return err
	}
	c.onClose(func() error {
		c.slurm.Close()
		return nil
	})
	return nil
}

func (c *cluster) submit(spec slurmsim.JobSpec) (slurm.JobID, error) {
	c.submitted.Add(1)
	c.unfinished.Add(1)
	return c.slurm.Submit(spec)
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

// runHook does what the hook's process does once it has read Slurm's resume file.
func (c *cluster) runHook(ctx context.Context, call slurmsim.Hook) error {
	c.voice.event(bySlurm, fmt.Sprintf("calls the %s hook for %s", call.Kind, call.Nodes))
	request := inbox.Request{Kind: inbox.Kind(call.Kind), At: time.Now(), Nodes: call.Nodes, ResumeFile: call.ResumeFile}
	if err := inbox.Put(c.cfg.Daemon.StateDir, request, func() (inbox.Owner, bool) { return inbox.Owner{}, false }); err != nil {
		return err
	}
	return c.daemon.Wake(ctx)
}

func (c *cluster) startCloud(listener net.Listener) {
	c.cloud = gcesim.New(gcesim.Options{
		RequestLatency: 20 * time.Millisecond, InsertDuration: time.Second, DeleteDuration: 500 * time.Millisecond,
		OnBoot:  func(vm gcesim.VM) { c.report(c.slurm.StartSlurmd(vm.Name, slurmsim.Slurmd{Addr: vm.IP})) },
		OnDeath: func(vm gcesim.VM) { c.slurm.StopSlurmd(vm.Name) },
		OnRequest: func(r gcesim.Request) {
			if strings.HasSuffix(r.Method, bulkInsert) {
				c.voice.event(byDaemon, fmt.Sprintf("sends one %s call for %s", bulkInsert, count(len(r.Names), "VM")))
			}
		},
	})
	c.zones = seed.Cloud(c.cloud, c.cfg, seed.DefaultMachineType)
	server := &http.Server{Handler: c.cloud, ReadHeaderTimeout: patience}
	go func() { c.report(server.Serve(listener)) }()
	c.onClose(func() error {
		defer c.cloud.Close()
		return server.Close()
	})
}

func (c *cluster) startDaemon(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	ready, stopped := make(chan net.Addr, 1), make(chan struct{})
	go func() {
		defer close(stopped)
		c.report(service.Run(ctx, service.Options{
			Config: c.cfg, Slurm: slurm.New(c.slurm), Log: zap.NewNop(), Ready: func(port net.Addr) { ready <- port },
		}))
	}()
	c.onClose(func() error {
		stop()
		<-stopped
		return nil
	})
	select {
	case c.port = <-ready:
		return nil
	case err := <-c.faults:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
