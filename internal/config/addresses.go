package config

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// maxAddresses leaves room for groups beside Slurm's largest cluster.
const maxAddresses = 2 * hostlist.MaxNames

// AddressOf returns the static address of a node or of a group's VM.
func (c *Config) AddressOf(name string) (netip.Addr, bool) {
	if set, i := c.NodesetOf(name); set != nil {
		return set.Address(i)
	}
	if group, i := c.GroupOf(name); group != nil {
		return group.Address(i)
	}
	return netip.Addr{}, false
}

// Address returns the static address of the table's VM at an index.
func (m *Machine) Address(index int) (netip.Addr, bool) {
	if index < 0 || index >= len(m.StaticIPs) {
		return netip.Addr{}, false
	}
	return m.StaticIPs[index], true
}

// claims holds the table that names each fixed address, while a file is read.
type claims map[netip.Addr]*table

func (c claims) add(t *table, key string, addr netip.Addr) bool {
	switch other := c[addr]; {
	case other == t:
		t.fail(key, "names %s twice", addr)
	case other != nil:
		t.fail(key, "%s is also in %s; an address belongs to one VM", addr, other.path)
	case len(c) == maxAddresses:
		t.fail(key, "brings the file to more than %d addresses; is a range mistyped?", maxAddresses)
	default:
		c[addr] = t
		return true
	}
	return false
}

// readStaticIPs returns nil after a mistake.
func (c *Config) readStaticIPs(t *table) []netip.Addr {
	const key = "static_ips"
	var addrs []netip.Addr
	for item := range strings.SplitSeq(strings.Join(t.items(key), ","), ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		first, last, err := parseAddressRange(item)
		if err != nil {
			t.fail(key, "%v", err)
			return nil
		}
		for addr := first; addr.Compare(last) <= 0; addr = addr.Next() {
			if !c.claims.add(t, key, addr) {
				return nil
			}
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// requireAddresses reports a table that has static addresses for only some of its VMs.
func requireAddresses(t *table, m *Machine, vms int) {
	if n := len(m.StaticIPs); n > 0 && n < vms {
		t.fail("static_ips", "has addresses for %d of %d VMs; add %d more, or lower the count", n, vms, vms-n)
	}
}

func parseAddress(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(strings.TrimSpace(text))
	if err != nil || !addr.Is4() || (!addr.IsGlobalUnicast() && !addr.IsLoopback()) {
		return netip.Addr{}, fmt.Errorf(`%s is not an IPv4 address that a VM can have, such as "10.0.8.10"`, quote(text))
	}
	return addr, nil
}

// parseAddressRange reads an address, "10.0.8.10-10.0.8.73" or "10.0.8.10-73".
func parseAddressRange(text string) (first, last netip.Addr, err error) {
	if strings.Contains(text, "/") {
		return first, last, fmt.Errorf(`%s has a mask; write the first and last address, as in "10.0.8.10-10.0.8.73"`, quote(text))
	}
	from, to, isRange := strings.Cut(text, "-")
	if first, err = parseAddress(from); err != nil || !isRange {
		return first, first, err
	}
	if to = strings.TrimSpace(to); !strings.Contains(to, ".") {
		start := first.String()
		to = start[:strings.LastIndexByte(start, '.')+1] + to
	}
	if last, err = parseAddress(to); err == nil && last.Less(first) {
		err = fmt.Errorf("%s runs backwards; put the lower address first", quote(text))
	}
	return first, last, err
}
