package simulation

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// oneNodeset is c-n-0 to c-n-9, in any zone; more adds keys or tables.
func oneNodeset(more string) setup {
	return setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 10\n" + more}
}

const inZoneA = `zones = ["us-central1-a"]` + "\n"

// run submits a job that runs until it is cancelled, and waits until the daemon
// has seen its nodes up.
func (w *world) run(nodes string) slurm.JobID {
	w.t.Helper()
	id := w.submit(slurmsim.JobSpec{NodeList: nodes, Exclusive: true})
	w.awaitJob(time.Minute, id, slurm.Running)
	time.Sleep(w.config().Daemon.SyncInterval + time.Second)
	return id
}

func (w *world) awaitJob(limit time.Duration, id slurm.JobID, state slurm.JobState) {
	w.t.Helper()
	w.await(limit, "job "+id.String()+" is "+string(state), func() bool { return w.job(id).State == state })
}

// awaitRequeue returns the AdminComment that the job had when it lost its node.
func (w *world) awaitRequeue(limit time.Duration, id slurm.JobID) string {
	w.t.Helper()
	w.await(limit, "job "+id.String()+" loses its nodes", func() bool { return len(w.job(id).Failures) > 0 })
	return w.job(id).Failures[0].AdminComment
}

// awaitPool waits until a node is off and free for jobs.
func (w *world) awaitPool(limit time.Duration, name string) {
	w.t.Helper()
	w.await(limit, name+" is back in the pool", func() bool {
		n := w.node(name)
		return n.Base == slurm.Idle && n.Has(slurm.PoweredDown) && !n.Has(slurm.Drain|slurm.PoweringDown)
	})
}

func (w *world) awaitNoVMs(limit time.Duration) {
	w.t.Helper()
	w.await(limit, "no VM remains", func() bool { return len(w.nodeVMs()) == 0 })
}

func (w *world) vm(name string) gcesim.VM {
	w.t.Helper()
	vm, exists := w.cloud.FindVM(name)
	if !exists {
		w.t.Fatalf("%s has no VM", name)
	}
	return vm
}

func (w *world) exists(vm gcesim.VM) bool {
	return slices.ContainsFunc(w.cloud.VMs(), func(other gcesim.VM) bool { return other.ID == vm.ID && !other.Deleting })
}

func (w *world) admin(node, state string) {
	w.t.Helper()
	must(w.t, w.slurm.Admin("update", "nodename="+node, "state="+state))
}

// holdVM runs "hold" or "release", and does not wait long.
func (w *world) holdVM(node string, keep bool) error {
	ctx, cancel := context.WithTimeout(w.t.Context(), 5*time.Second)
	defer cancel()
	return errOf(w.daemon().Hold(ctx, control.Hold{Nodes: node, Keep: keep}))
}

// byHand runs a hook that Slurm did not call.
func (w *world) byHand(kind inbox.Kind, nodes string) {
	w.hosts[0].deliver(inbox.Request{Kind: kind, At: time.Now(), Nodes: nodes})
}

func (w *world) stockOut(room int, zones ...string) {
	for _, zone := range zones {
		w.cloud.SetCapacity(gcesim.Pool{Zone: zone}, room)
	}
}

func (w *world) creates() int {
	counts := w.cloud.Counts()
	return counts["instances.bulkInsert"] + counts["regionInstances.bulkInsert"] + counts["instances.insert"]
}

// failing applies a fault to the first requests whose method contains a word,
// and returns a way to read all such requests.
func (w *world) failing(word string, times int, fault gcesim.Fault) func() []gcesim.Request {
	var mu sync.Mutex
	var seen []gcesim.Request
	w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
		mu.Lock()
		defer mu.Unlock()
		if !strings.Contains(r.Method, word) {
			return gcesim.Fault{}
		}
		seen = append(seen, r)
		return ifElse(len(seen) <= times, fault, gcesim.Fault{})
	})
	return func() []gcesim.Request {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

// counter sums a counter's series that have all the label values.
func (w *world) counter(name string, values ...string) int {
	return w.daemon().counter(name, values...)
}

func (p *process) counter(name string, values ...string) int {
	families, err := p.registry.Gather()
	must(p.host.w.t, err)
	sum := 0
	for _, family := range families {
		for _, series := range family.GetMetric() {
			var labels []string
			for _, pair := range series.GetLabel() {
				labels = append(labels, pair.GetValue())
			}
			if family.GetName() == "slurm_gcpd_"+name && !slices.ContainsFunc(values, func(v string) bool { return !slices.Contains(labels, v) }) {
				sum += int(series.GetCounter().GetValue())
			}
		}
	}
	return sum
}

func equal[T comparable](w *world, what string, got, want T) {
	w.t.Helper()
	if got != want {
		w.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (w *world) contains(what, text, part string) {
	w.t.Helper()
	if !strings.Contains(text, part) {
		w.t.Errorf("%s: %q lacks %q", what, text, part)
	}
}

func ifElse[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
