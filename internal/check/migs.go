package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/machine"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// offlineMIGs checks the rungs whose machine type the config itself names.
func offlineMIGs(set *config.Nodeset) (f findings) {
	for _, r := range set.Rungs {
		if r.MachineType != "" && r.Provisioning == config.FlexStart {
			f.flexStart("nodeset "+set.Name, r.MachineType, set.Placement, strings.HasPrefix(r.MachineType, "n1-"))
		}
	}
	return slices.Compact(f)
}

// flexStart only warns, since Google's lists grow.
func (f *findings) flexStart(subject, machineType string, p *config.Placement, mayHaveGPUs bool) {
	t := machine.Of(machineType)
	if _, chips := t.TPU(); chips == 0 && !mayHaveGPUs && !t.FlexStart() {
		f.warn(subject, machineType+" is not known to support flex-start, so its VMs may be refused", "use a machine type with GPUs (not A4X) or TPUs, or H4D")
		return
	} else if p == nil || p.TPUTopology != "" {
		return
	}
	if distance, takes := t.Workload(p.MaxDistance); !takes {
		f.warn(subject, "flex-start VMs of "+machineType+" take no placement, so they get none", "remove placement, unless a fallback needs it")
	} else if distance != p.MaxDistance {
		f.warn(subject, fmt.Sprintf("flex-start VMs of %s take no max_distance of %d, so they are placed as close as there is room for", machineType, p.MaxDistance), "remove max_distance")
	}
}

// migs checks what the template decides about a rung's instance groups.
func (c *tableCheck) migs(b *gce.Blueprint) {
	if c.set == nil {
		return
	}
	if c.Provisioning == config.FlexStart && c.MachineType == "" {
		c.flexStart(c.subject, b.MachineType, c.placement, len(b.Template.Accelerators) > 0)
	}
	if c.set.SliceSize > 0 {
		switch hosts, err := config.SliceHosts(b.MachineType, c.placement.TPUTopology); {
		case err != nil:
			c.fail(c.subject, "placement.tpu_topology: "+err.Error(), "")
		case hosts != c.set.SliceSize:
			c.fail(c.subject, fmt.Sprintf("a %s slice of %s has %s, and %d were assumed", c.placement.TPUTopology, b.MachineType, count(hosts, "host"), c.set.SliceSize),
				fmt.Sprintf("set machine_type = %q", b.MachineType))
		case hosts > gce.MaxMIGSize:
			c.warn(c.subject, fmt.Sprintf("a slice has %d hosts, and Google documents at most %d in an instance group", hosts, gce.MaxMIGSize), "ask Google, or choose a smaller tpu_topology")
		}
	}
	if c.usesMIGs() && b.FixesAddress() {
		c.fail(c.subject, "its VMs have a fixed address, which those of an instance group cannot", "remove it from the template or the config")
	}
}

func (c *tableCheck) usesMIGs() bool {
	return c.set != nil && (c.Provisioning == config.FlexStart || c.set.SliceSize > 1)
}

// together reports the settings of Slurm's that would break up a slice, or cut a queue short.
func (v *slurmView) together(cfg *config.Config, set *config.Nodeset, name string, spared bool) (faults []nodeFault) {
	node, defined := v.table.Nodes[name]
	if !defined || !set.UsesMIGs() {
		return nil
	}
	if have, need := v.ResumeTimeoutFor(node.Partitions), cfg.ResumeTimeoutOf([]string{set.Name}, shortestBoot); set.Queues() && have < need {
		faults = append(faults, nodeFault{
			Warning, fmt.Sprintf("ResumeTimeout is %v, after which a job loses its place in the flex-start queue", have),
			fmt.Sprintf("set ResumeTimeout=%.0f on its partition, or else %s", need.Seconds(), regenerate),
		})
	}
	if set.SliceSize < 2 {
		return faults
	}
	if !spared && v.SuspendTimeFor(node.Partitions) < slurm.Infinite {
		faults = append(faults, nodeFault{Error, "hosts of slices, but not in SuspendExcNodes, so Slurm will suspend them singly", regenerate})
	}
	for _, p := range v.Partitions {
		if p.PowerDownOnIdle && slices.Contains(node.Partitions, p.Name) {
			faults = append(faults, nodeFault{Error, "partition " + p.Name + " has PowerDownOnIdle, so Slurm will power hosts of slices down singly", "remove PowerDownOnIdle from it"})
		}
	}
	return faults
}
