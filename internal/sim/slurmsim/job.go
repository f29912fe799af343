package slurmsim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// The states in which a job has ended.
const (
	Completed slurm.JobState = "COMPLETED"
	Cancelled slurm.JobState = "CANCELLED"
	NodeFail  slurm.JobState = "NODE_FAIL"
)

const minJobAge = 300 * time.Second

// JobSpec is what sbatch or srun asks for.
type JobSpec struct {
	Partition string        // default: the default partition, else the first
	Nodes     int           // default: all of NodeList, else 1
	NodeList  string        // a hostlist to choose from
	CPUs      int           // on each node; default 1
	Exclusive bool          // whole nodes
	Duration  time.Duration // 0 runs until cancelled
	TimeLimit time.Duration // 0 is none; it only decides what fits before a reservation
	// Interactive is srun or salloc: the job sees notices, and dies with a node.
	Interactive bool
	NoRequeue   bool
	Expedited   bool   // it gets no hold when it is requeued
	User        string // default root
	UID         int
	Account     string
	Comment     string // the AdminComment that the site's submit filter gives it
	Tasks       int    // makes it an array of that many
}

// Cause is why a job lost its nodes.
type Cause string

// The causes. The first three are commands; those in Slurm's words are also node reasons.
const (
	CauseDown          Cause = "state=down"
	CauseDrain         Cause = "state=drain"
	CausePowerDown     Cause = "state=power_down_force"
	CauseResumeTimeout Cause = "ResumeTimeout reached"
	CauseNotResponding Cause = "Not responding"
	CauseRebooted      Cause = "Node unexpectedly rebooted"
	CauseInvalid       Cause = "invalid registration"
	CauseRemoved       Cause = "node removed"
)

// Failure is one time that a job lost its nodes.
type Failure struct {
	At           time.Time
	Cause        Cause
	Node         string
	Reason       string // the node's, at the time
	AdminComment string // the job's, at the time
	WasRunning   bool
	SlurmdAlive  bool // on that node
	ByAdmin      bool // the command came through Admin
}

// Job is a snapshot of a job.
type Job struct {
	ID           slurm.JobID
	Array        slurm.JobID // of its array, which is also the ID of the last task; or 0
	Task         int
	Spec         JobSpec
	State        slurm.JobState
	Reason       string // as squeue gives it; only Jobs sets it
	Nodes        []string
	Restarts     int
	Held         bool // until "scontrol release"
	AdminComment string
	Notices      []string // those that Slurm accepted
	Failures     []Failure
	Submitted    time.Time
	Started      time.Time // of the latest run
	Eligible     time.Time // the end of the hold after a requeue
}

// Ref is how commands name this job alone.
func (j Job) Ref() string {
	if j.Array != 0 {
		return fmt.Sprint(j.Array, "_", j.Task)
	}
	return j.ID.String()
}

// Ended reports whether the job is over for good.
func (j Job) Ended() bool { return j.State == Completed || j.State == Cancelled || j.State == NodeFail }

// JobEventKind is a step in a job's life.
type JobEventKind string

// The steps. For JobRequeued and JobKilled, the last of the job's Failures says why.
const (
	JobAllocated JobEventKind = "allocated"
	JobCommented JobEventKind = "commented"
	JobStarted   JobEventKind = "started"
	JobFinished  JobEventKind = "finished"
	JobCancelled JobEventKind = "cancelled"
	JobRequeued  JobEventKind = "requeued"
	JobKilled    JobEventKind = "killed"
)

// JobEvent is a step and the job as it was then, with the nodes it had.
type JobEvent struct {
	Kind JobEventKind
	Job  Job
}

type job struct {
	Job // Nodes is derived: see snapshot

	partition *partition
	allowed   map[string]bool // empty for any node
	nodes     []*node
	next      slurm.JobState // what follows COMPLETING
	startAt   time.Time      // the tick that will see its nodes up
	endedAt   time.Time

	// These are as squeue shows them.
	held                            []*node // in its latest run
	givenAt, releasedAt, requeuedAt time.Time
}

