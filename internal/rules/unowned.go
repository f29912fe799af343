package rules

import (
	"fmt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
)

func reportDoubt(vm fleet.VM) Action {
	reason := fleet.Unclaimed
	if vm.Standing == instance.Foreign {
		reason = fleet.OtherCluster
	}
	return Action{Verb: Report, Reason: reason, Detail: ownership.Doubt(vm.Standing, vm.Identity)}
}

func doubtDetail(vm fleet.VM) string {
	return fmt.Sprintf("a VM in %s has the node's name, and is %s", vm.Zone, ownership.Doubt(vm.Standing, vm.Identity))
}

// undecided waits until Slurm has said which cluster this is, and so whose a VM is.
func undecided(_ *World, n node) (Action, bool) {
	return Action{}, n.Has(func(vm fleet.VM) bool { return vm.Standing == instance.Undecided && !vm.MissingFromList })
}

// mayYetRegister waits for a VM that an earlier release, or Cluster Toolkit, may
// have made for a resume that no hook brought to us. If so, Slurm will show it.
func mayYetRegister(_ *World, n node) (Action, bool) {
	return Action{}, n.Request().Missed && n.Has(func(vm fleet.VM) bool { return vm.Standing == instance.Unmarked && !vm.Spent && !vm.Status.Halted() })
}

// unowned reports a node whose only VMs are doubted, once Slurm's side needs nothing more.
func unowned(_ *World, n node) (Action, bool) {
	vm, found := n.Find(fleet.VM.Doubted)
	v := n.Slurm()
	if !found || len(n.Ours()) > 0 || n.Set != nil && !v.Known || v.Booting() || v.Up() && n.Slurm().DownByUs() || n.HasBoot() && !v.Up() {
		return pass()
	}
	return do(reportDoubt(vm))
}

// earlierName deletes nothing unasked that the cluster made under another name.
// The edit may be a slip, and it takes every node out of the config at once.
func earlierName(w *World, n node) (Action, bool) {
	return Action{}, n.Set == nil && !n.Slurm().Active() && n.Has(func(vm fleet.VM) bool { return vm.Ours && vm.Cluster != "" && vm.Cluster != w.Config.Cluster })
}
