package apply

import (
	"context"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// awaited are jobs that are in the way, and whether each has been seen on its nodes.
type awaited map[slurm.JobRef]bool

func (s *state) awaited(jobs []slurm.JobRef) awaited {
	all := awaited{}
	for _, job := range jobs {
		all[job] = false
	}
	if s.input.Live != nil {
		all.remain(s.input.Live.Jobs)
	}
	return all
}

// remain reports whether any is still in the way. One that is requeued no longer holds a node.
func (all awaited) remain(now []slurm.Needs) (remains bool) {
	for _, job := range now {
		if hadNodes, isAwaited := all[job.Job]; isAwaited && (len(job.Held) > 0 || !hadNodes) {
			all[job.Job], remains = len(job.Held) > 0, true
		}
	}
	return remains
}

// awaitJobs rides out a slurmctld that is away.
func (a *Apply) awaitJobs(ctx context.Context, remain func([]slurm.Needs) bool) error {
	for {
		if now, err := a.slurm().Needs(ctx); err == nil && !remain(now) {
			return nil
		} else if !sleep(ctx, jobPoll) {
			return context.Cause(ctx)
		}
	}
}
