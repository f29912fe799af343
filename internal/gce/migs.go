package gce

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
)

const (
	migPrefix   = "slurm-gcpd-"
	queuePrefix = migPrefix + "queue-"
	slicePrefix = migPrefix + "slice-"
	// migMark begins the description of a MIG's parts. It is not markPrefix, since
	// a workload policy goes with its MIG and not with its last VM.
	migMark = "slurm-gcpd-mig:"

	migFields = "name,description,creationTimestamp"
)

// MIGName names a managed instance group of ours, and with it its template, its
// workload policy and its resize request. Its VMs have it in RequestLabel.
type MIGName string

// NewMIGName returns the name that goes with a UUID. The VMs of a whole MIG can only be deleted together.
func NewMIGName(id string, whole bool) MIGName {
	if whole {
		return MIGName(slicePrefix + id)
	}
	return MIGName(queuePrefix + id)
}

// Whole reports whether the MIG's VMs can only be deleted together.
func (n MIGName) Whole() bool { return strings.HasPrefix(string(n), slicePrefix) }

func migOf(request string) MIGName {
	if strings.HasPrefix(request, migPrefix) {
		return MIGName(request)
	}
	return ""
}

// MIG is a managed instance group that serves one order, once. Its template is
// made first and deleted last, so any of its other parts may be missing.
type MIG struct {
	Name    MIGName `json:"name"`
	Project string  `json:"project"`
	Zone    string  `json:"zone"`
	Cluster string  `json:"cluster"`
	Nodeset string  `json:"nodeset"`
	Rung    int     `json:"rung,omitempty"`
	// Identity is that of its VMs' labels.
	Identity Identity `json:"identity,omitempty"`
	// Names are the VMs that it was asked for. A list leaves them out.
	Names   []string  `json:"names,omitempty"`
	Created time.Time `json:"created,omitzero"`

	// Spans is the region of a group that has no zone. Such a one is never of our making.
	Spans string `json:"-"`
	// Members are the ids of its VMs, with 0 for one that it waits for.
	Members []uint64 `json:"-"`
}

// Region returns the region of the MIG's zone.
func (m MIG) Region() string { return cmp.Or(m.Spans, regionOf(m.Zone)) }

func (m MIG) name() string { return string(m.Name) }

func (m MIG) zonal() Operation    { return Operation{Project: m.Project, Zone: m.Zone} }
func (m MIG) regional() Operation { return Operation{Project: m.Project, Region: m.Region()} }

func (m MIG) link(collection string) *string {
	return new("projects/" + m.Project + "/regions/" + m.Region() + "/" + collection + "/" + m.name())
}

func (m MIG) description() *string {
	return new(stamped(migMark+strings.Join([]string{m.Cluster, m.Nodeset, m.Zone, strconv.Itoa(m.Rung)}, ":"), m.Identity))
}

// migPart is a MIG, its template or its policy, as read.
type migPart interface {
	GetName() string
	GetDescription() string
	GetCreationTimestamp() string
}

// readMIG returns the MIG that a part belongs to, which has no Cluster unless a daemon made it.
func readMIG(project string, part migPart) MIG {
	rest, marked := strings.CutPrefix(part.GetDescription(), migMark)
	fields := strings.Split(rest, ":")
	if !marked || len(fields) < 4 || !strings.HasPrefix(part.GetName(), migPrefix) {
		return MIG{}
	}
	rung, _ := strconv.Atoi(fields[3]) // we wrote it
	id, _ := Unstamp(strings.Join(fields[4:], ":"))
	return MIG{
		Name: MIGName(part.GetName()), Project: project, Cluster: fields[0], Nodeset: fields[1], Zone: fields[2], Rung: max(rung, 0),
		Identity: id,
	}
}

// MIGs lists the MIGs that any daemon has made in a region, those of which only a part is left included,
// and those of Cluster Toolkit.
func (c *Client) MIGs(ctx context.Context, project, region string) ([]MIG, error) {
	var all []MIG
	seen, filter := map[MIGName]bool{}, new("name eq '"+migPrefix+".*'")
	add := func(part migPart) bool {
		if m := readMIG(project, part); m.Cluster != "" && !seen[m.Name] {
			m.Created = c.transport.clock.past(part.GetCreationTimestamp())
			all, seen[m.Name] = append(all, m), true
		}
		return true
	}
	_, err := eachItem(ctx, c, call{method: "regionInstanceTemplates.list", fields: migFields},
		func(ctx context.Context) pageFetcher[*computepb.InstanceTemplate] {
			return c.regionTemplates.List(ctx, &computepb.ListRegionInstanceTemplatesRequest{Project: project, Region: region, Filter: filter}).InternalFetch
		}, func(p *computepb.InstanceTemplate) bool { return add(p) })
	if err == nil {
		// A policy's insert can land after the rest has been cleared away.
		_, err = eachItem(ctx, c, call{method: "resourcePolicies.list", fields: migFields},
			func(ctx context.Context) pageFetcher[*computepb.ResourcePolicy] {
				return c.policies.List(ctx, &computepb.ListResourcePoliciesRequest{Project: project, Region: region, Filter: filter}).InternalFetch
			}, func(p *computepb.ResourcePolicy) bool { return add(p) })
	}
	if err == nil {
		var others []MIG
		others, err = c.toolkitMIGs(ctx, project, region)
		all = append(all, others...)
	}
	if err != nil {
		return nil, fmt.Errorf("list instance groups in %s: %w", region, err)
	}
	slices.SortFunc(all, func(a, b MIG) int { return strings.Compare(a.name(), b.name()) })
	return all, nil
}

