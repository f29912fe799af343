package order_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/order"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/tabletop"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const threeRungs = `max_nodes = 3
provisioning = "spot"
fallback = [{ provisioning = "standard" }, { machine_type = "n2-standard-4", zones = ["us-central1-b"] }]
`

// anyError draws one that sending the same call again cannot cure.
func anyError(t *rapid.T, zones []string) gce.Error {
	classes := []gce.Class{gce.Stockout, gce.Stockout, gce.Stockout, gce.Quota, gce.Reservation, gce.IPExhausted, gce.Invalid, gce.NotFound, gce.Denied, gce.Internal, gce.Unknown}
	e := gce.Error{Class: rapid.SampledFrom(classes).Draw(t, "class")}
	e.Zones = slices.DeleteFunc(slices.Clone(zones), func(string) bool { return rapid.Bool().Draw(t, "unnamed") })
	return e
}

// next returns the orders of the first turn in which there are any.
func next(c tabletop.Cluster, nodes string) []order.Call {
	c.Advance(fleet.LongestRetry)
	c.Show(nodes, tabletop.View(slurm.Allocated, slurm.PoweringUp))
	return reconcile.Plan(c.Cluster).Orders
}

func TestEveryLadderEnds(t *testing.T) {
	// A call for each zone and each rung, and the tries that Google's own faults are given.
	const most = 3 + 3 + 1 + 3 + 4
	empty, longest := tabletop.New(t, threeRungs), 0
	descents := rapid.Custom(func(t *rapid.T) (calls int) {
		c, nodes := empty.With(store.NewState()), fmt.Sprintf("c-n-[0-%d]", rapid.IntRange(0, 2).Draw(t, "last"))
		open := []order.Call{c.Order(nodes, slurm.JobID(rapid.IntRange(0, 1).Draw(t, "job")))}
		for ; len(open) > 0 && calls <= most; calls++ {
			for _, call := range open {
				c.Refuse(call, anyError(t, call.Zones))
			}
			open = next(c, nodes)
		}
		if slices.ContainsFunc(c.Nodes(nodes), (*fleet.Node).Starting) {
			return most + 1
		}
		return calls
	})
	for seed := range 3000 {
		if longest = max(longest, descents.Example(seed)); longest > most {
			t.Fatalf("seed %d: the nodes are neither served nor failed", seed)
		}
	}
	if longest < 6 {
		t.Errorf("no descent was longer than %d calls", longest)
	}
}

func TestDescentOnlyShrinks(t *testing.T) {
	c := tabletop.New(t, threeRungs)
	faults := rapid.Custom(func(t *rapid.T) string {
		for d := (order.Descent{Ladder: c.Catalog.Ladder("n")}); ; {
			choices := d.Candidates(placement.Wish{OneZone: rapid.Bool().Draw(t, "one zone"), Short: func(placement.Offer, string) bool { return false }}, c.Fleet.Now)
			if len(choices) == 0 {
				return ""
			}
			after, _, moved := d.After(choices[0], new(anyError(t, choices[0].Zones)))
			switch kept := len(after.Tried) >= len(d.Tried) && slices.Equal(after.Tried[:len(d.Tried)], d.Tried); {
			case !kept, moved && len(after.Tried) == len(d.Tried), len(after.Tried) > 3+3+1+3:
				return fmt.Sprint("from ", d.Tried, " to ", after.Tried)
			case !moved:
				return ""
			}
			d = after
		}
	})
	for seed := range 3000 {
		if fault := faults.Example(seed); fault != "" {
			t.Fatalf("seed %d: %s", seed, fault)
		}
	}
}

