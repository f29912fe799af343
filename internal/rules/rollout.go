package rules

import (
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// CauseCommand is why a VM is stale after "slurm-gcpd replace".
const CauseCommand instance.Cause = "command"

// wanted returns what the node's VM should be, or nil while that is unknown.
func (n node) wanted(w *World) (*instance.Spec, config.Replace) {
	switch {
	case n.Set != nil:
		return w.Tables[n.Set.Name].Spec, n.Set.Replace
	case n.Group != nil:
		return w.Tables[n.Group.Name].Spec, n.Group.Replace
	}
	return nil, config.Replace{}
}

// Stale reports whether the node's VM is to be replaced, and why.
func (w *World) Stale(of *fleet.Node) (instance.Cause, bool) {
	n := node{of}
	vm, exists := n.Current()
	spec, replace := n.wanted(w)
	switch {
	case !exists || spec == nil:
		return "", false
	case n.Condemned(vm):
		return CauseCommand, true
	}
	want := spec.FingerprintOf(n.Index)
	if made := spec.Blueprint.Template.Created; n.Set != nil && !made.IsZero() && vm.Created.After(made) {
		// It came from this template before we had read it, so its fingerprint is false.
		if cause, _ := vm.Fingerprint.Stale(want, config.WhenChanged); cause == instance.CauseTemplate {
			return cause, true
		}
	}
	return vm.Fingerprint.Stale(want, replace.When)
}

// StaleDetail words why a VM is stale.
func StaleDetail(cause instance.Cause) string {
	switch cause {
	case instance.CauseTrigger:
		return "replace_trigger has changed"
	case instance.CauseEdit:
		return "the VM's settings have changed"
	case instance.CauseTemplate:
		return "the instance template has changed"
	}
	return `"slurm-gcpd replace" was run`
}

// finishDrain powers a drained node down once its jobs have ended, or calls the
// drain off. "power_down_asap" would do the former, but could not be cancelled.
func finishDrain(w *World, n node) (Action, bool) {
	v := n.Slurm()
	if !v.Up() || !v.DrainedFor(fleet.Stale) || v.Has(slurm.PowerDownRequested) {
		return pass()
	}
	vm, exists := n.Primary()
	spec, _ := n.wanted(w)
	_, stale := w.Stale(n.Node)
	switch {
	case n.Set != nil && (spec == nil || !exists || vm.Unread()):
		return wait() // unknown is not "no longer stale"
	case !stale || !vm.Deletable() || w.Tables[n.Set.Name].Halted != "":
		return do(Action{Verb: Update, Reason: fleet.Stale, Steps: []slurm.Transition{slurm.SetUndrain}, Then: Replaced})
	case v.Busy():
		return pass()
	}
	return do(Action{Verb: Update, Reason: fleet.Stale, Steps: []slurm.Transition{slurm.SetPowerDown}})
}

// stale proposes to drain a node. Nodes that boot, or that others have drained,
// are passed over until that has ended. So is a slice that could not come back.
func stale(w *World, n node) (Action, bool) {
	v := n.Slurm()
	cause, isStale := w.Stale(n.Node)
	vm, _ := n.Primary()
	// With its template gone, say, a VM that is given up could not be made again.
	if !isStale || w.Tables[n.Set.Name].Err != nil || !vm.Deletable() || !v.Up() || v.SetAside() != "" || n.AdminHoldsSlice() ||
		v.Has(slurm.PowerDownRequested|slurm.RebootRequested|slurm.RebootIssued) {
		return pass()
	}
	detail := StaleDetail(cause)
	return drain(w, n, Action{Reason: fleet.Stale, Detail: detail, Text: fleet.SlurmReason(fleet.Stale, detail), Rollout: true})
}

// replaced frees a node's place in the budget: when its new VM is up, or when it
// is off and another node has shown that new VMs work. So does an administrator who
// keeps it from a new VM. Neither frees a node whose last VM has halted the rollout.
func replaced(w *World, n node) (Action, bool) {
	v := n.Slurm()
	if !n.Replacing() {
		return pass()
	}
	_, stillStale := w.Stale(n.Node)
	staysOff := n.AdminHolds() || v.Off() && (n.AdminHoldsSlice() || n.Set != nil && !n.Static && w.Tables[n.Set.Name].Proven)
	done := n.Set == nil || staysOff && !n.ReplacementFailed() ||
		v.Up() && v.SetAside() == "" && !v.Has(slurm.PowerDownRequested) && (stillStale || n.Boot().Registered)
	return Action{Verb: Replaced, Reason: fleet.Stale}, done
}

func relabel(w *World, n node) (Action, bool) {
	vm, exists := n.Current()
	spec, _ := n.wanted(w)
	// Compute Engine refuses labels while a VM is being created or deleted.
	if !exists || spec == nil || vm.Status != gce.Running && vm.Status != gce.Terminated || n.Set != nil && !n.Slurm().Up() {
		return pass()
	}
	changes, _ := spec.Relabel(vm.VM, n.Index)
	if len(changes) == 0 {
		return pass()
	}
	return do(Action{Verb: Relabel, Reason: fleet.Labels, VMs: []fleet.VM{vm}, Labels: changes})
}
