package fleet

import (
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// BeginHold protects a node's VMs at once, before their labels are set, and returns those whose labels are to change.
func (n *Node) BeginHold(keep bool) (refs []gce.Ref) {
	for _, vm := range n.Those(func(vm VM) bool { return (vm.Ours || vm.Group != "") && !vm.deleting }) {
		labelled := vm.Held && !vm.heldForSlice
		if !keep && !labelled || keep && labelled && !vm.Kept() && !slices.Contains(n.vms.keeping, vm.Ref) {
			continue
		}
		if refs = append(refs, vm.Ref); vm.Kept() && n.vms.kept != nil {
			n.LabelKept() // so that none is begun now
		}
		if n.stopKeeping(vm.Ref); keep {
			n.vms.keeping = append(n.vms.keeping, vm.Ref)
			n.change(vm.Ref, heldByHand(true))
		}
	}
	return refs
}

// LabellingKept reports whether keep_failed's label may be on its way to the VM.
func (f *Fleet) LabellingKept(vm gce.Ref) bool {
	n := f.Node(vm.Name)
	return n != nil && n.calls.Cloud == Relabel && n.vms.kept != nil && n.vms.kept.vm == vm.ID && n.vms.kept.until != 0
}

// EndHold takes the outcome of setting a VM's label, and returns what to tell the person.
func (n *Node) EndHold(ref gce.Ref, keep bool, err error) error {
	n.touch()
	if err != nil {
		// A call that got no answer may take effect at any time, and no list would show that in time.
		if e := gce.AsError(err); keep && (e.MayHaveApplied || !e.Lasting()) {
			return fmt.Errorf("%w; the VM is kept only until the daemon restarts, so run hold again", err)
		}
		n.stopKeeping(ref)
		return err
	}
	n.change(ref, heldByHand(keep))
	n.vms.kept = &kept{vm: ref.ID} // a list that lags must not bring keep_failed back
	n.Ask(NodeAndJobs)
	message := "VM released"
	if keep {
		message = "VM held"
	}
	n.Note(Held, message, "")
	return nil
}

// heldByHand makes a person's word the only reason that a VM is held, or is not.
func heldByHand(keep bool) func(*VM) {
	return func(vm *VM) { vm.Held, vm.heldForSlice, vm.KeptUntil = keep, false, 0 }
}

func (n *Node) stopKeeping(vm gce.Ref) {
	n.vms.keeping = slices.DeleteFunc(n.vms.keeping, func(kept gce.Ref) bool { return kept == vm })
}

// HeldIn returns the nodes of a nodeset whose VMs stay until a person lets them go.
func (f *Fleet) HeldIn(set *config.Nodeset) (names []string) {
	for _, n := range f.In(set) {
		if n.Has(func(vm VM) bool { return vm.Ours && (vm.Held && !vm.Kept() || vm.Protected) }) {
			names = append(names, n.Name)
		}
	}
	return names
}

// ShareHolds makes one held or protected VM of a slice hold the others, since none can go without it.
func ShareHolds(hosts []*Node) {
	kept := slices.ContainsFunc(hosts, func(n *Node) bool {
		return n.Has(func(vm VM) bool { return vm.MIG.Whole() && (vm.Held && !vm.heldForSlice || vm.Protected) })
	})
	for _, n := range hosts {
		for i := range n.vms.list {
			if vm := &n.vms.list[i]; vm.MIG.Whole() && (!vm.Held || vm.heldForSlice) {
				vm.heldForSlice = kept && !vm.Protected
				vm.Held = vm.heldForSlice
			}
		}
	}
}
