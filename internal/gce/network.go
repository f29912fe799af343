package gce

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// Interface is where a network interface connects.
type Interface struct {
	Network string    // a partial URL, or empty
	Subnet  SubnetRef // Name is empty if the interface names none; Region if it names no region
	// The addresses that it gives every VM, or empty.
	IP, ExternalIP string
	FixedAlias     bool
}

func interfaceOf(nic *computepb.NetworkInterface, project string) Interface {
	link := nic.GetSubnetwork()
	i := Interface{
		Subnet: subnetRefOf(link, project),
		IP:     cmp.Or(nic.GetNetworkIP(), nic.GetIpv6Address()),
		FixedAlias: slices.ContainsFunc(nic.GetAliasIpRanges(), func(a *computepb.AliasIpRange) bool {
			return config.AliasRange{Range: a.GetIpCidrRange()}.Fixed()
		}),
	}
	if network := nic.GetNetwork(); network != "" || link == "" {
		i.Network = "projects/" + cmp.Or(segmentAfter(network, "projects"), project) + "/global/networks/" + cmp.Or(lastSegment(network), "default")
	}
	for _, access := range slices.Concat(nic.GetAccessConfigs(), nic.GetIpv6AccessConfigs()) {
		i.ExternalIP = cmp.Or(i.ExternalIP, access.GetNatIP(), access.GetExternalIpv6())
	}
	return i
}

// SubnetIn returns the subnetwork that the interface joins in a region. Without
// one of its own it needs an auto-mode network, whose subnets have its name.
func (i Interface) SubnetIn(region string) SubnetRef {
	if i.Subnet.Name == "" {
		return SubnetRef{Project: segmentAfter(i.Network, "projects"), Region: region, Name: lastSegment(i.Network)}
	}
	return SubnetRef{Project: i.Subnet.Project, Region: cmp.Or(i.Subnet.Region, region), Name: i.Subnet.Name}
}

// Interfaces returns the VM's network interfaces, with the config's overrides.
func (b *Blueprint) Interfaces() []Interface {
	var all []Interface
	for _, nic := range b.nics() {
		all = append(all, interfaceOf(nic, b.project))
	}
	return all
}

// FixesAddress reports whether the blueprint gives every VM the same address.
func (b *Blueprint) FixesAddress() bool {
	return slices.ContainsFunc(b.Interfaces(), func(i Interface) bool { return i.IP != "" || i.ExternalIP != "" || i.FixedAlias })
}

// nics returns at least one interface. The caller must not change them.
func (b *Blueprint) nics() []*computepb.NetworkInterface {
	if b.patch.NetworkInterfaces != nil {
		return b.patch.NetworkInterfaces
	}
	return orDefaultNIC(b.Template.properties.GetNetworkInterfaces())
}

func orDefaultNIC(nics []*computepb.NetworkInterface) []*computepb.NetworkInterface {
	if len(nics) == 0 {
		return []*computepb.NetworkInterface{{}}
	}
	return nics
}

func cloneNICs(nics []*computepb.NetworkInterface) []*computepb.NetworkInterface {
	return proto.CloneOf(&computepb.InstanceProperties{NetworkInterfaces: nics}).GetNetworkInterfaces()
}

// nicsPatch resends all the template's interfaces with the config's edits, since
// the list is replaced whole. An additional network edits the template's
// interface on that network, if it has one, and is otherwise added.
func nicsPatch(template []*computepb.NetworkInterface, m config.Machine) []*computepb.NetworkInterface {
	template = orDefaultNIC(template)
	nics := cloneNICs(template)
	editNIC(nics[0], m.NIC, m)
	unedited := slices.Clone(nics[1:])
	for _, want := range m.AdditionalNICs {
		nic := &computepb.NetworkInterface{}
		if i := slices.IndexFunc(unedited, func(nic *computepb.NetworkInterface) bool { return joins(nic, want, m) }); i >= 0 {
			nic = unedited[i]
			unedited = slices.Delete(unedited, i, i+1)
		} else {
			attach(nic, want)
			nics = append(nics, nic)
		}
		editNIC(nic, want, m)
	}
	if slices.EqualFunc(nics, template, func(a, b *computepb.NetworkInterface) bool { return proto.Equal(a, b) }) {
		return nil
	}
	return nics
}

