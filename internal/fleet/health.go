package fleet

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// A nodeset rests after this many failed creates, or VMs that did not register,
// in a row.
const failureLimit = 3

// Resting reports whether a nodeset's powered-down nodes are kept from jobs.
func Resting(h store.Health, now time.Time) bool { return h.Breaker || now.Before(h.Until) }

// Shortage reports whether a smaller request might have succeeded.
func Shortage(class gce.Class) bool {
	return class == gce.Stockout || class == gce.Quota || class == gce.IPExhausted || class == gce.Reservation
}

// AfterFailedCreate returns a nodeset's health after a call that made no VM.
// job is set if the call was all or nothing.
func AfterFailedCreate(h store.Health, cfg config.Daemon, now time.Time, e *gce.Error, job slurm.JobID) store.Health {
	switch {
	case Resting(h, now):
		return h // the call is from before the rest, or is a trial
	case Shortage(e.Class) && job == 0:
		h.Failures = failureLimit // not even one VM could be had
	case Shortage(e.Class) && slices.Contains(h.FailedJobs, job):
		return h // one oversized job says nothing about the others
	case Shortage(e.Class):
		h.FailedJobs = append(slices.Clone(h.FailedJobs[max(0, len(h.FailedJobs)-maxFailedJobs):]), job)
		h.Failures++
	default:
		h.Failures++
	}
	if h.Failures < failureLimit {
		return h
	}
	return rest(h, cfg, now, Reason(e.Class), e.Error())
}

const maxFailedJobs = 100

// AfterCreate returns a nodeset's health after a VM was made.
func AfterCreate(h store.Health) store.Health {
	if h.Breaker {
		return h
	}
	return store.Health{Strikes: h.Strikes, Drains: h.Drains, Stalls: h.Stalls}
}

// afterStrike returns a nodeset's health after a VM that ran but did not
// register, or not validly.
func afterStrike(h store.Health, cfg config.Daemon, now time.Time, c Cause) store.Health {
	if h.Strikes++; h.Breaker || h.Strikes < failureLimit {
		return h
	}
	h.Breaker = true
	return rest(h, cfg, now, c.Reason, c.Detail)
}

// isDrain reports whether a VM is lost to a drain that came after it had registered.
func isDrain(reason Reason) bool { return reason == DrainedBySlurm || reason == Unhealthy }

// afterDrain returns a nodeset's health after Slurm or a health check has drained a VM. A trial
// cannot show that a broken script is fixed, so until a job has gone well, each further drain
// opens the breaker again, for longer.
func afterDrain(h store.Health, cfg config.Daemon, now time.Time, c Cause) store.Health {
	if h.Breaker {
		return h
	}
	if h.Drains++; h.Drains < failureLimit {
		return h
	}
	h.Breaker, h.Rests = true, h.Drains-failureLimit
	return rest(h, cfg, now, c.Reason, c.Detail)
}

// afterGoodJob returns a nodeset's health after a VM has outlasted a job.
func afterGoodJob(h store.Health) store.Health {
	if h.Breaker && isDrain(h.Cause) {
		return store.Health{Stalls: h.Stalls}
	}
	h.Drains = 0
	return h
}

// afterRegistration returns a nodeset's health after a new VM has registered. forJob is set
// unless it is a trial, or was powered up for its own sake.
func afterRegistration(h store.Health, forJob bool) store.Health {
	if h.Breaker && (!isDrain(h.Cause) || !forJob) {
		return store.Health{Drains: h.Drains, Stalls: h.Stalls}
	}
	h.Strikes = 0
	return h
}

// AfterTrial returns a nodeset's health once its trial node is powered up. If
// that fails to register, the next trial follows a longer rest.
func AfterTrial(h store.Health, cfg config.Daemon, now time.Time, resumeTimeout time.Duration) store.Health {
	return rest(h, cfg, now.Add(min(resumeTimeout, time.Hour)), h.Cause, h.Detail)
}

func rest(h store.Health, cfg config.Daemon, from time.Time, cause Reason, detail string) store.Health {
	h.Until, h.Cause, h.Detail = from.Add(backoff(cfg, h.Rests)), cause, detail
	h.Rests, h.Failures, h.FailedJobs = h.Rests+1, 0, nil
	return h
}

// backoff doubles with each one before it.
func backoff(cfg config.Daemon, before int) time.Duration {
	length := cfg.Backoff
	for i := 0; i < before && length < cfg.MaxBackoff; i++ {
		length *= 2
	}
	return min(length, cfg.MaxBackoff)
}
