package daemon

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
)

// Reload reads the config again. A file that is refused changes nothing.
func (d *Daemon) Reload(ctx context.Context) error {
	cfg, err := d.opts.LoadConfig()
	return d.do(ctx, func() error {
		if err == nil {
			err = needsRestart(d.cfg, cfg)
		}
		if err == nil && d.term != nil {
			err = d.Configure(cfg)
		}
		d.opts.Metrics.Reloaded(err == nil)
		d.problems.Resolve(problem.Reload) // so that each refusal is logged
		if d.problems.Check(problem.Reload, err); err != nil {
			return err
		}
		d.cfg = cfg
		d.opts.Metrics.Configure(cfg)
		if d.log.Info("config reloaded", zap.String("file", cfg.Path)); d.term == nil {
			d.checkRole()
			return nil
		}
		d.syncs.settingsAt = time.Time{}
		d.syncAfterCommand()
		return nil
	})
}

// Review says how the daemon stands to its config file.
func (d *Daemon) Review(ctx context.Context, r control.Review) (control.Standing, error) {
	s := control.Standing{Shadow: d.opts.Shadow}
	if r.Sync {
		if err := d.syncAnew(ctx); err != nil {
			return s, err
		}
	}
	running, err := onLoop(ctx, d, func() (*config.Config, error) {
		if d.term != nil {
			s.Pending = control.Pending(d.Pending())
		}
		return d.cfg, nil
	})
	if err != nil {
		return s, err
	}
	if edited, err := d.opts.LoadConfig(); err == nil {
		s.Restart = needsRestart(running, edited) != nil
	}
	s.Edited = running.Edited()
	s.Config, err = filepath.Abs(running.Path)
	return s, err
}

// syncAnew returns once a sync that began after the call has ended, and Slurm has the blocks that follow from it.
func (d *Daemon) syncAnew(ctx context.Context) error {
	var current *term
	wanted := 0
	return d.await(ctx, func() (bool, error) {
		if current != d.term {
			current, wanted = d.term, d.syncs.begun+1
		}
		if d.syncs.ended >= wanted {
			return d.Upkeep.Reserving()
		}
		if !d.syncs.running && d.syncs.begun < wanted {
			d.syncAfterCommand()
		}
		return true, nil
	})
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
