package upkeep

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	sweepInterval   = 2 * time.Minute
	addressInterval = 5 * time.Minute
	migPatience     = 2 * time.Minute
)

// sweep is the search for one kind of thing, which a crash or another controller may have left.
type sweep struct {
	due, running bool
	done         bool // once, as far as it can be
	next         time.Time
}

// leftovers is what the sweeps have found and leave alone.
type leftovers struct {
	doubted ownership.Things
	// unreadable are the regions that only an earlier config had, and that last held something.
	unreadable map[string]error
	edited     time.Time // when the config in force was taken
}

// Listed follows each listing of the VMs. Only then can it be told what is in use.
func (u *Upkeep) Listed() {
	for _, s := range u.sweeps {
		s.due = true
	}
	u.reportLeftoverVMs()
}

// SweepSoon has everything looked for after the next listing.
func (u *Upkeep) SweepSoon() {
	for _, s := range u.sweeps {
		s.next = time.Time{}
	}
}

// Edited follows a change of the config.
func (u *Upkeep) Edited() {
	u.leftovers.edited = u.fleet.Now
	u.SweepSoon()
}

func (u *Upkeep) dueSweeps() (due map[store.Kind][]ownership.Region) {
	for kind, s := range u.sweeps {
		wanted := s.due && !s.running && !u.fleet.Now.Before(s.next)
		if s.due = false; !wanted {
			continue
		}
		regions, interval := u.fleet.Registry.Regions(kind), sweepInterval
		if kind == store.Addresses {
			interval = addressInterval
		}
		// A cluster that has never had an instance group makes no call for them.
		if kind == store.MIGs && len(regions) == 0 || kind == store.Addresses && u.fleet.Registry.Identity() == "" {
			continue
		}
		if s.running, s.next = true, u.fleet.Now.Add(interval); due == nil {
			due = map[store.Kind][]ownership.Region{}
		}
		due[kind] = regions
	}
	return due
}

// endSweep has it tried again at the next sync, if asked to.
func (u *Upkeep) endSweep(kind store.Kind, again, done bool) {
	s := u.sweeps[kind]
	if s.running = false; again {
		s.next = time.Time{}
	}
	if done && !s.done {
		s.done = true
		u.fleet.ReviewWaiting()
	}
	u.news()
}

// sortOut judges a sweep's answers. Its error is that of a region which the config has.
func sortOut[T any](u *Upkeep, kind store.Kind, answers []inventory.Found[T], judge func(T, ownership.Use) instance.Standing) (ours, doubted []T, failure error) {
	use := sync.OnceValue(u.use)
	for _, answer := range answers {
		for _, item := range answer.Items {
			standing := judge(item, nil)
			if standing.Doubted() {
				standing = judge(item, use())
			}
			if standing == instance.Own {
				ours = append(ours, item)
			} else if standing.Doubted() {
				doubted = append(doubted, item)
			}
		}
		if u.Searched(kind, answer.Region, answer.Err); answer.Err != nil && u.fleet.Registry.Configured(kind, answer.Region) {
			failure = answer.Err
		}
	}
	return ours, doubted, failure
}

func (u *Upkeep) use() ownership.Use { return ownership.UseOf(u.fleet.VMs()) }

// Searched ends a look at a region.
func (u *Upkeep) Searched(kind store.Kind, r ownership.Region, err error) {
	l, registry, key := &u.leftovers, u.fleet.Registry, fmt.Sprint(kind, r)
	registry.Searched(kind, r, err, u.fleet.Now.Sub(l.edited) > fleet.ListCatchesUp)
	if delete(l.unreadable, key); err != nil && !registry.Configured(kind, r) && registry.Occupied(kind, r) {
		l.unreadable[key] = fmt.Errorf("project %s: %w", r.Project, err)
	}
	var first error
	if keys := slices.Sorted(maps.Keys(l.unreadable)); len(keys) > 0 {
		first = l.unreadable[keys[0]]
	}
	u.problems.Check(problem.LeftoversUnreadable, first)
}

// reportLeftoverVMs names the VMs that are ours, where the config no longer looks.
func (u *Upkeep) reportLeftoverVMs() {
	var left []string
	var where store.Place
	for _, n := range u.fleet.All() {
		for _, vm := range n.VMs() {
			if place := ownership.PlaceOfVM(vm.VM); vm.Standing == instance.Own && !vm.MissingFromList && u.fleet.Registry.Left(place) {
				left, where = append(left, n.Name), place
			}
		}
	}
	if len(left) == 0 {
		u.problems.Resolve(problem.LeftoverVMs)
		return
	}
	list := hostlist.Sorted(left)
	u.problems.RaiseFor(problem.LeftoverVMs, list, fmt.Sprintf("the VMs %.1000s are from an earlier config, such as that of %s", list, ownership.Describe(where)))
}

// reportDoubted follows a read of Slurm, which may have shown that the VMs which use them are ours.
func (u *Upkeep) reportDoubted() {
	doubted, identified := &u.leftovers.doubted, u.fleet.Registry.Identity() != ""
	if identified && !doubted.Empty() {
		var ours ownership.Things
		if ours, *doubted = u.fleet.Registry.Sort(*doubted, u.use()); !ours.Empty() {
			u.SweepSoon()
		}
	}
	if identified && !doubted.Empty() {
		u.problems.Raise(problem.UnclaimedResources, doubted.String())
	} else {
		u.problems.Resolve(problem.UnclaimedResources)
	}
}
