package spending

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/order"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// endless is more than any limit, and still adds up.
const endless = price.Money(math.MaxInt64 / 4)

// Purse is the hourly cost that may yet be added, shared out among the nodes that wait. It holds for one turn.
type Purse struct {
	*Limits
	known   bool        // what is being spent is
	stopped bool        // nothing is bought, however much goes
	left    price.Money // after the allotments
	ceiling price.Money // the most that jobs' own VMs could ever have
	why     string      // something must wait

	allotted map[*fleet.Node]price.Money
	refused  map[*fleet.Node]*refusal
	quotes   map[[2]string]quote // by nodeset and what has been tried
	short    *claim              // the first of a job that has been refused for want of room
	shortBy  price.Money
}

type refusal struct {
	why      string
	hopeless bool
}

// quote is what one VM adds on the first rung that can be bought, and on the cheapest.
type quote struct {
	first, least price.Money
	unpriced     *ledger.Kind // set if none can be
}

// Purse shares the money out: to login VMs, min_nodes, jobs that have begun to get VMs, other jobs, and last to spares.
func (l *Limits) Purse() *Purse {
	f, limits := l.fleet, l.fleet.Config.Cost
	p := &Purse{Limits: l, allotted: map[*fleet.Node]price.Money{}, refused: map[*fleet.Node]*refusal{}, quotes: map[[2]string]quote{}}
	outlay := l.catalog.Outlay(f.Now)
	if p.known = l.meter.Loaded() && f.Listed && f.Slurm != nil && (l.catalog.PricesAnswered() || len(outlay.Unpriced) == 0); !p.known {
		return p
	}
	limit := cmp.Or(price.Dollars(limits.MaxPerHour), endless)
	committed, unpriced := l.meter.Committed()
	p.left, p.ceiling, p.why = limit-committed, limit-outlay.Fixed, fmt.Sprintf("more VMs would exceed max_per_hour, which is %s", limit)
	if budget := price.Dollars(limits.MonthlyBudget); budget > 0 && l.meter.Month().Spent >= budget {
		p.left, p.stopped, p.why = 0, true, fmt.Sprintf("monthly_budget, which is %s, is spent until %s", budget, l.monthEnd())
	}
	p.stopFor(unpriced)
	for _, c := range p.claims(p.allowForUnseen()) {
		p.allot(c)
	}
	return p
}

// stopFor has nothing bought beside a VM of a kind that has no price, if there is one.
func (p *Purse) stopFor(unpriced *ledger.Kind) {
	if unpriced != nil && !p.stopped && p.fleet.Config.Cost.MaxPerHour > 0 {
		p.left, p.stopped, p.why = 0, true, "max_per_hour cannot be kept, since a VM runs and "+p.noPrice(unpriced.Goods)
	}
}

