package rules

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// serveWork drains a node, has its host worked on, and then powers it down: Slurm
// would not accept a VM that has rebooted. It comes before a suspend, since
// deleting the VM would fail the work.
func serveWork(w *World, n node) (Action, bool) {
	if !n.HasWork() {
		return pass()
	}
	work, v, reason := n.Work(), n.Slurm(), fleet.ReasonOfWork(n.Work())
	i := slices.IndexFunc(n.VMs(), func(vm fleet.VM) bool { return vm.Ref == work.VM })
	down := i < 0 || !n.VMs()[i].Unread() && n.VMs()[i].Status != gce.Running
	switch {
	case work.Stage == store.WorkDone:
		return afterWork(n, reason)
	case n.Waits():
		return pass()
	case work.Taken(), work.Begun() && down:
		// Any other resend may be the first to arrive, and needs an idle node as the first did.
		return do(Action{Verb: SendWork, Reason: reason})
	case down || n.Resuming():
		return do(Action{Verb: EndWork, Reason: reason, Detail: "its VM no longer runs"})
	case n.Set == nil: // so nothing says which other hosts it would take down
		return do(Action{Verb: EndWork, Reason: reason, Detail: "the config no longer has the node"})
	case v == nil:
		return Action{Verb: AskSlurm}, n.Suspending()
	case v.Booting():
		return pass() // a drain would fail the job that waits for it
	case v.Up() && v.SetAside() == "" && !v.Has(slurm.PowerDownRequested) && work.Stage != "":
		return do(Action{Verb: EndWork, Reason: reason, Detail: "an administrator has lifted the drain"})
	case v.Up() && v.SetAside() == "" && !v.Has(slurm.PowerDownRequested):
		detail := "Compute Engine is to work on its host"
		return drain(w, n, Action{Reason: reason, Text: fleet.SlurmReason(reason, detail), Then: Drained})
	}
	return Action{Verb: SendWork, Reason: reason}, !v.Busy()
}

func afterWork(n node, reason fleet.Reason) (Action, bool) {
	switch v := n.Slurm(); {
	case n.HasRequest(), v != nil && (!v.Up() || v.Has(slurm.PowerDownRequested)):
		return do(Action{Verb: EndWork, Reason: reason})
	case v == nil:
		return askSlurm()
	}
	action := powerDown(reason)
	action.Then = EndWork
	return do(action)
}

// forgottenWork ends a drain for work whose record was lost.
func forgottenWork(_ *World, n node) (Action, bool) {
	if v := n.Slurm(); !n.HasWork() && v.Up() && !v.Busy() && !v.Leaving() {
		for _, reason := range []fleet.Reason{fleet.Faulty, fleet.Maintenance} {
			if v.DrainedFor(reason) {
				return do(powerDown(reason))
			}
		}
	}
	return pass()
}

// earlyMaintenance takes the chance of an idle node.
func earlyMaintenance(_ *World, n node) (Action, bool) {
	if n.Set == nil || n.Set.Maintenance != config.StartEarly || n.HasWork() {
		return pass()
	}
	vm, _ := n.Primary()
	if vm.Outlook == nil || vm.Outlook.Maintenance == nil || vm.Status != gce.Running || !vm.Deletable() {
		return pass()
	}
	v, announced := n.Slurm(), vm.Outlook.Maintenance
	idle := v.Up() && !v.Busy() && v.SetAside() == "" && !v.Has(slurm.PowerDownRequested|slurm.RebootRequested|slurm.RebootIssued)
	return Action{Verb: BeginWork, Reason: fleet.Maintenance, VMs: []fleet.VM{vm}}, idle && announced.Movable && !announced.Ongoing
}
