package daemon

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// wishFor says where the next call for some nodes of a nodeset may go. job is
// set if it is all or nothing.
func (d *Daemon) wishFor(nodes []*node, job slurm.JobID, zones jobZones) placement.Wish {
	set, now, size := nodes[0].Set, time.Now(), 1
	if job != 0 {
		size = len(nodes)
	}
	wish := placement.Wish{
		Together: job != 0,
		Short: func(offer placement.Offer, zone string) bool {
			return d.shortages.Short(offer, zone, size, now) || d.syncs.unreadable[gce.Zone{Project: offer.Project, Name: zone}]
		},
	}
	for _, r := range d.catalog.ladders[set.Name] {
		wish.Rungs = append(wish.Rungs, placement.Rung{Offer: r.offer, Zones: r.usableZones(now)})
	}
	for _, n := range nodes {
		for _, mark := range n.Request.Tried {
			if !slices.Contains(wish.Tried, mark) {
				wish.Tried = append(wish.Tried, mark)
			}
		}
	}
	if job != 0 {
		wish.Pinned = cmp.Or(d.jobs[job].zone, placement.Agreed(zones[share{set.Name, job}]))
		// Another nodeset's part of the job has gone ahead, and may yet move.
		wish.Preferred = placement.Agreed(zones[share{job: job}])
	}
	return wish
}

// climb notes what a node's failed call rules out, and reports whether anything
// is left to try. A requeue costs a batch job minutes, and kills an srun.
func (d *Daemon) climb(n *node, a *attempt, e *gce.Error, zones jobZones) bool {
	ladder := d.catalog.ladders[n.nodeset()]
	if n.Set == nil || a.Rung >= len(ladder) || isPolicyQuota(e) {
		return false
	}
	failed, size := ladder[a.Rung], 1
	if a.Together {
		size = len(a.Names)
	}
	var marks []string
	ruleOut := func(rung int, zones []string, remember bool) {
		for _, zone := range zones {
			if marks = append(marks, placement.Mark(rung, zone)); remember {
				d.shortages.Note(ladder[rung].offer, zone, size, time.Now())
			}
		}
	}
	switch {
	case e.Class == gce.Stockout:
		where := slices.DeleteFunc(slices.Clone(a.Zones), func(zone string) bool { return len(a.Zones) > 1 && !slices.Contains(e.Zones, zone) })
		if len(where) == 0 && !a.Together {
			where = a.Zones
		}
		ruleOut(a.Rung, where, true)
		ruleOut(a.Rung, []string{placement.AnyZone}, false)
	case e.Class == gce.Reservation, e.Class == gce.Quota, e.Class == gce.IPExhausted:
		for i, r := range ladder {
			if i == a.Rung || !r.cures(e, failed) {
				ruleOut(i, r.zones, i == a.Rung)
			}
		}
	case a.Rung > 0 && (e.Class == gce.Invalid || e.Class == gce.NotFound || e.Class == gce.Denied):
		// A broken fallback must not hide the next. A broken first choice must not be hidden.
		ruleOut(a.Rung, failed.zones, false)
	default:
		return false
	}
	n.Request.Tried = slices.Concat(n.Request.Tried, marks)
	_, left := placement.Choose(d.wishFor([]*node{n}, a.Job, zones))
	return left
}

// cures reports whether a rung could succeed where another met an error.
func (r *rung) cures(e *gce.Error, failed *rung) bool {
	switch {
	case r.spec == nil || failed.spec == nil:
		return false
	case e.Class == gce.Reservation:
		return true
	case e.Class == gce.IPExhausted:
		return r.spec.Blueprint.Interfaces()[0] != failed.spec.Blueprint.Interfaces()[0]
	case r.offer.Spot != failed.offer.Spot || r.offer.Reservation != failed.offer.Reservation:
		return true // Spot VMs have quotas of their own, and reserved ones are already counted
	case e.Quota == nil:
		return r.offer != failed.offer
	}
	needs, known := r.demand(e.Quota.Metric)
	needed, _ := failed.demand(e.Quota.Metric)
	return r.offer != failed.offer && (!known || needs < needed)
}

func (r *rung) demand(metric string) (perVM float64, known bool) {
	if r.spec == nil || r.machineType.CPUs == 0 {
		return 0, false
	}
	return gce.Demand(metric, r.spec.Blueprint, r.machineType)
}

// neverFits explains an all-or-nothing call that exceeds a whole quota, or
// returns "". No amount of waiting would help such a job.
func (d *Daemon) neverFits(set *config.Nodeset, a *attempt, e *gce.Error) string {
	if set == nil || e.Quota == nil || !a.Together || a.Rung >= len(d.catalog.ladders[set.Name]) {
		return ""
	}
	perVM, known := d.catalog.ladders[set.Name][a.Rung].demand(e.Quota.Metric)
	if need := perVM * float64(len(a.Names)); known && need > e.Quota.Limit {
		return fmt.Sprintf("the job needs %g of quota %s, whose limit is %g, so it is held; ask for fewer nodes, or for more quota and then run scontrol release",
			need, e.Quota.Metric, e.Quota.Limit)
	}
	return ""
}
