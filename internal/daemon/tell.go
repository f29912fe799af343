package daemon

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// tell gives jobs their nodes' verdicts.
func (d *Daemon) tell(tasks []task) {
	if len(tasks) == 0 {
		return
	}
	notices, failures := d.noticesFor(tasks), make([]*reconcile.Failure, len(tasks))
	for i, t := range tasks {
		t.SlurmBusy, failures[i] = true, t.Failure
	}
	d.changeSlurm(tasks, func(ctx context.Context) error {
		err := d.opts.Slurm.TellJobs(ctx, notices)
		if _, answered := errors.AsType[*slurm.CommandError](err); answered && !errors.Is(err, slurm.ErrUnreachable) {
			// Slurm has said no. That must not keep the node from being failed.
			d.log.Warn("could not tell every job why", zap.Error(err))
			return nil
		}
		return err
	}, func(err error) {
		if err != nil {
			return
		}
		lost := map[slurm.JobID]time.Time{}
		for i, t := range tasks {
			failures[i].Told = union(failures[i].Told, t.action.Jobs)
			if f := failures[i]; !f.Unborn && !f.TellOnly && f.Reason != reconcile.Rollback && t.Failure == f {
				// The verdict came before these jobs were known, so their history lacks it.
				d.note(note{reason: f.Reason, message: "jobs lost their node", detail: f.Detail, failure: true}, t.node)
			}
			for _, job := range t.action.Jobs {
				if at := failures[i].JobsLostAt; failures[i].Unborn && !at.IsZero() {
					lost[job] = at
				} else if failures[i].Unborn {
					lost[job] = time.Now()
				}
			}
		}
		if len(lost) > 0 {
			d.rollBack(lost)
		}
	})
}

// noticesFor words the verdicts, one for each job. One that holds the job wins.
func (d *Daemon) noticesFor(tasks []task) []slurm.Notice {
	notices, penalties := map[slurm.JobID]slurm.Notice{}, map[slurm.JobID]reconcile.Penalty{}
	for _, t := range tasks {
		f := t.Failure
		for _, job := range t.Slurm.Jobs {
			if _, known := penalties[job.ID]; !known && !f.TellOnly && f.Unborn {
				penalty := d.noteStall(t.node, job)
				for _, part := range job.Whole() {
					penalties[part.ID] = penalty
				}
			}
		}
		for _, job := range t.action.Jobs {
			penalty := penalties[job]
			notice := slurm.Notice{Job: job, Text: t.action.Text, Failing: !f.TellOnly, Hold: job == f.Hold || penalty.Hold}
			if penalty.Text != "" {
				notice.Text = reconcile.SlurmReason(f.Reason, penalty.Text+"; "+f.Detail)
			}
			if penalty.Delay > 0 {
				f.Delays = append(f.Delays, reconcile.Delay{Job: job, For: penalty.Delay})
			}
			if before, noticed := notices[job]; !noticed || notice.Hold && !before.Hold {
				notices[job] = notice
			}
		}
	}
	return slices.Collect(maps.Values(notices))
}

// noRequeue is the search for jobs whose --no-requeue an interrupted failure has left lifted.
// Each term begins with one, and so does each update that has failed.
type noRequeue struct {
	slurmRead
	restored bool
}

func (d *Daemon) restoreNoRequeue() {
	r := &d.noRequeue
	if r.restored || d.opts.Shadow || !r.begin() {
		return
	}
	r.restored = true
	d.spawn(func(ctx context.Context) func() {
		err := d.opts.Slurm.RestoreNoRequeue(ctx)
		return func() {
			if r.running = false; err != nil {
				r.restored, r.retryAt = false, time.Now().Add(longestRetry/4)
			}
		}
	})
}
