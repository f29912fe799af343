package gce

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
)

const (
	// maxMembersPerCall is the most that deleteInstances takes.
	maxMembersPerCall = 1000
	// A group in bulk mode cannot be told to stop waiting. It can get its VMs, and they their jobs, while its delete waits for its turn.
	membersFreshFor = time.Second
)

// DeleteMIG cancels a MIG's wait and deletes all its parts, if a fresh read shows
// that m.Cluster made them. A MIG's name is never used again, so its identity
// cannot have changed. One that is gone already is a success. One that has a
// VM, or is about to, is InUse.
func (c *Client) DeleteMIG(ctx context.Context, m MIG) error {
	if m.Spans != "" {
		return c.deleteEmptied(ctx, m)
	}
	err := c.deleteManager(ctx, m, nil, nil)
	if err == nil {
		err = c.deletePart(ctx, m, call{method: "resourcePolicies.delete"}, m.regional(), func(ctx context.Context) (migPart, error) {
			return c.getPolicy(ctx, Policy{Project: m.Project, Region: m.Region(), Name: m.name()})
		}, func(ctx context.Context, id *string) (sdkOperation, error) {
			return c.policies.Delete(ctx, &computepb.DeleteResourcePolicyRequest{Project: m.Project, Region: m.Region(), ResourcePolicy: m.name(), RequestId: id})
		})
	}
	if err == nil {
		err = c.deletePart(ctx, m, call{method: "regionInstanceTemplates.delete"}, m.regional(), func(ctx context.Context) (migPart, error) {
			return invoke(ctx, c, call{method: "regionInstanceTemplates.get", lane: readLane, fields: migFields}, func(ctx context.Context) (*computepb.InstanceTemplate, error) {
				return c.regionTemplates.Get(ctx, &computepb.GetRegionInstanceTemplateRequest{Project: m.Project, Region: m.Region(), InstanceTemplate: m.name()}, noRetry())
			})
		}, func(ctx context.Context, id *string) (sdkOperation, error) {
			return c.regionTemplates.Delete(ctx, &computepb.DeleteRegionInstanceTemplateRequest{Project: m.Project, Region: m.Region(), InstanceTemplate: m.name(), RequestId: id})
		})
	}
	if err != nil {
		return fmt.Errorf("delete instance group %s in %s: %w", m.Name, m.Zone, err)
	}
	return nil
}

// deletePart deletes one of a MIG's resources, unless read fails or shows another's.
func (c *Client) deletePart(ctx context.Context, m MIG, k call, scope Operation,
	read func(context.Context) (migPart, error), remove func(ctx context.Context, id *string) (sdkOperation, error),
) error {
	part, err := read(ctx)
	if err == nil {
		err = m.owns(part)
	}
	if err == nil {
		id := uuid.NewString()
		k.lane = deleteLane
		err = c.mutate(ctx, k, scope, func(ctx context.Context) (sdkOperation, error) { return remove(ctx, &id) })
	}
	if ClassOf(err) == NotFound {
		// If it is only the operation that has expired, a list finds what is left.
		return nil
	}
	return err
}

// anyCluster stands for the name in a MIG that has a VM of ours. The cluster may have been renamed since.
const anyCluster = "*"

func (m MIG) owns(part migPart) error {
	if maker := readMIG(m.Project, part).Cluster; maker == "" || maker != m.Cluster && m.Cluster != anyCluster {
		return &Error{Class: Denied, Message: "this cluster did not make " + m.name()}
	}
	return nil
}

