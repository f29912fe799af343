package spending

import (
	"cmp"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Slurm looks at every job within a minute or so. One that then has not taken its nodes wants something that we cannot see.
const startPatience, longestPassOver = 2 * time.Minute, time.Hour

// wish is the nodes that a waiting job would most likely take.
type wish struct {
	job   slurm.JobID
	nodes []*fleet.Node
	// spare counts the others that could serve in place of those, once their jobs have ended.
	spare int
}

// offers are those that a job has had.
type offers struct {
	openSince  time.Time // all its nodes have been
	refusals   int
	passedOver time.Time // until then, other jobs come first
	nodes      map[*fleet.Node]bool
	sets       map[*config.Nodeset]int
}

// note follows a wish for as long as it has stood, and rules its nodes out if the job has left them.
func (o *offers) note(w *wish, now time.Time) {
	if slices.ContainsFunc(w.nodes, (*fleet.Node).Capped) || !slices.ContainsFunc(w.nodes, func(n *fleet.Node) bool { return !n.LastView().Busy() }) {
		o.openSince = time.Time{}
	} else if o.openSince = cmp.Or(o.openSince, now); now.Sub(o.openSince) >= startPatience {
		o.openSince, o.passedOver, o.refusals = time.Time{}, now.Add(min(startPatience<<min(o.refusals, 10), longestPassOver)), o.refusals+1
		for _, n := range w.nodes {
			o.nodes[n] = true
			o.sets[n.Set] = o.refusals
		}
	}
}

// picker finds the jobs' nodes, and gives none to two of them.
type picker struct {
	pools
	taken map[*fleet.Node]bool
}

func (p picker) wishOf(w slurm.Waiter, had *offers) *wish {
	found := &wish{job: w.ID}
	for _, need := range w.Needs {
		p.pick(need, had, found)
	}
	return found
}

func (p picker) pick(need slurm.Need, had *offers, into *wish) {
	excluded := make(map[string]bool, len(need.Excluded))
	for _, name := range need.Excluded {
		excluded[name] = true
	}
	nodes, total := need.Nodes, need.Total
	take := func(n *fleet.Node) {
		p.taken[n], into.nodes = true, append(into.nodes, n)
		nodes, total.CPUs, total.GPUs = nodes-1, total.CPUs-n.Seen().Size.CPUs, total.GPUs-n.Seen().Size.GPUs
	}
	for _, name := range need.Required {
		if n := p.fleet.Node(name); n == nil || n.Set == nil {
			nodes--
		} else {
			take(n)
		}
	}
	shelves := slices.DeleteFunc(p.fitting(need), func(s *shelf) bool { return s.quote.unpriced != nil })
	slices.SortStableFunc(shelves, func(a, b *shelf) int {
		return cmp.Or(cmp.Compare(had.sets[a.set], had.sets[b.set]), cmp.Compare(a.lacksFeatures(need), b.lacksFeatures(need)))
	})
	serves := func(n *fleet.Node) bool {
		return !p.taken[n] && !excluded[n.Name] && !had.nodes[n] && p.readinessOf(n) != barred && (need.Reservation == "" || slices.Contains(p.reserved[n.Name], need.Reservation))
	}
	// Nodes that are up cost nothing more, but those that are busy may stay so for long.
	for _, kind := range []func(*shelf) []*fleet.Node{func(s *shelf) []*fleet.Node { return s.idle }, func(s *shelf) []*fleet.Node { return s.off }} {
		for _, s := range shelves {
			if list := kind(s); s.lacksFeatures(need) <= shelves[0].lacksFeatures(need) || len(list) > 0 && !inUse(list[0]) {
				for i := 0; i < len(list) && (nodes > 0 || total.CPUs > 0 || total.GPUs > 0 && s.size.GPUs > 0); i++ {
					if serves(list[i]) {
						take(list[i])
					}
				}
			}
		}
	}
	if len(need.Required) >= need.Nodes {
		return
	}
	into.spare += p.of(need).others - max(0, nodes)
	for _, s := range shelves {
		if s.lacksFeatures(need) <= shelves[0].lacksFeatures(need) {
			into.spare += len(s.busy)
		}
	}
}

// makeWay returns the nodes that are to go for a job's sake, and false if all that could would not be enough. Those that are
// leaving anyway count first, and then the idle ones. Busy ones take no further job, unless the job could have others that are busy.
func (t *till) makeWay(w *wish, lack price.Money) (going []*fleet.Node, enough bool) {
	wanted, unbought := map[*fleet.Node]bool{}, 0
	for _, n := range w.nodes {
		if wanted[n.Hosts()[0]] = true; t.needsVM(n) {
			unbought++
		}
	}
	var holders [4][]*fleet.Node
	for _, n := range t.fleet.All() {
		vm, exists := n.Primary()
		busy := n.LastView().Busy() || len(n.Jobs()) > 0
		if rank := slices.Index([]bool{!inUse(n), !busy, n.Vacates(), true}, true); n.Set != nil && (exists && vm.Deletable() || t.meter.Awaits(n.Name)) && (rank == 0 || !n.Static && !wanted[n.Hosts()[0]]) {
			holders[rank] = append(holders[rank], n)
		}
	}
	for rank, nodes := range holders {
		for i := 0; i < len(nodes) && lack > 0; i++ {
			vm, _ := nodes[i].Primary()
			frees := cmp.Or(t.meter.Adds(vm.Ref), t.meter.MayCost(nodes[i].Name))
			if lack -= frees; frees > 0 && (rank == 1 || rank > 1 && w.spare < unbought) {
				going = append(going, nodes[i].Hosts()...)
			}
		}
	}
	return going, lack <= 0
}
