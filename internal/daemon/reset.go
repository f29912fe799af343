package daemon

import (
	"context"
	"fmt"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Reset ends a nodeset's rest or breaker, or a halted sync.
func (d *Daemon) Reset(ctx context.Context, r control.Reset) error {
	return d.do(ctx, func() error {
		switch {
		case d.term == nil:
			return errNotInCharge
		case r.Sync:
			d.syncs.halt.Allowed = !d.syncs.halt.Since.IsZero()
			for _, n := range d.roster {
				d.withhold(n, false)
			}
		case d.cfg.Nodeset(r.Nodeset) == nil:
			return fmt.Errorf(`the config has no nodeset %.100q; "slurm-gcpd status" lists them`, r.Nodeset)
		default:
			d.setHealth(r.Nodeset, store.Health{})
			d.shortages = placement.Shortages{}
			for _, name := range d.cfg.Nodeset(r.Nodeset).Nodes {
				d.nodes[name].benched = time.Time{}
			}
		}
		d.startSync()
		return nil
	})
}
