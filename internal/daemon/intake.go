package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// A request that is older than this when it is read may have been served by
// another controller's daemon.
const lateRequest = 10 * time.Second

const hookCalled = "Slurm called the hook"

var errNotInCharge = errors.New("this daemon is not in charge; ask on the controller that is")

func (d *Daemon) takeInbox() {
	if err := d.opts.Inbox.Take(d.accept); err != nil {
		d.raise(problemInbox, err.Error())
	}
}

// Submit takes a request that a hook could not put in the inbox.
func (d *Daemon) Submit(ctx context.Context, r inbox.Request) error {
	return d.do(ctx, func() error {
		if d.term == nil {
			return errNotInCharge
		} else if d.opts.Shadow {
			return errShadow
		}
		return d.accept(r)
	})
}

func (d *Daemon) accept(r inbox.Request) error {
	list, err := hostlist.Expand(r.Nodes)
	if err != nil {
		return fmt.Errorf("its node list: %w", err)
	}
	jobs := d.jobsByNode(r)
	now, anyRunning := time.Now(), r.Kind == inbox.Resume && d.anyRunning()
	nodes := make([]*node, 0, len(list))
	for _, name := range list {
		n := d.node(name)
		if last := cmp.Or(n.doubted, n.Request); r.At.Equal(n.heard) && last != nil && last.Kind == r.Kind {
			continue // named twice, or read again after a crash
		}
		if r.At.Before(n.heard) && !n.heard.After(now) {
			// Hooks overlap, and this one was overtaken. Slurm has the last word.
			n.Checked = time.Time{}
			d.review(n)
			continue
		}
		nodes = append(nodes, n)
		d.touch(n)
		d.takeDoubted(n) // Slurm has spoken again, so it did mean that
		if n.heard = r.At; r.Kind != inbox.Resume && n.starting() {
			n.doubted, d.doubting[name] = &store.Request{Kind: r.Kind, At: r.At}, n
			d.askSlurm(n)
		} else {
			d.takeRequest(n, &store.Request{Kind: r.Kind, At: r.At, Jobs: jobs[name]}, len(r.ResumeFile) == 0, anyRunning)
		}
	}
	d.journal.probe = true // the file goes after the next commit
	if len(nodes) > 0 {
		d.note(note{reason: reconcile.ReasonFor(r.Kind), message: hookCalled}, nodes...)
	}
	return nil
}

func (d *Daemon) takeRequest(n *node, r *store.Request, bare, anyRunning bool) {
	d.save(n)
	if r.Kind == inbox.Resume && d.repeatResume(n, r.At, r.Jobs, bare) {
		return
	}
	d.supersede(n, r.Kind)
	n.Request = r
	late := r.At.Before(d.listening) || time.Since(r.At) > lateRequest
	if !late && !r.At.After(time.Now()) && (r.Kind == inbox.Resume || !n.lastSeen.view().Busy()) {
		n.Checked = r.At
	}
	n.LacksJobData = r.Kind == inbox.Resume && d.lacksJobData(n, anyRunning)
	if r.Kind == inbox.Resume && (late || !d.syncs.hasListed) {
		d.searchFirst(n, late)
	}
}

// judgeDoubted ends the wait of a hook that would call a start off. Run by hand, it
// would cost an order its place in a queue, or open a breaker.
func (d *Daemon) judgeDoubted(n *node, view *reconcile.View) {
	if n.doubted != nil && view.Booting() {
		n.doubted = nil
		delete(d.doubting, n.Name)
		d.note(note{reason: reconcile.Withdrawn, message: "dropped a request", detail: "Slurm does not have the node powered down"}, n)
	}
	d.takeDoubted(n)
}

func (d *Daemon) takeDoubted(n *node) {
	if r := n.doubted; r != nil {
		n.doubted = nil
		delete(d.doubting, n.Name)
		d.takeRequest(n, r, true, false)
	}
}

