package upkeep_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/tabletop"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
	"github.com/slurm-gcpd/slurm-gcpd/internal/upkeep"
)

func TestRestBlocksOnlyNodesThatAreOff(t *testing.T) {
	c := tabletop.New(t, "max_nodes = 3")
	c.Start("c-n-0")
	c.Show("c-n-[1-2]", tabletop.View(slurm.Idle, slurm.PoweredDown))
	until := c.Fleet.Now.Add(time.Minute)
	c.Fleet.SetHealth("n", store.Health{Until: until})
	if blocks := c.Upkeep.Blocks(); len(blocks) != 1 || !slices.Equal(blocks[0].Nodes, []string{"c-n-1", "c-n-2"}) || !blocks[0].End.Equal(until) {
		t.Errorf("the blocks are %+v", blocks)
	}
	if c.Advance(time.Minute); len(c.Upkeep.Blocks()) > 0 {
		t.Errorf("after the rest they are %+v", c.Upkeep.Blocks())
	}
}

func TestChangesToSlurmsReservations(t *testing.T) {
	now := time.Unix(1e9, 0)
	rest := func(lasts time.Duration, nodes ...string) []slurm.Reservation {
		return []slurm.Reservation{{Name: "slurm-gcpd-rest-n", End: now.Add(lasts), Nodes: nodes}}
	}
	for story, test := range map[string]struct {
		listed, wanted []slurm.Reservation
		want           []upkeep.ChangeVerb
	}{
		"a new one":                               {nil, rest(time.Minute, "a"), []upkeep.ChangeVerb{upkeep.Create}},
		"the same, by Slurm's clock":              {rest(time.Minute+time.Second, "b", "a"), rest(time.Minute, "a", "b"), nil},
		"another node":                            {rest(time.Minute, "a"), rest(time.Minute, "a", "b"), []upkeep.ChangeVerb{upkeep.Update}},
		"one that has expired":                    {rest(0, "a"), rest(time.Minute, "a"), []upkeep.ChangeVerb{upkeep.Delete, upkeep.Create}},
		"one that is over":                        {rest(time.Minute, "a"), nil, []upkeep.ChangeVerb{upkeep.Delete}},
		"the site's own":                          {[]slurm.Reservation{{Name: "course"}}, nil, nil},
		"a window, before the VMs have been read": {[]slurm.Reservation{{Name: "slurm-gcpd-closed"}}, nil, nil},
	} {
		changes, _ := (&upkeep.Reservations{Wanted: test.wanted}).Changes(test.listed, now)
		if !slices.EqualFunc(changes, test.want, func(c upkeep.Change, verb upkeep.ChangeVerb) bool { return c.Verb == verb }) {
			t.Errorf("%s: %+v, want %v", story, changes, test.want)
		}
	}
}

func TestPolicyGoesOnceItIsEmpty(t *testing.T) {
	c := tabletop.New(t, "max_nodes = 2\nplacement = { type = 'compact', scope = 'job' }")
	call := c.Order("c-n-[0-1]", 7)
	if empty := c.Upkeep.Plan(c.Orders.InPolicies, true).Policies; len(call.Needs) != 1 || len(empty) > 0 {
		t.Fatalf("the order needs %v, and %v are deleted", call.Needs, empty)
	}
	c.Refuse(call, gce.Error{Class: gce.Invalid})
	for _, want := range []int{1, 0} {
		if empty := c.Upkeep.Plan(c.Orders.InPolicies, true).Policies; len(empty) != want {
			t.Errorf("%v are deleted, want %d", empty, want)
		}
	}
}

func TestPlanAddresses(t *testing.T) {
	c := tabletop.New(t, "static_ips = ['10.0.0.5', '10.0.0.6']\nreserve_ips = true")
	plan := func(ours ...gce.Address) upkeep.AddressPlan {
		return upkeep.PlanAddresses(c.Fleet.Config, c.Fleet.Registry, c.Catalog, ours, ours)
	}
	all := plan().Reserve
	if len(all) != 2 {
		t.Fatalf("it reserves %v", all)
	}
	other := func(owner string, users ...string) []gce.Address {
		a := all[1]
		a.IP, a.Owner, a.Users = a.IP.Next(), owner, users
		return append(slices.Clone(all), a)
	}
	for story, test := range map[string]struct {
		ours []gce.Address
		want string // how many to reserve, to release, and to leave
	}{
		"all are reserved":             {all, "0 0 0"},
		"one is missing":               {all[:1], "1 0 0"},
		"one has been dropped":         {other("n"), "0 1 0"},
		"a VM still has it":            {other("n", "c-n-2"), "0 0 0"},
		"its nodeset has been dropped": {other("old"), "0 0 1"},
	} {
		if p := plan(test.ours...); fmt.Sprint(len(p.Reserve), len(p.Release), len(p.Leftover)) != test.want {
			t.Errorf("%s: %+v, want %s", story, p, test.want)
		}
	}
}

func TestRefusedDeleteOfAPolicyWaitsEverLonger(t *testing.T) {
	c, deletes := tabletop.New(t, "max_nodes = 2\nplacement = { type = 'compact', scope = 'job' }"), 0
	c.Refuse(c.Order("c-n-[0-1]", 7), gce.Error{Class: gce.Invalid})
	for range 60 {
		c.Advance(time.Second)
		for _, p := range c.Upkeep.Plan(c.Orders.InPolicies, true).Policies {
			deletes++
			c.Upkeep.PolicyDeleted(p.Name, c.Orders.InPolicies(), &gce.Error{Class: gce.InUse})
		}
	}
	if deletes < 2 || deletes > 8 {
		t.Errorf("%d deletes in a minute", deletes)
	}
}

func TestInALargeClusterOnlyAFewChangesWait(t *testing.T) {
	c := tabletop.New(t, "max_nodes = 1000")
	blocked := func() int {
		r := c.Upkeep.Plan(c.Orders.InPolicies, false).Reservations
		if r == nil {
			return 0
		}
		c.Upkeep.Reserved(r, false, nil)
		c.Upkeep.Plan(c.Orders.InPolicies, false)
		return len(r.Wanted[0].Nodes)
	}
	c.Show("c-n-[1-999]", tabletop.View(slurm.Idle, slurm.PoweredDown))
	c.Fleet.SetHealth("n", store.Health{Until: c.Fleet.Now.Add(time.Hour)})
	got := []int{blocked()}
	c.Show("c-n-0", tabletop.View(slurm.Idle, slurm.PoweredDown))
	got = append(got, blocked())
	c.Advance(time.Second)
	if got = append(got, blocked()); !slices.Equal(got, []int{999, 0, 1000}) {
		t.Errorf("blocked at once, after one change, and a second later: %v", got)
	}
}
