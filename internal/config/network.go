package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// Compute Engine's limits.
const (
	maxAdditionalNetworks = 15
	maxQueueCount         = 32
)

// NIC is what a config says about one network interface. A zero field leaves
// the template's as it is.
type NIC struct {
	Network    string // a partial URL
	Subnetwork string // a partial URL, in the machine's region
	IP         string
	Type       string // in the API's spelling, as is StackType
	StackType  string
	QueueCount int
	Access     *Access
	IPv6Access *Access
	Aliases    []AliasRange
}

// Access is an interface's external address.
type Access struct {
	None bool   // written as an empty list: take away the template's
	IP   string // empty: the template's, else an ephemeral one
	Tier string // in the API's spelling
}

// AliasRange is a further range of internal addresses on an interface.
type AliasRange struct {
	Range string // an address, a CIDR range, or a mask such as /24
	Name  string // of the subnetwork's secondary range
}

// Fixed reports whether the range names its addresses, so that only one VM can have it.
func (a AliasRange) Fixed() bool { return !strings.HasPrefix(a.Range, "/") }

// readNetworks reads the interfaces of a table that makes vms VMs.
func (c *Config) readNetworks(t *table, m *Machine, vms int) {
	r := nicReader{machine: m, vms: vms, claims: c.claims}
	m.NIC = r.attachment(t)
	if m.NIC.Network != "" && m.NIC.Subnetwork != "" {
		t.fail("network", "is given beside subnetwork, which implies its network; keep one of the two")
	}
	entries := t.tables("additional_networks")
	if len(entries) > maxAdditionalNetworks {
		t.fail("additional_networks", "has %d entries, and a VM has room for %d", len(entries), maxAdditionalNetworks)
	}
	attached := map[string]bool{cmp.Or(m.NIC.Subnetwork, m.NIC.Network): true}
	for _, entry := range entries {
		nic := r.additional(entry)
		target := cmp.Or(nic.Subnetwork, nic.Network)
		if target != "" && attached[target] {
			t.fail("additional_networks", "attaches to %s twice; each interface needs a subnetwork of its own", target)
		}
		attached[target] = true
		m.AdditionalNICs = append(m.AdditionalNICs, nic)
	}
}

type nicReader struct {
	machine *Machine
	vms     int
	claims  claims
}

// attachment reads the keys that the first interface shares with the others.
func (r nicReader) attachment(t *table) NIC {
	host := optional(t, "subnetwork_project", parseProject)
	link := func(key, scope string) string {
		return optional(t, key, func(text string) (string, error) {
			return parseNetworkLink(text, host, r.machine.Project, scope, key)
		})
	}
	nic := NIC{Network: link("network", "global"), Subnetwork: link("subnetwork", "regions/"+r.machine.Region)}
	if host != "" && nic.Network+nic.Subnetwork == "" && !t.faulty["network"] && !t.faulty["subnetwork"] {
		t.fail("subnetwork_project", "says where a subnetwork is, and none is named; add subnetwork")
	}
	nic.Access = readAccess(t, "access_config", func(access *table) string { return r.fixedAddress(access, "nat_ip") })
	return nic
}

func (r nicReader) additional(t *table) NIC {
	nic := r.attachment(t)
	nic.IP = r.fixedAddress(t, "network_ip")
	nic.Type = apiChoice(t, "nic_type", "gvnic", "virtio-net", "idpf", "irdma", "mrdma")
	nic.StackType = apiChoice(t, "stack_type", "ipv4-only", "ipv4-ipv6", "ipv6-only")
	nic.QueueCount = t.integer("queue_count", 0, 0, maxQueueCount)
	nic.IPv6Access = readAccess(t, "ipv6_access_config", func(*table) string { return "" })
	for _, entry := range t.tables("alias_ip_range") {
		alias := AliasRange{Range: parsed(entry, "ip_cidr_range", "", parseAliasRange), Name: optional(entry, "subnetwork_range_name", parseRangeName)}
		entry.require("ip_cidr_range", `give a size such as "/24", or a range`)
		if alias.Range != "" && alias.Fixed() && r.vms > 1 {
			entry.fail("ip_cidr_range", `is one range for %d VMs; give only its size, such as "/24"`, r.vms)
		}
		nic.Aliases = append(nic.Aliases, alias)
	}
	if nic.Network+nic.Subnetwork == "" && !t.faulty["network"] && !t.faulty["subnetwork_project"] {
		t.require("subnetwork", "name the subnetwork, or an auto-mode network, that this interface joins")
		if t.has("subnetwork") {
			t.fail("subnetwork", "is empty; name the subnetwork that this interface joins")
		}
	}
	return nic
}

