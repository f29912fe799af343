package order

import (
	"cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/upkeep"
)

// unitsOf returns the nodes of an order that share an instance group: each slice, or all.
func unitsOf(nodes []*fleet.Node) [][]*fleet.Node {
	if !nodes[0].Sliced() {
		return [][]*fleet.Node{nodes}
	}
	return fleet.GroupBy(nodes, func(n *fleet.Node) int { return n.Index / n.Set.SliceSize })
}

// stray is an instance group that may yet make VMs for an order's nodes.
type stray struct {
	*upkeep.MIG
	serves string // the first node of the unit that it waits for, if it waits for just that
}

func (b *Book) straysOf(nodes []*fleet.Node) (strays []stray) {
	set, seen := nodes[0].Set, map[*upkeep.MIG]bool{}
	ladder := b.catalog.Ladder(set.Name)
	for _, unit := range unitsOf(nodes) {
		for _, n := range unit {
			for _, g := range b.upkeep.Strays(n.Name) {
				if seen[g] {
					continue
				}
				s := stray{MIG: g}
				if !g.Leaving() && g.Project == set.Project && g.Name.Whole() == n.Sliced() && g.Rung < len(ladder) && ladder[g.Rung].UsesMIGs(set) &&
					hostlist.Sorted(g.Names) == hostlist.Sorted(fleet.Names(unit)) {
					s.serves = unit[0].Name
				}
				strays, seen[g] = append(strays, s), true
			}
		}
	}
	return strays
}

// assignMIGs gives a route its instance groups, if it needs any. A stray that waits
// where the route leads keeps its place in the queue. Any other must be gone before
// the order is ready, or a node could get two VMs.
func (b *Book) assignMIGs(r *route, nodes []*fleet.Node, strays []stray) (ready bool) {
	set, taken := nodes[0].Set, map[string]gce.MIGName{}
	for _, s := range strays {
		if s.serves != "" && taken[s.serves] == "" && s.Rung == r.Rung && s.Zone == r.Zones[0] {
			taken[s.serves] = s.Name
		} else {
			b.upkeep.Doom(s.MIG)
		}
	}
	if ready = len(taken) == len(strays); !ready || !b.catalog.Ladder(set.Name)[r.Rung].UsesMIGs(set) {
		return ready
	}
	r.Zones = r.Zones[:1]
	for _, unit := range unitsOf(nodes) {
		name := cmp.Or(taken[unit[0].Name], gce.NewMIGName(b.newID(), set.SliceSize > 1))
		m := gce.MIG{Name: name, Project: set.Project, Zone: r.Zones[0], Cluster: b.fleet.Config.Cluster, Nodeset: set.Name, Rung: r.Rung, Names: fleet.Names(unit)}
		b.upkeep.Follow(m)
		r.migs = append(r.migs, m)
	}
	return true
}
