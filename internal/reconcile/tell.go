package reconcile

import (
	"maps"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Telling gives jobs their nodes' failures.
type Telling struct {
	Notices []slurm.Notice
	actions []rules.Action
}

// beginTelling words the failures, one for each job. One that holds the job wins.
func beginTelling(actions []rules.Action) *Telling {
	if len(actions) == 0 {
		return nil
	}
	notices, penalties := map[slurm.JobID]slurm.Notice{}, map[slurm.JobID]fleet.Penalty{}
	for _, a := range actions {
		n, f := a.Node, a.Node.Failure()
		for _, job := range n.Slurm().Jobs {
			if _, known := penalties[job.ID]; !known && !f.TellOnly && f.Unborn {
				penalty := n.Stall(job)
				for _, part := range job.Whole() {
					penalties[part.ID] = penalty
				}
			}
		}
		for _, job := range a.Jobs {
			penalty := penalties[job]
			notice := slurm.Notice{Job: job, Text: a.Text, Failing: !f.TellOnly, Hold: job == f.Hold || penalty.Hold}
			if penalty.Text != "" {
				notice.Text = fleet.SlurmReason(f.Reason, penalty.Text+"; "+f.Detail)
			} else if f.Keeps != 0 && job != f.Keeps {
				notice.Text = fleet.SlurmReason(f.Reason, "another job on its nodes would outlast their VMs, so they are powered down; a batch job is requeued, and an srun or salloc ends")
			}
			if notice.Hold {
				n.HoldJob(job)
			}
			if penalty.Delay > 0 {
				n.Delay(fleet.Delay{Job: job, For: penalty.Delay})
			}
			if before, noticed := notices[job]; !noticed || notice.Hold && !before.Hold {
				notices[job] = notice
			}
		}
		n.BeginUpdate(nil, "")
	}
	return &Telling{slices.Collect(maps.Values(notices)), actions}
}

// Told takes the outcome.
func (c *Cluster) Told(t *Telling, err error) {
	lost := fleet.LostJobs{}
	for _, a := range t.actions {
		if err == nil {
			a.Node.Told(a.Jobs, lost)
		}
		a.Node.EndUpdate()
	}
	c.Fleet.RollBack(lost)
}
