package reconcile

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// keepRunningJob serves a node that Slurm shows as POWERING_UP under a job that has begun, as
// after it has come back with an older node_state. The slurmd will not register again, and a
// new VM would cost the job. So would ResumeTimeout, which only another power_up puts off.
func keepRunningJob(w *World, n *Node) (Action, bool) {
	if !n.Stranded {
		return pass()
	} else if !n.Unsure && !n.has(VM.alive) {
		return first(w, n, cloudBusy, lostUnderAJob)
	}
	asked := n.Request.At
	if n.Request.Missed {
		if asked = (time.Time{}); n.Boot != nil {
			asked = n.Boot.Asked
		}
	}
	switch v := n.Slurm; {
	case w.Now.Sub(asked) < n.ResumeTimeout/2, v == nil && !n.waited(w.Now):
	case v == nil:
		return askSlurm()
	case !v.Has(slurm.PowerUpRequested):
		return do(Action{Verb: Update, Reason: Stranded, Steps: []slurm.Transition{slurm.SetPowerUp}})
	}
	if action, busy := cloudBusy(w, n); busy || !n.Unsure && !n.has(func(vm VM) bool { return vm.Unlisted }) {
		return action, true
	}
	return do(Action{Verb: Verify, Reason: Stranded})
}

// lostUnderAJob fails a stranded node whose VM has gone. A new VM would not bring the job back.
func lostUnderAJob(w *World, n *Node) (Action, bool) {
	switch {
	case !n.confirmed(w.Now):
		return do(Action{Verb: Verify, Reason: Stranded})
	case n.Slurm == nil:
		return askSlurm()
	}
	reason, detail := n.loss()
	return Action{Verb: Fail, Reason: reason, Detail: detail}, reason != ""
}
