package gce

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
)

const addressFields = "name,address,subnetwork,description,users,labels,labelFingerprint"

// Address is a reserved regional address.
type Address struct {
	Project, Region, Name string
	IP                    netip.Addr
	Subnet                SubnetRef // zero for an external address
	// Cluster is the cluster that reserved it, and Owner the nodeset or group
	// that it was for. Both are empty if it is someone else's.
	Cluster, Owner string
	Identity       Identity
	Users          []string // partial URLs
}

// Addresses lists a region's reserved addresses, internal and external.
func (c *Client) Addresses(ctx context.Context, project, region string) ([]Address, error) {
	return c.listAddresses(ctx, project, region, nil)
}

func (c *Client) listAddresses(ctx context.Context, project, region string, filter *string) ([]Address, error) {
	var all []Address
	_, err := eachItem(ctx, c, call{method: "addresses.list", fields: addressFields},
		func(ctx context.Context) pageFetcher[*computepb.Address] {
			return c.addresses.List(ctx, &computepb.ListAddressesRequest{Project: project, Region: region, Filter: filter}).InternalFetch
		},
		func(p *computepb.Address) bool {
			all = append(all, addressOf(project, region, p))
			return true
		})
	if err != nil {
		return nil, fmt.Errorf("list addresses in %s: %w", region, err)
	}
	return all, nil
}

func addressOf(project, region string, p *computepb.Address) Address {
	ip, _ := netip.ParseAddr(p.GetAddress()) // it has none while it is being reserved
	a := Address{Project: project, Region: region, Name: p.GetName(), IP: ip}
	if p.GetSubnetwork() != "" {
		a.Subnet = subnetRefOf(p.GetSubnetwork(), project)
	}
	a.Cluster, a.Owner, a.Identity = readMark(p.GetDescription())
	if claimed, _ := Unstamp(p.GetLabels()[IdentityLabel]); claimed != "" {
		a.Identity = claimed
	}
	for _, user := range p.GetUsers() {
		a.Users = append(a.Users, partialLink(user))
	}
	return a
}

// Reserve reserves an internal address, given its Project, Subnet, IP, Cluster,
// Owner and Identity. Doing so twice is a success. One that someone else has reserved is
// AddressInUse.
func (c *Client) Reserve(ctx context.Context, a Address) error {
	// The name follows from the address, which is what makes a repeat harmless.
	sum := sha256.Sum256([]byte(a.Cluster + " " + a.Subnet.String()))
	name := fmt.Sprintf("%.38s-%s-%x", a.Cluster, strings.ReplaceAll(a.IP.String(), ".", "-"), sum[:4])
	request := &computepb.InsertAddressRequest{
		Project: a.Project, Region: a.Subnet.Region, RequestId: new(uuid.NewString()),
		AddressResource: &computepb.Address{
			Name: &name, Address: new(a.IP.String()), AddressType: new("INTERNAL"), Purpose: new("GCE_ENDPOINT"),
			Subnetwork: new(a.Subnet.String()), Description: new(mark(a.Cluster, a.Owner, a.Identity)),
		},
	}
	scope := Operation{Project: a.Project, Region: a.Subnet.Region}
	err := c.mutate(ctx, call{method: "addresses.insert", lane: updateLane}, scope, func(ctx context.Context) (sdkOperation, error) {
		return c.addresses.Insert(ctx, request)
	})
	if err != nil && ClassOf(err) != Exists {
		return fmt.Errorf("reserve %s in %s: %w", a.IP, a.Subnet.Name, err)
	}
	return nil
}

// getOurAddress reads a listed address again. One with other marks than it had is Protected.
func (c *Client) getOurAddress(ctx context.Context, cluster string, a Address) (*computepb.Address, error) {
	current, err := invoke(ctx, c, call{method: "addresses.get", lane: readLane, fields: addressFields}, func(ctx context.Context) (*computepb.Address, error) {
		return c.addresses.Get(ctx, &computepb.GetAddressRequest{Project: a.Project, Region: a.Region, Address: a.Name}, noRetry())
	})
	if found := addressOf(a.Project, a.Region, current); err == nil && (cluster == "" || found.Cluster != cluster || found.Identity != a.Identity) {
		err = &Error{Class: Protected, Message: "this cluster did not reserve it"}
	}
	return current, err
}

// ClaimAddress gives a listed address another identity. That takes a label, as a
// description cannot be changed.
func (c *Client) ClaimAddress(ctx context.Context, a Address, id Identity) error {
	current, err := c.getOurAddress(ctx, a.Cluster, a)
	if err == nil {
		request := &computepb.SetLabelsAddressRequest{
			Project: a.Project, Region: a.Region, Resource: a.Name, RequestId: new(uuid.NewString()),
			RegionSetLabelsRequestResource: &computepb.RegionSetLabelsRequest{
				Labels: relabelled(current.GetLabels(), map[string]string{IdentityLabel: id.Stamp("")}), LabelFingerprint: current.LabelFingerprint,
			},
		}
		err = c.mutate(ctx, call{method: "addresses.setLabels", lane: updateLane}, Operation{Project: a.Project, Region: a.Region}, func(ctx context.Context) (sdkOperation, error) {
			return c.addresses.SetLabels(ctx, request)
		})
	}
	if err != nil {
		return fmt.Errorf("label %s (%s): %w", a.IP, a.Name, err)
	}
	return nil
}

// Release gives up a listed address, if a fresh read shows this cluster's name and
// a.Identity; any other is Protected. One that is gone already is a success, and
// one that a VM has is InUse.
func (c *Client) Release(ctx context.Context, cluster string, a Address) error {
	_, err := c.getOurAddress(ctx, cluster, a)
	if err == nil {
		request := &computepb.DeleteAddressRequest{Project: a.Project, Region: a.Region, Address: a.Name, RequestId: new(uuid.NewString())}
		scope := Operation{Project: a.Project, Region: a.Region}
		err = c.mutate(ctx, call{method: "addresses.delete", lane: updateLane}, scope, func(ctx context.Context) (sdkOperation, error) {
			return c.addresses.Delete(ctx, request)
		})
	}
	if err != nil && ClassOf(err) != NotFound {
		return fmt.Errorf("release %s (%s): %w", a.IP, a.Name, err)
	}
	return nil
}
