package reconcile_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/tabletop"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// calls counts those of a turn that are about nodes.
func calls(w reconcile.Work) (count int) {
	if w.Telling != nil || w.Updating != nil {
		count++
	}
	return count + len(w.Searches) + len(w.Deletes) + len(w.Relabels) + len(w.HostWork) + len(w.Orders) + len(w.Members) + len(w.Withdrawn)
}

func TestSettledClusterPlansNothing(t *testing.T) {
	c := tabletop.New(t, "max_nodes = 6\nmin_nodes = 1")
	c.Start("c-n-[0-2]")
	c.Saved()
	for range 3 {
		c.Advance(time.Minute)
		c.Show("c-n-[3-5]", tabletop.View(slurm.Idle, slurm.PoweredDown))
		c.Sync("c-n-[0-2]", tabletop.View(slurm.Idle, 0))
		if work := reconcile.Plan(c.Cluster); calls(work) > 0 || !reflect.DeepEqual(c.Unsaved(), store.NewState()) {
			t.Fatalf("it plans %+v, and saves %+v", work, c.Unsaved())
		}
	}
}

func TestWhatEachModeLetsOut(t *testing.T) {
	for _, test := range []struct {
		mode                      fleet.Mode
		orders, powerUps, actions int
	}{{fleet.Acting, 1, 1, 0}, {fleet.Watching, 1, 0, 0}, {fleet.Shadow, 0, 0, 0}, {fleet.Preview, 0, 0, 2}} {
		c := tabletop.New(t, "max_nodes = 2\nmin_nodes = 1")
		c.Hook(inbox.Resume, "c-n-1", 7)
		c.Sync("c-n-0", tabletop.View(slurm.Idle, slurm.PoweredDown))
		c.Fleet.Mode = test.mode
		work, powerUps := reconcile.Plan(c.Cluster), 0
		if work.Updating != nil {
			powerUps = len(work.Updating.Updates)
		}
		if len(work.Orders) != test.orders || powerUps != test.powerUps || len(work.Actions) != test.actions {
			t.Errorf("mode %d: %+v", test.mode, work)
		}
	}
}

func TestFailureIsToldAndFencedBeforeTheNodeIsSetDown(t *testing.T) {
	c := tabletop.New(t, "max_nodes = 1")
	waiting := tabletop.View(slurm.Allocated, slurm.PoweringUp, slurm.Job{ID: 7, State: slurm.Configuring})
	c.Refuse(c.Order("c-n-0", 7), gce.Error{Class: gce.Invalid, Message: "no such image"})
	c.Show("c-n-0", waiting)
	work := reconcile.Plan(c.Cluster)
	if work.Telling == nil || work.Updating != nil || work.Telling.Notices[0].Job != 7 {
		t.Fatalf("first it plans %+v", work)
	}
	first := work
	c.Told(work.Telling, nil)
	c.Show("c-n-0", waiting)
	if work = reconcile.Plan(c.Cluster); calls(work) > 0 {
		t.Fatalf("without a fence it plans %+v", work)
	}
	c.Show("c-n-0", waiting)
	c.Fence(first)
	if work = reconcile.Plan(c.Cluster); calls(work) > 0 {
		t.Fatalf("on a read from before the fence it plans %+v", work)
	}
	c.Show("c-n-0", waiting)
	if work = reconcile.Plan(c.Cluster); work.Updating == nil || work.Updating.Updates[0].State != slurm.SetDown {
		t.Fatalf("then it plans %+v", work)
	}
	if c.Updated(work.Updating, nil); c.Fleet.Node("c-n-0").Phase() != fleet.Off {
		t.Errorf("the node is %s", c.Fleet.Node("c-n-0").Phase())
	}
}

func TestSyncHaltsWhenMostVMsSeemToBeOrphans(t *testing.T) {
	for orphans, want := range map[string]int{"c-n-[0-19]": 20, "c-n-[0-29]": 0} {
		c, searched := tabletop.New(t, "max_nodes = 30"), 0
		c.Start("c-n-[0-29]")
		for range 2 {
			c.Advance(c.Fleet.Config.Daemon.OrphanGrace)
			c.Sync(orphans, tabletop.View(slurm.Idle, slurm.PoweredDown))
			for _, s := range reconcile.Plan(c.Cluster).Searches {
				searched += len(s.Names)
			}
		}
		if halted := len(c.Problems.Current()) == 1; searched != want || halted != (want == 0) {
			t.Errorf("%s: %d repairs have begun, want %d; problems: %+v", orphans, searched, want, c.Problems.Current())
		}
	}
}

