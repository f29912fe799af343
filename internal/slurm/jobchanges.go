package slurm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// StartAfter sets how long requeued jobs wait, in place of Slurm's own two minutes. It has no
// effect on a job that is not pending: one still COMPLETING gets Slurm's delay afterwards.
func (c *Client) StartAfter(ctx context.Context, ids []JobID, delay time.Duration) error {
	start := "starttime=now"
	if delay >= time.Second {
		start += fmt.Sprint("+", int64(delay/time.Second))
	}
	if err := c.updateJobs(ctx, ids, start); err != nil {
		return fmt.Errorf("setting when jobs start: %w", err)
	}
	return nil
}

func (c *Client) updateJobs(ctx context.Context, ids []JobID, setting string) error {
	var refs []JobRef
	err := c.someJobs(ctx, ids, []string{"JobArrayID"}, func(_ JobID, fields []string) error {
		refs = append(refs, JobRef(fields[0]))
		return nil
	})
	if err != nil {
		return err
	}
	return c.commandJobs(ctx, refs, updating(setting))
}

func updating(setting string) func(list string) []string {
	return func(list string) []string { return []string{"update", "jobid=" + list, setting} }
}

// commandJobs passes over the jobs that have ended.
func (c *Client) commandJobs(ctx context.Context, refs []JobRef, args func(list string) []string) error {
	var failure error
	for _, list := range jobLists(refs) {
		if err := excuseJobState(c.command(ctx, args(list)...)); err != nil {
			if failure = err; !refused(err) {
				break
			}
		}
	}
	return failure
}

// jobLists joins jobs into arguments, and leaves out what is neither one job nor the pending tasks of an array.
func jobLists(refs []JobRef) (lists []string) {
	var words []string
	for _, ref := range refs {
		if ref.check() == nil {
			words = append(words, string(ref))
		} else if tasks, folded := ref.pendingTasks(); folded {
			lists = append(lists, tasks)
		}
	}
	slices.Sort(words)
	for batch := range slices.Chunk(slices.Compact(words), batchSize) {
		lists = append(lists, strings.Join(batch, ","))
	}
	return lists
}

// excuseJobState forgives a job for being unknown, over, or in no state to take a command.
func excuseJobState(err error) error {
	return excuse(err, unknownJob, "already finished", "already completing or completed",
		"presently disabled", "no longer pending", "Job is pending execution")
}
