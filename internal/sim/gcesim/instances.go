package gcesim

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// target finds the VM that the path names, by name or by id.
func (c *Cloud) target(k *call) (*vm, *refusal) {
	v := k.zone.vms.get(k.name)
	if id, err := strconv.ParseUint(k.name, 10, 64); err == nil {
		v = c.vms[id]
	}
	if v == nil || v.zone != k.zone {
		return nil, notFound(k.zone.path + "/instances/" + k.name)
	}
	return v, nil
}

func (c *Cloud) getInstance(k *call) (proto.Message, *refusal) {
	v, refused := c.target(k)
	if refused != nil {
		return nil, refused
	}
	return c.instanceProto(v, k.mask), nil
}

func (c *Cloud) deleteInstance(k *call) (proto.Message, *refusal) {
	v, refused := c.target(k)
	switch {
	case refused != nil:
		return nil, refused
	case v.protected:
		refused = invalidUsage("Resource cannot be deleted if it's protected against deletion.")
	case v.status == StatusPending, v.creating && !c.opts.Lenient.DeleteWhileCreating:
		refused = notReady(v.path())
	}
	if refused := cmp.Or(refused, c.admit(k, "delete", c.opts.Limits.Deletes, 0)); refused != nil {
		return nil, refused
	}
	op := c.startOperation(k, "delete", v.path(), v.id)
	f := k.fault.failure()
	switch {
	case f != nil:
	case v.deleting:
		f = goneFailure(v.path()) // the earlier delete wins
	default:
		c.observe(MutationDelete, k, v)
		if c.tearDown(v, c.opts.DeleteDuration); v.mig != nil {
			c.after(c.opts.DeleteDuration, func() { c.recreate(k, v) })
		} else if v.group != nil {
			c.after(c.opts.DeleteDuration, func() { c.heal(k, v) })
		}
	}
	c.after(c.opts.DeleteDuration, func() { c.finish(op, f) })
	return c.operationProto(op), nil
}

func (c *Cloud) setLabels(k *call) (proto.Message, *refusal) {
	body := k.body.(*computepb.InstancesSetLabelsRequest)
	v, refused := c.target(k)
	if refused != nil {
		return nil, refused
	}
	if v.creating || v.deleting {
		return nil, notReady(v.path())
	}
	if refused := checkRelabel(v.labels, body.GetLabels(), body.GetLabelFingerprint()); refused != nil {
		return nil, refused
	}
	f := k.fault.failure()
	if f == nil {
		c.observe(MutationSetLabels, k, v)
		v.labels = body.GetLabels()
	}
	return c.finishLater(c.startOperation(k, "setLabels", v.path(), v.id), f, func() {})
}

func checkRelabel(have, want map[string]string, fingerprint string) *refusal {
	if refused := checkLabels("labels", want); refused != nil || fingerprint == labelFingerprint(have) {
		return refused
	}
	return refuse(http.StatusPreconditionFailed, "conditionNotMet", "Labels fingerprint either invalid or resource labels have changed")
}

func (c *Cloud) getSerialPort(k *call) (proto.Message, *refusal) {
	v, refused := c.target(k)
	if refused != nil {
		return nil, refused
	}
	if v.status != StatusRunning {
		return nil, notReady(v.path())
	}
	console := v.console
	switch port := k.query.Get("port"); port {
	case "", "1":
	case "2", "3", "4":
		console = ""
	default:
		return nil, invalid("port", port, "Must be between 1 and 4.")
	}
	start, err := strconv.ParseInt(cmp.Or(k.query.Get("start"), "0"), 10, 64)
	if err != nil {
		return nil, invalid("start", k.query.Get("start"), "Must be an integer.")
	}
	end := int64(len(console))
	if start < 0 {
		start += end
	}
	start = min(max(start, 0), end)
	return &computepb.SerialPortOutput{
		Kind: new("compute#serialPortOutput"), SelfLink: new(linkPrefix + v.path() + "/serialPort"),
		// The round trip through runes mends a character that start cut in two.
		Contents: new(string([]rune(console[start:]))), Start: &start, Next: &end,
	}, nil
}

