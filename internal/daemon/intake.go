package daemon

import (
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
		d.journal.unbacked = true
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
		if r.At.Equal(n.heard) && n.Request != nil && n.Request.Kind == r.Kind {
			continue // named twice, or read again after a crash
		}
		if r.At.Before(n.heard) && !n.heard.After(now) {
			// Hooks overlap, and this one was overtaken. Slurm has the last word.
			n.Checked = time.Time{}
			d.review(n)
			continue
		}
		n.heard = r.At
		nodes = append(nodes, n)
		d.touch(n)
		d.save(n)
		if r.Kind == inbox.Resume && d.repeatResume(n, r.At, jobs[name]) {
			continue
		}
		d.supersede(n, r.Kind)
		n.Request = &store.Request{Kind: r.Kind, At: r.At, Jobs: jobs[name]}
		late := r.At.Before(d.listening) || now.Sub(r.At) > lateRequest
		if !late && !r.At.After(now) && (r.Kind == inbox.Resume || !n.lastSeen.view().Busy()) {
			n.Checked = r.At
		}
		n.LacksJobData = r.Kind == inbox.Resume && d.lacksJobData(n, anyRunning)
		if r.Kind == inbox.Resume && (late || !d.syncs.hasListed) {
			d.searchFirst(n, late)
		}
	}
	d.relinkUnsent()       // before a repeat of the resume can move its time
	d.journal.probe = true // the file goes after the next commit
	if len(nodes) > 0 {
		d.note(note{reason: reconcile.ReasonFor(r.Kind), message: hookCalled}, nodes...)
	}
	return nil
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
// again after "state=power_up", and after a crash of its own.
func (d *Daemon) repeatResume(n *node, at time.Time, jobs []slurm.JobID) bool {
	switch {
	case n.Failure != nil && !n.Failure.TellOnly:
		return false
	case n.Resuming():
		n.Request.At, n.Request.Jobs, n.Request.Missed = at, union(n.Request.Jobs, jobs), n.Request.Missed && !n.Stranded
		return true
	case n.Request == nil && n.Boot != nil && !n.Boot.Registered:
		// Only while the first can still be running: its suspend may have been lost.
		vm, exists := n.Primary()
		if exists && !vm.Spent && !vm.Status.Halted() && !at.Before(d.listening) {
			n.Boot.Asked, n.Boot.Jobs = at, union(n.Boot.Jobs, jobs)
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
