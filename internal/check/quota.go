package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// quotaCheck compares one region's quotas with the tables that draw on them.
// It only warns: max_nodes may be beyond the quota on purpose.
type quotaCheck struct {
	findings
	cloud   Cloud
	project string
	region  string
	tables  []*tableCheck
	quotas  map[string]gce.Allowance
	running map[string]bool // the region's VMs, once read
}

// draw is what one table takes of one quota.
type draw struct {
	*tableCheck
	perVM float64
}

func checkQuotas(ctx context.Context, cloud Cloud, tables []*tableCheck) (f findings) {
	regions := map[string]*quotaCheck{}
	for _, c := range tables {
		// A reservation holds its quota already, whether or not VMs use it.
		if c.machine == nil || c.Reservation != nil || len(c.vms) == 0 {
			continue
		}
		key := c.Project + "/" + c.Region
		if regions[key] == nil {
			regions[key] = &quotaCheck{cloud: cloud, project: c.Project, region: c.Region}
		}
		regions[key].tables = append(regions[key].tables, c)
	}
	for _, key := range slices.Sorted(maps.Keys(regions)) {
		regions[key].run(ctx)
		f = append(f, regions[key].findings...)
	}
	return f
}

func (q *quotaCheck) run(ctx context.Context) {
	var err error
	if q.quotas, err = q.cloud.Allowances(ctx, q.project, q.region); err != nil {
		q.warn("quota", "was not checked: "+err.Error(), "check again")
		return
	}
	draws := map[string][]draw{}
	for _, c := range q.tables {
		for metric, perVM := range gce.Charges(q.quotas, c.template.With(*c.Machine), c.machine.kind) {
			draws[metric] = append(draws[metric], draw{c, perVM})
		}
	}
	for _, metric := range slices.Sorted(maps.Keys(draws)) {
		q.compare(ctx, metric, largestRungs(draws[metric]))
	}
}

// largestRungs keeps, of each table, the rung that takes most: a node has one VM at a time.
func largestRungs(all []draw) (largest []draw) {
	for _, d := range all {
		switch i := slices.IndexFunc(largest, func(other draw) bool { return other.name == d.name }); {
		case i < 0:
			largest = append(largest, d)
		case d.perVM > largest[i].perVM:
			largest[i] = d
		}
	}
	return largest
}

func (q *quotaCheck) compare(ctx context.Context, metric string, draws []draw) {
	quota, total := q.quotas[metric], 0.0
	var shares []string
	for _, d := range draws {
		total += d.perVM * float64(len(d.vms))
		shares = append(shares, fmt.Sprintf("%s: %d × %.0f", d.subject, len(d.vms), d.perVM))
	}
	if total <= quota.Limit-quota.Usage {
		return
	}
	others := max(0, quota.Usage-q.ownUsage(ctx, draws))
	if total <= quota.Limit-others {
		return
	}
	problem := fmt.Sprintf("is %.0f in %s of %s", quota.Limit, q.region, q.project)
	if others > 0 {
		problem += fmt.Sprintf(", of which others use %.0f", others)
	}
	problem += fmt.Sprintf(", and all VMs together take %.0f (%s)", total, strings.Join(shares, "; "))
	fix := fmt.Sprintf("ask Google for %.0f, or lower max_nodes", total+others)
	if len(draws) == 1 {
		fix += fmt.Sprintf("; there is room for %s", count(int(max(0, quota.Limit-others)/draws[0].perVM), "VM"))
	}
	q.warn("quota "+metric, problem, fix)
}

// ownUsage is the part of a quota's usage that the tables' present VMs account for.
func (q *quotaCheck) ownUsage(ctx context.Context, draws []draw) (usage float64) {
	if q.running == nil {
		q.running = map[string]bool{}
		leases, _ := q.cloud.Leases(ctx, q.project, draws[0].regionZones) // if unread, all usage counts as others'
		for _, lease := range leases {
			q.running[lease.VM.Name] = true
		}
	}
	for _, d := range draws {
		for _, vm := range d.vms {
			if q.running[vm] {
				usage += d.perVM
			}
		}
	}
	return usage
}
