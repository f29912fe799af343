package check

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// architecture goes by the series where it must: a custom type is read from its name.
func architecture(t gce.MachineType) string {
	if t.Architecture == "ARM64" || strings.HasPrefix(t.Name, "n4a-") {
		return "ARM64"
	}
	return "X86_64"
}

// sameArchitecture reports a rung that could not run the nodeset's programs.
func (c *tableCheck) sameArchitecture(primary *hardware) {
	if primary == nil || c.machine == nil {
		return
	}
	if ours, theirs := architecture(c.machine.kind), architecture(primary.kind); ours != theirs {
		c.fail(c.subject, fmt.Sprintf("%s is %s, and the nodeset's %s is %s", c.machine.kind.Name, ours, primary.kind.Name, theirs),
			"choose a machine type of the same architecture, or make it a nodeset of its own")
	}
}

// smallRungs reports the fallback rungs whose VMs Slurm would drain. What a rung
// merely shares with the nodeset's own machine is reported for that.
func smallRungs(node slurm.Node, rungs []*hardware) (faults []nodeFault) {
	if rungs[0] == nil {
		return nil
	}
	primary := rungs[0]
	for i, vm := range rungs {
		if i == 0 || vm == nil {
			continue
		}
		var lacks []string
		compare := func(unit string, told, own, have int) {
			if have < told && have < own {
				lacks = append(lacks, fmt.Sprintf("%d %s where Slurm expects %d", have, unit, told))
			}
		}
		compare("CPUs", node.CPUs, primary.CPUs, vm.CPUs)
		compare("MB", node.RealMemory, primary.RealMemory, vm.RealMemory)
		compare("GPUs", gpusIn(node.Gres), primary.GPUs, vm.GPUs)
		if len(lacks) > 0 {
			faults = append(faults, nodeFault{
				Error, fmt.Sprintf("fallback %d (%s) has %s, so its VMs would be drained", i, vm.kind.Name, strings.Join(lacks, " and ")),
				"choose a larger machine type for it, or tell Slurm less with node_conf",
			})
		}
	}
	return faults
}

// gpusIn counts the GPUs in a node's Gres, such as "gpu:a100:8(S:0,1),nic:2".
func gpusIn(gres string) (total int) {
	for entry := range strings.SplitSeq(gres, ",") {
		entry, _, _ = strings.Cut(entry, "(")
		if parts := strings.Split(entry, ":"); parts[0] == "gpu" {
			n, err := strconv.Atoi(parts[len(parts)-1])
			if err != nil {
				n = 1 // Slurm's default count
			}
			total += n
		}
	}
	return total
}
