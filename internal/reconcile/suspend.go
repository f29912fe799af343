package reconcile

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// suspendWithdrawn believes no hook by itself: somebody may have run it by hand, and a
// node may have come back since. A VM that has registered on a DOWN node is of no use.
func suspendWithdrawn(w *World, n *Node) (Action, bool) {
	switch v := n.Slurm; {
	case v == nil:
		return Action{Verb: AskSlurm}, n.waited(w.Now) || n.has(VM.Deletable)
	case v.Off() && v.Started():
		return wait()
	case !v.active(), v.leaving(), v.Up() && v.Base == slurm.Down && !v.Busy() && n.Request.Kind == inbox.ResumeFail:
		return pass()
	}
	return do(Action{Verb: Finish, Reason: Withdrawn, Detail: "Slurm does not have the node powered down"})
}

// fenceLateVM has Slurm power down a node that it has only given up. Until then its VM could
// still register, and get a job while the delete is on its way.
func fenceLateVM(w *World, n *Node) (Action, bool) {
	v := n.Slurm
	switch {
	case v == nil || n.Request.Kind != inbox.ResumeFail || n.adminHolds() || v.Has(slurm.PoweringDown):
		return pass()
	case !n.has(func(vm VM) bool { return vm.Deletable() && vm.alive() }) || n.Set == nil || w.Now.Sub(n.Request.At) > deadlineSlack:
		return pass()
	case v.Has(slurm.PowerDownRequested):
		return askSlurm()
	}
	return do(powerDown(ResumeFail))
}

// registeredUnseen credits a VM that has come and gone between two syncs, as for a
// short job with PowerDownOnIdle. Breakers and rollouts wait for one that works.
func registeredUnseen(_ *World, n *Node) (Action, bool) {
	v := n.Slurm
	if v == nil || n.Boot == nil || n.Boot.Registered || n.Request.Kind != inbox.Suspend || v.Base == slurm.Down || v.Has(slurm.InvalidReg) {
		return pass()
	}
	vms := n.vms(func(vm VM) bool { return n.serves(vm) && !vm.Unread() && n.reportedBoot(vm) })
	return Action{Verb: Register, Reason: Registered, VMs: vms}, len(vms) > 0
}

// searchBeforeRelease looks for a VM that we do not know of, or know too little
// of: lists lag, and a hold may have been set while we were away.
func searchBeforeRelease(_ *World, n *Node) (Action, bool) {
	unknown := n.Set != nil && (n.Unsure || len(n.VMs) == 0 && !n.Swept)
	return Action{Verb: Verify, Reason: Suspend}, unknown || n.has(VM.Unread)
}

func deleteVMs(_ *World, n *Node) (Action, bool) {
	vms := n.vms(func(vm VM) bool { return vm.Deletable() && !vm.Unread() })
	action := Action{Verb: Delete, Reason: ReasonFor(n.Request.Kind), VMs: vms}
	if n.Mute != nil && slices.ContainsFunc(vms, func(vm VM) bool { return vm.Ref == n.Mute.VM }) {
		action.Reason = ResumeFail
	}
	return action, len(vms) > 0
}

// release ends POWERING_DOWN, or the DOWN after a failure, now that the VM has
// gone. Slurm would otherwise wait out SuspendTimeout, or for ever.
func release(w *World, n *Node) (Action, bool) {
	v := n.Slurm
	finish := Action{Verb: Finish, Reason: ReasonFor(n.Request.Kind)}
	if n.Set == nil {
		return do(finish)
	}
	if v == nil {
		return askSlurm()
	}
	if n.adminHolds() || !v.Off() {
		return do(finish) // "resume" would clear their state too
	}
	if vm, reason := n.Obstacle(); reason != "" {
		if !v.Has(slurm.PoweringDown) || n.downByUs() {
			return do(finish)
		}
		// The next job would fail on this node. DOWN is safe only now, while
		// no job can have been given it.
		detail := obstacleDetail(vm, reason)
		return do(Action{Verb: Update, Reason: reason, Detail: detail, Steps: []slurm.Transition{slurm.SetDown}, Text: SlurmReason(reason, detail), Then: Finish})
	}
	action, needed := n.towardsPool()
	if !needed {
		return do(finish)
	}
	if address, misaddressed := keepAddress(w, n); misaddressed {
		return do(address)
	}
	action.Then = Finish
	return do(action)
}
