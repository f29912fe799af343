package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	// limitsKeptFor lets an order use a read that was slow to come.
	limitsKeptFor = 2 * time.Minute
	// A job that a slower answer shows as waiting may be running by now.
	promptAnswer = 5 * time.Second
)

// limits are the time limits of jobs whose VMs have an end.
type limits struct {
	slurmRead
	outdated bool

	began  time.Time // of the latest read
	byNode map[string][]slurm.TimedJob
	// imposed are the jobs that had no limit, so that we may lower it again.
	imposed map[slurm.JobID]bool
	waiting waitingJobs
}

// limitsKnown reports whether a read has shown the jobs that the nodes were resumed for, and otherwise asks for one.
func (d *Daemon) limitsKnown(nodes []*node) bool {
	l := &d.limits
	known := time.Since(l.began) <= limitsKeptFor && !slices.ContainsFunc(nodes, func(n *node) bool { return l.began.Before(n.Request.At) })
	l.outdated = l.outdated || !known
	return known
}

// longestJob returns one of the nodes' jobs that does not fit in a run, or else the one with the longest limit.
func (d *Daemon) longestJob(nodes []*node, run time.Duration) (longest slurm.TimedJob) {
	for _, n := range nodes {
		for _, job := range d.limits.byNode[n.Name] {
			if !reconcile.Fits(job.Limit, run) {
				return job
			} else if job.Limit > longest.Limit {
				longest = job
			}
		}
	}
	return longest
}

// refuseJob fails a node whose VM would expire under a job. If no rung could
// ever serve that job, it is held.
func (d *Daemon) refuseJob(n *node, job slurm.TimedJob, left time.Duration, hopeless bool) {
	detail := reconcile.TooLong(job, left)
	if hopeless {
		detail += "; it is held, so lower its time limit and then run scontrol release"
	} else if n.LastError != nil {
		detail += "; " + n.LastError.Error()
	}
	if d.fail(n, reconcile.Expiring, detail); hopeless {
		n.Failure.Hold = job.ID
	}
	n.Failure.Keeps = job.ID
	d.touch(n)
}

// syncLimits has the limits read while an order is queued or a VM has an end:
// Slurm gives a booting node further jobs without a hook.
func (d *Daemon) syncLimits() {
	d.noteReservationEnds()
	d.limitWaitingJobs()
	orders := d.queuedOrders()
	for _, a := range orders {
		d.tellQueued(a)
	}
	d.limits.outdated = d.limits.outdated || len(orders) > 0 || slices.ContainsFunc(d.windows.nodes(), func(n *node) bool { return !n.Ends().IsZero() })
}

func (d *Daemon) readLimits() {
	l := &d.limits
	if !l.outdated || !l.begin() {
		return
	}
	l.outdated = false
	epoch, began := d.beginRead(), time.Now()
	d.spawn(func(ctx context.Context) func() {
		jobs, err := d.opts.Slurm.TimedJobs(ctx)
		return func() {
			if !d.endRead(&l.slurmRead, err) {
				l.outdated = true
				return
			}
			d.applyLimits(jobs, epoch, began)
		}
	})
}

func (d *Daemon) applyLimits(jobs []slurm.TimedJob, epoch uint64, began time.Time) {
	l := &d.limits
	imposed := l.imposed
	l.began, l.byNode, l.imposed = began, map[string][]slurm.TimedJob{}, map[slurm.JobID]bool{}
	running := map[*node]bool{}
	for _, job := range jobs {
		for _, name := range job.Nodes {
			if n := d.nodes[name]; n != nil && job.State != slurm.Configuring {
				running[n] = true
			}
		}
	}
	for _, job := range jobs {
		var first *node // whose VM ends first
		for _, name := range job.Nodes {
			switch n := d.nodes[name]; {
			case n == nil || n.Set == nil || n.Failure != nil:
			case n.Resuming():
				l.byNode[name] = append(l.byNode[name], job)
				if a := d.attempts[n.Request.Attempt]; a != nil && a.queue != nil && !reconcile.Suits(n.Set, job.Limit, a.queue.runFor) {
					a.withdraw() // it is ordered again, for all its jobs
				}
			case n.Request == nil && n.current(epoch) && !n.Ends().IsZero() && (first == nil || n.Ends().Before(first.Ends())):
				first = n
			}
		}
		if l.imposed[job.ID] = imposed[job.ID]; first != nil {
			d.fitJob(job, first, func() *node { return d.nodeToFail(job, running, began) })
		}
	}
	for _, n := range d.pending {
		if n.ready {
			d.review(n)
		}
	}
}

// nodeToFail returns a node through which a job can be requeued without harm to
// one that runs, or nil.
func (d *Daemon) nodeToFail(job slurm.TimedJob, running map[*node]bool, read time.Time) (found *node) {
	if time.Since(read) >= promptAnswer {
		return nil
	}
	for _, name := range job.Nodes {
		switch n := d.nodes[name]; {
		case n == nil || n.Set == nil || running[n]:
		case n.Failure != nil:
			return nil // that requeues it
		case found == nil || n.starting() && !found.starting():
			found = n
		}
	}
	return found
}

// fitJob keeps a job from outlasting a node's VM.
func (d *Daemon) fitJob(job slurm.TimedJob, n *node, nodeToFail func() *node) {
	left := time.Until(n.Ends())
	switch waiting := job.State == slurm.Configuring; {
	case job.Limit != slurm.Infinite && (!waiting || job.Limit+reconcile.ExpiryMargin <= left):
	case (job.Limit == slurm.Infinite || d.limits.imposed[job.ID]) && (!waiting || left > reconcile.RunMargin):
		limit := reconcile.LimitFor(n.Set, job, left)
		d.limits.imposed[job.ID] = true
		detail := reconcile.Limited(limit, n.Ends(), n.EndsWithReservation())
		d.spawn(func(ctx context.Context) func() {
			if d.opts.Slurm.TellJobs(ctx, []slurm.Notice{{Job: job.ID, Text: reconcile.SlurmReason(reconcile.Expiring, detail), Limit: limit}}) != nil {
				return nil // the next read shows it again
			}
			return func() {
				d.note(note{reason: reconcile.Expiring, message: "job " + job.ID.String() + " had no time limit", detail: detail}, n)
			}
		})
	default:
		// If even the longest-lived VMs, made for it just now, are too slow to boot, it would never start.
		longest := reconcile.LongestRun(n.Set)
		vm, _ := n.Primary()
		madeForIt := n.Set.QueuingRungs == len(n.Set.Rungs) && slices.Contains(n.jobs(), job.ID) &&
			time.Since(n.Boot.Since) < n.Set.BootLimit && n.Ends().Sub(vm.Created) > longest-reconcile.RunMargin
		if failed := nodeToFail(); failed != nil {
			d.refuseJob(failed, job, left, madeForIt && job.Limit != slurm.Infinite && !d.limits.imposed[job.ID] && !reconcile.Fits(job.Limit+n.Set.BootLimit, longest))
		}
	}
}
