package daemon

import (
	"context"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// facts is what Slurm has been told about a node's VM. It forgets them at a
// power-down, so they belong to one VM.
type facts struct {
	vm                     uint64
	instanceType, topology string
}

// describeNodes tells Slurm what was bought, and where it stands.
func (d *Daemon) describeNodes(nodes []*node) {
	settings := d.syncs.settings
	if settings == nil || !settings.Version.HasInstanceType() {
		return
	}
	var changed []*node
	for _, n := range nodes {
		v := n.Slurm
		if n.Set == nil || n.Boot == nil || n.Pending() || v == nil || !v.Up() && !v.Booting() {
			continue
		}
		vm, _ := n.Primary()
		now := facts{vm: vm.ID, instanceType: vm.MachineType}
		if d.syncs.liveTopology {
			now.topology = slurmconf.LiveTopology(n.Set, vm.Block, vm.SubBlock)
		}
		known := n.told == now || v.InstanceType == now.instanceType && now.topology == ""
		if vm.MachineType != "" && !known {
			n.told, changed = now, append(changed, n)
		}
	}
	if len(changed) == 0 {
		return
	}
	var updates []slurm.NodeFacts
	for _, batch := range groupBy(changed, func(n *node) facts { return facts{0, n.told.instanceType, n.told.topology} }) {
		updates = append(updates, slurm.NodeFacts{Nodes: names(batch), InstanceType: batch[0].told.instanceType, Topology: batch[0].told.topology})
	}
	d.spawn(func(ctx context.Context) func() {
		err := d.opts.Slurm.Describe(ctx, updates)
		return func() {
			if err != nil {
				d.log.Warn("Slurm did not take the VMs' types and places", zap.Error(err))
				for _, n := range changed {
					n.told = facts{}
				}
			}
		}
	})
}
