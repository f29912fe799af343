package gcesim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

const premiumTier = "PREMIUM"

type nicSpec struct {
	config *computepb.NetworkInterface
	subnet *subnet
	static nicIPs
}

// nicIPs holds the zero Addr where there is no address.
type nicIPs struct{ internal, external netip.Addr }

func (c *Cloud) resolveNICs(r *region, configs []*computepb.NetworkInterface) ([]nicSpec, *refusal) {
	if len(configs) == 0 {
		return nil, invalid("resource.networkInterfaces", "", "At least one network interface is required.")
	}
	nics := make([]nicSpec, len(configs))
	for i, config := range configs {
		field := "resource.networkInterfaces[" + strconv.Itoa(i) + "]"
		n := &nics[i]
		n.config = config
		var refused *refusal
		if n.subnet, refused = c.nicSubnet(r, field, config); refused != nil {
			return nil, refused
		}
		if slices.ContainsFunc(nics[:i], func(other nicSpec) bool { return other.subnet == n.subnet }) {
			return nil, invalid(field+".subnetwork", n.subnet.path, "Subnetworks must be distinct for NICs attached to a VM.")
		}
		if text := config.GetNetworkIP(); text != "" {
			if n.static.internal, refused = n.subnet.parseIP(field+".networkIP", text); refused != nil {
				return nil, refused
			}
		}
		if refused := cmp.Or(c.resolveExternal(r, field, n), n.check(field)); refused != nil {
			return nil, refused
		}
	}
	return nics, nil
}

func (c *Cloud) nicSubnet(r *region, field string, config *computepb.NetworkInterface) (*subnet, *refusal) {
	link := cmp.Or(config.GetNetwork(), "global/networks/"+defaultNetwork)
	network, ok := parseRef(link, r.project.name, "networks", "global")
	if !ok {
		return nil, malformedURL(field+".network", link)
	}
	if config.GetSubnetwork() != "" {
		s, refused := c.subnetAt(r, field+".subnetwork", config.GetSubnetwork())
		if refused == nil && config.GetNetwork() != "" && (s.Project != network.project || s.Network != network.name) {
			refused = invalid(field+".subnetwork", s.path, "The subnetwork does not belong to the network '"+link+"'.")
		}
		return s, refused
	}
	if p := c.projects[network.project]; p == nil || p.networks[network.name] == 0 {
		return nil, invalid(field+".network", link, "The referenced network resource cannot be found.")
	}
	if !c.projects[network.project].autoMode[network.name] {
		return nil, invalid(field, link, "Subnetwork should be specified for custom subnetmode network")
	}
	return c.subnetAt(r, field+".subnetwork", "projects/"+network.project+"/regions/"+r.name+"/subnetworks/"+network.name)
}

func (c *Cloud) resolveExternal(r *region, field string, n *nicSpec) *refusal {
	configs := n.config.GetAccessConfigs()
	if len(configs) > 1 {
		return invalid(field+".accessConfigs", "", "At most one access config is supported.")
	}
	if len(configs) == 0 || configs[0].GetNatIP() == "" {
		return nil
	}
	field += ".accessConfigs[0].natIP"
	text := configs[0].GetNatIP()
	ip, err := netip.ParseAddr(text)
	held := c.external.leases[ip]
	switch {
	case err != nil || held.address == nil || held.address.region != r:
		return invalid(field, text, fmt.Sprintf("The specified external IP address '%s' was not found in region '%s'.", text, r.name))
	case held.address.NetworkTier != cmp.Or(configs[0].GetNetworkTier(), premiumTier):
		return invalid(field, text, "The external IP address has a different network tier than the access config.")
	case held.address.busy:
		return notReady(held.address.path())
	case held.vm != nil:
		return invalidUsage("External IP address: " + text + " is already in-use.")
	}
	n.static.external = ip
	return nil
}

