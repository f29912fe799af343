package daemon

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
	"github.com/slurm-gcpd/slurm-gcpd/internal/version"
)

const maxExplained = 50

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
	row := control.NodesetStatus{
		Name: set.Name, Nodes: map[control.State]int{}, Resting: w.Nodesets[set.Name].Resting, Breaker: d.health[set.Name].Breaker,
		MinNodes: set.MinNodes, ReservesIPs: set.ReserveIPs, Rollout: d.progress(w, set), VMs: d.purchases(set),
	}
	for _, state := range control.States() {
		row.Nodes[state] = 0
	}
	for _, name := range set.Nodes {
		n := d.nodes[name]
		state := n.state()
		row.Nodes[state]++
		row.Orphans += oneIf[int](n.Suspicion.Reason == reconcile.Orphan)
		switch {
		case n.Resuming():
			enqueue(&row.Resumes, n.Request.At)
		case n.Suspending():
			enqueue(&row.Suspends, n.Request.At)
		}
		if row.Rollout.Active {
			_, stale := n.Stale(w)
			done := !stale && state == control.Up
			row.Rollout.Done += oneIf[int](done)
			row.Rollout.Total += oneIf[int](done || stale || n.Replacing)
		}
	}
	if row.Nodes[control.Creating]+row.Nodes[control.Booting] > 0 {
		row.Burst = d.burst(set)
	}
	return row
}

func enqueue(q *control.Queue, at time.Time) {
	q.Depth, q.Oldest = q.Depth+1, earlier(q.Oldest, at)
}

func (d *Daemon) purchases(set *config.Nodeset) []control.Purchase {
	list, index := []control.Purchase{}, map[control.Purchase]int{}
	for _, name := range set.Nodes {
		if vm, exists := d.nodes[name].Primary(); exists && !vm.Unread() {
			kind := control.Purchase{MachineType: vm.MachineType, Provisioning: string(provisioningOf(vm.Spot)), Zone: vm.Zone}
			if _, seen := index[kind]; !seen {
				index[kind], list = len(list), append(list, kind)
			}
			list[index[kind]].Count++
		}
	}
	return list
}

// Explain returns the latest history of a node or job.
func (d *Daemon) Explain(ctx context.Context, subject string) (control.Explanation, error) {
	detail, err := onLoop(ctx, d, func() (*control.NodeDetail, error) {
		if d.term == nil || d.nodes[subject] == nil {
			return nil, nil
		}
		return d.nodes[subject].detail(), nil
	})
	if err != nil {
		return control.Explanation{}, err
	}
	concerns := func(e store.Event) bool {
		nodes, _ := hostlist.Expand(e.Nodes) // we wrote the list
		return slices.Contains(nodes, subject)
	}
	if job, err := strconv.ParseUint(subject, 10, 32); err == nil {
		concerns = func(e store.Event) bool { return slices.Contains(e.Jobs, slurm.JobID(job)) }
	}
	events := []store.Event{}
	err = d.opts.Store.Events(func(e store.Event) bool {
		if concerns(e) {
			events = append(events, e)
		}
		return len(events) < maxExplained && ctx.Err() == nil
	})
	if err == nil && detail == nil && len(events) == 0 {
		err = fmt.Errorf("%.100q is no node of the config, and no node or job in the daemon's history", subject)
	}
	slices.Reverse(events)
	return control.Explanation{Subject: subject, Node: detail, Events: events}, err
}

func (n *node) detail() *control.NodeDetail {
	detail := &control.NodeDetail{Nodeset: n.nodeset(), State: n.state(), VMs: []control.VMDetail{}}
	if seen := n.lastSeen.view(); seen.Known {
		detail.SlurmState = seen.State()
		if seen.Base == slurm.Down || seen.Has(slurm.Drain|slurm.Fail) {
			detail.SlurmReason = seen.Reason
		}
	}
	if n.LastError != nil && n.Request != nil {
		detail.Waiting = n.LastError.Error()
	}
	for _, vm := range n.VMs {
		detail.VMs = append(detail.VMs, control.VMDetail{
			Zone: vm.Zone, ID: vm.ID, Status: string(vm.Status), MachineType: vm.MachineType, IP: vm.IP,
			Ours: vm.Ours || vm.Group != "", Held: vm.Held, Protected: vm.Protected,
		})
	}
	return detail
}
