package config

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// Spares says how many of a nodeset's nodes are kept idle and ready, beyond those in use.
type Spares struct {
	Usual    int // while no window is open
	Schedule []Window
}

// Any reports whether there are some at any time.
func (s Spares) Any() bool {
	return s.Usual > 0 || slices.ContainsFunc(s.Schedule, func(w Window) bool { return w.Spares > 0 })
}

// At returns the number in force. Of several open windows, the largest wins.
func (s Spares) At(now time.Time) int {
	count := -1
	for _, w := range s.Schedule {
		if w.Spares > count && w.isOpen(now) {
			count = w.Spares
		}
	}
	if count < 0 {
		return s.Usual
	}
	return count
}

// Next returns when the number next changes, in the zone of the window that changes it, and to what. The time is zero if it never does.
func (s Spares) Next(now time.Time) (at time.Time, count int) {
	const days = 15 // the clocks going forward can skip a window for one week
	var edges []time.Time
	for _, w := range s.Schedule {
		for opens, closes := range w.openings(now, days) {
			edges = append(edges, opens, closes)
		}
	}
	slices.SortStableFunc(edges, time.Time.Compare)
	current := s.At(now)
	for _, edge := range edges {
		if edge.After(now) && s.At(edge) != current {
			return edge, s.At(edge)
		}
	}
	return time.Time{}, current
}

// TimedByDaemon reports whether the daemon, and not Slurm, powers the nodeset's idle nodes down. Slurm
// would take spares too, and a slice's hosts singly, and it has no SuspendTime for a nodeset.
func (s *Nodeset) TimedByDaemon() bool { return s.SliceSize > 1 || s.SuspendTime > 0 || s.Spares.Any() }

// readSpares follows the rest of the nodeset, which decides whether it can have any.
func readSpares(t *table, set *Nodeset) {
	set.SuspendTime = t.duration("suspend_time", 0, time.Second, 365*day)
	count := func(t *table) int {
		n, size := t.integer("spare_nodes", 0, 0, hostlist.MaxNames), max(1, set.SliceSize)
		switch {
		case n == 0:
		case set.Placement.PerJob():
			t.fail("spare_nodes", `cannot go with placement.scope = "job", since a VM joins its job's policy only as it is made; keep one of the two`)
		case set.Queues():
			t.fail("spare_nodes", "cannot go with flex-start, whose VMs wait in a queue and end at a set time; keep one of the two")
		case len(set.Nodes) > 0 && n > len(set.Nodes):
			t.fail("spare_nodes", "is %d, but the nodeset has only %d nodes", n, len(set.Nodes))
		case n%size != 0:
			t.fail("spare_nodes", "is %d, and a slice has %d hosts; use a multiple of %[2]d", n, size)
		}
		return n
	}
	set.Spares.Usual = count(t)
	entries := t.tables("schedule")
	if len(entries) > maxWindows {
		t.fail("schedule", "has %d entries; use at most %d", len(entries), maxWindows)
	}
	for _, entry := range entries {
		w := readWindow(entry)
		w.Spares = count(entry)
		entry.require("spare_nodes", "say how many spare nodes there are at these times")
		set.Spares.Schedule = append(set.Spares.Schedule, w)
	}
}
