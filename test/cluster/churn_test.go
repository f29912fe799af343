package cluster

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

const churnConfig = `
daemon.sync_interval = "5s"
daemon.orphan_grace  = "30s"
slurm.resume_timeout = "2m"
slurm.suspend_time   = "10s"

[partition.main]
nodesets = ["cpu", "spot"]
default  = true

[nodeset.cpu]
instance_template = "compute"
max_nodes = 5

[nodeset.spot]
instance_template = "compute"
provisioning = "spot"
max_nodes = 5
`

const (
	longestQueue = 15
	// slurmctld saves its state every few seconds, so a crash can make it forget what is this recent.
	unsaved = 10 * time.Second
)

// TestChurn takes its length from CHURN, and its seed from CHURN_SEED.
func TestChurn(t *testing.T) {
	lasts, err := time.ParseDuration(cmp.Or(os.Getenv("CHURN"), "1m"))
	if err != nil {
		t.Fatal(err)
	}
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("CHURN_SEED"), "1"), 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	with := setup{config: churnConfig, cloud: gcesim.Options{Seed: seed, InsertDuration: 3 * time.Second, DeleteDuration: 3 * time.Second}}
	runSite(t, with, func(t *testing.T, s *site) {
		c := &churn{site: s, random: rand.New(rand.NewPCG(seed, 0)), counts: map[string]int{}}
		s.cloud.SetFaults(c.watchDeletes)
		c.run(lasts)
		c.finishJobs()
		c.judgeJobs()
		c.tryEveryNode()
		c.judgeLookUps()
		t.Logf("Slurm %s, seed %d, %s: %v", s.Version, seed, lasts, c.counts)
	})
}

// churn gives a site random jobs and random trouble.
type churn struct {
	*site
	random    *rand.Rand
	counts    map[string]int
	undos     map[string]undo // by the trouble that is in force
	batch     []batchJob
	sruns     sync.WaitGroup
	clients   []*os.Process // of those
	suspended []string      // jobs, or whole arrays
	crashes   []time.Time   // of slurmctld
	stops     []time.Time   // those, and its orderly ends
}

type undo struct {
	at time.Time
	do func()
}

// batchJob is a job, or a task of an array. It adds a line to NAME.began, and later to NAME.done.
type batchJob struct {
	name, id  string
	submitted time.Time
	noRequeue bool
}

// move is something that happens. If it lasts, it returns how to end it.
type move struct {
	name    string
	longest time.Duration
	do      func() (end func())
}

func (c *churn) moves() []move {
	batch := move{name: "batch jobs", do: func() func() { return c.sbatch(0, c.size()) }}
	return []move{
		batch, batch, batch,
		{name: "arrays", do: func() func() { return c.sbatch(3) }},
		{name: "no-requeue jobs", do: func() func() { return c.sbatch(0, c.size(), "--no-requeue") }},
		{name: "sruns", do: c.srun},
		{name: "suspends", longest: 40 * time.Second, do: c.suspendJob},
		{name: "stockouts", longest: 20 * time.Second, do: func() func() {
			c.cloud.setStock("", c.random.IntN(2))
			return func() { c.cloud.setStock("", gcesim.Unlimited) }
		}},
		{name: "preemptions", do: c.preempt},
		{name: "daemon kills", longest: 10 * time.Second, do: func() func() {
			c.daemon.kill()
			return func() { c.daemon.start() }
		}},
		{name: "reconfigures", do: func() func() {
			_, _ = c.Try("scontrol", "reconfigure") // an old Slurm may be too busy to answer
			return nil
		}},
		{name: "slurmctld restarts", do: c.restartController},
	}
}