// Awaited returns the names of the VMs that a MIG still waits for.
func (c *Client) Awaited(ctx context.Context, m MIG) ([]string, error) {
	if m.Spans != "" {
		return nil, nil // no order of ours can take its place in the queue
	}
	var names []string
	request, err := c.resizeRequest(ctx, m)
	if isActive(request) {
		for _, config := range request.GetInstances() {
			names = append(names, config.GetName())
		}
	} else if err == nil {
		var all members
		all, err = c.members(ctx, m)
		names = all.where(member.awaited)
	}
	if err != nil && ClassOf(err) != NotFound {
		return nil, fmt.Errorf("read instance group %s: %w", m.Name, err)
	}
	return names, nil
}

func (c *Client) getMIG(ctx context.Context, m MIG) (*computepb.InstanceGroupManager, error) {
	k := call{method: "instanceGroupManagers.get", lane: readLane, fields: migFields + ",status(bulkInstanceOperation,appliedAcceleratorTopologies)"}
	return invoke(ctx, c, k, func(ctx context.Context) (*computepb.InstanceGroupManager, error) {
		return c.migs.Get(ctx, &computepb.GetInstanceGroupManagerRequest{Project: m.Project, Zone: m.Zone, InstanceGroupManager: m.name()}, noRetry())
	})
}

// SliceFailure returns Google's words if a group's slice has failed, which it can while its VMs run on.
func (c *Client) SliceFailure(ctx context.Context, m MIG) (string, error) {
	manager, err := c.getMIG(ctx, m)
	for _, topology := range manager.GetStatus().GetAppliedAcceleratorTopologies() {
		if topology.GetState() == "FAILED" {
			return cmp.Or(causeOf(topology.GetStateDetails().GetError()), &Error{Message: "no reason is given"}).Error(), nil
		}
	}
	if err != nil && ClassOf(err) != NotFound {
		return "", fmt.Errorf("read instance group %s: %w", m.Name, err)
	}
	return "", nil
}

// resizeRequest returns nil if the MIG has none.
func (c *Client) resizeRequest(ctx context.Context, m MIG) (*computepb.InstanceGroupManagerResizeRequest, error) {
	if m.Name.Whole() {
		return nil, nil
	}
	k := call{method: "instanceGroupManagerResizeRequests.get", lane: readLane}
	request, err := invoke(ctx, c, k, func(ctx context.Context) (*computepb.InstanceGroupManagerResizeRequest, error) {
		return c.resizeRequests.Get(ctx, &computepb.GetInstanceGroupManagerResizeRequestRequest{
			Project: m.Project, Zone: m.Zone, InstanceGroupManager: m.name(), ResizeRequest: m.name(),
		}, noRetry())
	})
	if ClassOf(err) == NotFound {
		return nil, nil
	}
	return request, err
}

// isActive reports whether a request may yet make VMs. Google adds states at times.
func isActive(r *computepb.InstanceGroupManagerResizeRequest) bool {
	return r != nil && !slices.Contains([]string{"SUCCEEDED", "FAILED", "CANCELLED"}, r.GetState())
}

// member is a MIG's entry for a VM, which it has before the VM exists and may keep after.
// One that is queued has a name, but no link.
type member struct{ *computepb.ManagedInstance }

func (m member) exists() bool {
	return m.GetInstanceStatus() != "" && m.GetInstanceStatus() != string(pending)
}
func (m member) creating() bool { return strings.HasPrefix(m.GetCurrentAction(), "CREATING") }
func (m member) awaited() bool  { return m.creating() && !m.exists() }

type members []member

func (all members) where(match func(member) bool) (names []string) {
	for _, m := range all {
		if match(m) {
			names = append(names, m.GetName())
		}
	}
	return names
}

// members takes one call for a group of ours, which does not page.
func (c *Client) members(ctx context.Context, m MIG) (all members, err error) {
	k := call{method: "instanceGroupManagers.listManagedInstances", lane: readLane, fields: "managedInstances(id,name,instanceStatus,currentAction),nextPageToken"}
	if m.Spans != "" {
		k.method = "regionInstanceGroupManagers.listManagedInstances"
	}
	for token, more := "", true; more && err == nil; more = token != "" {
		var items []*computepb.ManagedInstance
		page := token
		items, err = invoke(ctx, c, k, func(ctx context.Context) (items []*computepb.ManagedInstance, err error) {
			items, token, err = c.memberPages(ctx, m)(0, page)
			return items, err
		})
		for _, item := range items {
			all = append(all, member{item})
		}
	}
	return all, err
}

func (c *Client) memberPages(ctx context.Context, m MIG) pageFetcher[*computepb.ManagedInstance] {
	if m.Spans != "" {
		request := &computepb.ListManagedInstancesRegionInstanceGroupManagersRequest{Project: m.Project, Region: m.Spans, InstanceGroupManager: m.name()}
		return c.regionMIGs.ListManagedInstances(ctx, request).InternalFetch
	}
	request := &computepb.ListManagedInstancesInstanceGroupManagersRequest{Project: m.Project, Zone: m.Zone, InstanceGroupManager: m.name()}
	return c.migs.ListManagedInstances(ctx, request).InternalFetch
}
