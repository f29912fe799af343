package gce

import (
	"context"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// single reports whether the order goes out through instances.insert.
func (o Order) single() bool { return o.Single || o.Address != "" }

// PerVM reports whether the blueprint has something that bulkInsert refuses: a fixed
// address, sole-tenant affinity or a boot disk from a snapshot. Such a VM needs an
// Order with Single set.
func (b *Blueprint) PerVM() bool {
	template := b.Template.properties
	return b.FixesAddress() || len(template.GetScheduling().GetNodeAffinities()) > 0 ||
		slices.ContainsFunc(template.GetDisks(), func(d *computepb.AttachedDisk) bool {
			return d.GetBoot() && d.GetInitializeParams().GetSourceSnapshot() != ""
		})
}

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
	zone := "zones/" + cr.Zones[0]
	linkPolicies := func(names []string) {
		for i := range names {
			names[i] = *linkTo("projects/"+cr.Project+"/regions/"+cr.Region+"/resourcePolicies/", &names[i])
		}
	}
	vm.MachineType = linkTo(zone+"/machineTypes/", vm.MachineType)
	linkPolicies(vm.GetResourcePolicies())
	for _, disk := range vm.GetDisks() {
		disk.Source = linkTo(zone+"/disks/", disk.Source)
		if params := disk.GetInitializeParams(); params != nil {
			params.DiskType = linkTo(zone+"/diskTypes/", params.DiskType)
			linkPolicies(params.GetResourcePolicies())
		}
	}
	if cr.Address != "" {
		vm.NetworkInterfaces = cloneNICs(cr.Blueprint.nics())
		vm.NetworkInterfaces[0].NetworkIP = &cr.Address
	}
	return vm
}

// linkTo puts a bare name into a collection, and leaves anything else as it is.
func linkTo(collection string, name *string) *string {
	if name == nil || strings.Contains(*name, "/") {
		return name
	}
	return new(collection + *name)
}
