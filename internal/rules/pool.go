package rules

import (
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// towardsPool returns the next step that makes a node which is off, and has no VM, take jobs.
//
// "resume" on a node that is DOWN or drained marks it NOT_RESPONDING. It then takes jobs only
// until the next reconfigure, and nothing but a power-down takes the mark off.
func (n node) towardsPool(w *World) (Action, bool) {
	v, action := n.Slurm(), Action{Verb: Update, Reason: fleet.ReturnToPool}
	switch {
	case n.AdminHolds(), !v.Off(), v.Busy(), v.Has(slurm.PowerUpRequested | slurm.PowerDownRequested):
		return pass()
	case v.Has(slurm.PoweringDown) && v.SetAside() != "" && !v.Has(slurm.InvalidReg):
		action.Steps = []slurm.Transition{slurm.SetIdle, slurm.SetResume}
	case v.Has(slurm.PoweringDown):
		action.Steps = []slurm.Transition{slurm.SetResume}
	case v.SetAside() != "", v.Has(slurm.NotResponding | slurm.InvalidReg):
		action.Steps = []slurm.Transition{slurm.SetPowerDown}
	default:
		return pass()
	}
	if v.Has(slurm.PoweringDown) && w.slurm().KeepsAddresses() && w.Mode != fleet.Watching {
		action.Addr = w.slurm().Nowhere() // "resume" puts the name back, and a job can come before the next sync
	}
	return do(action)
}
