package spending

import (
	"cmp"
	"maps"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// capped returns the nodes that are off, or about to be, beyond those whose VMs could be bought. Each
// nodeset is offered all that is left, since nobody knows which the next job will want.
func (p *Purse) capped() map[*fleet.Node]bool {
	capped, reserved := map[*fleet.Node]bool{}, map[string]int{}
	for _, n := range p.fleet.All() {
		if amount, served := p.allotted[n]; served && amount == 0 {
			reserved[n.Nodeset()]++
		}
	}
	for _, set := range p.fleet.Config.Nodesets {
		var units [][]*fleet.Node
		for hosts := range slices.Chunk(p.fleet.In(set), max(1, set.SliceSize)) {
			if _, served := p.allotted[hosts[0]]; !served && !slices.ContainsFunc(hosts, inUse) {
				units = append(units, hosts)
			}
		}
		slices.SortStableFunc(units, func(a, b []*fleet.Node) int { return cmp.Compare(p.distance(a[0]), p.distance(b[0])) })
		for _, hosts := range units[min(len(units), p.room(set, reserved[set.Name])/max(1, set.SliceSize)):] {
			for _, n := range hosts {
				capped[n] = true
			}
		}
	}
	return capped
}

// inUse reports whether Slurm has the node up or booting, and is to keep it so.
func inUse(n *fleet.Node) bool {
	v := n.LastView()
	return !n.HasFailure() && !n.Suspending() && (n.Resuming() || n.HasBoot() || v.Active()) && v.Base != slurm.Down && !v.Leaving()
}

// distance is least for the nodes that had best be left open: those that can take a job now, and that a waiting one seeks.
func (p *Purse) distance(n *fleet.Node) int {
	all := len(p.fleet.All())
	distance, sought := p.sought[n]
	if !sought {
		distance = all
	}
	switch v := n.LastView(); {
	case n.AdminHolds(), !v.Known, n.Closed(), n.Changing(), p.fleet.Now.Before(n.History().BenchedUntil), !n.History().UnusableSince.IsZero() && !n.Suspending():
		distance += 4 * all
	case n.HasFailure(), n.Suspending(), len(n.VMs()) > 0, v.Leaving():
		distance += 2 * all
	}
	return distance
}

// room returns how many more VMs a nodeset can have, beyond some that are about to be ordered from its reservations.
func (p *Purse) room(set *config.Nodeset, claimed int) int {
	free, bought, all := map[string]int{}, 0, len(set.Nodes)
	for _, r := range p.catalog.Ladder(set.Name) {
		switch each, priced := asks(r); {
		case !priced || len(r.UsableZones(p.fleet.Now)) == 0:
		case r.Offer.Reservation != "":
			unused, known := p.meter.Unused(r.Kind.Reservation)
			if free[r.Offer.Reservation] = unused; !known {
				return all
			}
		case each == 0:
			return all
		default:
			bought = max(bought, int(min(max(0, p.left)/each, endlessVMs)))
		}
	}
	if len(free) == len(p.catalog.Ladder(set.Name)) {
		return all // what it lacks is not money
	}
	prepaid := -claimed
	for unused := range maps.Values(free) {
		prepaid += unused
	}
	return bought + max(0, prepaid)
}

const endlessVMs = 1 << 30
