package check

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// claim is a fixed address that one of a table's VMs needs.
type claim struct {
	addr   netip.Addr
	subnet gce.SubnetRef // zero for an external address
	vm     string
}

// networks checks each interface, and then the addresses that the VMs need on it.
func (c *tableCheck) networks(ctx context.Context, nics []gce.Interface) {
	var claims []claim
	for i, nic := range nics {
		subnet, exists := c.subnet(ctx, nic)
		if !exists || len(c.vms) == 0 {
			continue
		}
		var internal []claim
		if i == 0 && len(c.StaticIPs) > 0 {
			nic.IP = "" // overridden
			for j, vm := range c.vms {
				internal = append(internal, claim{c.StaticIPs[j], subnet.SubnetRef, vm})
			}
		}
		if len(c.vms) > 1 && (nic.IP != "" || nic.ExternalIP != "" || nic.FixedAlias) {
			c.fail(c.subject, fmt.Sprintf("the template gives nic%d a fixed address, which only one of the %d VMs can have", i, len(c.vms)),
				"use a template without it; static_ips gives each VM an address of its own")
			continue
		}
		if addr, err := netip.ParseAddr(nic.IP); err == nil && addr.Is4() {
			internal = append(internal, claim{addr, subnet.SubnetRef, c.vms[0]})
		}
		claims = append(claims, c.usable(subnet, internal)...)
		if addr, err := netip.ParseAddr(nic.ExternalIP); err == nil && addr.Is4() {
			claims = append(claims, claim{addr: addr, vm: c.vms[0]})
		}
	}
	if len(claims) > 0 && c.outage == nil {
		c.holders(ctx, claims)
	}
}

// subnet returns the subnetwork that an interface joins. It has no range if it may not be read.
func (c *tableCheck) subnet(ctx context.Context, nic gce.Interface) (_ gce.Subnet, exists bool) {
	ref, fix := nic.SubnetIn(c.Region), "set subnetwork, or use a template with a subnetwork in "+c.Region
	unread := gce.Subnet{SubnetRef: ref}
	if c.outage != nil {
		return unread, false
	}
	if ref.Region != c.Region {
		c.fail(c.subject, fmt.Sprintf("the template's subnetwork %s is in %s, and the VMs are in %s", ref.Name, ref.Region, c.Region), fix)
		return unread, false
	}
	if nic.Subnet.Name == "" {
		auto, err := c.cloud.AutoMode(ctx, nic.Network)
		if c.mayNotRead(err, "compute.networks.get") {
			return unread, true
		}
		if !c.read(err, "compute.networks.get", "correct network, or "+fix) {
			return unread, false
		}
		if !auto {
			c.fail(c.subject, "the network "+nic.Network+" is in custom mode, so Compute Engine picks no subnetwork", "set subnetwork instead of network")
			return unread, false
		}
	}
	subnet, err := c.cloud.Subnet(ctx, ref)
	if c.mayNotRead(err, "compute.subnetworks.get") {
		return unread, true
	}
	if !c.read(err, "compute.subnetworks.get", fix+"; a Shared VPC needs subnetwork_project") {
		return unread, false
	}
	if nic.Network != "" && nic.Network != subnet.Network {
		c.fail(c.subject, fmt.Sprintf("the subnetwork %s belongs to %s, not to %s", ref.Name, subnet.Network, nic.Network), "name only the subnetwork")
	}
	return subnet, true
}

// mayNotRead warns of a refused read that VMs can be made without. A Shared VPC
// host, for one, may grant the use of a subnet and not the reading of it.
func (c *tableCheck) mayNotRead(err error, permission string) bool {
	denied := gce.ClassOf(err) == gce.Denied
	if denied {
		c.warn(c.subject, err.Error(), "grant "+permission+", if it should be checked")
	}
	return denied
}

// usable returns the claims that the subnet can meet, and reports the others.
func (c *tableCheck) usable(subnet gce.Subnet, claims []claim) []claim {
	if !subnet.Range.IsValid() {
		return claims
	}
	var outside, reserved []string
	claims = slices.DeleteFunc(claims, func(k claim) bool {
		switch {
		case !subnet.Range.Contains(k.addr):
			outside = append(outside, k.addr.String())
		case !subnet.Range.Contains(k.addr.Prev().Prev()) || !subnet.Range.Contains(k.addr.Next().Next()):
			reserved = append(reserved, k.addr.String())
		default:
			return false
		}
		return true
	})
	where := fmt.Sprintf("the subnetwork %s (%s)", subnet.Name, subnet.Range)
	c.failEach(outside, "outside "+where, "choose addresses in that range, or another subnetwork")
	c.failEach(reserved, "reserved by Google in "+where, "leave out the range's first two and last two addresses")
	return claims
}

// holders reports the claims that something else has got to first.
func (c *tableCheck) holders(ctx context.Context, claims []claim) {
	leases, err := c.cloud.Leases(ctx, c.Project, c.regionZones)
	if !c.read(err, "compute.instances.list", "correct project or region") {
		return
	}
	addresses, err := c.cloud.Addresses(ctx, c.Project, c.Region)
	unlisted := !c.ReserveIPs && c.mayNotRead(err, "compute.addresses.list")
	if !unlisted && !c.read(err, "compute.addresses.list", "correct project or region") {
		return
	}
	// A claim without its VM names a place in a network.
	users, reservations := map[claim]string{}, map[claim]gce.Address{}
	for _, lease := range leases {
		users[claim{addr: lease.IP, subnet: lease.Subnet}] = lease.VM.Name
	}
	for _, a := range addresses {
		reservations[claim{addr: a.IP, subnet: a.Subnet}] = a
	}
	var held, borrowed, unreserved []string
	for _, k := range claims {
		place, external := claim{addr: k.addr, subnet: k.subnet}, k.subnet == gce.SubnetRef{}
		a, isReserved := reservations[place]
		switch user := users[place]; {
		case user == k.vm:
		case user != "":
			held = append(held, fmt.Sprintf("%s (VM %s)", k.addr, user))
		case len(a.Users) > 0 && !strings.HasSuffix(a.Users[0], "/instances/"+k.vm):
			held = append(held, fmt.Sprintf("%s (%s)", k.addr, a.Users[0]))
		case a.Cluster != "" && a.Cluster != c.cluster:
			held = append(held, fmt.Sprintf("%s (cluster %s)", k.addr, a.Cluster))
		case external && !isReserved && !unlisted:
			unreserved = append(unreserved, k.addr.String())
		case !external && isReserved && a.Cluster == "" && !c.ReserveIPs && len(c.StaticIPs) > 0:
			borrowed = append(borrowed, fmt.Sprintf("%s (%s)", k.addr, a.Name))
		}
	}
	c.failEach(held, "held by something else", "free the address, or choose another")
	c.failEach(unreserved, "not a reserved external address in "+c.Region, "reserve one there, and put it in nat_ip")
	if len(borrowed) > 0 {
		c.warn(c.subject, some(borrowed)+": reserved by someone else, and will be used",
			"choose other addresses; or if these are meant for these VMs, set reserve_ips = true, which leaves such reservations as they are")
	}
}

func (c *tableCheck) failEach(items []string, problem, fix string) {
	if len(items) > 0 {
		c.fail(c.subject, some(items)+": "+problem, fix)
	}
}

func some(items []string) string {
	const shown = 5
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}
