package gcesim

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// Address is a reserved regional address.
type Address struct {
	Project, Region, Name string
	// IP is chosen if empty.
	IP string
	// Subnet makes the address internal. SubnetProject defaults to Project.
	Subnet, SubnetProject string
	// NetworkTier defaults to PREMIUM.
	NetworkTier string
	Description string
	Labels      map[string]string
	// Status and User, the name of the VM that has it, are set in snapshots.
	Status, User string
}

type address struct {
	Address
	id      uint64
	region  *region
	subnet  *subnet // nil if external
	pool    *ipPool
	ip      netip.Addr
	created time.Time
	// busy is set while an operation makes or deletes it.
	busy, reserving bool
}

func (a *address) path() string { return a.region.path + "/addresses/" + a.Name }
func (a *address) user() *vm    { return a.pool.leases[a.ip].vm }

func (a *address) status() string {
	switch {
	case a.reserving:
		return "RESERVING"
	case a.user() != nil:
		return "IN_USE"
	}
	return "RESERVED"
}

// AddAddress reserves an address at once, and returns it with its IP. Unlike the
// API, it can choose an external IP.
func (c *Cloud) AddAddress(want Address) (got Address, err error) {
	body := &computepb.Address{
		Name: &want.Name, Address: &want.IP, NetworkTier: &want.NetworkTier, Description: &want.Description, Labels: maps.Clone(want.Labels),
	}
	if want.Subnet != "" {
		body.AddressType = new("INTERNAL")
		body.Subnetwork = new("projects/" + cmp.Or(want.SubnetProject, want.Project) + "/regions/" + want.Region + "/subnetworks/" + want.Subnet)
	}
	err = c.inRegion(want.Project, want.Region, func(r *region) error {
		a, refused := c.newAddress(r, body)
		if refused != nil {
			return errors.New("gcesim: " + refused.message)
		}
		if f := a.reserve(); f != nil {
			return errors.New("gcesim: " + f.message)
		}
		got = a.snapshot()
		return nil
	})
	return got, err
}

// Addresses returns all reserved addresses, by project, region and name.
func (c *Cloud) Addresses() (all []Address) {
	c.do(func() {
		for _, r := range c.allRegions() {
			for _, a := range r.addresses.all() {
				all = append(all, a.snapshot())
			}
		}
	})
	return all
}

func (a *address) snapshot() Address {
	out := a.Address
	out.IP, out.Labels, out.Status = a.ip.String(), maps.Clone(a.Labels), a.status()
	if v := a.user(); v != nil {
		out.User = v.name
	}
	return out
}

func (c *Cloud) newAddress(r *region, body *computepb.Address) (*address, *refusal) {
	a := &address{id: c.newID(), region: r, pool: c.external, created: c.now, Address: Address{
		Project: r.project.name, Region: r.name, Name: body.GetName(), Description: body.GetDescription(),
		Labels: body.GetLabels(), NetworkTier: cmp.Or(body.GetNetworkTier(), premiumTier),
	}}
	refused := cmp.Or(checkName("resource.name", a.Name), checkLabels("resource.labels", a.Labels))
	text := body.GetAddress()
	switch {
	case refused != nil:
	case r.addresses.get(a.Name) != nil:
		refused = alreadyExists(a.path())
	case body.GetAddressType() == "INTERNAL":
		if a.subnet, refused = c.subnetAt(r, "resource.subnetwork", body.GetSubnetwork()); refused != nil {
			break
		}
		a.pool, a.Subnet, a.SubnetProject = a.subnet.ips, a.subnet.Name, a.subnet.Project
		if text != "" {
			a.ip, refused = a.subnet.parseIP("resource.address", text)
		}
	case body.GetSubnetwork() != "" || body.GetPurpose() == "GCE_ENDPOINT":
		refused = invalid("resource.addressType", "EXTERNAL", "A subnetwork or this purpose needs an INTERNAL address.")
	case text != "":
		var err error
		if a.ip, err = netip.ParseAddr(text); err != nil || !a.ip.Is4() {
			refused = invalid("resource.address", text, "Must be a valid IPv4 address.")
		}
	}
	return a, refused
}

