package slurmsim_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// What the simulator has in common with Slurm is tested in test/contract. These tests are for its
// own controls, and for what would take a real cluster minutes.

type cluster struct {
	*slurmsim.Sim
	t      *testing.T
	client *slurm.Client
	mu     sync.Mutex
	hooks  []slurmsim.Hook
}

// simulate runs body in virtual time, on a cluster of n1 to n20.
func simulate(t *testing.T, cfg slurmsim.Config, body func(c *cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t}
		cfg.Nodes = append(cfg.Nodes, slurmsim.NodeSpec{Names: "n[1-20]", CPUs: 2})
		cfg.OnHook = func(hook slurmsim.Hook) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.hooks = append(c.hooks, hook)
		}
		sim, err := slurmsim.New(cfg)
		c.must(err)
		defer sim.Close()
		c.Sim, c.client = sim, slurm.New(sim)
		body(c)
	})
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) submit(spec slurmsim.JobSpec) slurm.JobID {
	c.t.Helper()
	id, err := c.Submit(spec)
	c.must(err)
	return id
}

// after lets some seconds pass, and checks which hooks were called in them.
func (c *cluster) after(seconds time.Duration, want ...string) {
	c.t.Helper()
	time.Sleep(seconds * time.Second)
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	var got []string
	for _, hook := range c.hooks {
		got = append(got, hook.Controller+" "+string(hook.Kind)+" "+hook.Nodes)
	}
	c.hooks = nil
	if !slices.Equal(got, want) {
		c.t.Fatalf("hooks = %q, want %q", got, want)
	}
}

func (c *cluster) wantNode(name, want string) {
	c.t.Helper()
	if node, _ := c.Node(name); node.State() != want {
		c.t.Fatalf("%s is %s, want %s", name, node.State(), want)
	}
}

func (c *cluster) wantJob(id slurm.JobID, want slurm.JobState) slurmsim.Job {
	c.t.Helper()
	job, _ := c.Job(id)
	if job.State != want {
		c.t.Fatalf("job %d is %s, want %s", id, job.State, want)
	}
	return job
}

func TestLifeOfAJob(t *testing.T) {
	var events []slurmsim.JobEventKind
	cfg := slurmsim.Config{SuspendExcNodes: "n2", OnJob: func(e slurmsim.JobEvent) { events = append(events, e.Kind) }}
	simulate(t, cfg, func(c *cluster) {
		id := c.submit(slurmsim.JobSpec{Nodes: 2, Duration: time.Minute})
		c.after(2, "localhost resume n[1-2]")
		c.must(c.StartSlurmd("n1", slurmsim.Slurmd{Addr: "10.0.0.1"}))
		c.must(c.StartSlurmd("n2", slurmsim.Slurmd{Addr: "10.0.0.2"}))
		c.after(20)
		c.wantJob(id, slurm.Configuring)
		c.after(10)
		c.wantJob(id, slurm.Running)
		c.after(60)
		c.wantJob(id, slurmsim.Completed)
		c.after(300, "localhost suspend n1")
		c.after(30)
		c.wantNode("n1", "IDLE+CLOUD+POWERED_DOWN")
		c.wantNode("n2", "IDLE+CLOUD")
		if states, err := c.client.JobStates(c.t.Context(), []slurm.JobID{id}); err != nil || len(states) != 0 {
			c.t.Errorf("after MinJobAge, JobStates = %v, %v", states, err)
		}
	})
	want := []slurmsim.JobEventKind{slurmsim.JobAllocated, slurmsim.JobStarted, slurmsim.JobFinished}
	if !slices.Equal(events, want) {
		t.Errorf("events = %v, want %v", events, want)
	}
}

func TestFailureIsRecordedAndHeld(t *testing.T) {
	simulate(t, slurmsim.Config{}, func(c *cluster) {
		batch, srun := c.submit(slurmsim.JobSpec{}), c.submit(slurmsim.JobSpec{Interactive: true})
		c.after(2, "localhost resume n1")
		c.must(c.client.TellJobs(c.t.Context(), []slurm.Notice{{Job: batch, Text: "no room"}, {Job: srun, Text: "no room"}}))
		c.must(c.Admin("update", "nodename=n1", "state=down", "reason=mine"))
		want := []slurmsim.Failure{{
			At: time.Now(), Cause: slurmsim.CauseDown, Node: "n1", Reason: "mine", AdminComment: "slurm-gcpd: no room [/slurm-gcpd]", ByAdmin: true,
		}}
		if diff := cmp.Diff(want, c.wantJob(batch, slurm.Pending).Failures); diff != "" {
			c.t.Error(diff)
		}
		if notices := c.wantJob(srun, slurmsim.NodeFail).Notices; !slices.Equal(notices, []string{"no room"}) {
			c.t.Errorf("notices = %q", notices)
		}
		c.after(120, "localhost resume-fail n1")
		c.after(3, "localhost resume n2")
	})
}