func (c *churn) run(lasts time.Duration) {
	c.undos = map[string]undo{}
	var deck []move // so that a short run has every move too
	for end := time.Now().Add(lasts); time.Now().Before(end); time.Sleep(c.upTo(5 * time.Second)) {
		if len(deck) == 0 {
			deck = c.moves()
			c.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		m := deck[0]
		deck = deck[1:]
		if _, inForce := c.undos[m.name]; !inForce {
			c.counts[m.name]++
			if end := m.do(); end != nil {
				c.undos[m.name] = undo{time.Now().Add(c.upTo(m.longest)), end}
			}
		}
		c.undoUntil(time.Now())
	}
	c.undoUntil(time.Now().Add(time.Hour))
}

func (c *churn) upTo(longest time.Duration) time.Duration {
	return time.Duration(c.random.Int64N(int64(longest)))
}

func (c *churn) size() string { return fmt.Sprint("-N", []int{1, 1, 2, 3}[c.random.IntN(4)]) }

func (c *churn) undoUntil(now time.Time) {
	for name, u := range c.undos {
		if !u.at.After(now) {
			u.do()
			delete(c.undos, name)
		}
	}
}

// queue returns the ids of the jobs that squeue shows, or none if it gets no answer.
func (c *churn) queue(options ...string) []string {
	ids, _ := c.Try("squeue", append([]string{"--noheader", "--format=%A"}, options...)...)
	return strings.Fields(ids)
}

func (c *churn) sbatch(tasks int, options ...string) func() {
	if len(c.queue()) >= longestQueue {
		return nil
	}
	c.counts["submissions"]++
	name := fmt.Sprint("job", c.counts["submissions"])
	suffixes := []string{"_"}
	if tasks > 0 {
		options, suffixes = append(options, fmt.Sprint("--array=1-", tasks)), nil
		for task := range tasks {
			suffixes = append(suffixes, fmt.Sprint("_", task+1))
		}
	}
	script := fmt.Sprintf("name=%s_$SLURM_ARRAY_TASK_ID; date +%%s >>$name.began; sleep %d; echo >>$name.done", name, 1+c.random.IntN(20))
	id, err := c.Try("sbatch", append(options, "--parsable", "--exclusive", "--job-name="+name, "--wrap="+script)...)
	if err != nil && strings.Contains(err.Error(), "Socket timed out") {
		c.counts["submissions that got no answer"]++ // judgeLookUps says whether that is our fault
		return nil
	}
	c.check(err)
	for _, suffix := range suffixes {
		c.batch = append(c.batch, batchJob{name + suffix, id, time.Now(), slices.Contains(options, "--no-requeue")})
	}
	return nil
}

// srun ends with any node that fails, so all that is asked of its job is that it ends.
func (c *churn) srun() func() {
	if len(c.queue()) >= longestQueue {
		return nil
	}
	cmd := c.Command("srun", c.size(), "--time=1", "sleep", fmt.Sprint(1+c.random.IntN(10)))
	c.check(cmd.Start())
	c.clients = append(c.clients, cmd.Process)
	c.sruns.Go(func() { _ = cmd.Wait() })
	return nil
}

func (c *churn) suspendJob() func() {
	running := c.queue("--states=RUNNING")
	if len(running) == 0 {
		return nil
	}
	id := running[c.random.IntN(len(running))]
	// The last task's id stands for its whole array, of which some may be suspended despite an error.
	if _, err := c.Try("scontrol", "suspend", id); err == nil {
		c.counts["jobs suspended"]++
	}
	c.suspended = append(c.suspended, id)
	return func() { _, _ = c.Try("scontrol", "resume", id) } // it may have lost a node
}

func (c *churn) preempt() func() {
	spot := slices.DeleteFunc(c.cloud.VMs(), func(vm gcesim.VM) bool { return !strings.Contains(vm.Name, "spot") })
	if len(spot) > 0 && c.cloud.Preempt(spot[c.random.IntN(len(spot))].ID) == nil {
		c.counts["VMs preempted"]++
	}
	return nil
}

func (c *churn) restartController() func() {
	if c.random.IntN(3) == 0 {
		c.KillController(slurmtest.Primary)
		c.crashes = append(c.crashes, time.Now())
	} else {
		c.StopController(slurmtest.Primary)
	}
	c.stops = append(c.stops, time.Now())
	time.Sleep(c.upTo(4 * time.Second))
	c.StartController(slurmtest.Primary)
	return nil
}