// jobsByNode reads the resume file. A broken one loses the job data, not the resume.
func (d *Daemon) jobsByNode(r inbox.Request) map[string][]slurm.JobID {
	if len(r.ResumeFile) == 0 {
		return nil
	}
	jobs, err := slurm.ParseResumeFile(r.ResumeFile)
	if err != nil {
		d.note(note{reason: reconcile.Resume, message: "the resume file is unreadable, so nodes are not grouped by job", detail: err.Error(), failure: true})
		return nil
	}
	byNode := map[string][]slurm.JobID{}
	for _, job := range jobs {
		if job.Partition == "" {
			d.jobs[job.ID] = jobFacts{size: len(job.Nodes)} // 22.05 names only the nodes to resume
		} else {
			d.learnJob(job.ID, job.Allocated, job.Nodes)
		}
		for _, name := range job.Nodes {
			byNode[name] = append(byNode[name], job.ID)
		}
	}
	return byNode
}

// repeatResume folds a resume into the one that is being served. Slurm calls
// again after "state=power_up", and after a crash of its own. A bare call, without a
// resume file, is a person's, and does not put off ResumeTimeout.
func (d *Daemon) repeatResume(n *node, at time.Time, jobs []slurm.JobID, bare bool) bool {
	asked := at
	if bare && n.starting() && !n.Stranded {
		asked = n.resumedAt()
	}
	switch {
	case n.Failure != nil && !n.Failure.TellOnly:
		return false
	case n.Resuming():
		n.Request.At, n.Request.Jobs, n.Request.Missed = asked, union(n.Request.Jobs, jobs), n.Request.Missed && !n.Stranded
		return true
	case n.Request == nil && n.Boot != nil && !n.Boot.Registered:
		// Only while the first can still be running: its suspend may have been lost.
		vm, exists := n.Primary()
		if exists && !vm.Spent && !vm.Status.Halted() && !at.Before(d.listening) {
			n.Boot.Asked, n.Boot.Jobs = asked, union(n.Boot.Jobs, jobs)
			return true
		}
	}
	return false
}

// supersede ends what a node was doing, because Slurm has spoken again.
func (d *Daemon) supersede(n *node, kind inbox.Kind) {
	if n.Failure != nil && n.Failure.Reason == reconcile.Rollback {
		d.settle(n)
	}
	if kind == inbox.ResumeFail && n.Failure == nil {
		d.timedOut(n)
	}
	switch {
	case n.Resuming() && (n.Failure == nil || n.Failure.TellOnly):
		d.metrics.resumed(n.nodeset(), reconcile.Withdrawn)
	case n.Suspending() && kind == inbox.Resume && !n.Swept && n.deleting == 0:
		d.metrics.suspended(n.nodeset(), reconcile.Withdrawn)
	}
	if n.Failure != nil && !n.Failure.TellOnly {
		n.Failure.TellOnly, n.Failure.JobsLostAt = true, n.heard
		// The request that would have led to this verdict again is about to go.
		n.Notice = &store.Notice{Reason: n.Failure.Reason, Detail: n.Failure.Detail, Jobs: n.Failure.Jobs}
	}
	d.endRequest(n)
	n.Approved, n.Suspicion, n.Confirmed = false, reconcile.Suspicion{}, time.Time{}
}

// timedOut gives the verdict on a node that Slurm has stopped waiting for.
func (d *Daemon) timedOut(n *node) {
	switch {
	case n.Resuming() && n.LastError != nil:
		d.fail(n, reconcile.Reason(n.LastError.Class), "no VM within ResumeTimeout: "+n.LastError.Error())
	case n.Resuming():
		d.fail(n, reconcile.Timeout, "no VM within ResumeTimeout")
	case n.Boot != nil && !n.Boot.Registered:
		d.fail(n, reconcile.Unregistered, reconcile.NotRegistered)
	}
}

func (d *Daemon) endRequest(n *node) {
	d.unlink(n)
	n.Request, n.Checked, n.Swept, n.ready = nil, time.Time{}, false, false
	n.NotBefore, n.LastError, n.Setbacks, n.Mishaps, n.LacksJobData = time.Time{}, nil, 0, 0, false
	d.save(n)
}
