package reconcile

import (
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
)

// OtherCluster is the reason for leaving alone a VM with our name and another identity.
const OtherCluster Reason = "other_cluster"

// Doubted returns a VM that is marked much as ours are, and is not known to be.
func (n *Node) Doubted() (VM, bool) {
	if i := slices.IndexFunc(n.VMs, VM.doubted); i >= 0 {
		return n.VMs[i], true
	}
	return VM{}, false
}

func (vm VM) doubted() bool { return vm.Standing.Doubted() }

func reportDoubt(vm VM) Action {
	reason := Unclaimed
	if vm.Standing == instance.Foreign {
		reason = OtherCluster
	}
	return Action{Verb: Report, Reason: reason, Detail: ownership.Doubt(vm.Standing, vm.Identity)}
}

func doubtDetail(vm VM) string {
	return fmt.Sprintf("a VM in %s has the node's name, and is %s", vm.Zone, ownership.Doubt(vm.Standing, vm.Identity))
}

// undecided waits until Slurm has said which cluster this is, and so whose a VM is.
func undecided(_ *World, n *Node) (Action, bool) {
	return Action{}, n.has(func(vm VM) bool { return vm.Standing == instance.Undecided && !vm.Unlisted })
}

// mayYetRegister waits for a VM that an earlier release, or Cluster Toolkit, may
// have made for a resume that no hook brought to us. If so, Slurm will show it.
func mayYetRegister(_ *World, n *Node) (Action, bool) {
	return Action{}, n.Request.Missed && n.has(func(vm VM) bool { return vm.Standing == instance.Unmarked && !vm.Spent && !vm.Status.Halted() })
}

// unowned reports a node whose only VMs are doubted, once Slurm's side needs nothing more.
func unowned(_ *World, n *Node) (Action, bool) {
	vm, found := n.Doubted()
	v := n.Slurm
	if !found || len(n.Ours()) > 0 || n.Set != nil && !v.Known || v.Booting() || v.Up() && n.downByUs() || n.Boot != nil && !v.Up() {
		return pass()
	}
	return do(reportDoubt(vm))
}

// earlierName deletes nothing unasked that the cluster made under another name.
// The edit may be a slip, and it takes every node out of the config at once.
func earlierName(w *World, n *Node) (Action, bool) {
	return Action{}, n.Set == nil && !n.Slurm.active() && n.has(func(vm VM) bool { return vm.Ours && vm.Cluster != "" && vm.Cluster != w.Config.Cluster })
}
