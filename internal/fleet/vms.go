package fleet

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
)

// VM is a VM as remembered.
type VM struct {
	instance.VM
	MissingFromList bool // the latest list lacked it, which proves nothing yet
	// Spent is set once the VM has run while Slurm had the node off or up.
	// Slurm accepts only a boot that is later than its resume call.
	Spent bool
	// SliceFailure is Google's reason, if the VM runs on in a slice that has failed for good.
	SliceFailure string
	// heldForSlice is set if it is Held only because another VM of its slice is.
	heldForSlice bool
	// deleting is set while our delete of it runs, when no command can save it.
	deleting bool
}

// Unread reports whether only our records speak of the VM so far.
func (vm VM) Unread() bool { return vm.Status == "" }

// MayRun is Alive, or was last seen under a repair, after which it boots by itself.
func (vm VM) MayRun() bool { return vm.Ours && !vm.Status.Halted() }

// Alive reports whether the VM is ours, and runs or is about to.
func (vm VM) Alive() bool {
	return vm.MayRun() && vm.Status != gce.Repairing && vm.SliceFailure == ""
}

// Doubted reports whether it is marked much as ours are, and is not known to be.
func (vm VM) Doubted() bool { return vm.Standing.Doubted() }

// vms are those with a node's name, ours or not.
type vms struct {
	list    []VM
	keeping []gce.Ref // whose hold was ordered, and no read has shown yet
	billing Billing
	kept    *kept
}

// VMs returns those with the node's name, ours or not.
func (n *Node) VMs() []VM { return n.vms.list }

// Has reports whether one of them matches.
func (n *Node) Has(match func(VM) bool) bool { return slices.ContainsFunc(n.vms.list, match) }

// Find returns the first that matches.
func (n *Node) Find(match func(VM) bool) (VM, bool) {
	if i := slices.IndexFunc(n.vms.list, match); i >= 0 {
		return n.vms.list[i], true
	}
	return VM{}, false
}

// Those returns all that match.
func (n *Node) Those(match func(VM) bool) (vms []VM) {
	for _, vm := range n.vms.list {
		if match(vm) {
			vms = append(vms, vm)
		}
	}
	return vms
}

func isOurs(vm VM) bool { return vm.Ours }

// Ours returns those that are ours.
func (n *Node) Ours() []VM { return n.Those(isOurs) }

// Serves reports whether a VM is that of the node's Boot.
func (n *Node) Serves(vm VM) bool { return n.HasBoot() && n.record.Boot.VM == vm.Ref }

// Primary returns the VM that the node runs on, as far as we can tell.
func (n *Node) Primary() (VM, bool) {
	if list := n.vms.list; len(list) == 1 && list[0].Ours {
		return list[0], true
	}
	for _, match := range []func(VM) bool{func(vm VM) bool { return vm.Ours && n.Serves(vm) }, VM.Alive} {
		if vm, found := n.Find(match); found {
			return vm, true
		}
	}
	return n.Find(isOurs)
}

// Current returns the VM of a node, or of a group's member.
func (n *Node) Current() (VM, bool) {
	if vm, found := n.Find(func(vm VM) bool { return vm.Group != "" }); found && n.Set == nil {
		return vm, true
	}
	return n.Primary()
}

// Obstacle returns a VM that holds the node's name and that we may not delete,
// with the reason.
func (n *Node) Obstacle() (VM, Reason) {
	for _, vm := range n.vms.list {
		switch {
		case !vm.Ours:
			return vm, NameTaken
		case vm.Held:
			return vm, Held
		case vm.Protected:
			return vm, Protected
		}
	}
	return VM{}, ""
}

// Ends returns when the node's VM will be taken away, or zero, and whether that is with its reservation.
func (n *Node) Ends() (at time.Time, withReservation bool) {
	vm, _ := n.Primary()
	if vm.Outlook == nil {
		return at, false
	}
	at = n.fleet.ReservationEnds[[2]string{vm.Zone, vm.Outlook.Reservation}] // flex-start takes no reservation
	return cmp.Or(vm.Outlook.Ends, at), !at.IsZero()
}

