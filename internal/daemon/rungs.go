package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// rung is a nodeset's own settings, or a fallback's, with what has been read
// about them.
type rung struct {
	spec        *instance.Spec // nil until its template has been read
	offer       placement.Offer
	zones       []string
	reservation *gce.ReservationInfo // nil if it has none, or one that we may not read
	machineType gce.MachineType      // zero until read; it only explains quotas
	placement   *config.Placement    // nil if its VMs get no policy of ours
}

func (r *rung) usableZones(now time.Time) []string {
	if r.spec == nil || r.dormant(now) {
		return nil
	}
	return r.zones
}

func (r *rung) provisioning() config.Provisioning {
	return gce.ProvisioningOf(r.offer.Spot, r.offer.FlexStart)
}

// ends returns when the rung's VMs go with their reservation, or zero.
func (r *rung) ends() time.Time {
	if r.reservation == nil {
		return time.Time{}
	}
	return r.reservation.EndOfVMs()
}

func (r *rung) dormant(now time.Time) bool {
	return r.reservation != nil && r.reservation.Dormant(now) || !r.ends().IsZero() && r.ends().Sub(now) <= reconcile.ClosingMargin
}

// longestRun returns the most that VMs which are ordered now can run for.
func (r *rung) longestRun(set *config.Nodeset, now time.Time) (_ time.Duration, limited bool) {
	switch {
	case r.offer.FlexStart:
		return reconcile.LongestRun(set), true
	case !r.ends().IsZero():
		return reconcile.ReservedRun(r.ends(), now), true
	}
	return slurm.Infinite, false
}

type reservationKey struct {
	zone string
	ref  config.ReservationRef
}

type machineTypeKey struct{ project, zone, name string }

func (c *catalog) zonesOfRung(r config.Rung) []string {
	if len(r.Zones) > 0 {
		return r.Zones
	}
	return c.regionOf(r.Machine).value
}

// zonesOf returns every zone that a nodeset may use, or none if some are unknown.
func (c *catalog) zonesOf(set *config.Nodeset) []string {
	var all []string
	for _, r := range set.Rungs {
		zones := c.zonesOfRung(r)
		if len(zones) == 0 {
			return nil
		}
		all = append(all, zones...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (c *catalog) reservationOf(r config.Rung) *reading[*gce.ReservationInfo] {
	return entry(c.reservations, reservationKey{r.Zones[0], *r.Reservation})
}

// awaitsFirstRead reports whether a create now would go without something that
// is about to be known: a reservation decides how its VMs are asked for.
func (c *catalog) awaitsFirstRead(set *config.Nodeset) bool {
	return set.Reservation != nil && !c.reservationOf(set.Rungs[0]).answered
}

func (d *Daemon) readReservations(set *config.Nodeset) {
	for _, r := range set.Rungs {
		if r.Reservation != nil {
			refresh(d, d.catalog.reservationOf(r), tick, func(ctx context.Context) (*gce.ReservationInfo, error) {
				info, err := d.opts.Cloud.Reservation(ctx, r.Zones[0], *r.Reservation)
				return &info, err
			})
		}
	}
}

func (d *Daemon) readMachineType(key machineTypeKey) {
	read, maxAge := entry(d.catalog.machineTypes, key), zonesKeptFor
	if read.err != nil {
		maxAge = time.Minute
	}
	refresh(d, read, maxAge, func(ctx context.Context) (gce.MachineType, error) {
		return d.opts.Cloud.MachineType(ctx, key.project, key.zone, key.name)
	})
}

func (c *catalog) buildLadder(set *config.Nodeset, primary *instance.Spec) []*rung {
	ladder := make([]*rung, len(set.Rungs))
	for i, settings := range set.Rungs {
		r := &rung{zones: c.zonesOfRung(settings), placement: set.Placement}
		ladder[i] = r
		template := entry(c.templates, settings.Template).value
		if primary == nil || template == nil {
			continue
		}
		spec := *primary
		if i > 0 {
			spec = *primary.Rung(settings.Machine, template)
		}
		r.offer = placement.Offer{Project: settings.Project, MachineType: spec.Blueprint.MachineType, Template: template.ID, Spot: spec.Blueprint.Spot(), FlexStart: spec.Blueprint.Queues()}
		if r.usesMIGs(set) || set.SliceSize == 1 {
			r.placement = nil // an instance group has a workload policy, and a slice of one host needs none
		}
		if r.placement != nil && placement.Never(*r.placement, r.offer.MachineType) {
			r.placement = nil
		}
		if settings.Reservation != nil {
			r.offer.Reservation, r.reservation = settings.Reservation.String(), c.reservationOf(settings).value
		}
		if r.reservation != nil {
			spec.Blueprint = spec.Blueprint.In(*r.reservation)
			if !r.reservation.TakesOurPolicy() {
				r.placement = nil // a VM must have exactly its reservation's policy
			}
		}
		if r.reservation == nil && c.takesNoPolicy[r.offer.Reservation] {
			r.placement = nil
		}
		if r.spec = &spec; len(r.zones) > 0 {
			r.machineType = entry(c.machineTypes, machineTypeKey{settings.Project, r.zones[0], r.offer.MachineType}).value
		}
	}
	return ladder
}

// dropPolicyFor learns that a reservation that we may not read takes no policy of
// ours, as only a dense one does, and reports whether that is news to the order.
func (d *Daemon) dropPolicyFor(n *node, a *attempt) bool {
	ladder := d.catalog.ladders[a.Nodeset]
	if n.Set == nil || len(a.Policies) == 0 || a.Rung >= len(ladder) || ladder[a.Rung].reservation != nil || ladder[a.Rung].offer.Reservation == "" {
		return false
	}
	if r := ladder[a.Rung]; r.placement != nil {
		r.placement, d.catalog.takesNoPolicy[r.offer.Reservation] = nil, true
		d.note(note{reason: reconcile.Placement, message: "the reservation refuses our placement policy, so its VMs get none", detail: r.offer.Reservation, failure: true}, n)
	}
	return true
}

// dormant reports whether all that a nodeset has are reservations outside their window.
func (c *catalog) dormant(set *config.Nodeset, now time.Time) bool {
	ladder := c.ladders[set.Name]
	return len(ladder) > 0 && !slices.ContainsFunc(ladder, func(r *rung) bool { return !r.dormant(now) })
}

// lastEnd returns the time that no new VM of a nodeset can outlast, or zero.
func (c *catalog) lastEnd(set *config.Nodeset, now time.Time) (last time.Time) {
	for _, r := range c.ladders[set.Name] {
		switch {
		case r.dormant(now):
		case r.ends().IsZero():
			return time.Time{}
		case r.ends().After(last):
			last = r.ends()
		}
	}
	return last
}

// reservationEnd returns when a VM goes with its reservation, or zero. One that has
// left the config is still known until a restart.
func (c *catalog) reservationEnd(vm instance.VM) time.Time {
	for key, read := range c.reservations {
		if read.value != nil && key.zone == vm.Zone && key.ref.Name == vm.Outlook.Reservation {
			return read.value.EndOfVMs()
		}
	}
	return time.Time{}
}

// reservationsKnown reports whether each in the config has been read, or cannot be.
func (d *Daemon) reservationsKnown() bool {
	for _, set := range d.cfg.Nodesets {
		for _, r := range set.Rungs {
			if r.Reservation == nil {
				continue
			}
			if read := d.catalog.reservationOf(r); read.value == nil && (read.err == nil || !reconcile.Lasting(gce.AsError(read.err))) {
				return false
			}
		}
	}
	return true
}
