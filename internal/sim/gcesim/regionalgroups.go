package gcesim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// projectNumber stands for the project in a VM's created-by, as on Google.
const projectNumber = "123456789012"

// regionalGroup is a managed instance group that somebody else has made. It recreates a member that is deleted behind its back.
type regionalGroup struct {
	name    string
	region  *region
	created time.Time
	members map[string]*vm
}

func (g *regionalGroup) path() string { return g.region.path + "/instanceGroupManagers/" + g.name }

func (g *regionalGroup) link() string {
	return "projects/" + projectNumber + "/regions/" + g.region.name + "/instanceGroupManagers/" + g.name
}

// AddRegionalGroup adds an empty one. AddVM gives it members, by their MIG.
func (c *Cloud) AddRegionalGroup(project, regionName, name string) error {
	return c.inRegion(project, regionName, func(r *region) error {
		r.groups.put(name, &regionalGroup{name: name, region: r, created: c.now, members: map[string]*vm{}})
		return nil
	})
}

// RegionalGroups returns the names of those that there are.
func (c *Cloud) RegionalGroups() (names []string) {
	c.do(func() {
		for _, r := range c.allRegions() {
			for name := range r.groups.all() {
				names = append(names, name)
			}
		}
	})
	return names
}

// joining returns the group that a VM is to be added to, and marks the VM as that does.
func (r *region) joining(want *VM) (*regionalGroup, error) {
	if want.MIG == "" {
		return nil, nil
	}
	g := r.groups.get(want.MIG)
	if g == nil {
		return nil, errors.New("gcesim: no regional group " + want.MIG)
	}
	metadata := map[string]string{"created-by": g.link()}
	maps.Copy(metadata, want.Metadata)
	want.Metadata = metadata
	return g, nil
}

func (c *Cloud) heal(k *call, old *vm) {
	if g := old.group; g.members[old.name] == old {
		if a := c.try(c.newVM(old.spec, old.zone, old.name), nil); a.succeeded() {
			a.vm.group, g.members[old.name] = g, a.vm
			a.op = c.newOperation(&old.zone.scope, "operation", "insert", a.vm.path(), a.vm.id)
			c.create(k, []*attempt{a}, true)
		}
	}
}

func findRegionalGroup(k *call) (*regionalGroup, *refusal) {
	if g := k.region.groups.get(k.name); g != nil {
		return g, nil
	}
	return nil, notFound(k.region.path + "/instanceGroupManagers/" + k.name)
}

func (c *Cloud) listRegionalGroups(k *call) (proto.Message, *refusal) {
	fields := fieldSet[*regionalGroup]{scalars: map[string]func(*regionalGroup) string{"name": func(g *regionalGroup) string { return g.name }}}
	items, next, refused := listPage(c, k, &k.region.groups, fields, func(g *regionalGroup) *computepb.InstanceGroupManager {
		return &computepb.InstanceGroupManager{
			Kind: new("compute#instanceGroupManager"), Name: &g.name, Region: &g.region.link, SelfLink: new(linkPrefix + g.path()),
			CreationTimestamp: c.timestamp(g.created), TargetSize: new(int32(len(g.members))),
		}
	})
	return &computepb.RegionInstanceGroupManagerList{Kind: new("compute#regionInstanceGroupManagerList"), Items: items, NextPageToken: next}, refused
}

func (*Cloud) listRegionalMembers(k *call) (proto.Message, *refusal) {
	g, refused := findRegionalGroup(k)
	if refused != nil {
		return nil, refused
	}
	return &computepb.RegionInstanceGroupManagersListInstancesResponse{ManagedInstances: managedInstances(g.members)}, nil
}

func (c *Cloud) deleteRegionalMembers(k *call) (proto.Message, *refusal) {
	body := k.body.(*computepb.RegionInstanceGroupManagersDeleteInstancesRequest)
	g, refused := findRegionalGroup(k)
	if refused != nil {
		return nil, refused
	}
	var doomed []*vm
	for _, link := range body.GetInstances() {
		at, ok := parseRef(link, k.Project, "instances", "zones")
		switch v := g.members[at.name]; {
		case !ok:
			return nil, malformedURL("resource.instances", link)
		case v != nil && v.zone.name == at.where && !v.deleting:
			doomed = append(doomed, v)
		case !body.GetSkipInstancesOnValidationError():
			return nil, invalid("resource.instances", link, fmt.Sprintf("The instance is not a member of %s.", g.name))
		}
	}
	for _, v := range doomed {
		c.dismiss(k, g.members, v)
	}
	return c.finishLater(c.startOperation(k, "compute.regionInstanceGroupManagers.deleteInstances", g.path(), 0), nil, func() {})
}

func (c *Cloud) deleteRegionalGroup(k *call) (proto.Message, *refusal) {
	g, refused := findRegionalGroup(k)
	if refused != nil {
		return nil, refused
	}
	for _, name := range slices.Sorted(maps.Keys(g.members)) {
		c.dismiss(k, g.members, g.members[name])
	}
	return c.finishLater(c.startOperation(k, "compute.regionInstanceGroupManagers.delete", g.path(), 0), nil, func() { k.region.groups.remove(g.name) })
}