// fixedAddress reads an address that every VM of the table would get.
func (r nicReader) fixedAddress(t *table, key string) string {
	addr := optional(t, key, parseAddress)
	if !addr.IsValid() {
		return ""
	}
	if r.vms > 1 {
		t.fail(key, "is one address for %d VMs; remove it, or give each VM a section of its own", r.vms)
	}
	r.claims.add(t, key, addr)
	return addr.String()
}

func readAccess(owner *table, key string, readIP func(*table) string) *Access {
	entries := owner.tables(key)
	if len(entries) > 1 {
		owner.fail(key, "has %d entries, and an interface has room for one", len(entries))
	}
	var access *Access
	if owner.has(key) {
		access = &Access{None: true}
	}
	for _, t := range entries {
		access = &Access{IP: readIP(t), Tier: apiChoice(t, "network_tier", "premium", "standard")}
	}
	return access
}

// apiChoice is choice, with the result in the API's spelling.
func apiChoice(t *table, key string, options ...string) string {
	if t.value(key) == "" {
		return ""
	}
	return strings.ToUpper(strings.ReplaceAll(choice(t, key, options...), "-", "_"))
}

// parseNetworkLink turns a name or a link into a partial URL. The kind is
// "network" or "subnetwork", and host is subnetwork_project.
func parseNetworkLink(text, host, project, scope, kind string) (string, error) {
	path := strings.Trim(strings.ToLower(text), "/")
	if _, rest, found := strings.Cut("/"+path, "/projects/"); found {
		owner, tail, _ := strings.Cut(rest, "/")
		owner, err := parseProject(owner)
		if err != nil {
			return "", err
		}
		if host != "" && owner != host {
			return "", fmt.Errorf("is in the project %s, but subnetwork_project is %s; keep one of the two", owner, host)
		}
		host, path = owner, tail
	}
	where, name, isLink := strings.Cut(path, "/"+kind+"s/")
	if !isLink {
		where, name = scope, path
	}
	region, regional := strings.CutPrefix(where, "regions/")
	wanted, wantsRegion := strings.CutPrefix(scope, "regions/")
	switch {
	case !isName(name) || (where != scope && (!regional || !wantsRegion)):
		return "", fmt.Errorf("%s is neither a %s's name nor a link such as projects/P/%s/%[2]ss/NAME", quote(text), kind, scope)
	case where != scope && wanted != "":
		return "", fmt.Errorf("is in %s and the VMs are in %s; use another, or set region in this section", quote(region), wanted)
	}
	return "projects/" + cmp.Or(host, project) + "/" + scope + "/" + kind + "s/" + name, nil
}

func parseAliasRange(text string) (string, error) {
	if size, isMask := strings.CutPrefix(text, "/"); isMask {
		if bits, err := strconv.ParseUint(size, 10, 8); err == nil && bits <= 32 {
			return "/" + strconv.FormatUint(bits, 10), nil
		}
	} else if addr, err := parseAddress(text); err == nil {
		return addr.String() + "/32", nil
	} else if prefix, err := netip.ParsePrefix(text); err == nil && prefix.Addr().Is4() {
		return prefix.String(), nil
	}
	return "", fmt.Errorf(`%s is not a size such as "/24", an IPv4 address or a range such as "10.1.0.0/24"`, quote(text))
}

func parseRangeName(text string) (string, error) {
	if name := strings.ToLower(text); isName(name) {
		return name, nil
	}
	return "", fmt.Errorf("%s cannot be a secondary range's name, which has %s", quote(text), nameRule)
}
