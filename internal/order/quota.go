package order

import (
	"fmt"
	"math"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// multiNodeJob returns the job that needs a node with others, if there is one.
// With spread_over_zones its orders do not say so.
func (b *Book) multiNodeJob(n *fleet.Node, o *Order) slurm.JobID {
	if jobs := n.Jobs(); o.Job == 0 && len(jobs) == 1 && b.fleet.Job(jobs[0]).Size > 1 {
		return jobs[0]
	}
	return o.Job
}

// neverFits explains a multi-node job that exceeds a whole quota, or returns "".
// No amount of waiting would help it, and each try would buy some of its VMs. A
// one-node job buys none, and goes elsewhere while the nodeset rests.
func (b *Book) neverFits(n *fleet.Node, r *result, e *gce.Error) string {
	job, ladder := b.multiNodeJob(n, r.Order), b.catalog.Ladder(n.Nodeset())
	switch {
	case n.Set == nil || job == 0 || e.Quota == nil || r.Rung >= len(ladder):
		return ""
	case slices.ContainsFunc(ladder, func(r *catalog.Rung) bool { return len(r.UsableZones(b.fleet.Now)) == 0 }):
		return "" // a rung that cannot be asked now may serve it later
	case n.Set.SpreadOverZones && len(ladder) > 1:
		return "" // it may fit several rungs' quotas together
	}
	if _, known := r.hopeless[job]; !known {
		r.hopeless[job] = ""
		if need := b.jobDemand(job, n.Set, ladder[r.Rung], e.Quota.Metric); need > e.Quota.Limit {
			r.hopeless[job] = fmt.Sprintf("job %s needs %g of quota %s, whose limit is %g, so it is held; "+
				"ask for fewer nodes, or for more quota and then run scontrol release", job, need, e.Quota.Metric, e.Quota.Limit)
		}
	}
	return r.hopeless[job]
}

// jobDemand is the least that a job's new VMs need of a quota, if those of one nodeset come from a given rung.
func (b *Book) jobDemand(job slurm.JobID, set *config.Nodeset, chosen *catalog.Rung, metric string) (total float64) {
	for _, other := range b.fleet.Config.Nodesets {
		perVM, _ := chosen.Demand(metric)
		if other != set {
			perVM = math.Inf(1)
			for _, r := range b.catalog.Ladder(other.Name) {
				needs, _ := r.DemandBeside(chosen, metric)
				perVM = min(perVM, needs)
			}
		}
		for _, n := range b.fleet.In(other) {
			if other.Project == set.Project && other.Region == set.Region && slices.Contains(n.Jobs(), job) {
				total += perVM
			}
		}
	}
	return total
}
