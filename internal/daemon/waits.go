package daemon

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/waiting"
)

// readWaiters finds out who waits on our account.
func (d *Daemon) readWaiters() {
	if !d.changes.waits.free() {
		return
	}
	due, needsJobs := d.Waiting.Due()
	if !due {
		return
	}
	var (
		waiters      []slurm.Waiter
		reservations []slurm.Reservation
	)
	d.begin(&d.changes.waits, tick, func(ctx context.Context) (err error) {
		if !needsJobs {
			return nil
		}
		if waiters, err = d.opts.Slurm.Waiters(ctx); err == nil {
			reservations, err = d.opts.Slurm.Reservations(ctx)
		}
		return err
	}, func(err error) {
		if err == nil {
			d.tellWaits(d.Waiting.Read(waiters, reservations))
		}
	})
}

// tellWaits has their comments say so.
func (d *Daemon) tellWaits(c *waiting.Comments) {
	if c == nil {
		return
	}
	var told bool
	d.begin(&d.changes.waits, tick, func(ctx context.Context) (err error) {
		told, err = d.opts.Slurm.TellWaits(ctx, c.Texts)
		return errors.Join(err, d.opts.Slurm.TellJobs(ctx, c.Held))
	}, func(err error) {
		if d.Waiting.Told(told); err != nil {
			d.log.Warn("could not update the AdminComment of every job that waits", zap.Error(err))
		}
	})
}
