package slurm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// Needs is what a job that has not ended depends on. Slurm ends it if any of that leaves slurm.conf.
type Needs struct {
	Job        JobRef
	ID         JobID
	State      JobState
	Held       []string // nodes
	Required   []string // nodes, as by --nodelist
	Partitions []string
	Requeues   bool // it is a batch job that can be requeued
}

// Needs returns those of every job.
func (c *Client) Needs(ctx context.Context) (all []Needs, err error) {
	columns := []string{"State", "JobArrayID", "NodeList", "ReqNodes", "BatchFlag", "Requeue", "Partition"}
	err = c.queue(ctx, columns, func(id JobID, fields []string) error {
		held, heldErr := hostlist.Expand(fields[2])
		required, _ := hostlist.Expand(orEmpty(fields[3])) // a pattern that we cannot read names none of our nodes
		all = append(all, Needs{
			Job: JobRef(fields[1]), ID: id, State: stateOf(fields[0]), Held: held, Required: required,
			Requeues: fields[4] != "0" && fields[5] != "0", Partitions: strings.Split(fields[6], ","),
		})
		return errors.Join(heldErr, JobRef(fields[1]).check())
	}, "--array")
	return all, err
}

// Requeue ends the jobs' runs, and puts them back in the queue.
func (c *Client) Requeue(ctx context.Context, jobs []JobRef) error {
	if err := c.commandJobs(ctx, jobs, func(list string) []string { return []string{"requeue", list} }); err != nil {
		return fmt.Errorf("requeueing jobs: %w", err)
	}
	return nil
}

// Cancel ends the jobs.
func (c *Client) Cancel(ctx context.Context, jobs []JobRef) error {
	for _, list := range jobLists(jobs) {
		if err := c.run(ctx, callTimeout, "scancel", append([]string{"--quiet"}, strings.Split(list, ",")...), nil, io.Discard); err != nil {
			return fmt.Errorf("cancelling jobs: %w", err)
		}
	}
	return nil
}

// SetPartitionState lasts until slurmctld next reads its files.
func (c *Client) SetPartitionState(ctx context.Context, name string, state PartitionState) error {
	if err := c.command(ctx, "update", "partitionname="+name, "state="+string(state)); err != nil {
		return fmt.Errorf("partition %s: %w", name, err)
	}
	return nil
}

// Reconfigure has slurmctld and each slurmd read their files again. Before 23.11, other nodes kill slurmctld.
func (c *Client) Reconfigure(ctx context.Context) error {
	if err := c.command(ctx, "reconfigure"); err != nil {
		return fmt.Errorf("reconfiguring: %w", err)
	}
	return nil
}
