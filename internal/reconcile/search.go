package reconcile

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Search reads nodes' VMs directly, in every zone that their nodeset allows.
type Search struct {
	gce.Search
	// Lenient is set if it is to be called off, and made without, when a zone becomes unreadable.
	Lenient bool
	nodes   []*fleet.Node
	began   time.Time
	metered []gce.Ref // that the nodes may have forgotten
}

// searchKind is what nodes must have in common to share a search.
type searchKind struct {
	set    *config.Nodeset
	group  *config.Group
	unsure bool // inserts may be running
	strict bool // it cannot do without a zone
	stuck  bool // a known VM is in a zone that cannot be read
}

func (c *Cluster) searchKindOf(a rules.Action) searchKind {
	n, e, unreadable := a.Node, a.Node.Evidence(), c.Fleet.Unreadable
	// A recorded VM that the list lacks may have been replaced by another controller's daemon, in any zone.
	replaced := n.Has(func(vm fleet.VM) bool { return vm.Unread() && vm.MissingFromList })
	// A login VM's record has its zone, but no id to read it by.
	hidden := n.Group != nil && unreadable[gce.Zone{Project: n.Group.Project, Name: n.Member().Zone}]
	stuck := n.Has(func(vm fleet.VM) bool { return unreadable[vm.Location()] })
	return searchKind{n.Set, n.Group, e.MayHaveVM || replaced, e.MayHaveVM && !e.Precaution || replaced || hidden, stuck}
}

func (c *Cluster) beginSearches(actions []rules.Action, work *Work) {
	f := c.Fleet
	for _, batch := range fleet.GroupBy(actions, c.searchKindOf) {
		s, kind := Search{Search: gce.Search{Cluster: instance.Cluster(f.Config)}, began: f.Now}, c.searchKindOf(batch[0])
		if set, group := kind.set, kind.group; set != nil {
			s.Project, s.Region, s.Zones = set.Project, set.Region, f.Zones[set.Name]
		} else if group != nil && c.awaitsEarlierPlaces() {
			continue
		} else if group != nil {
			s.Project, s.Region, s.Zones = group.Project, group.Region, c.Catalog.ZonesOfGroup(group)
		}
		if s.Project != "" && len(s.Zones) == 0 {
			work.ReadCatalog = true
			continue
		} else if s.Project != "" {
			s.AwaitInserts, s.Unrelated, s.Lenient = kind.unsure, c.Orders.IDs(), !kind.strict
		}
		if s.Lenient { // no call of ours is unaccounted for, so one zone's outage need not stop the others
			s.Zones = slices.DeleteFunc(slices.Clone(s.Zones), func(zone string) bool { return f.Unreadable[gce.Zone{Project: s.Project, Name: zone}] })
		}
		for _, a := range batch {
			if a.Node.Begin(fleet.Search); kind.unsure && s.Project == "" {
				a.Node.Unaccounted() // this search cannot settle that
			}
			a.Node.Approve(a.Repair)
			s.nodes, s.Names = append(s.nodes, a.Node), append(s.Names, a.Node.Name)
			if vm, exists := c.Meter.Unlisted(a.Node.Name); exists && vm.Project == s.Project && slices.Contains(s.Zones, vm.Zone) {
				s.metered = append(s.metered, vm)
			}
			for _, vm := range a.Node.VMs() {
				s.Known = append(s.Known, vm.Ref)
			}
		}
		work.Searches = append(work.Searches, s)
	}
}

// awaitsEarlierPlaces reports whether a login VM that seems missing may yet be found where an earlier config had it.
func (c *Cluster) awaitsEarlierPlaces() bool {
	registry := c.Fleet.Registry
	return c.listing.count < 2 && slices.ContainsFunc(registry.Regions(store.VMs), func(r ownership.Region) bool {
		return !registry.Configured(store.VMs, r) && registry.Occupied(store.VMs, r)
	})
}

// Searched takes what a search has found. One that was called off is no setback.
func (c *Cluster) Searched(s Search, found []gce.Instance, calledOff bool, err error) {
	byName := map[string][]gce.Instance{}
	for _, vm := range found {
		byName[vm.Name] = append(byName[vm.Name], vm)
	}
	for _, n := range s.nodes {
		if calledOff {
			n.End()
		} else {
			n.EndSearch(byName[n.Name], s.AwaitInserts, err)
		}
	}
	if err != nil {
		return
	}
	for _, vm := range found {
		c.meterVM(c.Fleet.Node(vm.Name), vm.Ref, s.began)
	}
	for _, ref := range slices.Concat(s.Known, s.metered) {
		if !slices.ContainsFunc(byName[ref.Name], func(vm gce.Instance) bool { return vm.Ref == ref }) {
			c.Meter.Vanished(ref)
		}
	}
}
