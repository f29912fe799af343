package daemon

import (
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// noteStall records that a job cannot start for want of a node, and returns its penalty.
func (d *Daemon) noteStall(n *node, job slurm.Job) reconcile.Penalty {
	f := n.Failure
	if !f.Unborn || f.Hold != 0 || n.Set == nil || job.Started() || slices.Contains([]reconcile.Reason{reconcile.Preempted, reconcile.HostError}, f.Reason) {
		return reconcile.Penalty{}
	}
	var ids []slurm.JobID
	size, wasted := 0, false
	for _, part := range job.Whole() {
		ids, size = append(ids, part.ID), size+len(part.Nodes)
		wasted = wasted || slices.ContainsFunc(part.Nodes, func(name string) bool {
			other := d.nodes[name]
			return other != nil && other.runsOnlyFor(part.ID)
		})
	}
	nodeset, before := reconcile.FindStall(d.health, job.ID, time.Now())
	stall, isNewTry := reconcile.NextStall(before, ids, wasted, f.Asked, time.Now())
	if isNewTry && (wasted || size > 1) {
		if nodeset != "" {
			d.setHealth(nodeset, reconcile.WithoutStall(d.health[nodeset], job.ID))
		}
		d.setHealth(n.Set.Name, reconcile.WithStall(d.health[n.Set.Name], stall))
	}
	if !wasted {
		return reconcile.Penalty{}
	}
	penalty := reconcile.PenaltyFor(stall, d.cfg.Daemon)
	if penalty.Text != "" && isNewTry {
		d.note(note{reason: f.Reason, message: "a job is kept from buying more VMs", detail: penalty.Text, failure: true}, n)
	}
	return penalty
}

// runsOnlyFor reports whether the node has a VM that would go, or never have come, but for a job.
func (n *node) runsOnlyFor(job slurm.JobID) bool {
	shared := slices.ContainsFunc(n.lastSeen.jobs, func(other slurm.Job) bool { return other.ID != job && other.Started() })
	return n.Set != nil && !n.Static && n.Request == nil && n.Boot != nil && !shared
}

// endStalls forgets the stalls of jobs that have started.
func (d *Daemon) endStalls(jobs []slurm.Job) {
	for _, job := range jobs {
		if nodeset, _ := reconcile.FindStall(d.health, job.ID, time.Now()); nodeset != "" && job.Started() {
			d.setHealth(nodeset, reconcile.WithoutStall(d.health[nodeset], job.ID))
		}
	}
}

// scarceFirst keeps a stalled job's other nodes back until the nodeset that it last lacked
// has delivered. Their VMs would most likely be bought in vain again.
func (d *Daemon) scarceFirst(ready []placement.Node) []placement.Node {
	awaited := map[slurm.JobID]string{}
	for name, health := range d.health {
		if set := d.cfg.Nodeset(name); set != nil && len(health.Stalls) > 0 {
			waiting := jobsOf(slices.DeleteFunc(d.nodesIn(set), func(n *node) bool { return !n.Resuming() }))
			for _, stall := range health.Stalls {
				if slices.ContainsFunc(stall.Jobs, func(job slurm.JobID) bool { _, found := slices.BinarySearch(waiting, job); return found }) {
					for _, job := range stall.Jobs {
						awaited[job] = name
					}
				}
			}
		}
	}
	if len(awaited) == 0 {
		return ready
	}
	return slices.DeleteFunc(ready, func(r placement.Node) bool {
		jobs := d.nodes[r.Name].Request.Jobs
		return len(jobs) > 0 && !slices.ContainsFunc(jobs, func(job slurm.JobID) bool { return awaited[job] == "" || awaited[job] == r.Nodeset })
	})
}

// wasHeld reports whether the latest try among a job's events has ended with our hold.
func wasHeld(events []store.Event) bool {
	for _, e := range slices.Backward(events) {
		if e.Failure && strings.Contains(e.Message, slurm.ReleaseRemark) {
			return true
		}
		if e.Reason == reconcile.Resume && strings.HasPrefix(e.Message, hookCalled) {
			break
		}
	}
	return false
}
