package simulation

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const chaosLasts = 6 * time.Minute

// chaos submits random jobs and causes random faults, then stops and has the
// judge look at what remains.
type chaos struct {
	*world
	random *rand.Rand
	undos  []undo
	holds  int
	// blinding counts the faults in force that keep the daemon from knowing or telling.
	blinding int
}

type undo struct {
	at time.Time
	do func()
}

type fault struct {
	name  string
	cause func()
}

func newChaos(w *world, random *rand.Rand) *chaos { return &chaos{world: w, random: random} }

func (c *chaos) run() {
	c.plantStrangers()
	// Each run has a few kinds of fault, often: with all kinds at once, little else would happen.
	faults := slices.Concat(c.cloudFaults(), c.vmFaults(), c.slurmFaults(), c.daemonFaults(), c.edits())
	c.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	faults = faults[:2+c.random.IntN(8)]
	if c.usesMIGs() {
		faults = append(faults, c.acceleratorFaults()...)
	}

	for end := time.Now().Add(chaosLasts); time.Now().Before(end); time.Sleep(between(c.random, 100*time.Millisecond, 12*time.Second)) {
		if c.random.IntN(5) < 2 {
			c.submitJob()
		} else {
			f := pick(c.random, faults...)
			c.log("fault: " + f.name)
			f.cause()
		}
		c.undoUntil(time.Now())
		c.restartDaemons(3)
	}
	c.undoUntil(time.Now().Add(time.Hour))
	for _, h := range c.hosts {
		h.process.Load().fuse.Store(0)
	}
	c.restartDaemons(1)
	if c.log("faults stop"); c.setup.cost != "" {
		time.Sleep(chaosLasts)
		c.limit("") // a held VM can take the room for good
	}
	c.cancelImpossibleJobs()
	c.answerAHalt()
	c.judge.verdict()
	c.judge.audit()
}

func (c *chaos) undoUntil(now time.Time) {
	if c.blinding > 0 {
		c.judge.blind()
	}
	slices.SortStableFunc(c.undos, func(a, b undo) int { return a.at.Compare(b.at) })
	for len(c.undos) > 0 && !c.undos[0].at.After(now) {
		c.undos[0].do()
		c.undos = c.undos[1:]
	}
}

func (c *chaos) restartDaemons(oneIn int) {
	for _, h := range c.hosts {
		if restart := c.random.IntN(oneIn) == 0; !h.alive() {
			if c.judge.down(); restart {
				h.start()
			}
		}
	}
}

// forAWhile switches a fault on, and later off.
func (c *chaos) forAWhile(longest time.Duration, set func(on bool)) {
	set(true)
	c.undos = append(c.undos, undo{time.Now().Add(between(c.random, time.Second, longest)), func() { set(false) }})
}

func (c *chaos) blindly(longest time.Duration, set func(on bool)) {
	c.forAWhile(longest, func(on bool) {
		if c.judge.blind(); on {
			c.blinding++
		} else {
			c.blinding--
		}
		set(on)
	})
}

func (c *chaos) submitJob() {
	set := pick(c.random, c.config().Nodesets...)
	spec := slurmsim.JobSpec{
		Partition:   set.Name,
		Nodes:       pick(c.random, 1, 1, 1, 2, 3, max(1, len(set.Nodes)-3)),
		Exclusive:   c.random.IntN(2) == 0,
		Duration:    between(c.random, time.Second, 80*time.Second),
		Interactive: c.random.IntN(6) == 0,
		NoRequeue:   c.random.IntN(6) == 0,
		Comment:     pick(c.random, "", "", "grant=4711"),
	}
	if c.usesMIGs() {
		// Without a limit, a job would wait for an always-on flex-start VM to expire.
		spec.TimeLimit = pick(c.random, ifElse(set.MinNodes > 1, time.Hour, 0), 2*time.Minute, 10*time.Minute)
	}
	count := 1
	if c.random.IntN(5) == 0 {
		spec.Partition, spec.Nodes, spec.NodeList = "all", 2, c.anyNode()+","+c.anyNode()
		spec.TimeLimit = min(cmp.Or(spec.TimeLimit, ifElse(c.usesMIGs(), time.Minute, 0)), 10*time.Minute)
	} else if spec.Nodes == 1 {
		if count = pick(c.random, 1, 1, len(set.Nodes)); count > 1 && !spec.Interactive && c.random.IntN(2) == 0 {
			count, spec.Tasks = 1, count
		}
	}
	for range count {
		_, _ = c.slurm.Submit(spec) // refused while no controller runs, or if it names a node twice
	}
}

