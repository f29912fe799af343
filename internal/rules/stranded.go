package rules

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// keepRunningJob serves a node that Slurm shows as POWERING_UP under a job that has begun, as
// after it has come back with an older node_state. The slurmd will not register again, and a
// new VM would cost the job. So would ResumeTimeout, which only another power_up puts off.
func keepRunningJob(w *World, n node) (Action, bool) {
	if !n.Seen().Stranded {
		return pass()
	} else if !n.Evidence().MayHaveVM && !n.Has(fleet.VM.Alive) {
		return first(w, n, cloudBusy, lostUnderAJob)
	}
	asked := n.Request().At
	if n.Request().Missed {
		if asked = (time.Time{}); n.HasBoot() {
			asked = n.Boot().Asked
		}
	}
	switch v := n.Slurm(); {
	case w.Now.Sub(asked) < n.Seen().ResumeTimeout/2, v == nil && !n.HasWaited():
	case v == nil:
		return askSlurm()
	case !v.Has(slurm.PowerUpRequested):
		return do(Action{Verb: Update, Reason: fleet.Stranded, Steps: []slurm.Transition{slurm.SetPowerUp}})
	}
	if action, busy := cloudBusy(w, n); busy || !n.Evidence().MayHaveVM && !n.Has(func(vm fleet.VM) bool { return vm.MissingFromList }) {
		return action, true
	}
	return do(Action{Verb: Search, Reason: fleet.Stranded})
}

// lostUnderAJob fails a stranded node whose VM has gone. A new VM would not bring the job back.
func lostUnderAJob(_ *World, n node) (Action, bool) {
	switch {
	case !n.Searched():
		return do(Action{Verb: Search, Reason: fleet.Stranded})
	case n.Slurm() == nil:
		return askSlurm()
	}
	reason, detail := n.loss()
	return Action{Verb: Fail, Reason: reason, Detail: detail}, reason != ""
}
