package daemon

import (
	"context"
	"errors"
	"fmt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
)

// Hold keeps nodes' VMs from being deleted, or lets them go. The hold is a label
// on the VM, so it outlives our state.
func (d *Daemon) Hold(ctx context.Context, h control.Hold) error {
	list, err := hostlist.Expand(h.Nodes)
	if err != nil {
		return err
	}
	vms, err := onLoop(ctx, d, func() ([]gce.Ref, error) { return d.beginHold(list, h.Keep) })
	if err != nil {
		return err
	}
	value := ""
	if h.Keep {
		value = "true"
	}
	faults := make([]error, len(vms))
	inturn.Each(vms, func(i int, vm gce.Ref) {
		faults[i] = d.opts.Cloud.Relabel(ctx, vm, map[string]string{instance.HoldLabel: value})
	})
	err = d.do(context.WithoutCancel(ctx), func() error {
		for i, vm := range vms {
			if d.term != nil && d.nodes[vm.Name] != nil {
				faults[i] = d.endHold(d.nodes[vm.Name], vm, h.Keep, faults[i])
			}
		}
		return nil
	})
	return errors.Join(append(faults, err)...)
}

// withVMs returns the named nodes, if each has a VM of ours that is staying.
func (d *Daemon) withVMs(list []string) ([]*node, error) {
	if d.term == nil {
		return nil, errNotInCharge
	}
	var nodes []*node
	var without []string
	for _, name := range list {
		if n := d.nodes[name]; n != nil && n.deleting < max(1, len(n.Ours())) { // a duplicate may be going
			if _, exists := n.Current(); exists {
				nodes = append(nodes, n)
				continue
			}
		}
		without = append(without, name)
	}
	if len(without) > 0 {
		return nil, fmt.Errorf("nothing was changed, because these have no VM of ours, or it is being deleted: %.1000s", hostlist.Sorted(without))
	}
	return nodes, nil
}

// beginHold protects the VMs at once, before their labels are set.
func (d *Daemon) beginHold(list []string, keep bool) ([]gce.Ref, error) {
	nodes, err := d.withVMs(list)
	if err != nil {
		return nil, err
	}
	var vms []gce.Ref
	for _, n := range nodes {
		for _, vm := range n.VMs {
			if vm.Ours || vm.Group != "" {
				vms = append(vms, vm.Ref)
			}
		}
	}
	for _, ref := range vms {
		n := d.nodes[ref.Name]
		if n.stopKeeping(ref); keep {
			n.keeping = append(n.keeping, ref)
			n.change(ref, func(vm *reconcile.VM) { vm.Held = true })
		}
	}
	return vms, nil
}

func (d *Daemon) endHold(n *node, ref gce.Ref, keep bool, err error) error {
	d.touch(n)
	if err != nil {
		// A call that got no answer may take effect at any time, and no list would show that in time.
		if e := gce.AsError(err); keep && (e.MayHaveApplied || !reconcile.Lasting(e)) {
			return fmt.Errorf("%w; the VM is kept only until the daemon restarts, so run hold again", err)
		}
		n.stopKeeping(ref)
		return err
	}
	n.change(ref, func(vm *reconcile.VM) { vm.Held = keep })
	message := "VM released"
	if keep {
		message = "VM held"
	}
	d.note(note{reason: reconcile.Held, message: message}, n)
	return nil
}
