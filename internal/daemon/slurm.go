package daemon

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/order"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// A requeued job may take a while to leave COMPLETING.
const requeuePatience = 3 * time.Minute

// The prolog of a job that has been requeued has ended by then, unless the site's own is slow.
const prologLingers = 10 * time.Second

// changes is how the changes to Slurm are going.
type changes struct {
	pause time.Duration // grows while Slurm refuses them
	// comments go one batch at a time, so that a job's last word stays its last.
	comments chore
	unsaid   []slurm.Notice
	waits    chore
	// Each term begins with a search for jobs whose --no-requeue an interrupted failure has
	// left lifted, and so does each update that has failed.
	noRequeue chore
	restored  bool
}

// change runs one for some nodes. After an error they stay busy for a growing pause.
func (d *Daemon) change(call func(context.Context) error, done func(error)) {
	pause := fleet.NextPause(d.changes.pause)
	d.spawn(func(ctx context.Context) func() {
		err := call(ctx)
		if err != nil && ctx.Err() == nil {
			d.log.Warn("Slurm did not take an update", zap.Error(err))
			sleep(ctx, pause)
		}
		return func() {
			if d.changes.pause = 0; err != nil {
				d.changes.pause = pause
			}
			done(err)
		}
	})
}

func (d *Daemon) tell(t *reconcile.Telling) {
	if t != nil {
		d.change(func(ctx context.Context) error { return d.tellJobs(ctx, t.Notices) }, func(err error) { d.Told(t, err) })
	}
}

// tellJobs takes no for an answer. That must not keep a node from being failed.
func (d *Daemon) tellJobs(ctx context.Context, notices []slurm.Notice) error {
	err := d.opts.Slurm.TellJobs(ctx, notices)
	if _, answered := errors.AsType[*slurm.CommandError](err); answered && !errors.Is(err, slurm.ErrUnreachable) {
		d.log.Warn("could not write the cause to every job's AdminComment", zap.Error(err))
		return nil
	}
	return err
}

func (d *Daemon) update(u *reconcile.Updating) {
	if u == nil {
		return
	}
	d.change(func(ctx context.Context) error { return d.opts.Slurm.UpdateNodesSparing(ctx, u.Spared, u.Updates...) }, func(err error) {
		d.changes.restored = d.changes.restored && (err == nil || len(u.Spared) == 0)
		d.Updated(u, err)
		for _, delay := range slices.Sorted(maps.Keys(u.Delays)) {
			d.startAfter(fleet.Union(u.Delays[delay], nil), delay)
		}
		d.letOwnersRelease(u.Held)
	})
}

// letOwnersRelease watches jobs that were held as they were requeued, until the hold stays their owners'.
func (d *Daemon) letOwnersRelease(jobs []slurm.JobID) {
	if len(jobs) == 0 {
		return
	}
	d.spawnFor(requeuePatience, func(ctx context.Context) func() {
		for sleep(ctx, prologLingers) {
			if repeated, err := d.opts.Slurm.LetOwnersRelease(ctx, jobs); err == nil && !repeated {
				break
			}
		}
		return nil
	})
}

// startAfter sets jobs' delay as they become PENDING. That of one which is
// still COMPLETING would be overwritten.
func (d *Daemon) startAfter(jobs []slurm.JobID, delay time.Duration) {
	if len(jobs) == 0 {
		return
	}
	d.spawnFor(requeuePatience, func(ctx context.Context) func() {
		for len(jobs) > 0 && sleep(ctx, tick) {
			states, err := d.opts.Slurm.JobStates(ctx, jobs)
			if err != nil {
				continue
			}
			var pending, completing []slurm.JobID
			for _, job := range jobs {
				if state := states[job]; state == slurm.Pending {
					pending = append(pending, job)
				} else if state == slurm.JobCompleting {
					completing = append(completing, job)
				}
			}
			if d.opts.Slurm.StartAfter(ctx, pending, delay) == nil {
				jobs = completing
			}
		}
		return nil
	})
}

func (d *Daemon) restoreNoRequeue() {
	if c := &d.changes; !c.restored && !d.opts.Shadow && c.noRequeue.free() {
		c.restored = true
		d.begin(&c.noRequeue, fleet.LongestRetry/4, d.opts.Slurm.RestoreNoRequeue, func(err error) { c.restored = c.restored && err == nil })
	}
}

// sendComments reads the jobs first. A job has one AdminComment, and if it has lost its
// nodes since we learnt of it, that holds the reason.
func (d *Daemon) sendComments() {
	c := &d.changes
	if c.unsaid = append(c.unsaid, d.Fleet.TakeComments()...); len(c.unsaid) == 0 || !c.comments.free() {
		return
	}
	batch, jobs := c.unsaid, make([]slurm.JobID, len(c.unsaid))
	for i, notice := range batch {
		jobs[i] = notice.Job
	}
	c.unsaid = nil
	d.begin(&c.comments, fleet.LongestRetry/4, func(ctx context.Context) error {
		states, err := d.opts.Slurm.JobStates(ctx, jobs)
		if err != nil {
			return err
		}
		return d.tellJobs(ctx, slices.DeleteFunc(slices.Clone(batch), func(n slurm.Notice) bool {
			return states[n.Job] != slurm.Configuring && states[n.Job] != slurm.Running
		}))
	}, func(err error) {
		if err != nil && !d.opts.Shadow {
			d.log.Warn("could not update the AdminComment of every job that waits for VMs", zap.Error(err))
			c.unsaid = append(batch, c.unsaid...)
		}
	})
}

func (d *Daemon) giveLimit(limit order.Limit) {
	d.spawn(func(ctx context.Context) func() {
		if d.opts.Slurm.TellJobs(ctx, []slurm.Notice{limit.Notice}) != nil {
			return nil // the next read shows it again
		}
		return func() { limit.Node.Note(fleet.Expiring, "job "+limit.Job.String()+" had no time limit", limit.Detail) }
	})
}

func (d *Daemon) describe(facts []slurm.NodeFacts) {
	if len(facts) == 0 {
		return
	}
	d.spawn(func(ctx context.Context) func() {
		if err := d.opts.Slurm.Describe(ctx, facts); err != nil && ctx.Err() == nil {
			d.log.Warn("Slurm did not take the VMs' types and places", zap.Error(err))
		}
		return nil
	})
}