// deleteManager deletes the group itself, and with it the doomed VMs, if it has no others.
func (c *Client) deleteManager(ctx context.Context, m MIG, doomed map[string]bool, precondition Precondition) error {
	var looked time.Time
	noOthers := func(ctx context.Context) error {
		all, err := c.members(ctx, m)
		if staying := slices.DeleteFunc(all.where(member.exists), func(name string) bool { return doomed[name] }); len(staying) > 0 {
			err = &Error{Class: InUse, Message: fmt.Sprintf("its instance group still has %.200s", strings.Join(staying, ", "))}
		}
		looked = time.Now()
		return err
	}
	k := call{method: "instanceGroupManagers.delete", precondition: func(ctx context.Context) (err error) {
		if time.Since(looked) > membersFreshFor {
			err = noOthers(ctx)
		}
		if err == nil && precondition != nil {
			err = precondition(ctx)
		}
		return err
	}}
	return c.deletePart(ctx, m, k, m.zonal(), func(ctx context.Context) (migPart, error) {
		manager, err := c.getMIG(ctx, m)
		if err == nil {
			err = m.owns(manager)
		}
		if err == nil {
			err = c.cancelRequest(ctx, m)
		}
		if err == nil {
			err = noOthers(ctx)
		}
		return manager, err
	}, func(ctx context.Context, id *string) (sdkOperation, error) {
		return c.migs.Delete(ctx, &computepb.DeleteInstanceGroupManagerRequest{Project: m.Project, Zone: m.Zone, InstanceGroupManager: m.name(), RequestId: id})
	})
}

// cancelRequest returns nil once the MIG's resize request can make no more VMs.
func (c *Client) cancelRequest(ctx context.Context, m MIG) error {
	request, err := c.resizeRequest(ctx, m)
	if !isActive(request) {
		return err
	}
	cancel := &computepb.CancelInstanceGroupManagerResizeRequestRequest{
		Project: m.Project, Zone: m.Zone, InstanceGroupManager: m.name(), ResizeRequest: m.name(), RequestId: new(uuid.NewString()),
	}
	refusal := c.mutate(ctx, call{method: "instanceGroupManagerResizeRequests.cancel", lane: deleteLane}, m.zonal(), func(ctx context.Context) (sdkOperation, error) {
		return c.resizeRequests.Cancel(ctx, cancel)
	})
	// Either answer proves nothing: the request may have succeeded meanwhile.
	if request, err = c.resizeRequest(ctx, m); !isActive(request) {
		return err
	}
	if ClassOf(refusal) == Denied {
		return refusal
	}
	return &Error{Class: Unavailable, Message: "its resize request is still " + request.GetState()}
}

// deleteMembers takes over the VMs that a MIG has or may have, which might recreate one that
// is deleted behind its back, and returns the others.
func (d *deletion) deleteMembers(ctx context.Context, vms []Doomed) (others []Doomed) {
	if !slices.ContainsFunc(vms, func(vm Doomed) bool { return vm.MIG != "" || vm.Adopted }) {
		return vms // a copy would last as long as the deletes
	}
	var adopted []Doomed
	groups := groupsOfVMs{}
	for _, vm := range vms {
		switch {
		case vm.MIG != "":
			groups.add(MIG{Name: vm.MIG, Project: vm.Project, Zone: vm.Zone, Cluster: anyCluster}, vm)
		case vm.Adopted:
			adopted = append(adopted, vm)
		default:
			others = append(others, vm)
		}
	}
	d.dismissAll(ctx, groups)
	if len(adopted) > 0 {
		d.followers.Go(func() { d.deleteAdopted(ctx, adopted) })
	}
	return others
}

// groupsOfVMs are doomed VMs, by where their group is and its name.
type groupsOfVMs map[string]*doomedMembers

type doomedMembers struct {
	group MIG
	vms   []Doomed
}

func (g groupsOfVMs) add(m MIG, vm Doomed) {
	key := strings.Join([]string{m.name(), m.Project, m.Zone, m.Spans}, " ")
	g[key] = cmp.Or(g[key], &doomedMembers{group: m})
	g[key].vms = append(g[key].vms, vm)
}

func (d *deletion) dismissAll(ctx context.Context, groups groupsOfVMs) {
	for i, key := range slices.Sorted(maps.Keys(groups)) {
		d.followers.Go(func() {
			inturn.Wait(i + 1)
			err := d.client.dismiss(ctx, groups[key].group, groups[key].vms)
			if m := groups[key].group; err == nil && m.goesWith(groups[key].vms[0].Name) {
				_ = d.client.deleteEmptied(ctx, m) // the VMs have gone all the same, and an empty group costs nothing
			}
			inturn.Each(groups[key].vms, func(_ int, vm Doomed) {
				if err == nil {
					d.confirm(ctx, vm)
				} else {
					d.finish(vm.Ref, err)
				}
			})
		})
	}
}

