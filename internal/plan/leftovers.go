package plan

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

func leftBehind(place store.Place) string {
	return "left from " + ownership.Describe(place) + `, where the config no longer has VMs; "slurm-gcpd destroy --leftovers" deletes what is left`
}

// leftovers notes what the config has left behind, and what is not known to be ours.
func (p *planner) leftovers() {
	found := p.inventory
	vms, addresses := map[string][]string{}, map[string][]netip.Addr{}
	for _, vm := range found.VMs {
		if place := ownership.PlaceOfVM(vm); vm.Standing == instance.Own && found.Registry.Left(place) && !p.deleted[vm.Name] {
			vms[leftBehind(place)] = append(vms[leftBehind(place)], vm.Name)
		}
	}
	for _, a := range found.Ours.Addresses {
		if place := ownership.PlaceOfAddress(a); found.Registry.Left(place) && !found.Reserves(a) {
			addresses[leftBehind(place)] = append(addresses[leftBehind(place)], a.IP)
		}
	}
	for _, text := range slices.Sorted(maps.Keys(vms)) {
		p.Notes = append(p.Notes, Note{hostlist.Sorted(vms[text]), text})
	}
	for _, text := range slices.Sorted(maps.Keys(addresses)) {
		p.Notes = append(p.Notes, Note{Ranges(addresses[text]), text})
	}
	if !found.Doubted.Empty() {
		p.Notes = append(p.Notes, Note{Text: found.Doubted.String() + `; if they are this cluster's, run "slurm-gcpd claim", with their identity if they have one`})
	}
}
