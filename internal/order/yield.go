package order

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

const (
	// A job waits this long for spares to make way, or half its ResumeTimeout.
	longestYield = 5 * time.Minute
	// Once they have done so in vain, they stay for this long whatever that nodeset's jobs lack.
	firstRespite, longestRespite = time.Hour, 8 * time.Hour
)

// respite keeps a job that cannot run anyway from having spares deleted at each of its tries.
type respite struct {
	until  time.Time
	length time.Duration
}

// noteLack remembers a shortage of a job's node, for when nothing else is left to try.
func noteLack(n *fleet.Node, r *result, e *gce.Error) {
	if c := n.Calls().Contest; len(n.Jobs()) > 0 && fleet.Shortage(e.Class) && !isPolicyQuota(e) {
		c.Lacks = append(slices.Clip(c.Lacks), fleet.Lack{Rung: r.Rung, Zones: r.Zones, Err: e})
		n.Contest(c)
	}
}

// sparesMakeWay has spares given up that hold what the node has lacked, and reports whether it is
// to go down its ladder again. It does so once more after the last has gone.
func (b *Book) sparesMakeWay(n *fleet.Node, r *result) bool {
	f, c, rest := b.fleet, n.Calls().Contest, b.respites[r.Nodeset]
	if n.Set == nil || !n.Request().MayFit || f.Now.Before(rest.until) {
		return false
	}
	inTime := f.Now.Sub(n.Request().At) <= min(n.Seen().ResumeTimeout/2, longestYield)
	if inTime && r.madeWay == nil && len(c.Lacks) > 0 { // once for the order
		r.madeWay = new(slices.ContainsFunc(c.Lacks, func(lack fleet.Lack) bool { return b.makeWay(n.Set, lack, len(r.Names)-r.made, c) }))
	}
	if awaits := len(c.Lacks) > 0 && r.madeWay != nil && *r.madeWay; inTime && (awaits || c.Awaited) {
		n.Contest(fleet.Contest{Awaited: awaits, Begun: true})
		return true
	}
	if c.Begun {
		rest.length = min(max(firstRespite, 2*rest.length), longestRespite)
		b.respites[r.Nodeset] = respite{f.Now.Add(rest.length), rest.length}
	}
	return false
}

// makeWay gives up enough for so many VMs, counting those that are on their way out, and reports whether there are any.
func (b *Book) makeWay(set *config.Nodeset, lack fleet.Lack, vms int, c fleet.Contest) bool {
	ladder := b.catalog.Ladder(set.Name)
	if lack.Rung >= len(ladder) || ladder[lack.Rung].Spec == nil {
		return false
	}
	var leaving, staying []*fleet.Node
	worth, total := map[*fleet.Node]float64{}, 0.0
	for _, n := range b.fleet.All() {
		if vm, could := n.CouldYield(); could && regionOf(n.Set) == regionOf(set) {
			switch worth[n] = worthOf(vm, b.catalog.Ladder(n.Set.Name), ladder[lack.Rung], lack); {
			case worth[n] == 0:
			case n.Yields() || n.Suspending():
				leaving, total = append(leaving, n), total+worth[n]
			case !c.Awaited: // or else this try began too early to show whether those were enough
				staying, total = append(staying, n), total+worth[n]
			}
		}
	}
	// Stock that we give back is anybody's, and nothing says that there is any more.
	if total == 0 || lack.Err.Class == gce.Stockout && total < float64(vms) && !c.Begun {
		return false
	}
	needed := float64(vms)
	for _, n := range slices.Concat(leaving, staying) {
		if needed > 0 {
			n.Yield(fleet.Reason(lack.Err.Class), set.Name)
		}
		needed -= worth[n]
	}
	return true
}

// worthOf returns for how many VMs of the failed rung a VM holds what was lacking.
func worthOf(vm fleet.VM, own catalog.Ladder, failed *catalog.Rung, lack fleet.Lack) float64 {
	r, holds := own[0], false
	if i := slices.IndexFunc(own, func(r *catalog.Rung) bool {
		return r.Spec != nil && r.Offer.MachineType == vm.MachineType && r.Provisioning() == vm.Provisioning()
	}); i >= 0 {
		r = own[i]
	}
	switch e := lack.Err; {
	case r.Spec == nil:
	case e.Class == gce.Stockout:
		holds = vm.MachineType == failed.Offer.MachineType && slices.Contains(lack.Zones, vm.Zone)
	case e.Class == gce.Reservation:
		holds = r.Offer.Reservation == failed.Offer.Reservation && slices.Contains(lack.Zones, vm.Zone)
	case e.Class == gce.IPExhausted:
		holds = r.Spec.Blueprint.Interfaces()[0] == failed.Spec.Blueprint.Interfaces()[0]
	case e.Quota == nil:
		holds = r.Offer == failed.Offer
	default:
		takes, known := r.DemandBeside(failed, e.Quota.Metric)
		if needs, _ := failed.Demand(e.Quota.Metric); known && needs > 0 {
			return takes / needs
		}
		holds = !known
	}
	if holds {
		return 1
	}
	return 0
}
