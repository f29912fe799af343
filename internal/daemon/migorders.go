package daemon

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

func (r *rung) usesMIGs(set *config.Nodeset) bool { return r.offer.FlexStart || set.SliceSize > 1 }

// unitsOf returns the nodes of an order that share an instance group: each slice, or all.
func unitsOf(nodes []*node) [][]*node {
	return groupBy(nodes, func(n *node) int { return oneIf[int](n.sliced()) * (n.Index / max(1, n.Set.SliceSize)) })
}

// stray is an instance group that may yet make VMs for an order's nodes.
type stray struct {
	*mig
	serves string // the first node of the unit that it waits for, if it waits for just that
}

func (d *Daemon) straysOf(nodes []*node) (strays []stray) {
	if len(d.migs.strays) == 0 {
		return nil
	}
	set, seen := nodes[0].Set, map[*mig]bool{}
	ladder := d.catalog.ladders[set.Name]
	for _, unit := range unitsOf(nodes) {
		for _, n := range unit {
			for _, g := range d.migs.strays[n.Name] {
				if seen[g] {
					continue
				}
				s := stray{mig: g}
				if !g.doomed && !g.deleting && g.Project == set.Project && g.Name.Whole() == n.sliced() && g.Rung < len(ladder) && ladder[g.Rung].usesMIGs(set) &&
					slices.Equal(slices.Sorted(slices.Values(g.Names)), slices.Sorted(slices.Values(names(unit)))) {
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
func (d *Daemon) assignMIGs(r *route, nodes []*node, strays []stray) (ready bool) {
	set, taken := nodes[0].Set, map[string]gce.MIGName{}
	for _, s := range strays {
		if s.serves != "" && taken[s.serves] == "" && s.Rung == r.Rung && s.Zone == r.Zones[0] {
			taken[s.serves] = s.Name
		} else {
			s.doomed, d.migs.outdated = true, true
		}
	}
	if ready = len(taken) == len(strays); !ready || !d.catalog.ladders[set.Name][r.Rung].usesMIGs(set) {
		return ready
	}
	r.Zones = r.Zones[:1]
	for _, unit := range unitsOf(nodes) {
		m := gce.MIG{Name: gce.NewMIGName(d.opts.NewID(), set.SliceSize > 1), Project: set.Project, Zone: r.Zones[0], Cluster: d.cfg.Cluster, Nodeset: set.Name, Rung: r.Rung}
		m.Name = cmp.Or(taken[unit[0].Name], m.Name)
		g := d.migs.add(m)
		d.migs.stray(g, nil)
		g.followed, m.Names = true, names(unit)
		r.migs = append(r.migs, m)
	}
	return true
}

// migParts makes each of an order's MIGs a part.
func migParts(record *store.Attempt, r *rung) []gce.Part {
	parts := make([]gce.Part, len(record.MIGs))
	for i := range parts {
		parts[i] = gce.Part{Names: record.MIGs[i].Names, MIG: &record.MIGs[i], Labels: r.spec.LabelsOf(0)}
	}
	record.InParts = true
	return parts
}

func describeMIGs(all []gce.MIG) string {
	text := ", instance group " + string(all[0].Name)
	if len(all) > 1 {
		text += fmt.Sprintf(" and %d more", len(all)-1)
	}
	return text
}
