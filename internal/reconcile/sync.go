package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	// hookPatience is how long a hook may trail the state that caused it.
	hookPatience = 2 * time.Second
	// Slurm subtracts an uptime from the time of day, both in whole seconds, so
	// a boot can seem this much earlier than it was.
	bootTimeError = 2 * time.Second
)

// notOurs leaves alone the site's own nodes, dynamic ones included.
func notOurs(_ *World, n *Node) (Action, bool) {
	return Action{}, n.Set == nil && n.Boot == nil && !n.Replacing && len(n.Ours()) == 0 && !n.has(VM.doubted)
}

func needsSlurm(w *World, n *Node) (Action, bool) {
	switch {
	case n.Slurm != nil:
		return pass()
	case n.Approved, n.Suspicion.Reason == MissedResume && w.Now.Sub(n.Suspicion.Since) >= hookPatience:
		return askSlurm()
	}
	return wait()
}

func unlisted(_ *World, n *Node) (Action, bool) {
	vms := n.vms(func(vm VM) bool { return vm.Unlisted })
	// Lists lag behind new VMs, and Spot VMs do go in crowds.
	alarming := slices.ContainsFunc(vms, func(vm VM) bool { return vm.Ours && vm.Listed && !vm.Spot })
	return Action{Verb: Verify, Reason: Unlisted, Repair: true, Alarming: alarming}, len(vms) > 0
}

func deleteUnasked(w *World, n *Node, reason Reason, vms []VM) Action {
	return repair(w, n, Action{Verb: Delete, Reason: reason, VMs: vms, Alarming: true})
}

func failUnasked(w *World, n *Node, reason Reason, detail string) (Action, bool) {
	return do(repair(w, n, Action{Verb: Fail, Reason: reason, Detail: detail, Alarming: reason != Preempted}))
}

func unknownToSlurm(w *World, n *Node) (Action, bool) {
	if n.Slurm.Known {
		return pass()
	}
	switch deletable := n.vms(VM.Deletable); {
	case n.Set != nil:
		// Slurm 22.05 hides nodes, and a slurm.conf can lag behind the config.
		return do(Action{Verb: Report, Reason: NotInSlurm})
	case n.Boot == nil:
		return do(Action{Verb: Report, Reason: Unclaimed}) // it may be a namesake cluster's
	case len(deletable) > 0:
		return patiently(w, n, w.Config.Daemon.OrphanGrace, deleteUnasked(w, n, NodeRemoved, deletable))
	}
	return first(w, n, forget, needsAPerson)
}

func orphan(w *World, n *Node) (Action, bool) {
	v := n.Slurm
	if !v.Off() && v.Base != slurm.Future || !n.has(VM.Deletable) {
		return pass()
	}
	if v.Busy() || v.Has(slurm.PowerUpRequested) {
		return wait() // a resume is on its way
	}
	return patiently(w, n, w.Config.Daemon.OrphanGrace, deleteUnasked(w, n, Orphan, n.vms(VM.Deletable)))
}

func forget(_ *World, n *Node) (Action, bool) {
	return Action{Verb: Forget}, n.Boot != nil && !n.Slurm.active() && len(n.Ours()) == 0
}

// returnToPool does what a lost hook or a restart has kept release from doing, and
// mends what somebody's "state=resume" has left.
func returnToPool(w *World, n *Node) (Action, bool) {
	action, needed := n.towardsPool()
	if n.Set == nil || len(n.VMs) > 0 || !needed {
		return pass()
	}
	return patiently(w, n, hookPatience, action)
}

// Available reports whether the node is off and could be powered up.
func (n *Node) Available() bool {
	v := n.Slurm
	return v != nil && n.Set != nil && !n.Closed && !n.Pending() && !n.CloudBusy && !n.SlurmBusy && len(n.VMs) == 0 &&
		v.Base == slurm.Idle && v.Has(slurm.PoweredDown) &&
		!v.Has(slurm.PoweringUp|slurm.PoweringDown|slurm.PowerUpRequested|slurm.PowerDownRequested|slurm.Drain|slurm.Fail)
}

