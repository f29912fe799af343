// Package machine holds what Compute Engine's API does not say of a machine type.
package machine

import (
	"slices"
	"strconv"
	"strings"
)

// Type is a machine type, with the facts that follow from its name.
type Type struct {
	Name   string
	Series string // as in "n2d"; N1's custom types have "custom"
	facts
}

// Of returns the type of that name. One that the table lacks has the plainest facts.
func Of(name string) Type {
	t := Type{Name: name}
	t.Series, _, _ = strings.Cut(name, "-")
	for prefix := name; ; {
		known, cut := false, strings.LastIndexByte(prefix, '-')
		if t.facts, known = factsOf(prefix); known || cut < 0 {
			break
		}
		prefix = prefix[:cut]
	}
	if strings.HasSuffix(name, "-metal") {
		t.migration = never
	}
	return t
}

// Migrates reports whether its kind of VM can be moved while it runs. The answer is part of
// a VM's fingerprint, so to change it for a type would replace VMs.
func (t Type) Migrates() bool { return t.migration != never }

// TooMuchSSD reports whether its VMs cannot be moved all the same.
func (t Type) TooMuchSSD() bool { return t.migration == notWithItsSSD }

// MustMigrate reports whether they have to be, unless they are Spot VMs.
func (t Type) MustMigrate() bool { return t.migration == always }

// FlexStart reports whether Google lists it for flex-start, with no further GPUs.
func (t Type) FlexStart() bool { return t.flexStart }

// TPU reads a type such as ct6e-standard-4t: the word that its VM family ends in, and its chips.
// Any other type has no chips.
func (t Type) TPU() (family string, chips int) {
	if chips = t.count("t"); chips == 0 {
		return "", 0
	}
	return strings.ToUpper(t.Series), chips
}

// GPUs reads the "4g" of a4x-highgpu-4g, or returns 0.
func (t Type) GPUs() int { return t.count("g") }

func (t Type) count(unit string) int {
	for part := range strings.SplitSeq(t.Name, "-") {
		digits, isCount := strings.CutSuffix(part, unit)
		if n, err := strconv.Atoi(digits); isCount && err == nil && n > 0 {
			return n
		}
	}
	return 0
}

// CPUQuota returns the regional quota that its CPUs are charged to, or "" if a region shows none for it.
func (t Type) CPUQuota() string {
	if t.quota == ownQuota {
		return strings.ToUpper(t.Series) + "_CPUS"
	}
	return string(t.quota)
}

// Custom reads [SERIES-]custom-CPUS-MB[-ext]. If the type brings GPUs, like is a predefined one that has as many.
func (t Type) Custom() (cpus, memoryMB int, like string, isCustom bool) {
	_, size, _ := strings.Cut(strings.TrimSuffix(t.Name, "-ext"), "custom-")
	cpuText, memoryText, _ := strings.Cut(size, "-")
	cpus, cpuErr := strconv.Atoi(cpuText)
	memoryMB, memoryErr := strconv.Atoi(memoryText)
	if t.customLike != "" {
		like = t.customLike + "-" + cpuText
	}
	return cpus, memoryMB, like, cpuErr == nil && memoryErr == nil && cpus > 0 && memoryMB > 0
}

// Compact reports whether Google lists it for a compact policy with that max_distance, or with 0 for none.
func (t Type) Compact(distance int) bool {
	return slices.Contains(t.distances, distance) || t.Series == "z3" && strings.HasSuffix(t.Name, "-metal")
}

// GPUSlices reports whether its compact policies need a gpu_topology.
func (t Type) GPUSlices() bool { return t.gpuSlices }

// Old reports whether Google will list it for no further placement.
func (t Type) Old() bool { return t.old }

// PolicySize returns how many of its VMs a compact or workload policy holds at a max_distance.
func (t Type) PolicySize(distance int) int {
	usual := [...]int{1500, 22, 150, 1500}
	if distance < 1 || distance >= len(usual) {
		return usual[0]
	} else if own := t.policySizes[distance]; own > 0 {
		return own
	}
	return usual[distance]
}

// Workload returns whether its flex-start VMs take a workload policy, and the max_distance to give that. 0 leaves it to Google.
func (t Type) Workload(distance int) (taken int, takes bool) {
	if distance > t.workloadDistance {
		distance = 0
	}
	return distance, t.workloadDistance > 0
}
