package gcesim

import (
	"cmp"
	"encoding/binary"
	"net/netip"
)

// ipPool tracks who has each IPv4 address of a range.
type ipPool struct {
	prefix  netip.Prefix
	fromTop bool
	leases  map[netip.Addr]lease
	// Ephemeral addresses go out by rank. Every rank below next is leased or in freed.
	next  int
	freed minHeap[int]
}

type lease struct {
	vm      *vm // may be gone, while the address is being released
	address *address
}

func newIPPool(prefix netip.Prefix, fromTop bool) *ipPool {
	return &ipPool{prefix: prefix, fromTop: fromTop, leases: map[netip.Addr]lease{}, freed: minHeap[int]{less: cmp.Less[int]}}
}

func ipNumber(ip netip.Addr) int { return int(binary.BigEndian.Uint32(ip.AsSlice())) }

// size leaves out the first two and last two addresses, which are unusable.
func (p *ipPool) size() int { return 1<<(32-p.prefix.Bits()) - 4 }

// flip turns a distance from the first usable address into a rank, and back.
func (p *ipPool) flip(n int) int {
	if p.fromTop {
		return p.size() - 1 - n
	}
	return n
}

func (p *ipPool) rank(ip netip.Addr) int { return p.flip(ipNumber(ip) - ipNumber(p.prefix.Addr()) - 2) }

func (p *ipPool) usable(ip netip.Addr) bool {
	return p.prefix.Contains(ip) && p.rank(ip) >= 0 && p.rank(ip) < p.size()
}

// pick returns a free address, which the caller must lease.
func (p *ipPool) pick() (netip.Addr, bool) {
	for p.freed.Len() > 0 || p.next < p.size() {
		rank := p.next
		if p.freed.Len() > 0 {
			rank = p.freed.take()
		} else {
			p.next++
		}
		var bytes [4]byte
		binary.BigEndian.PutUint32(bytes[:], uint32(ipNumber(p.prefix.Addr())+2+p.flip(rank)))
		if ip := netip.AddrFrom4(bytes); p.leases[ip] == (lease{}) {
			return ip, true
		}
	}
	return netip.Addr{}, false
}

func (p *ipPool) setVM(ip netip.Addr, v *vm)           { p.set(ip, lease{v, p.leases[ip].address}) }
func (p *ipPool) setAddress(ip netip.Addr, a *address) { p.set(ip, lease{p.leases[ip].vm, a}) }

func (p *ipPool) set(ip netip.Addr, l lease) {
	if l != (lease{}) {
		p.leases[ip] = l
		return
	}
	delete(p.leases, ip)
	if p.usable(ip) && p.rank(ip) < p.next {
		p.freed.add(p.rank(ip))
	}
}
