package simulation

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

var (
	seedCount = flag.Uint64("seeds", 200, "how many seeds TestInvariants runs")
	firstSeed = flag.Uint64("first-seed", 1, "the first of them")
	onlySeed  = flag.Uint64("seed", 0, "run only this seed")
	onlyMIGs  = flag.Bool("accelerators", false, "give every seed instance groups, not only each fourth")
	showTrace = flag.Bool("story", false, "print what happened, even if the test passes")
)

const randomNodesets = `
[nodeset.any]
instance_template = "base"
max_nodes = 7
min_nodes = 1
replace_trigger = "first"

[nodeset.fixed]
instance_template = "base"
subnetwork = "fixed"
static_ips = ["127.77.1.10-127.77.1.13"]
zones = ["us-central1-a", "us-central1-b"]
reserve_ips = %t
replace_trigger = "first"

[instances.login]
hostname = "login"
instance_template = "base"
num_instances = 2
replace_trigger = "first"

[nodeset.spot]
instance_template = "%s"
provisioning = "spot"
max_nodes = 5
zones = ["us-central1-a"]
fallback = [%s]
job_labels = true

[nodeset.wide]
instance_template = "base"
max_nodes = %d
zones = ["us-central1-b", "us-central1-c"]
machine_type = "c2-standard-4"
%s
`

func TestInvariants(t *testing.T) {
	first, last := *firstSeed, *firstSeed+*seedCount-1
	if *onlySeed != 0 {
		first, last = *onlySeed, *onlySeed
	}
	var finished atomic.Int64
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			failed := fmt.Sprintf("seed %d failed; replay: go test ./test/simulation -run TestInvariants -seed %[1]d", seed)
			go panicIfEndless(t.Context(), failed)
			t.Cleanup(func() {
				if t.Failed() {
					fmt.Println(failed)
				}
				if count := finished.Add(1); count%500 == 0 {
					fmt.Printf("%d runs have ended\n", count)
				}
			})
			runSeed(t, seed)
		})
	}
}

// panicIfEndless ends a run in which something spins, so that virtual time stands still. It
// counts naps, and not the time of day, because a soak may be suspended.
func panicIfEndless(ctx context.Context, message string) {
	for range 300 {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
	debug.SetTraceback("all")
	panic(message)
}

// runSeed returns the story of a random run.
func runSeed(t *testing.T, seed uint64) (story []string) {
	random := rand.New(rand.NewPCG(seed, 0))
	simulate(t, randomSetup(seed, random), func(w *world) {
		newChaos(w, random).run()
		locked(w, func() { story = slices.Clone(w.trace) })
	})
	return story
}

func TestSeedGivesOneHistory(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seedCount/10; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			first, second := append(runSeed(t, seed), "the end"), append(runSeed(t, seed), "the end")
			for i := range first {
				if first[i] != second[i] {
					t.Fatalf("after\n%s\none run has\n%s\nand the other\n%s", strings.Join(first[max(0, i-5):i], "\n"), first[i], second[i])
				}
			}
		})
	}
}

