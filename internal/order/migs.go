package order

import (
	"cmp"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/upkeep"
)

// unitsOf returns the nodes of an order that share an instance group: each slice, or as many as a group takes.
func unitsOf(nodes []*fleet.Node, rung *catalog.Rung) [][]*fleet.Node {
	if !nodes[0].Sliced() {
		return slices.Collect(slices.Chunk(nodes, rung.Spec.Blueprint.MIGSize()))
	}
	return fleet.GroupBy(nodes, func(n *fleet.Node) int { return n.Index / n.Set.SliceSize })
}

// stray is an instance group that may yet make VMs for an order's nodes.
type stray struct {
	*upkeep.MIG
	serves string // the first node of the unit that it waits for, if it waits for just that
}

func (b *Book) straysOf(nodes []*fleet.Node) (strays []stray) {
	seen := map[*upkeep.MIG]bool{}
	for _, n := range nodes {
		for _, g := range b.upkeep.Strays(n.Name) {
			if !seen[g] {
				strays, seen[g] = append(strays, stray{g, b.servedBy(g, nodes)}), true
			}
		}
	}
	return strays
}

func (b *Book) servedBy(g *upkeep.MIG, nodes []*fleet.Node) (first string) {
	set := nodes[0].Set
	ladder := b.catalog.Ladder(set.Name)
	if g.Leaving() || g.Project != set.Project || g.Name.Whole() != nodes[0].Sliced() || g.Rung >= len(ladder) || ladder[g.Rung].Spec == nil || !ladder[g.Rung].UsesMIGs(set) {
		return ""
	}
	for _, unit := range unitsOf(nodes, ladder[g.Rung]) {
		if slices.Contains(g.Names, unit[0].Name) && hostlist.Sorted(g.Names) == hostlist.Sorted(fleet.Names(unit)) {
			return unit[0].Name
		}
	}
	return ""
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
	for _, unit := range unitsOf(nodes, b.catalog.Ladder(set.Name)[r.Rung]) {
		name := cmp.Or(taken[unit[0].Name], gce.NewMIGName(b.newID(), set.SliceSize > 1))
		m := gce.MIG{Name: name, Project: set.Project, Zone: r.Zones[0], Cluster: b.fleet.Config.Cluster, Nodeset: set.Name, Rung: r.Rung, Names: fleet.Names(unit)}
		b.upkeep.Follow(m)
		r.migs = append(r.migs, m)
	}
	return true
}
