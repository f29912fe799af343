package gce

import (
	"context"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// single reports whether the order goes out through instances.insert.
func (o Order) single() bool { return o.Single || o.Address != "" }

func (c *Client) insert(ctx context.Context, cr Creation) (Operation, *computepb.Operation, error) {
	if len(cr.Names) != 1 || len(cr.Zones) != 1 {
		return Operation{}, nil, &Error{Class: Invalid, Message: "a single insert takes one name and one zone"}
	}
	ref := Operation{Project: cr.Project, Zone: cr.Zones[0]}
	request := &computepb.InsertInstanceRequest{
		Project: cr.Project, Zone: ref.Zone, RequestId: &cr.RequestID,
		SourceInstanceTemplate: new(cr.Blueprint.Template.Ref.String()), InstanceResource: cr.instance(),
	}
	k := call{method: "instances.insert", lane: insertLane, persist: true, retrying: cr.Retrying}
	op, err := c.start(ctx, k, func(ctx context.Context) (sdkOperation, error) { return c.instances.Insert(ctx, request) })
	ref.Name = op.GetName()
	return ref, op, err
}

// instance puts the overrides in the form that instances.insert wants. Its
// fields have the names of a template's, but hold links where those hold names.
func (cr Creation) instance() *computepb.Instance {
	vm := &computepb.Instance{Name: &cr.Names[0]}
	fields := vm.ProtoReflect()
	for field, value := range cr.properties().ProtoReflect().Range {
		fields.Set(fields.Descriptor().Fields().ByName(field.Name()), value)
	}
	if vm.MachineType != nil {
		vm.MachineType = new("zones/" + cr.Zones[0] + "/machineTypes/" + vm.GetMachineType())
	}
	if cr.Address != "" {
		vm.NetworkInterfaces = cloneNICs(cr.Blueprint.nics())
		vm.NetworkInterfaces[0].NetworkIP = &cr.Address
	}
	return vm
}
