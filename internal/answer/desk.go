// Package answer serves status, explain, vms, events, cost and the page. It reads the history, the ledger
// and Slurm beside the daemon's loop, and takes from the loop only what package status copies.
package answer

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/status"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const overviewEvents = 25

// State is the daemon's, and is valid only on its loop.
type State struct {
	Self       control.Status
	Config     *config.Config
	Problems   *problem.Set
	Cluster    *reconcile.Cluster // nil unless it is in charge
	NextSync   time.Time
	Unsaved    []store.Event
	LedgerOpen bool
}

// History is the events that have been saved.
type History interface {
	Events(visit func(store.Event) bool) error
}

// Ledger is what has been spent.
type Ledger interface {
	Open() error
	Report(ledger.Query) (ledger.Report, error)
	Ended(name string) ([]ledger.Life, error)
}

// Sources are what a Desk reads.
type Sources struct {
	// Look runs a function on the daemon's loop.
	Look    func(context.Context, func(State)) error
	History History
	Ledger  Ledger
	Slurm   *slurm.Client
}

// Desk answers. It is safe for concurrent use.
type Desk struct {
	from Sources
	// Anybody may ask, and a crowd must leave the loop its turns and a core. A slurmctld that hangs, or a search of the ledger, must not hold up those who do not need it.
	readers, lookups, searches *semaphore.Weighted
}

// New returns one.
func New(from Sources) *Desk {
	return &Desk{from: from, readers: semaphore.NewWeighted(1), lookups: semaphore.NewWeighted(1), searches: semaphore.NewWeighted(1)}
}

// alone runs one of a kind at a time.
func alone(ctx context.Context, turn *semaphore.Weighted, read func() error) error {
	if err := turn.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("the daemon is busy with other readers: %w", err)
	}
	defer turn.Release(1)
	return read()
}

// look returns what a function has copied on the loop. That may still run after ctx has ended, so it must change nothing of the caller's that is then read.
func look[T any](ctx context.Context, d *Desk, take func(State) T) (T, error) {
	var taken T
	if err := d.from.Look(ctx, func(s State) { taken = take(s) }); err != nil {
		return *new(T), err
	}
	return taken, nil
}

// snapshot takes one on the loop, where it also runs more if the daemon is in charge.
func (d *Desk) snapshot(ctx context.Context, more func(State)) (s *status.Snapshot, err error) {
	err = alone(ctx, d.readers, func() error {
		s, err = look(ctx, d, func(state State) *status.Snapshot {
			if state.Cluster != nil {
				more(state)
			}
			return status.Take(state.Self, state.Config, state.Problems, state.Cluster)
		})
		return err
	})
	return s, err
}

// scope finds the nodes that some text stands for.
func (d *Desk) scope(ctx context.Context, text string) (status.Scope, error) {
	names, err := look(ctx, d, func(s State) status.Names { return status.NamesOf(s.Config, s.Cluster) })
	if err != nil {
		return status.Scope{}, err
	}
	return names.Scope(text)
}

// Status returns what the daemon is doing.
func (d *Desk) Status(ctx context.Context) (control.Status, error) {
	s, err := d.snapshot(ctx, func(State) {})
	if err != nil {
		return control.Status{}, err
	}
	return s.Status(), nil
}

// Overview returns the status, each node's state, and the latest events.
func (d *Desk) Overview(ctx context.Context) (control.Overview, error) {
	var o control.Overview
	s, err := d.snapshot(ctx, func(s State) { o.Maps, o.Days = status.Maps(s.Cluster.Fleet), status.Days(s.Cluster.Meter) })
	if err != nil {
		return control.Overview{}, err
	}
	history, _ := d.Events(ctx, control.EventQuery{Limit: overviewEvents}) // a history that cannot be read must not hide the problems
	o.Status, o.Events = s.Status(), history.Events
	return o, nil
}

// VMs returns those of a nodeset, a partition or some nodes, or with no text all.
func (d *Desk) VMs(ctx context.Context, of string) (list control.VMList, err error) {
	scope, err := d.scope(ctx, of)
	if err != nil {
		return list, err
	}
	var rows []control.VM
	if err = alone(ctx, d.readers, func() error {
		rows, err = look(ctx, d, func(s State) []control.VM { return status.VMs(s.Cluster, scope) })
		return err
	}); err != nil {
		return list, err
	}
	return status.ListOf(rows, scope)
}

// Cost returns a report from this host's ledger, even if the daemon stands by.
func (d *Desk) Cost(ctx context.Context, q ledger.Query) (ledger.Report, error) {
	open, err := look(ctx, d, func(s State) bool { return s.LedgerOpen })
	if err == nil && !open {
		err = d.from.Ledger.Open()
	}
	if err != nil {
		return ledger.Report{}, err
	}
	return d.from.Ledger.Report(q)
}
