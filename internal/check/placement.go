package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// policy checks that the VMs can have the nodeset's placement.
func (c *tableCheck) policy(ctx context.Context, machineType string) {
	switch p := c.placement; {
	case p == nil || c.outage != nil || p.TPUTopology != "" || c.usesMIGs():
	case p.Policy != "":
		_, err := c.cloud.Policy(ctx, c.Project, c.Region, p.Policy)
		if !c.mayNotRead(err, "compute.resourcePolicies.get") {
			c.read(err, "compute.resourcePolicies.get", `correct placement.policy, or replace it with type = "compact" to have policies made`)
		}
	case placement.Never(*p, machineType):
		c.warn(c.subject, fmt.Sprintf("%s is not known to support placement (%s), so its VMs get no policy", machineType, p),
			"remove placement, or use a newer series")
	case !placement.KnownToSupport(*p, machineType):
		c.warn(c.subject, fmt.Sprintf("%s is not known to support placement (%s), so its VMs may be refused", machineType, p),
			"change placement or machine_type, unless Google has added the series")
	}
}

// sharing reports the partitions in which a node's VM could serve several jobs,
// though the nodeset ties it to one.
func (v *slurmView) sharing(set *config.Nodeset, node string) (faults []nodeFault) {
	key := set.PerJobKey()
	if key == "" {
		return nil
	}
	for _, p := range v.Partitions {
		if !slices.Contains(v.table.Nodes[node].Partitions, p.Name) || p.Name == slurm.PowerPartition {
			continue
		}
		problem := func(what string) string {
			return fmt.Sprintf("partition %s %s, and %s needs each VM to serve one job", p.Name, what, key)
		}
		const fix = "set exclusive = true in its [partition] section, or OverSubscribe=EXCLUSIVE and PowerDownOnIdle=YES on its PartitionName line"
		switch {
		case p.Oversubscribes:
			faults = append(faults, nodeFault{Error, problem("oversubscribes"), fix})
		case !p.Exclusive:
			faults = append(faults, nodeFault{Error, problem("is not exclusive"), fix})
		case !p.PowerDownOnIdle:
			faults = append(faults, nodeFault{Warning, problem("passes an idle VM on to the next job"), "set PowerDownOnIdle=YES on it, which needs Slurm 23.02"})
		}
	}
	return faults
}
