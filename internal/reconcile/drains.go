package reconcile

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// drainedBySlurm replaces a VM whose Prolog, Epilog or the like has failed, once it is idle.
func drainedBySlurm(w *World, n *Node) (Action, bool) {
	if v := n.Slurm; !v.Has(slurm.Drain) || !v.blamesVM() || !n.recyclable() {
		return pass()
	}
	return recycle(w, n, DrainedBySlurm)
}

// outlastedAJob credits a VM that is still in use after a job. Registering proves nothing
// about a Prolog or an Epilog.
func outlastedAJob(_ *World, n *Node) (Action, bool) {
	v := n.Slurm
	ended := n.Job != 0 && !slices.ContainsFunc(v.Jobs, func(job slurm.Job) bool { return job.ID == n.Job })
	return Action{Verb: Assess}, ended && v.Up() && stateOf(v) == "" && !v.Has(slurm.Completing|slurm.PowerDownRequested)
}

// assessAtSuspend judges a VM that goes before a sync has. PowerDownOnIdle drops a drain, but
// leaves its reason; and that is this VM's, since an allocation clears an older one.
func assessAtSuspend(_ *World, n *Node) (Action, bool) {
	switch v := n.Slurm; {
	case v == nil || n.Boot == nil || !n.Boot.Registered || n.Job == 0 && len(n.Boot.Jobs) == 0:
		return pass()
	case v.blamesVM():
		return do(Action{Verb: Assess, Reason: DrainedBySlurm, Detail: v.Reason})
	default:
		return Action{Verb: Assess}, stateOf(v) == ""
	}
}
