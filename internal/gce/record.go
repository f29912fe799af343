package gce

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"unique"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/go-json-experiment/json"
)

// instanceFields is the field mask for a record. It leaves out metadata, which
// is most of a VM's.
const instanceFields = "id,name,status,creationTimestamp,labels,machineType,deletionProtection," +
	"lastStartTimestamp,lastStopTimestamp,disks(diskSizeGb)," +
	"networkInterfaces(networkIP),scheduling(provisioningModel,preemptible)," +
	"resourcePolicies,resourceStatus(physicalHostTopology(block,subblock)," + outlookFields + ")"

// record is a VM as the API sends it. Each sync reads every VM, and the SDK's
// decoder would take most of its time and memory. Even encoding/json would take nearly half.
type record struct {
	ID                 uint64            `json:"id,string"`
	Name               string            `json:"name"`
	Status             Status            `json:"status"`
	CreationTimestamp  string            `json:"creationTimestamp"`
	Labels             map[string]string `json:"labels"`
	MachineType        string            `json:"machineType"`
	DeletionProtection bool              `json:"deletionProtection"`
	LastStartTimestamp string            `json:"lastStartTimestamp"`
	LastStopTimestamp  string            `json:"lastStopTimestamp"`
	Disks              []struct {
		GB int `json:"diskSizeGb,string"`
	} `json:"disks"` // the boot disk comes first
	NetworkInterfaces []struct {
		NetworkIP string `json:"networkIP"`
	} `json:"networkInterfaces"`
	Scheduling struct {
		ProvisioningModel string `json:"provisioningModel"`
		Preemptible       bool   `json:"preemptible"`
	} `json:"scheduling"`
	ResourcePolicies []string `json:"resourcePolicies"`
	ResourceStatus   struct {
		PhysicalHostTopology struct {
			Block    string `json:"block"`
			Subblock string `json:"subblock"`
		} `json:"physicalHostTopology"`
		outlookRecord
	} `json:"resourceStatus"`
}

func (r *record) instance(zone Zone, clock *clock) (Instance, error) {
	if r.Name == "" {
		return Instance{}, errors.New("the answer has a VM without a name")
	}
	request := r.Labels[RequestLabel]
	delete(r.Labels, RequestLabel)
	lead := clock.currentLead()
	vm := Instance{
		Ref:         Ref{Project: zone.Project, Zone: zone.Name, Name: r.Name, ID: r.ID},
		Status:      interned(r.Status),
		Created:     stampOf(r.CreationTimestamp).Time(lead),
		Usage:       Usage{stampOf(r.LastStartTimestamp), stampOf(r.LastStopTimestamp), lead, 0},
		Labels:      r.Labels,
		RequestID:   request,
		MachineType: interned(lastSegment(r.MachineType)),
		Spot:        r.Scheduling.ProvisioningModel == "SPOT" || r.Scheduling.Preemptible,
		Protected:   r.DeletionProtection,
		Block:       r.ResourceStatus.PhysicalHostTopology.Block,
		SubBlock:    r.ResourceStatus.PhysicalHostTopology.Subblock,
		FlexStart:   r.Scheduling.ProvisioningModel == flexStart,
		MIG:         migOf(request),
	}
	vm.Outlook = r.ResourceStatus.outlook(vm.MIG != "")
	if len(r.Disks) > 0 {
		vm.Usage.BootDiskGB = r.Disks[0].GB
	}
	if len(r.ResourcePolicies) > 0 {
		vm.Policy = interned(lastSegment(r.ResourcePolicies[0]))
	}
	if len(r.NetworkInterfaces) > 0 {
		vm.IP = r.NetworkInterfaces[0].NetworkIP
	}
	return vm, nil
}

// interned shares a text among VMs, and frees the link that it was cut from.
func interned[T ~string](text T) T { return unique.Make(text).Value() }

