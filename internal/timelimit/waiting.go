package timelimit

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	// A job needs this long after it is limited to be started by Slurm, and to be limited again.
	startMargin = 2 * time.Minute
	// With less than this left, a job is better off waiting for the next reservation.
	shortestLimit = 10 * time.Minute
)

// ForWaiting returns the time limits that let jobs without one into partitions that end. Slurm
// takes such a job to last a year, and would never start it. The limits shrink as the jobs wait.
func ForWaiting(jobs []slurm.OpenEnded, partitionEnds map[string]time.Time, now time.Time) (notices []slurm.Notice) {
	for _, job := range jobs {
		end := lastEnd(job.Partitions, partitionEnds)
		most := end.Sub(now) - ClosingMargin - startMargin
		slack := min(max(most/50, 5*time.Minute), time.Hour) // so that it is seldom changed
		limit := (most - slack).Truncate(time.Minute)
		switch tooLate := end.IsZero() || limit < shortestLimit; {
		case tooLate && job.Limit != slurm.Infinite:
			notices = append(notices, slurm.Notice{Job: job.ID, Limit: slurm.Infinite, Text: fleet.SlurmReason(fleet.Expiring, "the time limit is now none again")})
		case !tooLate && (job.Limit > most || job.Limit < limit):
			notices = append(notices, slurm.Notice{Job: job.ID, Limit: limit, Text: fleet.SlurmReason(fleet.Expiring, Limited(limit, end, true))})
		}
	}
	return notices
}

// lastEnd returns zero if one of the partitions has no end.
func lastEnd(partitions []string, ends map[string]time.Time) (last time.Time) {
	for _, name := range partitions {
		if ends[name].IsZero() {
			return time.Time{}
		} else if ends[name].After(last) {
			last = ends[name]
		}
	}
	return last
}
