package rules

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// deliverFailure tells the jobs, then fails the node. The order matters: an
// srun that has lost its node takes no more messages.
func deliverFailure(w *World, n node) (Action, bool) {
	f, v := n.Failure(), n.Slurm()
	if !n.HasFailure() {
		return pass()
	}
	if v == nil || !v.JobsRead {
		return askSlurm()
	}
	if f.TellOnly && n.Suspending() && n.Request().Kind == inbox.ResumeFail && v.Booting() {
		return do(Action{Verb: Settle, Reason: fleet.Withdrawn}) // Slurm did not call that hook
	}
	failing := v.Active() && !f.TellOnly && (!v.Leaving() || !n.Slurm().DownByUs())
	if failing {
		if action, matches := overtaken(w, n); matches {
			return do(action)
		}
	}
	if failing && (lacksJobs(w, n) || mayBeAboutToRegister(w, n)) {
		return askSlurm() // before any job is told, since it may be in its next run by then
	}
	var untold []slurm.JobID
	jobs := slices.Clone(f.Jobs)
	if failing {
		for _, job := range v.Jobs {
			if f.Reason == fleet.Rollback && slices.Contains(f.Told, job.ID) {
				if !n.StillLost(job) {
					untold = append(untold, job.ID) // this is its next run
				}
				continue // its other parts are lost with it
			}
			for _, part := range job.Whole() {
				jobs = append(jobs, part.ID)
			}
		}
	}
	for _, job := range jobs {
		if !slices.Contains(f.Told, job) && !slices.Contains(untold, job) {
			untold = append(untold, job)
		}
	}

	action := Action{Verb: Update, Reason: f.Reason, Detail: f.Detail, Text: f.Text(), Then: Settle}
	address, misaddressed := keepAddress(w, n)
	switch {
	case f.Reason == fleet.Rollback && (len(untold) > 0 || n.Static || n.AdminHolds()):
		action.Verb = Spare
	case failing && misaddressed:
		return do(address) // first, so that the job's other nodes get theirs before it loses this one
	case len(untold) > 0:
		action.Verb, action.Jobs = Tell, untold
	case !failing:
		action.Verb = Settle
	case needsPromptAnswer(w, n):
		return askSlurm()
	case f.Reason == fleet.Rollback && v.Up():
		// Not forced: another job may be given the node at any moment.
		action.Steps = []slurm.Transition{slurm.SetPowerDown}
	case n.AdminHolds() && (!v.Busy() || v.Booting()):
		action.Steps = []slurm.Transition{slurm.SetPowerDownForce} // DOWN would overwrite their reason
	default:
		// Without DOWN, a running job hangs in COMPLETING on the dead node.
		// Without the forced power-down, the node stays POWERING_UP.
		action.Steps = []slurm.Transition{slurm.SetDown, slurm.SetPowerDownForce}
		action.Jobs = f.Told
	}
	if slices.Contains(action.Steps, slurm.SetPowerDownForce) {
		action.Spared = unbegun(v)
	}
	return do(action)
}

// lacksJobs reports whether Slurm has the node allocated, and has listed no job on it. Such a
// job would be neither told nor spared, so for a while the answer is not believed.
func lacksJobs(w *World, n node) bool {
	return w.Now.Sub(n.Seen().JoblessSince) < time.Minute
}

// unbegun returns the jobs that a failure would end, although they have never run.
// --no-requeue only asks that a job not run twice.
func unbegun(v *fleet.View) (refs []slurm.JobRef) {
	for _, job := range v.Jobs {
		for _, part := range job.Whole() {
			if part.State == slurm.Configuring && part.Unrequeueable != "" {
				refs = append(refs, part.Unrequeueable)
			}
		}
	}
	return refs
}

// restoreAdminState puts back a DOWN or DRAIN that our power-down has dropped.
// One that is set during POWERING_DOWN lasts, and no job can get in before.
func restoreAdminState(w *World, n node) (Action, bool) {
	admin, v := n.Admin(), n.Slurm()
	switch {
	case !admin.Restore:
		return pass()
	case n.LastView().Busy() && !n.LastView().Up() && !n.LastView().DownByUs() && (v != nil || n.Resuming()):
		return pass() // a job got in while we were away, and until the node is up even a drain would end it
	case v == nil, v.Leaving() && !n.isStuckOn(w):
		return askSlurm()
	case v.Has(slurm.PowerDownRequested):
		return pass() // a job is still ending; the suspend hook will bring us back
	case v.Active() && n.Slurm().DownByUs():
		return do(Action{Verb: Update, Reason: fleet.UnfinishedFailure, Steps: []slurm.Transition{slurm.SetPowerDownForce}})
	case !v.Known, v.SetAside() == admin.State && v.Reason == admin.Reason:
		return do(Action{Verb: Restored, Reason: fleet.AdminState})
	}
	state := admin.State
	if v.Busy() {
		state = slurm.SetDrain // a job got in while we were away, and DOWN would kill it
	}
	return do(Action{Verb: Update, Reason: fleet.AdminState, Steps: []slurm.Transition{state}, Text: admin.Reason, Then: Restored})
}
