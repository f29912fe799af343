package daemon

import (
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// route is how an order gets its VMs.
type route struct {
	placement.Choice
	migs   []gce.MIG     // none unless it goes through instance groups
	runFor time.Duration // 0 unless it queues
}

func (r *rung) usesMIGs(set *config.Nodeset) bool { return r.offer.FlexStart || set.SliceSize > 1 }

// routeOrder completes a choice. Without a route, the nodes have been dealt with
// otherwise, or are to wait.
func (d *Daemon) routeOrder(group placement.Group, nodes []*node, choice placement.Choice, shared wave) (_ route, found bool) {
	set, r := nodes[0].Set, route{Choice: choice}
	if !set.UsesMIGs() && len(d.migs.strays) == 0 {
		return r, true
	}
	ladder, strays := d.catalog.ladders[set.Name], d.straysOf(nodes)
	if group.Job == 0 && len(nodes) > 1 && !nodes[0].sliced() && (len(strays) > 0 || ladder[choice.Rung].offer.FlexStart) {
		// A queue gives all or nothing, and these nodes do not need each other.
		for _, n := range nodes {
			d.create(placement.Group{Nodeset: set.Name, Nodes: []string{n.Name}}, shared)
		}
		return r, false
	}
	units := groupBy(nodes, func(n *node) int { return oneIf[int](n.sliced()) * (n.Index / max(1, set.SliceSize)) })
	taken, ready := d.takeStrays(strays, units, &r.Choice)
	chosen := ladder[r.Rung]
	if !ready || !chosen.usesMIGs(set) {
		return r, ready
	}
	if chosen.offer.FlexStart {
		if r.runFor, ready = d.runFor(nodes, group, r.Rung, shared); !ready {
			return r, false
		}
	}
	r.Zones = r.Zones[:1]
	for _, unit := range units {
		m := gce.MIG{Name: gce.NewMIGName(set.SliceSize > 1), Project: set.Project, Zone: r.Zones[0], Cluster: d.cfg.Cluster, Nodeset: set.Name, Rung: r.Rung}
		if stray := taken[unit[0].Name]; stray != nil {
			m.Name = stray.Name
		}
		g := d.migs.add(m)
		d.migs.stray(g, nil)
		g.followed, m.Names = true, names(unit)
		r.migs = append(r.migs, m)
	}
	return r, true
}

func (d *Daemon) straysOf(nodes []*node) (strays []*mig) {
	seen := map[*mig]bool{}
	for _, n := range nodes {
		for _, g := range d.migs.strays[n.Name] {
			if !seen[g] {
				strays, seen[g] = append(strays, g), true
			}
		}
	}
	return strays
}

// takeStrays returns, by first node, the strays that wait for just these units,
// and moves the choice to where they wait: they have their place in the queue.
// Any other must be gone before the order leaves, or a node could get two VMs.
func (d *Daemon) takeStrays(strays []*mig, units [][]*node, choice *placement.Choice) (taken map[string]*mig, ready bool) {
	set, now := units[0][0].Set, time.Now()
	ladder, unitOf := d.catalog.ladders[set.Name], map[string][]*node{}
	for _, unit := range units {
		for _, n := range unit {
			unitOf[n.Name] = unit
		}
	}
	taken, ready = map[string]*mig{}, true
	for _, g := range strays {
		unit := unitOf[g.Names[0]]
		fits := len(unit) > 0 && taken[unit[0].Name] == nil && !g.doomed && !g.deleting &&
			slices.Equal(slices.Sorted(slices.Values(g.Names)), slices.Sorted(slices.Values(names(unit)))) &&
			g.Project == set.Project && g.Name.Whole() == unit[0].sliced() &&
			g.Rung < len(ladder) && ladder[g.Rung].usesMIGs(set) && slices.Contains(ladder[g.Rung].usableZones(now), g.Zone) &&
			(len(taken) == 0 || g.Rung == choice.Rung && g.Zone == choice.Zones[0])
		if fits {
			taken[unit[0].Name], *choice = g, placement.Choice{Rung: g.Rung, Zones: []string{g.Zone}}
		} else {
			g.doomed, d.migs.outdated, ready = true, true, false
		}
	}
	return taken, ready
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
