package apply

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

const (
	slurmUnit  = "slurmctld"
	daemonUnit = "slurm-gcpd"
	// patience is far more than the largest cluster takes to start.
	patience = 2 * time.Minute
	poll     = 250 * time.Millisecond
	// absence is how long a service may go unheard while systemd says that it has ended.
	absence = 5 * time.Second
)

func systemctl(ctx context.Context, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "systemctl", args...)
	cmd.WaitDelay = time.Second
	if output, err := cmd.CombinedOutput(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("systemctl %s: %w: %s", strings.Join(args, " "), err, slurm.CleanText(string(output)))
	}
	return nil
}

// awaitUnit tries until it works, and gives up early if the unit has ended.
func awaitUnit(ctx context.Context, unit string, try func() error) error {
	for began := time.Now(); ; {
		err := try()
		if waited := time.Since(began); err == nil {
			return nil
		} else if waited > patience || waited > absence && systemctl(ctx, "is-active", "--quiet", unit) != nil {
			return fmt.Errorf(`%w; "journalctl -u %s" may say why`, err, unit)
		}
		if !sleep(ctx, poll) {
			return context.Cause(ctx)
		}
	}
}

func (a *Apply) awaitSlurm(ctx context.Context) error {
	path, err := slurm.FindConf(a.Config.Slurm.Conf)
	if err != nil {
		return err
	}
	site, err := slurmconf.Read(path)
	if err != nil {
		return err
	}
	return awaitUnit(ctx, slurmUnit, func() error { return a.slurmAgrees(ctx, site) })
}

// slurmAnswers pings. Any other command waits ten seconds for an absent controller, or asks the backup.
func (a *Apply) slurmAnswers(ctx context.Context) error {
	controllers, err := a.slurm().Controllers(ctx)
	if err == nil && !a.ownController(controllers).Up {
		return errors.New("slurmctld does not answer")
	}
	return err
}

func (a *Apply) slurmAgrees(ctx context.Context, site *slurmconf.Site) error {
	if err := a.slurmAnswers(ctx); err != nil {
		return err
	}
	live, err := slurmconf.ReadLive(ctx, a.slurm())
	if err != nil {
		return err
	}
	return disagreement(site, live)
}

func (a *Apply) haveSlurmTake(ctx context.Context, s *state) error {
	if s.mayReconfigure() {
		a.step("reconfiguring slurmctld")
		// A large cluster can take longer than scontrol waits.
		if err := a.slurm().Reconfigure(ctx); err != nil && !errors.Is(err, slurm.ErrUnreachable) {
			return err
		}
	} else {
		a.step("restarting slurmctld")
		if err := systemctl(ctx, "restart", slurmUnit); err != nil {
			return err
		}
	}
	if err := a.awaitSlurm(ctx); err != nil {
		return err
	}
	if s.taken = true; !s.mayReconfigure() && s.input.Live != nil {
		// This is now safe, and is what has each slurmd read the files.
		return errors.Join(a.slurm().Reconfigure(ctx), a.closeAgain(ctx, s))
	}
	return a.closeAgain(ctx, s)
}

func (a *Apply) closeAgain(ctx context.Context, s *state) error {
	closed := s.closedByHand()
	if len(closed) == 0 {
		return nil
	}
	now, err := a.slurm().Settings(ctx)
	for _, p := range now.Partitions {
		if state := closed[p.Name]; state != "" && p.State == slurm.PartitionUp {
			err = errors.Join(err, a.slurm().SetPartitionState(ctx, p.Name, state))
		}
	}
	return err
}

// revive has slurmctld run on the files that have been put back.
func (a *Apply) revive(ctx context.Context, s *state) error {
	site, err := slurmconf.Read(s.input.Site.Path)
	if err != nil {
		return err
	}
	// One that runs is not restarted on files that it has never started on.
	if !s.taken && (a.slurmAgrees(ctx, site) == nil || !s.ranOnTheFiles() && a.slurmAnswers(ctx) == nil) {
		return a.closeAgain(ctx, s)
	}
	if err := systemctl(ctx, "restart", slurmUnit); err != nil {
		return err
	}
	if err := a.awaitSlurm(ctx); err != nil {
		return err
	}
	return a.closeAgain(ctx, s)
}

func (a *Apply) haveDaemonTake(ctx context.Context, s *state) (err error) {
	switch {
	case !s.daemonHasWork() && !s.slurmHasWork() && !s.interrupted && !s.fence.raised:
		return nil
	case s.daemon == nil && systemctl(ctx, "is-active", "--quiet", daemonUnit) != nil:
		a.step("starting the daemon")
		err = systemctl(ctx, "enable", "--now", daemonUnit)
	case s.daemon == nil, s.daemon.Restart:
		a.step("restarting the daemon")
		err = systemctl(ctx, "restart", daemonUnit)
	case s.daemon.Edited:
		a.step("reloading the daemon")
		_, err = a.Daemon.Reload(ctx)
	}
	if err != nil {
		return err
	}
	a.step("checking that Slurm and the daemon agree with the config")
	var standing control.Standing
	if err := awaitUnit(ctx, daemonUnit, func() (err error) {
		standing, err = a.Daemon.Review(ctx, control.Review{Sync: true})
		return err
	}); err != nil {
		return err
	}
	switch {
	case !slurmconf.SameFile(standing.Config, a.Config.Path):
		return fmt.Errorf("the service reads %s, and not %s; set SLURM_GCPD_CONFIG in a drop-in for it", standing.Config, a.Config.Path)
	case standing.Edited:
		return fmt.Errorf("%s has been edited meanwhile; run this again", a.Config.Path)
	case standing.Pending.Files || standing.Pending.Slurmctld:
		// Slurm has what the config calls for, so the old files would be no better.
		a.result.Notes = append(a.result.Notes, `the daemon still finds Slurm at odds with the config; "slurm-gcpd status" says how`)
		a.result.Disagrees = true
	}
	return nil
}
