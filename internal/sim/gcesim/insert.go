package gcesim

import (
	"cmp"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

func (c *Cloud) insertInstance(k *call) (proto.Message, *refusal) {
	body := k.body.(*computepb.Instance)
	override, refused := overridesOf(k.zone, body)
	if refused := cmp.Or(checkName("resource.name", body.GetName()), checkHostname(body.GetHostname()), refused); refused != nil {
		return nil, refused
	}
	if existing := k.zone.vms.get(body.GetName()); existing != nil {
		return nil, alreadyExists(existing.path())
	}
	props, refused := c.merged(k, k.query.Get("sourceInstanceTemplate"), override)
	if refused != nil {
		return nil, refused
	}
	s, refused := c.newSpec(k.region, props)
	if refused != nil {
		return nil, refused
	}
	if refused := cmp.Or(c.authorizeVMs(k, s), c.checkZone(s, k.zone), c.admit(k, "insert", c.opts.Limits.Inserts, 1)); refused != nil {
		return nil, refused
	}
	v := c.newVM(s, k.zone, body.GetName())
	v.hostname, v.protected = body.GetHostname(), body.GetDeletionProtection()
	a := c.try(v, k.injectedFailures()(v.name))
	a.op = c.startOperation(k, "insert", v.path(), v.id)
	c.create(k, []*attempt{a}, true)
	return c.operationProto(a.op), nil
}

// overridesOf turns an Instance, whose references must be URLs, into a template's format.
func overridesOf(z *zone, body *computepb.Instance) (*computepb.InstanceProperties, *refusal) {
	props := &computepb.InstanceProperties{}
	dst := props.ProtoReflect()
	for f, value := range body.ProtoReflect().Range {
		if same := dst.Descriptor().Fields().ByName(f.Name()); same != nil {
			dst.Set(same, value)
		}
	}
	var refused *refusal
	toName := func(link *string, field, collection string, in *scope) {
		if link == nil {
			return
		}
		at, ok := parseRef(*link, z.project.name, collection, "zones", "regions")
		switch {
		case !ok:
			refused = cmp.Or(refused, malformedURL(field, *link))
		case at.where != in.name:
			refused = cmp.Or(refused, invalid(field, *link, "The resource must be in '"+in.name+"'."))
		}
		*link = at.name
	}
	toName(props.MachineType, "resource.machineType", "machineTypes", &z.scope)
	for _, disk := range props.GetDisks() {
		if params := disk.GetInitializeParams(); params != nil {
			toName(params.DiskType, "resource.disks.initializeParams.diskType", "diskTypes", &z.scope)
		}
	}
	for _, gpu := range props.GetGuestAccelerators() {
		toName(gpu.AcceleratorType, "resource.guestAccelerators.acceleratorType", "acceleratorTypes", &z.scope)
	}
	for i := range props.GetResourcePolicies() {
		toName(&props.ResourcePolicies[i], "resource.resourcePolicies", "resourcePolicies", &z.region.scope)
	}
	return props, refused
}
