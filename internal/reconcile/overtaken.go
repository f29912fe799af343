package reconcile

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// overtaken checks a verdict again before each step of its delivery. Slurm can be
// slow to hear it, and the node may have recovered and got a job meanwhile. If one
// that is dropped still has a cause, the next sync reaches it again.
func overtaken(w *World, n *Node) (Action, bool) {
	switch {
	case n.Stranded && (n.Unsure || n.has(VM.alive)) && !n.Failure.OfSlice:
		return do(Action{Verb: Spare, Reason: n.Failure.Reason})
	case n.Failure.Reason == Rollback:
		return pass()
	case n.Resuming():
		return upAfterAll(w, n)
	case n.downByUs(), n.Failure.OfSlice:
		return pass() // its jobs are gone, or the cause is another host
	}
	return Action{Verb: Spare, Reason: n.Failure.Reason}, !n.causeStands()
}

// needsPromptAnswer reports whether a job may have started on a sound VM since
// Slurm's answer left.
func needsPromptAnswer(w *World, n *Node) bool {
	switch f, v := n.Failure, n.Slurm; {
	case v.Booting() && n.mayHaveComeUp():
		return true // if every answer is late, ResumeTimeout fails the node
	case v.Age <= lateAnswer || n.Resuming() || n.downByUs():
		return false
	case f.Reason == HostError && !f.OfSlice:
		return w.Now.Sub(n.Confirmed) < HaltFor // a repair ends in a boot
	default:
		return f.Reason == Expiring
	}
}

// upAfterAll drops the failure of a resume whose node has registered all the
// same, unless that was a VM of ours that a rollback has since deleted. Without a
// nodeset there is nowhere to look for it.
func upAfterAll(w *World, n *Node) (Action, bool) {
	switch {
	case !n.Slurm.Up():
		return pass()
	case n.CloudBusy || w.Now.Before(n.NotBefore):
		return wait()
	case n.Request.Tries > 0 && !n.confirmed(w.Now):
		return do(Action{Verb: Verify, Reason: Resume})
	}
	return Action{Verb: Settle, Reason: Withdrawn}, n.Request.Tries == 0 || n.Set == nil || n.has(VM.alive)
}

func (n *Node) causeStands() bool {
	v := n.Slurm
	switch n.Failure.Reason {
	case Preempted, HostError, Stopped, Vanished:
		return n.provedLost()
	case SlurmdDead, InvalidReg, DrainedBySlurm:
		return n.sidelined() && !v.Busy()
	case Unregistered, SliceBroken:
		return v.Booting() || v.Has(slurm.RebootIssued)
	case Expiring:
		waits := func(job slurm.Job) bool { return job.ID == n.Failure.Keeps }
		started := func(job slurm.Job) bool { return job.State != slurm.Configuring }
		return slices.ContainsFunc(v.Jobs, waits) && !slices.ContainsFunc(v.Jobs, started)
	}
	return true
}

// provedLost both finds a lost VM and checks it again. A search from before the node's
// latest boot proves nothing.
func (n *Node) provedLost() bool {
	v := n.Slurm
	return !n.has(VM.alive) && (!v.Up() || !v.BootTime.After(n.Confirmed.Add(-bootTimeError)))
}
