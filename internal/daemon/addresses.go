package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	addressInterval = 5 * time.Minute
	addressTimeout  = 10 * time.Minute
)

// addresses keeps the reservations that reserve_ips asks for.
type addresses struct {
	next    time.Time
	running bool
}

func (d *Daemon) steerAddresses() {
	if d.addresses.running || d.ledger.Identity() == "" || time.Now().Before(d.addresses.next) {
		return
	}
	regions := d.ledger.Regions(store.Addresses)
	d.addresses.running, d.addresses.next = true, time.Now().Add(addressInterval)
	d.spawn(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, addressTimeout)
		defer cancel()
		answers := listRegions(regions, func(project, region string) ([]gce.Address, error) {
			return d.opts.Cloud.Addresses(ctx, project, region)
		})
		return func() { d.addressesFound(answers) }
	})
}

func (d *Daemon) addressesFound(answers []found[gce.Address]) {
	wanted, ready := false, true
	subnets := map[string]gce.SubnetRef{}
	add := func(name string, m config.Machine, spec *instance.Spec) {
		if wanted = wanted || m.ReserveIPs; spec != nil {
			subnets[name] = spec.Blueprint.Interfaces()[0].SubnetIn(m.Region)
		} else if m.ReserveIPs {
			ready = false
		}
	}
	for _, set := range d.cfg.Nodesets {
		add(set.Name, set.Machine, d.catalog.specs[set.Name])
	}
	for _, group := range d.cfg.Groups {
		add(group.Name, group.Machine, d.catalog.groupSpecs[group.Name])
	}
	finish := func(plan reconcile.AddressPlan, err error) {
		d.addresses.running = false
		if !wanted && gce.ClassOf(err) == gce.Denied {
			err = nil // a site that reserves nothing need not grant addresses.list
		}
		if err == nil && !ready || err != nil && !reconcile.Lasting(gce.AsError(err)) {
			d.addresses.next = time.Time{}
		}
		d.reportAddresses(plan, err)
	}
	ours, doubted, err := sortOut(d, store.Addresses, answers, d.ledger.Address)
	if err != nil {
		finish(reconcile.AddressPlan{}, err)
		return
	}
	d.leftovers.doubted.Addresses = doubted
	var existing []gce.Address
	for _, answer := range answers {
		existing = append(existing, answer.items...)
	}
	plan := reconcile.PlanAddresses(d.cfg, d.ledger, subnets, existing, ours)
	d.spawn(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, addressTimeout)
		defer cancel()
		err := applyAddresses(ctx, d.opts.Cloud, plan)
		return func() { finish(plan, err) }
	})
}

func applyAddresses(ctx context.Context, cloud *gce.Client, plan reconcile.AddressPlan) error {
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

func (d *Daemon) reportAddresses(plan reconcile.AddressPlan, err error) {
	if err != nil {
		d.raise(problemAddresses, err.Error())
		return
	}
	d.resolve(problemAddresses)
	if len(plan.Reserve)+len(plan.Release) > 0 {
		d.note(note{reason: reconcile.ReserveIPs, message: "address reservations updated", detail: fmt.Sprintf("%d reserved, %d released", len(plan.Reserve), len(plan.Release))})
	}
	if left := plan.Leftover; len(left) > 0 {
		d.raise(problemLeftoverAddresses, fmt.Sprintf("%d addresses, such as %s, are reserved for what the config lacks: %s of %s",
			len(left), left[0].IP, left[0].Owner, ownership.Describe(ownership.PlaceOfAddress(left[0]))))
	} else {
		d.resolve(problemLeftoverAddresses)
	}
}
