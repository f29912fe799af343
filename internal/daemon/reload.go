package daemon

import (
	"context"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
)

// Reload reads the config again. A file that is refused changes nothing.
func (d *Daemon) Reload(ctx context.Context) (control.Reloaded, error) {
	cfg, refusal := d.opts.LoadConfig()
	before, err := onLoop(ctx, d, func() (*config.Config, error) {
		before := d.cfg
		return before, d.reload(cfg, refusal)
	})
	if err != nil {
		return control.Reloaded{}, err
	}
	return control.Reloaded{Changed: before.ChangedIn(cfg)}, nil
}

func (d *Daemon) reload(cfg *config.Config, err error) error {
	if err == nil {
		err = d.cfg.RestartFor(cfg)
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
	d.syncAfterCommand()
	return nil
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
		s.Restart = running.RestartFor(edited) != nil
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
