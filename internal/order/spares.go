package order

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
)

// A spare's order waits this long for those of jobs. On a busy cluster there is always one.
const sparesDefer = 30 * time.Second

func regionOf(set *config.Nodeset) ownership.Region {
	return ownership.Region{Project: set.Project, Name: set.Region}
}

// jobsFirst keeps spares back while a job waits for VMs in their region, other than in a queue.
func (b *Book) jobsFirst(ready []placement.Node) []placement.Node {
	defers := func(r placement.Node) bool {
		n := b.fleet.Node(r.Name)
		return n.OnlySpare() && b.fleet.Now.Sub(n.Request().At) < sparesDefer
	}
	if !slices.ContainsFunc(ready, defers) {
		return ready
	}
	contested := map[ownership.Region]bool{}
	for _, n := range b.fleet.All() {
		if n.Set != nil && n.Resuming() && !n.HasFailure() && len(n.Jobs()) > 0 && !b.Of(n).IsQueued() {
			contested[regionOf(n.Set)] = true
		}
	}
	return slices.DeleteFunc(ready, func(r placement.Node) bool { return defers(r) && contested[regionOf(b.fleet.Node(r.Name).Set)] })
}

// sparesZone is where a new spare had best go, since one job may take several.
func (b *Book) sparesZone(n *fleet.Node) string {
	if !n.OnlySpare() || n.Set.SpreadOverZones {
		return ""
	}
	for _, other := range b.fleet.In(n.Set) {
		if other.IsSpare() && !other.HasRequest() && other.HasBoot() {
			return other.Boot().VM.Zone
		}
	}
	return ""
}
