package daemon

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const ownersTimeout = 5 * time.Second

// jobFacts is what is known of a job that waits for VMs.
type jobFacts struct {
	size int    // nodes
	zone string // of its running nodes, if they agree
	// whole is unset while only the nodes to resume are known, as from 22.05's resume file.
	whole bool
}

// learnJob notes a job's nodes; resumed are those whose VMs, if any, are on their way out.
func (d *Daemon) learnJob(id slurm.JobID, allocated, resumed []string) {
	leaving := make(map[string]bool, len(resumed))
	for _, name := range resumed {
		leaving[name] = true
	}
	var zones []string
	for _, name := range allocated {
		if n := d.nodes[name]; n != nil && !leaving[name] && n.Request == nil && n.Boot != nil && !slices.Contains(n.jobs(), id) {
			zones = append(zones, n.Boot.VM.Zone)
		}
	}
	d.jobs[id] = jobFacts{size: len(allocated), zone: placement.Agreed(zones), whole: true}
}

// pinJobs binds the other VMs of a node's jobs to the zone of one that is there to stay.
func (d *Daemon) pinJobs(n *node, zone string) {
	for _, id := range n.jobs() {
		if facts := d.jobs[id]; facts.zone == "" {
			facts.zone = zone
			d.jobs[id] = facts
		}
	}
}

// lacksJobData reports whether a read of Slurm is worth its delay before a
// node's create: it would tell the job's zone, its policy or its labels.
func (d *Daemon) lacksJobData(n *node, anyRunning bool) bool {
	switch set := n.Set; {
	case set == nil:
		return false
	case len(n.Request.Jobs) == 0:
		return set.Placement.PerJob() || set.JobLabels || set.Queues()
	default:
		matters := set.Placement.PerJob() || anyRunning && !set.SpreadOverZones && len(d.catalog.zonesOf(set)) > 1
		return matters && slices.ContainsFunc(n.Request.Jobs, func(id slurm.JobID) bool { return !d.jobs[id].whole })
	}
}

func (d *Daemon) anyRunning() bool {
	for _, n := range d.roster {
		if n.Boot != nil {
			return true
		}
	}
	return false
}

// forgetJobs drops the jobs that no resume waits for.
func (d *Daemon) forgetJobs() {
	waiting := map[slurm.JobID]bool{}
	for _, n := range d.roster { // pending lacks the nodes of a hook that this turn has taken
		for _, id := range n.jobs() {
			waiting[id] = true
		}
	}
	maps.DeleteFunc(d.jobs, func(id slurm.JobID, _ jobFacts) bool { return !waiting[id] })
}

// share is a job's part of a nodeset, or with no nodeset the whole job.
type share struct {
	nodeset string
	job     slurm.JobID
}

// jobZones says where each job's new VMs are, or are being made.
type jobZones map[share][]string

func (d *Daemon) jobZonesWithout(ended *attempt) jobZones {
	zones := jobZones{}
	for _, n := range d.roster {
		if n.Request == nil && n.Failure == nil && n.Boot != nil && !n.Boot.Registered {
			for _, job := range n.Boot.Jobs {
				zones.add(n.Boot.Nodeset, job, n.Boot.VM.Zone)
			}
		}
	}
	for _, a := range d.attempts {
		if a != ended && a.Job != 0 && len(a.Zones) == 1 && a.serving > 0 {
			zones.add(a.Nodeset, a.Job, a.Zones[0])
		}
	}
	return zones
}

func (z jobZones) add(nodeset string, job slurm.JobID, zone string) {
	for _, s := range []share{{nodeset, job}, {job: job}} {
		if !slices.Contains(z[s], zone) {
			z[s] = append(z[s], zone)
		}
	}
}

// owners is one read of Slurm that a turn's labelled creates share, or its relabellings.
type owners struct {
	jobs  []slurm.JobID
	read  chan struct{}
	found map[slurm.JobID]slurm.Owner
	err   error
}

// readOwners starts the read. The turn may add jobs to it until its tasks start.
func (d *Daemon) readOwners() *owners {
	o := &owners{read: make(chan struct{})}
	d.spawn(func(ctx context.Context) func() {
		defer close(o.read)
		if len(o.jobs) == 0 {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, ownersTimeout)
		defer cancel()
		if o.found, o.err = d.opts.Slurm.JobOwners(ctx, o.jobs); o.err != nil {
			d.log.Warn("job labels wait for a later sync", zap.Error(o.err))
		}
		return nil
	})
	return o
}

// labels waits for the read. A shared node's cost is no one job's, so it gets none.
func (o *owners) labels(id slurm.JobID) map[string]string {
	<-o.read
	if owner := o.found[id]; owner.Exclusive {
		return instance.JobLabels(id, owner.User, owner.Account)
	}
	return nil
}
