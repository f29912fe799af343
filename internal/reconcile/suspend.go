package reconcile

import (
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func suspendWithdrawn(w *World, n *Node) (Action, bool) {
	switch v := n.Slurm; {
	case v != nil && v.active() && v.Busy():
		// Somebody has run the hook by hand, on a node that has a job.
	case v == nil && (n.waited(w.Now) || !n.Swept && len(n.VMs) > 0 && w.Now.Sub(n.Request.At) < hookPatience):
		return askSlurm()
	case !n.waited(w.Now):
		return pass()
	}
	return do(Action{Verb: Finish, Reason: Withdrawn, Detail: "Slurm does not have the node powered down"})
}

// registeredUnseen credits a VM that has come and gone between two syncs, as for a
// short job with PowerDownOnIdle. Breakers and rollouts wait for one that works.
func registeredUnseen(_ *World, n *Node) (Action, bool) {
	v := n.Slurm
	if v == nil || n.Boot == nil || n.Boot.Registered || n.Request.Kind != inbox.Suspend || v.Base == slurm.Down || v.Has(slurm.InvalidReg) {
		return pass()
	}
	vms := n.vms(func(vm VM) bool {
		return n.serves(vm) && !vm.Unread() && v.BootTime.After(vm.Created.Add(-bootTimeError))
	})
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
	return Action{Verb: Delete, Reason: ReasonFor(n.Request.Kind), VMs: vms}, len(vms) > 0
}

// release ends POWERING_DOWN, or the DOWN after a failure, now that the VM has
// gone. Slurm would otherwise wait out SuspendTimeout, or for ever.
func release(_ *World, n *Node) (Action, bool) {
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
	if !v.Has(slurm.PoweringDown) && !n.sidelined() {
		return do(finish)
	}
	return do(Action{Verb: Update, Reason: ReturnToPool, Steps: []slurm.Transition{slurm.SetResume}, Then: Finish})
}
