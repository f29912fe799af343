// Package timelimit fits jobs' time limits to VMs that have an end.
package timelimit

import (
	"cmp"
	"fmt"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// A VM's run duration counts from its creation, and a job's time limit from when
// its nodes have registered.
const (
	// RunMargin is the least by which a run duration must exceed a job's time limit.
	RunMargin = 5 * time.Minute
	// ClockError is how far the controller's clock may be from the cloud's.
	ClockError = 2 * time.Minute
	// ExpiryMargin is how long before a deadline of the cloud's a node must be free of jobs.
	ExpiryMargin = ClockError + time.Minute
	// ClosingMargin is how long before a reservation ends a job that needs a new VM
	// must. From then on the reservation is not used.
	ClosingMargin = RunMargin + usualBoot

	// usualBoot is allowed for where no queue calls for a BootLimit.
	usualBoot = 5 * time.Minute
)

// Fits reports whether a job can be given VMs that run for so long. One without
// a time limit can, and gets one when they come.
func Fits(limit, runFor time.Duration) bool {
	return limit == slurm.Infinite || limit+RunMargin <= runFor
}

// Suits reports whether an order that was made for other jobs will do for this
// one too. A job without a limit must not be cut short by theirs.
func Suits(set *config.Nodeset, limit, runFor time.Duration) bool {
	return Fits(limit, runFor) && (limit != slurm.Infinite || runFor >= LongestRun(set))
}

// LimitFor returns the time limit that ends a job before its VM, which has so
// long left. One that still waits keeps time for the boot, so that the limit holds
// when nobody remembers that it was ours: after a restart, or on new VMs.
func LimitFor(set *config.Nodeset, job slurm.TimedJob, left time.Duration) time.Duration {
	if job.State == slurm.Configuring {
		left -= min(cmp.Or(set.BootLimit, usualBoot), left/4)
	}
	return (job.Used + max(time.Minute, left-RunMargin)).Truncate(time.Minute)
}

// LongestRun returns the most that a nodeset's queued VMs can run for.
func LongestRun(set *config.Nodeset) time.Duration {
	if fixed := set.Queueing.RunDuration; fixed > 0 {
		return fixed
	}
	return config.LongestRun
}

// ReservedRun is LongestRun for VMs that go with their reservation. It asks a little
// less of a job than ClosingMargin, so that one which Slurm has just let in passes.
func ReservedRun(ends, now time.Time) time.Duration {
	return ends.Sub(now) - (ClosingMargin - RunMargin - ClockError)
}

// RunFor returns the run duration to ask for, given the longest time limit among
// the jobs, or 0 if there are none. VMs that come in parts may have to wait for each other.
func RunFor(set *config.Nodeset, limit time.Duration, inParts bool) time.Duration {
	if set.Queueing.RunDuration > 0 || limit == 0 || set.MinNodes > 0 {
		return LongestRun(set)
	}
	if limit = min(limit, config.LongestRun); inParts {
		limit += set.Queueing.MaxPartialWait
	}
	return min(max(limit+set.BootLimit+RunMargin, config.ShortestRun), config.LongestRun)
}

// TooLong explains a job that does not fit in what is left of a VM's life.
func TooLong(job slurm.TimedJob, left time.Duration) string {
	return fmt.Sprintf("job %s has a time limit of %s, and its VMs would last only %s, including their boot", job.ID, job.Limit, max(0, left).Truncate(time.Minute))
}

// Limited tells a job of a limit that it was given.
func Limited(limit time.Duration, ends time.Time, withReservation bool) string {
	what := "the flex-start VMs end"
	if withReservation {
		what = "the reservation ends"
	}
	return fmt.Sprintf("the time limit is now %s, since %s at %s", limit, what, ends.Local().Format(time.DateTime))
}
