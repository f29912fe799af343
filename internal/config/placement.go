package config

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// PlacementType says whether VMs go close together or far apart.
type PlacementType string

// The values of placement.type.
const (
	Compact PlacementType = "compact"
	Spread  PlacementType = "spread"
)

// PlacementScope says which VMs share a policy.
type PlacementScope string

// The values of placement.scope.
const (
	ScopeNodeset PlacementScope = "nodeset"
	ScopeJob     PlacementScope = "job"
)

// Compute Engine's limits.
const (
	farthestDistance       = 3
	maxAvailabilityDomains = 8
)

// Placement is the placement table. It either describes the policies to make,
// or names an existing Policy and has no Type.
type Placement struct {
	Type                PlacementType
	MaxDistance         int    // 0: as close as there is room for
	GPUTopology         string // such as "1x72"
	TPUTopology         string // such as "4x4"
	AvailabilityDomains int    // set for Spread alone
	Scope               PlacementScope
	Policy              string // a bare name, in the nodeset's project and region
}

// String returns the settings that shape a policy. Policy names and VMs'
// fingerprints hash it, so its form is frozen.
func (p Placement) String() string {
	if p.Policy != "" {
		return "policy " + p.Policy
	}
	text := string(p.Type)
	if p.MaxDistance > 0 {
		text += ", max_distance " + strconv.Itoa(p.MaxDistance)
	}
	if p.GPUTopology != "" {
		text += ", gpu_topology " + p.GPUTopology
	}
	if p.TPUTopology != "" {
		text += ", tpu_topology " + p.TPUTopology
	}
	if p.AvailabilityDomains > 0 {
		text += ", availability_domains " + strconv.Itoa(p.AvailabilityDomains)
	}
	return text
}

// SliceGPUs returns how many GPUs the GPUTopology joins, or 0 without one.
func (p Placement) SliceGPUs() int {
	rows, columns, _ := strings.Cut(p.GPUTopology, "x")
	a, errA := strconv.ParseUint(rows, 10, 10)
	b, errB := strconv.ParseUint(columns, 10, 10)
	if errA != nil || errB != nil {
		return 0
	}
	return int(a * b)
}

// PerJob reports whether each job gets policies of its own. A nil Placement does not.
func (p *Placement) PerJob() bool { return p != nil && p.Scope == ScopeJob }

func readPlacement(owner *table, m *Machine) *Placement {
	t := owner.table("placement")
	p := &Placement{
		Type:                choice(t, "type", Compact, Spread),
		MaxDistance:         t.integer("max_distance", 0, 1, farthestDistance),
		GPUTopology:         parsed(t, "gpu_topology", "", parseGPUTopology),
		TPUTopology:         parsed(t, "tpu_topology", "", parseTPUTopology),
		AvailabilityDomains: t.integer("availability_domains", 0, 2, maxAvailabilityDomains),
		Scope:               cmp.Or(choice(t, "scope", ScopeJob, ScopeNodeset), ScopeNodeset),
		Policy:              parsed(t, "policy", "", func(text string) (string, error) { return parsePolicy(text, m) }),
	}
	if !owner.has("placement") || owner.faulty["placement"] {
		return nil
	}
	refuse := func(why string, keys ...string) {
		for _, key := range keys {
			if t.has(key) {
				t.fail(key, "%s; remove it", why)
			}
		}
	}
	switch {
	case t.has("tpu_topology"):
		refuse("cannot go with tpu_topology, which says where the hosts are", "max_distance", "gpu_topology", "availability_domains", "policy")
		if p.Type == Spread {
			t.fail("type", "a slice is compact; remove this")
		}
		if p.PerJob() {
			t.fail("scope", "a node's slice follows from its place in the nodeset; remove this")
		}
		p.Type, p.Scope = Compact, ScopeNodeset
	case t.has("policy"):
		refuse("is for policies that slurm-gcpd makes, and policy names one that exists", "type", "max_distance", "gpu_topology", "availability_domains")
		if p.PerJob() {
			t.fail("scope", `an existing policy serves the whole nodeset; for one per job, replace policy with type = "compact"`)
		}
	case p.Type == Spread:
		refuse("is for compact placement", "max_distance", "gpu_topology")
		p.AvailabilityDomains = cmp.Or(p.AvailabilityDomains, 2)
	case p.Type == Compact:
		refuse("is for spread placement", "availability_domains")
		if p.GPUTopology != "" {
			refuse("cannot go with gpu_topology, which fixes the distance", "max_distance")
		}
	default:
		t.require("type", `add type = "compact" or "spread", or name an existing policy with policy = "NAME"`)
	}
	return p
}

func parseGPUTopology(text string) (string, error) {
	topology := strings.ReplaceAll(strings.ToLower(text), " ", "")
	if (Placement{GPUTopology: topology}).SliceGPUs() == 0 {
		return "", fmt.Errorf(`%s is not a GPU topology, such as "1x72"`, quote(text))
	}
	return topology, nil
}

// parsePolicy reads a name or a link. A VM can only use a policy of its own
// project and region.
func parsePolicy(text string, m *Machine) (string, error) {
	name := bareName(text, "resourcePolicies")
	if !isName(name) {
		return "", fmt.Errorf("%s is neither a policy's name nor a link such as projects/P/regions/R/resourcePolicies/NAME", quote(text))
	}
	for _, place := range [][2]string{{"projects", m.Project}, {"regions", m.Region}} {
		_, rest, found := strings.Cut("/"+strings.ToLower(text), "/"+place[0]+"/")
		if theirs, _, _ := strings.Cut(rest, "/"); found && place[1] != "" && theirs != place[1] {
			return "", fmt.Errorf("is in %s and the VMs are in %s; a VM can only use a policy of its own project and region", quote(theirs), place[1])
		}
	}
	return name, nil
}

// PerJobKey returns the key that ties the nodeset's VMs to one job each, or "".
// Such a nodeset needs exclusive partitions.
func (s *Nodeset) PerJobKey() string {
	switch {
	case s.Placement.PerJob():
		return `placement.scope = "job"`
	case s.JobLabels:
		return "job_labels"
	}
	return ""
}

// requireExclusive refuses a partition that would hand one job's VMs to another.
func (c *Config) requireExclusive(t *table, p *Partition) {
	for _, name := range p.Nodesets {
		set := c.Nodeset(name)
		if set == nil || set.PerJobKey() == "" {
			continue
		}
		need := fmt.Sprintf("nodeset %s has %s, so each of its VMs must serve one job", name, set.PerJobKey())
		if !p.Exclusive {
			t.fail("exclusive", "is not set, but %s; add exclusive = true", need)
		}
		for _, s := range []Setting{{"OverSubscribe", "EXCLUSIVE"}, {"Shared", "EXCLUSIVE"}, {"PowerDownOnIdle", "YES"}} {
			if value, given := Lookup(p.Conf, s.Key); given && !strings.EqualFold(value, s.Value) {
				t.fail("partition_conf", "has %s=%s, but %s; remove %[1]s", s.Key, value, need)
			}
		}
	}
}