// minNodes powers up what SuspendExcNodes only keeps from being powered down.
func minNodes(w *World, n *Node) (Action, bool) {
	if !n.Static || !n.Available() || w.Nodesets[n.Set.Name].Resting {
		return pass()
	}
	return do(Action{Verb: Update, Reason: MinNodes, Steps: []slurm.Transition{slurm.SetPowerUp}})
}

// duplicate keeps the VM that has registered, which Slurm knows by its address.
func duplicate(w *World, n *Node) (Action, bool) {
	v := n.Slurm
	if len(n.VMs) < 2 || len(n.Ours()) < 2 || !v.active() {
		return pass()
	}
	keep, _ := n.Primary()
	alive := n.vms(VM.alive)
	switch i := slices.IndexFunc(alive, func(vm VM) bool { return v.Up() && vm.IP != "" && vm.IP == v.Addr }); {
	case i >= 0:
		keep = alive[i]
	case len(alive) == 1:
		keep = alive[0]
	case v.Booting() && len(alive) > 1:
		// Either may be registering right now. If neither does, a queue's
		// ResumeTimeout would keep the job waiting for hours.
		return first(w, n, unfinishedFailure, missedResume, overdue, reportDuplicate)
	case v.Busy() && len(alive) > 1 && (!n.serves(keep) || !n.Boot.Registered):
		return reportDuplicate(w, n) // either may be running the job
	}
	extra := n.vms(func(vm VM) bool { return vm.Deletable() && vm.Ref != keep.Ref })
	if len(extra) == 0 {
		return pass()
	}
	return do(deleteUnasked(w, n, Duplicate, extra))
}

func reportDuplicate(*World, *Node) (Action, bool) {
	return do(Action{Verb: Report, Reason: Duplicate})
}

// unfinishedFailure completes a failure that was cut off after its DOWN.
func unfinishedFailure(_ *World, n *Node) (Action, bool) {
	_, obstacle := n.Obstacle()
	v := n.Slurm
	matches := v.active() && n.downByUs() && !v.Has(slurm.PowerDownRequested) && (obstacle == "" || v.Booting())
	return Action{Verb: Update, Reason: UnfinishedFailure, Steps: []slurm.Transition{slurm.SetPowerDownForce}}, matches
}

func missedResume(w *World, n *Node) (Action, bool) {
	if n.Set == nil || !n.Slurm.Booting() {
		return pass()
	}
	// A record can be out of date: another controller's daemon may have been in charge.
	superseded := n.Boot != nil && (n.Boot.Registered || n.Stranded || !n.has(n.serves) && n.has(VM.alive))
	if n.Boot != nil && !superseded {
		return pass()
	}
	action := Action{Verb: Expect, Reason: MissedResume}
	if n.Stranded {
		return do(action)
	}
	// Slurm sets POWERING_UP before the hook has run.
	return patiently(w, n, hookPatience, action)
}

// lostVM fails a node at once; Slurm would take SlurmdTimeout to notice.
func lostVM(w *World, n *Node) (Action, bool) {
	v := n.Slurm
	if !v.active() || v.leaving() || n.adminHolds() && !v.Busy() || n.has(VM.alive) {
		return pass()
	}
	reason, detail := n.loss()
	if reason == "" {
		return pass()
	}
	action, _ := failUnasked(w, n, reason, detail)
	if !n.provedLost() {
		action.Verb = Verify
	}
	return do(action)
}

// loss says what has become of the VM of a node that has none alive, or returns "".
func (n *Node) loss() (Reason, string) {
	v := n.Slurm
	vm, exists := n.Primary()
	switch {
	case exists && vm.Held && !v.Busy():
	case n.Boot == nil && !v.Has(slurm.NotResponding) && (!exists || vm.IP != v.Addr):
		// Nothing ties the node to what we have found, and it answers Slurm. So it runs
		// somewhere that we are not looking.
	case exists && vm.Status == gce.Repairing:
		return HostError, "Compute Engine is repairing the VM after a host error"
	case exists && vm.Spot, len(n.VMs) == 0 && n.Boot != nil && n.Boot.Spot:
		return Preempted, "Compute Engine took back the Spot VM"
	case exists:
		return Stopped, fmt.Sprintf("the VM is %s", vm.Status)
	case len(n.VMs) == 0:
		return Vanished, "the VM no longer exists"
	}
	return "", ""
}

