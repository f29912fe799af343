package daemon

import (
	"cmp"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// route is how an order gets its VMs.
type route struct {
	placement.Choice
	migs   []gce.MIG     // none unless it goes through instance groups
	runFor time.Duration // 0 unless it queues
}

// routeOrder takes the first candidate whose VMs would outlast the jobs. Without a
// route the group is split, or its nodes have been failed or are to wait.
func (d *Daemon) routeOrder(group placement.Group, nodes []*node, zones jobZones) (_ *route, smaller []placement.Group) {
	set, strays, now := nodes[0].Set, d.straysOf(nodes), time.Now()
	ladder, independent := d.catalog.ladders[set.Name], group.Job == 0 && len(nodes) > 1 && !nodes[0].sliced()
	var (
		longest slurm.TimedJob
		left    time.Duration
	)
	for _, choice := range d.candidates(group, nodes, strays, zones) {
		r, queues := &route{Choice: choice}, ladder[choice.Rung].offer.FlexStart
		if independent && (queues || len(strays) > 0) {
			return nil, group.Singly() // a queue gives all or nothing
		}
		if run, limited := ladder[choice.Rung].longestRun(set, now); limited {
			if !d.limitsKnown(nodes) {
				return nil, nil
			}
			if longest, left = d.longestJob(nodes, run), run; !reconcile.Fits(longest.Limit, run) {
				if parts := d.byLongestJob(group, nodes, run); independent && len(parts) > 1 {
					return nil, parts
				}
				d.passOver(nodes, choice.Rung)
				continue
			}
		}
		if queues {
			r.runFor = reconcile.RunFor(set, longest.Limit)
		}
		if !d.assignMIGs(r, nodes, strays) {
			return nil, nil
		}
		return r, nil
	}
	// Slurm is told of a reservation's end, and so keeps the job waiting unless there is a queue.
	hopeless := set.Queues() && !slices.ContainsFunc(ladder, func(r *rung) bool {
		run, _ := r.longestRun(set, now)
		return reconcile.Fits(longest.Limit, run)
	})
	for _, n := range nodes {
		d.refuseJob(n, longest, left, hopeless)
	}
	return nil, nil
}

// byLongestJob splits a group, so that one job's limit decides nothing for the nodes of others.
func (d *Daemon) byLongestJob(group placement.Group, nodes []*node, run time.Duration) (parts []placement.Group) {
	for _, alike := range groupBy(nodes, func(n *node) slurm.JobID {
		if job := d.longestJob([]*node{n}, run); !reconcile.Fits(job.Limit, run) {
			return job.ID
		}
		return 0
	}) {
		parts = append(parts, placement.Group{Nodeset: group.Nodeset, Nodes: names(alike)})
	}
	return parts
}

// candidates lists where an order may go. The list is never empty.
func (d *Daemon) candidates(group placement.Group, nodes []*node, strays []stray, zones jobZones) []placement.Choice {
	set := nodes[0].Set
	ladder, wish := d.catalog.ladders[set.Name], d.wishFor(nodes, group.Job, zones)
	wish.Preferred = cmp.Or(wish.Preferred, d.neighboursZone(nodes[0]))
	// Several calls can share a zone only if we choose it, and a policy has one zone.
	wish.OneZone = group.Spans || len(nodes) > gce.MaxBulk && group.Job != 0 || len(set.StaticIPs) > 0 ||
		set.Placement != nil && (group.Job != 0 || !set.Placement.PerJob()) ||
		slices.ContainsFunc(ladder, func(r *rung) bool { return r.spec != nil && r.spec.Blueprint.PerVM() })
	for _, s := range strays {
		if s.serves != "" {
			wish.Begun = append(wish.Begun, placement.Choice{Rung: s.Rung, Zones: []string{s.Zone}})
		}
	}
	if unsent := d.unsent[group.Unsent]; unsent != nil && unsent.Project == set.Project && (len(unsent.Zones) == 1 || !wish.OneZone) {
		wish.Begun = append(wish.Begun, placement.Choice{Rung: unsent.Rung, Zones: unsent.Zones})
	}
	if list := placement.Candidates(wish); len(list) > 0 {
		return list
	}
	// The nodes have been regrouped or pinned since, or a reservation's window
	// has closed. The cloud's answer will say what is wrong.
	wish.Tried = nil
	if list := placement.Candidates(wish); len(list) > 0 {
		return list
	}
	return []placement.Choice{{Zones: ladder[0].zones[:1]}}
}

// passOver rules out a rung whose VMs would expire under a job.
func (d *Daemon) passOver(nodes []*node, rung int) {
	for _, zone := range d.catalog.ladders[nodes[0].Set.Name][rung].zones {
		for _, n := range nodes {
			if mark := placement.Mark(rung, zone); !slices.Contains(n.Request.Tried, mark) {
				n.Request.Tried = append(slices.Clip(n.Request.Tried), mark)
			}
		}
	}
}
