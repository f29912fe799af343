package order

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// policyNames returns each node's policy, or none. A job's are filled in turn;
// a nodeset's follow from the index, so that separate resumes cannot overfill one.
func (b *Book) policyNames(nodes []*fleet.Node, job slurm.JobID, choice placement.Choice, use func() map[string]int) []string {
	set, names := nodes[0].Set, make([]string, len(nodes))
	r := b.catalog.Ladder(set.Name)[choice.Rung]
	if r.Placement == nil || r.Placement.PerJob() && job == 0 {
		return names
	}
	size := placement.PolicySize(*r.Placement, r.Offer.MachineType)
	if !r.Placement.PerJob() {
		job = 0
	}
	part, name := -1, ""
	nameOf := func(p int) string {
		nameUnder := func(cluster string, id gce.Identity) string {
			// With the identity in it, a namesake cluster's policy cannot take the name.
			place := placement.Place(choice.Zones[0], choice.Rung, r.Offer) + id.Stamp("")
			return placement.PolicyName(cluster, set.Name, job, p, place, *r.Placement)
		}
		if p != part {
			if part, name = p, nameUnder(b.fleet.Config.Cluster, b.fleet.Registry.Identity()); job == 0 {
				name = cmp.Or(b.neighboursPolicy(b.neighbours(set, p, size), p, choice, nameUnder), name)
			}
		}
		return name
	}
	for i, n := range nodes {
		if job == 0 {
			names[i] = nameOf(n.Index / size)
			continue
		}
		for use()[nameOf(max(part, 0))] >= size {
			nameOf(part + 1)
		}
		names[i] = name
		use()[name]++
	}
	return names
}

// neighbours returns the nodes that share a part of a nodeset's policy.
func (b *Book) neighbours(set *config.Nodeset, part, size int) []*fleet.Node {
	return b.fleet.In(set)[part*size : min((part+1)*size, len(set.Nodes))]
}

// neighboursPolicy returns the policy that they are already in, if it is Cluster Toolkit's, or if only an
// earlier name or identity of the cluster sets it apart. In any other, a new VM would stand apart from them.
func (b *Book) neighboursPolicy(nodes []*fleet.Node, part int, choice placement.Choice, nameUnder func(string, gce.Identity) string) (found string) {
	compared := map[string]bool{}
	for _, n := range nodes {
		vm, _ := n.Primary()
		p, known := b.upkeep.Policy(vm.Policy)
		// After a change of the config, the Toolkit's settings may no longer fit.
		if p.Toolkit && choice.Rung == 0 && vm.Zone == choice.Zones[0] && strings.HasSuffix(p.Name, "-0-"+strconv.Itoa(part)) &&
			(vm.Fingerprint == "" || vm.Fingerprint == b.catalog.Spec(n.Set.Name).FingerprintOf(n.Index)) {
			return p.Name
		}
		if known && found == "" && !compared[p.Name] && p.Name == nameUnder(p.Cluster, p.Identity) {
			found = p.Name
		}
		compared[p.Name] = true
	}
	return found
}

// neighboursZone returns the zone of the VMs that would share a node's nodeset policy.
func (b *Book) neighboursZone(n *fleet.Node) string {
	r := b.catalog.Ladder(n.Set.Name)[0]
	if r.Placement == nil || r.Placement.PerJob() {
		return ""
	}
	size := placement.PolicySize(*r.Placement, r.Offer.MachineType)
	for _, other := range b.neighbours(n.Set, n.Index/size, size) {
		if !other.HasRequest() && other.HasBoot() {
			return other.Boot().VM.Zone
		}
	}
	return ""
}
