package plan

import (
	"context"
	"fmt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// checkMembers refuses a group's machine type unless the zone of each new VM
// offers it. The daemon would find out only after deleting the old VM.
func (p *planner) checkMembers(ctx context.Context, w *reconcile.World, nodes []*reconcile.Node) error {
	zones, checked := map[string][]string{}, map[[2]string]bool{}
	for _, n := range nodes {
		group := n.Group
		if group == nil {
			continue
		}
		want := p.specs[group.Name].Blueprint.MachineType
		vm, exists := n.Current()
		if _, stale := n.Stale(w); exists && !stale && vm.MachineType == want {
			continue
		}
		if zones[group.Name] == nil {
			found, err := p.cloud.Zones(ctx, group.Project, group.Region)
			if err != nil {
				return err
			}
			zones[group.Name] = found
		}
		next := reconcile.Node{Group: group, Index: n.Index}
		next.Member = &store.Member{Zone: vm.Zone}
		zone := next.MemberZone(zones[group.Name])
		if checked[[2]string{group.Name, zone}] {
			continue
		}
		checked[[2]string{group.Name, zone}] = true
		if _, err := slurmconf.MachineType(ctx, p.cloud, group.Project, zone, want); gce.ClassOf(err) == gce.NotFound {
			return fmt.Errorf("instances.%s: %s does not offer the machine type %q, so a new %s could not be made; correct machine_type or zone",
				group.Name, zone, want, n.Name)
		} else if err != nil {
			return fmt.Errorf("instances.%s: %w", group.Name, err)
		}
	}
	return nil
}
