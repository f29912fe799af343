package fleet_test

import (
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/tabletop"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const name = "c-n-0"

// nodeIn returns a node that has reached a phase in the usual way.
func nodeIn(t *testing.T, phase fleet.Phase) (tabletop.Cluster, *fleet.Node) {
	c := tabletop.New(t, "max_nodes = 2")
	n := c.Fleet.Node(name)
	switch phase {
	case fleet.Wanted:
		c.Hook(inbox.Resume, name, 7)
	case fleet.Ordered:
		c.Order(name, 7)
	case fleet.Booting:
		c.Deliver(c.Order(name, 7))
	case fleet.Up:
		c.Start(name)
	case fleet.Failing:
		c.Start(name)
		n.Fail(fleet.Cause{Reason: fleet.Vanished})
	case fleet.Leaving:
		c.Start(name)
		c.Hook(inbox.Suspend, name, 0)
	}
	if n.Phase() != phase {
		t.Fatalf("the node is %s, want %s", n.Phase(), phase)
	}
	return c, n
}

func TestEachEventInEachPhase(t *testing.T) {
	const (
		off, wanted, ordered, booting = fleet.Off, fleet.Wanted, fleet.Ordered, fleet.Booting
		up, failing, leaving          = fleet.Up, fleet.Failing, fleet.Leaving
	)
	hook := func(kind inbox.Kind, then fleet.View) func(tabletop.Cluster, *fleet.Node) {
		return func(c tabletop.Cluster, _ *fleet.Node) {
			c.Hook(kind, name, 0)
			c.Show(name, then)
		}
	}
	poweringUp, poweringDown := tabletop.View(slurm.Allocated, slurm.PoweringUp), tabletop.View(slurm.Idle, slurm.PoweringDown)
	fail := func(_ tabletop.Cluster, n *fleet.Node) { n.Fail(fleet.Cause{Reason: fleet.Timeout}) }
	for _, event := range []struct {
		name   string
		happen func(tabletop.Cluster, *fleet.Node)
		want   [7]fleet.Phase // from off, wanted, ordered, booting, up, failing and leaving
	}{
		{"resume", hook(inbox.Resume, poweringUp), [7]fleet.Phase{wanted, wanted, ordered, booting, wanted, wanted, wanted}},
		{"suspend", hook(inbox.Suspend, poweringDown), [7]fleet.Phase{leaving, leaving, leaving, leaving, leaving, leaving, leaving}},
		{"resume-fail", hook(inbox.ResumeFail, poweringDown), [7]fleet.Phase{leaving, leaving, leaving, leaving, leaving, leaving, leaving}},
		{"a suspend that Slurm did not call", hook(inbox.Suspend, poweringUp), [7]fleet.Phase{leaving, wanted, ordered, booting, leaving, leaving, leaving}},
		{"a failure", fail, [7]fleet.Phase{failing, failing, failing, failing, failing, failing, failing}},
		{"a failure that Slurm has heard", func(c tabletop.Cluster, n *fleet.Node) { fail(c, n); n.Settle() }, [7]fleet.Phase{}},
		{"a cause that has gone", func(_ tabletop.Cluster, n *fleet.Node) { n.Spare() }, [7]fleet.Phase{off, wanted, ordered, booting, up, up, leaving}},
		{"a withdrawal", func(_ tabletop.Cluster, n *fleet.Node) { n.Finish(fleet.Withdrawn, "") }, [7]fleet.Phase{off, off, off, booting, up, failing, up}},
		{"a missed resume", func(_ tabletop.Cluster, n *fleet.Node) { n.Expect() }, [7]fleet.Phase{wanted, wanted, ordered, wanted, wanted, failing, wanted}},
		{"the loss of its VM's record", func(_ tabletop.Cluster, n *fleet.Node) { n.Forget() }, [7]fleet.Phase{off, wanted, ordered, off, off, failing, leaving}},
	} {
		t.Run(event.name, func(t *testing.T) {
			for from, want := range event.want {
				c, n := nodeIn(t, fleet.Phase(from))
				if event.happen(c, n); n.Phase() != want {
					t.Errorf("from %s: %s, want %s", fleet.Phase(from), n.Phase(), want)
				}
			}
		})
	}
}

// A failure is found again if its cause stands, and an order that was never accepted is made again.
func TestPhaseAfterARestart(t *testing.T) {
	for from, want := range []fleet.Phase{fleet.Off, fleet.Wanted, fleet.Wanted, fleet.Booting, fleet.Up, fleet.Up, fleet.Leaving} {
		c, _ := nodeIn(t, fleet.Phase(from))
		if got := c.With(c.Unsaved()).Fleet.Node(name).Phase(); got != want {
			t.Errorf("from %s: %s, want %s", fleet.Phase(from), got, want)
		}
	}
}

func TestReadFromBeforeAChangeIsNotTaken(t *testing.T) {
	c, n := nodeIn(t, fleet.Up)
	read := c.Fleet.BeginRead()
	c.Hook(inbox.Suspend, name, 0)
	if n.Observe(new(tabletop.View(slurm.Idle, 0)), read) || n.Slurm() != nil {
		t.Error("it was taken")
	}
	if !n.Observe(new(tabletop.View(slurm.Idle, slurm.PoweringDown)), c.Fleet.BeginRead()) {
		t.Error("a later one was not")
	}
}

func TestEachKindOfCallHasItsOwnRetries(t *testing.T) {
	c, n := nodeIn(t, fleet.Wanted)
	for range 300 {
		n.SetBack(fleet.Search, &gce.Error{})
	}
	if wait := n.Calls().NotBefore.Sub(c.Fleet.Now); wait != fleet.LongestRetry {
		t.Errorf("the next search waits %s", wait)
	}
	n.SetBack(fleet.Create, &gce.Error{})
	if wait := n.Calls().NotBefore.Sub(c.Fleet.Now); wait != fleet.FirstRetry {
		t.Errorf("the next create waits %s", wait)
	}
}

// A hook can be taken in the same turn as a sync's answer, before any review has filed its nodes.
func TestSyncKeepsTheJobsOfAHookJustTaken(t *testing.T) {
	c, n := nodeIn(t, fleet.Wanted)
	if c.Fleet.Tidy(); c.Fleet.Job(7).Size != 1 {
		t.Errorf("a job that waits is %+v", c.Fleet.Job(7))
	}
	n.Finish(fleet.Withdrawn, "")
	if c.Fleet.Tidy(); c.Fleet.Job(7) != (fleet.Job{}) {
		t.Errorf("a job that has gone is %+v", c.Fleet.Job(7))
	}
}

func TestRestsDoubleUpToTheLongest(t *testing.T) {
	cfg, now := config.Daemon{Backoff: time.Minute, MaxBackoff: 5 * time.Minute}, time.Unix(1e9, 0)
	var health store.Health
	for _, want := range []time.Duration{1, 2, 4, 5, 5} {
		health = fleet.AfterFailedCreate(health, cfg, now, &gce.Error{Class: gce.Stockout}, 0)
		if got := health.Until.Sub(now); got != want*time.Minute {
			t.Errorf("a rest of %s, want %s", got, want*time.Minute)
		}
		now = health.Until
	}
}

func TestOnlyAResumeTakesItsEvents(t *testing.T) {
	for _, phase := range []fleet.Phase{fleet.Off, fleet.Booting, fleet.Up, fleet.Leaving} {
		_, n := nodeIn(t, phase)
		for i, event := range []func(){func() { n.Order("id") }, n.Unserved, n.MayFit, func() { n.PassOver(7) }, func() { n.Serve(fleet.VM{}, time.Time{}) }} {
			func() {
				defer func() {
					if recover() == nil || n.Phase() != phase {
						t.Errorf("a node that was %s has taken event %d", phase, i)
					}
				}()
				event()
			}()
		}
	}
}
