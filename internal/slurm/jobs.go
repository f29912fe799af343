package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// JobID is a job's plain id. Each array task and each part of a heterogeneous job has its own.
type JobID uint32

func (id JobID) String() string { return strconv.FormatUint(uint64(id), 10) }

// JobState is a job's state as squeue spells it.
type JobState string

// The states that matter here. Others pass through.
const (
	Pending       JobState = "PENDING"
	Configuring   JobState = "CONFIGURING"
	Running       JobState = "RUNNING"
	JobCompleting JobState = "COMPLETING"
)

// Job is a job and the nodes it holds.
type Job struct {
	ID    JobID
	State JobState
	Nodes []string
}

// Notice is something to tell a job's owner.
type Notice struct {
	Job  JobID
	Text string
}

const unknownJob = "Invalid job id specified"

// Jobs returns the jobs that hold nodes.
func (c *Client) Jobs(ctx context.Context) ([]Job, error) {
	var jobs []Job
	err := c.queue(ctx, func(id JobID, state JobState, list string) error {
		if list == "" {
			return nil
		}
		nodes, err := hostlist.Expand(list)
		jobs = append(jobs, Job{ID: id, State: state, Nodes: nodes})
		return err
	}, "--states=CONFIGURING,RUNNING,COMPLETING,SUSPENDED,STOPPED,SIGNALING,RESIZING,STAGE_OUT")
	if err != nil {
		return nil, err
	}
	return jobs, nil
}

// JobStates returns the states of those of the jobs that Slurm still knows.
func (c *Client) JobStates(ctx context.Context, ids []JobID) (map[JobID]JobState, error) {
	states := map[JobID]JobState{}
	if ids = distinct(ids); len(ids) == 0 {
		return states, nil
	}
	// Without --array, pending tasks of one array are folded into one line.
	filter := []string{"--states=all", "--array"}
	if len(ids) <= batchSize {
		filter = append(filter, "--jobs="+joinIDs(ids))
	}
	err := c.queue(ctx, func(id JobID, state JobState, _ string) error {
		if _, wanted := slices.BinarySearch(ids, id); wanted {
			states[id] = state
		}
		return nil
	}, filter...)
	// squeue objects to an unknown job when it is the only one asked for.
	if err := excuse(err, unknownJob); err != nil {
		return nil, err
	}
	return states, nil
}

// queue reads squeue. Any unreadable line is an error, since a job left out would make its nodes look free.
func (c *Client) queue(ctx context.Context, each func(id JobID, state JobState, nodes string) error, filter ...string) error {
	var bad error
	err := c.read(ctx, func(line []byte) {
		if bad != nil {
			return
		}
		parts := strings.Split(string(line), "|")
		id, err := strconv.ParseUint(parts[0], 10, 32)
		if err != nil || len(parts) != 3 || parts[1] == "" {
			bad = fmt.Errorf("squeue printed %q", excerpt(line))
			return
		}
		bad = each(JobID(id), JobState(parts[1]), parts[2])
	}, "squeue", append([]string{"--all", "--noheader", "--format=%A|%T|%N"}, filter...)...)
	if err == nil {
		err = bad
	}
	if err != nil {
		return fmt.Errorf("reading jobs: %w", err)
	}
	return nil
}

// TellJobs puts each text in its job's AdminComment, and then on the terminal of a waiting srun or
// salloc. Jobs that have ended are passed over. Each distinct text costs a process, so share them.
func (c *Client) TellJobs(ctx context.Context, notices []Notice) error {
	var texts []string
	jobs := map[string][]JobID{}
	for _, notice := range notices {
		text := CleanText(notice.Text)
		if text == "" || notice.Job == 0 {
			continue
		}
		if jobs[text] == nil {
			texts = append(texts, text)
		}
		jobs[text] = append(jobs[text], notice.Job)
	}
	var failure error
	for _, text := range texts {
		// On scontrol's input, the quotes around a comment would become part of it.
		if err := c.updateJobs(ctx, jobs[text], "admincomment="+text); err != nil {
			if failure = fmt.Errorf("telling jobs: %w", err); !refused(err) {
				return failure
			}
		}
	}
	if err := c.notify(ctx, texts, jobs); err != nil {
		return errors.Join(failure, fmt.Errorf("telling jobs: %w", err))
	}
	return failure
}

// notify passes batch jobs over. They would not show the text, and slurmctld would forward it to
// their first node, stalling for ten seconds on a name that has no VM behind it.
func (c *Client) notify(ctx context.Context, texts []string, jobs map[string][]JobID) error {
	if len(texts) == 0 {
		return nil
	}
	interactive := map[string]bool{}
	err := c.read(ctx, func(line []byte) {
		if words := strings.Fields(string(line)); len(words) == 2 && words[1] == "0" {
			interactive[words[0]] = true
		}
	}, "squeue", "--all", "--noheader", "--states=CONFIGURING,RUNNING", "--Format=JobID:20,BatchFlag:4")
	if err != nil {
		return err
	}
	var script []string
	for _, text := range texts {
		for _, job := range jobs[text] {
			if interactive[job.String()] {
				script = append(script, "notify "+job.String()+" "+notifyText(text))
			}
		}
	}
	return excuseJobState(c.script(ctx, script))
}

// notifyText fits clean text, unquoted, on a line of scontrol's input, which takes only so many words.
func notifyText(text string) string {
	const maxWords = 100
	words := strings.Fields(strings.Map(func(r rune) rune {
		if typable(r) {
			return r
		}
		return '?'
	}, text))
	return strings.Join(words[:min(len(words), maxWords)], " ")
}

// StartNow lifts the delay that Slurm puts on requeued jobs. It has no effect on a job that is
// not pending: one still COMPLETING gets its delay afterwards.
func (c *Client) StartNow(ctx context.Context, ids []JobID) error {
	if err := c.updateJobs(ctx, ids, "starttime=now"); err != nil {
		return fmt.Errorf("releasing jobs: %w", err)
	}
	return nil
}

// HoldJobs keeps jobs pending until "scontrol release", which their owners may run. A job that
// has nodes keeps them, and is held once it is requeued. Jobs that have ended are passed over.
func (c *Client) HoldJobs(ctx context.Context, ids []JobID) error {
	if err := c.commandJobs(ctx, ids, func(list string) []string { return []string{"uhold", list} }); err != nil {
		return fmt.Errorf("holding jobs: %w", err)
	}
	return nil
}

func (c *Client) updateJobs(ctx context.Context, ids []JobID, setting string) error {
	return c.commandJobs(ctx, ids, func(list string) []string { return []string{"update", "jobid=" + list, setting} })
}

func (c *Client) commandJobs(ctx context.Context, ids []JobID, args func(list string) []string) error {
	var failure error
	for batch := range slices.Chunk(distinct(ids), batchSize) {
		if err := excuseJobState(c.command(ctx, args(joinIDs(batch))...)); err != nil {
			if failure = err; !refused(err) {
				break
			}
		}
	}
	return failure
}

// excuseJobState forgives a job for being unknown, over, or in no state to take a command.
func excuseJobState(err error) error {
	return excuse(err, unknownJob, "already finished", "already completing or completed",
		"presently disabled", "no longer pending", "Job is pending execution")
}

// distinct sorts a copy of ids, without 0, which is no job.
func distinct(ids []JobID) []JobID {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(ids))), func(id JobID) bool { return id == 0 })
}

func joinIDs(ids []JobID) string {
	words := make([]string, len(ids))
	for i, id := range ids {
		words[i] = id.String()
	}
	return strings.Join(words, ",")
}
