package order

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/timelimit"
)

const (
	// limitsKeptFor lets an order use a read that was slow to come.
	limitsKeptFor = 2 * time.Minute
	// A job that a slower answer shows as waiting may be running by now.
	promptAnswer = 5 * time.Second
)

// limits are the time limits of jobs whose VMs have an end.
type limits struct {
	due    bool      // they are to be read
	began  time.Time // of the latest read
	byNode map[string][]slurm.TimedJob
	// given are the jobs that had no limit, so that we may lower it again.
	given map[slurm.JobID]bool
}

// TakeLimitsDue reports whether the jobs' time limits are to be read, which the caller then does.
func (b *Book) TakeLimitsDue() (due bool) {
	due, b.limits.due = b.limits.due, false
	return due
}

// LimitsUnread follows a read of them that has failed.
func (b *Book) LimitsUnread() { b.limits.due = true }

// limitsKnown reports whether a read has shown the jobs that the nodes were resumed for, and otherwise asks for one.
func (b *Book) limitsKnown(nodes []*fleet.Node) bool {
	l := &b.limits
	known := b.fleet.Now.Sub(l.began) <= limitsKeptFor && !slices.ContainsFunc(nodes, func(n *fleet.Node) bool { return l.began.Before(n.ResumedAt()) })
	l.due = l.due || !known
	return known
}

// longestJob returns one of the nodes' jobs that does not fit in a run, or else the one with the longest limit.
func (b *Book) longestJob(nodes []*fleet.Node, run time.Duration) (longest slurm.TimedJob) {
	for _, n := range nodes {
		for _, job := range b.limits.byNode[n.Name] {
			if !timelimit.Fits(job.Limit, run) {
				return job
			} else if job.Limit > longest.Limit {
				longest = job
			}
		}
	}
	return longest
}

// byLongestJob splits a group, so that one job's limit decides nothing for the nodes of others.
func (b *Book) byLongestJob(group placement.Group, nodes []*fleet.Node, run time.Duration) (parts []placement.Group) {
	for _, alike := range fleet.GroupBy(nodes, func(n *fleet.Node) slurm.JobID {
		if job := b.longestJob([]*fleet.Node{n}, run); !timelimit.Fits(job.Limit, run) {
			return job.ID
		}
		return 0
	}) {
		parts = append(parts, placement.Group{Nodeset: group.Nodeset, Nodes: fleet.Names(alike)})
	}
	return parts
}

// refuseJob fails a node whose VM would expire under a job. If no rung could ever serve that job, it is held.
func refuseJob(n *fleet.Node, job slurm.TimedJob, left time.Duration, hopeless bool) {
	cause := fleet.Cause{Reason: fleet.Expiring, Detail: timelimit.TooLong(job, left), Keeps: job.ID}
	if hopeless {
		cause.Hold, cause.Detail = job.ID, cause.Detail+"; it is held, so lower its time limit and then run scontrol release"
	} else if e := n.Calls().LastError; e != nil {
		cause.Detail += "; " + e.Error()
	}
	n.Refuse(cause)
}

// Limit is a time limit for a job that has none, since a node's VM has an end.
type Limit struct {
	slurm.Notice
	Node   *fleet.Node
	Detail string
}

// LimitsRead takes the jobs' time limits, and returns those that are to be given.
func (b *Book) LimitsRead(jobs []slurm.TimedJob, read fleet.Read, began time.Time) (give []Limit) {
	l, given := &b.limits, b.limits.given
	l.began, l.byNode, l.given = began, map[string][]slurm.TimedJob{}, map[slurm.JobID]bool{}
	running := map[string]bool{}
	for _, job := range jobs {
		for _, name := range job.Nodes {
			running[name] = running[name] || job.State != slurm.Configuring
		}
	}
	for _, job := range jobs {
		l.given[job.ID] = given[job.ID]
		if first := b.noteLimit(job, read); first != nil {
			give = append(give, b.fitJob(job, first, running)...)
		}
	}
	b.fleet.ReviewWaiting()
	return give
}

// noteLimit keeps a job's limit for the orders of its nodes, and returns the node whose VM ends first.
func (b *Book) noteLimit(job slurm.TimedJob, read fleet.Read) (first *fleet.Node) {
	var soonest time.Time
	for _, name := range job.Nodes {
		switch n := b.fleet.Node(name); {
		case n == nil || n.Set == nil || n.HasFailure():
		case n.Resuming():
			b.limits.byNode[name] = append(b.limits.byNode[name], job)
			if o := b.Of(n); o != nil && o.queue != nil && !timelimit.Suits(n.Set, job.Limit, o.queue.runFor) {
				o.unwanted = true // it is ordered again, for all its jobs
			}
		case !n.HasRequest() && n.UnchangedSince(read):
			if ends, _ := n.Ends(); !ends.IsZero() && (first == nil || ends.Before(soonest)) {
				first, soonest = n, ends
			}
		}
	}
	return first
}

// fitJob keeps a job from outlasting a node's VM.
func (b *Book) fitJob(job slurm.TimedJob, n *fleet.Node, running map[string]bool) []Limit {
	ends, withReservation := n.Ends()
	left, isOurs := ends.Sub(b.fleet.Now), job.Limit == slurm.Infinite || b.limits.given[job.ID]
	switch waiting := job.State == slurm.Configuring; {
	case job.Limit != slurm.Infinite && (!waiting || job.Limit+timelimit.ExpiryMargin <= left):
	case isOurs && (!waiting || left > timelimit.RunMargin):
		limit := timelimit.LimitFor(n.Set, job, left)
		detail := timelimit.Limited(limit, ends, withReservation)
		b.limits.given[job.ID] = true
		return []Limit{{slurm.Notice{Job: job.ID, Text: fleet.SlurmReason(fleet.Expiring, detail), Limit: limit}, n, detail}}
	default:
		// If even the longest-lived VMs, made for it just now, are too slow to boot, it would never start.
		longest := timelimit.LongestRun(n.Set)
		vm, _ := n.Primary()
		madeForIt := n.Set.QueuingRungs == len(n.Set.Rungs) && slices.Contains(n.Jobs(), job.ID) &&
			b.fleet.Now.Sub(n.Boot().Since) < n.Set.BootLimit && ends.Sub(vm.Created) > longest-timelimit.RunMargin
		if failed := b.nodeToFail(job, running); failed != nil {
			refuseJob(failed, job, left, madeForIt && !isOurs && !timelimit.Fits(job.Limit+n.Set.BootLimit, longest))
		}
	}
	return nil
}

// nodeToFail returns a node through which a job can be requeued without harm to one that runs, or nil.
func (b *Book) nodeToFail(job slurm.TimedJob, running map[string]bool) (found *fleet.Node) {
	if b.fleet.Now.Sub(b.limits.began) >= promptAnswer {
		return nil
	}
	for _, name := range job.Nodes {
		switch n := b.fleet.Node(name); {
		case n == nil || n.Set == nil || running[name]:
		case n.HasFailure():
			return nil // that requeues it
		case found == nil || n.Starting() && !found.Starting():
			found = n
		}
	}
	return found
}
