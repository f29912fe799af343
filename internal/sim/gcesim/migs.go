package gcesim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

const (
	maxNamedInstances = 1000
	maxMembers        = 1000
)

// MIG is a copy of a zonal managed instance group's state.
type MIG struct {
	Project, Zone, Name string
	// Topology is its workload policy's accelerator topology, if it has one.
	Topology string
	Members  []string // those that have a VM
	Waiting  []string // the names that it still seeks capacity for
}

type mig struct {
	id                uint64
	name, description string
	zone              *zone
	template          string // a path
	spec              *spec
	policy            *policy
	bulk              bool // it makes all its VMs at once, or none
	created           time.Time
	ready, deleting   bool
	failed            bool // its slice

	// members has nil for a name whose VM is still to come, and keeps a VM that
	// has gone by any other hand than the group's.
	members  map[string]*vm
	waiting  *wait // of a bulk group
	requests table[*resizeRequest]
}

func (g *mig) path() string { return g.zone.path + "/instanceGroupManagers/" + g.name }

func (g *mig) topology() string {
	if g.policy == nil {
		return ""
	}
	return g.policy.AcceleratorTopology
}

// MIGs returns all managed instance groups, by project, zone and name.
func (c *Cloud) MIGs() (all []MIG) {
	c.do(func() {
		for _, r := range c.allRegions() {
			for _, z := range r.zones {
				for _, g := range z.migs.all() {
					all = append(all, g.snapshot())
				}
			}
		}
	})
	return all
}

func (g *mig) snapshot() MIG {
	out := MIG{Project: g.zone.project.name, Zone: g.zone.name, Name: g.name, Topology: g.topology()}
	for _, v := range sortedValues(g.members) {
		if v != nil && !v.gone {
			out.Members = append(out.Members, v.name)
		}
	}
	if g.waiting != nil {
		out.Waiting = slices.Clone(g.waiting.names)
	}
	for _, r := range g.requests.all() {
		if r.active() {
			out.Waiting = append(out.Waiting, r.names...)
		}
	}
	return out
}

func (c *Cloud) insertMIG(k *call) (proto.Message, *refusal) {
	body := k.body.(*computepb.InstanceGroupManager)
	g := &mig{
		id: c.newID(), name: body.GetName(), description: body.GetDescription(), zone: k.zone, created: c.now,
		bulk: body.GetTargetSizePolicy().GetMode() == "BULK", members: map[string]*vm{},
	}
	switch refused := checkName("resource.name", g.name); {
	case refused != nil:
		return nil, refused
	case k.zone.migs.get(g.name) != nil:
		return nil, alreadyExists(g.path())
	case body.TargetSize == nil:
		return nil, invalid("resource.targetSize", "", "The field is required.")
	case body.GetTargetSize() != 0:
		return nil, invalid("resource.targetSize", strconv.Itoa(int(body.GetTargetSize())), "The simulator makes only VMs that are named.")
	case body.GetInstanceLifecyclePolicy().GetDefaultActionOnFailure() != "DO_NOTHING":
		return nil, invalid("resource.instanceLifecyclePolicy.defaultActionOnFailure", "REPAIR", "The simulator does not support repairs.")
	case body.GetInstanceTemplate() == "":
		return nil, invalid("resource.instanceTemplate", "", "The field is required.")
	}
	props, refused := c.merged(k, body.GetInstanceTemplate(), nil)
	if refused != nil {
		return nil, refused
	}
	at, _ := parseRef(body.GetInstanceTemplate(), k.Project, "instanceTemplates", "global", "regions") // merged has read it
	if g.template = templatePath(at.project, at.where, at.name); k.region.busyTemplates[g.template] {
		return nil, notReady(g.template)
	}
	if g.spec, refused = c.newSpec(k.region, props); refused != nil {
		return nil, refused
	}
	if refused := cmp.Or(c.checkZone(g.spec, k.zone), g.attachPolicy(body.GetResourcePolicies().GetWorkloadPolicy()), g.check(), c.authorizeMIG(k, g)); refused != nil {
		return nil, refused
	}
	f := cmp.Or(k.fault.failure(), g.unsupported())
	if f == nil {
		k.zone.migs.put(g.name, g)
	}
	return c.finishLater(c.startOperation(k, "compute.instanceGroupManagers.insert", g.path(), g.id), f, func() { g.ready = true })
}

