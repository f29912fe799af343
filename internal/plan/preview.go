package plan

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// preview has the daemon's own planner decide on a throwaway fleet, and returns each node's action.
func (p *planner) preview() map[*fleet.Node]rules.Action {
	f := fleet.New(fleet.World{Config: p.cfg, Now: time.Now(), Mode: fleet.Preview, Listed: true}, p.inventory.Registry)
	p.state = reconcile.New(f, p.catalog, problem.NewSet(), nil)
	for _, vm := range p.inventory.VMs {
		f.Enrol(vm.Name).Remember(vm)
	}
	read := f.BeginRead()
	for _, n := range f.All() {
		view := p.cluster.View(n.Name)
		if n.Presume(view); n.Set == nil && !view.Has(slurm.Dynamic) {
			view = &fleet.View{JobsRead: true} // as Slurm will be, once it has the new files
		}
		n.Observe(view, read)
	}
	actions := map[*fleet.Node]rules.Action{}
	for _, a := range reconcile.Plan(p.state).Actions {
		actions[a.Node] = a
	}
	return actions
}

// nodes returns the nodesets' nodes, then the groups', and then the names of our other VMs.
func (p *planner) nodes() []*fleet.Node {
	class := func(n *fleet.Node) int { return slices.Index([]bool{n.Set != nil, n.Group != nil, true}, true) }
	return slices.SortedStableFunc(slices.Values(p.state.Fleet.All()), func(a, b *fleet.Node) int { return class(a) - class(b) })
}

// readCatalog fails unless it has the template of each nodeset and group.
func (p *planner) readCatalog(ctx context.Context) error {
	p.catalog = catalog.Load(ctx, p.cfg, p.inventory.Registry.Regions(store.VMs), p.cloud)
	for _, set := range p.cfg.Nodesets {
		if t := p.catalog.Nodeset(set); t.Spec == nil {
			return t.Err
		}
	}
	for _, group := range p.cfg.Groups {
		if t := p.catalog.Group(group); t.Spec == nil || len(p.catalog.ZonesOfGroup(group)) == 0 {
			return cmp.Or(t.Err, &gce.Error{Class: gce.NotFound, Message: "region " + group.Region + " has no zones"})
		}
	}
	return nil
}
