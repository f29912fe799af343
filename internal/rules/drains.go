package rules

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// drain takes a node out of use. Slurm ends the jobs of one that is powering up, so this goes by
// late answers only once they have agreed for long.
func drain(w *World, n node, a Action) (Action, bool) {
	if a.Verb, a.Steps = Update, []slurm.Transition{slurm.SetDrain}; n.Slurm().Age > fleet.LateAnswer {
		return patiently(w, n, HaltFor, a)
	}
	return do(a)
}

// drainedBySlurm replaces a VM whose Prolog, Epilog or the like has failed, once it is idle.
func drainedBySlurm(w *World, n node) (Action, bool) {
	if v := n.Slurm(); !v.Has(slurm.Drain) || !v.BlamesVM() || !n.recyclable() {
		return pass()
	}
	return recycle(w, n, fleet.DrainedBySlurm, n.Slurm().Reason)
}

// outlastedAJob credits a VM that is still in use after a job. Registering proves nothing
// about a Prolog or an Epilog.
func outlastedAJob(_ *World, n node) (Action, bool) {
	v := n.Slurm()
	ended := n.Seen().Job != 0 && !slices.ContainsFunc(v.Jobs, func(job slurm.Job) bool { return job.ID == n.Seen().Job })
	return Action{Verb: Assess}, ended && v.Up() && v.SetAside() == "" && !v.Has(slurm.Completing|slurm.PowerDownRequested)
}

// assessAtSuspend judges a VM that goes before a sync has. PowerDownOnIdle drops a drain, but
// leaves its reason; and that is this VM's, since an allocation clears an older one.
func assessAtSuspend(_ *World, n node) (Action, bool) {
	hadAJob := n.Seen().Job != 0 || len(n.Boot().Jobs) > 0
	switch v := n.Slurm(); {
	case v == nil || !n.Boot().Registered:
		return pass()
	case v.Unhealthy && (v.Has(slurm.Drain) || hadAJob):
		return Action{Verb: Assess, Reason: fleet.Unhealthy, Detail: v.Finding()}, !n.Counted()
	case !hadAJob:
		return pass()
	case v.BlamesVM():
		return do(Action{Verb: Assess, Reason: fleet.DrainedBySlurm, Detail: v.Reason})
	default:
		return Action{Verb: Assess}, v.SetAside() == ""
	}
}
