package reconcile

import (
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestVerdictAboutOneJobLapsesWithItsWait(t *testing.T) {
	waiting := slurm.Job{ID: 7, State: slurm.Configuring}
	for name, c := range map[string]struct {
		jobs []slurm.Job
		age  time.Duration
		want Verb
	}{
		"it still waits":         {[]slurm.Job{waiting}, 0, Update},
		"the answer is late":     {[]slurm.Job{waiting}, time.Minute, AskSlurm},
		"it has started":         {[]slurm.Job{{ID: 7, State: slurm.Running}}, 0, Spare},
		"it has gone":            {[]slurm.Job{{ID: 8, State: slurm.Configuring}}, 0, Spare},
		"another runs beside it": {[]slurm.Job{waiting, {ID: 8, State: slurm.Running}}, 0, Spare},
	} {
		n := &Node{
			Failure: &Failure{Reason: Expiring, Keeps: 7, Told: []slurm.JobID{7}},
			Slurm:   &View{Known: true, Age: c.age, JobsRead: true, Jobs: c.jobs, Node: slurm.Node{Base: slurm.Allocated, Addr: "127.0.0.9"}},
		}
		if got := Decide(&World{Now: time.Unix(1e9, 0)}, n).Verb; got != c.want {
			t.Errorf("%s: verb %d, want %d", name, got, c.want)
		}
	}
}
