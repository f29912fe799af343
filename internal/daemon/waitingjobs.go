package daemon

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
)

// waitingJobs is the search for pending jobs that need a time limit to get into a reservation that ends.
type waitingJobs struct {
	slurmRead
	limited bool // some may have one of ours
}

func (d *Daemon) limitWaitingJobs() {
	w := &d.limits.waiting
	if !d.mayTidy() || !d.windowsKnown() {
		return
	}
	ends := d.partitionEnds()
	if len(ends) == 0 && !w.limited || !w.begin() {
		return
	}
	d.spawn(func(ctx context.Context) func() {
		jobs, err := d.opts.Slurm.OpenEndedJobs(ctx)
		notices := reconcile.WaitingLimits(jobs, ends, time.Now())
		if err == nil {
			err = d.opts.Slurm.TellJobs(ctx, notices)
		}
		return func() {
			if w.running, w.limited = false, len(ends) > 0 || err != nil; err != nil {
				d.log.Warn("could not give waiting jobs a time limit", zap.Error(err))
			}
		}
	})
}

// partitionEnds has the partitions of which every node goes with a reservation, and when the last does.
func (d *Daemon) partitionEnds() map[string]time.Time {
	nodeEnds, ends := map[string]time.Time{}, map[string]time.Time{}
	for _, set := range d.cfg.Nodesets {
		if end := d.catalog.lastEnd(set, time.Now()); !end.IsZero() {
			for _, name := range set.Nodes {
				nodeEnds[name] = end
			}
		}
	}
	for n := range d.windows.watched {
		if n.EndsWithReservation() {
			nodeEnds[n.Name] = n.Ends()
		}
	}
	if len(nodeEnds) == 0 {
		return nil
	}
	for _, p := range d.syncs.settings.Partitions {
		nodes, _ := hostlist.Expand(p.Nodes) // one that cannot be read has no end
		for _, name := range nodes {
			if nodeEnds[name].IsZero() {
				delete(ends, p.Name)
				break
			}
			if nodeEnds[name].After(ends[p.Name]) {
				ends[p.Name] = nodeEnds[name]
			}
		}
	}
	return ends
}
