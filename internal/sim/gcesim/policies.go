package gcesim

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// Policy is a placement policy: spread if it has AvailabilityDomains, else compact.
type Policy struct {
	Project, Region, Name, Description string
	MaxDistance, AvailabilityDomains   int
	GPUTopology                        string
	// Workload makes it a group's policy, which has these settings instead.
	Workload                              bool
	AcceleratorTopology, TopologyDistance string
	// Status and VMs, the number that use it, are set in snapshots.
	Status string
	VMs    int
}

type policy struct {
	Policy
	id      uint64
	region  *region
	created time.Time
	members table[*vm] // by path
	// zone is where a compact policy's VMs are, while it has any.
	zone *zone
}

const ready = "READY"

func (p *policy) path() string  { return p.region.path + "/resourcePolicies/" + p.Name }
func (p *policy) compact() bool { return p.AvailabilityDomains == 0 }

// AddPolicy adds a ready policy, whatever the quota.
func (c *Cloud) AddPolicy(want Policy) error {
	return c.inRegion(want.Project, want.Region, func(r *region) error {
		p, refused := c.newPolicy(r, want)
		if refused != nil {
			return errors.New("gcesim: " + refused.message)
		}
		p.register(ready)
		return nil
	})
}

// Rewrite edits the policies' names and descriptions, and the addresses' descriptions, as if
// another program had made them.
func (c *Cloud) Rewrite(edits *strings.Replacer) {
	c.do(func() {
		for _, r := range c.allRegions() {
			for name, p := range maps.Collect(r.policies.all()) {
				r.policies.remove(name)
				p.Name, p.Description = edits.Replace(name), edits.Replace(p.Description)
				r.policies.put(p.Name, p)
			}
			for _, a := range r.addresses.all() {
				a.Description = edits.Replace(a.Description)
			}
		}
	})
}

// Policies returns all placement policies, by project, region and name.
func (c *Cloud) Policies() (all []Policy) {
	c.do(func() {
		for _, r := range c.allRegions() {
			for _, p := range r.policies.all() {
				all = append(all, p.Policy)
			}
		}
	})
	return all
}

func (c *Cloud) newPolicy(r *region, want Policy) (*policy, *refusal) {
	const field = "resource.groupPlacementPolicy"
	want.Project, want.Region, want.VMs = r.project.name, r.name, 0
	p := &policy{Policy: want, id: c.newID(), region: r, created: c.now}
	switch {
	case r.policies.get(p.Name) != nil:
		return nil, alreadyExists(p.path())
	case p.MaxDistance < 0 || p.MaxDistance > 3 || (p.MaxDistance > 0 && !p.compact()):
		return nil, invalid(field+".maxDistance", strconv.Itoa(p.MaxDistance), "Must be between 1 and 3, in a COLLOCATED policy.")
	case p.AvailabilityDomains < 0 || p.AvailabilityDomains > 8:
		return nil, invalid(field+".availabilityDomainCount", strconv.Itoa(p.AvailabilityDomains), "Must be between 1 and 8.")
	case p.GPUTopology != "" && (p.GPUTopology != "1x72" || !p.compact()):
		return nil, invalid(field+".gpuTopology", p.GPUTopology, "Must be 1x72, in a COLLOCATED policy.")
	}
	return p, checkName("resource.name", p.Name)
}

func (p *policy) register(status string) {
	p.Status = status
	p.region.policies.put(p.Name, p)
	p.region.usage[QuotaPolicies]++
}

// cutMaxDistance takes the one beta field out of a body, so that v1 can decode the rest.
func cutMaxDistance(body []byte) (rest []byte, distance int, err error) {
	var outer, group map[string]json.RawMessage
	if err := json.Unmarshal(body, &outer); err != nil || outer["groupPlacementPolicy"] == nil {
		return body, 0, err
	}
	if err := json.Unmarshal(outer["groupPlacementPolicy"], &group); err != nil || group["maxDistance"] == nil {
		return body, 0, err
	}
	if err := json.Unmarshal(group["maxDistance"], &distance); err != nil {
		return nil, 0, err
	}
	delete(group, "maxDistance")
	if outer["groupPlacementPolicy"], err = json.Marshal(group); err != nil {
		return nil, 0, err
	}
	rest, err = json.Marshal(outer)
	return rest, distance, err
}