// metadata names the group that has made the VM, if one has.
func (v *vm) metadata() *computepb.Metadata {
	own := v.spec.props.GetMetadata()
	if v.mig == nil {
		return own
	}
	link := "projects/" + projectNumber + "/zones/" + v.zone.name + "/instanceGroupManagers/" + v.mig.name
	return &computepb.Metadata{Items: append(slices.Clip(own.GetItems()),
		&computepb.Items{Key: new("instance-template"), Value: &v.mig.template}, &computepb.Items{Key: new("created-by"), Value: &link})}
}

// instanceProto builds the costlier fields only if the mask wants them.
func (c *Cloud) instanceProto(v *vm, m mask) *computepb.Instance {
	p, z := v.spec.props, v.zone
	out := &computepb.Instance{
		Kind: new("compute#instance"), Id: &v.id, Name: &v.name, Zone: &z.link, Hostname: optional(v.hostname),
		Status: new(string(v.status)), DeletionProtection: new(v.protected), Labels: v.labels,
		MachineType: new(z.link + "/machineTypes/" + v.spec.machine.name), CreationTimestamp: c.timestamp(v.created),
		Description: p.Description, CanIpForward: p.CanIpForward, MinCpuPlatform: p.MinCpuPlatform,
		Metadata: v.metadata(), Tags: p.Tags, Scheduling: p.Scheduling, ServiceAccounts: p.ServiceAccounts,
		AdvancedMachineFeatures: p.AdvancedMachineFeatures, ReservationAffinity: p.ReservationAffinity,
		ShieldedInstanceConfig: p.ShieldedInstanceConfig, ConfidentialInstanceConfig: p.ConfidentialInstanceConfig,
		NetworkPerformanceConfig: p.NetworkPerformanceConfig,
	}
	if m.wants("selfLink") {
		out.SelfLink = new(linkPrefix + v.path())
	}
	if m.wants("lastStartTimestamp") || m.wants("lastStopTimestamp") {
		out.LastStartTimestamp, out.LastStopTimestamp = c.timestamp(v.started), c.timestamp(v.stopped)
	}
	if m.wants("labelFingerprint") {
		out.LabelFingerprint = new(labelFingerprint(v.labels))
	}
	if m.wants("networkInterfaces") {
		out.NetworkInterfaces = v.nicProtos()
	}
	if m.wants("disks") {
		out.Disks = v.diskProtos()
	}
	if m.wants("resourceStatus") {
		out.ResourceStatus = c.outlook(v, v.resourceStatus())
	}
	for _, gpu := range v.spec.gpus() {
		gpu.Type = z.link + "/acceleratorTypes/" + gpu.Type
		out.GuestAccelerators = append(out.GuestAccelerators, gpuProtos([]GPU{gpu})...)
	}
	if v.spec.policy != nil {
		out.ResourcePolicies = []string{linkPrefix + v.spec.policy.path()}
	}
	return out
}

// gpus are the machine type's own, or else those attached by hand.
func (s *spec) gpus() []GPU {
	if s.machine.gpus > 0 {
		return []GPU{{s.machine.gpuType, s.machine.gpus}}
	}
	var gpus []GPU
	for _, g := range s.props.GetGuestAccelerators() {
		gpus = append(gpus, GPU{g.GetAcceleratorType(), int(g.GetAcceleratorCount())})
	}
	return gpus
}

// diskProtos leaves out initializeParams, which is input only.
func (v *vm) diskProtos() []*computepb.AttachedDisk {
	var out []*computepb.AttachedDisk
	for i, d := range v.spec.props.GetDisks() {
		disk := &computepb.AttachedDisk{
			Kind: new("compute#attachedDisk"), Index: new(int32(i)), Boot: new(i == 0), AutoDelete: new(d.GetAutoDelete()),
			Type: d.Type, Mode: d.Mode, DiskSizeGb: new(cmp.Or(d.GetInitializeParams().GetDiskSizeGb(), imageGB)),
		}
		if name := v.diskName(i); name != "" {
			disk.Source = new(v.zone.link + "/disks/" + name)
		}
		out = append(out, disk)
	}
	return out
}

