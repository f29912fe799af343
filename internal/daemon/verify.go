package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const searchTimeout = 3 * time.Minute

// searchFirst has a new resume look for a VM before one is made. Unless the node
// may have had a call that we know nothing of, that is only a precaution.
func (d *Daemon) searchFirst(n *node, late bool) {
	// A request that has waited may have been served by an earlier term, or by another controller's daemon.
	accounted := !late || d.recorded && (!d.roles.shared || time.Since(n.Request.At) <= lateRequest)
	n.Unsure, n.precaution = true, accounted && !n.CloudBusy && (n.precaution || !n.Unsure)
}

// verify reads nodes' VMs directly, in every zone that their nodeset allows.
func (d *Daemon) verify(tasks []task) {
	type kind struct {
		set    *config.Nodeset
		group  *config.Group
		unsure bool // inserts may be running
		strict bool // it cannot do without a zone
		stuck  bool // a known VM is in a zone that cannot be read
	}
	kindOf := func(t task) kind {
		// A recorded VM that the list lacks may have been replaced by another controller's daemon, in any zone.
		replaced := slices.ContainsFunc(t.VMs, func(vm reconcile.VM) bool { return vm.Unread() && vm.Unlisted })
		stuck := slices.ContainsFunc(t.VMs, func(vm reconcile.VM) bool { return d.syncs.unreadable[vm.Location()] })
		// A login VM's record has its zone, but no id to read it by.
		hidden := t.Group != nil && t.Member != nil && d.syncs.unreadable[gce.Zone{Project: t.Group.Project, Name: t.Member.Zone}]
		return kind{t.Set, t.Group, t.Unsure || replaced, t.Unsure && !t.precaution || replaced || hidden, stuck}
	}
	for _, batch := range groupBy(tasks, kindOf) {
		nodes, k := nodesOf(batch), kindOf(batch[0])
		search := gce.Search{Names: names(nodes), Cluster: instance.Cluster(d.cfg)}
		if set, group := k.set, k.group; set != nil {
			search.Project, search.Region, search.Zones = set.Project, set.Region, d.catalog.zonesOf(set)
		} else if group != nil && d.awaitsEarlierPlaces() {
			continue
		} else if group != nil {
			search.Project, search.Region, search.Zones = group.Project, group.Region, d.catalog.zonesOfGroup(group)
		}
		wanted := d.ctx
		if search.Project != "" {
			search.AwaitInserts, search.Unrelated = k.unsure, map[string]bool{}
			if len(search.Zones) == 0 {
				d.readCatalog()
				continue
			}
			if !k.strict {
				// No call of ours is unaccounted for, so one zone's outage need not stop the others.
				search.Zones = slices.DeleteFunc(slices.Clone(search.Zones), func(zone string) bool { return d.syncs.unreadable[gce.Zone{Project: search.Project, Name: zone}] })
				wanted = d.syncs.searches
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
		d.spawn(func(context.Context) func() {
			ctx, cancel := context.WithTimeout(wanted, searchTimeout)
			defer cancel()
			found, err := d.opts.Cloud.Find(ctx, search)
			if err != nil && wanted.Err() != nil {
				return func() { d.searchAgain(nodes) }
			}
			return func() { d.verified(nodes, search.AwaitInserts, found, err) }
		})
	}
}

// awaitsEarlierPlaces reports whether a login VM that seems missing may yet be found where an earlier config had it.
func (d *Daemon) awaitsEarlierPlaces() bool {
	return d.syncs.listings < 2 && slices.ContainsFunc(d.ledger.Regions(store.VMs), func(r ownership.Region) bool {
		return !d.ledger.Configured(store.VMs, r) && d.ledger.Occupied(store.VMs, r)
	})
}

// searchAgain follows a search that was called off, which is no setback.
func (d *Daemon) searchAgain(nodes []*node) {
	for _, n := range nodes {
		n.CloudBusy = false
		d.touch(n)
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
			d.remember(n, d.read(vm))
		}
		n.Confirmed = time.Now()
		n.Unsure, n.precaution = n.Unsure && !awaitedInserts, n.precaution && !awaitedInserts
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
