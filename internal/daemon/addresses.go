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
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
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
	if d.addresses.running || time.Now().Before(d.addresses.next) {
		return
	}
	cfg, wanted, ready := d.cfg, false, true
	subnets := map[string]gce.SubnetRef{}
	regions := regionsOf(cfg)
	add := func(name string, m config.Machine, spec *instance.Spec) {
		if wanted = wanted || m.ReserveIPs; spec != nil {
			subnets[name] = spec.Blueprint.Interfaces()[0].SubnetIn(m.Region)
		} else if m.ReserveIPs {
			ready = false
		}
	}
	for _, set := range cfg.Nodesets {
		add(set.Name, set.Machine, d.catalog.specs[set.Name])
	}
	for _, group := range cfg.Groups {
		add(group.Name, group.Machine, d.catalog.groupSpecs[group.Name])
	}
	d.addresses.running = true
	d.spawn(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, addressTimeout)
		defer cancel()
		plan, err := applyAddresses(ctx, d.opts.Cloud, cfg, regions, subnets)
		return func() {
			d.addresses.running = false
			if !wanted && gce.ClassOf(err) == gce.Denied {
				err = nil // a site that reserves nothing need not grant addresses.list
			}
			if refused := err != nil && reconcile.Lasting(gce.AsError(err)); (err == nil && ready || refused) && cfg == d.cfg {
				d.addresses.next = time.Now().Add(addressInterval)
			}
			d.reportAddresses(plan, err)
		}
	})
}

func applyAddresses(ctx context.Context, cloud *gce.Client, cfg *config.Config, regions []region, subnets map[string]gce.SubnetRef) (reconcile.AddressPlan, error) {
	var existing []gce.Address
	for _, r := range regions {
		found, err := cloud.Addresses(ctx, r.project, r.name)
		if err != nil {
			return reconcile.AddressPlan{}, err
		}
		existing = append(existing, found...)
	}
	plan := reconcile.PlanAddresses(cfg, subnets, existing)
	faults := make([]error, len(plan.Reserve)+len(plan.Release))
	each(slices.Concat(plan.Reserve, plan.Release), func(i int, a gce.Address) {
		if i < len(plan.Reserve) {
			faults[i] = cloud.Reserve(ctx, a)
		} else if err := cloud.Release(ctx, cfg.Cluster, a); gce.ClassOf(err) != gce.InUse {
			faults[i] = err
		}
	})
	faults = slices.DeleteFunc(faults, func(err error) bool { return err == nil })
	if len(faults) > 1 {
		return plan, fmt.Errorf("%w, and %d more", faults[0], len(faults)-1)
	}
	return plan, errors.Join(faults...)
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
		d.raise(problemLeftoverAddresses, fmt.Sprintf("%d addresses, such as %s, are reserved for %s, which the config lacks", len(left), left[0].IP, left[0].Owner))
	} else {
		d.resolve(problemLeftoverAddresses)
	}
}
