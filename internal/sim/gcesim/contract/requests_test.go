package contract

import (
	"errors"
	"net/http"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/iterator"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

func (p *project) subnetRef() gce.SubnetRef {
	return gce.SubnetRef{Project: p.id, Region: p.region, Name: p.subnet}
}

func (p *project) machineType(name string) *string {
	return new("zones/" + p.zone + "/machineTypes/" + name)
}

// vm is the cheapest there is. It has no account and no external address, and
// deletes itself after an hour should the test be killed.
func (p *project) vm(short string) *computepb.Instance {
	return &computepb.Instance{
		Name: new(p.name(short)), MachineType: p.machineType("e2-micro"), Labels: map[string]string{testLabel: p.prefix},
		Disks: []*computepb.AttachedDisk{{
			Boot: new(true), AutoDelete: new(true),
			InitializeParams: &computepb.AttachedDiskInitializeParams{SourceImage: new(plainImage)},
		}},
		NetworkInterfaces: []*computepb.NetworkInterface{{Subnetwork: new(p.subnetRef().String())}},
		Scheduling:        &computepb.Scheduling{MaxRunDuration: &computepb.Duration{Seconds: new(int64(3600))}, InstanceTerminationAction: new("DELETE")},
	}
}

func (p *project) bulkBody(minCount int64, shorts ...string) *computepb.BulkInsertInstanceResource {
	vm := p.vm(shorts[0])
	body := &computepb.BulkInsertInstanceResource{
		Count: new(int64(len(shorts))), MinCount: &minCount,
		PerInstanceProperties: map[string]*computepb.BulkInsertInstanceResourcePerInstanceProperties{},
		InstanceProperties: &computepb.InstanceProperties{
			MachineType: new(lastSegment(vm.GetMachineType())), Labels: vm.Labels, Disks: vm.Disks, NetworkInterfaces: vm.NetworkInterfaces, Scheduling: vm.Scheduling,
		},
	}
	for _, short := range shorts {
		body.PerInstanceProperties[p.name(short)] = &computepb.BulkInsertInstanceResourcePerInstanceProperties{}
	}
	return body
}

func (p *project) insert(vm *computepb.Instance, requestID string) (*compute.Operation, error) {
	return p.note(p.instances.Insert(p.ctx, &computepb.InsertInstanceRequest{Project: p.id, Zone: p.zone, InstanceResource: vm, RequestId: &requestID}))
}

func (p *project) bulk(body *computepb.BulkInsertInstanceResource, requestID string) (*compute.Operation, error) {
	return p.note(p.instances.BulkInsert(p.ctx, &computepb.BulkInsertInstanceRequest{
		Project: p.id, Zone: p.zone, BulkInsertInstanceResourceResource: body, RequestId: &requestID,
	}))
}

func (p *project) regionalBulk(body *computepb.BulkInsertInstanceResource, requestID string) (*compute.Operation, error) {
	return p.note(p.regional.BulkInsert(p.ctx, &computepb.BulkInsertRegionInstanceRequest{
		Project: p.id, Region: p.region, BulkInsertInstanceResourceResource: body, RequestId: &requestID,
	}))
}

func (p *project) remove(nameOrID string) (*compute.Operation, error) {
	return p.note(p.instances.Delete(p.ctx, &computepb.DeleteInstanceRequest{Project: p.id, Zone: p.zone, Instance: nameOrID}))
}

func (p *project) reserve(short, ip string) (*compute.Operation, error) {
	return p.note(p.addresses.Insert(p.ctx, &computepb.InsertAddressRequest{Project: p.id, Region: p.region, AddressResource: &computepb.Address{
		Name: new(p.name(short)), Address: &ip, AddressType: new("INTERNAL"), Subnetwork: new(p.subnetRef().String()),
	}}))
}

// getIn returns nil for a VM that does not exist.
func (p *project) getIn(zone, short string) *computepb.Instance {
	p.Helper()
	vm, err := p.instances.Get(p.ctx, &computepb.GetInstanceRequest{Project: p.id, Zone: zone, Instance: p.name(short)})
	if status(err) != http.StatusNotFound {
		p.must(err)
	}
	return vm
}

func (p *project) get(short string) *computepb.Instance {
	p.Helper()
	return p.getIn(p.zone, short)
}

func (p *project) create(vm *computepb.Instance) *computepb.Instance {
	p.Helper()
	p.done(p.insert(vm, newID()))
	made, err := p.instances.Get(p.ctx, &computepb.GetInstanceRequest{Project: p.id, Zone: p.zone, Instance: vm.GetName()})
	p.must(err)
	return made
}

// operations lists the zone's operations that pass a filter.
func (p *project) operations(filter string) (all []*computepb.Operation) {
	p.Helper()
	list := p.zoneOps.List(p.ctx, &computepb.ListZoneOperationsRequest{Project: p.id, Zone: p.zone, Filter: &filter})
	for {
		op, err := list.Next()
		if errors.Is(err, iterator.Done) {
			return all
		}
		p.must(err)
		all = append(all, op)
	}
}