// allowForUnseen takes off the VMs that the meter may lack, and returns the nodes that have yet to get theirs.
func (p *Purse) allowForUnseen() (nodes []*fleet.Node) {
	f := p.fleet
	early := f.Now.Sub(f.Listening) < fleet.ListCatchesUp
	for _, n := range f.All() {
		if n.Static {
			p.ceiling -= p.quote(n, nil).least
		}
		unsure := p.mayHaveVM(n) || early && !n.HasRequest() && !n.HasFailure() && n.LastView().Active()
		switch {
		case p.meter.Awaits(n.Name):
		case n.Has(p.isUnmetered), n.Phase() == fleet.Ordered,
			unsure && !n.Has(p.isMeteredAsRunning), len(p.upkeep.Strays(n.Name)) > 0:
			p.allotted[n] = p.dearest(n)
			if p.left -= p.allotted[n]; n.Has(p.isUnmetered) {
				p.stopFor(p.unpricedKind(n))
			}
		case n.Group != nil && len(n.VMs()) == 0, n.Set != nil && n.Phase() == fleet.Wanted && !n.Has(fleet.VM.Alive),
			n.Static && !n.Has(fleet.VM.Alive) && !n.AdminHolds() && !n.Paused(),
			n.Set != nil && n.Phase() == fleet.Off && inUse(n) && !n.LastView().Up() && len(n.VMs()) == 0: // its hook is on its way
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// mayHaveVM trusts the lists in the end, since a search may never come; of a node that is on, only whole ones.
func (l *Limits) mayHaveVM(n *fleet.Node) bool {
	if !n.Evidence().MayHaveVM {
		delete(l.unsureSince, n.Name)
		return false
	}
	l.unsureSince[n.Name] = cmp.Or(l.unsureSince[n.Name], l.fleet.Now)
	return n.HasRequest() || n.Group != nil || n.LastView().Active() && !l.fleet.ListIsWhole ||
		l.fleet.Now.Sub(l.unsureSince[n.Name]) < fleet.ListCatchesUp
}

// isMeteredAsRunning is false of a stopped VM, whose disk cannot stand for one that may run unseen.
func (p *Purse) isMeteredAsRunning(vm fleet.VM) bool {
	return !vm.Status.Halted() && p.meter.Adds(vm.Ref) > 0
}

func (p *Purse) isUnmetered(vm fleet.VM) bool {
	return (vm.Ours || vm.Group != "" || vm.Standing == instance.Undecided) && !p.meter.Knows(vm.Ref)
}

func (p *Purse) dearest(n *fleet.Node) price.Money {
	if n.Group != nil {
		return p.quote(n, nil).first
	}
	return max(p.catalog.Ladder(n.Nodeset()).Dearest(), p.meter.MayCost(n.Name))
}

// unpricedKind returns one that the node's VM may be of, and that dearest has had to leave out.
func (p *Purse) unpricedKind(n *fleet.Node) *ledger.Kind {
	if n.Group != nil {
		return p.quote(n, nil).unpriced
	}
	for _, r := range p.catalog.Ladder(n.Nodeset()) {
		if _, priced := asks(r); !priced {
			return cmp.Or(r.Kind, &ledger.Kind{})
		}
	}
	return nil
}

// claim is nodes that get their VMs together, or none does.
type claim struct {
	rank  rank
	job   slurm.JobID
	nodes []*fleet.Node
}

type rank uint8

const (
	login rank = iota
	standing
	begun
	waiting
	spare
)

func (p *Purse) claims(nodes []*fleet.Node) (claims []claim) {
	byJob := map[slurm.JobID][]*fleet.Node{}
	for _, n := range nodes {
		for _, job := range n.Jobs() {
			byJob[job] = append(byJob[job], n.Hosts()...)
		}
		switch c := (claim{rank: waiting, nodes: n.Hosts()}); {
		case n.Group != nil:
			claims = append(claims, claim{rank: login, nodes: c.nodes})
		case n.Static:
			claims = append(claims, claim{rank: standing, nodes: c.nodes})
		case n.OnlySpare():
			claims = append(claims, claim{rank: spare, nodes: c.nodes})
		case len(n.Jobs()) == 0:
			claims = append(claims, c)
		}
	}
	ranks := map[slurm.JobID]rank{}
	for i := 0; len(byJob) > 0 && i < len(p.fleet.All()); i++ {
		if n := p.fleet.All()[i]; n.Phase() == fleet.Ordered || n.Phase() == fleet.Booting {
			for _, job := range n.Jobs() {
				ranks[job] = begun
			}
		}
	}
	for _, job := range slices.Sorted(maps.Keys(byJob)) {
		claims = append(claims, claim{cmp.Or(ranks[job], waiting), job, byJob[job]})
	}
	slices.SortStableFunc(claims, func(a, b claim) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), a.nodes[0].ResumedAt().Compare(b.nodes[0].ResumedAt()))
	})
	return claims
}

// allot gives a claim its first choice, else its cheapest, else nothing.
func (p *Purse) allot(c claim) {
	var sum, own quote
	quotes := map[*fleet.Node]quote{}
	for _, n := range c.nodes {
		_, served := p.allotted[n]
		if _, counted := quotes[n]; served || counted || p.meter.Awaits(n.Name) {
			continue
		}
		q := p.quote(n, n.Request().Tried)
		quotes[n], sum = q, quote{sum.first + q.first, sum.least + q.least, cmp.Or(sum.unpriced, q.unpriced)}
		if !n.Static {
			own.least += p.quote(n, nil).least
		}
	}
	r := &refusal{why: p.why}
	switch {
	case sum.unpriced != nil:
		r.why = p.noPrice(sum.unpriced.Goods)
	case p.covers(sum.least) && (c.rank != spare || len(p.refused) == 0):
		first := p.covers(sum.first)
		for n, q := range quotes {
			if p.allotted[n] = q.least; first {
				p.allotted[n] = q.first
			}
			p.left -= p.allotted[n]
			delete(p.refused, n)
		}
		return
	case c.job != 0 && own.least > max(0, p.ceiling):
		r = &refusal{fmt.Sprintf("the VMs of the nodes that Slurm has given job %s cost %s an hour, and max_per_hour leaves jobs %s", c.job, own.least, max(0, p.ceiling)), true}
	case c.job != 0 && p.short == nil:
		p.short, p.shortBy = &c, sum.least-p.left
	}
	for n := range quotes {
		p.refused[n] = cmp.Or(p.refused[n], r)
	}
}

