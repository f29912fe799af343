// Package upkeep compares what is wanted with what is found, for all that is no VM: placement
// policies, addresses, instance groups and Slurm's reservations. It makes no call and reads no clock.
package upkeep

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// pausePatience is short, since Slurm gives the nodes of a paused nodeset no job anyway.
const pausePatience = 2 * time.Second

// Upkeep is what is known of those. It is not safe for concurrent use.
type Upkeep struct {
	fleet    *fleet.Fleet
	catalog  *catalog.Catalog
	problems *problem.Set

	// These are of the last comparison.
	changes    uint64
	comparedAt time.Time // zero after news of our own

	blocks       []slurm.Reservation
	sweeps       map[store.Kind]*sweep
	policies     policies
	migs         migs
	reservations reservations
	fence        fence
	waitingJobs  waitingJobs
	leftovers    leftovers
}

// New knows of nothing yet.
func New(f *fleet.Fleet, c *catalog.Catalog, problems *problem.Set) *Upkeep {
	return &Upkeep{
		fleet: f, catalog: c, problems: problems,
		sweeps:       map[store.Kind]*sweep{store.Addresses: {}, store.Policies: {}, store.MIGs: {}},
		policies:     policies{known: map[string]*Policy{}},
		migs:         migs{known: map[gce.MIGName]*MIG{}, strays: map[string][]*MIG{}},
		reservations: reservations{mayExist: true},
		leftovers:    leftovers{unreadable: map[string]error{}, edited: f.Now},
	}
}

// Work is the calls that are to be made.
type Work struct {
	Sweeps       map[store.Kind][]ownership.Region // to list
	Policies     []gce.Policy                      // to delete
	MIGs         []gce.MIG                         // to delete
	Reservations *Reservations                     // nil if Slurm has what it should
	Fence        *Reservations                     // likewise
	// PartitionEnds, unless nil, calls for the waiting jobs to be given time limits.
	PartitionEnds map[string]time.Time
	Nudges        []slurm.JobID // jobs that Slurm may overlook
}

// Plan compares, if anything has changed. ordered counts the VMs that are on order for each policy.
func (u *Upkeep) Plan(ordered func() map[string]int, isSync bool) Work {
	work := Work{Sweeps: u.dueSweeps(), Fence: u.dueFence()}
	if isSync {
		u.reportDoubted()
		u.reservations.sent, work.PartitionEnds, work.Nudges = nil, u.dueLimits(), u.dueNudges()
	}
	if isSync || u.IsDue() {
		u.changes, u.comparedAt = u.fleet.Changes(), u.fleet.Now
		work.Policies, work.MIGs, work.Reservations = u.emptyPolicies(ordered), u.emptyMIGs(), u.dueReservations()
	}
	return work
}

// IsDue reports whether Plan will compare. It keeps the cost in step with the work. A comparison walks all nodes, so in a large
// cluster a few changes wait for more, though no longer than a second.
func (u *Upkeep) IsDue() bool {
	const nodesPerChange = 10
	f, changes := u.fleet, u.fleet.Changes()-u.changes
	return u.comparedAt.IsZero() || changes > 0 && (changes*nodesPerChange >= uint64(len(f.All())) || f.Now.Sub(u.comparedAt) >= time.Second)
}

func (u *Upkeep) news() { u.comparedAt = time.Time{} }

// Awaits reports whether an order now could break a pause, duplicate a queued one, or miss its neighbours' policy.
func (u *Upkeep) Awaits(set *config.Nodeset) bool {
	waited := u.fleet.Now.Sub(u.fleet.Listening)
	return !u.reservations.askedPauses && waited < pausePatience || set.UsesMIGs() && !u.sweeps[store.MIGs].done && waited < migPatience ||
		set.Placement != nil && !set.Placement.PerJob() && !u.sweeps[store.Policies].done && waited < 2*inventory.ZoneSilence && u.fleet.AnyRunning()
}
