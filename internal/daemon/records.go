package daemon

import (
	"cmp"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// keepRecords carries out the verbs that change only our records, and reports
// whether verb is one.
func (d *Daemon) keepRecords(n *node, verb reconcile.Verb, a reconcile.Action) bool {
	switch verb {
	case reconcile.Fail:
		d.fail(n, a.Reason, a.Detail)
		n.Failure.OfSlice = a.OfSlice
	case reconcile.GiveUp:
		d.giveUp(n)
	case reconcile.Drained:
		d.drained(n)
	case reconcile.Assess:
		d.assess(n, a)
	case reconcile.EndWork:
		d.endWork(n, a)
	case reconcile.Settle:
		if a.Reason == reconcile.Withdrawn {
			d.retract(n)
		}
		d.settle(n)
	case reconcile.Spare:
		d.retract(n)
		n.Failure = nil
	case reconcile.Expect:
		d.expect(n)
	case reconcile.Adopt:
		d.note(note{reason: a.Reason, message: "found the VM already created", detail: a.VMs[0].Zone}, n)
		d.pinJobs(n, a.VMs[0].Zone)
		d.dequeuedUnseen(n)
		d.served(n, a.VMs[0], d.orderedAt(n))
	case reconcile.Register:
		d.registered(n, a.VMs[0])
	case reconcile.Finish:
		d.finish(n, a)
	case reconcile.Forget:
		n.Boot, n.Member, n.Replace, n.report = nil, nil, 0, concern{}
		d.save(n)
	case reconcile.Replaced:
		n.Replacing = false
		d.save(n)
	case reconcile.Restored:
		if n.Admin != nil {
			n.Admin.Restore = false
			d.save(n)
		}
	default:
		return false
	}
	return true
}

// fail reaches a verdict on a node. A resume stays on record until Slurm has
// heard it, so a crash in between tries again and loses nothing.
func (d *Daemon) fail(n *node, reason reconcile.Reason, detail string) {
	booting := n.Boot != nil && !n.Boot.Registered && (n.Slurm == nil || !n.Slurm.Up() || reason == reconcile.InvalidReg)
	n.Failure = &reconcile.Failure{Reason: reason, Detail: detail, Jobs: n.jobs(), Unborn: n.Resuming() || booting}
	if n.Resuming() {
		n.Failure.Jobs = union(n.Failure.Jobs, n.Request.PassedOver)
	}
	if n.Failure.Unborn {
		n.Failure.Asked = n.resumedAt()
	}
	if booting && reason == reconcile.Unregistered {
		n.Mute = n.Boot
	}
	d.note(note{reason: reason, message: "node failed", detail: detail, failure: true}, n)
	d.recent.failed[n.Name] = verdict{at: time.Now(), reason: reason, detail: detail}
	if !n.Resuming() {
		d.countLoss(n, reason, detail)
	}
	if n.Replacing && (n.Failure.Unborn || reason == reconcile.InvalidReg) {
		d.haltRollout(n)
	}
	switch {
	case n.Resuming():
		d.metrics.resumed(n.nodeset(), reason)
		d.unlink(n)
	case reason == reconcile.InvalidReg, booting && (reason == reconcile.Unregistered || reason == reconcile.Stopped):
		d.strike(n)
	}
}

// countLoss counts a VM once, though its verdict may be dropped and reached again.
func (d *Daemon) countLoss(n *node, reason reconcile.Reason, detail string) {
	if n.Boot != nil {
		if n.lostVM == n.Boot.VM.ID {
			return
		}
		n.lostVM = n.Boot.VM.ID
	}
	d.metrics.lost(n.nodeset(), reason)
	if reason == reconcile.DrainedBySlurm && !d.strikesAgain(n) {
		d.setHealth(n.nodeset(), reconcile.AfterDrain(d.health[n.nodeset()], d.cfg.Daemon, time.Now(), detail))
	}
}

// assess counts how a VM has done with a job towards its nodeset's breaker.
func (d *Daemon) assess(n *node, a reconcile.Action) {
	if a.Reason == "" {
		d.setHealth(n.nodeset(), reconcile.AfterGoodJob(d.health[n.nodeset()]))
	} else {
		d.note(note{reason: a.Reason, message: "Slurm had drained the node", detail: a.Detail, failure: true}, n)
		d.countLoss(n, a.Reason, a.Detail)
	}
	if n.Job = 0; n.Suspending() {
		n.Boot.Jobs = nil
		d.save(n)
	}
}

// retract takes back what was said of a verdict that Slurm is not to hear.
func (d *Daemon) retract(n *node) {
	if f := n.Failure; f != nil && f.Reason != reconcile.Rollback {
		d.note(note{reason: reconcile.Withdrawn, message: "the node is not failed after all", detail: "the cause, " + string(f.Reason) + ", has gone"}, n)
		d.tellServed(f.Told, "its node was not failed after all")
		delete(d.recent.failed, n.Name)
		n.Mute = nil
	}
}

// settle drops a verdict that Slurm has heard, or no longer needs to.
func (d *Daemon) settle(n *node) {
	f := n.Failure
	n.Failure = nil
	if n.Notice != nil {
		n.Notice = nil
		d.save(n)
	}
	if f == nil || f.TellOnly {
		return
	}
	if f.Reason == reconcile.Rollback && n.Resuming() {
		d.metrics.resumed(n.nodeset(), f.Reason)
	}
	d.endRequest(n)
	n.Boot, d.rests.outdated = nil, true
	if f.Reason == reconcile.Rollback && n.Slurm != nil && n.Slurm.Off() {
		// Slurm has the node off already, so no suspend hook will come for its VM.
		n.Request, n.Checked = &store.Request{Kind: inbox.Suspend, At: time.Now(), Missed: true}, time.Now()
	}
}

// recordUnlisted keeps a restart from forgetting a VM that has been given up and not
// yet deleted. Lists lag and zones fail, so the node's next resume could get a second.
func (d *Daemon) recordUnlisted(n *node) {
	unlisted := !n.InGroup() && n.Request == nil && n.Boot == nil && (n.Unsure || len(n.Ours()) > 0)
	if n.Unlisted != unlisted {
		n.Unlisted = unlisted
		d.save(n)
	}
}

// rollBack gives up the other new VMs of jobs that have lost a node before they
// could start. Slurm would leave them idle, at the user's cost, until SuspendTime.
// lost says when each did: a node resumed after that belongs to its next run.
func (d *Daemon) rollBack(lost map[slurm.JobID]time.Time) {
	for _, n := range d.roster {
		isLost := func(job slurm.JobID) bool {
			at, found := lost[job]
			return found && !n.resumedAt().After(at)
		}
		var jobs *[]slurm.JobID
		switch {
		case n.Resuming():
			jobs = &n.Request.Jobs
			n.Request.PassedOver = slices.DeleteFunc(slices.Clone(n.Request.PassedOver), isLost)
		case n.Request == nil && n.Boot != nil:
			jobs = &n.Boot.Jobs
		}
		if jobs == nil || n.Failure != nil || !slices.ContainsFunc(*jobs, isLost) {
			continue
		}
		told := slices.DeleteFunc(slices.Clone(*jobs), func(job slurm.JobID) bool { return !isLost(job) })
		*jobs = slices.DeleteFunc(slices.Clone(*jobs), isLost)
		n.Failure = &reconcile.Failure{Reason: reconcile.Rollback, Detail: "another node of the job could not be started", Jobs: n.jobs(), Told: told}
		d.save(n)
		d.touch(n)
	}
}

// expect stands in for a resume hook that never came.
func (d *Daemon) expect(n *node) {
	if !n.Resuming() {
		n.Request = &store.Request{Kind: inbox.Resume}
		n.Unsure, n.Suspicion = true, reconcile.Suspicion{}
	}
	n.Request.At, n.Request.Missed = time.Now(), true
	n.Checked, n.Slurm = time.Time{}, nil
	d.save(n)
	d.note(note{reason: reconcile.MissedResume, message: "Slurm waits for a node that no hook has asked for"}, n)
}

// served ends a resume with a VM, which was ordered at a time that may not be known.
func (d *Daemon) served(n *node, vm reconcile.VM, ordered time.Time) {
	d.metrics.resumed(n.nodeset(), resultOK)
	n.Job, n.Mute = 0, nil
	n.Boot = &store.Boot{VM: vm.Ref, Nodeset: n.nodeset(), Spot: vm.Spot, Asked: n.Request.At, Ordered: ordered, Since: time.Now(), Jobs: union(n.Request.Jobs, n.Request.PassedOver)}
	d.endRequest(n)
}

func (d *Daemon) registered(n *node, vm reconcile.VM) {
	if n.Boot != nil && n.Boot.VM == vm.Ref {
		d.note(note{reason: reconcile.Registered, message: "slurmd has registered"}, n)
		d.metrics.phase(n.nodeset(), phaseBoot, time.Since(n.Boot.Since))
		d.setHealth(n.nodeset(), reconcile.AfterRegistration(d.health[n.nodeset()], len(n.Boot.Jobs) > 0))
		if n.Set != nil && d.catalog.specs[n.Set.Name] != nil && vm.Fingerprint == d.catalog.specs[n.Set.Name].FingerprintOf(n.Index) {
			d.rollouts[n.Set.Name] = rollout{proven: true}
		}
	} else {
		d.note(note{reason: reconcile.Adopted, message: "took over a running VM"}, n)
		n.Boot = &store.Boot{VM: vm.Ref, Nodeset: cmp.Or(n.nodeset(), vm.Nodeset), Spot: vm.Spot, Since: vm.Created}
	}
	n.Boot.Registered = true
	delete(d.recent.failed, n.Name)
	d.save(n)
}

// finish ends a request that needs no more work.
func (d *Daemon) finish(n *node, a reconcile.Action) {
	switch _, obstacle := n.Obstacle(); {
	case n.Request == nil:
		return
	case a.Reason == reconcile.Withdrawn:
		d.note(note{reason: a.Reason, message: "dropped a request", detail: a.Detail}, n)
		if n.Slurm != nil && n.Slurm.Up() {
			d.dequeuedUnseen(n)
		}
		if n.Resuming() {
			d.metrics.resumed(n.nodeset(), a.Reason)
		} else if !n.Swept {
			d.metrics.suspended(n.nodeset(), a.Reason)
		}
	case obstacle == reconcile.Held, obstacle == reconcile.Protected:
		d.metrics.suspended(n.nodeset(), obstacle)
	}
	d.endRequest(n)
}