func pick[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

func between(random *rand.Rand, low, high time.Duration) time.Duration {
	return low + time.Duration(random.Int64N(int64(high-low)))
}

func randomSetup(seed uint64, random *rand.Rand) setup {
	s := setup{
		seed: seed,
		nodesets: fmt.Sprintf(randomNodesets, random.IntN(4) == 0, pick(random, "base", "spot-stop"),
			pick(random, "", `{ provisioning = "standard" }, { zones = ["us-central1-c"], machine_type = "n2-standard-4" }`),
			pick(random, 4, 4, 4, 12, 12, 30),
			pick(random, "", "spread_over_zones = true", `placement = { type = "compact", max_distance = 1 }`, `placement = { type = "compact", max_distance = 1, scope = "job" }`)),
		daemon:      "backoff = \"20s\"\nmax_backoff = \"2m\"\nsync_interval = " + pick(random, `"15s"`, `"30s"`, `"30s"`),
		credentials: random.IntN(4) == 0,
		cloud: gcesim.Options{
			RequestLatency: between(random, 10*time.Millisecond, 400*time.Millisecond),
			InsertDuration: between(random, time.Second, 30*time.Second),
			DeleteDuration: between(random, time.Second, 130*time.Second),
			ListLag:        pick(random, 0, 0, 20*time.Second, 90*time.Second),
			PageSize:       pick(random, 0, 0, 5),
			Shortage:       pick(random, gcesim.ShortageRollsBack, gcesim.ShortageInOperation, gcesim.ShortageInReply),
			OmitBulkCause:  random.IntN(3) == 0,
			Lenient:        gcesim.Lenient{ExplainEveryVM: random.IntN(2) == 0, PatientWait: random.IntN(2) == 0, FullPages: random.IntN(2) == 0},
		},
		slurm: slurmsim.Config{
			Version:         pick(random, slurm.Version{Major: 22, Minor: 5}, slurm.Version{Major: 24, Minor: 11}, slurm.Version{Major: 26, Minor: 5}),
			ReturnToService: pick(random, 0, 2),
			RequeueHold:     pick(random, 10*time.Second, 121*time.Second),
			SlurmdTimeout:   time.Minute,
			Nodes:           []slurmsim.NodeSpec{{Names: "site0", Static: true}, {Names: "site-dynamic0", Static: true, Dynamic: true}},
			SuspendExcNodes: "site0,site-dynamic0",
		},
	}
	if random.IntN(4) == 0 {
		s.slurm.Controllers = []string{"primary", "backup"}
	}
	if seed%4 == 0 || *onlyMIGs {
		s.nodesets, s.cloud.RepairDuration = randomAccelerators(random), between(random, 20*time.Second, 3*time.Minute)
	}
	s.downOnIdle = random.IntN(3) == 0 && s.slurm.Version.AtLeast(23, 2)
	s.slurm.CloudDNS = random.IntN(3) == 0 && !s.slurm.Version.AtLeast(23, 2)
	s.prolog = random.IntN(4) > 0
	s.nodesets = withRandomSpares(s.nodesets, random)
	s.cloud.ClockLead = pick(random, 0, 0, -clockError, clockError)
	if random.IntN(3) == 0 { // from less than the standing VMs cost to half of all
		s.cost = fmt.Sprintf("max_per_hour = %.2f", ifElse(strings.Contains(s.nodesets, "tpu"), 30+300*random.Float64(), 0.25+1.5*random.Float64()))
	}
	return s
}

// withRandomSpares gives some nodesets spares, a schedule that changes amid the faults, a suspend time, or keep_failed.
func withRandomSpares(nodesets string, random *rand.Rand) string {
	tables := strings.SplitAfter(nodesets, "\n[")
	for i, table := range tables {
		head, keys, _ := strings.Cut(table, "\n")
		if !strings.HasPrefix(head, "nodeset.") || strings.Contains(keys, "flex-start") || strings.Contains(keys, `scope = "job"`) {
			continue
		}
		count := ifElse(strings.Contains(keys, "tpu_topology"), 4, 1+random.IntN(2))
		window := `schedule = { from = "01:02", until = "01:05", time_zone = "Europe/Berlin", spare_nodes = %d }`
		tables[i] = head + "\n" + pick(random, "", "", "", "", `suspend_time = "20s"`, fmt.Sprint("spare_nodes = ", count), fmt.Sprintf(window, count),
			fmt.Sprintf("spare_nodes = %d\nsuspend_time = '2m'\n"+window, count, 0)) + "\n" + keys
		if random.IntN(3) == 0 && !strings.Contains(keys, "tpu_topology") {
			tables[i] = strings.Replace(tables[i], "\n", "\nkeep_failed = '90s'\n", 1)
		}
	}
	return strings.Join(tables, "")
}
