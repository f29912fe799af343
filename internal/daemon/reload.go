package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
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
		d.ledger.Configure(cfg)
		d.leftovers.edited = time.Now()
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
	for _, n := range d.roster {
		vms = append(vms, n.instances()...)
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
