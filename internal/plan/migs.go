package plan

import (
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
)

// queues notes the orders that wait for capacity, which no edit changes.
func (p *planner) queues() {
	p.queued = map[string]bool{}
	for _, m := range p.inventory.Ours.MIGs {
		for _, name := range m.Names {
			p.queued[name] = true
		}
		switch place := ownership.PlaceOfMIG(m); {
		case p.inventory.Registry.Left(place):
			p.Notes = append(p.Notes, Note{string(m.Name), leftBehind(place)})
		case p.cfg.Nodeset(m.Nodeset) == nil:
			p.Notes = append(p.Notes, Note{string(m.Name), `an instance group of a nodeset that the config lacks; "slurm-gcpd destroy ` + m.Nodeset + `" deletes it`})
		case len(m.Names) > 0:
			p.Notes = append(p.Notes, Note{hostlist.Sorted(m.Names), "queued for capacity in " + m.Zone + ", and will come as they were ordered"})
		}
	}
}