func policyOf(k *call) (Policy, *refusal) {
	body := k.body.(*computepb.ResourcePolicy)
	group := body.GetGroupPlacementPolicy()
	switch {
	case body.WorkloadPolicy != nil:
		return workloadPolicyOf(body)
	case (group.GetCollocation() == "COLLOCATED") == (group.GetAvailabilityDomainCount() != 0):
		return Policy{}, invalid("resource.groupPlacementPolicy", "", "Exactly one of COLLOCATED and availabilityDomainCount must be given.")
	case group.GetVmCount() != 0:
		return Policy{}, invalid("resource.groupPlacementPolicy.vmCount", "", "The simulator does not support vmCount, which stalls VMs until all are asked for.")
	}
	return Policy{
		Name: body.GetName(), Description: body.GetDescription(), MaxDistance: k.maxDistance,
		AvailabilityDomains: int(group.GetAvailabilityDomainCount()), GPUTopology: group.GetGpuTopology(),
	}, nil
}

func (c *Cloud) insertPolicy(k *call) (proto.Message, *refusal) {
	want, refused := policyOf(k)
	if refused != nil {
		return nil, refused
	}
	p, refused := c.newPolicy(k.region, want)
	if refused != nil {
		return nil, refused
	}
	f := k.fault.failure()
	if f == nil && k.region.exceeds(QuotaPolicies, 1) {
		if f = overQuota(k.region, QuotaPolicies); c.opts.Shortage == ShortageInReply {
			return nil, f.upFront
		}
	}
	if f == nil {
		p.register("CREATING")
	}
	return c.finishLater(c.startOperation(k, "insert", p.path(), p.id), f, func() { p.Status = ready })
}

func (r *region) findPolicy(name string) (*policy, *refusal) {
	if p := r.policies.get(name); p != nil {
		return p, nil
	}
	return nil, notFound(r.path + "/resourcePolicies/" + name)
}

func (c *Cloud) deletePolicy(k *call) (proto.Message, *refusal) {
	p, refused := k.region.findPolicy(k.name)
	if refused != nil {
		return nil, refused
	}
	if p.Status != ready {
		return nil, notReady(p.path())
	}
	for user := range p.members.all() {
		return nil, inUse("resource_policy", p.path(), user)
	}
	if user := k.region.migUsing(func(g *mig) bool { return g.policy == p }); user != nil {
		return nil, inUse("resource_policy", p.path(), user.path())
	}
	f := k.fault.failure()
	if f == nil {
		p.Status = "DELETING"
	}
	return c.finishLater(c.startOperation(k, "delete", p.path(), p.id), f, func() {
		p.region.policies.remove(p.Name)
		p.region.usage[QuotaPolicies]--
	})
}

func (c *Cloud) getPolicy(k *call) (proto.Message, *refusal) {
	p, refused := k.region.findPolicy(k.name)
	if refused != nil {
		return nil, refused
	}
	return c.policyProto(p), nil
}

func (c *Cloud) listPolicies(k *call) (proto.Message, *refusal) {
	items, next, refused := listPage(c, k, &k.region.policies, fieldSet[*policy]{scalars: map[string]func(*policy) string{
		"name":        func(p *policy) string { return p.Name },
		"description": func(p *policy) string { return p.Description },
		"status":      func(p *policy) string { return p.Status },
	}}, c.policyProto)
	return &computepb.ResourcePolicyList{Kind: new("compute#resourcePolicyList"), Items: items, NextPageToken: next}, refused
}