// joins reports whether an interface already connects where the config wants.
func joins(nic *computepb.NetworkInterface, want config.NIC, m config.Machine) bool {
	have := interfaceOf(nic, m.Project)
	if want.Subnetwork != "" {
		return have.SubnetIn(m.Region).String() == want.Subnetwork
	}
	return want.Network == "" || have.Network == want.Network
}

func attach(nic *computepb.NetworkInterface, want config.NIC) {
	// An address of the old subnet cannot be had in the new one.
	nic.Network, nic.Subnetwork, nic.NetworkIP = nil, nil, nil
	override(&nic.Network, want.Network, "")
	override(&nic.Subnetwork, want.Subnetwork, "")
}

func editNIC(nic *computepb.NetworkInterface, want config.NIC, m config.Machine) {
	if !joins(nic, want, m) {
		attach(nic, want)
	}
	override(&nic.NetworkIP, want.IP, "")
	override(&nic.NicType, want.Type, "")
	override(&nic.StackType, want.StackType, "IPV4_ONLY")
	override(&nic.QueueCount, int32(want.QueueCount), 0)
	nic.AccessConfigs = editAccess(nic.AccessConfigs, want.Access, "ONE_TO_ONE_NAT")
	nic.Ipv6AccessConfigs = editAccess(nic.Ipv6AccessConfigs, want.IPv6Access, "DIRECT_IPV6")
	if len(want.Aliases) > 0 && !slices.EqualFunc(nic.AliasIpRanges, want.Aliases, sameAlias) {
		nic.AliasIpRanges = nil
		for _, alias := range want.Aliases {
			added := &computepb.AliasIpRange{IpCidrRange: &alias.Range}
			override(&added.SubnetworkRangeName, alias.Name, "")
			nic.AliasIpRanges = append(nic.AliasIpRanges, added)
		}
	}
}

func sameAlias(have *computepb.AliasIpRange, want config.AliasRange) bool {
	return have.GetSubnetworkRangeName() == want.Name && strings.TrimSuffix(have.GetIpCidrRange(), "/32") == strings.TrimSuffix(want.Range, "/32")
}

func editAccess(have []*computepb.AccessConfig, want *config.Access, kind string) []*computepb.AccessConfig {
	usualTier := "PREMIUM"
	switch {
	case want == nil:
		return have
	case want.None:
		return nil
	case len(have) == 0:
		have, usualTier = []*computepb.AccessConfig{{Type: &kind}}, "" // a project can have another default tier
	}
	override(&have[0].NatIP, want.IP, "")
	override(&have[0].NetworkTier, want.Tier, usualTier)
	return have
}

// override sets a field, unless the config is silent or repeats what an unset field means.
func override[T comparable](field **T, want, unset T) {
	var silent T
	if want != silent && (*field != nil || want != unset) {
		*field = &want
	}
}

// AutoMode reports whether a network, given as a partial URL, has a subnet of
// its own making in each region. Any other needs its subnetwork named.
func (c *Client) AutoMode(ctx context.Context, network string) (bool, error) {
	reply, err := invoke(ctx, c, call{method: "networks.get", lane: readLane, fields: "autoCreateSubnetworks"}, func(ctx context.Context) (*computepb.Network, error) {
		return c.networks.Get(ctx, &computepb.GetNetworkRequest{Project: segmentAfter(network, "projects"), Network: lastSegment(network)}, noRetry())
	})
	if err != nil {
		return false, fmt.Errorf("read network %s: %w", network, err)
	}
	return reply.GetAutoCreateSubnetworks(), nil
}
