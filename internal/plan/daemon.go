package plan

import (
	"context"
	"path/filepath"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

const runApply = `run "slurm-gcpd apply"`

// Daemon is what the daemon needs to agree with the config.
type Daemon struct {
	Reload bool   `json:"reload"`
	Advice string `json:"advice,omitempty"`
	// Cost is that of the config which it has.
	Cost *control.Outlay `json:"cost,omitempty"`

	perHour float64 // of the VMs that there are
}

// AskDaemon finds that out. An ordinary user gets the answer of the last sync.
func AskDaemon(ctx context.Context, daemon control.Client, cfg *config.Config) Daemon {
	d := askStanding(ctx, daemon, cfg)
	d.AskCost(ctx, daemon)
	return d
}

// AskCost learns nothing unless a daemon is in charge, and tells this user.
func (d *Daemon) AskCost(ctx context.Context, daemon control.Client) {
	if status, err := daemon.Status(ctx); err == nil && status.Cost != nil {
		d.Cost, d.perHour = &status.Cost.Outlay, status.Cost.PerHour
	}
}

func askStanding(ctx context.Context, daemon control.Client, cfg *config.Config) Daemon {
	path, _ := filepath.Abs(cfg.Path) // then it is no match
	standing, err := daemon.Review(ctx, control.Review{})
	if err != nil {
		var status control.Status
		status, err = daemon.Status(ctx)
		standing = control.Standing{Config: path, Edited: status.Pending.Reload}
	}
	switch {
	case err != nil:
		return Daemon{Advice: "none answers, so nothing happens to VMs until one is started; " + runApply}
	case standing.Config != path:
		return Daemon{Reload: true, Advice: "it reads " + standing.Config + ", so put this config there, and then " + runApply}
	case standing.Restart:
		return Daemon{Reload: true, Advice: "it has an older config, and needs a restart; " + runApply}
	case standing.Edited:
		return Daemon{Reload: true, Advice: "it has an older config, and needs a reload; " + runApply}
	}
	return Daemon{}
}
