package reconcile

import (
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// ReasonOfWork names work on a host.
func ReasonOfWork(work *store.Work) Reason {
	if work.Fault != nil {
		return Faulty
	}
	return Maintenance
}

// serveWork drains a node, has its host worked on, and then powers it down: Slurm
// would not accept a VM that has rebooted. It comes before a suspend, since
// deleting the VM would fail the work.
func serveWork(w *World, n *Node) (Action, bool) {
	if n.Work == nil {
		return pass()
	}
	work, v, reason := n.Work, n.Slurm, ReasonOfWork(n.Work)
	i := slices.IndexFunc(n.VMs, func(vm VM) bool { return vm.Ref == work.VM })
	down := i < 0 || !n.VMs[i].Unread() && n.VMs[i].Status != gce.Running
	switch {
	case work.Stage == store.WorkDone:
		return afterWork(n, reason)
	case n.CloudBusy || w.Now.Before(n.NotBefore):
		return pass()
	case work.Taken(), work.Begun() && down:
		// Any other resend may be the first to arrive, and needs an idle node as the first did.
		return do(Action{Verb: SendWork, Reason: reason})
	case down || n.Resuming():
		return do(Action{Verb: EndWork, Reason: reason, Detail: "its VM no longer runs"})
	case v == nil:
		return Action{Verb: AskSlurm}, n.Suspending()
	case v.Booting():
		return pass() // a drain would fail the job that waits for it
	case v.Up() && stateOf(v) == "" && !v.Has(slurm.PowerDownRequested) && work.Stage != "":
		return do(Action{Verb: EndWork, Reason: reason, Detail: "an administrator has lifted the drain"})
	case v.Up() && stateOf(v) == "" && !v.Has(slurm.PowerDownRequested):
		detail := "Compute Engine is to work on its host"
		return do(Action{Verb: Update, Reason: reason, Steps: []slurm.Transition{slurm.SetDrain}, Text: SlurmReason(reason, detail), Then: Drained})
	}
	return Action{Verb: SendWork, Reason: reason}, !v.Busy()
}

func afterWork(n *Node, reason Reason) (Action, bool) {
	switch v := n.Slurm; {
	case n.Request != nil, v != nil && (!v.Up() || v.Has(slurm.PowerDownRequested)):
		return do(Action{Verb: EndWork, Reason: reason})
	case v == nil:
		return askSlurm()
	}
	action := powerDown(reason)
	action.Then = EndWork
	return do(action)
}

// forgottenWork ends a drain for work whose record was lost.
func forgottenWork(_ *World, n *Node) (Action, bool) {
	if v := n.Slurm; n.Work == nil && v.Has(slurm.Drain) && v.Up() && !v.Busy() && !v.leaving() {
		for _, reason := range []Reason{Faulty, Maintenance} {
			if strings.HasPrefix(v.Reason, reasonPrefix+string(reason)+":") {
				return do(powerDown(reason))
			}
		}
	}
	return pass()
}

// earlyMaintenance takes the chance of an idle node.
func earlyMaintenance(_ *World, n *Node) (Action, bool) {
	if n.Set == nil || n.Set.Maintenance != config.StartEarly || n.Work != nil {
		return pass()
	}
	vm, _ := n.Primary()
	if vm.Outlook == nil || vm.Outlook.Maintenance == nil || vm.Status != gce.Running || !vm.Deletable() {
		return pass()
	}
	v, announced := n.Slurm, vm.Outlook.Maintenance
	idle := v.Up() && !v.Busy() && stateOf(v) == "" && !v.Has(slurm.PowerDownRequested|slurm.RebootRequested|slurm.RebootIssued)
	return Action{Verb: BeginWork, Reason: Maintenance, VMs: []VM{vm}}, idle && announced.Movable && !announced.Ongoing
}
