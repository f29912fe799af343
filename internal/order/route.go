package order

import (
	"cmp"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/timelimit"
)

// route is how an order gets its VMs.
type route struct {
	placement.Choice
	migs   []gce.MIG     // none unless it goes through instance groups
	runFor time.Duration // 0 unless it queues
}

// route takes the first candidate whose VMs would outlast the jobs. Without a
// route the group is split, or its nodes have been failed or are to wait.
func (b *Book) route(group placement.Group, nodes []*fleet.Node, shared wave) (_ *route, smaller []placement.Group) {
	set, strays, now := nodes[0].Set, b.straysOf(nodes), b.fleet.Now
	ladder, independent := b.catalog.Ladder(set.Name), group.Job == 0 && len(nodes) > 1 && !nodes[0].Sliced()
	var (
		longest slurm.TimedJob
		left    time.Duration
		tooDear string
	)
	for _, choice := range b.candidates(group, nodes, strays, shared.zones) {
		if shared.purse != nil {
			if covered, why := shared.purse.Covers(ladder[choice.Rung], nodes); !covered {
				tooDear = why
				continue
			}
		}
		r, queues := &route{Choice: choice}, ladder[choice.Rung].Offer.FlexStart
		if independent && (queues || len(strays) > 0) {
			if parts := apart(group, nodes); len(parts) > 1 {
				return nil, parts // a queue gives all or nothing
			}
		}
		if run, limited := ladder[choice.Rung].LongestRun(set, now); limited {
			if !b.limitsKnown(nodes) {
				return nil, nil
			}
			if longest, left = b.longestJob(nodes, run), run; !timelimit.Fits(longest.Limit, run) {
				if parts := b.byLongestJob(group, nodes, run); independent && len(parts) > 1 {
					return nil, parts
				}
				for _, n := range nodes {
					next, _ := b.descentOf(n).PassOver(choice.Rung)
					n.RuleOut(next.Tried)
				}
				continue
			}
		}
		if !b.assignMIGs(r, nodes, strays) {
			return nil, nil
		}
		if queues {
			r.runFor = timelimit.RunFor(set, longest.Limit, len(r.migs) > 1)
		}
		return r, nil
	}
	if tooDear != "" {
		return nil, awaitMoney(group, nodes, independent, tooDear)
	}
	// Slurm is told of a reservation's end, and so keeps the job waiting unless there is a queue.
	hopeless := set.Queues() && !slices.ContainsFunc(ladder, func(r *catalog.Rung) bool {
		run, _ := r.LongestRun(set, now)
		return timelimit.Fits(longest.Limit, run)
	})
	for _, n := range nodes {
		refuseJob(n, longest, left, hopeless)
	}
	return nil, nil
}

// awaitMoney returns the halves of a group that may fit in part, or else has its nodes wait.
func awaitMoney(group placement.Group, nodes []*fleet.Node, independent bool, why string) (halves []placement.Group) {
	if independent {
		for names := range slices.Chunk(group.Nodes, (len(nodes)+1)/2) {
			halves = append(halves, placement.Group{Nodeset: group.Nodeset, Nodes: names})
		}
		return halves
	}
	for _, n := range nodes {
		n.HeldUp(&gce.Error{Class: gce.Class(fleet.SpendingLimit), Message: why})
	}
	return nil
}

// apart gives each node an order of its own, but for those that stay on and are to lie close to each other.
func apart(group placement.Group, nodes []*fleet.Node) (parts []placement.Group) {
	for _, alike := range fleet.GroupBy(nodes, func(n *fleet.Node) string {
		if staysTogether(n) {
			return ""
		}
		return n.Name
	}) {
		parts = append(parts, placement.Group{Nodeset: group.Nodeset, Nodes: fleet.Names(alike)})
	}
	return parts
}

func staysTogether(n *fleet.Node) bool {
	return n.Static && n.Set.Queues() && n.Set.Placement != nil && n.Set.SliceSize == 0
}

// descentOf returns the way that some nodes of a nodeset have come together.
func (b *Book) descentOf(nodes ...*fleet.Node) Descent {
	d := Descent{Ladder: b.catalog.Ladder(nodes[0].Set.Name)}
	for _, n := range nodes {
		for _, mark := range n.Request().Tried {
			if !slices.Contains(d.Tried, mark) {
				d.Tried = append(d.Tried, mark)
			}
		}
	}
	return d
}

// wishFor says where a call for so many nodes would best go. job is set if it is all or nothing.
func (b *Book) wishFor(set *config.Nodeset, job slurm.JobID, size int, zones jobZones) placement.Wish {
	f := b.fleet
	wish := placement.Wish{Short: func(offer placement.Offer, zone string) bool {
		return b.shortages.Short(offer, zone, size, f.Now) || f.Unreadable[gce.Zone{Project: offer.Project, Name: zone}]
	}, Zonal: b.zonal}
	if job == 0 {
		size = 1
		return wish
	}
	wish.Pinned = cmp.Or(f.Job(job).Zone, placement.Agreed(zones[share{set.Name, job}]))
	wish.Preferred = placement.Agreed(zones[share{job: job}]) // another nodeset's part has gone ahead, and may yet move
	return wish
}

// candidates lists where an order may go. The list is never empty.
func (b *Book) candidates(group placement.Group, nodes []*fleet.Node, strays []stray, zones jobZones) []placement.Choice {
	set, descent := nodes[0].Set, b.descentOf(nodes...)
	wish := b.wishFor(set, group.Job, len(nodes), zones)
	wish.Preferred = cmp.Or(wish.Preferred, b.neighboursZone(nodes[0]), b.sparesZone(nodes[0]))
	// Several calls can share a zone only if we choose it, and a policy has one zone.
	wish.OneZone = group.Spans || len(nodes) > gce.MaxBulk && group.Job != 0 || len(set.StaticIPs) > 0 ||
		set.Placement != nil && (group.Job != 0 || !set.Placement.PerJob()) ||
		slices.ContainsFunc(descent.Ladder, func(r *catalog.Rung) bool { return r.Spec != nil && r.Spec.Blueprint.PerVM() })
	for _, s := range strays {
		if s.serves != "" {
			wish.Begun = append(wish.Begun, placement.Choice{Rung: s.Rung, Zones: []string{s.Zone}})
		}
	}
	if unsent := b.unsent[group.Unsent]; unsent != nil && unsent.Project == set.Project && (len(unsent.Zones) == 1 || !wish.OneZone) {
		wish.Begun = append(wish.Begun, placement.Choice{Rung: unsent.Rung, Zones: unsent.Zones})
	}
	// The nodes may have been regrouped or pinned since they last failed, or a reservation's window
	// may have closed. One more call says what is wrong, and its failure leaves nothing to try.
	for _, d := range []Descent{descent, {Ladder: descent.Ladder}} {
		if list := d.Candidates(wish, b.fleet.Now); len(list) > 0 {
			return list
		}
	}
	return []placement.Choice{{Zones: descent.Ladder[0].Zones[:1]}}
}