// answerAHalt is the person for whom a halted sync waits, once it has done all that it may by itself.
func (c *chaos) answerAHalt() {
	if _, halted := c.problem("sync_halted"); halted {
		time.Sleep(rules.HaltFor + time.Minute)
		if p, _ := c.problem("sync_halted"); strings.Contains(p.Detail, "wait for a person") {
			c.log("a person lets the sync go on")
			must(c.t, errOf(c.daemon().Reset(c.t.Context(), control.Reset{Sync: true})))
		}
	}
}

// cancelImpossibleJobs cancels the jobs that wait for a node that will never return.
func (c *chaos) cancelImpossibleJobs() {
	for deadline := time.Now().Add(time.Hour); time.Now().Before(deadline); time.Sleep(20 * time.Second) {
		waiting := false
		for _, job := range c.slurm.Jobs() {
			if job.State == slurm.Pending && (c.usable(job.Spec) < job.Spec.Nodes || job.Held && strings.Contains(job.AdminComment, "scontrol release")) {
				c.slurm.Cancel(job.ID)
			}
			if job.State == slurm.Running && slices.ContainsFunc(job.Nodes, c.hangsUnseen) {
				c.slurm.Cancel(job.ID)
			}
			if job.State == slurm.Suspended {
				_ = c.slurm.Admin("resume", job.Ref()) // it may have ended
			}
			waiting = waiting || !job.Ended()
		}
		if !waiting {
			return
		}
	}
}

// hangsUnseen reports whether a node has lost its slurmd where Slurm does not ping it, and the status names it.
func (c *chaos) hangsUnseen(name string) (hangs bool) {
	locked(c.world, func() { hangs = c.slurmd[name] == 0 })
	return hangs && c.node(name).Has(slurm.PoweringUp) && c.judge.reported(name)
}

func (c *chaos) usable(spec slurmsim.JobSpec) int {
	names := strings.Split(spec.NodeList, ",")
	if set := c.config().Nodeset(spec.Partition); set != nil {
		names = slices.Clone(set.Nodes)
	}
	vms := c.cloud.VMs()
	unusable := func(name string) bool {
		n := c.node(name)
		blocked := slices.ContainsFunc(vms, func(vm gcesim.VM) bool {
			return slices.Contains(c.sliceOf(name), vm.Name) && (vm.DeletionProtection || vm.Labels[strangerLabel] != "" || isHeld(vm))
		})
		return sidelined(n) && (blocked || !strings.HasPrefix(n.Reason, "slurm-gcpd:") && !strings.HasPrefix(n.Reason, "ResumeTimeout") && !strings.HasPrefix(n.Reason, "Not responding"))
	}
	return len(slices.DeleteFunc(names, func(name string) bool { return slices.ContainsFunc(c.sliceOf(name), unusable) }))
}

func (c *chaos) anyNode() string {
	return pick(c.random, pick(c.random, c.config().Nodesets...).Nodes...)
}

func (c *chaos) anyZone() string { return pick(c.random, zoneA, zoneB, zoneC) }

// plantStrangers adds VMs that look like ours in some way, and are not.
func (c *chaos) plantStrangers() {
	strangers := map[string]map[string]string{
		"site-dynamic0": {instance.ClusterLabel: "c", instance.RoleLabel: "compute"},
		"c-controller":  {instance.ClusterLabel: "c", instance.RoleLabel: "controller"},
		"c-any-99":      {instance.ClusterLabel: "c", instance.RoleLabel: "compute", instance.SpecLabel: "v1-of-a-namesake"},
	}
	for _, name := range slices.Sorted(maps.Keys(strangers)) {
		_, err := c.addStranger(name, zoneA, strangers[name])
		must(c.t, err)
	}
}
