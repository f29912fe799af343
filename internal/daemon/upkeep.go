package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
	"github.com/slurm-gcpd/slurm-gcpd/internal/timelimit"
	"github.com/slurm-gcpd/slurm-gcpd/internal/upkeep"
)

const (
	policyTimeout  = 2 * time.Minute
	migTimeout     = 5 * time.Minute
	addressTimeout = 10 * time.Minute
)

// keepUp makes the calls for all that is no VM.
func (d *Daemon) keepUp(work upkeep.Work) {
	cloud, u := d.opts.Cloud, d.Upkeep
	if regions, due := work.Sweeps[store.Addresses]; due {
		sweep(d, addressTimeout, regions, cloud.Addresses, d.addressesFound)
	}
	if regions, due := work.Sweeps[store.Policies]; due {
		sweep(d, policyTimeout, regions, cloud.Policies, u.PoliciesFound)
	}
	if regions, due := work.Sweeps[store.MIGs]; due {
		sweep(d, migTimeout, regions, cloud.MIGs, d.migsListed)
		for _, m := range u.RunningSlices() {
			d.watchSlice(m)
		}
	}
	for _, p := range work.Policies {
		d.deletePolicy(p)
	}
	for _, m := range work.MIGs {
		d.spawnFor(migTimeout, func(ctx context.Context) func() {
			err := cloud.DeleteMIG(ctx, m)
			return func() { u.MIGDeleted(m.Name, err) }
		})
	}
	d.reserve(work.Fence)
	d.reserve(work.Reservations)
	if work.PartitionEnds != nil {
		d.limitWaitingJobs(work.PartitionEnds)
	}
	if len(work.Nudges) > 0 {
		d.spawnFor(requeuePatience, func(ctx context.Context) func() {
			if err := d.opts.Slurm.Nudge(ctx, work.Nudges); err != nil && ctx.Err() == nil {
				d.log.Warn("could not have Slurm look at waiting jobs", zap.Error(err))
			}
			return nil
		})
	}
}

func sweep[T any](d *Daemon, limit time.Duration, regions []ownership.Region, list func(context.Context, string, string) ([]T, error), found func([]inventory.Found[T])) {
	d.spawnFor(limit, func(ctx context.Context) func() {
		answers := inventory.InRegions(ctx, regions, list)
		return func() { found(answers) }
	})
}

func (d *Daemon) deletePolicy(p gce.Policy) {
	ended := make(chan struct{})
	d.policyDeletes[p.Name] = ended
	d.spawnFor(policyTimeout, func(ctx context.Context) func() {
		defer close(ended)
		err := d.opts.Cloud.DeletePolicy(ctx, p.Cluster, p)
		return func() {
			delete(d.policyDeletes, p.Name)
			d.Upkeep.PolicyDeleted(p.Name, d.Orders.InPolicies(), err)
		}
	})
}

// watchSlice reads what only a slice's group shows.
func (d *Daemon) watchSlice(m gce.MIG) {
	d.spawnFor(migTimeout, func(ctx context.Context) func() {
		failure, _ := d.opts.Cloud.SliceFailure(ctx, m) // the sweep reports an outage, and the next one reads it again
		return func() { d.Fleet.SliceFailed(m.Name, failure) }
	})
}

// migsListed goes on to read what those that are new to us wait for.
func (d *Daemon) migsListed(answers []inventory.Found[gce.MIG]) {
	unknown, failure := d.Upkeep.MIGsListed(answers)
	d.spawnFor(migTimeout, func(ctx context.Context) func() {
		faults := make([]error, len(unknown))
		inturn.Each(unknown, func(i int, m gce.MIG) { unknown[i].Names, faults[i] = d.opts.Cloud.Awaited(ctx, m) })
		var read []gce.MIG
		for i, m := range unknown {
			if failure = cmp.Or(failure, faults[i]); faults[i] == nil {
				read = append(read, m)
			}
		}
		return func() { d.Upkeep.MIGsFound(read, failure) }
	})
}

func (d *Daemon) addressesFound(answers []inventory.Found[gce.Address]) {
	plan, err := d.Upkeep.AddressesFound(answers)
	d.spawnFor(addressTimeout, func(ctx context.Context) func() {
		failure := cmp.Or(err, applyAddresses(ctx, d.opts.Cloud, plan))
		return func() { d.Upkeep.AddressesDone(plan, failure) }
	})
}

func applyAddresses(ctx context.Context, cloud *gce.Client, plan upkeep.AddressPlan) error {
	faults := make([]error, len(plan.Reserve)+len(plan.Release))
	inturn.Each(slices.Concat(plan.Reserve, plan.Release), func(i int, a gce.Address) {
		if i < len(plan.Reserve) {
			faults[i] = cloud.Reserve(ctx, a)
		} else if err := cloud.Release(ctx, a.Cluster, a); gce.ClassOf(err) != gce.InUse {
			faults[i] = err
		}
	})
	faults = slices.DeleteFunc(faults, func(err error) bool { return err == nil })
	if len(faults) > 1 {
		return fmt.Errorf("%w, and %d more", faults[0], len(faults)-1)
	}
	return errors.Join(faults...)
}

func (d *Daemon) reserve(r *upkeep.Reservations) {
	if r == nil {
		return
	}
	client := d.opts.Slurm
	d.spawn(func(ctx context.Context) func() {
		listed, err := client.Reservations(ctx)
		if err != nil {
			return func() { d.Upkeep.Reserved(r, false, err) }
		}
		changes, spared := r.Changes(listed, time.Now())
		for _, c := range changes {
			switch c.Verb {
			case upkeep.Create:
				err = errors.Join(err, client.CreateReservation(ctx, c.Reservation))
			case upkeep.Update:
				err = errors.Join(err, client.UpdateReservation(ctx, c.Reservation))
			case upkeep.Delete:
				err = errors.Join(err, client.DeleteReservation(ctx, c.Name))
			}
		}
		return func() { d.Upkeep.Reserved(r, spared, err) }
	})
}

func (d *Daemon) limitWaitingJobs(partitionEnds map[string]time.Time) {
	d.spawn(func(ctx context.Context) func() {
		jobs, err := d.opts.Slurm.OpenEndedJobs(ctx)
		if err == nil {
			err = d.opts.Slurm.TellJobs(ctx, timelimit.ForWaiting(jobs, partitionEnds, time.Now()))
		}
		if err != nil && ctx.Err() == nil {
			d.log.Warn("could not give waiting jobs a time limit", zap.Error(err))
		}
		return func() { d.Upkeep.JobsLimited(err) }
	})
}
