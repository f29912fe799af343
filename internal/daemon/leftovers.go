package daemon

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// leftovers is what the sweeps have found and leave alone.
type leftovers struct {
	doubted ownership.Things
	// unreadable are the regions that only an earlier config had, and that last held something.
	unreadable map[string]error
	edited     time.Time // when the config in force was taken
}

// found is one region's answer to a sweep.
type found[T any] struct {
	region ownership.Region
	items  []T
	err    error
}

func listRegions[T any](regions []ownership.Region, list func(project, region string) ([]T, error)) []found[T] {
	all := make([]found[T], len(regions))
	inturn.Each(regions, func(i int, r ownership.Region) {
		all[i].region = r
		all[i].items, all[i].err = list(r.Project, r.Name)
	})
	return all
}

// sortOut judges a sweep's answers. Its error is that of a region which the config has.
func sortOut[T any](d *Daemon, kind store.Kind, answers []found[T], judge func(T, ownership.Use) instance.Standing) (ours, doubted []T, failure error) {
	use := sync.OnceValue(d.use)
	for _, answer := range answers {
		for _, item := range answer.items {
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
		if d.searched(kind, answer.region, answer.err); answer.err != nil && d.ledger.Configured(kind, answer.region) {
			failure = answer.err
		}
	}
	return ours, doubted, failure
}

func (d *Daemon) use() ownership.Use { return ownership.UseOf(slices.Values(d.knownVMs())) }

// searched ends a look at a region.
func (d *Daemon) searched(kind store.Kind, r ownership.Region, err error) {
	l, key := &d.leftovers, fmt.Sprint(kind, r)
	d.ledger.Searched(kind, r, err, time.Since(l.edited) > listCatchesUp)
	if delete(l.unreadable, key); err != nil && !d.ledger.Configured(kind, r) && d.ledger.Occupied(kind, r) {
		l.unreadable[key] = fmt.Errorf("project %s: %w", r.Project, err)
	}
	if keys := slices.Sorted(maps.Keys(l.unreadable)); len(keys) > 0 {
		d.raise(problemLeftoversUnreadable, l.unreadable[keys[0]].Error())
	} else {
		d.resolve(problemLeftoversUnreadable)
	}
}

func (d *Daemon) sweepSoon() {
	d.addresses.next, d.policies.nextSweep, d.migs.nextSweep = time.Time{}, time.Time{}, time.Time{}
}

// reportLeftoverVMs names the VMs that are ours, where the config no longer looks.
func (d *Daemon) reportLeftoverVMs() {
	var left []string
	var where store.Place
	for _, n := range d.roster {
		for _, vm := range n.VMs {
			if place := ownership.PlaceOfVM(vm.VM); vm.Standing == instance.Own && !vm.Unlisted && d.ledger.Left(place) {
				left, where = append(left, n.Name), place
			}
		}
	}
	if len(left) == 0 {
		d.resolve(problemLeftoverVMs)
		return
	}
	list := hostlist.Sorted(left)
	d.raise(problemLeftoverVMs, fmt.Sprintf("the VMs %.1000s are from an earlier config, such as that of %s", list, ownership.Describe(where)))
	p := d.problems[problemLeftoverVMs]
	p.Nodes = list
	d.problems[problemLeftoverVMs] = p
}

// reportDoubted follows a read of Slurm, which may have shown that the VMs which use them are ours.
func (d *Daemon) reportDoubted() {
	doubted := &d.leftovers.doubted
	if doubted.Empty() || d.ledger.Identity() == "" {
		d.resolve(problemUnclaimedResources)
		return
	}
	ours, rest := d.ledger.Sort(*doubted, d.use())
	if *doubted = rest; !ours.Empty() {
		d.sweepSoon()
	}
	if rest.Empty() {
		d.resolve(problemUnclaimedResources)
	} else {
		d.raise(problemUnclaimedResources, rest.String())
	}
}
