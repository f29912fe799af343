package order

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
)

// Descent is one resume's way down its nodeset's ladder. It ends: each step adds a mark that
// was not there, and there is only one for each zone of each rung, and one for each rung.
type Descent struct {
	Ladder catalog.Ladder
	Tried  []string
}

// with reports false if none of the marks is new.
func (d Descent) with(rung int, zones ...string) (Descent, bool) {
	before := len(d.Tried)
	for _, zone := range zones {
		if mark := placement.Mark(rung, zone); !slices.Contains(d.Tried, mark) {
			d.Tried = append(slices.Clip(d.Tried), mark)
		}
	}
	return d, len(d.Tried) > before
}

// PassOver rules out a whole rung.
func (d Descent) PassOver(rung int) (next Descent, moved bool) {
	return d.with(rung, d.Ladder[rung].Zones...)
}

// After returns what is left once a call has met an error, and the zones of its rung that are
// short. It has not moved if going elsewhere would cure nothing.
func (d Descent) After(call placement.Choice, e *gce.Error) (next Descent, short []string, moved bool) {
	if call.Rung >= len(d.Ladder) || isPolicyQuota(e) {
		return d, nil, false
	}
	switch failed := d.Ladder[call.Rung]; {
	case e.Class == gce.Reservation, e.Class == gce.Quota, e.Class == gce.IPExhausted:
		next, moved = d.PassOver(call.Rung)
		for i, r := range d.Ladder {
			if !cures(r, e, failed) {
				next, _ = next.PassOver(i)
			}
		}
		short = failed.Zones
	// max_wait is the rung's, not each zone's. A broken fallback must not hide the next, but a broken first choice must not be hidden.
	case e.Class == gce.Queued, call.Rung > 0 && e.Certain():
		next, moved = d.PassOver(call.Rung)
	case e.Certain(), e.Class == gce.Credentials, isOneNodesTrouble(e):
		next = d
	default: // a stockout, or what may be one
		if short = call.Zones; len(short) > 1 { // only a stockout says where
			short = slices.DeleteFunc(slices.Clone(short), func(zone string) bool { return e.Class != gce.Stockout || !slices.Contains(e.Zones, zone) })
		}
		next, moved = d.with(call.Rung, append(slices.Clip(short), placement.AnyZone)...)
	}
	return next, short, moved
}

// Candidates returns where the next call may go, the best first.
func (d Descent) Candidates(wish placement.Wish, now time.Time) []placement.Choice {
	for _, r := range d.Ladder {
		wish.Rungs = append(wish.Rungs, placement.Rung{Offer: r.Offer, Zones: r.UsableZones(now)})
	}
	wish.Tried = d.Tried
	return placement.Candidates(wish)
}

// cures reports whether a rung could succeed where another met an error.
func cures(r *catalog.Rung, e *gce.Error, failed *catalog.Rung) bool {
	switch {
	case r.Spec == nil || failed.Spec == nil:
		return false
	case e.Class == gce.Reservation:
		return true
	case e.Class == gce.IPExhausted:
		return r.Spec.Blueprint.Interfaces()[0] != failed.Spec.Blueprint.Interfaces()[0]
	case r.Provisioning() != failed.Provisioning() || r.Offer.Reservation != failed.Offer.Reservation:
		return true // Spot VMs have quotas of their own, and reserved ones are already counted
	case e.Quota == nil:
		return r.Offer != failed.Offer
	}
	needs, known := r.DemandBeside(failed, e.Quota.Metric)
	needed, _ := failed.Demand(e.Quota.Metric)
	return r.Offer != failed.Offer && (!known || needs == 0 || needs < needed)
}

func isPolicyQuota(e *gce.Error) bool {
	return e.Quota != nil && (e.Quota.Metric == "AFFINITY_GROUPS" || e.Quota.Metric == "RESOURCE_POLICIES")
}
