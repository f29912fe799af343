package reconcile

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// A zone that cannot be listed makes every resume search the others first. After this long they are served without.
const zonePatience = 2 * time.Minute

type listing struct {
	count      int               // so far
	discovered map[gce.Zone]bool // where we have looked under other names of the cluster
}

// ListKeys covers every zone of each region that this config or an earlier one has, not only
// the zones allowed today, and any other that a VM is known to be in.
func (c *Cluster) ListKeys() []inventory.Key {
	f, keys := c.Fleet, map[inventory.Key]bool{}
	for _, set := range f.Config.Nodesets {
		for _, name := range f.Zones[set.Name] {
			keys[inventory.Key{Zone: gce.Zone{Project: set.Project, Name: name}, Cluster: f.Config.Cluster}] = true
		}
	}
	for _, place := range f.Registry.Places(store.VMs) {
		names, _ := c.Catalog.Zones(ownership.RegionOf(place)) // Listed reports that
		for _, name := range names {
			zone := gce.Zone{Project: place.Project, Name: name}
			// The records may lack an earlier name: they can be lost, or be a backup's.
			if keys[inventory.Key{Zone: zone, Cluster: place.Cluster}] = true; !c.listing.discovered[zone] {
				keys[inventory.Key{Zone: zone}] = true
			}
		}
	}
	for _, n := range f.All() {
		for i := range n.VMs() {
			keys[c.keyOf(&n.VMs()[i].VM)] = true
		}
	}
	return slices.SortedFunc(maps.Keys(keys), func(a, b inventory.Key) int {
		return cmp.Or(cmp.Compare(a.Zone.Project, b.Zone.Project), cmp.Compare(a.Zone.Name, b.Zone.Name), cmp.Compare(a.Cluster, b.Cluster))
	})
}

// keyOf returns the list that would show a VM. A stranger's shows in none, so its absence has it read again.
func (c *Cluster) keyOf(vm *instance.VM) inventory.Key {
	if vm.Standing == instance.Stranger || vm.Cluster == "" {
		return inventory.Key{Zone: vm.Location(), Cluster: c.Fleet.Config.Cluster}
	}
	return inventory.Key{Zone: vm.Location(), Cluster: vm.Cluster}
}

// coverage is how well a listing has gone.
type coverage struct {
	failures   map[ownership.Region]error
	unreadable map[gce.Zone]bool
	// These are of the config's regions.
	answered int
	failure  error
	certain  bool // it is more than slowness
}

func (c *Cluster) coverageOf(lists []inventory.List) coverage {
	cover := coverage{failures: map[ownership.Region]error{}, unreadable: map[gce.Zone]bool{}}
	for _, l := range lists {
		region := ownership.Region{Project: l.Zone.Project, Name: gce.Ref{Zone: l.Zone.Name}.Region()}
		if l.Cluster == "" {
			c.listing.discovered[l.Zone] = l.Err == nil || gce.ClassOf(l.Err) == gce.Invalid
			continue
		}
		if l.Err != nil {
			cover.failures[region], cover.unreadable[l.Zone] = l.Err, true
		}
		switch {
		case !c.Fleet.Registry.Configured(store.VMs, region):
		case l.Err == nil:
			cover.answered++
		case !l.Slow || !cover.certain:
			cover.failure, cover.certain = l.Err, !l.Slow
		}
	}
	if cover.failure != nil && cover.answered == 0 {
		cover.unreadable = nil // then it is no zone's fault
	}
	return cover
}

// Listed takes a sync's lists, and reports whether every zone of the config's regions has answered.
func (c *Cluster) Listed(lists []inventory.List) (whole bool) {
	f, cover := c.Fleet, c.coverageOf(lists)
	whole = cover.failure == nil
	f.Unreadable, f.ListIsWhole = cover.unreadable, whole
	c.rememberListed(lists, whole)
	for _, r := range f.Registry.Regions(store.VMs) {
		if zones, err := c.Catalog.Zones(r); len(zones) > 0 {
			c.Upkeep.Searched(store.VMs, r, cover.failures[r])
		} else if err != nil {
			c.Upkeep.Searched(store.VMs, r, err)
		}
	}
	c.listing.count++
	c.Upkeep.Listed()

	unknownZones := slices.ContainsFunc(f.Config.Nodesets, func(set *config.Nodeset) bool { return len(f.Zones[set.Name]) == 0 })
	f.Listed = f.Listed || whole && !unknownZones || cover.answered > 0 && f.Now.Sub(f.Listening) > zonePatience
	for i := 0; whole && unknownZones && i < len(f.Config.Nodesets); i++ {
		_, err := c.Catalog.Zones(ownership.Region{Project: f.Config.Nodesets[i].Project, Name: f.Config.Nodesets[i].Region})
		cover.failure = cmp.Or(cover.failure, err)
	}
	if whole || cover.certain {
		c.reportCloud(cover)
	}
	if len(cover.failures) == 0 {
		f.Registry.Tidy(f.Now)
	}
	return whole
}

// rememberListed gives each node what the whole lists say of it.
func (c *Cluster) rememberListed(lists []inventory.List, allWhole bool) {
	f, reads := c.Fleet, map[inventory.Key]fleet.Read{}
	oldest := f.BeginRead()
	for _, l := range lists {
		if oldest = min(oldest, l.Read); l.Err == nil {
			reads[l.Key] = l.Read
		}
	}
	speaksFor := func(read fleet.Read, n *fleet.Node) bool { return n.UnchangedSince(read) && !n.CloudBusy() }
	for _, n := range f.All() {
		n.ExpectInLists(func(vm *instance.VM) bool { return speaksFor(reads[c.keyOf(vm)], n) })
	}
	for _, l := range lists {
		for i := 0; l.Err == nil && i < len(l.VMs); i++ {
			vm := f.Judge(l.VMs[i])
			if c.Meter.Saw(&vm, l.Began); vm.Standing != instance.Stranger || vm.Cluster == f.Config.Cluster && f.Node(vm.Name) != nil {
				if n := f.Enrol(vm.Name); speaksFor(l.Read, n) {
					n.Remember(vm)
				}
			}
		}
	}
	c.Meter.Listed(whenListed(lists), allWhole)
	for _, n := range f.All() {
		if n.InGroup() {
			n.Review() // these need no word from Slurm
		} else if allWhole {
			n.ListedWhole(oldest)
		}
	}
}

func (c *Cluster) reportCloud(cover coverage) {
	found := problem.Cloud
	if gce.ClassOf(cover.failure) == gce.Credentials {
		found = problem.Credentials
	} else if cover.answered > 0 {
		found = problem.CloudInPart
	}
	for _, name := range []problem.Name{problem.Cloud, problem.Credentials, problem.CloudInPart} {
		if name == found {
			c.Problems.Check(name, cover.failure)
		} else {
			c.Problems.Resolve(name)
		}
	}
}
