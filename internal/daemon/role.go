package daemon

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	backupPing = 5 * time.Second
	solePing   = time.Minute // a backup may be added to slurm.conf
)

// role says whether this host's slurmctld is in charge.
type role struct {
	control.Role
	running bool
	next    time.Time
	shared  bool // there is a backup controller
}

func (d *Daemon) checkRole() {
	if d.role.running {
		return
	}
	d.role.running = true
	ctx := d.root
	d.tasks.Go(func() {
		controllers, err := d.opts.Slurm.Controllers(ctx)
		d.post(ctx, func() {
			d.role.running = false
			d.setRole(controllers, err)
		})
	})
}

// setRole keeps the current role when no controller answers: nothing else can
// have taken over then.
func (d *Daemon) setRole(controllers []slurm.Controller, err error) {
	if err == nil {
		d.role.shared = len(controllers) > 1
	}
	shared := d.role.shared || err != nil && d.cfg.Slurm.Controller != ""
	d.role.next = time.Now().Add(solePing)
	if shared || err != nil {
		d.role.next = time.Now().Add(min(backupPing, d.cfg.Daemon.SyncInterval))
	}

	if err == nil && shared && !slices.ContainsFunc(controllers, d.isThisHost) {
		d.problems.Raise(problem.NotAController, "this host is none of Slurm's controllers, so the daemon stands by")
	} else if err == nil {
		d.problems.Resolve(problem.NotAController)
	}
	inCharge := slices.IndexFunc(controllers, func(c slurm.Controller) bool { return c.Up })
	switch {
	case !shared, inCharge >= 0 && d.isThisHost(controllers[inCharge]):
		d.takeCharge()
		d.Fleet.HasBackup = d.role.shared
	case inCharge >= 0:
		d.problems.Resolve(problem.Slurm)
		d.standBy(controllers[inCharge].Host)
	case d.term == nil:
		d.problems.Raise(problem.Slurm, "no controller answers")
		d.role.Role = control.Standby
	}
}

func (d *Daemon) isThisHost(c slurm.Controller) bool {
	return c.Is(d.cfg.Slurm.Controller, d.opts.Hostname)
}

func (d *Daemon) standBy(host string) {
	if d.role.Role != control.Standby {
		d.log.Info("standing by", zap.String("in_charge", host))
	}
	d.role.Role = control.Standby
	if d.term != nil {
		d.endTerm()
	}
}
