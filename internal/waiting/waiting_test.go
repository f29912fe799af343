package waiting_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/tabletop"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const job slurm.JobID = 7

// cluster has ten nodes, of which the first few are up and idle.
func cluster(t *testing.T, up int) tabletop.Cluster {
	t.Helper()
	c := tabletop.New(t, "max_nodes = 10")
	c.Fleet.Slurm.Partitions = []slurm.Partition{{Name: "n", Nodes: "c-n-[0-9]"}}
	c.Show("c-n-[0-9]", tabletop.View(slurm.Idle, slurm.PoweredDown))
	if up > 0 {
		c.Start(fmt.Sprintf("c-n-[0-%d]", up-1))
	}
	return c
}

func backOff(c tabletop.Cluster) {
	c.Fleet.SetHealth("n", store.Health{Until: c.Fleet.Now.Add(time.Minute), Cause: fleet.Preempted})
}

func breaker(c tabletop.Cluster) {
	c.Fleet.SetHealth("n", store.Health{Until: c.Fleet.Now.Add(time.Minute), Cause: fleet.Preempted, Breaker: true})
}

func pause(c tabletop.Cluster) { c.Fleet.Pause("n", true) }

// comment is what a job with one need is told.
func comment(c tabletop.Cluster, need slurm.Need) string {
	c.Upkeep.Blocks()
	if need.Job, need.Limit = job, time.Hour; need.Partitions == nil {
		need.Partitions = []string{"n"}
	}
	return c.Waiting.Read([]slurm.Waiter{{ID: job, Needs: []slurm.Need{need}}}, nil).Texts[job]
}

func TestWhatAJobIsTold(t *testing.T) {
	for name, tc := range map[string]struct {
		cause func(tabletop.Cluster)
		need  slurm.Need // two nodes are up
		want  string
	}{
		"nothing is in the way":       {func(tabletop.Cluster) {}, slurm.Need{Nodes: 3}, ""},
		"a back-off":                  {backOff, slurm.Need{Nodes: 3}, "nodeset n is in back-off until"},
		"an open breaker":             {breaker, slurm.Need{Nodes: 3}, "nodeset n takes no jobs until a test node"},
		"a pause":                     {pause, slurm.Need{Nodes: 1}, "paused: an administrator has paused nodeset n"},
		"it names a node that is off": {backOff, slurm.Need{Nodes: 1, Required: []string{"c-n-9"}}, "nodeset n is in back-off"},
		"it names a node that is up":  {backOff, slurm.Need{Nodes: 1, Required: []string{"c-n-0"}}, ""},
		"it excludes those that are":  {backOff, slurm.Need{Nodes: 1, Excluded: []string{"c-n-0", "c-n-1"}}, "nodeset n is in back-off"},
		"another partition":           {pause, slurm.Need{Nodes: 1, Partitions: []string{"own"}}, ""},
		"a feature that it lacks":     {pause, slurm.Need{Nodes: 1, Features: []string{"gpu"}}, ""},
		"a reservation of the site's": {pause, slurm.Need{Nodes: 1, Reservation: "elsewhere"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := cluster(t, 2)
			tc.cause(c)
			if got := comment(c, tc.need); !strings.HasPrefix(got, tc.want) || (got == "") != (tc.want == "") {
				t.Errorf("told %q, want %q", got, tc.want)
			}
		})
	}
}

func TestBackOffIsBlamedOnlyWhileItLastsAndTheNodesThatAreUpAreTooFew(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		up, need, ended := random.IntN(10), 1+random.IntN(10), random.IntN(3) == 0
		c := cluster(t, up)
		if backOff(c); ended {
			c.Advance(time.Minute)
		}
		if got := comment(c, slurm.Need{Nodes: need}); (got != "") != (need > up && !ended) {
			t.Errorf("seed %d: with %d up, %d needed and the back-off ended: %t, told %q", seed, up, need, ended, got)
		}
	}
}

func TestCommentsAreLeftAloneOnceNoneSpeaksOfAWait(t *testing.T) {
	c := cluster(t, 0)
	if c.Waiting.Read(nil, nil) == nil {
		t.Error("those of an earlier term are not cleared")
	}
	if c.Waiting.Told(false); c.Waiting.Read(nil, nil) != nil {
		t.Error("they are cleared again")
	}
}

func TestNodeWhoseVMOnlyAwaitsItsDeleteIsNotSaidToHaveJobs(t *testing.T) {
	c, down := cluster(t, 1), tabletop.View(slurm.Down, slurm.PoweredDown)
	down.Reason = fleet.SlurmReason(fleet.Held, "its VM was held")
	c.Show("c-n-0", down)
	if got := comment(c, slurm.Need{Nodes: 1, Required: []string{"c-n-0"}}); !strings.HasSuffix(got, "until its last VM has been deleted") {
		t.Errorf("told %q", got)
	}
}
