package spending_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/tabletop"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/spending"
)

const (
	nodes    = "c-n-[0-9]"
	oneEach  = `"n2-standard-2" = { standard = 1 }`
	noPrices = ""
)

// limited has ten nodes that are off, and only the prices given.
func limited(t *testing.T, perHour float64, prices string) tabletop.Cluster {
	t.Helper()
	c := tabletop.New(t, fmt.Sprintf("max_nodes = 10\n[cost]\nmax_per_hour = %v\n[cost.prices]\n%s", perHour, prices))
	c.Fleet.Slurm.Partitions = []slurm.Partition{{Name: "n", Nodes: nodes}}
	c.Catalog.PricesRead(price.List{}, errors.New("no list"), c.Fleet.Now)
	c.CatalogRead()
	c.Show(nodes, tabletop.View(slurm.Idle, slurm.PoweredDown))
	return c
}

func those(c tabletop.Cluster, are func(*fleet.Node) bool) []string {
	return fleet.Names(slices.DeleteFunc(c.Nodes(nodes), func(n *fleet.Node) bool { return !are(n) }))
}

func allowed(c tabletop.Cluster) []string {
	purse := c.Limits.Purse()
	return those(c, func(n *fleet.Node) bool {
		allows, _, _ := purse.Allows(n)
		return allows
	})
}

func TestWhoGetsTheMoney(t *testing.T) {
	for name, tc := range map[string]struct {
		prices   string
		jobs     []string // their nodes, in the order of Slurm's calls
		allowed  string
		why      string // the last job is refused
		hopeless bool
	}{
		"all fit":                          {oneEach, []string{"c-n-[0-1]", "c-n-2"}, "c-n-[0-2]", "", false},
		"a job gets all its VMs or none":   {oneEach, []string{"c-n-[0-1]", "c-n-[2-3]"}, "c-n-[0-1]", "would exceed max_per_hour", false},
		"the earlier call comes first":     {oneEach, []string{"c-n-[7-9]", "c-n-0"}, "c-n-[7-9]", "would exceed max_per_hour", false},
		"a job that can never fit":         {oneEach, []string{"c-n-[0-3]"}, "", "leaves jobs", true},
		"a VM without a price is not free": {noPrices, []string{"c-n-0"}, "", "is not known", false},
	} {
		t.Run(name, func(t *testing.T) {
			c := limited(t, 3.5, tc.prices)
			c.LedgerRead(ledger.State{})
			for i, list := range tc.jobs {
				c.Hook(inbox.Resume, list, slurm.JobID(i+1))
			}
			if got := hostlist.Sorted(allowed(c)); got != tc.allowed {
				t.Errorf("allowed %q, want %q", got, tc.allowed)
			}
			_, hopeless, why := c.Limits.Purse().Allows(c.Nodes(tc.jobs[len(tc.jobs)-1])[0])
			if hopeless != tc.hopeless || !strings.Contains(why, tc.why) || (why == "") != (tc.why == "") {
				t.Errorf("the last job: hopeless %t, because %q; want %t and %q", hopeless, why, tc.hopeless, tc.why)
			}
		})
	}
}

func TestNothingIsBoughtBeforeTheLedgerIsRead(t *testing.T) {
	c := limited(t, 100, oneEach)
	c.Hook(inbox.Resume, "c-n-0", 1)
	if got := allowed(c); len(got) > 0 {
		t.Errorf("allowed %v", got)
	}
}

// Slurm may give out every open node at once, and none of them must then wait for money.
func TestOpenNodesCanAllBeBoughtAndUseUpTheLimit(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		fit := random.IntN(11)
		c := limited(t, float64(fit)+0.5, oneEach)
		c.LedgerRead(ledger.State{})
		for job, i := range random.Perm(10)[:random.IntN(fit+1)] {
			c.Hook(inbox.Resume, fmt.Sprint("c-n-", i), slurm.JobID(job+1))
		}
		c.Limits.Review(true)
		open := those(c, func(n *fleet.Node) bool { return !n.Capped() })
		for _, name := range those(c, func(n *fleet.Node) bool { return !n.Capped() && !n.Resuming() }) {
			c.Hook(inbox.Resume, name, 99)
		}
		if got := allowed(c); len(open) != fit || !slices.Equal(got, open) {
			t.Errorf("seed %d: money for %d, open %v, allowed %v", seed, fit, open, got)
		}
	}
}

func TestWhatAWaitingJobIsTold(t *testing.T) {
	for name, tc := range map[string]struct {
		parts []int // the nodes of each
		why   string
		held  int
	}{
		"one that fits later":                 {[]int{3}, "would exceed max_per_hour", 0},
		"one that never fits":                 {[]int{4}, spending.Never, 0},
		"a heterogeneous one that never fits": {[]int{2, 2}, "", 2},
	} {
		t.Run(name, func(t *testing.T) {
			c := limited(t, 3.5, oneEach)
			c.LedgerRead(ledger.State{})
			c.Hook(inbox.Resume, "c-n-0", 1)
			c.Limits.Review(true)
			waiter := slurm.Waiter{ID: 7}
			for i, count := range tc.parts {
				waiter.Needs = append(waiter.Needs, slurm.Need{Job: slurm.JobID(7 + i), Nodes: count, Partitions: []string{"n"}, Limit: time.Hour})
			}
			_, held := c.Limits.Waiting([]slurm.Waiter{waiter}, nil)
			if why := c.Limits.Why(7); len(held) != tc.held || !strings.Contains(why, tc.why) || (why == "") != (tc.why == "") {
				t.Errorf("told %q, and held %v; want %q and %d held", why, held, tc.why, tc.held)
			}
		})
	}
}
