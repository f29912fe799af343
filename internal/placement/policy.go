package placement

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func seriesOf(machineType string) string {
	series, _, _ := strings.Cut(machineType, "-")
	return series
}

// PolicySize returns how many VMs of a machine type one policy holds. An
// existing policy cannot be split, so it is taken to hold a whole nodeset.
func PolicySize(p config.Placement, machineType string) int {
	switch series := seriesOf(machineType); {
	case p.Policy != "":
		return hostlist.MaxNames
	case p.TPUTopology != "":
		hosts, _ := config.SliceHosts(machineType, p.TPUTopology) // "check" reports a type without that shape
		return max(1, hosts)
	case p.GPUTopology != "":
		return max(1, p.SliceGPUs()/gpusPerVM(machineType))
	case p.Type == config.Spread, p.MaxDistance == 2 && series == "a3":
		return 256
	case p.MaxDistance == 2:
		return 150
	case p.MaxDistance == 1 && series == "z4m":
		return 16
	case p.MaxDistance == 1:
		return 22
	}
	return 1500
}

// gpusPerVM reads the "4g" of a4x-highgpu-4g. Every type with slices has four so far.
func gpusPerVM(machineType string) int {
	for part := range strings.SplitSeq(machineType, "-") {
		count, isCount := strings.CutSuffix(part, "g")
		if n, err := strconv.Atoi(count); isCount && err == nil && n > 0 {
			return n
		}
	}
	return 4
}

// KnownToSupport reports whether Google lists the machine type for such a
// policy. The lists grow often, so false calls for a warning and no more.
func KnownToSupport(p config.Placement, machineType string) bool {
	series := seriesOf(machineType)
	among := func(list string) bool { return slices.Contains(strings.Fields(list), series) }
	switch {
	case p.Type != config.Compact:
		return true
	case series == "a4x" || p.GPUTopology != "":
		return series == "a4x" && p.GPUTopology != ""
	case among("c2 c2d c3 c3d c4 c4d c4n h3 h4d a2 g2 g4 m4 m4n z4d z4m"), strings.HasPrefix(machineType, "a3-edgegpu-"),
		series == "z3" && strings.HasSuffix(machineType, "-metal"):
		return true
	case strings.HasPrefix(machineType, "a3-ultragpu-"):
		return p.MaxDistance == 0 || p.MaxDistance == 2
	case among("a3 a4"):
		return p.MaxDistance != 1
	}
	return p.MaxDistance == 0 && among("n2 n2d m1 m2 m3")
}

// Never reports whether the machine type is too old ever to take such a policy.
// Its VMs go without one, as in Cluster Toolkit, where placement is on by default.
func Never(p config.Placement, machineType string) bool {
	old := slices.Contains(strings.Fields("custom e2 m1 m2 m3 n1 t2a t2d"), seriesOf(machineType))
	return old && p.Type == config.Compact && p.GPUTopology == "" && !KnownToSupport(p, machineType)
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
