package plan

import (
	"context"
	"fmt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// checkMembers refuses a group's machine type unless the zone of each new VM
// offers it. The daemon would find out only after deleting the old VM.
func (p *planner) checkMembers(ctx context.Context, w *rules.World, nodes []*fleet.Node) error {
	checked := map[[2]string]bool{}
	for _, n := range nodes {
		group := n.Group
		if group == nil {
			continue
		}
		want := p.catalog.Spec(group.Name).Blueprint.MachineType
		vm, exists := n.Current()
		if _, stale := w.Stale(n); exists && !stale && vm.MachineType == want {
			continue
		}
		zone := n.MemberZone(p.catalog.ZonesOfGroup(group))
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
