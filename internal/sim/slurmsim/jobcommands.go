package slurmsim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// knownJob returns the job of that id, if Slurm remembers one.
func (s *Sim) knownJob(id string) *job {
	number, err := strconv.ParseUint(id, 10, 32)
	if j := s.job(slurm.JobID(number)); err == nil && s.remembered(j) {
		return j
	}
	return nil
}

// jobsNamed returns the jobs that an id stands for. An array's own id stands for all its
// tasks, although it is also the plain id of the last.
func (s *Sim) jobsNamed(ref string) (named []*job) {
	id, _, isTask := strings.Cut(ref, "_")
	number, _ := strconv.ParseUint(id, 10, 32) // 0 is no job
	j := s.job(slurm.JobID(number))
	if j == nil || j.Array != j.ID && !s.remembered(j) {
		return nil
	} else if j.Array != j.ID {
		return []*job{j}
	}
	for _, task := range s.jobs[j.ID-1:] {
		if task.Array == j.ID && s.remembered(task) && (!isTask || task.Ref() == ref) {
			named = append(named, task)
		}
	}
	return named
}

// eachJob visits the jobs of a list that have not ended, and complains of the others.
func (s *Sim) eachJob(list string, r *reply, visit func(*job)) {
	for ref := range strings.SplitSeq(list, ",") {
		named := s.jobsNamed(ref)
		if len(named) == 0 {
			r.complain("Invalid job id specified for job %s", ref)
		}
		for _, j := range named {
			if j.Ended() || j.State == slurm.JobCompleting && j.next != slurm.Pending {
				r.complain("Job has already finished for job %s", ref)
			} else {
				visit(j)
			}
		}
	}
}

func (s *Sim) updateJobs(command Command, r *reply) {
	s.eachJob(command.Value("jobid"), r, func(j *job) {
		if limit := command.Value("timelimit"); limit != "" {
			minutes, err := strconv.Atoi(limit)
			if j.Spec.TimeLimit = time.Duration(minutes) * time.Minute; err != nil && limit != "UNLIMITED" {
				r.complain("scontrol: error: Invalid TimeLimit value")
			}
		}
		switch start := command.Value("starttime"); {
		case command.Value("requeue") != "":
			j.Spec.NoRequeue = command.Value("requeue") == "0"
		case start == "":
			if j.AdminComment = cmp.Or(command.Value("admincomment"), j.AdminComment); slices.Contains(command.Args, "admincomment=") {
				j.AdminComment = ""
			}
			s.report(JobCommented, j)
		case j.State == slurm.Pending || j.State == slurm.JobCompleting:
			seconds, _ := strconv.Atoi(strings.TrimPrefix(start, "now+")) // 0 for "now"
			j.Eligible = s.now.Add(time.Duration(seconds) * time.Second)
		default:
			r.complain("Job is no longer pending execution for job %s", j.Ref())
		}
	})
}

func (s *Sim) holdJobs(lists []string, held bool, r *reply) {
	s.eachJob(strings.Join(lists, ","), r, func(j *job) { j.Held = held })
}

// suspendJobs is "scontrol suspend" or "scontrol resume". A suspended job gives its CPUs
// back, so its nodes show as IDLE.
func (s *Sim) suspendJobs(lists []string, suspend bool, r *reply) {
	from, to, change := slurm.Running, slurm.Suspended, -1
	if !suspend {
		from, to, change = to, from, 1
	}
	s.eachJob(strings.Join(lists, ","), r, func(j *job) {
		if j.State != from {
			r.complain("Job is not %s for job %s", strings.ToLower(string(from)), j.Ref())
			return
		}
		j.State = to
		for _, n := range j.nodes {
			n.usedCPUs += change * j.cpusOn(n)
		}
	})
}

func (s *Sim) notify(words []string, r *reply) {
	if len(words) < 2 {
		r.complain("too few arguments for keyword:notify")
		return
	}
	switch j := s.knownJob(words[0]); {
	case j == nil:
		r.complain("job notify failure: Invalid job id specified")
	case j.State == slurm.Pending:
		r.complain("job notify failure: Requested operation is presently disabled")
	case j.State != slurm.Configuring && j.State != slurm.Running:
		r.complain("job notify failure: Job/step already completing or completed")
	default:
		j.Notices = append(j.Notices, strings.Join(words[1:], " "))
	}
}
