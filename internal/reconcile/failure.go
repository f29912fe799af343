package reconcile

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// deliverFailure tells the jobs, then fails the node. The order matters: an
// srun that has lost its node takes no more messages.
func deliverFailure(w *World, n *Node) (Action, bool) {
	f, v := n.Failure, n.Slurm
	if f == nil {
		return pass()
	}
	if v == nil || !v.JobsRead {
		return askSlurm()
	}
	failing := v.active() && !f.TellOnly && (!v.leaving() || !n.downByUs())
	if failing {
		if action, matches := overtaken(w, n); matches {
			return do(action)
		}
	}
	var untold []slurm.JobID
	jobs := slices.Clone(f.Jobs)
	if failing {
		for _, job := range v.Jobs {
			jobs = append(jobs, job.ID)
		}
	}
	for _, job := range jobs {
		if !slices.Contains(f.Told, job) && !slices.Contains(untold, job) {
			untold = append(untold, job)
		}
	}

	action := Action{Verb: Update, Reason: f.Reason, Detail: f.Detail, Text: f.Text(), Then: Settle}
	switch {
	case f.Reason == Rollback && (len(untold) > 0 || n.Static || n.adminHolds()):
		action.Verb = Spare
	case len(untold) > 0:
		action.Verb, action.Jobs = Tell, untold
	case !failing:
		action.Verb = Settle
	case needsPromptAnswer(w, n):
		return askSlurm()
	case f.Reason == Rollback && v.Up():
		// Not forced: another job may be given the node at any moment.
		action.Steps = []slurm.Transition{slurm.SetPowerDown}
	case n.adminHolds() && (!v.Busy() || v.Booting()):
		action.Steps = []slurm.Transition{slurm.SetPowerDownForce} // DOWN would overwrite their reason
	default:
		// Without DOWN, a running job hangs in COMPLETING on the dead node.
		// Without the forced power-down, the node stays POWERING_UP.
		action.Steps = []slurm.Transition{slurm.SetDown, slurm.SetPowerDownForce}
		action.Jobs = f.Told
	}
	return do(action)
}

// restoreAdminState puts back a DOWN or DRAIN that our power-down has dropped.
// One that is set during POWERING_DOWN lasts, and no job can get in before.
func restoreAdminState(_ *World, n *Node) (Action, bool) {
	admin, v := n.Admin, n.Slurm
	switch {
	case admin == nil || !admin.Restore:
		return pass()
	case v == nil, v.leaving():
		return askSlurm()
	case v.Has(slurm.PowerDownRequested):
		return pass() // a job is still ending; the suspend hook will bring us back
	case v.active() && n.downByUs():
		return do(Action{Verb: Update, Reason: UnfinishedFailure, Steps: []slurm.Transition{slurm.SetPowerDownForce}})
	case !v.Known, stateOf(v) == admin.State && v.Reason == admin.Reason:
		return do(Action{Verb: Restored, Reason: AdminState})
	}
	state := admin.State
	if v.Busy() {
		state = slurm.SetDrain // a job got in while we were away, and DOWN would kill it
	}
	return do(Action{Verb: Update, Reason: AdminState, Steps: []slurm.Transition{state}, Text: admin.Reason, Then: Restored})
}
