package daemon

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	// A zone that cannot be listed makes every resume search the others first.
	// After this long they are served without.
	zonePatience = 2 * time.Minute
	// By then a list shows whatever a create has made.
	listCatchesUp = 10 * time.Minute
)

// listKeys covers every zone of each region that this config or an earlier one
// has, not only the zones allowed today, and any other that a VM is known to be in.
func (d *Daemon) listKeys() []listKey {
	keys := map[listKey]bool{}
	for _, set := range d.cfg.Nodesets {
		for _, name := range d.catalog.zonesOf(set) {
			keys[listKey{gce.Zone{Project: set.Project, Name: name}, d.cfg.Cluster}] = true
		}
	}
	for _, place := range d.ledger.Places(store.VMs) {
		for _, name := range entry(d.catalog.regions, ownership.RegionOf(place)).value {
			zone := gce.Zone{Project: place.Project, Name: name}
			// The records may lack an earlier name: they can be lost, or be a backup's.
			if keys[listKey{zone, place.Cluster}] = true; !d.syncs.discovered[zone] {
				keys[listKey{zone: zone}] = true
			}
		}
	}
	for _, n := range d.roster {
		for i := range n.VMs {
			keys[d.keyOf(&n.VMs[i].VM)] = true
		}
	}
	return slices.SortedFunc(maps.Keys(keys), func(a, b listKey) int {
		return cmp.Or(cmp.Compare(a.zone.Project, b.zone.Project), cmp.Compare(a.zone.Name, b.zone.Name), cmp.Compare(a.cluster, b.cluster))
	})
}

// keyOf returns the list that would show a VM. A stranger's shows in none, so its absence has it read again.
func (d *Daemon) keyOf(vm *instance.VM) listKey {
	if vm.Standing == instance.Stranger {
		return listKey{vm.Location(), d.cfg.Cluster}
	}
	return listKey{vm.Location(), cmp.Or(vm.Cluster, d.cfg.Cluster)}
}

func regionOfZone(zone gce.Zone) ownership.Region {
	return ownership.Region{Project: zone.Project, Name: gce.Ref{Zone: zone.Name}.Region()}
}

// applyListings reports whether every zone of the config's regions has answered.
func (d *Daemon) applyListings(lists []*zoneList) (cloudWhole bool) {
	whole, failures := map[listKey]*zoneList{}, map[ownership.Region]error{}
	unreadable := map[gce.Zone]bool{}
	var failure error
	asked, answered, certain, oldest := 0, 0, false, d.epoch
	for _, l := range lists {
		err, region := l.failure(), regionOfZone(l.zone)
		if oldest = min(oldest, l.epoch); err == nil {
			whole[l.listKey] = l
		}
		if l.cluster == "" {
			d.syncs.discovered[l.zone] = err == nil || gce.ClassOf(err) == gce.Invalid
			continue
		}
		if err != nil {
			failures[region], unreadable[l.zone] = err, true
		}
		if !d.ledger.Configured(store.VMs, region) {
			continue
		}
		if asked++; err == nil {
			answered++
		} else if late := !l.ended() && l.silentFor() < zoneSilence; !late || !certain {
			failure, certain = err, !late
		}
	}
	if asked > 0 && answered == 0 {
		unreadable = nil // then it is no zone's fault
	}
	d.setUnreadable(unreadable)
	d.rememberListed(lists, whole)
	for _, r := range d.ledger.Regions(store.VMs) {
		if zones := entry(d.catalog.regions, r); len(zones.value) > 0 {
			d.searched(store.VMs, r, failures[r])
		} else if zones.err != nil {
			d.searched(store.VMs, r, zones.err)
		}
	}
	for _, n := range d.roster {
		if n.InGroup() {
			d.review(n) // these need no word from Slurm
		} else if n.Unsure && n.Set == nil && failure == nil && n.current(oldest) && !n.CloudBusy && min(time.Since(n.heard), time.Since(d.listening)) > listCatchesUp {
			n.Unsure = false // without a nodeset, no search will settle it
		}
	}
	d.syncs.listings++
	d.reportLeftoverVMs()
	d.steerAddresses()
	d.sweepPolicies()
	d.sweepMIGs()

	unknownZones := slices.ContainsFunc(d.cfg.Nodesets, func(set *config.Nodeset) bool { return len(d.catalog.zonesOf(set)) == 0 })
	cloudWhole = failure == nil
	d.syncs.hasListed = d.syncs.hasListed || cloudWhole && !unknownZones || answered > 0 && time.Since(d.listening) > zonePatience
	if cloudWhole && unknownZones {
		for _, set := range d.cfg.Nodesets {
			failure = cmp.Or(failure, d.catalog.regionOf(set.Machine).err)
		}
	}
	if cloudWhole || certain {
		d.cloudAnswered(failure, answered > 0)
	}
	if len(failures) == 0 {
		d.ledger.Tidy(time.Now())
	}
	return cloudWhole
}

// rememberListed gives each node what the whole lists say of it.
func (d *Daemon) rememberListed(lists []*zoneList, whole map[listKey]*zoneList) {
	speaksFor := func(l *zoneList, n *node) bool { return l != nil && n.current(l.epoch) && !n.CloudBusy }
	for _, n := range d.roster {
		for i := range n.VMs {
			n.VMs[i].Unlisted = speaksFor(whole[d.keyOf(&n.VMs[i].VM)], n)
		}
	}
	for _, l := range lists {
		if whole[l.listKey] == nil {
			continue
		}
		for _, chunk := range l.vms {
			for _, vm := range chunk {
				if vm = d.judge(vm); vm.Standing != instance.Stranger || vm.Cluster == d.cfg.Cluster && d.nodes[vm.Name] != nil {
					if n := d.node(vm.Name); speaksFor(l, n) {
						d.remember(n, vm)
					}
				}
			}
		}
	}
}

// setUnreadable calls off the searches that would wait for a zone that has just failed, and can do without it.
func (d *Daemon) setUnreadable(zones map[gce.Zone]bool) {
	s := &d.syncs
	for zone := range zones {
		if !s.unreadable[zone] {
			s.endSearches()
			s.searches, s.endSearches = context.WithCancel(d.ctx)
			break
		}
	}
	s.unreadable = zones
}

func (d *Daemon) cloudAnswered(err error, inPart bool) {
	found := problemCloud
	switch {
	case err == nil:
		found = ""
	case gce.ClassOf(err) == gce.Credentials:
		found = problemCredentials
	case inPart:
		found = problemCloudInPart
	}
	for _, name := range []problemName{problemCloud, problemCredentials, problemCloudInPart} {
		if name == found {
			d.raise(name, err.Error())
		} else {
			d.resolve(name)
		}
	}
}
