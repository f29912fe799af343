package reconcile

import (
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	// A job is held once VMs have run for it in vain this many times: with the default
	// back-off, after some nine hours.
	maxWastedTries = 10
	// Slurm holds a requeued job for this long by itself.
	slurmsHold = 121 * time.Second
	// A stall is forgotten after stallLasts, or when a nodeset has maxStalls newer ones.
	stallLasts = 48 * time.Hour
	maxStalls  = 200
)

// FindStall returns a job's stall, and the nodeset that it last lacked.
func FindStall(health map[string]store.Health, job slurm.JobID, now time.Time) (nodeset string, stall store.Stall) {
	for name, h := range health {
		for _, s := range h.Stalls {
			if slices.Contains(s.Jobs, job) && now.Sub(s.At) < stallLasts {
				return name, s
			}
		}
	}
	return "", store.Stall{}
}

// NextStall returns what a job's stall becomes when a node that was resumed at some time has
// failed to come up. However many of its nodes fail, a try counts once.
func NextStall(before store.Stall, jobs []slurm.JobID, wasted bool, asked, now time.Time) (_ store.Stall, isNewTry bool) {
	if before.At.After(asked) {
		return before, false
	}
	if before.Wasted >= maxWastedTries {
		before.Wasted = 0 // somebody has released it
	}
	if wasted {
		before.Wasted++
	}
	return store.Stall{Jobs: jobs, Wasted: before.Wasted, At: now}, true
}

// WithStall returns a nodeset's health with a stall added.
func WithStall(h store.Health, s store.Stall) store.Health {
	h.Stalls = append(slices.Clone(h.Stalls[max(0, len(h.Stalls)+1-maxStalls):]), s)
	return h
}

// WithoutStall returns a nodeset's health without a job's stall.
func WithoutStall(h store.Health, job slurm.JobID) store.Health {
	h.Stalls = slices.DeleteFunc(slices.Clone(h.Stalls), func(s store.Stall) bool { return slices.Contains(s.Jobs, job) })
	if len(h.Stalls) == 0 {
		h.Stalls = nil
	}
	return h
}

// Penalty is how a stalled job is kept from buying more VMs in vain.
type Penalty struct {
	Delay time.Duration // 0 leaves it to Slurm
	Hold  bool
	Text  string // for the job
}

// PenaltyFor doubles the back-off with each wasted try.
func PenaltyFor(s store.Stall, cfg config.Daemon) Penalty {
	cause := fmt.Sprintf("VMs have run for this job in vain %d times", s.Wasted)
	if s.Wasted >= maxWastedTries {
		return Penalty{Hold: true, Text: cause + ", so it is held until " + slurm.ReleaseRemark}
	}
	if delay := cfg.Backoff << max(s.Wasted-1, 0); s.Wasted > 0 && delay > slurmsHold {
		return Penalty{Delay: delay, Text: fmt.Sprintf("%s, so it waits %s", cause, delay)}
	}
	return Penalty{}
}
