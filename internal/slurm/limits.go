package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// TimedJob is a job with its time limit, which may be Infinite. The limit counts
// from when the job's nodes have booted.
type TimedJob struct {
	Job
	Limit time.Duration
	Used  time.Duration // of the limit, once it runs
}

// TimedJobs returns the jobs that have begun, even if suspended or stopped, or wait for their nodes to boot.
func (c *Client) TimedJobs(ctx context.Context) ([]TimedJob, error) {
	var jobs []TimedJob
	var bad error
	err := c.read(ctx, func(line []byte) {
		job, err := parseTimedJob(string(line))
		if jobs = append(jobs, job); err != nil && bad == nil {
			bad = fmt.Errorf("squeue printed %q", excerpt(line))
		}
	}, "squeue", "--all", "--noheader", "--format=%A|%T|%N|%l|%M", "--states=CONFIGURING,RUNNING,SUSPENDED,STOPPED")
	if err = errors.Join(err, bad); err != nil {
		return nil, fmt.Errorf("reading jobs' time limits: %w", err)
	}
	return jobs, nil
}

func parseTimedJob(line string) (TimedJob, error) {
	parts := strings.Split(line, "|")
	if len(parts) != 5 {
		return TimedJob{}, ErrCutOutput
	}
	id, idErr := strconv.ParseUint(parts[0], 10, 32)
	nodes, listErr := hostlist.Expand(parts[2])
	limit, limitErr := parseLimit(parts[3])
	used, usedErr := parseLimit(parts[4])
	// Slurm counts a wait for nodes too, and then starts again. Skewed clocks give INVALID.
	if JobState(parts[1]) == Configuring || used == Infinite {
		used = 0
	}
	return TimedJob{Job{ID: JobID(id), State: JobState(parts[1]), Nodes: nodes}, limit, used}, errors.Join(idErr, listErr, limitErr, usedErr)
}

// parseLimit reads [[DAYS-]HOURS:]MINUTES:SECONDS. Slurm calls over a year INVALID.
func parseLimit(text string) (limit time.Duration, err error) {
	if slices.Contains([]string{"UNLIMITED", "NOT_SET", "INVALID", "Partition_Limit"}, text) {
		return Infinite, nil
	}
	fields := strings.Split(strings.Replace(text, "-", ":", 1), ":")
	units := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	if len(fields) < 2 || len(fields) > len(units) {
		return 0, strconv.ErrSyntax
	}
	for i, field := range fields {
		n, fieldErr := strconv.ParseUint(field, 10, 16)
		limit, err = limit+time.Duration(n)*units[len(units)-len(fields)+i], errors.Join(err, fieldErr)
	}
	return limit, err
}

func spellLimit(limit time.Duration) string {
	if limit == Infinite {
		return "UNLIMITED"
	}
	return strconv.Itoa(max(1, int(limit/time.Minute)))
}

// OpenEnded is a pending job whose owner gave it no time limit.
type OpenEnded struct {
	ID         JobID
	Partitions []string
	Limit      time.Duration // Infinite, or one that a Notice gave it
}

// OpenEndedJobs returns those that are not held.
func (c *Client) OpenEndedJobs(ctx context.Context) (jobs []OpenEnded, err error) {
	err = c.queue(ctx, []string{"TimeLimit", "Partition", "PriorityLong", "State", "Admin_Comment"}, func(id JobID, fields []string) error {
		if stateOf(fields[3]) != Pending || fields[2] == "0" {
			return nil
		}
		limit, err := parseLimit(fields[0])
		if err == nil && (limit == Infinite || limit == parseComment(fields[4]).givenLimit()) {
			jobs = append(jobs, OpenEnded{ID: id, Partitions: splitList(fields[1]), Limit: limit})
		}
		return err
	})
	return jobs, err
}

// SuspendTimeFor returns how long a node of these partitions idles before Slurm
// would suspend it, were it not in SuspendExcNodes.
func (s Settings) SuspendTimeFor(partitions []string) time.Duration {
	largest, found := s.SuspendTime, false
	for _, p := range s.Partitions {
		switch {
		case !slices.Contains(partitions, p.Name):
		case slices.Contains(s.SuspendExcParts, p.Name):
			return Infinite
		case p.SuspendTime != nil && (!found || *p.SuspendTime > largest):
			largest, found = *p.SuspendTime, true
		}
	}
	return largest
}
