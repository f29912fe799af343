package fleet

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
	// One that is back within this time has had no such hold, as with --requeue=expedite.
	haste = time.Minute
	// A stall is forgotten after stallLasts, or when a nodeset has maxStalls newer ones.
	stallLasts = 48 * time.Hour
	maxStalls  = 200
)

// Penalty is how a stalled job is kept from buying more VMs in vain.
type Penalty struct {
	Delay time.Duration // 0 leaves it to Slurm
	Hold  bool
	Text  string // for the job
}

// penaltyFor doubles the back-off with each wasted try.
func penaltyFor(s store.Stall, cfg config.Daemon) Penalty {
	cause := fmt.Sprintf("VMs have run for this job in vain %d times", s.Wasted)
	if s.Wasted >= maxWastedTries {
		return Penalty{Hold: true, Text: cause + ", so it is held until " + slurm.ReleaseRemark}
	}
	if delay := cfg.Backoff << max(s.Wasted-1, 0); s.Wasted > 0 && delay > slurmsHold {
		return Penalty{Delay: delay, Text: fmt.Sprintf("%s, so it waits %s", cause, delay)}
	}
	return Penalty{}
}

// findStall returns a job's stall, and the nodeset that it last lacked.
func (f *Fleet) findStall(job slurm.JobID) (nodeset string, stall store.Stall) {
	for name, set := range f.nodesets {
		for _, s := range set.Health.Stalls {
			if slices.Contains(s.Jobs, job) && f.Now.Sub(s.At) < stallLasts {
				return name, s
			}
		}
	}
	return "", store.Stall{}
}

// StalledHeterogeneous returns the first part of each such job. Only backfill starts them.
func (f *Fleet) StalledHeterogeneous() (jobs []slurm.JobID) {
	for _, set := range f.nodesets {
		for _, s := range set.Health.Stalls {
			if len(s.Jobs) > 1 && f.Now.Sub(s.At) < stallLasts {
				jobs = append(jobs, slices.Min(s.Jobs))
			}
		}
	}
	return Union(jobs, nil)
}

// CameStraightBack reports whether a job has had the node resumed just after its last try failed.
func (n *Node) CameStraightBack(job slurm.JobID) bool {
	_, stall := n.fleet.findStall(job)
	since := n.ResumedAt().Sub(stall.At)
	return since >= 0 && since < haste
}

func (f *Fleet) endStall(job slurm.JobID) {
	if name, _ := f.findStall(job); name != "" {
		h := f.Nodeset(name).Health
		if h.Stalls = slices.DeleteFunc(slices.Clone(h.Stalls), func(s store.Stall) bool { return slices.Contains(s.Jobs, job) }); len(h.Stalls) == 0 {
			h.Stalls = nil
		}
		f.SetHealth(name, h)
	}
}

// Stall records that a job cannot start because the node is failing, and returns its penalty.
// However many of its nodes fail, a try counts once.
func (n *Node) Stall(job slurm.Job) Penalty {
	f, failure := n.fleet, n.failure
	if !failure.Unborn || failure.Hold != 0 || n.Set == nil || job.Started() || failure.Reason == Preempted || failure.Reason == HostError {
		return Penalty{}
	}
	var ids []slurm.JobID
	size, wasted := 0, false
	for _, part := range job.Whole() {
		ids, size = append(ids, part.ID), size+len(part.Nodes)
		wasted = wasted || slices.ContainsFunc(part.Nodes, func(name string) bool { return f.nodes[name] != nil && f.nodes[name].runsOnlyFor(part.ID) })
	}
	_, stall := f.findStall(job.ID)
	isNewTry := !stall.At.After(failure.asked)
	hasty := isNewTry && failure.asked.Sub(stall.At) < haste
	if isNewTry && (wasted || size > 1) {
		stall = store.Stall{Jobs: ids, Wasted: stall.Wasted % maxWastedTries, At: f.Now} // one that was held has been released
		if wasted {
			stall.Wasted++
		}
		f.endStall(job.ID)
		h := n.health()
		h.Stalls = append(slices.Clone(h.Stalls[max(0, len(h.Stalls)+1-maxStalls):]), stall)
		f.SetHealth(n.Set.Name, h)
	}
	var penalty Penalty
	if wasted {
		penalty = penaltyFor(stall, f.Config.Daemon)
	}
	if hasty {
		penalty.Delay = max(penalty.Delay, slurmsHold)
	}
	if penalty.Text != "" && isNewTry {
		n.Warn(failure.Reason, "a job is kept from buying more VMs", penalty.Text)
	}
	return penalty
}

// runsOnlyFor reports whether the node has a VM that would go, or never have come, but for a job.
func (n *Node) runsOnlyFor(job slurm.JobID) bool {
	shared := slices.ContainsFunc(n.LastView().Jobs, func(other slurm.Job) bool { return other.ID != job && other.Started() })
	return n.Set != nil && !n.Static && !n.HasRequest() && n.HasBoot() && !shared
}