// turnedAway replaces a VM whose slurmd has reported a boot that Slurm finds too
// early, as after a repeated resume. It would sit there until ResumeTimeout.
func turnedAway(w *World, n *Node) (Action, bool) {
	vm, exists := n.Primary()
	v := n.Slurm
	if !exists || n.Set == nil || !v.Booting() || v.Started() || !vm.Deletable() || vm.Unread() || !n.reportedBoot(vm) {
		return pass()
	}
	return patiently(w, n, hookPatience, repair(w, n, Action{Verb: Delete, Reason: FreshBoot, VMs: []VM{vm}}))
}

// reportedBoot reports whether the latest boot that Slurm has heard of is this VM's.
func (n *Node) reportedBoot(vm VM) bool {
	born := vm.Created
	if n.serves(vm) {
		born = cmp.Or(n.Boot.Ordered, born) // on Slurm's own clock
	}
	return n.Slurm.BootTime.After(born.Add(-bootTimeError))
}

func (n *Node) recyclable() bool {
	vm, exists := n.Primary()
	return n.Slurm.Up() && n.sidelined() && !n.Slurm.Busy() && (exists && vm.Deletable() || len(n.VMs) == 0)
}

// recycle goes by late answers only once they have agreed for long: on some
// controllers every answer is late.
func recycle(w *World, n *Node, reason Reason) (Action, bool) {
	action, _ := failUnasked(w, n, reason, n.Slurm.Reason)
	if n.mayHaveComeUp() {
		return patiently(w, n, HaltFor, action)
	}
	return do(action)
}

// invalidRegistration also matches the drain that a later, valid one leaves.
func invalidRegistration(w *World, n *Node) (Action, bool) {
	v := n.Slurm
	invalid := v.Has(slurm.InvalidReg) || v.Has(slurm.Drain) && v.Base != slurm.Down && n.setBySlurm(v)
	if !invalid || !n.recyclable() {
		return pass()
	}
	return recycle(w, n, InvalidReg)
}

// slurmdDead recycles a node that Slurm has set DOWN. Slurm would keep its VM
// until SuspendTime, and for ever if it is one of min_nodes.
func slurmdDead(w *World, n *Node) (Action, bool) {
	if n.Slurm.Base != slurm.Down || !n.recyclable() {
		return pass()
	}
	return recycle(w, n, SlurmdDead)
}

func registered(_ *World, n *Node) (Action, bool) {
	if len(n.VMs) == 1 && n.serves(n.VMs[0]) && n.Boot.Registered {
		return pass() // as nearly always
	}
	v, alive := n.Slurm, n.vms(VM.alive)
	// Our own failure clears POWERING_UP too, so the node must look well.
	// With PowerDownOnIdle, though, a power-down is requested for as long as a job runs.
	leaving := v.Has(slurm.PowerDownRequested) && v.Base != slurm.Allocated && v.Base != slurm.Mixed
	if !v.Up() || v.Base == slurm.Down || leaving || v.Has(slurm.NotResponding|slurm.InvalidReg) || len(alive) != 1 {
		return pass()
	}
	return Action{Verb: Register, Reason: Registered, VMs: alive}, !n.serves(alive[0]) || !n.Boot.Registered
}

func needsAPerson(_ *World, n *Node) (Action, bool) {
	vm, reason := n.Obstacle()
	switch {
	case reason == Held, reason != "" && (!n.Slurm.active() || n.sidelined() || len(n.VMs) > 1):
		return do(Action{Verb: Report, Reason: reason, Detail: obstacleDetail(vm, reason)})
	case n.Set == nil && len(n.VMs) > 0:
		return do(Action{Verb: Report, Reason: NotInConfig})
	}
	return wait()
}
