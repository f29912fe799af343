package reconcile

import "github.com/slurm-gcpd/slurm-gcpd/internal/slurm"

// towardsPool returns the next step that makes a node which is off, and has no VM, take jobs.
//
// "resume" on a node that is DOWN or drained marks it NOT_RESPONDING. It then takes jobs only
// until the next reconfigure, and nothing but a power-down takes the mark off.
func (n *Node) towardsPool() (Action, bool) {
	v, action := n.Slurm, Action{Verb: Update, Reason: ReturnToPool}
	switch {
	case n.adminHolds(), !v.Off(), v.Busy(), v.Has(slurm.PowerUpRequested | slurm.PowerDownRequested):
		return pass()
	case v.Has(slurm.PoweringDown) && stateOf(v) != "" && !v.Has(slurm.InvalidReg):
		action.Steps = []slurm.Transition{slurm.SetIdle, slurm.SetResume}
	case v.Has(slurm.PoweringDown):
		action.Steps = []slurm.Transition{slurm.SetResume}
	case stateOf(v) != "", v.Has(slurm.NotResponding | slurm.InvalidReg):
		action.Steps = []slurm.Transition{slurm.SetPowerDown}
	default:
		return pass()
	}
	return do(action)
}

// Unusable reports whether a node of ours is off and cannot take a job, whatever the cause.
func (n *Node) Unusable() bool {
	const barred = slurm.NotResponding | slurm.InvalidReg | slurm.PoweringDown | slurm.PowerDownRequested | slurm.RebootIssued
	v := n.Slurm
	if n.Set == nil || !v.Known || v.Busy() || len(n.VMs) > 0 || v.Booting() {
		return false
	}
	return stateOf(v) != "" || v.Base == slurm.Future || v.Has(barred) || len(v.Partitions) == 0
}