// VMs returns those of all nodes.
func (f *Fleet) VMs() iter.Seq[instance.VM] {
	return func(yield func(instance.VM) bool) {
		for _, n := range f.roster {
			for i := range n.vms.list {
				if !yield(n.vms.list[i].VM) {
					return
				}
			}
		}
	}
}

func (n *Node) appendInstances(all []instance.VM) []instance.VM {
	for _, vm := range n.vms.list {
		all = append(all, vm.VM)
	}
	return all
}

// Judge says whose a VM is.
func (f *Fleet) Judge(vm instance.VM) instance.VM {
	vm = f.Registry.VM(vm)
	if n := f.nodes[vm.Name]; vm.Standing.Doubted() && n != nil && n.Has(func(known VM) bool { return known.Ref == vm.Ref && known.Standing == instance.Own }) {
		return f.Registry.Works(vm) // somebody has removed its label
	}
	return vm
}

// Identified judges the VMs that have waited for Slurm to say which cluster this is.
func (f *Fleet) Identified() {
	for _, n := range f.roster {
		for _, vm := range n.Those(func(vm VM) bool { return vm.Standing == instance.Undecided }) {
			n.Remember(f.Judge(vm.VM))
			n.Review()
		}
	}
}

// prove takes Slurm's answer as evidence for a VM that has no identity.
func (n *Node) prove(v *View) {
	if !v.Known || !n.Has(VM.Doubted) {
		return
	}
	vms := n.appendInstances(nil)
	if i := ownership.Worker(n.fleet.Config, v.Node, vms, n.Boot().VM); i >= 0 && !n.vms.list[i].MissingFromList {
		n.Remember(n.fleet.Registry.Works(vms[i]))
	}
}

// Found is Remember for a VM as the cloud has sent it.
func (n *Node) Found(read gce.Instance) VM {
	return n.Remember(n.fleet.Judge(instance.Read(n.fleet.Config, read)))
}

// Remember adds a VM that was read and judged, or updates it.
func (n *Node) Remember(read instance.VM) VM {
	if read.Held {
		n.stopKeeping(read.Ref)
	}
	if read.Held = read.Held || slices.Contains(n.vms.keeping, read.Ref); read.Held {
		read.KeptUntil = 0 // a person's hold has no end
	} else {
		read.KeptUntil = n.keptUntil(read)
		read.Held = n.keeps(read)
	}
	n.fleet.changes++
	for i, known := range n.vms.list {
		if known.Ref == read.Ref {
			read.EverListed = read.EverListed || known.EverListed
			n.vms.list[i] = VM{VM: read, Spent: known.Spent, SliceFailure: known.SliceFailure, deleting: known.deleting}
			return n.vms.list[i]
		}
	}
	n.vms.list = append(n.vms.list, VM{VM: read})
	return VM{VM: read}
}

// ExpectInLists marks the VMs that a list would have to show. Remember takes the mark off.
func (n *Node) ExpectInLists(listed func(*instance.VM) bool) {
	for i := range n.vms.list {
		n.vms.list[i].MissingFromList = listed(&n.vms.list[i].VM)
	}
}

// Spend notes that a VM can serve no resume.
func (n *Node) Spend(ref gce.Ref) { n.change(ref, func(vm *VM) { vm.Spent = true }) }

// SliceFailed takes Google's reason for the failure of a group's slice, if it has given one.
func (f *Fleet) SliceFailed(group gce.MIGName, why string) {
	for i := 0; why != "" && i < len(f.roster); i++ {
		for _, vm := range f.roster[i].Those(func(vm VM) bool { return vm.MIG == group }) {
			f.roster[i].change(vm.Ref, func(vm *VM) { vm.SliceFailure = why })
		}
	}
}

func (n *Node) change(ref gce.Ref, edit func(*VM)) {
	for i := range n.vms.list {
		if n.vms.list[i].Ref == ref {
			edit(&n.vms.list[i])
		}
	}
}

// recordHiddenVM keeps a restart from forgetting a VM that has been given up and not yet
// deleted. Lists lag and zones fail, so the node's next resume could get a second.
func (n *Node) recordHiddenVM() {
	mark(n, &n.record.Unlisted, !n.InGroup() && !n.HasRequest() && (n.evidence.MayHaveVM || !n.HasBoot() && n.Has(isOurs)))
}
