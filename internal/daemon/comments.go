package daemon

import (
	"context"
	"slices"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// comments tell jobs what is no verdict. They go to Slurm one batch at a time, so
// that a job's last word stays its last.
type comments struct {
	waiting []comment
	running bool
}

type comment struct {
	jobs   []slurm.JobID
	text   string
	failed func()
}

func (d *Daemon) comment(jobs []slurm.JobID, text string, failed func()) {
	if len(jobs) > 0 {
		d.comments.waiting = append(d.comments.waiting, comment{jobs, text, failed})
	}
}

// sendComments reads the jobs first. A job has one AdminComment, and if it has
// lost its nodes since we learnt of it, that holds the reason.
func (d *Daemon) sendComments() {
	batch := d.comments.waiting
	if len(batch) == 0 || d.comments.running {
		return
	}
	var jobs []slurm.JobID
	for _, c := range batch {
		jobs = append(jobs, c.jobs...)
	}
	d.comments = comments{running: true}
	d.spawn(func(ctx context.Context) func() {
		states, err := d.opts.Slurm.JobStates(ctx, jobs)
		return func() {
			if err != nil {
				d.commented(batch, err)
				return
			}
			notices := latestComments(batch, states)
			d.spawn(func(ctx context.Context) func() {
				err := d.opts.Slurm.TellJobs(ctx, notices)
				return func() { d.commented(batch, err) }
			})
		}
	})
}

func latestComments(batch []comment, states map[slurm.JobID]slurm.JobState) (notices []slurm.Notice) {
	said := map[slurm.JobID]bool{}
	for _, c := range slices.Backward(batch) {
		for _, job := range c.jobs {
			hasNodes := states[job] == slurm.Configuring || states[job] == slurm.Running
			if hasNodes && !said[job] {
				notices, said[job] = append(notices, slurm.Notice{Job: job, Text: c.text}), true
			}
		}
	}
	return notices
}

func (d *Daemon) commented(batch []comment, err error) {
	if d.comments.running = false; err == nil {
		return
	}
	d.log.Warn("could not tell every job how its order stands", zap.Error(err))
	for _, c := range batch {
		c.failed()
	}
}
