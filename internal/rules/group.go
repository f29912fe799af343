package rules

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

func keepGroup(w *World, n node) (Action, bool) {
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
		func(*World, node) (Action, bool) { return wait() },
	)
}

func unlistedMember(_ *World, n node) (Action, bool) {
	return Action{Verb: Search, Reason: fleet.Unlisted}, n.Has(func(vm fleet.VM) bool { return vm.MissingFromList })
}

// droppedMember never deletes: people work on these VMs.
func droppedMember(_ *World, n node) (Action, bool) {
	if _, exists := n.Current(); n.Group == nil && exists {
		return do(Action{Verb: Report, Reason: fleet.Dropped})
	}
	return Action{Verb: Forget}, n.Group == nil
}

func missingMember(w *World, n node) (Action, bool) {
	if _, exists := n.Current(); exists {
		return pass()
	}
	switch {
	case !w.Tables[n.Group.Name].Ready:
		return wait()
	case len(n.VMs()) > 0 && n.VMs()[0].Doubted():
		return do(reportDoubt(n.VMs()[0]))
	case len(n.VMs()) > 0:
		return do(Action{Verb: Report, Reason: fleet.NameTaken, Detail: obstacleDetail(n.VMs()[0], fleet.NameTaken)})
	case n.Evidence().MayHaveVM || !n.Searched():
		return do(Action{Verb: Search, Reason: fleet.Missing})
	case !w.affords(n):
		return wait()
	}
	return do(Action{Verb: Create, Reason: fleet.Missing})
}

// staleMember leaves a stopped VM stopped: its replacement would be running.
func staleMember(w *World, n node) (Action, bool) {
	cause, isStale := w.Stale(n.Node)
	vm, _ := n.Current()
	// One whose delete a restart interrupted has had its turn, and may look stopped.
	begun := n.doomed(vm)
	if group := w.Tables[n.Group.Name]; !isStale || vm.Held || vm.Protected || !begun && (vm.Status != gce.Running || !group.Ready || group.Err != nil || w.Purse != nil && !w.Purse().AllowsAnother(n.Node)) {
		return pass()
	}
	action := Action{Verb: Delete, Reason: fleet.Stale, Detail: StaleDetail(cause), VMs: []fleet.VM{vm}}
	if !n.Searched() || !n.cleared(w) && !begun {
		action.Verb, action.Rollout = Search, !begun
	}
	return do(action)
}

func (n node) doomed(vm fleet.VM) bool { return n.Member().Doomed == vm.ID }

// Settled reports whether a group's member is in no need of time, so that
// another may be replaced. RUNNING only means booting, hence the wait.
func Settled(of *fleet.Node, now time.Time, bootTime time.Duration) bool {
	n := node{of}
	vm, exists := n.Current()
	booted := vm.Status == gce.Running && now.Sub(n.Member().Made) >= bootTime
	return exists && !n.CloudBusy() && !n.Evidence().Approved && !vm.MissingFromList && !n.doomed(vm) && (booted || vm.Status == gce.Terminated || vm.Status == gce.Suspended)
}
