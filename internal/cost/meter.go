// Package cost works out what VMs have cost and which jobs had them, from what the daemon sees. It
// makes no call and reads no clock.
package cost

import (
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
)

// Meter is what has yet to be charged, or written. It ignores all events until it is loaded, and is not safe for concurrent use.
type Meter struct {
	fleet   *fleet.Fleet
	catalog *catalog.Catalog

	head      ledger.Head
	lives     map[uint64]*life
	unlisted  map[string]*life  // by name, those that no list has shown
	orders    map[string]*order // by requestId
	expected  map[string]*order // by the names of the VMs that have yet to be seen
	kinds     map[kindKey]*ledger.Kind
	jobs      jobs
	days      map[ledger.Day]ledger.Spend
	uncounted map[ledger.Key]ledger.Amount // in days and the metrics
	owed      map[[2]string]price.Money    // by a counter, which cannot fall
	resumed   bool                         // it has settled since it was loaded

	unsaved unsaved
	writing *ledger.Batch
}

type unsaved struct {
	lives   map[uint64]bool
	orders  map[string]bool
	ended   []*ledger.Life
	charges map[ledger.Key]ledger.Amount
	settled bool
}

func nothingUnsaved() unsaved {
	return unsaved{lives: map[uint64]bool{}, orders: map[string]bool{}, charges: map[ledger.Key]ledger.Amount{}}
}

// New returns one that is not loaded.
func New(f *fleet.Fleet, c *catalog.Catalog) *Meter { return &Meter{fleet: f, catalog: c} }

func (m *Meter) now() millis { return ledger.At(m.fleet.Now) }

// Loaded reports whether it is.
func (m *Meter) Loaded() bool { return m.lives != nil }

// Load goes on from the ledger.
func (m *Meter) Load(state ledger.State) {
	m.head, m.unsaved, m.days = state.Head, nothingUnsaved(), map[ledger.Day]ledger.Spend{}
	m.lives, m.orders, m.expected = make(map[uint64]*life, len(state.Lives)), map[string]*order{}, map[string]*order{}
	m.unlisted = map[string]*life{}
	m.kinds, m.owed, m.jobs = map[kindKey]*ledger.Kind{}, map[[2]string]price.Money{}, newJobs()
	if maps.Copy(m.days, state.Days); m.head.Began == 0 {
		m.head.Began, m.head.Through, m.unsaved.settled = m.now(), m.now(), true
	}
	for _, record := range state.Lives {
		l := &life{Life: *record}
		if l.Follows && l.Charged < m.head.Through {
			l.Spent = l.Spent.Plus(amountOf(l.Kind.Rate, ledger.Span{Low: l.Level, Level: l.Level, High: l.Level}, m.head.Through-l.Charged))
			l.Charged, l.Spans = m.head.Through, nil
		}
		m.lives[l.VM.ID] = l
		m.index(l)
	}
	for _, id := range slices.Sorted(maps.Keys(state.Orders)) {
		m.expect(id, &order{Order: *state.Orders[id]})
	}
}

func (m *Meter) changed(l *life) {
	l.Follows, m.unsaved.lives[l.VM.ID] = false, true
	m.index(l)
}

func (m *Meter) index(l *life) {
	if !l.Listed && l.Level != ledger.Gone {
		m.unlisted[l.VM.Name] = l
	} else if m.unlisted[l.VM.Name] == l {
		delete(m.unlisted, l.VM.Name)
	}
}

// Batch returns what is to be written next, or nil. It is the same until Written.
func (m *Meter) Batch() *ledger.Batch {
	u := m.unsaved
	if m.writing != nil || !u.settled && len(u.lives)+len(u.orders)+len(u.charges) == 0 {
		return m.writing
	}
	m.head.Sequence++
	b := &ledger.Batch{Head: m.head, Lives: make(map[uint64]*ledger.Life, len(u.lives)), Orders: map[string]*ledger.Order{}, Ended: u.ended, Charges: u.charges}
	for id := range u.lives {
		// One that has only vanished from the lists may show again, and must not then be charged anew.
		if b.Lives[id] = nil; m.lives[id] != nil && (!m.lives[id].removed || len(m.lives[id].Spans) > 0) {
			b.Lives[id] = m.lives[id].record()
		}
	}
	for id := range u.orders {
		b.Orders[id] = nil
		if o := m.orders[id]; o != nil {
			b.Orders[id] = new(o.Order)
		}
	}
	m.writing, m.unsaved = b, nothingUnsaved()
	return b
}

// record returns a copy, or nil of nil.
func (l *life) record() *ledger.Life {
	if l == nil {
		return nil
	}
	record := l.Life
	record.Spans, record.Jobs = slices.Clone(l.Spans), slices.Clip(l.Jobs)
	return &record
}

// Written notes that the batch has been.
func (m *Meter) Written() { m.writing = nil }

// LedgerLost has a new ledger begin where the lost one has ended. This month's total holds until a restart.
func (m *Meter) LedgerLost() {
	m.head.Began, m.writing, m.unsaved.settled = m.head.Through, nil, true
	for _, l := range m.lives {
		m.changed(l)
	}
	for id := range m.orders {
		m.unsaved.orders[id] = true
	}
}

// Through returns up to when VMs have been charged, and since when.
func (m *Meter) Through() (began, through time.Time) {
	return m.head.Began.Time(), m.head.Through.Time()
}
