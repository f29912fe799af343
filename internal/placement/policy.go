package placement

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/machine"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// PolicySize returns how many VMs of a machine type one policy holds. An
// existing policy cannot be split, so it is taken to hold a whole nodeset.
func PolicySize(p config.Placement, machineType string) int {
	switch t := machine.Of(machineType); {
	case p.Policy != "":
		return hostlist.MaxNames
	case p.TPUTopology != "":
		hosts, _ := config.SliceHosts(machineType, p.TPUTopology) // "check" reports a type without that shape
		return max(1, hosts)
	case p.GPUTopology != "":
		return max(1, p.SliceGPUs()/cmp.Or(t.GPUs(), 4)) // every type with slices has four so far
	case p.Type == config.Spread:
		return 256
	default:
		return t.PolicySize(p.MaxDistance)
	}
}

// KnownToSupport reports whether Google lists the machine type for such a
// policy. The lists grow often, so false calls for a warning and no more.
func KnownToSupport(p config.Placement, machineType string) bool {
	switch t := machine.Of(machineType); {
	case p.Type != config.Compact:
		return true
	case p.GPUTopology != "":
		return t.GPUSlices()
	default:
		return t.Compact(p.MaxDistance)
	}
}

// Never reports whether the machine type is too old ever to take such a policy.
// Its VMs go without one, as in Cluster Toolkit, where placement is on by default.
func Never(p config.Placement, machineType string) bool {
	return machine.Of(machineType).Old() && p.Type == config.Compact && p.GPUTopology == "" && !KnownToSupport(p, machineType)
}

// Place is what ties a policy to its VMs: they fix its zone, and a fallback's
// machine type may have another size limit.
func Place(zone string, rung int, offer Offer) string {
	if rung == 0 {
		return zone
	}
	return zone + " " + offer.MachineType + " " + offer.Reservation
}

// PolicyName returns the name of one part of a job's policies, or with job 0
// of a nodeset's; for an existing policy, its own. A policy cannot be changed,
// so its settings and its Place are part of the name.
func PolicyName(cluster, nodeset string, job slurm.JobID, part int, place string, p config.Placement) string {
	if p.Policy != "" {
		return p.Policy
	}
	const longest = 63
	sum := sha256.Sum256([]byte(strings.Join([]string{cluster, nodeset, place, p.String()}, "\n")))
	tail := fmt.Sprintf("-%d-%d-%x", job, part, sum[:5])
	head := cluster + "-" + strings.ReplaceAll(nodeset, "_", "-")
	return head[:min(len(head), longest-len(tail))] + tail
}