// deleteAdopted first reads which of the VMs belong to a group of somebody else's.
func (d *deletion) deleteAdopted(ctx context.Context, vms []Doomed) {
	owners, faults := make([]MIG, len(vms)), make([]error, len(vms))
	inturn.Each(vms, func(i int, vm Doomed) { owners[i], faults[i] = d.client.groupOf(ctx, vm.Ref) })
	var loose []Doomed
	groups := groupsOfVMs{}
	for i, vm := range vms {
		switch {
		case faults[i] != nil:
			d.finish(vm.Ref, faults[i])
		case owners[i].Name != "":
			groups.add(owners[i], vm)
		default:
			loose = append(loose, vm)
		}
	}
	d.dismissAll(ctx, groups)
	d.sendAll(ctx, loose)
}

// confirm deletes by ID what a MIG has let go of without deleting it, as when
// somebody has abandoned the VM or deleted the group. Mostly it is gone.
func (d *deletion) confirm(ctx context.Context, vm Doomed) {
	if _, err := d.client.get(ctx, vm.Location(), vm.id(), "id"); err != nil {
		d.finish(vm.Ref, err)
		return
	}
	d.send(ctx, vm, false)
}

// dismiss returns once the MIG no longer has the VMs. It goes by name, which is
// safe: the next VM that we make of a name is not this MIG's.
func (c *Client) dismiss(ctx context.Context, m MIG, vms []Doomed) error {
	doomed := make(map[string]bool, len(vms))
	var links []string
	for _, vm := range vms {
		doomed[vm.Name], links = true, append(links, "zones/"+vm.Zone+"/instances/"+vm.Name)
	}
	if m.Name.Whole() {
		return c.deleteManager(ctx, m, doomed, preconditionOfAll(vms))
	}
	for batch := range slices.Chunk(links, maxMembersPerCall) {
		err := c.deleteInstances(ctx, m, batch, preconditionOfAll(vms))
		if err != nil && ClassOf(err) != NotFound {
			return err
		}
	}
	// The operation ends when the deletes are scheduled.
	return c.awaitMembers(ctx, m, watchPatience, "deleted", func(m member) bool { return m.exists() && doomed[m.GetName()] })
}

func (c *Client) deleteInstances(ctx context.Context, m MIG, links []string, precondition Precondition) error {
	k, id := call{method: "instanceGroupManagers.deleteInstances", lane: deleteLane, precondition: precondition}, new(uuid.NewString())
	if m.Spans != "" {
		k.method = "regionInstanceGroupManagers.deleteInstances"
		return c.mutate(ctx, k, m.regional(), func(ctx context.Context) (sdkOperation, error) {
			return c.regionMIGs.DeleteInstances(ctx, &computepb.DeleteInstancesRegionInstanceGroupManagerRequest{
				Project: m.Project, Region: m.Spans, InstanceGroupManager: m.name(), RequestId: id,
				RegionInstanceGroupManagersDeleteInstancesRequestResource: &computepb.RegionInstanceGroupManagersDeleteInstancesRequest{Instances: links, SkipInstancesOnValidationError: new(true)},
			})
		})
	}
	return c.mutate(ctx, k, m.zonal(), func(ctx context.Context) (sdkOperation, error) {
		return c.migs.DeleteInstances(ctx, &computepb.DeleteInstancesInstanceGroupManagerRequest{
			Project: m.Project, Zone: m.Zone, InstanceGroupManager: m.name(), RequestId: id,
			InstanceGroupManagersDeleteInstancesRequestResource: &computepb.InstanceGroupManagersDeleteInstancesRequest{Instances: links, SkipInstancesOnValidationError: new(true)},
		})
	})
}

func preconditionOfAll(vms []Doomed) Precondition {
	return func(ctx context.Context) error {
		for _, vm := range vms {
			if vm.Precondition != nil {
				if err := vm.Precondition(ctx); err != nil {
					return err
				}
			}
		}
		return nil
	}
}
