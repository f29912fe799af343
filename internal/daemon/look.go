package daemon

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// looks are reads of Slurm for nodes that cannot go on without one. One runs at
// a time, and serves all who asked before it began.
type looks struct {
	asked   map[string]*node
	running bool
	retryAt time.Time
	// updatePause grows while Slurm refuses updates.
	updatePause time.Duration
}

// slurmAnswer is one read of Slurm.
type slurmAnswer struct {
	table    slurm.NodeTable
	jobs     map[string][]slurm.Job // by node
	jobsRead bool
	began    time.Time
	// controllers is set if there is a backup. After a takeover, scontrol
	// answers from the other controller without a word.
	controllers []slurm.Controller
}

func (d *Daemon) askSlurm(n *node) { d.looks.asked[n.Name] = n }

func (d *Daemon) startLook() {
	if d.looks.running || len(d.looks.asked) == 0 || time.Now().Before(d.looks.retryAt) {
		return
	}
	asked, epoch, shared, withJobs := d.looks.asked, d.beginRead(), d.roles.shared, false
	for _, n := range asked {
		withJobs = withJobs || n.Failure != nil || n.Approved || n.LacksJobData || n.Resuming() && len(n.Request.Jobs) == 0
	}
	d.looks.asked, d.looks.running = map[string]*node{}, true
	d.spawn(func(ctx context.Context) func() {
		answer, err := readSlurm(ctx, d.opts.Slurm, shared, withJobs, func(name []byte) bool { return asked[string(name)] != nil })
		return func() {
			if !d.stillInCharge(answer) {
				return
			}
			d.looks.running = false
			if !d.slurmAnswered(err) {
				d.looks.retryAt = time.Now().Add(tick)
				return
			}
			for name, n := range asked {
				if d.nodes[name] == n {
					d.observe(n, answer, epoch)
				}
			}
		}
	})
}

func readSlurm(ctx context.Context, client *slurm.Client, shared, withJobs bool, wanted func(name []byte) bool) (slurmAnswer, error) {
	answer := slurmAnswer{jobsRead: withJobs, jobs: map[string][]slurm.Job{}}
	if shared {
		var err error
		if answer.controllers, err = client.Controllers(ctx); err != nil {
			return answer, err
		}
	}
	answer.began = time.Now()
	var reads errgroup.Group
	reads.Go(func() (err error) {
		answer.table, err = client.SomeNodes(ctx, wanted)
		return err
	})
	if withJobs {
		reads.Go(func() error {
			jobs, err := client.Jobs(ctx)
			for _, job := range jobs {
				for _, name := range job.Nodes {
					if wanted([]byte(name)) {
						answer.jobs[name] = append(answer.jobs[name], job)
					}
				}
			}
			return err
		})
	}
	err := reads.Wait()
	return answer, err
}

func (d *Daemon) stillInCharge(answer slurmAnswer) bool {
	if answer.controllers != nil {
		d.setRole(answer.controllers, nil)
	}
	return d.term != nil
}

func (d *Daemon) slurmAnswered(err error) bool {
	if err != nil {
		d.raise(problemSlurm, err.Error())
		return false
	}
	d.resolve(problemSlurm)
	return true
}

// observe gives a node Slurm's answer for this turn, unless the node has changed
// since the read began.
func (d *Daemon) observe(n *node, answer slurmAnswer, epoch uint64) {
	state, known := answer.table.Nodes[n.Name]
	if !known && len(answer.table.Unreadable) > 0 {
		return // it may be the one whose line was unreadable
	}
	d.review(n)
	if !n.current(epoch) || n.SlurmBusy {
		return
	}
	n.lastSeen = slurmState{known, state.Base, state.Flags, state.Reason}
	if d.syncs.settings != nil {
		n.ResumeTimeout = d.syncs.settings.ResumeTimeoutFor(state.Partitions)
	}
	now := time.Now()
	view := &reconcile.View{Node: state, Known: known, Age: now.Sub(answer.began), JobsRead: answer.jobsRead, Jobs: answer.jobs[n.Name]}
	if n.Observe(view, now) {
		d.save(n)
	}
	d.noteJobs(n, view.Jobs)
	if n.Resuming() && answer.jobsRead {
		n.LacksJobData = false
		for _, job := range view.Jobs {
			if !d.jobs[job.ID].whole {
				d.learnJob(job.ID, job.Nodes, nil)
			}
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
