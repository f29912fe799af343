package rules

import (
	"fmt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
)

// pausedResume sends a job back to the queue if it was given its node before the pause took hold.
func pausedResume(_ *World, n node) (Action, bool) {
	if !n.Paused() {
		return pass()
	}
	return fail(fleet.Paused, fmt.Sprintf("nodeset %s is paused, so no VM is bought", n.Set.Name))
}

// pausedQueue does not wait for the order to end, since its VMs could come hours later.
func pausedQueue(w *World, n node) (Action, bool) {
	if n.Set == nil || !n.Set.Queues() || n.Phase() != fleet.Ordered {
		return pass()
	}
	return pausedResume(w, n)
}

// awaitsReload has a job wait whose node Slurm has taken from the new files, before we have the new config.
func awaitsReload(w *World, n node) (Action, bool) {
	return Action{}, n.Set == nil && (n.Rendered() || w.ConfigEdited)
}

// tooSmall buys no VM that Slurm would refuse. The job waits for the rest of the change, until ResumeTimeout.
func tooSmall(w *World, n node) (Action, bool) {
	return Action{}, w.Tables[n.Set.Name].TooSmallFor(n.Node, w.Slurm)
}

// vacate powers an idle node down without waiting for SuspendTime. A slice's hosts go together.
func vacate(_ *World, n node) (Action, bool) {
	v := n.Slurm()
	if n.Unwanted() == "" || n.Sliced() || !v.Up() || v.Busy() || v.Leaving() || v.Rebooting() || n.mayHaveComeUp() {
		return pass()
	}
	return do(powerDown(n.Unwanted()))
}
