package rules

import (
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	// hookPatience is how long a hook may trail the state that caused it.
	hookPatience = 2 * time.Second
	// HaltFor is how long a sync doubts a picture in which most nodes are lost. VMs that
	// nobody wants must not run for ever, so it then does whatever cannot end a job.
	HaltFor = 10 * time.Minute
)

// notOurs leaves alone the site's own nodes, dynamic ones included.
func notOurs(_ *World, n node) (Action, bool) {
	return Action{}, n.Set == nil && !n.HasBoot() && !n.Replacing() && len(n.Ours()) == 0 && !n.Has(fleet.VM.Doubted)
}

func needsSlurm(w *World, n node) (Action, bool) {
	switch {
	case n.Slurm() != nil:
		return pass()
	case n.Fence().Deleting && !n.Fence().Stands() && n.waitsForFence(w, HaltFor): // Slurm is read once it has the fence, and by each sync
	case n.Evidence().Approved, n.Evidence().Suspicion.Reason == fleet.MissedResume && w.Now.Sub(n.Evidence().Suspicion.Since) >= hookPatience:
		return askSlurm()
	}
	return wait()
}

func unlisted(_ *World, n node) (Action, bool) {
	vms := n.Those(func(vm fleet.VM) bool { return vm.MissingFromList })
	// Lists lag behind new VMs, and Spot VMs do go in crowds.
	alarming := slices.ContainsFunc(vms, func(vm fleet.VM) bool { return vm.Ours && vm.EverListed && !vm.Spot })
	return Action{Verb: Search, Reason: fleet.Unlisted, Repair: true, Alarming: alarming}, len(vms) > 0
}

func deleteUnasked(w *World, n node, reason fleet.Reason, vms []fleet.VM) Action {
	return repair(w, n, Action{Verb: Delete, Reason: reason, VMs: vms, Alarming: true})
}

func failUnasked(w *World, n node, reason fleet.Reason, detail string) (Action, bool) {
	return do(repair(w, n, Action{Verb: Fail, Reason: reason, Detail: detail, Alarming: reason != fleet.Preempted}))
}

func unknownToSlurm(w *World, n node) (Action, bool) {
	if n.Slurm().Known {
		return pass()
	}
	switch deletable := n.Those(fleet.VM.Deletable); {
	case n.Set != nil:
		// Slurm 22.05 hides nodes, and a slurm.conf can lag behind the config.
		return do(Action{Verb: Report, Reason: fleet.NotInSlurm})
	case !n.HasBoot():
		return do(Action{Verb: Report, Reason: fleet.Unclaimed}) // it may be a namesake cluster's
	case len(deletable) > 0:
		return patiently(w, n, w.Config.Daemon.OrphanGrace, deleteUnasked(w, n, fleet.NodeRemoved, deletable))
	}
	return first(w, n, forget, needsAPerson)
}

func orphan(w *World, n node) (Action, bool) {
	v := n.Slurm()
	if !v.Off() && v.Base != slurm.Future || !n.Has(fleet.VM.Deletable) {
		return pass()
	}
	if v.Busy() || v.Has(slurm.PowerUpRequested) {
		return wait() // a resume is on its way
	}
	if kept := n.Those(func(vm fleet.VM) bool { return vm.Deletable() && vm.KeptUntil != 0 }); len(kept) > 0 {
		return do(deleteUnasked(w, n, fleet.KeepFailed, kept)) // it has had its grace
	}
	return patiently(w, n, w.Config.Daemon.OrphanGrace, deleteUnasked(w, n, fleet.Orphan, n.Those(fleet.VM.Deletable)))
}

func forget(_ *World, n node) (Action, bool) {
	return Action{Verb: Forget}, n.HasBoot() && !n.Slurm().Active() && len(n.Ours()) == 0
}

// returnToPool does what a lost hook or a restart has kept release from doing, and
// fixes what somebody's "state=resume" has left.
func returnToPool(w *World, n node) (Action, bool) {
	action, needed := n.towardsPool(w)
	if n.Set == nil || len(n.VMs()) > 0 || !needed {
		return pass()
	}
	if n.Slurm().Has(slurm.PoweringDown) && w.Mode == fleet.Acting && w.MayLackRecords() && !n.Searched() {
		return do(Action{Verb: Search, Reason: fleet.ReturnToPool}) // its next VM could come beside one that no list shows
	}
	return patiently(w, n, hookPatience, action)
}

