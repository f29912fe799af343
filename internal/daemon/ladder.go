package daemon

import (
	"cmp"
	"fmt"
	"math"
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
	case e.Class == gce.Stockout, e.LacksMachineType():
		where := slices.DeleteFunc(slices.Clone(a.Zones), func(zone string) bool { return len(a.Zones) > 1 && !slices.Contains(e.Zones, zone) })
		if e.LacksMachineType() && len(a.Zones) > 1 {
			where = nil // it does not say which zone
		}
		ruleOut(a.Rung, where, true)
		ruleOut(a.Rung, []string{placement.AnyZone}, false)
	case e.Class == gce.Queued:
		ruleOut(a.Rung, failed.zones, false) // max_wait is the rung's, not each zone's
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
	case r.provisioning() != failed.provisioning() || r.offer.Reservation != failed.offer.Reservation:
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

// neverFits explains a multi-node job that exceeds a whole quota, or returns "".
// No amount of waiting would help it, and each try would buy some of its VMs. A
// one-node job buys none, and goes elsewhere while the nodeset rests.
func (d *Daemon) neverFits(n *node, c *conclusion, e *gce.Error) string {
	job, ladder, now := d.multiNodeJob(n, c.attempt), d.catalog.ladders[n.nodeset()], time.Now()
	switch {
	case n.Set == nil || job == 0 || e.Quota == nil || c.Rung >= len(ladder):
		return ""
	case slices.ContainsFunc(ladder, func(r *rung) bool { return len(r.usableZones(now)) == 0 }):
		return "" // a rung that cannot be asked now may serve it later
	case n.Set.SpreadOverZones && len(ladder) > 1:
		return "" // it may fit several rungs' quotas together
	}
	if _, known := c.hopeless[job]; !known {
		c.hopeless[job] = ""
		if need := d.jobDemand(job, n.Set, ladder[c.Rung], e.Quota.Metric); need > e.Quota.Limit {
			c.hopeless[job] = fmt.Sprintf("job %s needs %g of quota %s, whose limit is %g, so it is held; "+
				"ask for fewer nodes, or for more quota and then run scontrol release", job, need, e.Quota.Metric, e.Quota.Limit)
		}
	}
	return c.hopeless[job]
}

// jobDemand is the least that a job's new VMs need of a quota, if those of one
// nodeset come from a given rung.
func (d *Daemon) jobDemand(job slurm.JobID, set *config.Nodeset, chosen *rung, metric string) float64 {
	counts := map[*config.Nodeset]int{}
	for _, n := range d.roster {
		if n.Set != nil && n.Set.Project == set.Project && n.Set.Region == set.Region && slices.Contains(n.jobs(), job) {
			counts[n.Set]++
		}
	}
	total := 0.0
	for other, count := range counts {
		perVM, _ := chosen.demand(metric)
		if other != set {
			perVM = math.Inf(1)
			for _, r := range d.catalog.ladders[other.Name] {
				needs, _ := r.demand(metric)
				perVM = min(perVM, needs)
			}
		}
		total += perVM * float64(count)
	}
	return total
}
