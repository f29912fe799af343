package daemon

import (
	"context"

	"github.com/slurm-gcpd/slurm-gcpd/internal/answer"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
	"github.com/slurm-gcpd/slurm-gcpd/internal/version"
)

// look shows the desk the daemon's state, on the loop.
func (d *Daemon) look(ctx context.Context, take func(answer.State)) error {
	return d.do(ctx, func() error {
		s := answer.State{Config: d.cfg, Problems: d.problems}
		if s.Self = (control.Status{Version: version.String(), Role: d.role.Role, Started: d.started, Failures: []store.Event{}}); d.term != nil {
			s.Self.LastSync, s.Self.Failures = d.syncs.lastGood, append(s.Self.Failures, d.history.failures...)
			s.Cluster, s.NextSync, s.Unsaved, s.LedgerOpen = d.Cluster, d.syncs.next, d.history.unsaved, d.books.attached
		}
		take(s)
		return nil
	})
}
