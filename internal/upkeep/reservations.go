package upkeep

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// reservations keeps Slurm's in step with the blocks.
type reservations struct {
	running     bool
	mayExist    bool          // Slurm may have one of ours
	err         error         // of the last call
	refusal     error         // the same, if it left a block unmade
	askedPauses bool          // a read of them has ended, well or not
	sent        *Reservations // the last, until the next sync
	announced   map[announcement]bool
	closed      map[string]bool // the nodes that Slurm is known to keep from new jobs
}

// Reservations are those that Slurm is to have.
type Reservations struct {
	Wanted []slurm.Reservation
	// ofFence is set if these are about the fence alone. The others leave that as it is.
	ofFence bool
	// knowsWindows is set if a window that is not wanted is known not to be.
	knowsWindows bool
	knowsCaps    bool // likewise
	// paused are the reservations of pauses that stand, even if no node is known for them now. It is nil until that is known.
	paused map[string]bool
}

func (u *Upkeep) knowsWindows() bool {
	f := u.fleet
	return f.Mode != fleet.Watching && f.Listed && f.Slurm != nil && u.catalog.ReservationsKnown() &&
		!slices.ContainsFunc(f.All(), func(n *fleet.Node) bool { return n.HasBoot() && n.Has(fleet.VM.Unread) })
}

func (u *Upkeep) dueReservations() *Reservations {
	r := &u.reservations
	if r.running || u.fleet.Slurm == nil { // until Slurm has shown the nodes, no block would seem wanted
		return nil
	}
	wanted := u.Blocks()
	if len(wanted) == 0 && !r.mayExist {
		return nil
	}
	next := &Reservations{Wanted: wanted, knowsWindows: u.knowsWindows(), knowsCaps: u.fleet.CapsKnown}
	if u.fleet.Pauses != nil {
		next.paused = map[string]bool{}
		for name := range u.fleet.Pauses {
			next.paused[pausePrefix+name] = true
		}
	}
	if reflect.DeepEqual(next, r.sent) {
		return nil
	}
	r.running, r.sent = true, next
	return next
}

// Change is one call to Slurm.
type Change struct {
	Verb ChangeVerb
	slurm.Reservation
}

// ChangeVerb says which.
type ChangeVerb int

// The calls.
const (
	Create ChangeVerb = iota
	Update
	Delete
)

// Changes returns the calls that lead from Slurm's reservations to these, and whether it leaves
// some window as it is, for want of knowing whether that is needed.
func (r *Reservations) Changes(listed []slurm.Reservation, now time.Time) (changes []Change, spared bool) {
	existing := make(map[string]slurm.Reservation, len(listed))
	for _, old := range listed {
		if isFence(old) == r.ofFence {
			existing[old.Name] = old
		}
	}
	for _, wanted := range r.Wanted {
		old, exists := existing[wanted.Name]
		if isWindow(wanted.Name) && !r.knowsWindows {
			wanted.Nodes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(wanted.Nodes, old.Nodes))))
		}
		switch {
		case !exists:
			changes = append(changes, Change{Create, wanted})
		case !old.End.After(now): // Slurm lists an expired one for a while, and will not extend it
			changes = append(changes, Change{Delete, old}, Change{Create, wanted})
		case old.End.Sub(wanted.End).Abs() > 3*time.Second || hostlist.Sorted(old.Nodes) != hostlist.Sorted(wanted.Nodes):
			changes = append(changes, Change{Update, wanted})
		}
		delete(existing, wanted.Name)
	}
	// These go last, so that a window that has moved leaves no gap.
	for _, name := range slices.Sorted(maps.Keys(existing)) {
		isPause := strings.HasPrefix(name, pausePrefix)
		if r.ofFence || strings.HasPrefix(name, restPrefix) || name == strandedName || name == changingName || name == limitName && r.knowsCaps || isWindow(name) && r.knowsWindows || isPause && r.paused != nil && !r.paused[name] {
			changes = append(changes, Change{Delete, existing[name]})
		} else {
			spared = spared || isWindow(name) || isPause || name == limitName
		}
	}
	return changes, spared
}

// Reserved takes the outcome. Whatever has waited for it goes by a later read of Slurm.
func (u *Upkeep) Reserved(sent *Reservations, spared bool, err error) {
	if sent.ofFence {
		u.fenced(sent, err)
	} else {
		u.blocked(sent, spared, err)
	}
	u.problems.Check(problem.Reservation, cmp.Or(u.reservations.refusal, u.fence.err))
}

func (u *Upkeep) blocked(sent *Reservations, spared bool, err error) {
	r, before := &u.reservations, u.reservations.closed
	r.running, r.mayExist, r.closed = false, len(sent.Wanted) > 0 || spared || err != nil, map[string]bool{}
	r.err = err
	if u.news(); len(sent.Wanted) == 0 {
		err = nil
	}
	r.refusal = err
	if i := slices.IndexFunc(sent.Wanted, func(r slurm.Reservation) bool { return r.Name == closedName }); i >= 0 && err == nil {
		for _, name := range sent.Wanted[i].Nodes {
			if n := u.fleet.Node(name); !before[name] && n != nil && n.HasWork() && n.Sliced() {
				n.AskAnew()
			}
			r.closed[name] = true
		}
	}
}

// Closed reports whether Slurm is known to keep new jobs from a node's slice.
func (u *Upkeep) Closed(n *fleet.Node) bool { return u.reservations.closed[n.Name] }

// Reserving reports whether Slurm has yet to get some block, and why it has not taken the last.
func (u *Upkeep) Reserving() (bool, error) {
	return u.reservations.running || u.comparedAt.IsZero(), u.reservations.err
}

// PausesRead takes Slurm's reservations at the start of a term. They are the only record of a pause, and of a fence.
func (u *Upkeep) PausesRead(listed []slurm.Reservation, err error) {
	f := u.fleet
	u.reservations.askedPauses = true
	if f.ReviewWaiting(); err != nil {
		return
	}
	f.Pauses = fleet.Pauses{}
	for _, r := range listed {
		if name, isPause := strings.CutPrefix(r.Name, pausePrefix); isPause && f.Config.Nodeset(name) != nil {
			f.Pauses[name] = fleet.Earlier(r.Start, f.Now)
		}
	}
	u.inheritFence(listed)
	u.news()
}
