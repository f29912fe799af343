package seed

import (
	"cmp"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

const (
	defaultNetwork = "default"
	// A subnet has room for a whole cluster, unless its addresses need more.
	subnetBits, widestSubnetBits = 15, 8
)

// subnet is a subnetwork with the fixed addresses that it must hold.
type subnet struct {
	gcesim.Subnet
	addrs []netip.Addr
}

func addNetworks(cloud *gcesim.Cloud, tables []table) {
	var subnets []*subnet
	for _, t := range tables {
		for i, nic := range append([]config.NIC{t.NIC}, t.AdditionalNICs...) {
			want := subnetOf(t, nic)
			at := slices.IndexFunc(subnets, func(s *subnet) bool {
				return s.Project == want.Project && s.Region == want.Region && s.Name == want.Name
			})
			if at < 0 {
				at, subnets = len(subnets), append(subnets, &subnet{Subnet: want})
			}
			s := subnets[at]
			s.serve(nic, want)
			if i == 0 {
				s.addrs = append(s.addrs, t.StaticIPs...)
			}
			if nic.Access != nil && nic.Access.IP != "" {
				name := "external-" + strings.ReplaceAll(nic.Access.IP, ".", "-")
				// Each rung of a nodeset names it again.
				_, _ = cloud.AddAddress(gcesim.Address{Project: t.Project, Region: t.Region, Name: name, IP: nic.Access.IP, NetworkTier: nic.Access.Tier})
			}
		}
	}
	for i, s := range subnets {
		cloud.AddRegion(s.Project, s.Region)
		if s.Name == defaultNetwork && len(s.addrs)+len(s.SecondaryRanges) == 0 && !s.DualStack {
			continue // the region has it
		}
		// Loopback, so that a real Slurm dials nothing else.
		s.CIDR = rangeFor(s.addrs, netip.AddrFrom4([4]byte{127, byte(2 + 2*(i%63)), 0, 0})).String()
		_ = cloud.AddSubnet(s.Subnet) // only one that VMs use already is refused, and it stays
	}
}

// subnetOf returns the subnetwork that an interface joins. Seeded templates are
// on their project's default network.
func subnetOf(t table, nic config.NIC) gcesim.Subnet {
	s := gcesim.Subnet{Project: t.Template.Project, Region: t.Region, Name: defaultNetwork}
	if link := cmp.Or(nic.Subnetwork, nic.Network); link != "" {
		s.Project, s.Name = strings.Split(link, "/")[1], path.Base(link)
	}
	if nic.Network != "" {
		s.Network, s.AutoMode = path.Base(nic.Network), nic.Subnetwork == ""
	}
	return s
}

// serve gives the subnet what an interface needs of it.
func (s *subnet) serve(nic config.NIC, want gcesim.Subnet) {
	s.Network, s.AutoMode = cmp.Or(s.Network, want.Network), s.AutoMode || want.AutoMode
	s.DualStack = s.DualStack || strings.Contains(nic.StackType, "IPV6")
	if addr, err := netip.ParseAddr(nic.IP); err == nil {
		s.addrs = append(s.addrs, addr)
	}
	for _, alias := range nic.Aliases {
		fixed, err := netip.ParsePrefix(alias.Range)
		switch {
		case alias.Name != "":
			if s.SecondaryRanges == nil {
				s.SecondaryRanges = map[string]string{}
			}
			if err != nil {
				fixed = netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(255 - len(s.SecondaryRanges)), 0, 0}), 16)
			}
			s.SecondaryRanges[alias.Name] = netip.PrefixFrom(fixed.Addr(), min(fixed.Bits(), 16)).Masked().String()
		case err == nil:
			s.addrs = append(s.addrs, fixed.Addr())
		}
	}
}

// rangeFor returns a range in which VMs can have the addresses, or as many as
// one subnet can hold. Google keeps two addresses at each end.
func rangeFor(addrs []netip.Addr, otherwise netip.Addr) netip.Prefix {
	if len(addrs) == 0 {
		return netip.PrefixFrom(otherwise, subnetBits)
	}
	lowest, highest := slices.MinFunc(addrs, netip.Addr.Compare), slices.MaxFunc(addrs, netip.Addr.Compare)
	for bits := subnetBits; ; bits-- {
		prefix := netip.PrefixFrom(lowest, bits).Masked()
		if bits == widestSubnetBits || (prefix.Contains(lowest.Prev().Prev()) && prefix.Contains(highest.Next().Next())) {
			return prefix
		}
	}
}
