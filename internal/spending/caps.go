package spending

import (
	"cmp"
	"math"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// tariff is what a nodeset's next VMs add.
type tariff struct {
	prepaid      int // that its reservations have room for
	first, least price.Money
	buys         bool // it has a rung with a price, and without a reservation
}

// till opens nodes for jobs, all of whose VMs could be bought together. So Slurm can give out no node that would wait for money.
type till struct {
	*Purse
	money   price.Money
	tariffs map[*config.Nodeset]*tariff
	open    map[*fleet.Node]bool
}

func (p *Purse) till() *till {
	t := &till{Purse: p, money: max(0, p.left), tariffs: map[*config.Nodeset]*tariff{}, open: map[*fleet.Node]bool{}}
	for _, set := range p.fleet.Config.Nodesets {
		t.tariffs[set] = p.tariffOf(set)
	}
	for n, amount := range p.allotted {
		if t.open[n] = true; amount == 0 && n.Set != nil {
			t.tariffs[n.Set].prepaid--
		}
	}
	if p.short != nil {
		t.money = 0 // a job has its nodes, and is the first to get any
	}
	return t
}

func (p *Purse) tariffOf(set *config.Nodeset) *tariff {
	t, ladder, unused := &tariff{}, p.catalog.Ladder(set.Name), map[string]int{}
	for _, r := range ladder {
		switch each, priced := asks(r); {
		case !priced || len(r.UsableZones(p.fleet.Now)) == 0:
		case r.Offer.Reservation != "":
			room, known := p.meter.Unused(r.Kind.Reservation)
			if unused[r.Offer.Reservation] = room; !known {
				t.prepaid = math.MaxInt32
			}
		case t.buys:
			t.least = min(t.least, each)
		default:
			t.first, t.least, t.buys = each, each, true
		}
	}
	for _, room := range unused {
		t.prepaid += room
	}
	if len(unused) == len(ladder) {
		t.prepaid = math.MaxInt32 // what it may lack is not money
	}
	return t
}

// needsVM reports whether the node has yet to be paid for.
func (t *till) needsVM(n *fleet.Node) bool { return n.Set != nil && !t.open[n] && !inUse(n) }

// buy opens a node and its slice, if that takes at most some of the money. It goes by what Purse would allot them.
func (t *till) buy(n *fleet.Node, most price.Money) bool {
	hosts, rate := n.Hosts(), t.tariffs[n.Set]
	count := price.Money(len(hosts))
	switch most = min(most, t.money); {
	case rate.prepaid >= len(hosts):
		rate.prepaid -= len(hosts)
	case rate.buys && count*rate.first <= most:
		t.money -= count * rate.first
	case rate.buys && count*rate.least <= most:
		t.money -= count * rate.least
	default:
		return false
	}
	for _, host := range hosts {
		t.open[host] = true
	}
	return true
}

// serve opens the nodes of a job. If that fails, what is left is saved up for it, and it returns what the job lacks.
func (t *till) serve(w *wish) (lack price.Money) {
	counted := map[*fleet.Node]bool{}
	for _, n := range w.nodes {
		if first := n.Hosts()[0]; t.needsVM(n) && !counted[first] && !t.buy(n, endless) {
			counted[first], lack = true, lack+price.Money(len(n.Hosts()))*t.tariffs[n.Set].least
		}
	}
	if lack > 0 {
		lack, t.money = lack-t.money, 0
	}
	return lack
}

// spread gives each of some nodesets an equal share of the money, and then what the others have left.
func (t *till) spread(sets []*config.Nodeset) {
	var queues [][]*fleet.Node
	for _, set := range sets {
		queue := slices.DeleteFunc(slices.Clone(t.fleet.In(set)), func(n *fleet.Node) bool { return !t.needsVM(n) || slices.ContainsFunc(n.Hosts(), inUse) })
		t.sortByReadiness(queue)
		queues = append(queues, queue)
	}
	// Each round that buys nothing leaves the next a larger share.
	for parts := len(queues); parts > 0; parts /= 2 {
		share := t.money / price.Money(parts)
		for i := range queues {
			floor := t.money - share
			for len(queues[i]) > 0 && (!t.needsVM(queues[i][0]) || t.buy(queues[i][0], t.money-floor)) {
				queues[i] = queues[i][1:]
			}
		}
	}
}

// capped returns the nodes that jobs are to be kept from. The waiting jobs come first, in their order. Their
// nodesets get the rest, then those that lack spares, and then all.
func (p *Purse) capped() map[*fleet.Node]bool {
	t, capped := p.till(), map[*fleet.Node]bool{}
	var sought []*config.Nodeset
	for _, w := range p.wishes {
		t.serve(w)
		for _, n := range w.nodes {
			if n.Set != nil && !slices.Contains(sought, n.Set) {
				sought = append(sought, n.Set)
			}
		}
	}
	t.spread(sought)
	t.spread(slices.DeleteFunc(slices.Clone(p.fleet.Config.Nodesets), func(set *config.Nodeset) bool {
		spares := p.fleet.Nodeset(set.Name).Spares
		return spares.Ready+spares.Starting >= set.Spares.At(p.fleet.Now)
	}))
	t.spread(p.fleet.Config.Nodesets)
	for _, n := range p.fleet.All() {
		if t.needsVM(n) && (!n.Sliced() || !slices.ContainsFunc(n.Hosts(), inUse)) || n.Vacates() {
			capped[n] = true
		}
	}
	return capped
}

// inUse reports whether Slurm has the node up or booting, and is to keep it so.
func inUse(n *fleet.Node) bool {
	v := n.LastView()
	asked := n.Resuming() || n.HasBoot() || v.Active() || v.Has(slurm.PowerUpRequested)
	return asked && !n.HasFailure() && !n.Suspending() && (n.Resuming() || v.Base != slurm.Down && !v.Leaving())
}

// readiness is how soon a node that is not in use could take a job. The soonest comes first.
type readiness uint8

const (
	ready readiness = iota
	leaving
	reserved // by the site, now or later
	barred
)

func (p *Purse) readinessOf(n *fleet.Node) readiness {
	switch v := n.LastView(); {
	case n.AdminHolds(), !v.Known, n.Closed(), n.Changing(), n.Paused(), p.fleet.Now.Before(n.History().BenchedUntil):
		return barred
	case len(p.reserved[n.Name]) > 0:
		return reserved
	case n.HasFailure(), n.Suspending(), !inUse(n) && len(n.VMs()) > 0, v.Leaving():
		return leaving
	case !n.History().UnusableSince.IsZero():
		return barred
	}
	return ready
}

func (p *Purse) sortByReadiness(nodes []*fleet.Node) {
	if slices.ContainsFunc(nodes, func(n *fleet.Node) bool { return p.readinessOf(n) != ready }) {
		slices.SortStableFunc(nodes, func(a, b *fleet.Node) int { return cmp.Compare(p.readinessOf(a), p.readinessOf(b)) })
	}
}
