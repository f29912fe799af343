package slurmsim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const timedFormat = "%A|%T|%N|%l|%M"

// squeue knows the formats that the client asks for.
func (s *Sim) squeue(command Command, r *reply) {
	format, columns := command.Value("--format"), ""
	if slices.Contains(command.Args, "--Format="+format) {
		columns = format
	}
	if format != timedFormat && columns == "" {
		r.complain("squeue: error: the format %q is not simulated", format)
		return
	}
	jobs := s.live
	states := strings.Split(command.Value("--states"), ",")
	all := states[0] == "all"
	if all {
		jobs = s.jobs
	}
	if list := command.Value("--jobs"); list != "" {
		jobs = nil
		for id := range strings.SplitSeq(list, ",") {
			named := s.jobsNamed(id)
			if jobs = append(jobs, named...); len(named) == 0 && id == list {
				r.complain("slurm_load_jobs error: Invalid job id specified")
			}
		}
	}
	if !slices.Contains(command.Args, "--noheader") {
		r.printf("JOBID|\x1e\n")
	}
	for _, j := range jobs {
		switch {
		case !s.remembered(j), states[0] == "" && j.Ended(), states[0] != "" && !all && !slices.Contains(states, string(j.State)):
		case columns != "":
			s.printColumns(j, columns, r)
		default:
			r.printf("%d|%s|%s|%s|%s\n", j.ID, j.State, listOf(j.nodes), spellLimit(j.Spec.TimeLimit), spellTime(s.timeUsed(j)))
		}
	}
}

func (s *Sim) pendingReason(j *job) string {
	switch {
	case j.State != slurm.Pending:
		return "None"
	case j.Held:
		return "JobHeldUser"
	case !s.reached(j.Eligible):
		return "BeginTime"
	}
	return "Resources"
}

func spellStamp(t time.Time) string {
	if t.IsZero() {
		return "N/A"
	}
	return strconv.FormatInt(t.Unix(), 10)
}

func (s *Sim) timeUsed(j *job) time.Duration {
	if j.State != slurm.Running {
		return 0
	}
	return s.now.Sub(j.Started)
}

func spellLimit(limit time.Duration) string {
	if limit == 0 {
		return "UNLIMITED"
	}
	return spellTime((limit + time.Minute - 1).Truncate(time.Minute))
}

func spellTime(d time.Duration) string {
	switch minutes, seconds := int(d/time.Minute), int(d/time.Second)%60; {
	case minutes < 60:
		return fmt.Sprintf("%d:%02d", minutes, seconds)
	case minutes < 24*60:
		return fmt.Sprintf("%d:%02d:%02d", minutes/60, minutes%60, seconds)
	default:
		return fmt.Sprintf("%d-%02d:%02d:%02d", minutes/(24*60), minutes/60%24, minutes%60, seconds)
	}
}

// printColumns pads or cuts each "Name:WIDTHsuffix" to that many bytes, unless that is 0.
func (s *Sim) printColumns(j *job, columns string, r *reply) {
	for column := range strings.SplitSeq(columns, ",") {
		name, size, _ := strings.Cut(column, ":")
		suffix := strings.TrimLeft(size, "0123456789")
		value, known := s.column(j, name)
		width, err := strconv.Atoi(strings.TrimSuffix(size, suffix))
		if !known || err != nil {
			r.complain("squeue: error: Invalid job format specification: %s", name)
			return
		}
		if width > 0 {
			value = (value + strings.Repeat(" ", width))[:width]
		}
		r.printf("%s%s", value, suffix)
	}
	r.printf("\n")
}

func (s *Sim) column(j *job, name string) (value string, known bool) {
	either := func(condition bool, yes, no string) string {
		if condition {
			return yes
		}
		return no
	}
	switch name {
	case "JobID":
		return j.ID.String(), true
	case "JobArrayID":
		return j.Ref(), true
	case "HetJobID":
		return "N/A", true
	case "State":
		if j.State == slurm.Pending && j.Spec.Expedited && j.Restarts > 0 {
			return "EXPEDITING", true
		}
		return string(j.State), true
	case "NodeList":
		if j.Ended() {
			return listOf(j.held), true
		}
		return listOf(j.nodes), true
	case "Reason":
		return s.pendingReason(j), true
	case "RestartCnt":
		return strconv.Itoa(j.Restarts), true
	case "SubmitTime":
		return spellStamp(cmp.Or(j.requeuedAt, j.Submitted)), true
	case "EligibleTime":
		return spellStamp(cmp.Or(j.Eligible, j.Submitted)), true
	case "StartTime":
		return spellStamp(j.givenAt), true
	case "EndTime":
		return either(j.Ended() || j.State == slurm.JobCompleting, spellStamp(j.releasedAt), "NONE"), true
	case "tres-alloc":
		cpus := 0
		for _, n := range j.held {
			cpus += j.cpusOn(n)
		}
		return fmt.Sprintf("cpu=%d,node=%d", cmp.Or(cpus, j.Spec.CPUs*j.Spec.Nodes), j.Spec.Nodes), true
	case "tres-per-node", "tres-per-job", "tres-per-task", "tres-per-socket":
		return "N/A", true
	case "UserID":
		return strconv.Itoa(j.Spec.UID), true
	case "ReqNodes":
		return either(len(j.allowed) == j.Spec.Nodes, j.Spec.NodeList, ""), true
	case "NumNodes":
		return strconv.Itoa(j.Spec.Nodes), true
	case "NumCPUs":
		return strconv.Itoa(j.Spec.CPUs * j.Spec.Nodes), true
	case "MinCpus":
		return strconv.Itoa(j.Spec.CPUs), true
	case "MinMemory":
		return "0", true
	case "ExcNodes":
		return "", true
	case "Reservation", "Feature":
		return null, true
	case "TimeLimit":
		return spellLimit(j.Spec.TimeLimit), true
	case "Partition":
		return j.partition.Name, true
	case "Requeue":
		return either(j.Spec.NoRequeue, "0", "1"), true
	case "BatchFlag":
		return either(j.Spec.Interactive, "0", "1"), true
	case "PriorityLong":
		return either(j.Held, "0", "1"), true
	case "Admin_Comment":
		return cmp.Or(j.AdminComment, null), true
	case "UserName":
		return cmp.Or(j.Spec.User, "root"), true
	case "Account":
		return cmp.Or(j.Spec.Account, null), true
	case "OverSubscribe":
		return either(j.exclusive() || s.habits.newest, "NO", "OK"), true
	case "Exclusive":
		return either(j.exclusive(), "NODE", "NO"), s.habits.newest
	}
	return "", false
}
