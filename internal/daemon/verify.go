package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
)

const searchTimeout = 3 * time.Minute

// verify reads nodes' VMs directly, in every zone that their nodeset allows.
func (d *Daemon) verify(tasks []task) {
	type kind struct {
		set    *config.Nodeset
		group  *config.Group
		unsure bool
	}
	// A recorded VM that the list lacks may have been replaced by another controller's daemon, in any zone.
	unsure := func(t task) bool {
		return t.Unsure || slices.ContainsFunc(t.VMs, func(vm reconcile.VM) bool { return vm.Unread() && vm.Unlisted })
	}
	for _, batch := range groupBy(tasks, func(t task) kind { return kind{t.Set, t.Group, unsure(t)} }) {
		nodes, set, group := nodesOf(batch), batch[0].Set, batch[0].Group
		search := gce.Search{Names: names(nodes), Cluster: instance.Cluster(d.cfg)}
		if set != nil {
			search.Project, search.Region, search.Zones = set.Project, set.Region, d.catalog.zonesOf(set)
		} else if group != nil {
			search.Project, search.Region, search.Zones = group.Project, group.Region, d.catalog.zonesOfGroup(group)
		}
		if search.Project != "" {
			search.AwaitInserts, search.Unrelated = unsure(batch[0]), map[string]bool{}
			if len(search.Zones) == 0 {
				d.readCatalog()
				continue
			}
			if !search.AwaitInserts {
				// No call of ours is unaccounted for, so one zone's outage need not stop the others.
				search.Zones = slices.DeleteFunc(slices.Clone(search.Zones), func(zone string) bool { return d.syncs.unreadable[gce.Zone{Project: search.Project, Name: zone}] })
			}
			for id := range d.attempts {
				search.Unrelated[id] = true
			}
		}
		for _, t := range batch {
			t.CloudBusy, t.Approved = true, t.action.Repair
			for _, vm := range t.VMs {
				search.Known = append(search.Known, vm.Ref)
			}
		}
		d.spawn(func(ctx context.Context) func() {
			ctx, cancel := context.WithTimeout(ctx, searchTimeout)
			defer cancel()
			found, err := d.opts.Cloud.Find(ctx, search)
			return func() { d.verified(nodes, search.AwaitInserts, found, err) }
		})
	}
}

func (d *Daemon) verified(nodes []*node, awaitedInserts bool, found []gce.Instance, err error) {
	byName := map[string][]gce.Instance{}
	for _, vm := range found {
		byName[vm.Name] = append(byName[vm.Name], vm)
	}
	for _, n := range nodes {
		n.CloudBusy = false
		d.touch(n)
		if err != nil {
			d.searchFailed(n, err)
			continue
		}
		vms := byName[n.Name]
		n.VMs = slices.DeleteFunc(n.VMs, func(known reconcile.VM) bool {
			return !slices.ContainsFunc(vms, func(vm gce.Instance) bool { return vm.Ref == known.Ref })
		})
		for _, vm := range vms {
			d.remember(n, instance.Read(d.cfg, vm))
		}
		n.Confirmed = time.Now()
		n.Unsure = n.Unsure && !awaitedInserts
		if n.Suspending() && !n.Swept && len(n.Ours()) == 0 {
			n.Swept = true
			d.metrics.suspended(n.nodeset(), resultOK)
		}
		if n.Resuming() && n.Request.Missed && len(n.Request.Jobs) == 0 {
			n.Checked = time.Time{} // the next read of Slurm brings the jobs
		}
	}
}

func (d *Daemon) searchFailed(n *node, err error) {
	e := gce.AsError(err)
	n.Approved = false
	if n.Setbacks == 0 {
		d.note(note{reason: reconcile.Reason(e.Class), message: "could not read VMs, so nothing is decided", detail: e.Error()}, n)
	}
	n.setBack(e)
}
