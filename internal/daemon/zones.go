package daemon

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func offerOf(set *config.Nodeset, spec *instance.Spec) placement.Offer {
	return placement.Offer{Project: set.Project, MachineType: spec.Blueprint.MachineType, Spot: spec.Blueprint.Spot()}
}

// jobZones says where each job's new VMs are, or are being made.
type jobZones map[share][]string

// share is a job's part of a nodeset.
type share struct {
	nodeset string
	job     slurm.JobID
}

func (d *Daemon) jobZonesWithout(ended *attempt) jobZones {
	zones := jobZones{}
	for _, n := range d.nodes {
		if n.Request == nil && n.Failure == nil && n.Boot != nil && !n.Boot.Registered {
			for _, job := range n.Boot.Jobs {
				zones.add(share{n.Boot.Nodeset, job}, n.Boot.VM.Zone)
			}
		}
	}
	for _, a := range d.attempts {
		if a != ended && a.Job != 0 && len(a.Zones) == 1 && a.serving > 0 {
			zones.add(share{a.Nodeset, a.Job}, a.Zones[0])
		}
	}
	return zones
}

func (z jobZones) add(s share, zone string) {
	if !slices.Contains(z[s], zone) {
		z[s] = append(z[s], zone)
	}
}

// zonesFor chooses the zones of the next call for some nodes of a nodeset.
func (d *Daemon) zonesFor(nodes []*node, together, oneZone bool, taken jobZones) []string {
	set, now, size := nodes[0].Set, time.Now(), 1
	if together {
		size = len(nodes)
	}
	offer := offerOf(set, d.catalog.specs[set.Name])
	wish := placement.Wish{
		Allowed: d.catalog.zonesOf(set),
		OneZone: oneZone,
		Short:   func(zone string) bool { return d.shortages.Short(offer, zone, size, now) },
	}
	for _, n := range nodes {
		wish.Tried = append(wish.Tried, n.Request.Tried...)
		wish.OneZone = wish.OneZone || together && len(n.Request.Tried) > 0
		for _, job := range n.Request.Jobs {
			if together || len(nodes) == 1 {
				wish.Taken = append(wish.Taken, taken[share{set.Name, job}]...)
			}
		}
	}
	slices.Sort(wish.Tried)
	wish.Tried = slices.Compact(wish.Tried)
	if zones := placement.Zones(wish); len(zones) > 0 {
		return zones
	}
	// The nodes have been regrouped, or the config has changed. The cloud has the last word.
	wish.Tried = nil
	return placement.Zones(wish)
}

// anyZone stands in Request.Tried for a regional call that failed without saying
// where. The zones are then asked one by one.
const anyZone = "*"

// tryElsewhere notes where a node's call ran out of stock, and reports whether a
// zone is left. A requeue costs a batch job minutes, and kills an srun.
func (d *Daemon) tryElsewhere(n *node, a *attempt, e *gce.Error, taken jobZones) bool {
	if e.Class != gce.Stockout || n.Set == nil || d.catalog.specs[n.Set.Name] == nil {
		return false
	}
	size := 1
	if a.Together {
		size = len(a.Names)
	}
	failed := slices.DeleteFunc(slices.Clone(a.Zones), func(zone string) bool { return len(a.Zones) > 1 && !slices.Contains(e.Zones, zone) })
	for _, zone := range failed {
		d.shortages.Note(offerOf(n.Set, d.catalog.specs[n.Set.Name]), zone, size, time.Now())
	}
	if len(failed) == 0 && (!a.Together || slices.Contains(n.Request.Tried, anyZone)) {
		failed = a.Zones
	}
	n.Request.Tried = slices.Concat(n.Request.Tried, failed, []string{anyZone})

	wish := placement.Wish{Allowed: d.catalog.zonesOf(n.Set), Tried: n.Request.Tried, Short: func(string) bool { return false }}
	for _, job := range n.Request.Jobs {
		wish.Taken = append(wish.Taken, taken[share{n.Set.Name, job}]...)
	}
	return len(placement.Zones(wish)) > 0
}
