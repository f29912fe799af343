package plan

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/upkeep"
)

func (p *planner) addresses() {
	wanted := upkeep.PlanAddresses(p.cfg, p.inventory.Registry, p.catalog, p.inventory.Addresses, p.inventory.Ours.Addresses)
	for _, owned := range ByOwner(wanted.Reserve) {
		p.add(owned.change(Create, "reserve_ips calls for a reservation, and there is none"))
	}
	for _, owned := range ByOwner(wanted.Release) {
		p.add(owned.change(Delete, whyEdit+": reserve_ips no longer calls for the reservation"))
	}
	dropped := slices.DeleteFunc(wanted.Leftover, func(a gce.Address) bool { return p.inventory.Registry.Left(ownership.PlaceOfAddress(a)) })
	for _, owned := range ByOwner(dropped) {
		p.Notes = append(p.Notes, Note{Ranges(owned.IPs), `reserved for a section that the config has dropped; only "slurm-gcpd destroy ` + owned.Owner + `" releases them`})
	}
}

// Owned is the addresses of one nodeset or group.
type Owned struct {
	Owner string
	IPs   []netip.Addr
}

// ByOwner groups addresses, in the order of their owners' names.
func ByOwner(addresses []gce.Address) []Owned {
	ips := map[string][]netip.Addr{}
	for _, a := range addresses {
		ips[a.Owner] = append(ips[a.Owner], a.IP)
	}
	var all []Owned
	for _, owner := range slices.Sorted(maps.Keys(ips)) {
		all = append(all, Owned{owner, ips[owner]})
	}
	return all
}

func (o Owned) change(action Action, why string) Change {
	return Change{Action: action, Target: Ranges(o.IPs), Why: why, Kind: Address, Count: len(o.IPs), Table: o.Owner}
}
