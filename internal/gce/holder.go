package gce

import (
	"context"
	"net/netip"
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
		err = c.list(ctx, Zone{project, zone}, Label{}, fields, func(p *computepb.Instance) {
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

// holdings is who has which address in a region.
type holdings struct {
	vms      map[netip.Addr][]Ref
	deleting map[uint64]bool
	users    map[netip.Addr][]string // of reserved addresses
}

// AddressHolder names what has an address. A subnet spans its region, and
// networks can overlap, so it may name several. A thousand nodes can be waiting
// for their addresses at once, so they share the reads.
func (c *Client) AddressHolder(ctx context.Context, project, region string, addr netip.Addr) (Holder, error) {
	all, err := c.holdings.get(ctx, [2]string{project, region}, addressRetry, func() (holdings, error) { return c.readHoldings(ctx, project, region) })
	var holder Holder
	var names []string
	for _, vm := range all.vms[addr] {
		names, holder.Deleting = append(names, "VM "+vm.Name+" in "+vm.Zone), holder.Deleting || all.deleting[vm.ID]
	}
	if len(names) == 0 {
		names = all.users[addr]
	}
	holder.Name = strings.Join(names, " or ")
	return holder, err
}

func (c *Client) readHoldings(ctx context.Context, project, region string) (holdings, error) {
	all := holdings{map[netip.Addr][]Ref{}, map[uint64]bool{}, map[netip.Addr][]string{}}
	zones, err := c.Zones(ctx, project, region)
	if err != nil {
		return all, err
	}
	// A status cannot tell a VM that is being deleted from one being stopped. The
	// deletes are read first, or one that ends in between would seem to stay.
	dying, err := gather(ctx, zones, func(ctx context.Context, zone string) (ids []uint64, err error) {
		query := operationQuery{filter: unfinished, fields: "operationType,targetId"}
		err = c.eachOperation(ctx, Operation{Project: project, Zone: zone}, query, func(op *computepb.Operation) bool {
			if op.GetOperationType() == "delete" {
				ids = append(ids, op.GetTargetId())
			}
			return true
		})
		return ids, err
	})
	if err != nil {
		return all, err
	}
	leases, err := c.Leases(ctx, project, zones)
	if err != nil {
		return all, err
	}
	for _, lease := range leases {
		all.vms[lease.IP] = append(all.vms[lease.IP], lease.VM)
	}
	for _, id := range dying {
		all.deleting[id] = true
	}
	reserved, _ := c.Addresses(ctx, project, region) // it only adds names, and may not be permitted
	for _, a := range reserved {
		all.users[a.IP] = a.Users
	}
	return all, nil
}
