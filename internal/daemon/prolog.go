package daemon

import (
	"context"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/early"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/prolog"
)

// Slurm requeues a job whose prolog runs into PrologEpilogTimeout.
const prologMargin = 10 * time.Second

// coldNodes are those of a job's nodes that we do not know to be up.
type coldNodes struct {
	names   []string
	haveVMs bool
	limit   time.Duration // Slurm's, on the prolog
}

// Prolog reports whether a job's prolog is to go on waiting. It returns as soon
// as it need not, and else after one round, which shows that the daemon is alive.
func (d *Daemon) Prolog(ctx context.Context, p control.Prolog) (wait bool, err error) {
	names, err := hostlist.Expand(p.Nodes)
	if err != nil {
		return false, err
	}
	cold, err := inCharge(ctx, d, func() (coldNodes, error) {
		if p.First {
			d.Fleet.Allocated(p.Job, names)
		}
		cold := d.coldAmong(names)
		if len(cold.names) == 0 {
			d.Meter.Launched(p.Job, names)
		}
		return cold, nil
	})
	if err != nil || len(cold.names) == 0 || time.Since(p.Started) > cold.limit-prologMargin {
		return false, err
	}
	round := early.Round
	if p.First {
		round = time.Millisecond
	}
	select {
	case <-d.prologs.Watch(prolog.Run{Job: p.Job, Started: p.Started.UnixNano()}, cold.names, cold.haveVMs):
		_ = d.command(ctx, func() error { d.Meter.Launched(p.Job, names); return nil }) // the job starts all the same
		return false, nil
	case <-time.After(round):
		return true, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// coldAmong goes by the nodes, not the job: the prolog starts before the resume hook.
func (d *Daemon) coldAmong(names []string) coldNodes {
	cold := coldNodes{haveVMs: true}
	if d.Fleet.Slurm != nil {
		cold.limit = d.Fleet.Slurm.PrologTimeout
	}
	for _, n := range d.Fleet.NotUp(names) {
		cold.names, cold.haveVMs = append(cold.names, n.Name), cold.haveVMs && !n.Resuming()
	}
	return cold
}
