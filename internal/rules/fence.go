package rules

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// NeedsFence reports whether the action would cost a job that Slurm had given the node since its answer.
func (a Action) NeedsFence() bool {
	v := a.Node.Slurm()
	if v == nil || !v.Known || v.Has(slurm.PoweringDown) { // in that state it takes neither jobs nor registrations
		return false
	}
	if a.Verb == Delete {
		return v.Off() && slices.ContainsFunc(a.VMs, fleet.VM.MayRun) // a registration would bring it up
	}
	return a.Verb == Update && slices.ContainsFunc(a.Steps, func(step slurm.Transition) bool {
		return step == slurm.SetDown || step == slurm.SetPowerDownForce || (step == slurm.SetDrain || step == slurm.SetFail) && !v.Up()
	})
}

// AwaitsFence reports whether an action that needs one was decided on too early an answer. An update waits
// only briefly for a slow Slurm, since ResumeTimeout or a dead VM would cost the node's own jobs.
func (a Action) AwaitsFence(w *World) bool {
	if a.Verb == Delete {
		return node{a.Node}.waitsForFence(w, HaltFor)
	}
	return node{a.Node}.waitsForFence(w, fleet.LateAnswer)
}

func (n node) waitsForFence(w *World, patience time.Duration) bool {
	return !n.Fence().Seen && w.Now.Sub(n.Fence().Raised) < patience
}

// OutlastsDelete reports whether a fence is still needed for a delete: its VM can
// still register, or has done so, and the node has yet to be failed for its loss.
func OutlastsDelete(w *World, n *fleet.Node) bool {
	switch v := n.LastView(); {
	case !n.Fence().Deleting:
		return false
	case n.Calls().Cloud == fleet.Delete:
		return true
	case w.Now.Sub(n.Fence().Lands) < HaltFor:
		return true // by then Slurm has missed the slurmd of a VM that has gone
	case v.Up():
		return v.SetAside() == "" && !n.Has(fleet.VM.Alive)
	default:
		return v.Off() && !v.Has(slurm.PoweringDown) && n.Has(func(vm fleet.VM) bool { return vm.Deletable() && vm.MayRun() })
	}
}

// doubtedDelete finds out whether a delete has taken effect, for which the fence waits.
func doubtedDelete(w *World, n node) (Action, bool) {
	lands := n.Fence().Lands
	return Action{Verb: Search, Reason: fleet.Unlisted}, !lands.IsZero() && !w.Now.Before(lands) && !n.Waits()
}
