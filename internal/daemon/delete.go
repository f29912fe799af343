package daemon

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	// A batch of VMs that fail alike needs only a few witnesses.
	maxConsoles    = 3
	consoleBytes   = 4 << 10
	consoleTimeout = 5 * time.Second
	// An insert that comes too soon after the delete fails slowly, while the
	// job's other VMs boot and tie it to their zone.
	addressRelease = 3 * time.Second
)

func (d *Daemon) delete(tasks []task) {
	if len(tasks) == 0 {
		return
	}
	var doomed, witnesses, whole []gce.Doomed
	owners := make(map[uint64]*task, len(tasks)) // by the VM's id
	grounds := newGrounds(d.opts.Slurm)
	for i, t := range tasks {
		t.CloudBusy, t.deleting, t.touched = true, len(t.action.VMs), d.epoch
		if t.Confirmed = (time.Time{}); t.Member != nil {
			t.Member.Doomed = t.action.VMs[0].ID
			d.save(t.node)
		}
		if t.action.Reason == reconcile.FreshBoot && t.Request == nil {
			// Slurm and the jobs still wait for a VM.
			t.Request = &store.Request{Kind: inbox.Resume, At: time.Now(), Missed: true, Jobs: t.jobs()}
			d.save(t.node)
		}
		d.note(note{reason: t.action.Reason, message: "deleting VMs", detail: t.action.Detail}, t.node)
		for _, vm := range t.action.VMs {
			t.change(vm.Ref, func(vm *reconcile.VM) { vm.Spent = true })
			owners[vm.ID] = &tasks[i]
			switch target := (gce.Doomed{Ref: vm.Ref, Listed: vm.Listed, MIG: vm.MIG, Grounds: grounds.of(t.node, vm)}); {
			case vm.MIG.Whole():
				whole = append(whole, target)
			case t.action.Reason == reconcile.ResumeFail && len(witnesses) < maxConsoles:
				witnesses = append(witnesses, target)
			default:
				doomed = append(doomed, target)
			}
		}
	}
	cluster, began := instance.Cluster(d.cfg), time.Now()
	d.spawn(func(ctx context.Context) func() {
		done := func(vm gce.Ref, err error) { d.post(ctx, func() { d.deleted(*owners[vm.ID], vm, began, err) }) }
		var each sync.WaitGroup
		for _, vm := range witnesses {
			each.Go(func() {
				d.keepConsole(ctx, owners[vm.ID].node, vm.Ref)
				d.opts.Cloud.Delete(ctx, cluster, []gce.Doomed{vm}, done)
			})
		}
		if len(whole) > 0 {
			each.Go(func() {
				d.keepConsoles(ctx, whole, owners)
				d.opts.Cloud.Delete(ctx, cluster, whole, done)
			})
		}
		d.opts.Cloud.Delete(ctx, cluster, doomed, done)
		each.Wait()
		return nil
	})
}

// keepConsole saves the only evidence of why a VM did not register. It stays out
// of the log, since a startup script can print secrets.
func (d *Daemon) keepConsole(ctx context.Context, n *node, vm gce.Ref) {
	bounded, cancel := context.WithTimeout(ctx, consoleTimeout)
	defer cancel()
	tail, err := d.opts.Cloud.ConsoleTail(bounded, vm, consoleBytes)
	what := note{reason: reconcile.Unregistered, message: `kept the end of the serial console for "slurm-gcpd explain"`, console: tail}
	if err != nil {
		what.message, what.detail = "could not read the serial console", err.Error()
	}
	d.post(ctx, func() { d.note(what, n) })
}

func (d *Daemon) deleted(t task, vm gce.Ref, began time.Time, err error) {
	n, reason := t.node, t.action.Reason
	asked := reason == reconcile.Suspend || reason == reconcile.ResumeFail
	n.deleting--
	n.CloudBusy = n.deleting > 0
	d.touch(n)

	switch class := gce.ClassOf(err); class {
	case "":
		d.note(note{reason: reason, message: "VMs deleted"}, n)
		d.metrics.deletes.WithLabelValues(n.nodeset(), string(reason)).Inc()
		d.policies.outdated, d.migs.outdated = true, true
		n.VMs = slices.DeleteFunc(n.VMs, func(known reconcile.VM) bool { return known.Ref == vm })
		if asked && len(n.Ours()) == 0 {
			d.metrics.suspended(n.nodeset(), resultOK)
			d.metrics.deleteDuration.WithLabelValues(n.nodeset()).Observe(time.Since(began).Seconds())
			n.Swept = n.Suspending()
		}
		if n.Boot != nil && n.Boot.VM == vm {
			n.Boot = nil
			d.save(n)
		}
		if n.Mute != nil && n.Mute.VM == vm {
			n.Mute = nil
		}
		if n.Replace == vm.ID {
			n.Replace = 0
			d.save(n)
		}
		n.Setbacks = 0
		if n.Resuming() {
			n.Request.Tries++
			if _, static := d.cfg.AddressOf(n.Name); static {
				n.NotBefore = time.Now().Add(addressRelease)
			}
		}
	case gce.Outdated:
		d.note(note{reason: reconcile.Withdrawn, message: "delete called off", detail: gce.AsError(err).Message}, n)
	case gce.Protected:
		n.change(vm, func(vm *reconcile.VM) { vm.Protected = true })
	default:
		e := gce.AsError(err)
		if n.Setbacks == 0 {
			d.note(note{reason: reconcile.Reason(class), message: "delete failed, and will be tried again", detail: e.Error(), failure: true}, n)
			if asked {
				d.metrics.suspended(n.nodeset(), reconcile.Reason(class))
			}
		}
		n.setBack(e)
	}
}
