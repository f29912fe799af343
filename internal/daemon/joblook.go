package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// startJobLook is startLook for resumes that lack only what their resume file did not say.
func (d *Daemon) startJobLook() {
	l := &d.jobLooks
	if l.running || len(l.asked) == 0 || time.Now().Before(l.retryAt) {
		return
	}
	asked, epoch := l.asked, d.beginRead()
	l.asked, l.running = map[string]*node{}, true
	d.spawn(func(ctx context.Context) func() {
		jobs, err := d.opts.Slurm.Jobs(ctx)
		byNode := make(map[*node][]slurm.Job, len(asked))
		for _, job := range jobs {
			for _, name := range job.Nodes {
				if n := asked[name]; n != nil {
					byNode[n] = append(byNode[n], job)
				}
			}
		}
		return func() {
			if l.running = false; !d.slurmAnswered(err) {
				l.retryAt = time.Now().Add(tick)
				return
			}
			for _, n := range inOrder(asked) {
				if d.review(n); n.current(epoch) {
					d.observeJobs(n, byNode[n])
				}
			}
		}
	})
}

func (d *Daemon) observeJobs(n *node, jobs []slurm.Job) {
	d.noteJobs(n, jobs)
	if !n.Resuming() {
		return
	}
	n.LacksJobData = false
	for _, job := range jobs {
		if !d.jobs[job.ID].whole {
			d.learnJob(job.ID, job.Nodes, nil)
		}
	}
}

// noteJobs learns of jobs that no resume file named. Slurm gives a booting node
// further jobs without a hook, and has requeued them all by the time of
// resume-fail, which is too late to ask whom to tell.
func (d *Daemon) noteJobs(n *node, jobs []slurm.Job) {
	var known *[]slurm.JobID
	switch {
	case n.Resuming() && (n.CloudBusy || n.Setbacks > 0 || len(n.Request.Jobs) == 0):
		known = &n.Request.Jobs
	case n.Request == nil && n.Boot != nil && !n.Boot.Registered:
		known = &n.Boot.Jobs
	default:
		return
	}
	for _, job := range jobs {
		if !slices.Contains(*known, job.ID) {
			*known = append(slices.Clone(*known), job.ID)
			d.save(n)
		}
	}
}