// minNodes powers up what SuspendExcNodes only keeps from being powered down.
func minNodes(w *World, n node) (Action, bool) {
	if !n.Static || !n.Available() || !w.Tables[n.Set.Name].Open || w.Tables[n.Set.Name].TooSmallFor(n.Node, w.Slurm) {
		return pass()
	}
	return do(Action{Verb: Update, Reason: fleet.MinNodes, Steps: []slurm.Transition{slurm.SetPowerUp}})
}

// duplicate keeps the VM that has registered, which Slurm knows by its address.
func duplicate(w *World, n node) (Action, bool) {
	v := n.Slurm()
	if len(n.VMs()) < 2 || len(n.Ours()) < 2 || !v.Active() {
		return pass()
	}
	keep, _ := n.Primary()
	alive, unsure := n.Those(fleet.VM.Alive), false
	switch i := slices.IndexFunc(alive, func(vm fleet.VM) bool { return v.Up() && vm.IP != "" && vm.IP == v.Addr }); {
	case i >= 0:
		keep = alive[i]
	case len(alive) == 1:
		keep = alive[0]
	case v.Booting() && len(alive) > 1:
		// Either may be registering right now. If neither does, a queue's
		// ResumeTimeout would keep the job waiting for hours.
		return first(w, n, unfinishedFailure, missedResume, overdue, reportDuplicate)
	case (v.Busy() || v.Has(slurm.PowerDownRequested)) && len(alive) > 1:
		return reportDuplicate(w, n) // either may be running the job, even one that no list showed when the node registered
	case v.Up() && len(alive) > 1:
		unsure = true
	}
	extra := n.Those(func(vm fleet.VM) bool { return vm.Deletable() && vm.Ref != keep.Ref })
	if len(extra) == 0 {
		return pass()
	}
	if unsure {
		return do(repair(w, n, powerDown(fleet.Duplicate))) // a job could reach the wrong one before its delete
	}
	return do(deleteUnasked(w, n, fleet.Duplicate, extra))
}

func reportDuplicate(*World, node) (Action, bool) {
	return do(Action{Verb: Report, Reason: fleet.Duplicate})
}

// unfinishedFailure completes a failure that was cut off after its DOWN.
func unfinishedFailure(_ *World, n node) (Action, bool) {
	_, obstacle := n.Obstacle()
	v := n.Slurm()
	matches := v.Active() && n.Slurm().DownByUs() && !v.Has(slurm.PowerDownRequested) && (obstacle == "" || v.Booting())
	return Action{Verb: Update, Reason: fleet.UnfinishedFailure, Steps: []slurm.Transition{slurm.SetPowerDownForce}}, matches
}

func missedResume(w *World, n node) (Action, bool) {
	if n.Set == nil || !n.Slurm().Booting() {
		return pass()
	}
	// A record can be out of date: another controller's daemon may have been in charge.
	superseded := n.HasBoot() && (n.Boot().Registered || n.Seen().Stranded || !n.Has(n.Serves) && n.Has(fleet.VM.Alive))
	if n.HasBoot() && !superseded {
		return pass()
	}
	action := Action{Verb: Expect, Reason: fleet.MissedResume}
	if n.Seen().Stranded {
		return do(action)
	}
	// Slurm sets POWERING_UP before the hook has run.
	return patiently(w, n, hookPatience, action)
}

// lostVM fails a node at once; Slurm would take SlurmdTimeout to notice.
func lostVM(w *World, n node) (Action, bool) {
	v := n.Slurm()
	if !v.Active() || v.Leaving() || n.AdminHolds() && !v.Busy() || n.Has(fleet.VM.Alive) {
		return pass()
	}
	reason, detail := n.loss()
	if reason == "" {
		return pass()
	}
	action, _ := failUnasked(w, n, reason, detail)
	if !n.provedLost() {
		action.Verb = Search
	}
	return do(action)
}

