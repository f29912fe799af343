package daemon

import (
	"context"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// startJobLook is startLook for resumes that lack only what their resume file did not say.
func (d *Daemon) startJobLook() {
	asked, due := d.jobLooks.next()
	if !due {
		return
	}
	epoch := d.beginRead()
	d.spawn(func(ctx context.Context) func() {
		byNode, err := readJobs(ctx, d.opts.Slurm, func(name string) bool { return asked[name] != nil })
		return func() {
			if !d.endRead(&d.jobLooks.slurmRead, err) {
				return
			}
			for _, n := range inOrder(asked) {
				if d.review(n); n.current(epoch) {
					d.observeJobs(n, byNode[n.Name])
				}
			}
		}
	})
}

// readJobs returns the jobs of the wanted nodes, by name.
func readJobs(ctx context.Context, client *slurm.Client, wanted func(name string) bool) (map[string][]slurm.Job, error) {
	jobs, err := client.Jobs(ctx)
	byNode := map[string][]slurm.Job{}
	for _, job := range jobs {
		for _, name := range job.Nodes {
			if wanted(name) {
				byNode[name] = append(byNode[name], job)
			}
		}
	}
	return byNode, err
}

func (d *Daemon) observeJobs(n *node, jobs []slurm.Job) {
	d.noteJobs(n, jobs)
	d.endStalls(jobs)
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
		// One that has been told of its failure shows until its node is DOWN.
		leaving := n.Failure != nil && slices.Contains(n.Failure.Told, job.ID)
		if !leaving && !slices.Contains(*known, job.ID) {
			*known = append(slices.Clone(*known), job.ID)
			d.save(n)
		}
	}
}
