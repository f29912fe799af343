package reconcile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// CauseCommand is why a VM is stale after "slurm-gcpd replace".
const CauseCommand instance.Cause = "command"

// wanted returns what the node's VM should be, or nil while that is unknown.
func (n *Node) wanted(w *World) (*instance.Spec, config.Replace) {
	switch {
	case n.Set != nil:
		return w.Nodesets[n.Set.Name].Spec, n.Set.Replace
	case n.Group != nil:
		return w.Groups[n.Group.Name].Spec, n.Group.Replace
	}
	return nil, config.Replace{}
}

// Current returns the VM of a node, or of a group's member.
func (n *Node) Current() (VM, bool) {
	if i := slices.IndexFunc(n.VMs, func(vm VM) bool { return vm.Group != "" }); i >= 0 && n.Set == nil {
		return n.VMs[i], true
	}
	return n.Primary()
}

// Stale reports whether the node's VM is to be replaced, and why.
func (n *Node) Stale(w *World) (instance.Cause, bool) {
	vm, exists := n.Current()
	spec, replace := n.wanted(w)
	switch {
	case !exists || spec == nil:
		return "", false
	case n.Replace != 0 && n.Replace == vm.ID:
		return CauseCommand, true
	}
	return vm.Fingerprint.Stale(spec.FingerprintOf(n.Index), replace.When)
}

func staleDetail(cause instance.Cause) string {
	switch cause {
	case instance.CauseTrigger:
		return "replace_trigger has changed"
	case instance.CauseEdit:
		return "the config shapes the VM differently"
	case instance.CauseTemplate:
		return "the instance template has changed"
	}
	return `"slurm-gcpd replace" was run`
}

// Draining reports whether a state and reason are those of a rollout's drain.
func Draining(n slurm.Node) bool {
	return n.Has(slurm.Drain) && strings.HasPrefix(n.Reason, reasonPrefix+string(Stale)+":")
}

// finishDrain powers a drained node down once its jobs have ended, or calls the
// drain off. "power_down_asap" would do the former, but could not be cancelled.
func finishDrain(w *World, n *Node) (Action, bool) {
	v := n.Slurm
	if !v.Up() || !Draining(v.Node) || v.Has(slurm.PowerDownRequested) {
		return pass()
	}
	vm, exists := n.Primary()
	spec, _ := n.wanted(w)
	_, stale := n.Stale(w)
	switch {
	case n.Set != nil && (spec == nil || !exists || vm.Unread()):
		return wait() // unknown is not "no longer stale"
	case !stale || !vm.Deletable() || w.Nodesets[n.Set.Name].Halted:
		return do(Action{Verb: Update, Reason: Stale, Steps: []slurm.Transition{slurm.SetUndrain}, Then: Replaced})
	case v.Busy():
		return pass()
	}
	return do(Action{Verb: Update, Reason: Stale, Steps: []slurm.Transition{slurm.SetPowerDown}})
}

// stale proposes to drain a node. Nodes that boot, or that others have drained,
// are passed over until that has ended.
func stale(w *World, n *Node) (Action, bool) {
	v := n.Slurm
	cause, isStale := n.Stale(w)
	vm, _ := n.Primary()
	// With its template gone, say, a VM that is given up could not be made again.
	if !isStale || w.Nodesets[n.Set.Name].Err != nil || !vm.Deletable() || !v.Up() || stateOf(v) != "" || v.Has(slurm.PowerDownRequested|slurm.RebootRequested|slurm.RebootIssued) {
		return pass()
	}
	detail := staleDetail(cause)
	return do(Action{Verb: Update, Reason: Stale, Detail: detail, Text: SlurmReason(Stale, detail), Steps: []slurm.Transition{slurm.SetDrain}, Rollout: true})
}

// replaced frees a node's place in the budget: when its new VM is up, or when it
// is off and another node has shown that new VMs work.
func replaced(w *World, n *Node) (Action, bool) {
	v := n.Slurm
	if !n.Replacing {
		return pass()
	}
	_, stillStale := n.Stale(w)
	done := n.Set == nil || n.adminHolds() ||
		v.Up() && stateOf(v) == "" && !v.Has(slurm.PowerDownRequested) && (stillStale || n.Boot != nil && n.Boot.Registered) ||
		v.Off() && !n.Static && w.Nodesets[n.Set.Name].Proven
	return Action{Verb: Replaced, Reason: Stale}, done
}

func relabel(w *World, n *Node) (Action, bool) {
	vm, exists := n.Current()
	spec, _ := n.wanted(w)
	// Compute Engine refuses labels while a VM is being created or deleted.
	if !exists || spec == nil || vm.Status != gce.Running && vm.Status != gce.Terminated || n.Set != nil && !n.Slurm.Up() {
		return pass()
	}
	changes, _ := spec.Relabel(vm.VM, n.Index)
	if len(changes) == 0 {
		return pass()
	}
	return do(Action{Verb: Relabel, Reason: Labels, VMs: []VM{vm}, Labels: changes})
}

// Admit returns the proposed replacements of one nodeset or group that its budget
// has room for. Idle nodes go first.
func Admit(proposed []Repair, budget, unavailable int) []Repair {
	busy := func(r Repair) int {
		if r.Node.Slurm != nil && r.Node.Slurm.Busy() {
			return 1
		}
		return 0
	}
	proposed = slices.Clone(proposed)
	slices.SortFunc(proposed, func(a, b Repair) int {
		return cmp.Or(cmp.Compare(busy(a), busy(b)), cmp.Compare(a.Node.Index, b.Node.Index))
	})
	return proposed[:max(0, min(len(proposed), budget-unavailable))]
}
