package gce

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// Accelerator is a number of GPUs of one type, such as "nvidia-l4".
type Accelerator struct {
	Type  string
	Count int
}

func acceleratorsOf(configs []*computepb.AcceleratorConfig) (all []Accelerator) {
	for _, a := range configs {
		all = append(all, Accelerator{lastSegment(a.GetAcceleratorType()), int(a.GetAcceleratorCount())})
	}
	return all
}

// MachineType is what a zone says about a machine type. It knows nothing of
// sockets, cores or threads.
type MachineType struct {
	Name         string
	CPUs         int
	MemoryMB     int
	Architecture string
	Accelerators []Accelerator
	LocalSSDs    int // those that come with it
}

// MachineType reads a machine type. One that the zone lacks is NotFound.
func (c *Client) MachineType(ctx context.Context, project, zone, name string) (MachineType, error) {
	reply, err := invoke(ctx, c, call{method: "machineTypes.get", lane: readLane}, func(ctx context.Context) (*computepb.MachineType, error) {
		return c.machineTypes.Get(ctx, &computepb.GetMachineTypeRequest{Project: project, Zone: zone, MachineType: name}, noRetry())
	})
	if err != nil {
		return MachineType{}, fmt.Errorf("read machine type %s in %s: %w", name, zone, err)
	}
	t := MachineType{Name: name, CPUs: int(reply.GetGuestCpus()), MemoryMB: int(reply.GetMemoryMb()), Architecture: reply.GetArchitecture()}
	t.LocalSSDs = int(reply.GetBundledLocalSsds().GetPartitionCount())
	for _, a := range reply.GetAccelerators() {
		t.Accelerators = append(t.Accelerators, Accelerator{a.GetGuestAcceleratorType(), int(a.GetGuestAcceleratorCount())})
	}
	return t, nil
}

// Zones returns a region's zones, sorted.
func (c *Client) Zones(ctx context.Context, project, region string) ([]string, error) {
	reply, err := invoke(ctx, c, call{method: "regions.get", lane: readLane, fields: "zones"}, func(ctx context.Context) (*computepb.Region, error) {
		return c.regions.Get(ctx, &computepb.GetRegionRequest{Project: project, Region: region}, noRetry())
	})
	if err == nil && !slices.ContainsFunc(reply.GetZones(), func(link string) bool { return !ForAI(lastSegment(link)) }) {
		err = &Error{Class: Unavailable, Message: "the answer names no zones"}
	}
	if err != nil {
		return nil, fmt.Errorf("read region %s of project %s: %w", region, project, err)
	}
	zones := make([]string, len(reply.GetZones()))
	for i, link := range reply.GetZones() {
		zones[i] = lastSegment(link)
	}
	slices.Sort(zones)
	return zones, nil
}

// ForAI reports whether a zone is one such as us-south1-ai1b, which limits VMs without accelerators.
func ForAI(zone string) bool { return strings.HasPrefix(zone, regionOf(zone)+"-ai") }

// UsualZones returns those of a region's that are used without being named.
func UsualZones(zones []string) []string { return slices.DeleteFunc(slices.Clone(zones), ForAI) }

// SubnetRef names a subnetwork.
type SubnetRef struct {
	Project, Region, Name string
}

func subnetRefOf(link, project string) SubnetRef {
	return SubnetRef{Project: cmp.Or(segmentAfter(link, "projects"), project), Region: segmentAfter(link, "regions"), Name: lastSegment(link)}
}

// String returns the subnetwork's partial URL.
func (r SubnetRef) String() string {
	return "projects/" + r.Project + "/regions/" + r.Region + "/subnetworks/" + r.Name
}

// Subnet is a subnetwork.
type Subnet struct {
	SubnetRef
	Network string       // a partial URL
	Range   netip.Prefix // the primary IPv4 range, if it has one
}

// Subnet reads a subnetwork.
func (c *Client) Subnet(ctx context.Context, ref SubnetRef) (Subnet, error) {
	reply, err := invoke(ctx, c, call{method: "subnetworks.get", lane: readLane}, func(ctx context.Context) (*computepb.Subnetwork, error) {
		return c.subnetworks.Get(ctx, &computepb.GetSubnetworkRequest{Project: ref.Project, Region: ref.Region, Subnetwork: ref.Name}, noRetry())
	})
	if err != nil {
		return Subnet{}, fmt.Errorf("read subnetwork %s: %w", ref, err)
	}
	primary, _ := netip.ParsePrefix(reply.GetIpCidrRange()) // an IPv6-only subnet has none
	return Subnet{SubnetRef: ref, Network: partialLink(reply.GetNetwork()), Range: primary}, nil
}