func (n *nicSpec) check(field string) *refusal {
	stack := n.config.GetStackType()
	if strings.Contains(stack, "IPV6") && !n.subnet.DualStack {
		return invalid(field+".stackType", stack, "The subnetwork does not support IPv6.")
	}
	if len(n.config.GetIpv6AccessConfigs()) > 0 && !strings.Contains(stack, "IPV6") {
		return invalid(field+".ipv6AccessConfigs", "", "IPv6 access needs a stackType with IPv6.")
	}
	if count := int(n.config.GetQueueCount()); count < 0 || count > 32 {
		return invalid(field+".queueCount", strconv.Itoa(count), "Must be between 1 and 32.")
	}
	for _, alias := range n.config.GetAliasIpRanges() {
		if name := alias.GetSubnetworkRangeName(); name != "" && n.subnet.SecondaryRanges[name] == "" {
			return invalid(field+".aliasIpRanges.subnetworkRangeName", name, "The subnetwork has no such secondary range.")
		}
		ip, bits, _ := strings.Cut(alias.GetIpCidrRange(), "/")
		if _, err := netip.ParsePrefix(cmp.Or(ip, "0.0.0.0") + "/" + cmp.Or(bits, "32")); err != nil || ip+bits == "" {
			return invalid(field+".aliasIpRanges.ipCidrRange", alias.GetIpCidrRange(), "Must be an IP address, a netmask or a CIDR range.")
		}
	}
	return nil
}

// leaseIPs gives a VM all its addresses, or none.
func (c *Cloud) leaseIPs(v *vm) *failure {
	for _, n := range v.spec.nics {
		ips, pool := n.static, n.subnet.ips
		var f *failure
		if !ips.internal.IsValid() {
			var ok bool
			if ips.internal, ok = pool.pick(); !ok {
				f = n.subnet.exhausted()
			}
		} else if pool.leases[ips.internal].vm != nil {
			f = ipInUse(ips.internal)
		}
		if f != nil {
			c.releaseIPs(v)
			return f
		}
		pool.setVM(ips.internal, v)
		if len(n.config.GetAccessConfigs()) > 0 && !ips.external.IsValid() {
			ips.external, _ = c.external.pick() // twice the size of the largest cluster
		}
		if ips.external.IsValid() {
			c.external.setVM(ips.external, v)
		}
		v.ips = append(v.ips, ips)
	}
	return nil
}

func ipInUse(ip netip.Addr) *failure {
	return &failure{code: "IP_IN_USE_BY_ANOTHER_RESOURCE", message: "IP '" + ip.String() + "' is already being used by another resource."}
}

func (c *Cloud) releaseIPs(v *vm) {
	for i, ips := range v.ips {
		v.spec.nics[i].subnet.ips.setVM(ips.internal, nil)
		if ips.external.IsValid() {
			c.external.setVM(ips.external, nil)
		}
	}
	v.ips = nil
}

// releaseEphemeralExternals is what stopping does to a VM's addresses.
func (c *Cloud) releaseEphemeralExternals(v *vm) {
	for i, ips := range v.ips {
		if ips.external.IsValid() && c.external.leases[ips.external].address == nil {
			c.external.setVM(ips.external, nil)
			v.ips[i].external = netip.Addr{}
		}
	}
}

// nicIPs returns the texts of a NIC's addresses, which a doomed VM lacks.
func (v *vm) nicIPs(i int) (internal, external string) {
	if i >= len(v.ips) {
		return "", ""
	}
	if v.ips[i].external.IsValid() {
		external = v.ips[i].external.String()
	}
	return v.ips[i].internal.String(), external
}

func (v *vm) nicProtos() []*computepb.NetworkInterface {
	out := make([]*computepb.NetworkInterface, len(v.spec.nics))
	for i, n := range v.spec.nics {
		internal, external := v.nicIPs(i)
		config := n.config
		out[i] = &computepb.NetworkInterface{
			Kind: new("compute#networkInterface"), Name: new("nic" + strconv.Itoa(i)),
			Network: &n.subnet.networkLink, Subnetwork: &n.subnet.link, NetworkIP: optional(internal),
			StackType: new(cmp.Or(config.GetStackType(), "IPV4_ONLY")), NicType: config.NicType, QueueCount: config.QueueCount,
			AliasIpRanges: config.AliasIpRanges, Ipv6AccessConfigs: config.Ipv6AccessConfigs,
			Ipv6Address: config.Ipv6Address, InternalIpv6PrefixLength: config.InternalIpv6PrefixLength,
		}
		for _, access := range config.GetAccessConfigs() {
			out[i].AccessConfigs = append(out[i].AccessConfigs, &computepb.AccessConfig{
				Kind: new("compute#accessConfig"), Type: new("ONE_TO_ONE_NAT"), Name: new(cmp.Or(access.GetName(), "external-nat")),
				NatIP: optional(external), NetworkTier: new(cmp.Or(access.GetNetworkTier(), premiumTier)),
			})
		}
	}
	return out
}
