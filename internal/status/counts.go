package status

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/order"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
)

func countNodeset(c *reconcile.Cluster, w *rules.World, set *config.Nodeset) control.NodesetStatus {
	nodes := c.Fleet.In(set)
	row := control.NodesetStatus{
		Name: set.Name, Nodes: map[control.State]int{}, Resting: w.Tables[set.Name].Resting, Breaker: c.Fleet.Nodeset(set.Name).Health.Breaker,
		Paused: !c.Fleet.Pauses[set.Name].IsZero(), MinNodes: set.MinNodes, ReservesIPs: set.ReserveIPs, Rollout: control.Rollout(c.Progress(w, set)), VMs: purchases(nodes),
	}
	for _, state := range control.States() {
		row.Nodes[state] = 0
	}
	for _, n := range nodes {
		if row.Nodes[stateOf(n)]++; n.Evidence().Suspicion.Reason == fleet.Orphan {
			row.Orphans++
		}
		queue := &row.Suspends
		if n.Resuming() {
			queue = &row.Resumes
		}
		if n.HasRequest() && !c.Orders.Of(n).IsQueued() { // such a one is listed under Queued, and is not stuck
			queue.Depth, queue.Oldest = queue.Depth+1, fleet.Earlier(queue.Oldest, n.Request().At)
		}
	}
	if row.Spares = control.SparesOf(set, w.Now); row.Spares != nil {
		census := c.Fleet.Nodeset(set.Name).Spares.Census
		row.Spares.Ready, row.Spares.Starting, row.Spares.Obstacle = census.Ready, census.Starting, census.Obstacle
	}
	if set.Queues() {
		row.Queued = queued(c.Orders, set.Name)
	}
	if row.Nodes[control.Creating]+row.Nodes[control.Booting] > 0 {
		row.Burst = burst(nodes, c.Fleet.BurstBegan(set))
	}
	return row
}

func purchases(nodes []*fleet.Node) []control.Purchase {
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

func queued(orders *order.Book, nodeset string) (list []control.QueuedOrder) {
	for _, o := range orders.Queued() {
		if jobs, since, why := o.Wait(); o.Nodeset == nodeset {
			list = append(list, control.QueuedOrder{Count: len(o.Names), Nodes: hostlist.Sorted(o.Names), Jobs: jobs, Zone: o.Zones[0], Since: since})
			if why != nil {
				list[len(list)-1].Obstacle = why.Error()
			}
		}
	}
	return list
}

func burst(nodes []*fleet.Node, since time.Time) control.Burst {
	b := control.Burst{Since: since}
	for i := 0; !since.IsZero() && i < len(nodes); i++ {
		switch n := nodes[i]; {
		case n.Starting():
		case !n.History().Failed.At.Before(since):
			b.Failed++
		case n.Boot().Registered && !n.Boot().Asked.Before(since):
			b.Up++
		default:
			continue
		}
		b.Total++
	}
	return b
}

func countGroup(f *fleet.Fleet, w *rules.World, group *config.Group) control.GroupStatus {
	row := control.GroupStatus{Name: group.Name, ReservesIPs: group.ReserveIPs}
	for _, name := range group.Names {
		switch vm, exists := f.Node(name).Current(); {
		case !exists:
			row.Missing++
		case vm.Status.Halted():
			row.Stopped++
		default:
			row.Running++
		}
		if _, stale := w.Stale(f.Node(name)); stale {
			row.Stale++
		}
	}
	return row
}
