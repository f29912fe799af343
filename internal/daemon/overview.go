package daemon

import (
	"context"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const overviewEvents = 25

// Overview returns the status, each node's state, and the latest events.
func (d *Daemon) Overview(ctx context.Context) (control.Overview, error) {
	overview, err := onLoop(ctx, d, func() (control.Overview, error) {
		overview := control.Overview{Status: d.status()}
		for _, row := range overview.Nodesets {
			nodes := control.NodeMap{Names: d.cfg.Nodeset(row.Name).Nodes}
			nodes.States = make([]control.State, len(nodes.Names))
			for i, name := range nodes.Names {
				nodes.States[i] = d.nodes[name].state()
			}
			overview.Maps = append(overview.Maps, nodes)
		}
		return overview, nil
	})
	if err == nil {
		// A history that cannot be read must not hide the problems.
		overview.Events, _ = d.history(ctx, overviewEvents, func(store.Event) bool { return true })
	}
	return overview, err
}
