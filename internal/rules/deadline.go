package rules

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// registerRetry is how long a slurmd gets to find a slurmctld that has been away.
const registerRetry = 5 * time.Second

// nearTimeout reports whether Slurm is about to give up a node that it resumed at some time, or has.
func (n node) nearTimeout(asked, now time.Time) bool {
	limit := n.Seen().ResumeTimeout
	return limit > 0 && now.Sub(asked) >= fleet.TimeToBoot(limit)
}

// bootDeadline fails a node whose VM has not registered just before Slurm would. Afterwards
// nobody could say which jobs it had, and an srun or a job with --no-requeue would have ended.
func bootDeadline(w *World, n node) (Action, bool) {
	boot := n.Boot()
	if !n.Unregistered() || !n.nearTimeout(boot.Asked, w.Now) || w.Now.Sub(boot.Asked)-deadlineSlack > n.Seen().ResumeTimeout {
		return pass()
	}
	switch v := n.Slurm(); {
	case v == nil:
		return askSlurm()
	case !v.Booting() || n.Seen().Stranded || v.Has(slurm.PowerUpRequested), w.Now.Sub(w.SlurmSince) < registerRetry:
		return pass()
	}
	return fail(fleet.Unregistered, fleet.NotRegistered)
}
