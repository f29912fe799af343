package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Reload reads the config again. A file that is refused changes nothing.
func (d *Daemon) Reload(ctx context.Context) error {
	cfg, err := d.opts.LoadConfig()
	return d.do(ctx, func() error {
		if err == nil {
			err = needsRestart(d.cfg, cfg)
		}
		if err == nil && d.term != nil {
			err = reconcile.AddressConflicts(d.cfg, cfg, d.knownVMs())
		}
		d.metrics.reloaded(err == nil)
		d.resolve(problemReload)
		if err != nil {
			d.raise(problemReload, err.Error())
			return err
		}
		before := d.cfg
		d.cfg = cfg
		d.metrics.configure(cfg)
		d.log.Info("config reloaded", zap.String("file", cfg.Path))
		if d.term == nil {
			d.checkRole()
			return nil
		}
		clear(d.catalog.takesNoPolicy)
		d.bindConfig()
		d.buildSpecs(true)
		for _, set := range cfg.Nodesets {
			// Addresses shape VMs too, and are not in a spec's own fingerprint.
			if old := before.Nodeset(set.Name); old != nil && !slices.Equal(old.StaticIPs, set.StaticIPs) {
				delete(d.rollouts, set.Name)
			}
		}
		for name := range d.health {
			if cfg.Nodeset(name) == nil {
				d.setHealth(name, store.Health{})
			}
		}
		d.syncs.settingsAt, d.addresses.next = time.Time{}, time.Time{}
		d.startSync()
		return nil
	})
}

func (d *Daemon) knownVMs() []instance.VM {
	var vms []instance.VM
	for _, n := range inOrder(d.nodes) {
		for _, vm := range n.VMs {
			vms = append(vms, vm.VM)
		}
	}
	return vms
}

func needsRestart(running, edited *config.Config) error {
	var keys []string
	for _, setting := range []struct {
		key     string
		changed bool
	}{
		{"cluster", running.Cluster != edited.Cluster},
		{"daemon.state_dir", running.Daemon.StateDir != edited.Daemon.StateDir},
		{"daemon.socket", running.Daemon.Socket != edited.Daemon.Socket},
		{"daemon.listen", running.Daemon.Listen != edited.Daemon.Listen},
		{"daemon.web_config", running.Daemon.WebConfig != edited.Daemon.WebConfig},
		{"slurm.conf", running.Slurm.Conf != edited.Slurm.Conf},
		{"slurm.bin_dir", running.Slurm.BinDir != edited.Slurm.BinDir},
		{"[compute]", running.Compute != edited.Compute},
	} {
		if setting.changed {
			keys = append(keys, setting.key)
		}
	}
	if len(keys) > 0 {
		return fmt.Errorf(`a reload cannot change %s; run "systemctl restart slurm-gcpd"`, strings.Join(keys, ", "))
	}
	return nil
}

// Reset ends a nodeset's rest or breaker, or a halted sync.
func (d *Daemon) Reset(ctx context.Context, r control.Reset) error {
	return d.do(ctx, func() error {
		switch {
		case d.term == nil:
			return errNotInCharge
		case r.Sync:
			if !d.syncs.alarmedSince.IsZero() {
				d.syncs.alarmedSince = time.Now().Add(-reconcile.HaltFor)
			}
		case d.cfg.Nodeset(r.Nodeset) == nil:
			return fmt.Errorf(`the config has no nodeset %.100q; "slurm-gcpd status" lists them`, r.Nodeset)
		default:
			d.setHealth(r.Nodeset, store.Health{})
			d.shortages = placement.Shortages{}
			for _, name := range d.cfg.Nodeset(r.Nodeset).Nodes {
				d.nodes[name].benched = time.Time{}
			}
		}
		d.startSync()
		return nil
	})
}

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
	each(vms, func(i int, vm gce.Ref) {
		faults[i] = d.opts.Cloud.Relabel(ctx, vm, map[string]string{instance.HoldLabel: value})
	})
	err = d.do(context.WithoutCancel(ctx), func() error {
		for i, vm := range vms {
			if d.term != nil && d.nodes[vm.Name] != nil {
				d.endHold(d.nodes[vm.Name], vm, h.Keep, faults[i])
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
		if n := d.nodes[name]; n != nil && n.deleting == 0 {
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

func (d *Daemon) endHold(n *node, ref gce.Ref, keep bool, err error) {
	d.touch(n)
	if err != nil {
		n.stopKeeping(ref) // the next list shows whether the label was set
		return
	}
	n.change(ref, func(vm *reconcile.VM) { vm.Held = keep })
	message := "VM released"
	if keep {
		message = "VM held"
	}
	d.note(note{reason: reconcile.Held, message: message}, n)
}
