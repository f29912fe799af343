package daemon

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
)

const (
	// A batch of VMs that fail alike needs only a few witnesses.
	maxConsoles    = 3
	consoleBytes   = 4 << 10
	consoleTimeout = 5 * time.Second
)

func (d *Daemon) delete(deletes []reconcile.Delete) {
	if len(deletes) == 0 {
		return
	}
	var plain, witnesses, whole []gce.Doomed
	type doomed struct {
		*reconcile.Delete
		gce.Teardown
	}
	owners, recheck := make(map[uint64]*doomed, len(deletes)), inventory.NewRecheck(d.opts.Slurm)
	for i, del := range deletes {
		for _, vm := range del.VMs {
			owners[vm.ID] = &doomed{Delete: &deletes[i]}
			target := gce.Doomed{Ref: vm.Ref, EverListed: vm.EverListed, MIG: vm.MIG, Adopted: vm.Order == "", Teardown: &owners[vm.ID].Teardown}
			if del.Seen != nil && !vm.Status.Halted() {
				target.Precondition = recheck.Precondition(vm.Name, deletes[i].Seen.Lapsed)
			}
			switch {
			case vm.MIG.Whole():
				whole = append(whole, target)
			case del.Console != "" && len(witnesses) < maxConsoles:
				witnesses = append(witnesses, target)
			default:
				plain = append(plain, target)
			}
		}
		deletes[i].VMs = nil // the rest is kept for as long as the deletes take
	}
	cluster, began := instance.Cluster(d.cfg), time.Now()
	send := func(vms []gce.Doomed, consoles int) {
		d.spawn(func(ctx context.Context) func() {
			telling := slices.DeleteFunc(slices.Clone(vms), func(vm gce.Doomed) bool { return owners[vm.ID].Console == "" })
			inturn.Each(telling[:min(len(telling), consoles)], func(_ int, vm gce.Doomed) { d.keepConsole(ctx, owners[vm.ID].Node, owners[vm.ID].Console, vm.Ref) })
			d.opts.Cloud.Delete(ctx, cluster, vms, func(vm gce.Ref, err error) {
				d.post(ctx, func() { d.Deleted(owners[vm.ID].Delete, vm, began, owners[vm.ID].Teardown, err) })
			})
			return nil
		})
	}
	send(plain, 0) // these do not wait for the consoles
	if rest := slices.Concat(witnesses, whole); len(rest) > 0 {
		send(rest, maxConsoles)
	}
}

// keepConsole saves the only evidence of why a VM did not register, or was found unhealthy.
// It stays out of the log, since a startup script can print secrets.
func (d *Daemon) keepConsole(ctx context.Context, n *fleet.Node, why fleet.Reason, vm gce.Ref) {
	bounded, cancel := context.WithTimeout(ctx, consoleTimeout)
	defer cancel()
	tail, err := d.opts.Cloud.ConsoleTail(bounded, vm, consoleBytes)
	what := fleet.Note{Reason: why, Message: `kept the end of the serial console for "slurm-gcpd explain"`, Console: tail}
	if err != nil {
		what.Message, what.Detail = "could not read the serial console", err.Error()
	} else if strings.TrimSpace(tail) == "" {
		what.Message = "the serial console was empty"
	}
	d.post(ctx, func() { d.Fleet.Note(what, n) })
}
