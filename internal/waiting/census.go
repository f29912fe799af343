package waiting

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/upkeep"
)

// Census has the partitions' nodes by what keeps jobs from them, so that a long queue costs no walk of the nodes for each job.
// It holds for one turn.
type Census struct {
	board      *Board
	bars       map[string]*upkeep.Bar // by node, the one that begins first
	partitions map[scope]*partition
}

type partition struct {
	lots  []*lot
	lotOf map[string]*lot // by node
}

// lot is some nodes of a nodeset that are alike.
type lot struct {
	kind
	first *fleet.Node
	count int
}

type kind struct {
	set         *config.Nodeset
	bar         *upkeep.Bar
	busy, aside bool
}

// setAside reports whether a DOWN or DRAIN of ours keeps jobs from a node, other than for the moment of a failure.
func setAside(n *fleet.Node) bool {
	v := n.LastView()
	return n.Set != nil && v.SetAside() != "" && v.ByUs() && len(n.VMs()) > 0 && !n.HasFailure() && !n.Suspending()
}

// scope is where a job may run: in a partition, and perhaps only in a reservation of the site's.
type scope struct{ partition, reservation string }

// Census begins one.
func (b *Board) Census() *Census {
	c, bars := &Census{board: b, bars: map[string]*upkeep.Bar{}, partitions: map[scope]*partition{}}, b.upkeep.Bars()
	for i := range bars {
		for _, name := range bars[i].Nodes {
			if other := c.bars[name]; other == nil || bars[i].Start.Before(other.Start) || bars[i].Reason == fleet.Paused {
				c.bars[name] = &bars[i]
			}
		}
	}
	return c
}

// Why returns what keeps a pending job from nodes, if that is our doing.
func (c *Census) Why(job slurm.JobID, w slurm.Waiter) Wait { return c.board.orLimit(job, c.barred(w)) }

func (c *Census) barred(w slurm.Waiter) Wait {
	for _, need := range w.Needs {
		if wait := c.lacks(need); wait.Reason != "" {
			return wait
		}
	}
	return Wait{}
}

// lacks blames a bar if the job is short of free nodes, and could use some that it covers. It blames
// nodes that are set aside only if the job cannot do without them, since a few of those are usual.
func (c *Census) lacks(need slurm.Need) Wait {
	f := c.board.fleet
	keeps := func(bar *upkeep.Bar) bool { return bar != nil && bar.Start.Before(f.Now.Add(need.Limit)) }
	for _, name := range need.Required {
		if n := f.Node(name); n != nil && keeps(c.bars[name]) {
			return wordsFor(f, c.bars[name], n)
		} else if n != nil && setAside(n) {
			return wordsForAside(n)
		}
	}
	var barred, aside *lot
	free, busy := len(need.Required), 0
	for _, name := range need.Partitions {
		p := c.partition(scope{name, need.Reservation})
		excluded := map[*lot]int{}
		for _, node := range need.Excluded {
			excluded[p.lotOf[node]]++
		}
		for _, l := range p.lots {
			switch count := l.count - excluded[l]; {
			case count <= 0 || !fits(f, l.first, need):
			case keeps(l.bar) && (!l.busy || !l.bar.Start.After(f.Now)):
				if barred == nil || l.count > barred.count {
					barred = l
				}
			case l.aside:
				aside = l
			case l.busy:
				busy += count
			default:
				free += count
			}
		}
	}
	switch {
	case barred != nil && free < need.Nodes:
		return wordsFor(f, barred.bar, barred.first)
	case aside != nil && free+busy < need.Nodes:
		return wordsForAside(aside.first)
	}
	return Wait{}
}

func fits(f *fleet.Fleet, n *fleet.Node, need slurm.Need) bool {
	size := n.Seen().Size
	featured := len(need.Features) == 0 || slices.ContainsFunc(need.Features, func(feature string) bool { return slices.Contains(n.Set.Features, feature) })
	return featured && size.CPUs >= need.Each.CPUs && size.GPUs >= need.Each.GPUs && (!f.Slurm.SchedulesMemory || size.Memory >= need.Each.Memory)
}

// partition counts a node that there is no money for as busy, since the limits have their own words.
func (c *Census) partition(in scope) *partition {
	f := c.board.fleet
	if p := c.partitions[in]; p != nil {
		return p
	}
	p, byKind := &partition{lotOf: map[string]*lot{}}, map[kind]*lot{}
	if c.partitions[in] = p; f.Slurm == nil {
		return p
	}
	var nodes []string
	if i := slices.IndexFunc(f.Slurm.Partitions, func(p slurm.Partition) bool { return p.Name == in.partition }); i >= 0 {
		nodes, _ = hostlist.Expand(f.Slurm.Partitions[i].Nodes) // one that cannot be read has no node of ours
	}
	for _, node := range nodes {
		n := f.Node(node)
		if n == nil || n.Set == nil || n.AdminHolds() || in.reservation != "" && !c.board.reserved[in.reservation][node] {
			continue
		}
		k := kind{set: n.Set, bar: c.bars[node], busy: n.LastView().Busy() || n.Capped(), aside: setAside(n)}
		if byKind[k] == nil {
			byKind[k] = &lot{kind: k, first: n}
			p.lots = append(p.lots, byKind[k])
		}
		p.lotOf[node] = byKind[k]
		byKind[k].count++
	}
	return p
}