func TestRolloutKeepsToItsBudget(t *testing.T) {
	for budget, want := range map[string]int{"1": 1, "3": 3, "'50%'": 5} {
		c := tabletop.New(t, "max_nodes = 100\nreplace.max_unavailable = "+budget)
		c.Start("c-n-[0-9]")
		if err := c.Fleet.Replace(c.Nodes("c-n-[0-9]")); err != nil {
			t.Fatal(err)
		}
		c.Sync("c-n-[0-9]", tabletop.View(slurm.Idle, 0))
		if u := reconcile.Plan(c.Cluster).Updating; u == nil || u.Updates[0].State != slurm.SetDrain || len(u.Updates[0].Nodes) != want {
			t.Errorf("%s: %+v, want %d drains", budget, u, want)
		}
	}
}

func TestVMThatMayExistIsRememberedBesideAnOlderOne(t *testing.T) {
	c := tabletop.New(t, "max_nodes = 1")
	c.Start("c-n-0")
	c.Fleet.Node("c-n-0").Unaccounted()
	c.Show("c-n-0", tabletop.View(slurm.Idle, 0))
	reconcile.Plan(c.Cluster)
	if restarted := c.With(c.Unsaved()); !restarted.Fleet.Node("c-n-0").Evidence().MayHaveVM {
		t.Error("a restart has forgotten it")
	}
}

func TestOurDrainIsOursAfterARestartAndAReboot(t *testing.T) {
	c, drained := tabletop.New(t, "max_nodes = 1"), tabletop.View(slurm.Idle, slurm.Drain)
	c.Start("c-n-0")
	drained.Reason = fleet.SlurmReason(fleet.Maintenance, "Compute Engine is to work on its host")
	c.Show("c-n-0", drained)
	c = c.With(c.Unsaved())
	if c.Show("c-n-0", tabletop.View(slurm.Idle, slurm.Drain)); c.Fleet.Node("c-n-0").AdminHolds() {
		t.Error("the registration has wiped its reason, and it is taken for an administrator's")
	}
}

func TestPartThatRunsDoesNotEndAHeterogeneousJobsStall(t *testing.T) {
	c := tabletop.New(t, "max_nodes = 2")
	first, second := slurm.Job{ID: 7, State: slurm.Running, Nodes: []string{"c-n-0"}}, slurm.Job{ID: 8, State: slurm.Configuring, Nodes: []string{"c-n-1"}}
	first.Parts, second.Parts = []slurm.Job{second}, []slurm.Job{first}
	c.Start("c-n-0")
	c.Refuse(c.Order("c-n-1", 8), gce.Error{Class: gce.Invalid})
	c.Show("c-n-1", tabletop.View(slurm.Allocated, slurm.PoweringUp, second))
	c.Told(reconcile.Plan(c.Cluster).Telling, nil)
	c.Show("c-n-0", tabletop.View(slurm.Allocated, 0, first))
	if got := c.Fleet.StalledHeterogeneous(); len(got) != 1 {
		t.Errorf("the stalled jobs are %v", got)
	}
}

// The first read after a restart of slurmctld does not count for a node whose hook has overtaken it.
func TestNewSizeCountsUntilTheNodeItselfHasBeenRead(t *testing.T) {
	c := tabletop.New(t, "max_nodes = 1")
	n, larger := c.Fleet.Node("c-n-0"), slurm.Size{CPUs: 64}
	c.Fleet.Slurm = &slurm.Settings{}
	c.Fleet.Define(map[string]*slurm.Definition{n.Name: {Size: larger}})
	c.Show(n.Name, tabletop.View(slurm.Idle, slurm.PoweredDown))
	if c.Fleet.Slurm.Files = slurm.FilesTaken; n.ComingSize() != larger {
		t.Errorf("the coming size is %+v", n.ComingSize())
	}
}
