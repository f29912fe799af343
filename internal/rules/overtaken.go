package rules

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// overtaken checks a failure again before each step of its delivery. Slurm can be
// slow to hear it, and the node may have recovered and got a job meanwhile. If one
// that is dropped still has a cause, the next sync reaches it again.
func overtaken(w *World, n node) (Action, bool) {
	switch {
	case n.Seen().Stranded && (n.Evidence().MayHaveVM || n.Has(fleet.VM.Alive)) && !n.Failure().OfSlice:
		return do(Action{Verb: Spare, Reason: n.Failure().Reason})
	case n.Failure().Reason == fleet.Rollback:
		return pass()
	case n.Resuming():
		return upAfterAll(w, n)
	case n.Slurm().DownByUs(), n.Failure().OfSlice:
		return pass() // its jobs are gone, or the cause is another host
	}
	return Action{Verb: Spare, Reason: n.Failure().Reason}, !n.causeStands()
}

// needsPromptAnswer reports whether a job may have started on a sound VM since
// Slurm's answer left.
func needsPromptAnswer(w *World, n node) bool {
	switch f, v := n.Failure(), n.Slurm(); {
	case v.Booting() && n.mayHaveComeUp():
		return true // if every answer is late, ResumeTimeout fails the node
	case v.Age <= fleet.LateAnswer || n.Resuming() || n.Slurm().DownByUs():
		return false
	case f.Reason == fleet.HostError && !f.OfSlice:
		return w.Now.Sub(n.Evidence().SearchedAt) < HaltFor // a repair ends in a boot
	default:
		return f.Reason == fleet.Expiring
	}
}

// mayBeAboutToRegister reports whether the node's slurmd has most likely been waiting for a slurmctld that is just back.
func mayBeAboutToRegister(w *World, n node) bool {
	return n.Slurm().Booting() && n.Has(fleet.VM.Alive) && !n.Failure().OfSlice && w.Now.Sub(w.SlurmSince) < registerRetry
}

// upAfterAll drops the failure of a resume whose node has registered all the
// same, unless that was a VM of ours that a rollback has since deleted. Without a
// nodeset there is nowhere to look for it.
func upAfterAll(_ *World, n node) (Action, bool) {
	switch {
	case !n.Slurm().Up(), n.fellSilent():
		return pass()
	case n.Waits():
		return wait()
	case n.Request().Tries > 0 && (!n.Searched() || n.BootedSinceSearch()):
		return do(Action{Verb: Search, Reason: fleet.Resume})
	}
	return Action{Verb: Settle, Reason: fleet.Withdrawn}, n.Request().Tries == 0 || n.Set == nil || n.Has(fleet.VM.Alive)
}

func (n node) causeStands() bool {
	v := n.Slurm()
	switch n.Failure().Reason {
	case fleet.Preempted, fleet.HostError, fleet.Stopped, fleet.Vanished:
		return n.provedLost()
	case fleet.SlurmdDead, fleet.InvalidReg, fleet.DrainedBySlurm, fleet.Unhealthy:
		return n.sidelined() && !v.Busy()
	case fleet.Unregistered, fleet.Unfit, fleet.SliceBroken:
		return v.Booting() || v.Has(slurm.RebootIssued)
	case fleet.Expiring:
		waits := func(job slurm.Job) bool { return job.ID == n.Failure().Keeps }
		started := func(job slurm.Job) bool { return job.State != slurm.Configuring }
		return slices.ContainsFunc(v.Jobs, waits) && !slices.ContainsFunc(v.Jobs, started)
	}
	return true
}

// provedLost both finds a lost VM and checks it again.
func (n node) provedLost() bool { return !n.Has(fleet.VM.Alive) && !n.BootedSinceSearch() }