// reserve also promotes an ephemeral address that a VM is using.
func (a *address) reserve() *failure {
	if !a.ip.IsValid() {
		var ok bool
		if a.ip, ok = a.pool.pick(); !ok {
			return cmp.Or(a.subnet, &subnet{path: a.region.path}).exhausted()
		}
	} else if a.pool.leases[a.ip].address != nil {
		return ipInUse(a.ip)
	}
	a.pool.setAddress(a.ip, a)
	a.region.addresses.put(a.Name, a)
	return nil
}

func (c *Cloud) insertAddress(k *call) (proto.Message, *refusal) {
	a, refused := c.newAddress(k.region, k.body.(*computepb.Address))
	if refused != nil {
		return nil, refused
	}
	if a.subnet == nil && a.ip.IsValid() && a.user() == nil {
		return nil, invalid("resource.address", a.ip.String(), "Specified IP address is not allocated to the project or does not belong to the specified scope.")
	}
	f := k.fault.failure()
	if f == nil {
		f = a.reserve()
	}
	a.busy, a.reserving = true, true
	return c.finishLater(c.startOperation(k, "insert", a.path(), a.id), f, func() { a.busy, a.reserving = false, false })
}

func (c *Cloud) deleteAddress(k *call) (proto.Message, *refusal) {
	a := k.region.addresses.get(k.name)
	switch {
	case a == nil:
		return nil, notFound(k.region.path + "/addresses/" + k.name)
	case a.busy:
		return nil, notReady(a.path())
	case a.user() != nil:
		return nil, inUse("address", a.path(), a.user().path())
	}
	f := k.fault.failure()
	a.busy = f == nil
	return c.finishLater(c.startOperation(k, "delete", a.path(), a.id), f, func() {
		a.pool.setAddress(a.ip, nil)
		a.region.addresses.remove(a.Name)
	})
}

func (c *Cloud) setAddressLabels(k *call) (proto.Message, *refusal) {
	body, a := k.body.(*computepb.RegionSetLabelsRequest), k.region.addresses.get(k.name)
	switch {
	case a == nil:
		return nil, notFound(k.region.path + "/addresses/" + k.name)
	case a.busy:
		return nil, notReady(a.path())
	}
	if refused := checkRelabel(a.Labels, body.GetLabels(), body.GetLabelFingerprint()); refused != nil {
		return nil, refused
	}
	return c.finishLater(c.startOperation(k, "setLabels", a.path(), a.id), k.fault.failure(), func() { a.Labels = body.GetLabels() })
}

func (c *Cloud) getAddress(k *call) (proto.Message, *refusal) {
	a := k.region.addresses.get(k.name)
	if a == nil {
		return nil, notFound(k.region.path + "/addresses/" + k.name)
	}
	return c.addressProto(a), nil
}

func (a *address) kind() string {
	if a.subnet != nil {
		return "INTERNAL"
	}
	return "EXTERNAL"
}

func (c *Cloud) listAddresses(k *call) (proto.Message, *refusal) {
	items, next, refused := listPage(c, k, &k.region.addresses, fieldSet[*address]{
		labels: func(a *address) map[string]string { return a.Labels },
		scalars: map[string]func(*address) string{
			"name":        func(a *address) string { return a.Name },
			"address":     func(a *address) string { return a.ip.String() },
			"description": func(a *address) string { return a.Description },
			"addressType": (*address).kind,
			"status":      (*address).status,
		},
	}, c.addressProto)
	return &computepb.AddressList{Kind: new("compute#addressList"), Items: items, NextPageToken: next}, refused
}

func (c *Cloud) addressProto(a *address) *computepb.Address {
	out := &computepb.Address{
		Kind: new("compute#address"), Id: &a.id, Name: &a.Name, SelfLink: new(linkPrefix + a.path()), Region: &a.region.link,
		Address: new(a.ip.String()), AddressType: new(a.kind()), Status: new(a.status()), NetworkTier: &a.NetworkTier,
		Description: &a.Description, Labels: a.Labels, LabelFingerprint: new(labelFingerprint(a.Labels)), CreationTimestamp: c.timestamp(a.created),
	}
	if a.subnet != nil {
		out.Subnetwork, out.Purpose = &a.subnet.link, new("GCE_ENDPOINT")
	}
	if v := a.user(); v != nil {
		out.Users = []string{linkPrefix + v.path()}
	}
	return out
}
