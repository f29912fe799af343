package slurm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// MaxResumeNames is how many node names a resume file may expand to. Jobs share nodes, so it is
// several times the largest cluster.
const MaxResumeNames = 16 * hostlist.MaxNames

// ResumeJob is a job that waits for nodes of a resume call.
type ResumeJob struct {
	ID        JobID
	Nodes     []string // those to resume
	Allocated []string // all that it has; 22.05 does not say, so there it equals Nodes
	Partition string   // empty on 22.05
}

// ParseResumeFile reads the contents of $SLURM_RESUME_FILE, as any release writes it.
func ParseResumeFile(data []byte) ([]ResumeJob, error) {
	var file struct {
		Jobs []struct {
			ID        JobID  `json:"job_id"`
			OldNodes  string `json:"nodes"` // 22.05
			Nodes     string `json:"nodes_resume"`
			Allocated string `json:"nodes_alloc"`
			Partition string `json:"partition"`
		} `json:"jobs"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, fmt.Errorf("resume file: %w", err)
	}
	budget := MaxResumeNames
	expand := func(list string) ([]string, error) {
		if list == "" {
			return nil, nil
		}
		names, err := hostlist.Expand(list)
		if budget -= len(names); budget < 0 {
			return nil, fmt.Errorf("the jobs name more than %d nodes in all", MaxResumeNames)
		}
		return names, err
	}
	var jobs []ResumeJob
	for _, entry := range file.Jobs {
		if entry.ID == 0 {
			return nil, errors.New("resume file: a job has no job_id")
		}
		job := ResumeJob{ID: entry.ID, Partition: entry.Partition}
		list := cmp.Or(entry.Nodes, entry.OldNodes)
		var err error
		if job.Nodes, err = expand(list); err == nil {
			job.Allocated, err = expand(cmp.Or(entry.Allocated, list))
		}
		if err != nil {
			return nil, fmt.Errorf("resume file: job %d: %w", entry.ID, err)
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}
