package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Cause is why a node fails.
type Cause struct {
	Reason Reason
	Detail string
	// OfSlice is set if it lies with another host of the slice.
	OfSlice bool
	// Hold is a job that can never run, and must not come back by itself.
	Hold slurm.JobID
	// Keeps is set if the node is sound, and fails only to keep this job from starting.
	Keeps slurm.JobID
}

// Text is what Slurm's Reason and the job's AdminComment say.
func (c Cause) Text() string { return SlurmReason(c.Reason, c.Detail) }

// Failure is one that Slurm has yet to hear. It is found, its jobs are told, and then the node is set DOWN.
type Failure struct {
	Cause
	Jobs   []slurm.JobID // to be told, besides those on the node
	Told   []slurm.JobID
	Delays []Delay
	Held   []slurm.JobID
	// TellOnly is set when Slurm has already given the node up.
	TellOnly   bool
	JobsLostAt time.Time // when it did
	// Unborn is set when the node never came up, so that its jobs' other new VMs are of no use.
	Unborn bool
	asked  time.Time // when Slurm resumed an Unborn node
}

// Delay is how long a job waits once it is requeued, in place of Slurm's own two minutes.
type Delay struct {
	Job slurm.JobID
	For time.Duration
}

// Failure returns the node's.
func (n *Node) Failure() Failure { return valueOf(n.failure) }

// HasFailure reports whether there is one.
func (n *Node) HasFailure() bool { return n.failure != nil }

func (s set) anyFailure() bool {
	for n := range s {
		if n.failure != nil {
			return true
		}
	}
	return false
}

// AnyFailure reports whether some node has one.
func (f *Fleet) AnyFailure() bool {
	return f.failing.anyFailure() || slices.ContainsFunc(f.due, (*Node).HasFailure)
}

// Mute returns the VM that did not register, from its failure until it has gone.
func (n *Node) Mute() gce.Ref { return valueOf(n.History().mute).VM }

// Fail begins a failure. A resume stays on record until Slurm has heard of it, so a
// crash in between tries again and loses nothing.
func (n *Node) Fail(c Cause) {
	v := n.Slurm()
	booting := n.Unregistered() && (v == nil || !v.Up() || c.Reason == InvalidReg)
	f := &Failure{Cause: c, Jobs: Union(n.Jobs(), n.Request().PassedOver), Unborn: n.Resuming() || booting, asked: n.ResumedAt()}
	if n.failure = f; c.Hold != 0 {
		f.Jobs = Union(f.Jobs, []slurm.JobID{c.Hold}) // in a slice, that job may wait for another host
	}
	if booting && c.Reason == Unregistered {
		n.noted().mute = n.record.Boot
	}
	n.Warn(c.Reason, "node failed", c.Detail)
	n.noted().Failed = Failed{Concern{c.Reason, c.Detail}, n.fleet.Now}
	n.fleet.changes++
	n.Review()
	if n.record.Replacing && (f.Unborn || c.Reason == InvalidReg) && c.Reason != Paused && c.Reason != SpendingLimit && !n.definition.outgrown {
		n.haltRollout()
	}
	if f.Unborn && n.OnlySpare() {
		n.spareFailed(c)
	}
	if n.Resuming() {
		n.count(Resumes, c.Reason)
		n.record.Request.Attempt = ""
		return
	}
	n.countLoss(c)
	if (c.Reason == InvalidReg || booting && (c.Reason == Unregistered || c.Reason == Unfit || c.Reason == Stopped)) && !n.definition.outgrown && !n.strikesAgain() {
		n.fleet.SetHealth(n.Nodeset(), afterStrike(n.health(), n.fleet.Config.Daemon, n.fleet.Now, c))
	}
}

// Refuse is Fail for a cause that no read of the node has shown, so that it gets one.
func (n *Node) Refuse(c Cause) {
	n.Fail(c)
	n.touch()
}

// countLoss counts a VM once, though its failure may be dropped and found again.
func (n *Node) countLoss(c Cause) {
	if c.Reason == Unfit || c.Reason == Unhealthy {
		n.noted().Sick = Sick{n.Boot().VM, c.Reason}
	}
	if id := n.Boot().VM.ID; id != 0 && id == n.History().lostVM {
		return
	}
	n.noted().lostVM = n.Boot().VM.ID
	if n.count(Losses, c.Reason); c.Reason == Preempted {
		n.fleet.Count(Preemptions, n.Nodeset())
	}
	if isDrain(c.Reason) && !n.strikesAgain() {
		n.fleet.SetHealth(n.Nodeset(), afterDrain(n.health(), n.fleet.Config.Daemon, n.fleet.Now, c))
	}
}

