package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// askPauses reads them from Slurm's reservations, which a backup controller shares.
func (d *Daemon) askPauses() {
	if d.Fleet.Pauses != nil || !d.questions.pauses.free() {
		return
	}
	var listed []slurm.Reservation
	d.begin(&d.questions.pauses, min(backupPing, d.cfg.Daemon.SyncInterval), func(ctx context.Context) (err error) {
		listed, err = d.opts.Slurm.Reservations(ctx)
		return err
	}, func(err error) { d.Upkeep.PausesRead(listed, err) })
}

// Pause keeps nodesets from new jobs and new VMs, or lets them have those again.
func (d *Daemon) Pause(ctx context.Context, p control.Pause) (control.Paused, error) {
	result := control.Paused{Nodesets: []string{}, Requeued: []slurm.JobRef{}, Running: []slurm.JobRef{}, Held: []string{}}
	var cfg *config.Config
	chosen := func(set *config.Nodeset) bool { return set != nil && (p.Nodeset == "" || set.Name == p.Nodeset) }
	err := d.command(ctx, func() error {
		switch cfg = d.cfg; {
		case d.opts.Shadow:
			return errShadow
		case p.Nodeset != "" && cfg.Nodeset(p.Nodeset) == nil:
			return unknownNodeset(p.Nodeset)
		case d.Fleet.Pauses == nil || d.Fleet.Slurm == nil:
			return errors.New(`the daemon has yet to read Slurm, which keeps the pauses; try again, or see "slurm-gcpd status"`)
		}
		for _, set := range cfg.Nodesets {
			if _, paused := d.Fleet.Pauses[set.Name]; chosen(set) && paused != p.Paused {
				d.Fleet.Pause(set.Name, p.Paused)
				result.Nodesets = append(result.Nodesets, set.Name)
			}
			if chosen(set) && p.Paused {
				result.Held = append(result.Held, d.Fleet.HeldIn(set)...)
			}
		}
		return nil
	})
	if err != nil {
		return result, err
	}
	if err := d.await(ctx, func() (bool, error) { return d.Upkeep.Reserving() }); err != nil {
		return result, fmt.Errorf("the daemon has taken this and tries on, but Slurm has not, so a restart would undo it: %w", err)
	}
	if p.Paused {
		err = d.clear(ctx, p.Requeue, &result, func(node string) bool {
			set, _ := cfg.NodesetOf(node)
			return chosen(set)
		})
	}
	return result, errors.Join(err, d.command(ctx, func() error { d.startSync(); return nil }))
}

// clear lists the jobs on some nodes, and perhaps requeues them.
func (d *Daemon) clear(ctx context.Context, requeue bool, result *control.Paused, paused func(node string) bool) error {
	var notices []slurm.Notice
	jobs, err := d.opts.Slurm.Needs(ctx)
	for _, job := range jobs {
		switch {
		case job.State == slurm.JobCompleting || !slices.ContainsFunc(job.Held, paused):
		case requeue && job.Requeues:
			result.Requeued = append(result.Requeued, job.Job)
			notices = append(notices, slurm.Notice{Job: job.ID, Text: fleet.SlurmReason(fleet.Paused, "an administrator has paused its nodes, and requeued it")})
		default:
			result.Running = append(result.Running, job.Job)
		}
	}
	if err == nil {
		err = errors.Join(d.tellJobs(ctx, notices), d.opts.Slurm.Requeue(ctx, result.Requeued))
	}
	if err != nil {
		return fmt.Errorf("paused, but %w", err)
	}
	return nil
}
