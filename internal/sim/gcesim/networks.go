package gcesim

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// defaultNetwork is always in auto mode.
const defaultNetwork = "default"

// Subnet is a subnetwork.
type Subnet struct {
	Project, Region, Name string
	// Network defaults to the subnet's name, and is made as needed.
	Network string
	// CIDR is an IPv4 range from /8 to /29.
	CIDR string
	// SecondaryRanges are CIDRs by name, for alias ranges.
	SecondaryRanges map[string]string
	// DualStack allows NICs with IPv6.
	DualStack bool
	// AutoMode puts its network in auto mode, where a subnet has the network's name.
	AutoMode bool
}

type subnet struct {
	Subnet
	id                      uint64
	region                  *region
	path, link, networkLink string
	ips                     *ipPool
}

func networkPath(project, name string) string {
	return "projects/" + project + "/global/networks/" + name
}

// AddSubnet adds a subnet, or replaces an unused one. Its project and region are
// made as needed, so a Shared VPC host needs no AddRegion.
func (c *Cloud) AddSubnet(s Subnet) error {
	prefix, err := netip.ParsePrefix(s.CIDR)
	if err != nil || !prefix.Addr().Is4() || prefix.Bits() < 8 || prefix.Bits() > 29 || prefix != prefix.Masked() {
		return fmt.Errorf("gcesim: subnet %q: %q is not an IPv4 range from /8 to /29", s.Name, s.CIDR)
	}
	c.do(func() {
		r := c.ensureRegion(s.Project, s.Region)
		if old := r.subnets.get(s.Name); old != nil && len(old.ips.leases) > 0 {
			err = fmt.Errorf("gcesim: subnet %q is in use and cannot be replaced", s.Name)
			return
		}
		c.putSubnet(r, s, prefix)
	})
	return err
}

func (c *Cloud) putSubnet(r *region, s Subnet, prefix netip.Prefix) {
	s.Project, s.Region, s.Network = r.project.name, r.name, cmp.Or(s.Network, s.Name)
	s.SecondaryRanges = maps.Clone(s.SecondaryRanges)
	if r.project.networks[s.Network] == 0 {
		r.project.networks[s.Network] = c.newID()
	}
	if s.AutoMode || s.Network == defaultNetwork {
		r.project.autoMode[s.Network] = true
	}
	path := r.path + "/subnetworks/" + s.Name
	r.subnets.put(s.Name, &subnet{
		Subnet: s, id: c.newID(), region: r, path: path, link: linkPrefix + path,
		networkLink: linkPrefix + networkPath(s.Project, s.Network), ips: newIPPool(prefix, c.opts.Lenient.HighEphemeralIPs),
	})
}

// subnetAt resolves a link to a subnet that region r can use.
func (c *Cloud) subnetAt(r *region, field, link string) (*subnet, *refusal) {
	at, ok := parseRef(link, r.project.name, "subnetworks", "regions")
	if !ok {
		return nil, malformedURL(field, link)
	}
	if at.where != r.name {
		return nil, invalid(field, link, "The subnetwork must be in region '"+r.name+"'.")
	}
	if host := c.findRegion(at.project, at.where); host != nil && host.subnets.get(at.name) != nil {
		return host.subnets.get(at.name), nil
	}
	return nil, invalid(field, link, "The referenced subnetwork resource cannot be found.")
}

func (s *subnet) parseIP(field, text string) (netip.Addr, *refusal) {
	ip, err := netip.ParseAddr(text)
	switch {
	case err != nil:
		return ip, invalid(field, text, "Must be a valid IPv4 address.")
	case !s.ips.prefix.Contains(ip):
		return ip, invalid(field, text, "Requested internal IP is outside the subnetwork CIDR range.")
	case !s.ips.usable(ip):
		return ip, invalid(field, text, "Requested internal IP is reserved by the subnetwork.")
	}
	return ip, nil
}

func (s *subnet) exhausted() *failure {
	return &failure{code: "IP_SPACE_EXHAUSTED", message: "IP space of '" + s.path + "' is exhausted."}
}

func (s *subnet) proto() *computepb.Subnetwork {
	out := &computepb.Subnetwork{
		Kind: new("compute#subnetwork"), Id: &s.id, Name: &s.Name, SelfLink: &s.link, Region: &s.region.link, Network: &s.networkLink,
		IpCidrRange: new(s.ips.prefix.String()), GatewayAddress: new(s.ips.prefix.Addr().Next().String()),
		Purpose: new("PRIVATE"), StackType: new("IPV4_ONLY"),
	}
	if s.DualStack {
		out.StackType = new("IPV4_IPV6")
	}
	for _, name := range slices.Sorted(maps.Keys(s.SecondaryRanges)) {
		out.SecondaryIpRanges = append(out.SecondaryIpRanges, &computepb.SubnetworkSecondaryRange{RangeName: &name, IpCidrRange: new(s.SecondaryRanges[name])})
	}
	return out
}

func (c *Cloud) getSubnet(k *call) (proto.Message, *refusal) {
	s := k.region.subnets.get(k.name)
	if s == nil {
		return nil, notFound(k.region.path + "/subnetworks/" + k.name)
	}
	return s.proto(), nil
}

func (c *Cloud) listSubnets(k *call) (proto.Message, *refusal) {
	items, next, refused := listPage(c, k, &k.region.subnets, fieldSet[*subnet]{scalars: map[string]func(*subnet) string{
		"name":    func(s *subnet) string { return s.Name },
		"network": func(s *subnet) string { return s.networkLink },
	}}, (*subnet).proto)
	return &computepb.SubnetworkList{Kind: new("compute#subnetworkList"), Items: items, NextPageToken: next}, refused
}

func (c *Cloud) getNetwork(k *call) (proto.Message, *refusal) {
	path := networkPath(k.Project, k.name)
	id, ok := k.project.networks[k.name]
	if !ok {
		return nil, notFound(path)
	}
	out := &computepb.Network{
		Kind: new("compute#network"), Id: &id, Name: &k.name, SelfLink: new(linkPrefix + path), AutoCreateSubnetworks: new(k.project.autoMode[k.name]),
	}
	for _, r := range sortedValues(k.project.regions) {
		for _, s := range r.subnets.all() {
			if s.Network == k.name {
				out.Subnetworks = append(out.Subnetworks, s.link)
			}
		}
	}
	return out, nil
}
