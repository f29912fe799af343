package plan

import (
	"context"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
)

// ListMIGs returns the cluster's instance groups in the config's regions, each
// with the Names that it still waits for.
func ListMIGs(ctx context.Context, cloud *gce.Client, cfg *config.Config) (all []gce.MIG, err error) {
	needed := slices.ContainsFunc(cfg.Nodesets, (*config.Nodeset).UsesMIGs)
	for r, needs := range regionsOf(cfg) {
		found, err := cloud.MIGs(ctx, cfg.Cluster, r.project, r.name)
		if err != nil && new(taker).excuse(err, needed && needs.vms) != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	for i := 0; i < len(all) && err == nil; i++ {
		all[i].Names, err = cloud.Awaited(ctx, all[i])
	}
	return all, err
}

// queues notes the orders that wait for capacity, which no edit changes.
func (p *planner) queues(ctx context.Context) error {
	if !slices.ContainsFunc(p.cfg.Nodesets, (*config.Nodeset).UsesMIGs) {
		return nil
	}
	migs, err := ListMIGs(ctx, p.cloud, p.cfg)
	p.queued = map[string]bool{}
	for _, m := range migs {
		for _, name := range m.Names {
			p.queued[name] = true
		}
		switch {
		case p.cfg.Nodeset(m.Nodeset) == nil:
			p.Notes = append(p.Notes, Note{string(m.Name), `an instance group of a nodeset that the config lacks; "slurm-gcpd destroy ` + m.Nodeset + `" deletes it`})
		case len(m.Names) > 0:
			p.Notes = append(p.Notes, Note{hostlist.Sorted(m.Names), "queued for capacity in " + m.Zone + ", and will come as they were ordered"})
		}
	}
	return err
}

// shareHolds lets a held host hold its slice, as the daemon does.
func shareHolds(nodes []*reconcile.Node) {
	for i, n := range nodes {
		if n.Set != nil && n.Set.SliceSize > 1 && n.Index%n.Set.SliceSize == 0 {
			reconcile.Slice{Hosts: nodes[i : i+n.Set.SliceSize]}.ShareHolds()
		}
	}
}

// replacementBudget is the nodeset's, in whole slices if it has them.
func replacementBudget(set *config.Nodeset, inUse int) int {
	size := max(1, set.SliceSize)
	return max(1, set.Replace.Budget(inUse)/size) * size
}
