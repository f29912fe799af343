package spending

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Only the first few waiting jobs have nodes left open for them: each takes a walk of its partitions.
const mostSeekers = 10

// pool is the nodes of some partitions.
type pool struct {
	ours   []*fleet.Node // the cheapest first
	sums   []price.Money // of the first so many of those
	others int           // the site's own, which cost nothing
	why    string        // some of ours are capped, or ""
}

// Waiting takes the pending jobs that lack nodes, and returns what each job that waits for a limit is to be told.
func (l *Limits) Waiting(waiters []slurm.Waiter) map[slurm.JobID]string {
	texts := map[slurm.JobID]string{}
	l.sought, l.waiting = map[*fleet.Node]int{}, nil
	if !l.Apply() || !l.holdsBack {
		l.problems.Resolve(problem.SpendingLimit)
		return texts
	}
	p, pools, seekers := l.Purse(), map[string]*pool{}, 0
	var unbought []string
	for _, n := range l.fleet.All() {
		if r := p.refused[n]; r != nil && (n.Static || n.Group != nil) {
			unbought = append(unbought, n.Name)
		}
		for _, job := range n.Jobs() {
			if r := p.refused[n]; r != nil && texts[job] == "" {
				if texts[job] = r.why; seekers == 0 && r.lack > 0 {
					p.makeWay(r.lack, n.Set.Name, nil)
					seekers++
				}
			}
		}
	}
	for _, w := range waiters {
		key := strings.Join(w.Partitions, ",")
		if pools[key] == nil {
			pools[key] = p.poolOf(w.Partitions)
		}
		switch from := pools[key]; {
		case from.why == "":
		case p.least(w, from) > max(0, p.ceiling):
			texts[w.ID] = p.neverFits(w.ID, p.least(w, from))
		default:
			if texts[w.ID] = from.why; seekers < mostSeekers {
				p.seek(w, from, seekers == 0)
				seekers++
			}
		}
	}
	l.reportWaits(p, texts, unbought)
	l.Review(false)
	l.waiting = maps.Clone(texts)
	for job, why := range texts {
		texts[job] = string(fleet.SpendingLimit) + ": " + why
	}
	return texts
}

func (l *Limits) reportWaits(p *Purse, texts map[slurm.JobID]string, unbought []string) {
	var lines []string
	if jobs := slices.Sorted(maps.Keys(texts)); len(jobs) > 0 {
		lines = append(lines, fmt.Sprintf("jobs that wait: %d; %s", len(jobs), p.why))
	}
	if len(unbought) > 0 {
		lines = append(lines, "the VMs named are not bought: "+p.refused[l.fleet.Node(unbought[0])].why)
	}
	if len(lines) == 0 {
		l.problems.Resolve(problem.SpendingLimit)
	} else {
		l.problems.RaiseFor(problem.SpendingLimit, hostlist.Sorted(unbought), strings.Join(lines, "\n"))
	}
}

// needs returns what a node's VM takes of the ceiling.
func (p *Purse) needs(n *fleet.Node) price.Money {
	if n == nil || n.Set == nil || n.Static {
		return 0
	}
	return p.quote(n, nil).least
}

func (p *Purse) poolOf(partitions []string) *pool {
	from, seen := &pool{sums: []price.Money{0}}, map[string]bool{}
	for _, partition := range p.fleet.Slurm.Partitions {
		if !slices.Contains(partitions, partition.Name) {
			continue
		}
		names, _ := hostlist.Expand(partition.Nodes) // one that cannot be read has no node of ours
		for _, name := range names {
			switch n := p.fleet.Node(name); {
			case seen[name]:
			case n == nil || n.Set == nil:
				from.others++
			default:
				from.ours = append(from.ours, n)
			}
			seen[name] = true
		}
	}
	slices.SortStableFunc(from.ours, func(a, b *fleet.Node) int { return cmp.Compare(p.needs(a), p.needs(b)) })
	for i, n := range from.ours {
		if from.sums = append(from.sums, from.sums[i]+p.needs(n)); !n.Capped() || from.why != "" {
			continue
		}
		if from.why = p.why; p.quote(n, nil).unpriced != nil {
			from.why = p.noPrice(p.quote(n, nil).unpriced.Goods)
		}
	}
	return from
}

// least returns what a job's VMs must cost, whichever nodes Slurm gives it.
func (p *Purse) least(w slurm.Waiter, from *pool) price.Money {
	var required price.Money
	for _, name := range w.Required {
		required += p.needs(p.fleet.Node(name))
	}
	count := min(max(0, w.Nodes-from.others), len(from.ours))
	if size := from.ours[0].Set.SliceSize; size > 1 && from.ours[len(from.ours)-1].Set == from.ours[0].Set {
		count = min((count+size-1)/size*size, len(from.ours))
	}
	return max(required, from.sums[count])
}

// seek has the nodes left open that a job would take. For the first job, spares make way too.
func (p *Purse) seek(w slurm.Waiter, from *pool, first bool) {
	usable, excluded := map[*fleet.Node]bool{}, map[string]bool{}
	for _, name := range w.Excluded {
		excluded[name] = true
	}
	var nodes []*fleet.Node
	for _, name := range w.Required {
		nodes = append(nodes, p.fleet.Node(name))
	}
	lack, needy := -p.left, ""
	for _, n := range slices.Concat(nodes, slices.DeleteFunc(slices.Clone(from.ours), func(n *fleet.Node) bool { return !n.IsSpare() }), from.ours) {
		if n == nil || n.Set == nil || usable[n] || excluded[n.Name] || n.LastView().Busy() || n.AdminHolds() || len(usable) >= max(w.Nodes, len(w.Required)) {
			continue
		}
		if usable[n] = true; !inUse(n) {
			lack, needy = lack+p.needs(n), n.Set.Name
			if _, sought := p.sought[n.Hosts()[0]]; !sought {
				p.sought[n.Hosts()[0]] = len(p.sought)
			}
		}
	}
	if first && needy != "" && lack > 0 {
		p.makeWay(lack, needy, usable)
	}
}

// makeWay gives up spares that a job has no use for, if they hold what it lacks.
func (p *Purse) makeWay(lack price.Money, needy string, usable map[*fleet.Node]bool) {
	var spares []*fleet.Node
	for _, n := range p.fleet.All() {
		if vm, could := n.CouldYield(); could && lack > 0 && !usable[n] && p.meter.Adds(vm.Ref) > 0 {
			spares, lack = append(spares, n), lack-p.meter.Adds(vm.Ref)
		}
	}
	for i := 0; lack <= 0 && !p.stopped && i < len(spares); i++ {
		spares[i].Yield(fleet.SpendingLimit, needy)
	}
}
