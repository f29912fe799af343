package slurm

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// JobName is a job as a person names it, after squeue: 7, 7_2, 7_[3-9%2] or 7+1, each perhaps with a step, as in 7.0.
type JobName struct {
	ID    JobID  // of the job, the array or the first part
	tasks string // as in 2, or 3-9:2,11
	part  string
}

// ParseJobName reports whether the text is one. Of a list of tasks that squeue has cut short, it takes the whole array.
func ParseJobName(text string) (JobName, bool) {
	const digits = "0123456789"
	only := func(text, allowed string) bool { return text != "" && strings.Trim(text, allowed) == "" }
	rest := strings.TrimLeft(text, digits)
	id, err := strconv.ParseUint(text[:len(text)-len(rest)], 10, 32)
	name := JobName{ID: JobID(id)}
	if rest, _, _ = strings.Cut(rest, "."); err != nil || id == 0 {
		return name, false
	}
	switch {
	case rest == "", rest == "_*":
	case rest[0] == '+' && only(rest[1:], digits) && len(rest) <= len("+999"):
		name.part = rest[1:]
	case rest[0] == '_' && only(rest[1:], digits):
		name.tasks = rest[1:]
	case strings.HasPrefix(rest, "_["):
		if tasks, _, _ := strings.Cut(strings.TrimSuffix(rest[2:], "]"), "%"); strings.HasSuffix(rest, "]") && only(tasks, digits+",:-") {
			name.tasks = tasks
		}
	default:
		return name, false
	}
	return name, true
}

// Ref returns the name without its step.
func (n JobName) Ref() JobRef {
	switch {
	case n.part != "":
		return JobRef(n.ID.String() + "+" + n.part)
	case strings.ContainsAny(n.tasks, ",-"):
		return JobRef(n.ID.String() + "_[" + n.tasks + "]")
	case n.tasks != "":
		return JobRef(n.ID.String() + "_" + n.tasks)
	}
	return JobRef(n.ID.String())
}

// PlainID returns the id that the name consists of, or 0 for a task or a part, whose id only Slurm can give.
func (n JobName) PlainID() JobID {
	if n.tasks != "" || n.part != "" {
		return 0
	}
	return n.ID
}

// Names reports whether a job, as squeue has printed it, is among what the name stands for.
func (n JobName) Names(id JobID, ref JobRef) bool {
	line, _ := ParseJobName(string(ref))
	switch {
	case n.part != "":
		return line.ID == n.ID && line.part == n.part
	case n.tasks == "":
		return line.ID == n.ID || id == n.ID
	}
	return line.ID == n.ID && slices.ContainsFunc(taskRanges(n.tasks), func(wanted taskRange) bool {
		return slices.ContainsFunc(taskRanges(line.tasks), wanted.meets)
	})
}

type taskRange struct{ first, last, step int }

func taskRanges(tasks string) (ranges []taskRange) {
	for item := range strings.FieldsFuncSeq(tasks, func(r rune) bool { return r == ',' }) {
		span, every, _ := strings.Cut(item, ":")
		from, until, _ := strings.Cut(span, "-")
		first, _ := strconv.Atoi(from) // what is left out is 0
		last, _ := strconv.Atoi(until)
		step, _ := strconv.Atoi(every)
		ranges = append(ranges, taskRange{first, max(first, last), max(1, step)})
	}
	return ranges
}

// meets is exact if one of the two is a single task, and otherwise asks only that they overlap.
func (r taskRange) meets(other taskRange) bool {
	if r.first > other.last || other.first > r.last {
		return false
	}
	return r.first != r.last && other.first != other.last || (r.first-other.first)%max(r.step, other.step) == 0
}

// JobFacts is what Slurm says of a job, a task or a part, or of an array's tasks that have yet to begin.
type JobFacts struct {
	ID       JobID
	Ref      JobRef
	Count    int // of the tasks that the line stands for, or 1
	State    JobState
	Reason   string
	Nodes    []string
	Restarts int
	Held     bool
	Eligible time.Time
	Waiter   Waiter // if it is pending
}

// Ended reports whether the job is over for good.
func (j JobFacts) Ended() bool {
	return !j.State.holdsNodes() && !slices.Contains([]JobState{Pending, JobCompleting, "STAGE_OUT", "SPECIAL_EXIT", "RESV_DEL_HOLD"}, j.State) && !strings.HasPrefix(string(j.State), "REQUEUE")
}

// Lookup returns what a name stands for, or nothing if Slurm does not know it.
func (c *Client) Lookup(ctx context.Context, name JobName) (jobs []JobFacts, err error) {
	only, pending := "--jobs="+name.ID.String(), false
	err = c.queue(ctx, []string{"JobArrayID", "State", "NodeList", "RestartCnt", "PriorityLong", "EligibleTime", "Reason"}, func(id JobID, fields []string) (err error) {
		job := JobFacts{ID: id, Ref: JobRef(fields[0]), Count: 1, State: stateOf(fields[1]), Held: fields[4] == "0", Reason: CleanText(fields[6])}
		if !name.Names(id, job.Ref) {
			return nil
		}
		if line, _ := ParseJobName(fields[0]); name.tasks != "" && name.Ref().check() == nil {
			job.Ref = name.Ref() // and not all the pending tasks that it is among
		} else if line.tasks != "" {
			job.Count = 0
			for _, r := range taskRanges(line.tasks) {
				job.Count += (r.last-r.first)/r.step + 1
			}
		}
		// These two are only shown.
		job.Restarts, _ = strconv.Atoi(fields[3])
		job.Eligible, _ = parseTime([]byte(fields[5]))
		job.Nodes, err = hostlist.Expand(fields[2])
		jobs, pending = append(jobs, job), pending || job.State == Pending
		return err
	}, "--states=all", only)
	if err = excuse(err, unknownJob); err != nil || !pending {
		return jobs, err
	}
	waiters, _, err := c.pending(ctx, only)
	byJob := map[JobID]Waiter{}
	for _, w := range waiters {
		for _, need := range w.Needs {
			byJob[need.Job] = w
		}
	}
	for i := range jobs {
		jobs[i].Waiter = byJob[jobs[i].ID]
	}
	return jobs, excuse(err, unknownJob)
}

// LacksNodes reports whether the job is pending only for want of nodes.
func (j JobFacts) LacksNodes() bool { return j.State == Pending && !j.Held && lacksNodes(j.Reason) }
