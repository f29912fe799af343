package reconcile

import (
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestVerdictAboutOneJobLapsesWithItsWait(t *testing.T) {
	for name, c := range map[string]struct {
		job  slurm.Job
		want Verb
	}{
		"it still waits":       {slurm.Job{ID: 7, State: slurm.Configuring}, Tell},
		"it has started":       {slurm.Job{ID: 7, State: slurm.Running}, Spare},
		"another has the node": {slurm.Job{ID: 8, State: slurm.Running}, Spare},
	} {
		n := &Node{
			Failure: &Failure{Reason: Expiring, Keeps: 7},
			Slurm:   &View{Known: true, JobsRead: true, Jobs: []slurm.Job{c.job}, Node: slurm.Node{Base: slurm.Allocated}},
		}
		if got := Decide(&World{Now: time.Unix(1e9, 0)}, n).Verb; got != c.want {
			t.Errorf("%s: verb %d, want %d", name, got, c.want)
		}
	}
}
