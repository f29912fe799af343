package daemon

import (
	"context"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
	"github.com/slurm-gcpd/slurm-gcpd/internal/version"
)

// Status returns what the daemon is doing.
func (d *Daemon) Status(ctx context.Context) (control.Status, error) {
	return onLoop(ctx, d, func() (control.Status, error) { return d.status(), nil })
}

func (d *Daemon) status() control.Status {
	status := control.Status{
		Version: version.String(), Cluster: d.cfg.Cluster, Role: d.role, Started: d.started,
		Problems: d.currentProblems(), Nodesets: []control.NodesetStatus{}, Groups: []control.GroupStatus{},
		Failures: append([]store.Event{}, d.journal.failures...),
	}
	if d.term == nil {
		return status
	}
	status.Synced, status.LastSync = d.syncs.hasListed && d.syncs.settings != nil, d.syncs.lastGood
	w := d.world()
	for _, group := range d.cfg.Groups {
		status.Groups = append(status.Groups, d.groupStatus(w, group))
	}
	for _, set := range d.cfg.Nodesets {
		status.Nodesets = append(status.Nodesets, d.nodesetStatus(w, set))
	}
	return status
}

func (d *Daemon) nodesetStatus(w *reconcile.World, set *config.Nodeset) control.NodesetStatus {
	nodes := d.nodesIn(set)
	row := control.NodesetStatus{
		Name: set.Name, Nodes: map[control.State]int{}, Resting: w.Nodesets[set.Name].Resting, Breaker: d.health[set.Name].Breaker,
		MinNodes: set.MinNodes, ReservesIPs: set.ReserveIPs, Rollout: d.progress(w, set, nodes), VMs: purchases(nodes),
	}
	for _, state := range control.States() {
		row.Nodes[state] = 0
	}
	for _, n := range nodes {
		row.Nodes[n.state()]++
		row.Orphans += oneIf[int](n.Suspicion.Reason == reconcile.Orphan)
		switch {
		case n.Resuming() && set.Queues() && d.isQueued(n): // it is listed under Queued, and is not stuck
		case n.Resuming():
			enqueue(&row.Resumes, n.Request.At)
		case n.Suspending():
			enqueue(&row.Suspends, n.Request.At)
		}
	}
	if set.Queues() {
		row.Queued = d.queueStatus(set.Name)
	}
	if row.Nodes[control.Creating]+row.Nodes[control.Booting] > 0 {
		row.Burst = d.burst(set.Name, nodes)
	}
	return row
}

// nodesIn looks a nodeset's nodes up once. In a large cluster the look-ups cost
// more than what is done with the nodes.
func (d *Daemon) nodesIn(set *config.Nodeset) []*node {
	nodes := make([]*node, len(set.Nodes))
	for i, name := range set.Nodes {
		nodes[i] = d.nodes[name]
	}
	return nodes
}

func enqueue(q *control.Queue, at time.Time) {
	q.Depth, q.Oldest = q.Depth+1, earlier(q.Oldest, at)
}

func purchases(nodes []*node) []control.Purchase {
	list, index := []control.Purchase{}, map[control.Purchase]int{}
	for _, n := range nodes {
		if vm, exists := n.Primary(); exists && !vm.Unread() {
			kind := control.Purchase{MachineType: vm.MachineType, Provisioning: string(vm.Provisioning()), Zone: vm.Zone}
			i, seen := index[kind]
			if !seen {
				i, index[kind] = len(list), len(list)
				list = append(list, kind)
			}
			list[i].Count++
		}
	}
	return list
}
