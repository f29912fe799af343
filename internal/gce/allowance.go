package gce

import (
	"context"
	"fmt"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// Allowance is a regional quota, and how much of it is in use.
type Allowance struct {
	Limit, Usage float64
}

// Allowances returns a region's quotas by metric. They are advice only: Google
// may leave out all of them, and does leave out those of newer series.
func (c *Client) Allowances(ctx context.Context, project, region string) (map[string]Allowance, error) {
	reply, err := invoke(ctx, c, call{method: "regions.get", lane: readLane, fields: "quotas"}, func(ctx context.Context) (*computepb.Region, error) {
		return c.regions.Get(ctx, &computepb.GetRegionRequest{Project: project, Region: region}, noRetry())
	})
	if err != nil {
		return nil, fmt.Errorf("read the quotas of project %s in %s: %w", project, region, err)
	}
	all := map[string]Allowance{}
	for _, quota := range reply.GetQuotas() {
		if quota.GetLimit() >= 0 { // -1 is no limit
			all[quota.GetMetric()] = Allowance{quota.GetLimit(), quota.GetUsage()}
		}
	}
	return all, nil
}

// Charges returns what one of a blueprint's VMs takes of each of a region's quotas.
func Charges(quotas map[string]Allowance, b *Blueprint, t MachineType) map[string]float64 {
	series := strings.ToUpper(b.Machine().Series)
	charges := map[string]float64{}
	for metric, quota := range quotas {
		// Spot and flex-start VMs use a preemptible quota where one was granted, and else the standard one.
		twin := strings.Replace(strings.TrimPrefix(metric, series+"_"), "LOCAL_SSD_TOTAL_GB", "LOCAL_SSD_GB", 1)
		switch {
		case strings.HasPrefix(metric, "PREEMPTIBLE_") && quota.Limit == 0:
		case (b.Spot() || b.Queues()) && quotas["PREEMPTIBLE_"+twin].Limit > 0:
		case (metric == "CPUS" || metric == series+"_CPUS") && metric != b.Machine().CPUQuota(): // a region shows some that nothing draws on
		default:
			if perVM, known := Demand(metric, b, t); known {
				charges[metric] = perVM
			}
		}
	}
	return charges
}