func (p *Purse) covers(more price.Money) bool { return more <= max(0, p.left) }

// asks returns what a rung's VM needs of the purse. A reservation has paid for its own.
func asks(r *catalog.Rung) (_ price.Money, priced bool) {
	if r.Offer.Reservation != "" {
		return 0, true
	}
	return r.Adds(), r.Kind != nil && r.Kind.Rate.Known
}

func (p *Purse) quote(n *fleet.Node, tried []string) quote {
	if n.Set == nil {
		kind := cmp.Or(p.catalog.GroupKind(n.Group), &ledger.Kind{})
		if !kind.Rate.Known {
			return quote{unpriced: kind}
		}
		return quote{first: kind.Rate.Running, least: kind.Rate.Running}
	}
	key := [2]string{n.Set.Name, strings.Join(tried, " ")}
	if _, known := p.quotes[key]; !known {
		p.quotes[key] = p.quoteFrom(order.Descent{Ladder: p.catalog.Ladder(n.Set.Name), Tried: tried})
	}
	return p.quotes[key]
}

func (p *Purse) quoteFrom(d order.Descent) quote {
	choices := d.Candidates(placement.Wish{Short: func(placement.Offer, string) bool { return false }}, p.fleet.Now)
	if len(choices) == 0 && len(d.Tried) > 0 {
		return p.quoteFrom(order.Descent{Ladder: d.Ladder})
	} else if len(choices) == 0 {
		choices = []placement.Choice{{}}
	}
	var prices []price.Money
	for _, choice := range choices {
		if asked, priced := asks(d.Ladder[choice.Rung]); priced {
			prices = append(prices, asked)
		}
	}
	if len(prices) == 0 {
		return quote{unpriced: cmp.Or(d.Ladder[choices[0].Rung].Kind, &ledger.Kind{})}
	}
	return quote{first: prices[0], least: slices.Min(prices)}
}

// Allows reports whether a node may have the VM that it waits for. With no reason, it is too early to say.
func (p *Purse) Allows(n *fleet.Node) (allowed, hopeless bool, why string) {
	if r := p.refused[n]; r != nil {
		return false, r.hopeless, r.why
	}
	_, allowed = p.allotted[n]
	return allowed || !p.known && n.Set != nil && p.catalog.Ladder(n.Set.Name)[0].Offer.Reservation != "", false, ""
}

// AllowsAnother reports whether a group's VM could be replaced, if it went.
func (p *Purse) AllowsAnother(n *fleet.Node) bool {
	vm, _ := n.Current()
	q := p.quote(n, nil)
	return p.known && !p.stopped && q.unpriced == nil && q.first <= p.left+p.meter.Adds(vm.Ref)
}

// Covers reports whether some nodes may have VMs of a rung.
func (p *Purse) Covers(r *catalog.Rung, nodes []*fleet.Node) (covered bool, why string) {
	if each, priced := asks(r); !priced {
		return false, p.noPrice(cmp.Or(r.Kind, &ledger.Kind{}).Goods)
	} else if each > 0 && (!p.known || !p.covers(p.excess(each, nodes))) {
		return false, p.why
	}
	return true, ""
}

// Spend follows that, if they are ordered.
func (p *Purse) Spend(r *catalog.Rung, nodes []*fleet.Node) {
	p.left -= p.excess(r.Adds(), nodes)
}

// excess returns what some nodes' VMs cost beyond their allotments.
func (p *Purse) excess(each price.Money, nodes []*fleet.Node) (more price.Money) {
	for _, n := range nodes {
		more += each - p.allotted[n]
	}
	return more
}
