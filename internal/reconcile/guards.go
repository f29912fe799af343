package reconcile

import (
	"cmp"
	"slices"
	"time"
)

const (
	// The world looks wrong when a sync would destroy more than this many
	// nodes, and more than half of those that have a VM.
	alarmFloor = 20
	// HaltFor is how long a sync doubts such a picture. One that lasts is real,
	// and VMs that nobody wants must not run for ever.
	HaltFor = 10 * time.Minute
)

// Repair is a repair that a sync proposes.
type Repair struct {
	Node *Node
	Action
}

// Verdict is what the guards make of one sync's repairs.
type Verdict struct {
	Approved []Repair
	Alarming int  // set when the world looks wrong
	Halted   bool // and has not done so for long enough
}

// Guard caps a sync's repairs, and withholds the alarming ones when there are
// too many. fleet counts the nodes that have a VM; alarmedSince is when the
// world began to look wrong, or zero.
func Guard(w *World, repairs []Repair, fleet int, alarmedSince time.Time) Verdict {
	var verdict Verdict
	alarming := 0
	for _, r := range repairs {
		if r.Alarming {
			alarming++
		}
	}
	if alarming > alarmFloor && alarming > fleet/2 {
		verdict.Alarming = alarming
		verdict.Halted = alarmedSince.IsZero() || w.Now.Sub(alarmedSince) < HaltFor
	}
	for _, r := range repairs {
		if !verdict.Halted || !r.Alarming {
			verdict.Approved = append(verdict.Approved, r)
		}
	}
	// New VMs that lists do not show yet come last. Of the rest, whoever was read
	// longest ago goes first, so that none starves.
	lagging := func(r Repair) int {
		if r.Reason == Unlisted && r.Node.has(func(vm VM) bool { return vm.Unlisted && !vm.Listed }) {
			return 1
		}
		return 0
	}
	slices.SortFunc(verdict.Approved, func(a, b Repair) int {
		return cmp.Or(cmp.Compare(lagging(a), lagging(b)), a.Node.Confirmed.Compare(b.Node.Confirmed), cmp.Compare(a.Node.Name, b.Node.Name))
	})
	verdict.Approved = verdict.Approved[:min(len(verdict.Approved), w.Config.Daemon.MaxRepairsPerSync)]
	return verdict
}