// List visits a zone's VMs that have a label. Asking zone by zone makes an
// outage an error; the aggregated list would succeed without that zone. A new
// VM may be missing for a while, so an absence here proves nothing.
func (c *Client) List(ctx context.Context, zone Zone, label Label, visit func(Instance)) error {
	return c.listMatching(ctx, zone, label.filter(), visit)
}

// ListOthers is List for the VMs that some daemon has labelled, and that lack this label.
func (c *Client) ListOthers(ctx context.Context, zone Zone, label Label, visit func(Instance)) error {
	return c.listMatching(ctx, zone, new(fmt.Sprintf("(labels.%s:*) (labels.%s != %q)", IdentityLabel, label.Key, label.Value)), visit)
}

func (c *Client) listMatching(ctx context.Context, zone Zone, filter *string, visit func(Instance)) error {
	var vms []Instance
	_, err := listDecoded(ctx, c, zone, filter, instanceFields, func(body []byte) ([]Instance, string, error) {
		found := page[record]{Items: make([]record, 0, min(pageSize, len(body)/256))}
		err := json.Unmarshal(body, &found)
		vms = append(vms[:0], make([]Instance, len(found.Items))...)
		for i := 0; i < len(vms) && err == nil; i++ {
			if vms[i], err = found.Items[i].instance(zone, &c.transport.clock); i > 0 && maps.Equal(vms[i].Labels, vms[i-1].Labels) {
				vms[i].Labels = vms[i-1].Labels
			}
		}
		return vms, found.NextPageToken, err
	}, func(vm Instance) {
		if !vm.queued() {
			visit(vm)
		}
	})
	return err
}

// listIDs is List for a caller that only asks, again and again, which VMs there are.
func (c *Client) listIDs(ctx context.Context, zone Zone, label Label, visit func(id uint64)) (pages int, err error) {
	type onlyID struct {
		ID uint64 `json:"id,string"`
	}
	return listDecoded(ctx, c, zone, label.filter(), "id", func(body []byte) ([]onlyID, string, error) {
		var found page[onlyID]
		err := json.Unmarshal(body, &found)
		return found.Items, found.NextPageToken, err
	}, func(vm onlyID) { visit(vm.ID) })
}

type page[T any] struct {
	Items         []T    `json:"items"`
	NextPageToken string `json:"nextPageToken"`
}

// listDecoded lists VMs with a decoder of ours, which returns a page's items and the next one's token.
func listDecoded[T any](ctx context.Context, c *Client, zone Zone, filter *string, fields string, decode func(body []byte) ([]T, string, error), visit func(T)) (pages int, err error) {
	var (
		items []T
		next  string
	)
	k := call{method: "instances.list", fields: fields, decode: func(body []byte) (err error) {
		items, next, err = decode(body)
		return err
	}}
	request := &computepb.ListInstancesRequest{Project: zone.Project, Zone: zone.Name, Filter: filter}
	pages, err = eachItem(ctx, c, k, func(ctx context.Context) pageFetcher[T] {
		return func(size int, token string) ([]T, string, error) {
			_, _, err := c.instances.List(ctx, request).InternalFetch(size, token)
			return items, next, err
		}
	}, func(item T) bool {
		visit(item)
		return true
	})
	if err != nil {
		return pages, fmt.Errorf("list VMs in %s: %w", zone.Name, err)
	}
	return pages, nil
}

// read is List for one VM, and does not lag.
func (c *Client) read(ctx context.Context, zone Zone, name string) (vm Instance, err error) {
	_, err = c.getWith(ctx, zone, name, call{fields: instanceFields, decode: func(body []byte) (err error) {
		var r record
		if err = json.Unmarshal(body, &r); err == nil {
			vm, err = r.instance(zone, &c.transport.clock)
		}
		return err
	}})
	if vm.queued() {
		return Instance{}, &Error{Class: NotFound, Message: name + " still waits for capacity"}
	}
	return vm, err
}

// queued is true of what a group of ours lists while it waits. That is an order, and no VM yet.
func (vm Instance) queued() bool { return vm.Status == pending && vm.MIG != "" }