func TestWhereTheNextCallGoes(t *testing.T) {
	for story, test := range map[string]struct {
		err  gce.Error
		want string
	}{
		"a stockout in one zone":      {gce.Error{Class: gce.Stockout, Zones: []string{"us-central1-a"}}, "0 [us-central1-b]"},
		"a stockout in every zone":    {gce.Error{Class: gce.Stockout, Zones: []string{"us-central1-a", "us-central1-b", "us-central1-c"}}, "1 [us-central1-a us-central1-b us-central1-c]"},
		"a quota":                     {gce.Error{Class: gce.Quota}, "1 [us-central1-a us-central1-b us-central1-c]"},
		"a fault inside Google":       {gce.Error{Class: gce.Internal}, "0 [us-central1-a us-central1-b us-central1-c]"},
		"a subnet that all rungs use": {gce.Error{Class: gce.IPExhausted}, ""},
		"a broken first choice":       {gce.Error{Class: gce.Invalid}, ""},
	} {
		c, got := tabletop.New(t, threeRungs), ""
		c.Refuse(c.Order("c-n-[0-1]", 7), test.err)
		for _, call := range next(c, "c-n-[0-1]") {
			got += fmt.Sprint(call.Rung, " ", call.Zones)
		}
		if got != test.want {
			t.Errorf("%s: rung and zones %q, want %q", story, got, test.want)
		}
	}
}

func TestResendKeepsItsRequestID(t *testing.T) {
	c := tabletop.New(t, threeRungs)
	first := c.Order("c-n-[0-1]", 7)
	c = c.With(c.Unsaved())
	c.Advance(time.Minute)
	c.Show("c-n-[0-1]", tabletop.View(slurm.Allocated, slurm.PoweringUp))
	work := reconcile.Plan(c.Cluster)
	if len(work.Orders) > 0 || len(work.Searches) != 1 || !work.Searches[0].AwaitInserts {
		t.Fatalf("it does not search first: %+v", work)
	}
	c.Searched(work.Searches[0], nil, false, nil)
	again := next(c, "c-n-[0-1]")
	if len(again) != 1 || again[0].RequestID != first.RequestID {
		t.Fatalf("the orders are %+v, want one with %s", again, first.RequestID)
	}
	c.Refuse(again[0], gce.Error{Class: gce.Quota})
	if third := next(c, "c-n-[0-1]"); len(third) != 1 || third[0].RequestID == first.RequestID {
		t.Errorf("after an answer, the orders are %+v", third)
	}
}

func TestOrderThatNobodyAwaitsIsWithdrawnOnce(t *testing.T) {
	c := tabletop.New(t, threeRungs)
	call := c.Order("c-n-[0-1]", 7)
	for i, want := range [][]*order.Order{nil, {call.Order}, nil} {
		node := fmt.Sprint("c-n-", i)
		c.Hook(inbox.Suspend, node, 0)
		c.Show(node, tabletop.View(slurm.Idle, slurm.PoweringDown))
		if got := c.Orders.Withdrawals(); !slices.Equal(got, want) {
			t.Errorf("after the suspend of %s: %v, want %v", node, got, want)
		}
	}
}

func TestJobThatWasPassedOverIsNotTakenUpAgain(t *testing.T) {
	c, nodes := tabletop.New(t, "max_nodes = 2"), []string{"c-n-0", "c-n-1"}
	view := tabletop.View(slurm.Mixed, slurm.PoweringUp, slurm.Job{ID: 1, State: slurm.Configuring, Nodes: nodes}, slurm.Job{ID: 2, State: slurm.Configuring, Nodes: nodes})
	call, jobs := c.Order("c-n-[0-1]", 1), []slurm.JobID{}
	for range 10 {
		c.Show("c-n-[0-1]", view)
		jobs = append(jobs, call.Job)
		c.Refuse(call, gce.Error{Class: gce.Stockout, Zones: call.Zones})
		calls := next(c, "c-n-[0-1]")
		if len(calls) == 0 {
			break
		}
		call = calls[0]
	}
	if !slices.Equal(jobs, []slurm.JobID{1, 2}) {
		t.Errorf("the orders were for the jobs %v", jobs)
	}
}
