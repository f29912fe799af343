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
	// HaltFor is how long a sync doubts such a picture. VMs that nobody wants must not
	// run for ever, so it then does whatever cannot end a job.
	HaltFor = 10 * time.Minute
)

// Repair is a repair that a sync proposes.
type Repair struct {
	Node *Node
	Action
}

// Halt is a sync's doubt of its picture.
type Halt struct {
	Since   time.Time // when the world began to look wrong
	Allowed bool      // a person has said to go on
}

// Verdict is what the guards make of one sync's repairs.
type Verdict struct {
	Approved []Repair
	Halt     Halt    // for the next sync
	Delayed  int     // repairs that wait for HaltFor
	Withheld []*Node // whose repairs wait for a person
}

// mayEndAJob is also true of a VM that Slurm has never given up, but has off. Slurm has
// then lost its state, and with it all knowledge of what runs there.
func (n *Node) mayEndAJob() bool {
	v := n.Slurm
	return v == nil || v.Started() || v.Off() && !n.Released && n.Boot != nil && n.has(VM.alive)
}

// Guard caps a sync's repairs, and holds the alarming ones back when there are
// too many. fleet counts the nodes that have a VM.
func Guard(w *World, repairs []Repair, fleet int, halt Halt) Verdict {
	alarming := 0
	for _, r := range repairs {
		if r.Alarming {
			alarming++
		}
	}
	looksWrong := alarming > alarmFloor && alarming > fleet/2
	var verdict Verdict
	if looksWrong {
		verdict.Halt = Halt{Since: cmp.Or(halt.Since, w.Now), Allowed: halt.Allowed}
	}
	for _, r := range repairs {
		switch {
		case !r.Alarming || halt.Allowed:
			verdict.Approved = append(verdict.Approved, r)
		case r.Node.mayEndAJob() && (looksWrong || r.Node.Withheld):
			verdict.Withheld = append(verdict.Withheld, r.Node)
		case looksWrong && w.Now.Sub(verdict.Halt.Since) < HaltFor:
			verdict.Delayed++
		default:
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
