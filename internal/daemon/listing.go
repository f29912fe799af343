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
)

const (
	listTimeout  = 5 * time.Minute
	listingChunk = 64
	// A zone that cannot be listed makes every resume search first, which that
	// zone fails too. After this long the other zones are served without.
	zonePatience = 2 * time.Minute
	// By then a list shows whatever a create has made.
	listCatchesUp = 10 * time.Minute
)

type zoneListing struct {
	zone gce.Zone
	vms  [][]instance.VM // in chunks: growing one slice would copy them all several times
	err  error
}

// zonesToList is every zone of the config's regions, not only those allowed
// today, and any other that a VM of ours is known to be in.
func (d *Daemon) zonesToList() []gce.Zone {
	zones := map[gce.Zone]bool{}
	for _, set := range d.cfg.Nodesets {
		for _, name := range d.catalog.zonesOf(set) {
			zones[gce.Zone{Project: set.Project, Name: name}] = true
		}
	}
	for _, m := range machines(d.cfg) {
		for _, name := range d.catalog.regionOf(m).value {
			zones[gce.Zone{Project: m.Project, Name: name}] = true
		}
	}
	for _, n := range d.roster {
		for _, vm := range n.VMs {
			zones[vm.Location()] = true
		}
	}
	return slices.SortedFunc(maps.Keys(zones), func(a, b gce.Zone) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Name, b.Name))
	})
}

func listZones(ctx context.Context, cloud *gce.Client, cfg *config.Config, zones []gce.Zone) []zoneListing {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	listings := make([]zoneListing, len(zones))
	each(zones, func(i int, zone gce.Zone) {
		l := &listings[i]
		l.zone = zone
		l.err = cloud.List(ctx, zone, instance.Cluster(cfg), func(read gce.Instance) {
			vm := instance.Read(cfg, read)
			vm.Listed = true
			if last := len(l.vms) - 1; last < 0 || len(l.vms[last]) == cap(l.vms[last]) {
				l.vms = append(l.vms, make([]instance.VM, 0, listingChunk))
			}
			l.vms[len(l.vms)-1] = append(l.vms[len(l.vms)-1], vm)
		})
	})
	return listings
}

func (d *Daemon) applyListings(listings []zoneListing, epoch uint64) {
	whole, unreadable := map[gce.Zone]bool{}, map[gce.Zone]bool{}
	var failure error
	for _, l := range listings {
		if whole[l.zone] = l.err == nil; l.err != nil {
			failure, unreadable[l.zone] = l.err, true
		}
	}
	if d.syncs.unreadable = unreadable; len(unreadable) == len(listings) {
		d.syncs.unreadable = nil // then it is no zone's fault
	}
	current := func(n *node) bool { return n.current(epoch) && !n.CloudBusy }
	for _, n := range d.roster {
		for i := range n.VMs {
			n.VMs[i].Unlisted = current(n) && whole[n.VMs[i].Location()]
		}
	}
	answered := 0
	for _, l := range listings {
		if l.err != nil {
			continue
		}
		answered++
		for _, chunk := range l.vms {
			for _, vm := range chunk {
				if vm.Ours || vm.Group != "" || d.nodes[vm.Name] != nil {
					if n := d.node(vm.Name); current(n) {
						d.remember(n, vm)
					}
				}
			}
		}
	}
	for _, n := range d.roster {
		if n.InGroup() {
			d.review(n) // these need no word from Slurm
		} else if n.Unsure && n.Set == nil && failure == nil && current(n) && min(time.Since(n.heard), time.Since(d.listening)) > listCatchesUp {
			n.Unsure = false // without a nodeset, no search will settle it
		}
	}
	d.steerAddresses()
	d.sweepPolicies()
	d.sweepMIGs()

	unknownZones := slices.ContainsFunc(d.cfg.Nodesets, func(set *config.Nodeset) bool { return len(d.catalog.zonesOf(set)) == 0 })
	complete := failure == nil && !unknownZones
	d.syncs.hasListed = d.syncs.hasListed || complete || answered > 0 && time.Since(d.listening) > zonePatience
	if failure == nil && unknownZones {
		for _, set := range d.cfg.Nodesets {
			failure = cmp.Or(failure, d.catalog.regionOf(set.Machine).err)
		}
	}
	d.cloudAnswered(failure, answered > 0)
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
