package catalog

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/timelimit"
)

// Ladder is a nodeset's own settings, and then its fallbacks.
type Ladder []*Rung

// Rung is one of those, with what has been read about it.
type Rung struct {
	Spec        *instance.Spec // nil until its template has been read
	Offer       placement.Offer
	Zones       []string
	Reservation *gce.ReservationInfo // nil if it has none, or one that we may not read
	MachineType gce.MachineType      // zero until read
	Capacity    Capacity
	Kind        *ledger.Kind      // nil with Spec
	Placement   *config.Placement // nil if its VMs get no policy of ours
	OtherModel  bool              // see UseOtherModel
	tooSmall    bool
}

// UsableZones returns the zones that can be asked now.
func (r *Rung) UsableZones(now time.Time) []string {
	if r.Spec == nil || r.tooSmall || r.dormant(now) {
		return nil
	}
	return r.Zones
}

// Provisioning returns how its VMs are bought.
func (r *Rung) Provisioning() config.Provisioning {
	return gce.ProvisioningOf(r.Offer.Spot, r.Offer.FlexStart)
}

// UsesMIGs reports whether its VMs come through instance groups.
func (r *Rung) UsesMIGs(set *config.Nodeset) bool { return r.Offer.FlexStart || set.SliceSize > 1 }

// Ends returns when its VMs go with their reservation, or zero.
func (r *Rung) Ends() time.Time {
	if r.Reservation == nil {
		return time.Time{}
	}
	return r.Reservation.EndOfVMs()
}

func (r *Rung) dormant(now time.Time) bool {
	return r.Reservation != nil && r.Reservation.Dormant(now) || !r.Ends().IsZero() && r.Ends().Sub(now) <= timelimit.ClosingMargin
}

// LongestRun returns the most that VMs which are ordered now can run for.
func (r *Rung) LongestRun(set *config.Nodeset, now time.Time) (_ time.Duration, limited bool) {
	switch {
	case r.Offer.FlexStart:
		return timelimit.LongestRun(set), true
	case !r.Ends().IsZero():
		return timelimit.ReservedRun(r.Ends(), now), true
	}
	return slurm.Infinite, false
}

// Demand returns what one of its VMs takes of a quota.
func (r *Rung) Demand(metric string) (perVM float64, known bool) {
	if r.Spec == nil || r.MachineType.CPUs == 0 {
		return 0, false
	}
	return gce.Demand(metric, r.Spec.Blueprint, r.MachineType)
}

// DemandBeside is Demand of the pool that another rung draws on. It is known to be none if the two have pools of their own.
func (r *Rung) DemandBeside(other *Rung, metric string) (perVM float64, known bool) {
	pool := func(r *Rung) string { return gce.Pool(metric, r.Spec.Blueprint, r.MachineType) }
	if r.Spec != nil && other.Spec != nil && pool(r) != pool(other) {
		return 0, true
	}
	return r.Demand(metric)
}

// Zones returns every zone that the nodeset may use, or none if some are unknown.
func (l Ladder) Zones() (all []string) {
	for _, r := range l {
		if len(r.Zones) == 0 {
			return nil
		}
		all = append(all, r.Zones...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Dormant reports whether all that the nodeset has are reservations outside their window.
func (l Ladder) Dormant(now time.Time) bool {
	return len(l) > 0 && !slices.ContainsFunc(l, func(r *Rung) bool { return !r.dormant(now) })
}

// LastEnd returns the time that no new VM of the nodeset can outlast, or zero.
func (l Ladder) LastEnd(now time.Time) (last time.Time) {
	for _, r := range l {
		switch {
		case r.dormant(now):
		case r.Ends().IsZero():
			return time.Time{}
		case r.Ends().After(last):
			last = r.Ends()
		}
	}
	return last
}

// TakesNoPolicy learns that a reservation which we may not read refuses the placement policy of the nodeset.
func (c *Catalog) TakesNoPolicy(r *Rung) {
	r.Placement, c.takesNoPolicy[r.Offer.Reservation] = nil, true
}

// UseOtherModel says whether a reservation's VMs get the provisioning model that its kind does not suggest.
func (c *Catalog) UseOtherModel(r *Rung, other bool) {
	if c.otherModel[r.Offer.Reservation] != other {
		c.otherModel[r.Offer.Reservation] = other
		for _, set := range c.cfg.Nodesets {
			c.ladders[set.Name] = c.buildLadder(set)
		}
	}
}

// asLearnt takes nil for a reservation that cannot be read.
func (c *Catalog) asLearnt(read *gce.ReservationInfo, name string) (r gce.ReservationInfo) {
	if read != nil {
		r = *read
	}
	r.OtherModel = c.otherModel[name]
	return r
}

func (c *Catalog) buildLadder(set *config.Nodeset) Ladder {
	ladder, primary := make(Ladder, len(set.Rungs)), c.specs[set.Name]
	for i, settings := range set.Rungs {
		r := &Rung{Zones: settings.Zones, Placement: set.Placement}
		if ladder[i] = r; len(r.Zones) == 0 {
			r.Zones = gce.UsualZones(c.regionOf(settings.Machine).value)
		}
		template := entry(c.templates, settings.Template).value
		if primary == nil || template == nil {
			continue
		}
		spec := *primary
		if i > 0 {
			spec = *primary.Rung(settings.Machine, template)
		}
		r.Offer = placement.Offer{Project: settings.Project, MachineType: spec.Blueprint.MachineType, Template: template.ID, Spot: spec.Blueprint.Spot(), FlexStart: spec.Blueprint.Queues()}
		if settings.Reservation != nil {
			r.Offer.Reservation, r.Reservation = settings.Reservation.String(), c.reservationOf(settings).value
		}
		learnt := c.asLearnt(r.Reservation, r.Offer.Reservation)
		if r.OtherModel = learnt.OtherModel; r.Reservation != nil {
			r.Reservation = &learnt
		}
		spec.Blueprint = spec.Blueprint.In(learnt)
		if !c.takesPolicy(set, r) {
			r.Placement = nil
		}
		if r.Spec = &spec; len(r.Zones) > 0 {
			r.MachineType = entry(c.machineTypes, r.machineTypeKey()).value
		}
		reservation := ""
		if settings.Reservation != nil {
			reservation = r.Zones[0] + "/" + settings.Reservation.Name
		}
		r.Kind = c.kindOf(spec.Blueprint.Goods(settings.Region, r.Provisioning(), r.MachineType), reservation)
	}
	ladder.measure(set)
	return ladder
}

func (c *Catalog) takesPolicy(set *config.Nodeset, r *Rung) bool {
	switch {
	case r.UsesMIGs(set) || set.SliceSize == 1:
		return false // an instance group has a workload policy, and a slice of one host needs none
	case r.Placement == nil || placement.Never(*r.Placement, r.Offer.MachineType):
		return false
	case r.Reservation != nil:
		return r.Reservation.TakesOurPolicy() // a VM must have exactly its reservation's policy
	}
	return !c.takesNoPolicy[r.Offer.Reservation]
}