func (g *mig) check() *refusal {
	for _, nic := range g.spec.nics {
		if nic.static != (nicIPs{}) {
			return invalid("resource.instanceTemplate", g.template, "A group's template cannot have a static IP address.")
		}
	}
	switch scheduling := g.spec.props.GetScheduling(); {
	case scheduling.GetInstanceTerminationAction() == "INSTANCE_TERMINATION_ACTION_UNSPECIFIED":
		return invalid("resource.instanceTemplate", g.template, "The termination action must be STOP, DELETE or absent.")
	case g.topology() != "" && g.spec.provisioning() != Spot && scheduling != nil && scheduling.AutomaticRestart != nil && !scheduling.GetAutomaticRestart():
		return invalid("resource.instanceTemplate", g.template, "A multi-host slice must have automaticRestart, unless it is Spot.")
	case g.bulk && g.spec.machine.tpuChips == 0:
		return invalid("resource.targetSizePolicy.mode", "BULK", "Bulk mode supports only TPU machine types.")
	case !g.bulk && g.topology() != "":
		return invalid("resource.targetSizePolicy.mode", "INDIVIDUAL", "An accelerator topology needs bulk mode.")
	}
	return nil
}

func (g *mig) unsupported() *failure {
	if g.spec.provisioning() == Spot && g.spec.props.GetScheduling().GetInstanceTerminationAction() == "DELETE" {
		return &failure{code: "UNSUPPORTED_OPERATION", message: "Spot virtual machines with termination action set to DELETE cannot be used with Managed Instance Groups."}
	}
	return nil
}

func (c *Cloud) authorizeMIG(k *call, g *mig) *refusal {
	var more []string
	if g.policy != nil {
		more = append(more, "resourcePolicies.use")
	}
	if g.topology() != "" {
		more = append(more, "instanceGroups.create", "images.get") // as Google's own tools grant
	}
	return cmp.Or(c.authorizeVMs(k, g.spec), c.require(k.project.path, more...))
}

// FailSlice has a group show its slice as FAILED. The VMs stay RUNNING.
func (c *Cloud) FailSlice(member uint64) error {
	return c.change(member, StatusRunning, func(v *vm) {
		if v.mig != nil {
			v.mig.failed = true
		}
	})
}

func (c *Cloud) findMIG(k *call) (*mig, *refusal) {
	if g := k.zone.migs.get(k.name); g != nil {
		return g, nil
	}
	return nil, notFound(k.zone.path + "/instanceGroupManagers/" + k.name)
}

// readyMIG is findMIG for a call that changes the group.
func (c *Cloud) readyMIG(k *call) (*mig, *refusal) {
	g, refused := c.findMIG(k)
	if refused == nil && (!g.ready || g.deleting) {
		refused = notReady(g.path())
	}
	return g, refused
}

func (c *Cloud) getMIG(k *call) (proto.Message, *refusal) {
	g, refused := c.findMIG(k)
	if refused != nil {
		return nil, refused
	}
	out := &computepb.InstanceGroupManager{
		Kind: new("compute#instanceGroupManager"), Id: &g.id, Name: &g.name, SelfLink: new(linkPrefix + g.path()), Zone: &g.zone.link,
		Description: optional(g.description), CreationTimestamp: c.timestamp(g.created), InstanceTemplate: new(linkPrefix + g.template),
		TargetSize: new(int32(len(g.members))), Status: &computepb.InstanceGroupManagerStatus{},
	}
	if g.bulk {
		out.TargetSizePolicy = &computepb.InstanceGroupManagerTargetSizePolicy{Mode: new("BULK")}
		operation := &computepb.InstanceGroupManagerStatusBulkInstanceOperation{InProgress: new(g.waiting != nil)}
		if g.waiting != nil && g.waiting.obstacle != nil {
			operation.LastProgressCheck = &computepb.InstanceGroupManagerStatusBulkInstanceOperationLastProgressCheck{Error: g.waiting.obstacle.proto()}
		}
		out.Status.BulkInstanceOperation = operation
	}
	if g.topology() != "" {
		applied := &computepb.InstanceGroupManagerStatusAcceleratorTopology{AcceleratorTopology: new(g.topology()), State: new("ACTIVE")}
		if g.failed {
			applied.State, applied.StateDetails = new("FAILED"), &computepb.InstanceGroupManagerStatusAcceleratorTopologyAcceleratorTopologyStateDetails{
				Error: (&failure{code: "ACCELERATOR_INTERCONNECT_CONFIG_FAILED", message: "The links between the hosts are down."}).proto(),
			}
		} else if g.waiting != nil || len(g.members) == 0 {
			applied.State = new("INCOMPLETE")
		}
		out.Status.AppliedAcceleratorTopologies = append(out.Status.AppliedAcceleratorTopologies, applied)
	}
	if g.policy != nil {
		out.ResourcePolicies = &computepb.InstanceGroupManagerResourcePolicies{WorkloadPolicy: new(linkPrefix + g.policy.path())}
	}
	return out, nil
}