func TestRateSplitsAJob(t *testing.T) {
	simulate(t, slurmsim.Config{ResumeRate: 60}, func(c *cluster) {
		c.submit(slurmsim.JobSpec{Nodes: 15})
		c.after(2, "localhost resume n[1-10]")
		c.after(10, "localhost resume n[11-15]")
	})
}

func TestTakeover(t *testing.T) {
	simulate(t, slurmsim.Config{Controllers: []string{"a", "b"}, ResumeTimeout: time.Hour}, func(c *cluster) {
		c.submit(slurmsim.JobSpec{Exclusive: true})
		c.after(2, "a resume n1")
		c.must(c.StopController("a"))
		c.must(c.StartSlurmd("n1", slurmsim.Slurmd{}))
		c.submit(slurmsim.JobSpec{})
		c.after(119)
		c.wantNode("n1", "ALLOCATED+CLOUD+POWERING_UP+NOT_RESPONDING")
		c.after(3, "b resume n2")
		c.wantNode("n1", "ALLOCATED+CLOUD")
		c.must(c.StartController("a"))
		if c.Active() != "a" {
			c.t.Errorf("%q is in charge after the primary's return", c.Active())
		}
	})
}

// A look at a requeued job plans a pass for when it may begin.
func TestControllerGoesOnAfterAPassThatALookHasPlanned(t *testing.T) {
	simulate(t, slurmsim.Config{Controllers: []string{"a"}}, func(c *cluster) {
		id := c.submit(slurmsim.JobSpec{NodeList: "n1"})
		c.after(2, "a resume n1")
		c.must(c.Admin("update", "nodename=n1", "state=down", "reason=test"))
		c.must(c.StopController("a"))
		c.after(5)
		if reason := c.Jobs()[0].Reason; reason != "BeginTime" {
			c.t.Fatalf("job %s waits for %s", id, reason)
		}
		c.after(200)
		c.must(c.StartController("a"))
		c.submit(slurmsim.JobSpec{NodeList: "n2"})
		c.after(3, "a resume-fail n1", "a resume n2")
	})
}

func TestNodesComeAndGo(t *testing.T) {
	cfg := slurmsim.Config{Nodes: []slurmsim.NodeSpec{{Names: "metal", Static: true}}, SuspendExcNodes: "metal"}
	simulate(t, cfg, func(c *cluster) {
		c.wantNode("metal", "IDLE")
		c.must(c.AddNodes(slurmsim.NodeSpec{Names: "d1", Dynamic: true}))
		c.wantNode("d1", "IDLE+CLOUD+POWERED_DOWN+DYNAMIC_NORM")
		id := c.submit(slurmsim.JobSpec{NodeList: "d1", NoRequeue: true})
		c.after(2, "localhost resume d1")
		c.must(c.RemoveNodes("d1"))
		c.wantJob(id, slurmsim.NodeFail)
		c.after(1000)
	})
}

func TestFaults(t *testing.T) {
	for _, test := range []struct {
		fault   slurmsim.Fault
		readErr error
		applied bool
	}{
		{slurmsim.NoFault, nil, true},
		{slurmsim.Refuse, slurm.ErrUnreachable, false},
		{slurmsim.LoseReply, slurm.ErrUnreachable, true},
		{slurmsim.Cut, slurm.ErrCutOutput, true},
		{slurmsim.Empty, slurm.ErrNoNodes, true},
		{slurmsim.Hang, context.DeadlineExceeded, false},
	} {
		cfg := slurmsim.Config{Latency: time.Second, Fault: func(slurmsim.Command) slurmsim.Fault { return test.fault }}
		simulate(t, cfg, func(c *cluster) {
			if _, err := c.client.Nodes(c.t.Context()); !errors.Is(err, test.readErr) {
				c.t.Errorf("fault %d: reading gave %v, want %v", test.fault, err, test.readErr)
			}
			err := c.client.UpdateNodes(c.t.Context(), slurm.NodeUpdate{Nodes: []string{"n1"}, State: slurm.SetDrain, Reason: "x"})
			if node, _ := c.Node("n1"); node.Has(slurm.Drain) != test.applied {
				c.t.Errorf("fault %d: n1 is %s after %v", test.fault, node.State(), err)
			}
		})
	}
}

func TestRunsInRealTime(t *testing.T) {
	called := make(chan slurmsim.Hook, 1)
	sim, err := slurmsim.New(slurmsim.Config{
		Nodes:  []slurmsim.NodeSpec{{Names: "n[1-3]"}},
		OnHook: func(hook slurmsim.Hook) { called <- hook },
	})
	if err != nil {
		t.Fatal(err)
	}
	defer sim.Close()
	if err := sim.Admin("update", "nodename=ALL", "state=power_up"); err != nil {
		t.Fatal(err)
	}
	if names, err := hostlist.Expand((<-called).Nodes); err != nil || len(names) != 3 {
		t.Errorf("resumed %q, %v", names, err)
	}
}
