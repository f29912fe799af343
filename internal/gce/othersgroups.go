package gce

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
)

// groupOf returns the instance group that has made a VM, or none. Only the VM's metadata tells, which no list of ours reads.
func (c *Client) groupOf(ctx context.Context, vm Ref) (MIG, error) {
	read, err := c.get(ctx, vm.Location(), vm.id(), "metadata")
	for _, item := range read.GetMetadata().GetItems() {
		// The link has the project's number.
		if link := item.GetValue(); item.GetKey() == "created-by" && segmentAfter(link, "instanceGroupManagers") != "" {
			return MIG{Name: MIGName(lastSegment(link)), Project: vm.Project, Zone: segmentAfter(link, "zones"), Spans: segmentAfter(link, "regions")}, nil
		}
	}
	return MIG{}, err
}

// toolkitFlexName is the only mark of the groups that Cluster Toolkit's scripts make for flex-start VMs: CLUSTER-NODESET-[job-ID-]RANDOM.
func toolkitFlexName() *regexp.Regexp {
	return regexp.MustCompile(`^([a-z][-a-z0-9]*?)-([a-z0-9]+)-(?:job-\d+-)?[0-9a-f]{8}$`)
}

// toolkitMIGs lists those. A site that has none need not let us look.
func (c *Client) toolkitMIGs(ctx context.Context, project, region string) (all []MIG, err error) {
	pattern := toolkitFlexName()
	_, err = eachItem(ctx, c, call{method: "regionInstanceGroupManagers.list", fields: "name,creationTimestamp"},
		func(ctx context.Context) pageFetcher[*computepb.InstanceGroupManager] {
			return c.regionMIGs.List(ctx, &computepb.ListRegionInstanceGroupManagersRequest{Project: project, Region: region}).InternalFetch
		}, func(g *computepb.InstanceGroupManager) bool {
			if match := pattern.FindStringSubmatch(g.GetName()); match != nil {
				all = append(all, MIG{
					Name: MIGName(g.GetName()), Project: project, Spans: region, Cluster: match[1], Nodeset: match[2], Created: c.transport.clock.past(g.GetCreationTimestamp()),
				})
			}
			return true
		})
	if ClassOf(err) == Denied {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return gather(ctx, all, func(ctx context.Context, m MIG) ([]MIG, error) {
		found, err := c.members(ctx, m)
		if ClassOf(err) == NotFound {
			return nil, nil
		}
		for _, member := range found {
			if member.exists() || member.awaited() {
				m.Members = append(m.Members, member.GetId())
			}
		}
		return []MIG{m}, err
	})
}

// deleteEmptied deletes a group of the Toolkit's if it neither has a VM nor waits for one. Its template is the nodeset's.
func (c *Client) deleteEmptied(ctx context.Context, m MIG) error {
	found, err := c.members(ctx, m)
	if names := found.where(func(m member) bool { return m.exists() || m.awaited() }); len(names) > 0 {
		return &Error{Class: InUse, Message: "it still has " + names[0]}
	}
	switch id := new(uuid.NewString()); {
	case err != nil:
	case m.Spans == "":
		err = c.mutate(ctx, call{method: "instanceGroupManagers.delete", lane: deleteLane}, m.zonal(), func(ctx context.Context) (sdkOperation, error) {
			return c.migs.Delete(ctx, &computepb.DeleteInstanceGroupManagerRequest{Project: m.Project, Zone: m.Zone, InstanceGroupManager: m.name(), RequestId: id})
		})
	default:
		err = c.mutate(ctx, call{method: "regionInstanceGroupManagers.delete", lane: deleteLane}, m.regional(), func(ctx context.Context) (sdkOperation, error) {
			return c.regionMIGs.Delete(ctx, &computepb.DeleteRegionInstanceGroupManagerRequest{Project: m.Project, Region: m.Spans, InstanceGroupManager: m.name(), RequestId: id})
		})
	}
	if err != nil && ClassOf(err) != NotFound {
		return fmt.Errorf("delete instance group %s in %s: %w", m.Name, m.Region(), err)
	}
	return nil
}

// goesWith reports whether it is a flex-start group that the Toolkit has made for a VM's nodeset. No list finds those of its first releases, which are zonal.
func (m MIG) goesWith(vm string) bool {
	match := toolkitFlexName().FindStringSubmatch(m.name())
	return m.Cluster == "" && match != nil && strings.HasPrefix(vm, match[1]+"-"+match[2]+"-")
}