// listManagedInstances has one page, as a group does unless it is told otherwise.
func (c *Cloud) listManagedInstances(k *call) (proto.Message, *refusal) {
	g, refused := c.findMIG(k)
	if refused != nil {
		return nil, refused
	}
	return &computepb.InstanceGroupManagersListManagedInstancesResponse{ManagedInstances: managedInstances(g.members)}, nil
}

func managedInstances(members map[string]*vm) (out []*computepb.ManagedInstance) {
	for _, name := range slices.Sorted(maps.Keys(members)) {
		v, action := members[name], "NONE"
		switch {
		case v == nil || v.creating && !v.gone:
			action = "CREATING"
		case v.deleting && !v.gone:
			action = "DELETING"
		}
		member := &computepb.ManagedInstance{Name: &name, CurrentAction: &action}
		if v != nil { // one that is queued has no URL
			member.Instance = new(v.zone.link + "/instances/" + name)
		}
		if v != nil && !v.gone {
			member.Id, member.InstanceStatus = &v.id, new(string(v.status))
		}
		out = append(out, member)
	}
	return out
}

// namesOf checks the instances that a request adds to the group.
func (g *mig) namesOf(configs []*computepb.PerInstanceConfig) ([]string, *refusal) {
	if len(configs) == 0 {
		return nil, invalid("resource.instances", "", "The simulator makes only VMs that are named.")
	}
	if most := g.mostMembers(); len(g.members)+len(configs) > most {
		return nil, invalid("resource.instances", strconv.Itoa(len(configs)), "The group can have at most "+strconv.Itoa(most)+" instances.")
	}
	var names []string
	seen := map[string]bool{}
	for _, config := range configs {
		name := config.GetName()
		if refused := checkName("resource.instances.name", name); refused != nil {
			return nil, refused
		}
		if _, member := g.members[name]; member || seen[name] {
			return nil, invalid("resource.instances.name", name, "The instance is already a member of the group.")
		}
		names, seen[name] = append(names, name), true
	}
	return names, nil
}

func (c *Cloud) createInstances(k *call) (proto.Message, *refusal) {
	g, refused := c.readyMIG(k)
	if refused != nil {
		return nil, refused
	}
	names, refused := g.namesOf(k.body.(*computepb.InstanceGroupManagersCreateInstancesRequest).GetInstances())
	switch {
	case refused != nil:
		return nil, refused
	case !g.bulk:
		return nil, invalidUsage("The simulator supports createInstances only in bulk mode")
	case len(g.members) > 0:
		return nil, invalidUsage("A group in bulk mode takes instances only while it is empty")
	case g.topology() != "" && len(names) != sliceHosts(g.spec.machine, g.topology()):
		return nil, invalidUsage("Unsupported TPU configuration: topology " + g.topology() + " does not have " + strconv.Itoa(len(names)) + " hosts")
	}
	f := k.fault.failure()
	if f == nil {
		for _, name := range names {
			g.members[name] = nil
		}
		g.waiting = &wait{names: names, spec: g.spec, call: k}
		c.after(c.opts.OperationDuration, func() { c.serveBulk(g) })
	}
	return c.finishLater(c.startOperation(k, "compute.instanceGroupManagers.createInstances", g.path(), g.id), f, func() {})
}

// serveBulk waits whatever is in the way, even what waiting cannot cure.
func (c *Cloud) serveBulk(g *mig) {
	shown := c.hidePending(g.waiting)
	switch {
	case g.deleting:
	case c.provision(g, g.waiting):
		g.waiting = nil
	default:
		c.showPending(g, shown)
		c.after(c.opts.QueueInterval, func() { c.serveBulk(g) })
	}
}

