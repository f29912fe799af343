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
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Upkeep is what is known of those. It is not safe for concurrent use.
type Upkeep struct {
	fleet    *fleet.Fleet
	catalog  *catalog.Catalog
	problems *problem.Set

	// compared is the fleet's Changes at the last comparison. Our own news sets it back.
	compared uint64

	sweeps       map[store.Kind]*sweep
	policies     policies
	migs         migs
	reservations reservations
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
	// PartitionEnds, unless nil, calls for the waiting jobs to be given time limits.
	PartitionEnds map[string]time.Time
}

// Plan compares, if anything has changed. ordered counts the VMs that are on order for each policy.
func (u *Upkeep) Plan(ordered func() map[string]int, isSync bool) Work {
	work := Work{Sweeps: u.dueSweeps()}
	if isSync {
		u.reportDoubted()
		u.reservations.sent, work.PartitionEnds = nil, u.dueLimits()
	}
	if isSync || u.compared != u.fleet.Changes() {
		u.compared = u.fleet.Changes()
		work.Policies, work.MIGs, work.Reservations = u.emptyPolicies(ordered), u.emptyMIGs(), u.dueReservations()
	}
	return work
}

func (u *Upkeep) news() { u.compared = 0 }

// Awaits reports whether an order now could duplicate a queued one, or miss its neighbours' policy.
func (u *Upkeep) Awaits(set *config.Nodeset) bool {
	waited := u.fleet.Now.Sub(u.fleet.Listening)
	return set.UsesMIGs() && !u.sweeps[store.MIGs].done && waited < migPatience ||
		set.Placement != nil && !set.Placement.PerJob() && !u.sweeps[store.Policies].done && waited < 2*inventory.ZoneSilence && u.fleet.AnyRunning()
}
