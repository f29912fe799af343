package rules

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// requeueTime is how long a node gets to requeue a job that the notice has made fail.
const requeueTime = 10 * time.Second

// unfit fails a node whose new VM has not passed its health check, and so starts no slurmd.
func unfit(w *World, n node) (Action, bool) {
	finding, isUnfit := n.Slurm().FindsUnfit(n.Boot().VM)
	if !isUnfit || !n.Unregistered() || !n.Slurm().Booting() {
		return pass()
	}
	return failUnasked(w, n, fleet.Unfit, finding)
}

// unhealthy replaces a VM that a health check has drained, once it is idle. A wrong check
// drains every node at once, so they go as in a rollout, and not while the breaker is open.
func unhealthy(w *World, n node) (Action, bool) {
	switch v := n.Slurm(); {
	case n.Set == nil || !v.FailsHealthCheck() || !n.recyclable():
		return pass()
	case n.Replacing() || w.Mode == fleet.Preview:
		return recycle(w, n, fleet.Unhealthy, v.Finding())
	}
	table := w.Tables[n.Set.Name]
	return Action{Verb: Search, Reason: fleet.Unhealthy, Rollout: true}, !table.Breaker && table.Err == nil
}

// givenNotice lets a Spot VM go as soon as its jobs have. The node itself signals and requeues them.
func givenNotice(w *World, n node) (Action, bool) {
	switch v := n.Slurm(); {
	case !v.Up() || !v.DrainedFor(fleet.Preempted):
		return pass()
	case n.HasBoot() && !n.Counted():
		return do(Action{Verb: TakeNotice})
	default:
		return powerDown(fleet.Preempted), !v.Busy() && !v.Has(slurm.PowerDownRequested) && w.Now.Sub(v.LastBusy.Time()) >= requeueTime
	}
}
