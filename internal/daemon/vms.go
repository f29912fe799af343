package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
)

const (
	searchTimeout  = 3 * time.Minute
	relabelTimeout = time.Minute
	workTimeout    = time.Hour
)

func (d *Daemon) search(s reconcile.Search) {
	wanted := d.ctx
	if s.Lenient {
		wanted = d.syncs.searches
	}
	d.spawn(func(context.Context) func() {
		ctx, cancel := context.WithTimeout(wanted, searchTimeout)
		defer cancel()
		found, err := d.opts.Cloud.Find(ctx, s.Search)
		calledOff := err != nil && wanted.Err() != nil
		return func() { d.Searched(s, found, calledOff, err) }
	})
}

func (d *Daemon) relabel(a rules.Action, readOwners func() *owners) {
	vm := a.VMs[0]
	if a.Reason != fleet.JobLabels {
		d.spawnFor(relabelTimeout, func(ctx context.Context) func() {
			if a.Console != "" {
				d.keepConsole(ctx, a.Node, a.Console, vm.Ref)
			}
			err := d.opts.Cloud.Relabel(ctx, vm.Ref, a.Labels)
			return func() { d.Relabelled(a, true, err) }
		})
		return
	}
	payers := readOwners().of(a.Jobs[0])
	d.spawnFor(relabelTimeout, func(ctx context.Context) func() {
		labels := payers.labels(a.Jobs[0])
		changes, err := labels != nil || vm.BilledTo() != 0, payers.err
		if err == nil && changes {
			err = rebill(ctx, d.opts.Cloud, vm.Ref, instance.Rebilled(labels))
		}
		return func() { d.Relabelled(a, changes, err) }
	})
}

// rebill labels the VM last, as a sync goes by its labels alone. But it is most of
// the cost, and does not wait for disks that we may not label.
func rebill(ctx context.Context, cloud *gce.Client, vm gce.Ref, changes map[string]string) error {
	err := cloud.RelabelDisks(ctx, vm, changes)
	if err == nil || gce.Refused(err) {
		err = errors.Join(err, cloud.Relabel(ctx, vm, changes))
	}
	return err
}

func (d *Daemon) workOnHost(n *fleet.Node) {
	call, term, stillIdle := n.Work().HostWork, d.ctx, inventory.NewRecheck(d.opts.Slurm).StillIdle(n.Hosts())
	d.spawnFor(workTimeout, func(ctx context.Context) func() {
		if call.Operation == nil {
			op, err := d.opts.Cloud.StartHostWork(ctx, call, stillIdle)
			if err != nil {
				return func() { n.EndWork(err) }
			}
			call.Operation = &op
			d.post(term, func() { n.WorkTaken(op) })
		}
		err := d.opts.Cloud.AwaitHostWork(ctx, call)
		return func() { n.EndWork(err) }
	})
}
