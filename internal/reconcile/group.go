package reconcile

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// InGroup reports whether the name belongs, or once belonged, to an
// [instances.*] table. Such a VM is no Slurm node, and Slurm has no say in it.
func (n *Node) InGroup() bool {
	return n.Set == nil && (n.Group != nil || n.Member != nil || n.has(func(vm VM) bool { return vm.Group != "" }))
}

func keepGroup(w *World, n *Node) (Action, bool) {
	if !n.InGroup() {
		return pass()
	}
	return first(w, n,
		cloudBusy,
		unlistedMember,
		droppedMember,
		missingMember,
		staleMember,
		relabel,
		func(*World, *Node) (Action, bool) { return wait() },
	)
}

func unlistedMember(_ *World, n *Node) (Action, bool) {
	return Action{Verb: Verify, Reason: Unlisted}, n.has(func(vm VM) bool { return vm.Unlisted })
}

// droppedMember never deletes: people work on these VMs.
func droppedMember(_ *World, n *Node) (Action, bool) {
	if _, exists := n.Current(); n.Group == nil && exists {
		return do(Action{Verb: Report, Reason: Dropped})
	}
	return Action{Verb: Forget}, n.Group == nil
}

func missingMember(w *World, n *Node) (Action, bool) {
	if _, exists := n.Current(); exists {
		return pass()
	}
	switch {
	case !w.Groups[n.Group.Name].Ready:
		return wait()
	case len(n.VMs) > 0 && n.VMs[0].doubted():
		return do(reportDoubt(n.VMs[0]))
	case len(n.VMs) > 0:
		return do(Action{Verb: Report, Reason: NameTaken, Detail: obstacleDetail(n.VMs[0], NameTaken)})
	case n.Unsure || !n.confirmed(w.Now):
		return do(Action{Verb: Verify, Reason: Missing})
	}
	return do(Action{Verb: Create, Reason: Missing})
}

// staleMember leaves a stopped VM stopped: its replacement would be running.
func staleMember(w *World, n *Node) (Action, bool) {
	cause, isStale := n.Stale(w)
	vm, _ := n.Current()
	// One whose delete a restart interrupted has had its turn, and may look stopped.
	begun := n.doomed(vm)
	if group := w.Groups[n.Group.Name]; !isStale || vm.Held || vm.Protected || !begun && (vm.Status != gce.Running || !group.Ready || group.Err != nil) {
		return pass()
	}
	action := Action{Verb: Delete, Reason: Stale, Detail: staleDetail(cause), VMs: []VM{vm}}
	if !n.confirmed(w.Now) || !n.Approved && !begun {
		action.Verb, action.Rollout = Verify, !begun
	}
	return do(action)
}

func (n *Node) doomed(vm VM) bool { return n.Member != nil && n.Member.Doomed == vm.ID }

// Settled reports whether a group's member is in no need of time, so that
// another may be replaced. RUNNING only means booting, hence the wait.
func (n *Node) Settled(now time.Time, bootTime time.Duration) bool {
	vm, exists := n.Current()
	booted := vm.Status == gce.Running && (n.Member == nil || now.Sub(n.Member.Made) >= bootTime)
	return exists && !n.CloudBusy && !n.Approved && !vm.Unlisted && !n.doomed(vm) && (booted || vm.Status == gce.Terminated || vm.Status == gce.Suspended)
}

// MemberZone returns where a group's VM is created: where the config says, else
// where it was, else round-robin. The region's zones can change; a VM stays.
func (n *Node) MemberZone(regionZones []string) string {
	switch {
	case n.Group.Zone != "":
		return n.Group.Zone
	case n.Member != nil && slices.Contains(regionZones, n.Member.Zone):
		return n.Member.Zone
	}
	return regionZones[n.Index%len(regionZones)]
}
