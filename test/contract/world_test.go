package contract

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	pollInterval = 300 * time.Millisecond
	patience     = time.Minute
)

// cluster is scenarios that can share a controller.
type cluster struct {
	name                  string
	backup, idleOnSuspend bool
	scenarios             []scenario
}

// scenario has a partition of its name, with two nodes of two CPUs.
type scenario struct {
	name                                       string
	resumeTimeout, suspendTime, suspendTimeout time.Duration // long unless set
	gpu                                        bool          // the nodes are said to have a GPU, and lack it
	spareSecond                                bool          // the second node is in SuspendExcNodes
	exclusive                                  bool          // the partition gives whole nodes
	downOnIdle                                 bool          // it has PowerDownOnIdle, where the release does
	run                                        func(w *world)
}

func (s scenario) nodes() string { return s.name + "[1-2]" }

func (s scenario) partition() slurm.Partition {
	return slurm.Partition{
		Name: s.name, Nodes: s.nodes(), Exclusive: s.exclusive, PowerDownOnIdle: s.downOnIdle,
		ResumeTimeout:  new(cmp.Or(s.resumeTimeout, longTimeout)),
		SuspendTime:    new(cmp.Or(s.suspendTime, longTimeout)),
		SuspendTimeout: new(cmp.Or(s.suspendTimeout, longTimeout)),
	}
}

// nodeReader reads the nodes. If shared, scenarios that ask at about the same time get one answer.
type nodeReader struct {
	client *slurm.Client
	shared bool
	mu     sync.Mutex
	begun  time.Time
	table  slurm.NodeTable
	err    error
}

func (r *nodeReader) read(ctx context.Context) (slurm.NodeTable, error) {
	if !r.shared {
		return r.client.Nodes(ctx)
	}
	asked := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.begun.After(asked) {
		time.Sleep(time.Until(r.begun.Add(100 * time.Millisecond)))
		r.begun = time.Now()
		r.table, r.err = r.client.Nodes(ctx)
	}
	return r.table, r.err
}

// world is a scenario's view of either Slurm.
type world struct {
	*testing.T
	backend
	client    *slurm.Client
	reader    *nodeReader
	version   slurm.Version
	partition string
	a, b      string // its nodes
}

func newWorld(t *testing.T, s scenario, b backend, reader *nodeReader, version slurm.Version) *world {
	return &world{
		T: t, backend: b, client: reader.client, reader: reader, version: version,
		partition: s.name, a: s.name + "1", b: s.name + "2",
	}
}

// byRelease chooses what 22.05, 24.11 or 26.05 does.
func (w *world) byRelease(oldest, middle, newest string) string {
	switch {
	case w.version.AtLeast(26, 5):
		return newest
	case w.version.AtLeast(23, 2):
		return middle
	}
	return oldest
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(what string, got, want string) {
	w.Helper()
	if got != want {
		w.Fatalf("%s is %q, want %q", what, got, want)
	}
}

func (w *world) eventually(what, want string, get func() string) {
	w.Helper()
	got := get()
	for deadline := time.Now().Add(patience); got != want && time.Now().Before(deadline); got = get() {
		time.Sleep(pollInterval)
	}
	w.equal(what, got, want)
}

// settle gives Slurm the time to do what a scenario says that it does not.
func (w *world) settle() { time.Sleep(3 * time.Second) }

func (w *world) node(name string) slurm.Node {
	w.Helper()
	table, err := w.reader.read(w.Context())
	w.must(err)
	return table.Nodes[name]
}

// state leaves out CLOUD, and the flags that come and go with Slurm's own timers.
func (w *world) state(name string) string {
	w.Helper()
	node := w.node(name)
	node.Flags &^= slurm.Cloud | slurm.NotResponding | slurm.Reserved
	return node.State()
}

func (w *world) is(name, state string) {
	w.Helper()
	w.equal(name, w.state(name), state)
}

func (w *world) becomes(name, state string) {
	w.Helper()
	w.eventually(name, state, func() string { return w.state(name) })
}

func (w *world) reasonIs(name, reason string) {
	w.Helper()
	w.equal("the reason of "+name, w.node(name).Reason, reason)
}

func (w *world) try(name string, state slurm.Transition, reason string) error {
	return w.client.UpdateNodes(w.Context(), slurm.NodeUpdate{Nodes: []string{name}, State: state, Reason: reason})
}

func (w *world) set(name string, state slurm.Transition, reason string) {
	w.Helper()
	w.must(w.try(name, state, reason))
}

func (w *world) refuses(name string, state slurm.Transition) {
	w.Helper()
	if w.try(name, state, "") == nil {
		w.Fatalf("state=%s was accepted for %s", state, name)
	}
}

func (w *world) powerUp(name string) {
	w.Helper()
	w.set(name, slurm.SetPowerUp, "")
	w.becomes(name, "IDLE+POWERING_UP")
}

func (w *world) boot(name string) {
	w.Helper()
	w.powerUp(name)
	w.must(w.startSlurmd(name, true))
	w.becomes(name, "IDLE")
}

func (w *world) job(spec slurmsim.JobSpec, nodes ...string) slurm.JobID {
	w.Helper()
	spec.Partition, spec.NodeList, spec.Nodes = w.partition, hostlist.Compress(nodes), len(nodes)
	id, err := w.submit(spec)
	w.must(err)
	return id
}

func (w *world) jobState(id slurm.JobID) string {
	w.Helper()
	states, err := w.client.JobStates(w.Context(), []slurm.JobID{id})
	w.must(err)
	return string(states[id])
}

func (w *world) jobIs(id slurm.JobID, state slurm.JobState) {
	w.Helper()
	w.equal("the job", w.jobState(id), string(state))
}

func (w *world) jobBecomes(id slurm.JobID, state slurm.JobState) {
	w.Helper()
	w.eventually("the job", string(state), func() string { return w.jobState(id) })
}

// holds checks the job's entry in the list of those with nodes.
func (w *world) holds(id slurm.JobID, want string) {
	w.Helper()
	jobs, err := w.client.Jobs(w.Context())
	w.must(err)
	got := ""
	if i := slices.IndexFunc(jobs, func(j slurm.Job) bool { return j.ID == id }); i >= 0 {
		got = string(jobs[i].State) + " " + hostlist.Compress(jobs[i].Nodes)
	}
	w.equal("the job's entry", got, want)
}

func (w *world) calls(kind slurmsim.HookKind, name string) []slurmsim.Hook {
	w.Helper()
	hooks, err := w.hooks()
	w.must(err)
	return slices.DeleteFunc(hooks, func(hook slurmsim.Hook) bool {
		names, err := hostlist.Expand(hook.Nodes)
		w.must(err)
		return hook.Kind != kind || !slices.Contains(names, name)
	})
}

// called waits until a hook has been called so many times for a node.
func (w *world) called(kind slurmsim.HookKind, name string, times int) []slurmsim.Hook {
	w.Helper()
	w.eventually(fmt.Sprintf("the number of %s calls for %s", kind, name), fmt.Sprint(times),
		func() string { return fmt.Sprint(len(w.calls(kind, name))) })
	return w.calls(kind, name)
}
