package rules

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// suspendWithdrawn believes no hook by itself: somebody may have run it by hand, and a
// node may have come back since. A VM that has registered on a DOWN node is of no use.
func suspendWithdrawn(_ *World, n node) (Action, bool) {
	switch v := n.Slurm(); {
	case v == nil:
		return Action{Verb: AskSlurm}, n.HasWaited() || n.Has(fleet.VM.Deletable)
	case v.Off() && v.Started():
		return wait()
	case !v.Active(), v.Leaving(), v.Up() && v.Base == slurm.Down && !v.Busy() && n.Request().Kind == inbox.ResumeFail:
		return pass()
	}
	return do(Action{Verb: Finish, Reason: fleet.Withdrawn, Detail: "Slurm does not have the node powered down"})
}

// shutOutLateVM has Slurm power down a node that it has only given up. Until then its VM could
// still register, and get a job while the delete is on its way.
func shutOutLateVM(w *World, n node) (Action, bool) {
	v := n.Slurm()
	switch {
	case v == nil || n.Request().Kind != inbox.ResumeFail || v.Has(slurm.PoweringDown):
		return pass()
	case !n.Has(func(vm fleet.VM) bool { return vm.Deletable() && vm.MayRun() }):
		return pass()
	case w.Now.Sub(n.Request().At) > deadlineSlack && !n.mayHaveComeUp(), w.Now.Sub(n.Request().At) > HaltFor:
		return pass() // Slurm does not get to it
	case n.AdminHolds() || n.Set == nil: // it is not for us to power down, so only a prompt answer will do
		return Action{Verb: AskSlurm}, n.mayHaveComeUp()
	case v.Has(slurm.PowerDownRequested):
		return askSlurm()
	}
	return do(powerDown(fleet.ResumeFail))
}

// registeredUnseen credits a VM that has come and gone between two syncs, as for a
// short job with PowerDownOnIdle. Breakers and rollouts wait for one that works.
func registeredUnseen(_ *World, n node) (Action, bool) {
	v := n.Slurm()
	if v == nil || !n.Unregistered() || n.Request().Kind != inbox.Suspend || v.Base == slurm.Down || v.Has(slurm.InvalidReg) {
		return pass()
	}
	vms := n.Those(func(vm fleet.VM) bool { return n.Serves(vm) && !vm.Unread() && n.ReportedBoot(vm) })
	return Action{Verb: Register, Reason: fleet.Registered, VMs: vms}, len(vms) > 0
}

// searchBeforeRelease looks for a VM that we do not know of, or know too little
// of: lists lag, and a hold may have been set while we were away.
func searchBeforeRelease(_ *World, n node) (Action, bool) {
	unknown := n.Set != nil && (n.Evidence().MayHaveVM || len(n.VMs()) == 0 && !n.Evidence().Swept)
	return Action{Verb: Search, Reason: fleet.Suspend}, unknown || n.Has(fleet.VM.Unread)
}

// keepFailed holds one VM that did not register, so that somebody can log in to it. A label makes that outlast a restart.
func keepFailed(_ *World, n node) (Action, bool) {
	if vm, found := n.Find(n.MayKeep); found {
		return do(Action{Verb: Keep, Reason: fleet.KeepFailed, VMs: []fleet.VM{vm}})
	}
	vm, found := n.KeptUnlabelled()
	if !found {
		return pass()
	}
	return do(Action{Verb: Relabel, Reason: fleet.KeepFailed, Console: fleet.KeepFailed, VMs: []fleet.VM{vm}, Labels: map[string]string{instance.HoldLabel: vm.KeptUntil.Label()}})
}

func deleteVMs(_ *World, n node) (Action, bool) {
	vms := n.Those(func(vm fleet.VM) bool { return vm.Deletable() && !vm.Unread() })
	action := Action{Verb: Delete, Reason: fleet.ReasonFor(n.Request().Kind), VMs: vms}
	if slices.ContainsFunc(vms, func(vm fleet.VM) bool { return vm.Ref == n.Mute() }) {
		action.Reason = fleet.ResumeFail
	}
	if sick := n.History().Sick; slices.ContainsFunc(vms, func(vm fleet.VM) bool { return vm.Ref == sick.VM }) {
		action.Console = sick.Reason
	} else if action.Reason == fleet.ResumeFail {
		action.Console = fleet.Unregistered
	}
	return action, len(vms) > 0
}

// release ends POWERING_DOWN, or the DOWN after a failure, now that the VM has
// gone. Slurm would otherwise wait out SuspendTimeout, or for ever.
func release(w *World, n node) (Action, bool) {
	v := n.Slurm()
	finish := Action{Verb: Finish, Reason: fleet.ReasonFor(n.Request().Kind)}
	if n.Set == nil {
		return do(finish)
	}
	if v == nil {
		return askSlurm()
	}
	if n.AdminHolds() || !v.Off() {
		return do(finish) // "resume" would clear their state too
	}
	if vm, reason := n.Obstacle(); reason != "" {
		if !v.Has(slurm.PoweringDown) || n.Slurm().DownByUs() {
			return do(finish)
		}
		// The next job would fail on this node. DOWN is safe only now, while
		// no job can have been given it.
		detail := obstacleDetail(vm, reason)
		return do(Action{Verb: Update, Reason: reason, Detail: detail, Steps: []slurm.Transition{slurm.SetDown}, Text: fleet.SlurmReason(reason, detail), Then: Finish})
	}
	action, needed := n.towardsPool(w)
	if !needed {
		return do(finish)
	}
	if address, misaddressed := keepAddress(w, n); misaddressed {
		return do(address)
	}
	action.Then = Finish
	return do(action)
}
