package apply

import (
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

func TestAJobIsAwaitedUntilItLeavesItsNodes(t *testing.T) {
	runs, waits := []slurm.Needs{{Job: "7", Held: []string{"n-0"}}}, []slurm.Needs{{Job: "7"}}
	for name, c := range map[string]struct {
		before, now []slurm.Needs
		remains     bool
	}{
		"it still runs":                        {runs, runs, true},
		"it has ended":                         {runs, nil, false},
		"it is requeued before the first poll": {runs, waits, false},
		"it still waits":                       {waits, waits, true},
		"it has started":                       {waits, runs, true},
	} {
		s := &state{input: slurmconf.Input{Live: &slurmconf.Live{Jobs: c.before}}}
		if got := s.awaited([]slurm.JobRef{"7"}).remain(c.now); got != c.remains {
			t.Errorf("%s: it remains: %t", name, got)
		}
	}
}
