package gce

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// Holder is what has an address. The zero value means that nothing in the
// project shows it: it is being released, or another project has it.
type Holder struct {
	Name     string // for a message, such as "VM db-1 in us-central1-a"
	Deleting bool   // it is a VM that is being deleted, so the address will come free
}

// Lease is an address that a VM has.
type Lease struct {
	IP     netip.Addr
	Subnet SubnetRef // zero for an external address
	VM     Ref
}

// Leases lists the addresses of every VM in some zones, whoever's it is. The
// API cannot filter by address.
func (c *Client) Leases(ctx context.Context, project string, zones []string) ([]Lease, error) {
	const fields = "id,name,networkInterfaces(networkIP,subnetwork,accessConfigs(natIP))"
	return gather(ctx, zones, func(ctx context.Context, zone string) (leases []Lease, err error) {
		_, err = c.list(ctx, Zone{project, zone}, Label{}, fields, func(p *computepb.Instance) {
			add := func(text string, subnet SubnetRef) {
				if ip, err := netip.ParseAddr(text); err == nil {
					leases = append(leases, Lease{ip, subnet, Ref{project, zone, p.GetName(), p.GetId()}})
				}
			}
			for _, nic := range p.GetNetworkInterfaces() {
				add(nic.GetNetworkIP(), subnetRefOf(nic.GetSubnetwork(), project))
				for _, access := range nic.GetAccessConfigs() {
					add(access.GetNatIP(), SubnetRef{})
				}
			}
		})
		return leases, err
	})
}

// AddressHolder names what has an address. It looks in the given zones first,
// but a subnet spans its region. Networks can overlap, so it may name several.
func (c *Client) AddressHolder(ctx context.Context, project, region string, zones []string, addr netip.Addr) (Holder, error) {
	holder, err := c.holderIn(ctx, project, zones, addr)
	if err != nil || holder.Name != "" {
		return holder, err
	}
	all, err := c.Zones(ctx, project, region)
	if err != nil {
		return Holder{}, err
	}
	holder, err = c.holderIn(ctx, project, slices.DeleteFunc(all, func(zone string) bool { return slices.Contains(zones, zone) }), addr)
	if err != nil || holder.Name != "" {
		return holder, err
	}
	reserved, err := c.listAddresses(ctx, project, region, new(equals("address", addr.String())))
	var users []string
	for _, a := range reserved {
		users = append(users, a.Users...)
	}
	return Holder{Name: strings.Join(users, " or ")}, err
}

func (c *Client) holderIn(ctx context.Context, project string, zones []string, addr netip.Addr) (Holder, error) {
	leases, err := c.Leases(ctx, project, zones)
	if err != nil {
		return Holder{}, err
	}
	var holder Holder
	var names []string
	for _, lease := range leases {
		if lease.IP != addr {
			continue
		}
		names = append(names, "VM "+lease.VM.Name+" in "+lease.VM.Zone)
		// A status cannot tell a VM that is being deleted from one being stopped.
		query := operationQuery{filter: unfinished, fields: "operationType,targetId"}
		err = c.eachOperation(ctx, Operation{Project: project, Zone: lease.VM.Zone}, query, func(op *computepb.Operation) bool {
			holder.Deleting = holder.Deleting || (op.GetOperationType() == "delete" && op.GetTargetId() == lease.VM.ID)
			return !holder.Deleting
		})
		if err != nil {
			break
		}
	}
	holder.Name = strings.Join(names, " or ")
	return holder, err
}
