package daemon

import (
	"context"
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/status"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
	"github.com/slurm-gcpd/slurm-gcpd/internal/version"
)

const overviewEvents = 25

// alone runs one reader at a time. Anybody may ask, and a crowd of them must leave the loop its turns and a core.
func alone[T any](ctx context.Context, d *Daemon, read func() (T, error)) (T, error) {
	if err := d.readers.Acquire(ctx, 1); err != nil {
		return *new(T), fmt.Errorf("the daemon is busy with other readers: %w", err)
	}
	defer d.readers.Release(1)
	return read()
}

// snapshot takes one on the loop, where it also runs more if the daemon is in charge.
func (d *Daemon) snapshot(ctx context.Context, more func()) (*status.Snapshot, error) {
	take := func() *status.Snapshot {
		self := control.Status{Version: version.String(), Role: d.role.Role, Started: d.started, Failures: []store.Event{}}
		if d.term == nil {
			return status.Take(self, d.cfg, d.problems, nil)
		}
		more()
		self.LastSync, self.Failures = d.syncs.lastGood, append(self.Failures, d.history.failures...)
		return status.Take(self, d.cfg, d.problems, d.Cluster)
	}
	return alone(ctx, d, func() (*status.Snapshot, error) {
		return onLoop(ctx, d, func() (*status.Snapshot, error) { return take(), nil })
	})
}

// Status returns what the daemon is doing.
func (d *Daemon) Status(ctx context.Context) (control.Status, error) {
	s, err := d.snapshot(ctx, func() {})
	if err != nil {
		return control.Status{}, err
	}
	return s.Status(), nil
}

// Overview returns the status, each node's state, and the latest events.
func (d *Daemon) Overview(ctx context.Context) (control.Overview, error) {
	var o control.Overview
	s, err := d.snapshot(ctx, func() { o.Maps, o.Days = status.Maps(d.Fleet), status.Days(d.Meter) })
	if err != nil {
		return control.Overview{}, err
	}
	o.Status = s.Status()
	o.Events, _ = d.latestEvents(ctx, overviewEvents, func(store.Event) bool { return true }) // a history that cannot be read must not hide the problems
	return o, nil
}

// Explain returns the latest history of a node or job, what happens next, and what a person can do.
func (d *Daemon) Explain(ctx context.Context, name string) (_ control.Explanation, err error) {
	subject := status.NewSubject(name)
	if subject.Events, err = d.latestEvents(ctx, status.MaxExplained, subject.Matches); err != nil {
		return control.Explanation{}, err
	}
	// A ledger that cannot be read is a problem of its own, and must not hide the rest.
	if slices.Reverse(subject.Events); subject.Job() != 0 {
		report, _ := d.opts.Ledger.Report(ledger.Query{Job: subject.Job(), By: ledger.ByJob})
		subject.Cost = control.JobCostIn(report)
	} else {
		subject.Lives, _ = d.opts.Ledger.Ended(name)
	}
	s, err := d.snapshot(ctx, func() { subject.Take(d.Cluster, d.syncs.next) })
	if err != nil {
		return control.Explanation{}, err
	}
	return s.Explain(subject)
}

// Cost returns a report from this host's ledger, even if the daemon stands by.
func (d *Daemon) Cost(ctx context.Context, q ledger.Query) (ledger.Report, error) {
	open, err := onLoop(ctx, d, func() (bool, error) { return d.term != nil && d.books.attached, nil })
	if err == nil && !open {
		err = d.opts.Ledger.Open()
	}
	if err != nil {
		return ledger.Report{}, err
	}
	return d.opts.Ledger.Report(q)
}

// latestEvents returns the latest events that match, newest first. It reads the disk off the loop.
func (d *Daemon) latestEvents(ctx context.Context, limit int, match func(store.Event) bool) ([]store.Event, error) {
	unsaved, err := onLoop(ctx, d, func() ([]store.Event, error) {
		if d.term == nil {
			return nil, nil
		}
		return slices.Clone(d.history.unsaved), nil
	})
	if err != nil {
		return nil, err
	}
	events := []store.Event{}
	visit := func(e store.Event) bool {
		if match(e) {
			events = append(events, e)
		}
		return len(events) < limit && ctx.Err() == nil
	}
	for _, e := range slices.Backward(unsaved) {
		if !visit(e) {
			return events, nil
		}
	}
	savedSince := len(unsaved) > 0
	return alone(ctx, d, func() ([]store.Event, error) {
		err := d.opts.Store.Events(func(e store.Event) bool {
			savedSince = savedSince && !e.At.Before(unsaved[0].At)
			return savedSince || visit(e)
		})
		return events, err
	})
}
