package slurm

import (
	"bytes"
	"cmp"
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
	Suspended     JobState = "SUSPENDED"
	JobCompleting JobState = "COMPLETING"
)

// stateOf reads squeue's word. From 25.11 a job that was requeued with no hold has one of its own while
// it waits, which no filter may name, since older releases refuse it.
func stateOf(word string) JobState {
	if word == "EXPEDITING" {
		return Pending
	}
	return JobState(word)
}

// JobRef is how scontrol names one job alone, as in 7, 7_2 or 7+1. A plain id will not do:
// an array's last task has the array's, which stands for all its tasks.
type JobRef string

func (r JobRef) String() string { return string(r) }

// Job is a job and the nodes it holds.
type Job struct {
	ID    JobID
	Since Stamp  // when it was given its nodes, while it is CONFIGURING
	Ref   JobRef // only if it is not the ID
	State JobState
	Nodes []string
	// Parts are the other parts of a heterogeneous job, which fail with this one.
	Parts []Job
	// Unrequeueable names a batch job with --no-requeue, which a node's failure would end.
	Unrequeueable JobRef
}

// Name returns the job as squeue prints it.
func (j Job) Name() JobRef { return cmp.Or(j.Ref, JobRef(j.ID.String())) }

// Started reports whether the job has begun, and not ended. It may be suspended.
func (j Job) Started() bool { return j.State != Configuring && j.State != JobCompleting }

// Whole returns the job with its other parts.
func (j Job) Whole() []Job { return append([]Job{j}, j.Parts...) }

const unknownJob = "Invalid job id specified"

// Jobs returns the jobs that hold nodes.
func (c *Client) Jobs(ctx context.Context) ([]Job, error) {
	var jobs []Job
	parts := map[string][]int{}
	err := c.queue(ctx, []string{"State", "NodeList", "JobArrayID", "HetJobID", "BatchFlag", "Requeue", "StartTime", "Admin_Comment"}, func(id JobID, fields []string) (err error) {
		state, list, ref, leader, batch, requeue := fields[0], fields[1], fields[2], fields[3], fields[4], fields[5]
		if list == "" {
			return nil
		}
		job := Job{ID: id, State: JobState(state)}
		if since, err := parseTime([]byte(fields[6])); err == nil && job.State == Configuring {
			job.Since = StampOf(since)
		}
		if strings.ContainsAny(ref, "_+") {
			job.Ref = JobRef(ref)
		}
		// One whose flag we have lifted may get it back at any moment.
		if batch != "0" && (requeue == "0" || strings.Contains(parseComment(fields[7]).ours, waitsRemark)) {
			job.Unrequeueable = JobRef(ref)
		}
		if leader != "N/A" {
			parts[leader] = append(parts[leader], len(jobs))
		}
		job.Nodes, err = hostlist.Expand(list)
		jobs = append(jobs, job)
		return errors.Join(err, JobRef(ref).check())
	}, "--states=CONFIGURING,RUNNING,COMPLETING,SUSPENDED,STOPPED,SIGNALING,RESIZING,STAGE_OUT")
	if err != nil {
		return nil, err
	}
	for _, indexes := range parts {
		var whole []Job
		for _, i := range indexes {
			whole = append(whole, jobs[i])
		}
		for k, i := range indexes {
			jobs[i].Parts = slices.Concat(whole[:k], whole[k+1:])
		}
	}
	return jobs, nil
}

func (r JobRef) check() error {
	if r == "" || strings.Trim(string(r), "0123456789_+") != "" {
		return fmt.Errorf("%q names no single job", excerpt([]byte(r)))
	}
	return nil
}

// JobStates returns the states of those of the jobs that Slurm still knows.
func (c *Client) JobStates(ctx context.Context, ids []JobID) (map[JobID]JobState, error) {
	states := map[JobID]JobState{}
	err := c.someJobs(ctx, ids, []string{"State"}, func(id JobID, fields []string) error {
		states[id] = stateOf(fields[0])
		return nil
	})
	if err != nil {
		return nil, err
	}
	return states, nil
}

// someJobs is queue for those of the jobs that Slurm still knows.
func (c *Client) someJobs(ctx context.Context, ids []JobID, columns []string, each func(JobID, []string) error) error {
	if ids = distinct(ids); len(ids) == 0 {
		return nil
	}
	// Without --array, pending tasks of one array are folded into one line.
	filter := []string{"--states=all", "--array"}
	if len(ids) <= batchSize {
		filter = append(filter, "--jobs="+joinIDs(ids))
	}
	err := c.queue(ctx, columns, func(id JobID, fields []string) error {
		if _, wanted := slices.BinarySearch(ids, id); !wanted {
			return nil
		}
		return each(id, fields)
	}, filter...)
	// squeue objects to an unknown job when it is the only one asked for.
	return excuse(err, unknownJob)
}

// recordEnd closes each job's record, since a comment may hold newlines.
const recordEnd = "\x1e"

// queue reads some of squeue's columns, of which only the last may hold free text. Any unreadable
// record is an error, since a job left out would make its nodes look free. So is an answer without
// its heading, which is all that tells an empty queue from a command that has printed nothing.
func (c *Client) queue(ctx context.Context, columns []string, each func(id JobID, fields []string) error, filter ...string) error {
	var bad error
	var record []byte
	headed := false
	format := "--Format=JobID:0|," + strings.Join(columns, ":0|,") + ":0" + recordEnd
	err := c.read(ctx, func(line []byte) {
		if bad != nil {
			return
		} else if !headed && bytes.HasPrefix(line, []byte("JOBID|")) {
			headed = true
			return
		}
		record = append(record, line...)
		text, whole := bytes.CutSuffix(record, []byte(recordEnd))
		if !whole && len(text) < maxLine {
			record = append(record, '\n')
			return
		}
		fields := strings.SplitN(string(text), "|", len(columns)+1)
		id, err := strconv.ParseUint(fields[0], 10, 32)
		if record = nil; err != nil || !whole || len(fields) <= len(columns) || fields[1] == "" {
			bad = fmt.Errorf("squeue printed %q", excerpt(text))
			return
		}
		bad = each(JobID(id), fields[1:])
	}, "squeue", append([]string{"--all", format}, filter...)...)
	if err == nil && bad == nil && (len(record) > 0 || !headed) {
		bad = ErrCutOutput
	}
	if err = cmp.Or(err, bad); err != nil {
		return fmt.Errorf("reading jobs: %w", err)
	}
	return nil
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
