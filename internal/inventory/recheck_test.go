package inventory

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// everyTenthWorks is a Slurm without jobs, in which n-0, n-10 and so on are allocated.
type everyTenthWorks struct{ nodes, reads int }

func (s *everyTenthWorks) Run(_ context.Context, program string, _ []string, _ io.Reader, stdout io.Writer) error {
	var text strings.Builder
	if program == "squeue" {
		text.WriteString("JOBID|\n")
	} else {
		s.reads++
		for i := range s.nodes {
			state := "IDLE"
			if i%10 == 0 {
				state = "ALLOCATED"
			}
			fmt.Fprintf(&text, "NodeName=n-%d CPUTot=2 State=%s+CLOUD BootTime=None SlurmdStartTime=None\n", i, state)
		}
	}
	_, err := io.WriteString(stdout, text.String())
	return err
}

func TestEachDeleteOfALargeBatchIsJudgedOnAFreshReadOfFewNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes, perSecond = 50000, 3000
		cluster, judged := &everyTenthWorks{nodes: nodes}, 0
		recheck, preconditions := NewRecheck(slurm.New(cluster)), make([]gce.Precondition, nodes)
		for i := range preconditions {
			preconditions[i] = recheck.Precondition(fmt.Sprint("n-", i), func(now *fleet.View) error {
				if judged++; now.Busy() {
					return errors.New("it has got a job")
				}
				return nil
			})
		}
		send := func(i int) {
			if err := preconditions[i](t.Context()); (err != nil) != (i%10 == 0) {
				t.Fatalf("the delete of n-%d: %v", i, err)
			}
		}
		time.Sleep(readLastsFor + time.Second)
		for i := range nodes {
			send(i)
			time.Sleep(time.Second / perSecond)
		}
		if judged > 2*nodes || cluster.reads > 1+nodes/perSecond/3 {
			t.Errorf("%d reads have judged %d nodes", cluster.reads, judged)
		}

		// A call can be sent again long after its turn.
		before := cluster.reads
		for _, i := range []int{0, 20000, 49990, 10} {
			send(i)
		}
		if cluster.reads != before+1 {
			t.Errorf("late calls took %d reads", cluster.reads-before)
		}
	})
}

func TestADeleteFarAheadOfItsTurnIsJudgedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes = nodesAhead + 1
		recheck, preconditions := NewRecheck(slurm.New(&everyTenthWorks{nodes: nodes})), make([]gce.Precondition, nodes)
		objection := errors.New("no")
		for i := range preconditions {
			preconditions[i] = recheck.Precondition(fmt.Sprint("n-", i), func(*fleet.View) error { return objection })
		}
		time.Sleep(readLastsFor + time.Second)
		for _, i := range []int{0, nodes - 1} {
			if err := preconditions[i](t.Context()); !errors.Is(err, objection) {
				t.Errorf("the delete of n-%d: %v", i, err)
			}
		}
	})
}