// showPending lists the VMs that a bulk group waits for. They hold their names, and nothing else.
func (c *Cloud) showPending(g *mig, before map[string]*vm) {
	g.waiting.pending = map[string]*vm{}
	for _, name := range g.waiting.names {
		if g.zone.vms.get(name) != nil {
			continue
		}
		v := before[name]
		if v == nil {
			v = c.newVM(g.spec, g.zone, name)
			v.status, v.doomed, v.mig, v.ips = StatusPending, true, g, make([]nicIPs, len(g.spec.nics))
		}
		g.waiting.pending[name] = v
		c.publish(v)
	}
}

func (c *Cloud) hidePending(w *wait) (were map[string]*vm) {
	if w == nil {
		return nil
	}
	were, w.pending = w.pending, nil
	for _, v := range were {
		v.zone.vms.remove(v.name)
		delete(c.vms, v.id)
	}
	return were
}

func (c *Cloud) deleteInstances(k *call) (proto.Message, *refusal) {
	body := k.body.(*computepb.InstanceGroupManagersDeleteInstancesRequest)
	g, refused := c.readyMIG(k)
	switch n := len(body.GetInstances()); {
	case refused != nil:
		return nil, refused
	case n == 0 || n > maxNamedInstances:
		return nil, invalid("resource.instances", strconv.Itoa(n), "Must name between 1 and 1000 instances.")
	case g.topology() != "" || g.waiting != nil:
		return nil, invalidUsage("Instances cannot be removed from a slice, or during a bulk operation")
	}
	var doomed []*vm
	for _, link := range body.GetInstances() {
		at, ok := parseRef(link, k.Project, "instances", "zones")
		switch v := g.members[at.name]; {
		case !ok || at.where != k.Zone:
			return nil, malformedURL("resource.instances", link)
		case v != nil && !v.deleting:
			doomed = append(doomed, v)
		case !body.GetSkipInstancesOnValidationError():
			return nil, invalid("resource.instances", link, "The instance is not a member of the group, or is being deleted.")
		}
	}
	f := k.fault.failure()
	if f == nil {
		for _, v := range doomed {
			c.dismiss(k, g.members, v)
		}
	}
	return c.finishLater(c.startOperation(k, "compute.instanceGroupManagers.deleteInstances", g.path(), g.id), f, func() {})
}

// dismiss deletes a member. A protected one stays, and only a read shows that.
func (c *Cloud) dismiss(k *call, members map[string]*vm, v *vm) {
	if v.protected && !v.gone {
		return
	}
	if !v.gone && !v.deleting {
		c.observe(MutationDelete, k, v)
		c.tearDown(v, c.opts.DeleteDuration)
	}
	c.after(c.opts.DeleteDuration, func() { delete(members, v.name) })
}

func (c *Cloud) deleteMIG(k *call) (proto.Message, *refusal) {
	g, refused := c.readyMIG(k)
	if refused != nil {
		return nil, refused
	}
	for _, r := range g.requests.all() {
		if r.active() {
			return nil, inUse("instance_group_manager", g.path(), r.path())
		}
	}
	duration, f := c.opts.OperationDuration, k.fault.failure()
	members := slices.DeleteFunc(sortedValues(g.members), func(v *vm) bool { return v == nil || v.gone })
	if slices.ContainsFunc(members, func(v *vm) bool { return v.protected }) {
		f = &failure{code: codeCondition, message: "Resource cannot be deleted if it's protected against deletion."}
	}
	op := c.startOperation(k, "compute.instanceGroupManagers.delete", g.path(), g.id)
	if f != nil {
		return c.finishLater(op, f, nil)
	}
	g.deleting = true
	c.hidePending(g.waiting)
	for _, v := range members {
		c.dismiss(k, g.members, v)
		duration = c.opts.OperationDuration + c.opts.DeleteDuration
	}
	c.after(duration, func() {
		g.zone.migs.remove(g.name)
		c.finish(op)
	})
	return c.operationProto(op), nil
}

// recreate gives a group back a member that was deleted behind its back.
func (c *Cloud) recreate(k *call, v *vm) {
	if g := v.mig; !g.deleting && g.members[v.name] == v && !c.opts.Lenient.ForgetDeletedMembers {
		c.provision(g, &wait{names: []string{v.name}, spec: v.spec, call: k})
	}
}

// migUsing returns a group of the region that matches, or nil.
func (r *region) migUsing(match func(*mig) bool) *mig {
	for _, z := range r.zones {
		for _, g := range z.migs.all() {
			if match(g) {
				return g
			}
		}
	}
	return nil
}