func (c *Cloud) policyProto(p *policy) *computepb.ResourcePolicy {
	group := &computepb.ResourcePolicyGroupPlacementPolicy{
		AvailabilityDomainCount: optional(int32(p.AvailabilityDomains)), GpuTopology: optional(p.GPUTopology),
	}
	if p.compact() {
		group.Collocation = new("COLLOCATED")
	}
	var workload *computepb.ResourcePolicyWorkloadPolicy
	if p.Workload {
		group, workload = nil, &computepb.ResourcePolicyWorkloadPolicy{
			Type: new("HIGH_THROUGHPUT"), AcceleratorTopology: optional(p.AcceleratorTopology), MaxTopologyDistance: optional(p.TopologyDistance),
		}
	}
	return &computepb.ResourcePolicy{
		WorkloadPolicy: workload,
		Kind:           new("compute#resourcePolicy"), Id: &p.id, Name: &p.Name, SelfLink: new(linkPrefix + p.path()), Region: &p.region.link,
		Description: optional(p.Description), Status: new(p.Status), CreationTimestamp: c.timestamp(p.created), GroupPlacementPolicy: group,
	}
}

func (s *spec) resolvePolicy(r *region) *refusal {
	const field = "resource.resourcePolicies"
	names := s.props.GetResourcePolicies()
	if len(names) == 0 {
		return nil
	}
	if len(names) > 1 || strings.Contains(names[0], "/") {
		return invalid(field, strings.Join(names, ","), "Must be the bare name of one placement policy.")
	}
	p, refused := r.findPolicy(names[0])
	switch {
	case refused != nil:
		return refused
	case p.Status != ready:
		return notReady(p.path())
	case p.Workload:
		return invalid(field, p.Name, "A workload policy attaches to a group, not to a VM.")
	case !p.compact() && (s.reservation != nil || s.provisioning() == FlexStart):
		return invalid(field, p.Name, "A spread placement policy cannot be used with reservations or flex-start.")
	case p.compact() && !p.supports(s.machine):
		return invalid(field, p.Name, "The placement policy does not support machine type '"+s.machine.name+"'.")
	case (p.MaxDistance == 1 || p.MaxDistance == 2) && s.props.GetScheduling().GetOnHostMaintenance() != terminate:
		return invalid("resource.scheduling.onHostMaintenance", "MIGRATE", "Must be TERMINATE with a placement policy of this maxDistance.")
	}
	s.policy = p
	return nil
}

// supports says whether a compact policy of this distance takes the machine type.
func (p *policy) supports(m machineType) bool {
	switch {
	case m.series == "a4x" || p.GPUTopology != "":
		return m.series == "a4x" && p.GPUTopology != "" && p.MaxDistance == 0
	case m.name == "a3-edgegpu-8g" || slices.Contains([]string{"c2", "c2d", "c3", "c3d", "c4", "h3", "h4d", "a2", "g2"}, m.series):
		return true
	case m.name == "a3-ultragpu-8g":
		return p.MaxDistance == 0 || p.MaxDistance == 2
	case m.series == "a3" || m.series == "a4":
		return p.MaxDistance != 1
	}
	return p.MaxDistance == 0 && slices.Contains([]string{"n2", "n2d", "m1"}, m.series)
}

func (p *policy) maxVMs(m machineType) int {
	switch {
	case p.GPUTopology != "":
		return 18
	case !p.compact() || (p.MaxDistance == 2 && m.series == "a3"):
		return 256
	case p.MaxDistance == 2:
		return 150
	case p.MaxDistance == 1:
		return 22
	}
	return 1500
}

// refuses, join and leave accept the nil policy of a VM that has none.
func (p *policy) refuses(s *spec, z *zone) *failure {
	switch {
	case p == nil:
	case p.VMs >= p.maxVMs(s.machine):
		return &failure{code: codeCondition, message: fmt.Sprintf("The placement policy '%s' allows at most %d instances.", p.path(), p.maxVMs(s.machine))}
	case p.compact() && cmp.Or(p.zone, z) != z:
		return stockout(z, s.machine.name)
	}
	return nil
}

func (p *policy) join(v *vm) {
	if p != nil {
		p.members.put(v.path(), v)
		p.VMs, p.zone = p.VMs+1, v.zone
	}
}

func (p *policy) leave(v *vm) {
	if p != nil {
		p.members.remove(v.path())
		if p.VMs--; p.VMs == 0 {
			p.zone = nil
		}
	}
}
