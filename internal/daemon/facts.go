package daemon

import (
	"context"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// facts is what Slurm can be told about a node's VM.
type facts struct{ instanceType, topology string }

// describeNodes tells Slurm what was bought, and where it stands. Slurm forgets
// that at a power-down, and 24.11 also when slurmd registers.
func (d *Daemon) describeNodes(nodes []*node) {
	settings := d.syncs.settings
	if settings == nil || !settings.Version.HasInstanceType() {
		return
	}
	var changed []*node
	wanted := map[*node]facts{}
	for _, n := range nodes {
		v := n.Slurm
		if n.Set == nil || n.Boot == nil || n.Pending() || v == nil || !v.Up() && !v.Booting() {
			continue
		}
		vm, _ := n.Primary()
		want := facts{instanceType: vm.MachineType}
		if d.syncs.liveTopology {
			want.topology = slurmconf.LiveTopology(n.Set, vm.Block, vm.SubBlock)
		}
		if vm.MachineType != "" && (v.InstanceType != want.instanceType || want.topology != "" && v.Topology != want.topology) {
			wanted[n], changed = want, append(changed, n)
		}
	}
	if len(changed) == 0 {
		return
	}
	var updates []slurm.NodeFacts
	for _, batch := range groupBy(changed, func(n *node) facts { return wanted[n] }) {
		want := wanted[batch[0]]
		updates = append(updates, slurm.NodeFacts{Nodes: names(batch), InstanceType: want.instanceType, Topology: want.topology})
	}
	d.spawn(func(ctx context.Context) func() {
		if err := d.opts.Slurm.Describe(ctx, updates); err != nil && ctx.Err() == nil {
			d.log.Warn("Slurm did not take the VMs' types and places", zap.Error(err))
		}
		return nil
	})
}