func (v *vm) resourceStatus() *computepb.ResourceStatus {
	out := &computepb.ResourceStatus{}
	if v.reservation != nil {
		out.ReservationConsumptionInfo = &computepb.ResourceStatusReservationConsumptionInfo{ConsumedReservation: new(v.reservation.path())}
	}
	m, p := v.spec.machine, v.spec.policy
	compact := p != nil && p.compact()
	if v.status != StatusRunning || (!compact && (m.series != "a3" || m.gpus != 8) && m.series != "a4" && m.series != "a4x") {
		return out
	}
	// A compact policy fills one block, and one sub-block at distance 1.
	block, subBlock := v.id%4, v.id/4%4
	if compact {
		if block = p.id; p.MaxDistance == 1 {
			subBlock = 0
		}
	}
	topology := &computepb.ResourceStatusPhysicalHostTopology{
		Cluster: new(v.zone.name + "-cluster"), Block: new(fmt.Sprintf("%032x", block)),
		Subblock: new(fmt.Sprintf("%016x%016x", block, subBlock)), Host: new(fmt.Sprintf("%032x", v.id)),
	}
	out.PhysicalHostTopology = topology
	out.PhysicalHost = new("/" + *topology.Block + "/" + *topology.Subblock + "/" + *topology.Host)
	return out
}

func (c *Cloud) instancePager(k *call) (*pager[*vm], *refusal) {
	p, refused := newPager(c, k, fieldSet[*vm]{
		labels: func(v *vm) map[string]string { return v.labels },
		scalars: map[string]func(*vm) string{
			"name":   func(v *vm) string { return v.name },
			"id":     func(v *vm) string { return strconv.FormatUint(v.id, 10) },
			"status": func(v *vm) string { return string(v.status) },
			"zone":   func(v *vm) string { return v.zone.link },
		},
	})
	if refused != nil {
		return nil, refused
	}
	filter := p.match
	p.match = func(v *vm) bool { return !c.now.Before(v.listedAt) && filter(v) }
	return p, nil
}

func (c *Cloud) instanceProtos(vms []*vm, m mask) []*computepb.Instance {
	out := make([]*computepb.Instance, len(vms))
	for i, v := range vms {
		out[i] = c.instanceProto(v, m)
	}
	return out
}

func (c *Cloud) listInstances(k *call) (proto.Message, *refusal) {
	p, refused := c.instancePager(k)
	if refused != nil {
		return nil, refused
	}
	items := c.instanceProtos(p.take(&k.zone.vms, ""), k.mask.below("items"))
	return &computepb.InstanceList{Kind: new("compute#instanceList"), Items: items, NextPageToken: p.next}, nil
}

func (c *Cloud) aggregateInstances(k *call) (proto.Message, *refusal) {
	p, refused := c.instancePager(k)
	if refused != nil {
		return nil, refused
	}
	out := &computepb.InstanceAggregatedList{Kind: new("compute#instanceAggregatedList"), Items: map[string]*computepb.InstancesScopedList{}}
	for _, z := range sortedValues(k.project.zones) {
		key := "zones/" + z.name
		scoped := &computepb.InstancesScopedList{}
		warn := func(code, message string) {
			scoped.Warning = &computepb.Warning{Code: &code, Message: &message, Data: []*computepb.Data{{Key: new("scope"), Value: &key}}}
		}
		switch {
		case z.name < p.zone || p.next != nil: // another page's
		case !c.unreachable[z.name]:
			scoped.Instances = c.instanceProtos(p.take(&z.vms, z.name), k.mask.below("items").below(key).below("instances"))
		case !k.dated && k.query.Get("returnPartialSuccess") != "true":
			return nil, unavailable()
		default:
			both, listed := c.opts.Lenient.BothOutageSigns, c.rand.IntN(2) == 0
			if both || listed {
				out.Unreachables = append(out.Unreachables, key)
			}
			if both || !listed {
				warn("UNREACHABLE", "The scope '"+key+"' is unreachable.")
			}
		}
		if len(scoped.Instances) == 0 && scoped.Warning == nil {
			warn("NO_RESULTS_ON_PAGE", "There are no results for scope '"+key+"' on this page.")
		}
		out.Items[key] = scoped
	}
	out.NextPageToken = p.next
	return out, nil
}