func (j *job) snapshot() Job {
	view := j.Job
	view.Nodes, view.Notices, view.Failures = namesOf(j.nodes), slices.Clone(j.Notices), slices.Clone(j.Failures)
	return view
}

func (j *job) waits() bool { return j.State == slurm.Configuring }

func (j *job) exclusive() bool { return j.Spec.Exclusive || j.partition.Exclusive }

func (j *job) cpusOn(n *node) int {
	if j.exclusive() {
		return n.CPUs
	}
	return j.Spec.CPUs
}

// Submit queues a job, which is considered in the next second that a controller is in charge.
func (s *Sim) Submit(spec JobSpec) (slurm.JobID, error) {
	allowed, err := nameSet(spec.NodeList)
	if err != nil {
		return 0, fmt.Errorf("submitting a job: %w", err)
	}
	spec.Nodes, spec.CPUs = cmp.Or(spec.Nodes, len(allowed), 1), cmp.Or(spec.CPUs, 1)
	s.lock()
	defer s.unlockChanged()
	i := slices.IndexFunc(s.partitions, func(p *partition) bool {
		return p.Name == spec.Partition || spec.Partition == "" && p.Default
	})
	if i < 0 && spec.Partition != "" {
		return 0, fmt.Errorf("submitting a job: no partition is named %q", spec.Partition)
	}
	j := &job{partition: s.partitions[max(i, 0)], allowed: allowed, Job: Job{
		ID: slurm.JobID(len(s.jobs) + 1), Spec: spec, State: slurm.Pending, Submitted: s.now, AdminComment: spec.Comment,
	}}
	suitable := 0
	for _, n := range j.partition.nodes {
		if j.suits(n) {
			suitable++
		}
	}
	if spec.Nodes < 0 || spec.CPUs < 0 || suitable < spec.Nodes {
		return 0, fmt.Errorf("submitting a job: partition %s cannot give %d nodes of %d CPUs", j.partition.Name, spec.Nodes, spec.CPUs)
	}
	s.jobs = append(s.jobs, j)
	if spec.Tasks > 0 {
		j.Array, j.Task = j.ID, spec.Tasks
	}
	for i := 1; i < spec.Tasks; i++ {
		task := *j
		task.ID, task.Task = j.ID+slurm.JobID(i), i
		s.jobs, s.live = append(s.jobs, &task), append(s.live, &task)
	}
	s.live = append(s.live, j)
	return j.ID, nil
}

// Cancel ends a job, if it has not ended. Nodes that are booting for it carry on.
func (s *Sim) Cancel(id slurm.JobID) {
	s.lock()
	defer s.unlockChanged()
	j := s.job(id)
	switch {
	case j == nil || j.Ended():
	case j.State != slurm.JobCompleting:
		s.release(j, Cancelled, JobCancelled)
	case j.next == slurm.Pending:
		j.next = Cancelled
		s.report(JobCancelled, j)
	}
}

// Job returns a job, however long ago it ended.
func (s *Sim) Job(id slurm.JobID) (Job, bool) {
	s.lock()
	defer s.unlock()
	if j := s.job(id); j != nil {
		return j.snapshot(), true
	}
	return Job{}, false
}

// Jobs returns every job that was submitted, in order.
func (s *Sim) Jobs() []Job {
	s.lock()
	defer s.unlock()
	views := make([]Job, len(s.jobs))
	for i, j := range s.jobs {
		views[i] = j.snapshot()
		views[i].Reason = s.pendingReason(j)
	}
	return views
}

func (s *Sim) job(id slurm.JobID) *job {
	if id == 0 || int(id) > len(s.jobs) {
		return nil
	}
	return s.jobs[id-1]
}

// remembered reports whether Slurm still knows a job, as it does for MinJobAge after its end.
func (s *Sim) remembered(j *job) bool {
	return j != nil && (!j.Ended() || s.now.Sub(j.endedAt) < minJobAge)
}

func (s *Sim) report(kind JobEventKind, j *job) {
	if s.cfg.OnJob != nil {
		s.events = append(s.events, JobEvent{Kind: kind, Job: j.snapshot()})
	}
}
