package order

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
)

const (
	// A spare's order waits this long for those of jobs. On a busy cluster there is always one.
	sparesDefer = 30 * time.Second
	// A job waits this long for spares to make way, or half its ResumeTimeout.
	longestYield = 5 * time.Minute
)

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

// competes reports whether a rung's VMs take what a call for another has lacked.
func competes(r, failed *catalog.Rung, e *gce.Error) bool {
	switch {
	case r.Spec == nil || failed.Spec == nil:
		return false
	case e.Class == gce.Stockout:
		return r.Offer.MachineType == failed.Offer.MachineType && slices.ContainsFunc(r.Zones, func(zone string) bool { return slices.Contains(failed.Zones, zone) })
	case e.Class == gce.Reservation:
		return r.Offer.Reservation == failed.Offer.Reservation
	case e.Class == gce.IPExhausted:
		return r.Spec.Blueprint.Interfaces()[0] == failed.Spec.Blueprint.Interfaces()[0]
	case e.Class != gce.Quota || isPolicyQuota(e):
		return false
	case e.Quota == nil:
		return true
	}
	takes, known := r.DemandBeside(failed, e.Quota.Metric)
	return !known || takes > 0
}

// noteRivals remembers the nodesets whose spares hold what a job's node has just lacked.
func (b *Book) noteRivals(n *fleet.Node, r *result, e *gce.Error) {
	ladder, rivals := b.catalog.Ladder(r.Nodeset), n.Calls().Rivals
	if n.Set == nil || len(n.Jobs()) == 0 || r.Rung >= len(ladder) {
		return
	}
	for _, set := range b.fleet.Config.Nodesets {
		if set.Spares.Any() && regionOf(set) == regionOf(n.Set) && !slices.Contains(rivals.Nodesets, set.Name) &&
			slices.ContainsFunc(b.catalog.Ladder(set.Name), func(other *catalog.Rung) bool { return competes(other, ladder[r.Rung], e) }) {
			rivals.Nodesets = append(slices.Clip(rivals.Nodesets), set.Name)
		}
	}
	n.Contest(rivals)
}

// sparesMakeWay has those given up when nothing else is left to try, and reports whether the
// node is to go down its ladder again. It does so once more after the last has gone.
func (b *Book) sparesMakeWay(n *fleet.Node, r *result, e *gce.Error) bool {
	f, rivals := b.fleet, n.Calls().Rivals
	if !n.Request().MayFit || f.Now.Sub(n.Request().At) > min(n.Seen().ResumeTimeout/2, longestYield) {
		return false
	}
	awaited := rivals.Awaited
	rivals.Awaited = false
	for _, name := range rivals.Nodesets {
		if set := f.Config.Nodeset(name); set != nil && r.holdsIdleVMs(f, set) {
			rivals.Awaited = true
			f.Yield(set, fleet.Reason(e.Class), r.Nodeset)
		}
	}
	n.Contest(rivals)
	return awaited || rivals.Awaited
}

func (r *result) holdsIdleVMs(f *fleet.Fleet, set *config.Nodeset) bool {
	if _, known := r.idleVMs[set]; !known {
		r.idleVMs[set] = f.HoldsIdleVMs(set)
	}
	return r.idleVMs[set]
}
