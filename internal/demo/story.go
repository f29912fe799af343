package demo

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/report"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	patience     = 30 * time.Second // for any one step
	pollInterval = 25 * time.Millisecond
	jobTime      = time.Second

	bulkInsert    = "bulkInsert"
	mostBulkCalls = 10 // for the burst
)

func (c *cluster) tell(ctx context.Context) error {
	if err := c.awaitStatus(ctx, "the daemon's first sync", func(s control.Status) bool { return s.Synced }); err != nil {
		return err
	}
	for i, chapter := range []struct {
		title string
		play  func(context.Context) error
	}{
		{"A job that needs several nodes gets all its VMs at once", c.multiNodeJob},
		{"A burst of small jobs shares its calls to the cloud", c.burst},
		{"The cloud runs out of GPUs: the job shows why, and waits", c.stockout},
		{"What the daemon counted meanwhile", c.showMetrics},
		{"What the jobs have cost, at the simulated cloud's made-up prices", c.showCost},
	} {
		c.voice.text(fmt.Sprintf("\n%d. %s\n", i+1, chapter.title))
		if err := chapter.play(ctx); err != nil {
			return err
		}
	}
	c.voice.text(fmt.Sprintf("\nDone: %s completed and %s left, all simulated. To try a config of your own, run \"slurm-gcpd simulate --cluster\".",
		count(len(c.Slurm.Jobs()), "job"), count(len(c.Cloud.VMs()), "VM")))
	return nil
}

func (c *cluster) multiNodeJob(ctx context.Context) error {
	job, err := c.submit(slurmsim.JobSpec{Partition: "mpi", Nodes: mpiNodes, Duration: jobTime})
	if err != nil {
		return err
	}
	c.voice.event(byUser, fmt.Sprintf("submits job %d for %d nodes; the cloud has %s", job, mpiNodes, count(len(c.Cloud.VMs()), "VM")))
	return c.follow(ctx, mpiNodes, job)
}

func (c *cluster) burst(ctx context.Context) error {
	before := c.calls(bulkInsert)
	jobs := make([]slurm.JobID, burstJobs)
	for i := range jobs {
		var err error
		if jobs[i], err = c.submit(slurmsim.JobSpec{Partition: "batch", Duration: jobTime}); err != nil {
			return err
		}
	}
	c.voice.event(byUser, fmt.Sprintf("submits %s of one node each", count(len(jobs), "job")))
	if err := c.follow(ctx, len(jobs), jobs...); err != nil {
		return err
	}
	if calls := c.calls(bulkInsert) - before; calls > mostBulkCalls {
		return fmt.Errorf("the burst took %d bulk calls, and should take a few", calls)
	}
	return nil
}

func (c *cluster) stockout(ctx context.Context) error {
	stock := func(vms int) {
		for _, zone := range c.Zones {
			c.Cloud.SetCapacity(gcesim.Pool{Zone: zone, MachineType: gpuMachine}, vms)
		}
	}
	stock(0)
	c.voice.event(byCloud, "is set to have no "+gpuMachine+" in any zone")
	id, err := c.submit(slurmsim.JobSpec{Partition: "gpu", Duration: jobTime})
	if err != nil {
		return err
	}
	c.voice.event(byUser, fmt.Sprintf("submits job %d for a GPU node", id))

	var job slurmsim.Job
	if err := c.await(ctx, "the job to be requeued with the reason", func() bool {
		job, _ = c.Slurm.Job(id)
		return job.Restarts > 0 && strings.Contains(job.AdminComment, "stockout")
	}); err != nil {
		return err
	}
	c.voice.event(bySlurm, fmt.Sprintf("has requeued job %d, which now shows its owner:", id))
	c.voice.text("\n" + fold("    ", "AdminComment="+job.AdminComment))
	status, err := c.Daemon.Status(ctx)
	if err != nil {
		return err
	}
	explanation, err := c.Daemon.Explain(ctx, id.String())
	if err != nil {
		return err
	}
	c.voice.quote("slurm-gcpd status", report.Style{}.Status(status, time.Now()))
	c.voice.quote("slurm-gcpd explain "+id.String(), report.Style{}.Explanation(explanation, time.Now()))
	c.voice.text("")

	stock(gcesim.Unlimited)
	c.voice.event(byCloud, "is set to have "+gpuMachine+" again; nobody touches Slurm or the daemon")
	return c.follow(ctx, 1, id)
}

// follow reports jobs from their VMs' boot until those are gone.
func (c *cluster) follow(ctx context.Context, nodes int, jobs ...slurm.JobID) error {
	deletes := c.calls("instances.delete")
	subject := count(len(jobs), "job")
	if len(jobs) == 1 {
		subject = "job " + jobs[0].String()
	}

	// Kept by name, since on a slow machine the first may be gone before the last is up.
	booted := map[string]gcesim.VM{}
	if err := c.await(ctx, "the VMs of "+subject, func() bool {
		for _, vm := range c.Cloud.VMs() {
			if vm.Status == gcesim.StatusRunning && !vm.Doomed {
				booted[vm.Name] = vm
			}
		}
		return len(booted) >= nodes
	}); err != nil {
		return err
	}
	c.voice.event(byCloud, "has booted "+describe(booted))

	if err := c.await(ctx, subject+" to complete", func() bool {
		return !slices.ContainsFunc(jobs, func(id slurm.JobID) bool {
			job, _ := c.Slurm.Job(id)
			return job.State != slurmsim.Completed
		})
	}); err != nil {
		return err
	}

	if err := c.awaitStatus(ctx, "the idle VMs to be deleted", func(s control.Status) bool {
		return len(c.Cloud.VMs()) == 0 && !slices.ContainsFunc(s.Nodesets, func(set control.NodesetStatus) bool {
			return set.Nodes[control.Off] != len(c.Config.Nodeset(set.Name).Nodes)
		})
	}); err != nil {
		return err
	}
	c.voice.event(byDaemon, fmt.Sprintf("has deleted %s; the cloud has none left", count(c.calls("instances.delete")-deletes, "VM")))
	return nil
}

func describe(vms map[string]gcesim.VM) string {
	kinds := map[string]int{}
	for _, vm := range vms {
		kinds[vm.MachineType+" in "+vm.Zone]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		parts = append(parts, fmt.Sprint(kinds[kind], " x ", kind))
	}
	return strings.Join(parts, ", ")
}

// calls returns how many requests the cloud has had for methods that end so.
func (c *cluster) calls(suffix string) (total int) {
	for method, n := range c.Cloud.Counts() {
		if strings.HasSuffix(method, suffix) {
			total += n
		}
	}
	return total
}

func (c *cluster) awaitStatus(ctx context.Context, what string, happened func(control.Status) bool) error {
	return c.await(ctx, what, func() bool {
		status, err := c.Daemon.Status(ctx)
		return err == nil && happened(status)
	})
}

func (c *cluster) await(ctx context.Context, what string, happened func() bool) error {
	deadline := time.After(patience)
	for !happened() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-c.Faults:
			return fmt.Errorf("while waiting for %s: %w", what, err)
		case <-deadline:
			if status, err := c.Daemon.Status(ctx); err == nil {
				c.voice.quote("slurm-gcpd status", report.Style{}.Status(status, time.Now()))
			}
			return fmt.Errorf("waited %s in vain for %s", patience, what)
		case <-time.After(pollInterval):
		}
	}
	return nil
}