// strikesAgain reports whether another host of the node's slice has already counted against its breaker.
func (n *Node) strikesAgain() bool {
	vm, _ := n.Primary()
	if !vm.MIG.Whole() {
		return false
	}
	again := n.History().struck == vm.MIG
	for _, host := range n.Hosts() {
		host.noted().struck = vm.MIG
	}
	return again
}

// GiveUp ends a resume that no job waits for, and with it the order.
func (n *Node) GiveUp() {
	n.failure = &Failure{Cause: Cause{Reason: Rollback, Detail: "no job waits for it any longer"}}
	n.Note(Withdrawn, "giving the node up", n.failure.Detail)
}

// Retract takes back what was said of a failure that Slurm is not to hear.
func (n *Node) Retract() {
	if f := n.failure; f != nil && f.Reason != Rollback {
		n.Note(Withdrawn, "the node is not failed after all", "the cause, "+string(f.Reason)+", has gone")
		n.fleet.Comment(f.Told, Resume, "its node was not failed after all")
		n.forget(func(h *History) { h.Failed, h.mute = Failed{}, nil })
	}
}

// Spare drops a failure, and keeps the VM.
func (n *Node) Spare() {
	n.Retract()
	n.failure = nil
	n.fleet.changes++
}

// Settle drops a failure that Slurm has heard, or no longer needs to.
func (n *Node) Settle() {
	f := n.failure
	n.failure = nil
	if mark(n, &n.record.Notice, nil); f == nil || f.TellOnly {
		return
	}
	if f.Reason == Rollback && n.Resuming() {
		n.count(Resumes, f.Reason)
	}
	n.endRequest()
	n.record.Boot = nil
	if v := n.Slurm(); f.Reason == Rollback && v != nil && v.Off() {
		// Slurm has the node off already, so no suspend hook will come for its VM.
		n.record.Request, n.evidence.SlurmAgreedAt = &store.Request{Kind: inbox.Suspend, At: n.fleet.Now, Missed: true}, n.fleet.Now
	}
}

// Delay has a job wait once this failure has requeued it.
func (n *Node) Delay(d Delay) { n.failure.Delays = append(n.failure.Delays, d) }

// HoldJob notes a job that is held as this failure requeues it.
func (n *Node) HoldJob(job slurm.JobID) { n.failure.Held = Union(n.failure.Held, []slurm.JobID{job}) }

// LostJobs says when each of some jobs lost a node before it could start.
type LostJobs map[slurm.JobID]time.Time

// Told notes that jobs have been told of the failure that the call to Slurm was about.
func (n *Node) Told(jobs []slurm.JobID, lost LostJobs) {
	f := cmp.Or(n.calls.failure, n.failure)
	f.Told = Union(f.Told, jobs)
	if !f.Unborn && !f.TellOnly && f.Reason != Rollback && n.failure == f && n.fleet.Mode != Shadow {
		// The failure came before these jobs were known, so their history lacks it.
		n.Warn(f.Reason, "jobs lost their node", f.Detail)
	}
	for i := 0; f.Unborn && i < len(jobs); i++ {
		lost[jobs[i]] = cmp.Or(f.JobsLostAt, n.fleet.Now)
	}
}

// RollBack gives up the other new VMs of such jobs. Slurm would leave them idle, at the user's
// cost, until SuspendTime. A node that was resumed after the loss belongs to the job's next run.
func (f *Fleet) RollBack(lost LostJobs) {
	for i := 0; len(lost) > 0 && i < len(f.roster); i++ {
		n := f.roster[i]
		isLost := func(job slurm.JobID) bool {
			at, found := lost[job]
			return found && !n.ResumedAt().After(at)
		}
		var jobs *[]slurm.JobID
		switch {
		case n.Resuming():
			jobs = &n.record.Request.Jobs
			n.record.Request.PassedOver = without(n.record.Request.PassedOver, isLost)
		case !n.HasRequest() && n.HasBoot():
			jobs = &n.record.Boot.Jobs
		}
		if jobs == nil || n.failure != nil || !slices.ContainsFunc(*jobs, isLost) {
			continue
		}
		told := without(*jobs, func(job slurm.JobID) bool { return !isLost(job) })
		*jobs = without(*jobs, isLost)
		n.failure = &Failure{Cause: Cause{Reason: Rollback, Detail: "another node of the job could not be started"}, Jobs: n.Jobs(), Told: told}
		n.save()
		n.touch()
	}
}

// StillLost reports whether a job, as Slurm has shown it on the node, has another that is failing or has failed.
func (n *Node) StillLost(job slurm.Job) bool {
	return slices.ContainsFunc(job.Whole(), func(part slurm.Job) bool {
		return slices.ContainsFunc(part.Nodes, func(name string) bool {
			other := n.fleet.nodes[name]
			return other != nil && other != n && (other.HasFailure() && other.failure.Reason != Rollback || other.Suspending() || other.view.Base == slurm.Down)
		})
	})
}
