package gcesim

import (
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// workloadPolicyOf reads a policy that attaches to a group, and not to VMs.
func workloadPolicyOf(body *computepb.ResourcePolicy) (Policy, *refusal) {
	const field = "resource.workloadPolicy"
	w := body.GetWorkloadPolicy()
	want := Policy{
		Name: body.GetName(), Description: body.GetDescription(),
		Workload: true, AcceleratorTopology: w.GetAcceleratorTopology(), TopologyDistance: w.GetMaxTopologyDistance(),
	}
	switch {
	case body.GroupPlacementPolicy != nil:
		return want, invalid(field, "", "A policy is of one kind.")
	case w.GetType() != "HIGH_THROUGHPUT":
		return want, invalid(field+".type", w.GetType(), "The simulator supports only HIGH_THROUGHPUT.")
	case want.AcceleratorTopology != "" && want.TopologyDistance != "":
		return want, invalid(field+".acceleratorTopology", want.AcceleratorTopology, "The field cannot be used together with maxTopologyDistance.")
	}
	return want, nil
}

func (g *mig) attachPolicy(link string) *refusal {
	const field = "resource.resourcePolicies.workloadPolicy"
	if link == "" {
		return nil
	}
	r, m := g.zone.region, g.spec.machine
	at, ok := parseRef(link, r.project.name, "resourcePolicies", "regions")
	if !ok || at.where != r.name {
		return malformedURL(field, link)
	}
	p, refused := r.findPolicy(at.name)
	switch {
	case refused != nil:
		return refused
	case p.Status != ready:
		return notReady(p.path())
	case !p.Workload || g.spec.policy != nil:
		return invalid(field, link, "A group takes a workload policy, and then no placement policy.")
	case p.AcceleratorTopology != "" && sliceHosts(m, p.AcceleratorTopology) < 2:
		return invalid(field, link, "Unsupported TPU configuration: "+m.name+" has no multi-host topology "+p.AcceleratorTopology+".")
	case p.AcceleratorTopology == "" && m.series != "a4" && m.series != "h4d" && m.name != "a3-ultragpu-8g":
		return invalid(field, link, "With flex-start, a workload policy does not support machine type '"+m.name+"'.")
	case m.series == "a3" && p.TopologyDistance == "CLUSTER":
		return invalid(field, link, "Machine type '"+m.name+"' does not support the distance CLUSTER.")
	}
	g.policy = p
	return nil
}

func (g *mig) mostMembers() int {
	switch {
	case g.policy == nil:
	case g.policy.TopologyDistance == "SUBBLOCK":
		return 22
	case g.policy.TopologyDistance == "BLOCK" && g.spec.machine.series == "a3":
		return 256
	case g.policy.TopologyDistance == "BLOCK":
		return 150
	}
	return maxMembers
}

// sliceHosts returns how many VMs of a type form a topology, or 0 if it has no such slice.
func sliceHosts(m machineType, topology string) int {
	chips, cubes := 1, true
	sides := strings.Split(topology, "x")
	for _, text := range sides {
		side, _ := strconv.Atoi(text) // what is no number leaves no chips
		chips, cubes = chips*side, cubes && side%4 == 0
	}
	offered := false
	switch m.name {
	case "ct6e-standard-4t":
		offered = slices.Contains([]string{"2x2", "2x4", "4x4", "4x8", "8x8", "8x16", "16x16"}, topology)
	case "ct5p-hightpu-4t", "tpu7x-standard-4t":
		offered = len(sides) == 3 && cubes || slices.Contains([]string{"2x2x1", "2x2x2", "2x2x4", "2x4x4"}, topology)
	}
	if !offered {
		return 0
	}
	return chips / m.tpuChips
}
