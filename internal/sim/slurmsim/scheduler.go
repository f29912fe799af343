package slurmsim

import (
	"cmp"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func (j *job) suits(n *node) bool {
	return n.CPUs >= j.Spec.CPUs && (len(j.allowed) == 0 || j.allowed[n.Name])
}

// available reports whether a node takes new jobs. One that is off or booting does.
func (n *node) available() bool {
	const barred = slurm.Drain | slurm.Fail | slurm.PoweringDown | slurm.InvalidReg | slurm.RebootIssued
	suspended := slices.ContainsFunc(n.jobs, func(j *job) bool { return j.State == slurm.Suspended })
	return !n.down && !n.withheld && !suspended && !n.reserved && !n.Has(barred) && len(n.completing) == 0 &&
		(n.Has(off) || !n.Has(slurm.NotResponding))
}

// schedule gives nodes to every pending job that fits, oldest first.
func (s *Sim) schedule() {
	type shape struct {
		partition *partition
		spec      JobSpec
	}
	var unfit shape // a queue is mostly runs of like jobs
	for _, j := range s.live {
		this := shape{j.partition, j.Spec}
		if j.State != slurm.Pending || j.Held || !s.reached(j.Eligible) || this == unfit {
			continue
		}
		if j.nodes = j.choose(s.now); j.nodes == nil {
			unfit = this
			continue
		}
		for _, n := range j.nodes {
			n.jobs, n.usedCPUs = append(n.jobs, j), n.usedCPUs+j.cpusOn(n)
			n.Reason = ""
			if j.partition.PowerDownOnIdle && !s.habits.oldest {
				n.set(slurm.PowerDownRequested)
			}
		}
		j.State, j.startAt, j.held, j.givenAt = slurm.Configuring, time.Time{}, slices.Clone(j.nodes), s.now
		s.report(JobAllocated, j)
		if j.booted() {
			s.start(j)
		}
		s.passBy(s.now)
	}
}

// choose prefers nodes that are up, then those that are booting.
func (j *job) choose(now time.Time) []*node {
	var chosen []*node
	for _, power := range [...]slurm.Flags{0, slurm.PoweringUp, slurm.PoweredDown} {
		for _, n := range j.partition.nodes {
			if n.Flags&off == power && n.usedCPUs+j.cpusOn(n) <= n.CPUs && n.available() && j.suits(n) && j.endsBefore(n.reservedFrom, now) {
				if chosen = append(chosen, n); len(chosen) == j.Spec.Nodes {
					return chosen
				}
			}
		}
	}
	return nil
}

func (j *job) endsBefore(t, now time.Time) bool {
	return t.IsZero() || j.Spec.TimeLimit > 0 && !now.Add(j.Spec.TimeLimit).After(t)
}

func (j *job) booted() bool {
	return !slices.ContainsFunc(j.nodes, func(n *node) bool { return n.Has(off) })
}

func (s *Sim) start(j *job) {
	j.State, j.Started, j.givenAt = slurm.Running, s.now, s.now
	s.report(JobStarted, j)
	s.passBy(s.now)
}

func (s *Sim) advanceJobs() {
	for _, j := range s.live {
		switch {
		case j.State == slurm.Configuring && j.booted():
			if j.startAt.IsZero() {
				j.startAt = s.now.Add(s.cfg.JobStartTick - time.Second).Truncate(s.cfg.JobStartTick)
			}
			if s.reached(j.startAt) {
				s.start(j)
			}
		case j.State == slurm.Running && j.Spec.Duration > 0 && s.reached(j.Started.Add(j.Spec.Duration)):
			// A job that has lost a machine hangs until Slurm finds out.
			if !slices.ContainsFunc(j.nodes, func(n *node) bool { return n.slurmd == nil }) {
				s.release(j, Completed, JobFinished)
			}
		}
	}
	s.live = slices.DeleteFunc(s.live, func(j *job) bool { return j.Ended() })
}

func (s *Sim) failJobs(n *node, cause Cause) {
	for len(n.jobs) > 0 {
		s.fail(n.jobs[0], n, cause)
	}
}

func (s *Sim) failBootingJobs(n *node, cause Cause) {
	for _, j := range slices.Clone(n.jobs) {
		if j.State == slurm.Configuring {
			s.fail(j, n, cause)
		}
	}
}

func (s *Sim) fail(j *job, n *node, cause Cause) {
	j.Failures = append(j.Failures, Failure{
		At: s.now, Cause: cause, Node: n.Name, Reason: n.Reason, AdminComment: j.AdminComment,
		WasRunning: j.State == slurm.Running || j.State == slurm.Suspended, SlurmdAlive: n.slurmd != nil, ByAdmin: s.byAdmin,
	})
	if j.Spec.Interactive || j.Spec.NoRequeue {
		s.release(j, NodeFail, JobKilled)
		return
	}
	j.Restarts++
	s.release(j, slurm.Pending, JobRequeued)
}

// release takes a job off its nodes. It is COMPLETING until each node that is up has confirmed,
// which one without a slurmd does only by going DOWN.
func (s *Sim) release(j *job, next slurm.JobState, kind JobEventKind) {
	suspended := j.State == slurm.Suspended
	j.State, j.next, j.releasedAt = slurm.JobCompleting, next, s.now
	s.report(kind, j)
	var confirming []*node
	for _, n := range j.nodes {
		n.jobs = slices.DeleteFunc(n.jobs, func(other *job) bool { return other == j })
		if !suspended {
			n.usedCPUs -= j.cpusOn(n)
		}
		if s.habits.oldest || !n.Has(off) {
			s.contact(n)
		}
		n.idleSince = s.now
		if !n.down && !n.Has(off) {
			n.completing, confirming = append(n.completing, j), append(confirming, n)
		}
	}
	j.nodes = confirming
	s.settle(j)
	s.passBy(s.now)
}

// contact is the controller sending a node a message.
func (s *Sim) contact(n *node) {
	if name := n.Name; n.Addr == name && n.Has(slurm.Cloud) && s.cfg.OnLookUp != nil && s.byDaemon {
		s.call(func() { s.cfg.OnLookUp(name) })
	}
}

func (s *Sim) confirmEnds(n *node) {
	if len(n.completing) > 0 && n.slurmd != nil && n.slurmd.EpilogFails && !n.down && !n.Has(slurm.Drain) {
		n.set(slurm.Drain)
		s.setReason(n, cmp.Or(n.Reason, "Epilog error"))
	}
	for _, j := range n.completing {
		j.nodes = slices.DeleteFunc(j.nodes, func(other *node) bool { return other == n })
		s.settle(j)
	}
	n.completing = nil
}

// settle ends COMPLETING. Only now is the hold set, over any starttime sent meanwhile.
func (s *Sim) settle(j *job) {
	if len(j.nodes) > 0 {
		return
	}
	if j.State, j.endedAt = j.next, s.now; j.State == slurm.Pending {
		j.held, j.givenAt, j.requeuedAt = nil, time.Time{}, s.now
	}
	if j.State == slurm.Pending && !j.Spec.Expedited {
		j.Eligible = s.now.Add(s.cfg.RequeueHold)
	}
}
