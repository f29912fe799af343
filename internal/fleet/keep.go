package fleet

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
)

// kept is a VM that keep_failed holds. Its label says so too, once that has been set.
type kept struct {
	vm       uint64
	until    instance.Deadline // 0 once it has been released
	labelled bool              // or that was tried
}

// keptUntil is when keep_failed lets the VM go, or 0 if it has never held it.
func (n *Node) keptUntil(vm instance.VM) instance.Deadline {
	if k := n.vms.kept; k != nil && k.vm == vm.ID {
		return k.until
	}
	return vm.KeptUntil
}

// keeps is false once the key has gone or the nodeset is paused, and a label cannot ask for longer than the key does.
func (n *Node) keeps(vm instance.VM) bool {
	left := vm.KeptUntil.Time().Sub(n.fleet.Now)
	return left > 0 && n.Set != nil && left <= n.Set.KeepFailed && !n.Paused()
}

// Kept reports whether it is keep_failed that holds the VM.
func (vm VM) Kept() bool { return vm.Held && vm.KeptUntil != 0 }

// MayKeep reports whether a VM is one that has failed to register, and its nodeset has room to keep it.
func (n *Node) MayKeep(vm VM) bool {
	failed := vm.Ref == n.Mute() || n.History().Sick == Sick{vm.Ref, Unfit}
	if !failed || n.fleet.Mode != Acting || n.Set == nil || n.Set.KeepFailed == 0 || n.Paused() || !vm.Deletable() || vm.Status != gce.Running || n.vms.kept != nil && n.vms.kept.vm == vm.ID {
		return false
	}
	keeps := func(other *Node) bool { return other.Has(VM.Kept) }
	if last := n.fleet.Nodeset(n.Set.Name).keeper; last != nil && keeps(last) {
		return false // thousands can fail together, and must not each search the nodeset
	}
	nodes := n.fleet.In(n.Set)
	i := slices.IndexFunc(nodes, keeps)
	if i >= 0 {
		n.fleet.nodeset(n.Set.Name).keeper = nodes[i]
	}
	return i < 0
}

// Keep holds it for keep_failed.
func (n *Node) Keep(vm VM) {
	until := instance.DeadlineOf(n.fleet.Now.Add(n.Set.KeepFailed))
	n.vms.kept, n.fleet.nodeset(n.Set.Name).keeper = &kept{vm: vm.ID, until: until}, n
	n.change(vm.Ref, func(vm *VM) { vm.Held, vm.KeptUntil = true, until })
	n.Note(KeepFailed, "keeping the VM, so that you can log in", "until "+until.Time().Local().Format(time.DateTime))
}

// KeptUnlabelled returns a VM that only this term knows to be kept.
func (n *Node) KeptUnlabelled() (VM, bool) {
	k := n.vms.kept
	return n.Find(func(vm VM) bool { return vm.Kept() && k != nil && k.vm == vm.ID && !k.labelled })
}

// LabelKept notes that its label is being set. If that fails, a restart lets the VM go early, which costs nothing.
func (n *Node) LabelKept() { n.vms.kept.labelled = true }
