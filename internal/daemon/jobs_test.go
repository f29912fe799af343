package daemon

import (
	"maps"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// A hook can be taken in the same turn as a sync's answer, before any review has filed its nodes.
func TestSyncKeepsTheJobsOfAHookJustTaken(t *testing.T) {
	d := &Daemon{term: &term{nodes: map[string]*node{}, jobs: map[slurm.JobID]jobFacts{7: {zone: "z"}, 8: {}}}}
	d.node("n").Request = &store.Request{Kind: inbox.Resume, Jobs: []slurm.JobID{7}}
	d.forgetJobs()
	if want := (map[slurm.JobID]jobFacts{7: {zone: "z"}}); !maps.Equal(d.jobs, want) {
		t.Errorf("the jobs are %v, want %v", d.jobs, want)
	}
}