// loss says what has become of the VM of a node that has none alive, or returns "".
func (n node) loss() (fleet.Reason, string) {
	v := n.Slurm()
	vm, exists := n.Primary()
	switch {
	case exists && vm.Held && !v.Busy():
	case n.Set == nil && n.Evidence().MayHaveVM: // without a nodeset there is nowhere to search, and lists lag
	case !n.HasBoot() && !v.Has(slurm.NotResponding) && (!exists || vm.IP != v.Addr) && (!n.Fence().Deleting || v.Busy()):
		// Nothing ties the node to what we have found, and it answers Slurm. So it runs
		// somewhere that we are not looking.
	case exists && vm.SliceFailure != "":
		return fleet.HostError, "Compute Engine shows the slice as failed: " + vm.SliceFailure
	case exists && vm.Status == gce.Repairing:
		return fleet.HostError, "Compute Engine is repairing the VM after a host error"
	case exists && vm.Spot, len(n.VMs()) == 0 && n.HasBoot() && n.Boot().Spot:
		return fleet.Preempted, "Compute Engine took back the Spot VM"
	case exists:
		return fleet.Stopped, fmt.Sprintf("the VM is %s", vm.Status)
	case len(n.VMs()) == 0 && n.HasBoot():
		return fleet.Vanished, "the VM no longer exists"
	case len(n.VMs()) == 0:
		return fleet.Vanished, "the node has no VM" // and may never have had one
	}
	return "", ""
}

// turnedAway replaces a VM whose slurmd has reported a boot that Slurm finds too
// early, as after a repeated resume. It would sit there until ResumeTimeout.
func turnedAway(w *World, n node) (Action, bool) {
	vm, exists := n.Primary()
	v := n.Slurm()
	if !exists || n.Set == nil || !v.Booting() || v.Started() || !vm.Deletable() || vm.Unread() || !n.ReportedBoot(vm) {
		return pass()
	}
	return patiently(w, n, hookPatience, repair(w, n, Action{Verb: Delete, Reason: fleet.FreshBoot, VMs: []fleet.VM{vm}}))
}

func (n node) recyclable() bool {
	vm, exists := n.Primary()
	return n.Slurm().Up() && n.sidelined() && !n.Slurm().Busy() && (exists && vm.Deletable() || len(n.VMs()) == 0)
}

// recycle goes by late answers only once they have agreed for long: on some
// controllers every answer is late.
func recycle(w *World, n node, reason fleet.Reason, detail string) (Action, bool) {
	action, _ := failUnasked(w, n, reason, detail)
	if n.mayHaveComeUp() {
		return patiently(w, n, HaltFor, action)
	}
	return do(action)
}

// invalidRegistration also matches the drain that a later, valid one leaves.
func invalidRegistration(w *World, n node) (Action, bool) {
	v := n.Slurm()
	invalid := v.Has(slurm.InvalidReg) || v.Has(slurm.Drain) && v.Base != slurm.Down && n.SetBySlurm(v)
	if !invalid || !n.recyclable() {
		return pass()
	}
	return recycle(w, n, fleet.InvalidReg, v.Reason)
}

// slurmdDead recycles a node that Slurm has set DOWN. Slurm would keep its VM
// until SuspendTime, and for ever if it is one of min_nodes.
func slurmdDead(w *World, n node) (Action, bool) {
	if n.Slurm().Base != slurm.Down || !n.recyclable() {
		return pass()
	}
	return recycle(w, n, fleet.SlurmdDead, n.Slurm().Reason)
}

func registered(_ *World, n node) (Action, bool) {
	if len(n.VMs()) == 1 && n.Serves(n.VMs()[0]) && n.Boot().Registered {
		return pass() // as nearly always
	}
	v, alive := n.Slurm(), n.Those(fleet.VM.Alive)
	// Our own failure clears POWERING_UP too, so the node must look well.
	// With PowerDownOnIdle, though, a power-down is requested for as long as a job runs.
	leaving := v.Has(slurm.PowerDownRequested) && v.Base != slurm.Allocated && v.Base != slurm.Mixed
	if !v.Up() || v.Base == slurm.Down || leaving || v.Has(slurm.NotResponding|slurm.InvalidReg) || len(alive) != 1 {
		return pass()
	}
	return Action{Verb: Register, Reason: fleet.Registered, VMs: alive}, !n.Serves(alive[0]) || !n.Boot().Registered
}

func needsAPerson(_ *World, n node) (Action, bool) {
	vm, reason := n.Obstacle()
	switch {
	case reason == fleet.Held, reason != "" && (!n.Slurm().Active() || n.sidelined() || len(n.VMs()) > 1):
		return do(Action{Verb: Report, Reason: reason, Detail: obstacleDetail(vm, reason)})
	case n.Set == nil && len(n.VMs()) > 0:
		return do(Action{Verb: Report, Reason: fleet.NotInConfig})
	}
	return wait()
}
