// Package tabletop is a cluster for tests of the packages that decide. Nothing runs in it: a
// test says what time it is, what Slurm shows, and how each call ends.
package tabletop

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/order"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/seed"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Cluster is named c, and has one nodeset, n.
type Cluster struct {
	*reconcile.Cluster
	t    testing.TB
	last *uint64 // of the ids of requests and VMs
}

// New takes the keys of the nodeset, and any further tables.
func New(t testing.TB, keys string) Cluster {
	t.Helper()
	c := Cluster{t: t, last: new(uint64)}
	cfg, err := config.Parse("/c.toml", []byte("cluster = 'c'\nproject = 'project'\nregion = 'us-central1'\ncompute.endpoint = 'http://127.0.0.1:1'\n"+
		"[nodeset.n]\ninstance_template = 't'\n"+keys))
	c.must(err)
	cloud := gcesim.New(gcesim.Options{})
	defer cloud.Close()
	seed.Cloud(cloud, cfg, "n2-standard-2")
	client, err := gce.New(t.Context(), cfg.Compute, gce.Options{Transport: cloud.Transport()})
	c.must(err)
	read := catalog.Load(t.Context(), cfg, ownership.NewRegistry(cfg, store.State{}).Regions(store.VMs), client)
	return c.begin(cfg, read, time.Unix(1e9, 0), store.NewState())
}

func (c Cluster) must(err error) {
	if c.t.Helper(); err != nil {
		c.t.Fatal(err)
	}
}

func (c Cluster) next() uint64 {
	*c.last++
	return *c.last
}

func (c Cluster) begin(cfg *config.Config, read *catalog.Catalog, now time.Time, records store.State) Cluster {
	settings := &slurm.Settings{Version: slurm.Version{Major: 22, Minor: 5}, ResumeTimeout: time.Hour, SuspendTime: time.Hour}
	registry := ownership.NewRegistry(cfg, records)
	registry.Identify(ownership.IdentityOf("c", "controller"), false)
	f := fleet.New(fleet.World{Config: cfg, Now: now, Listening: now.Add(-time.Hour), Slurm: settings, Pauses: fleet.Pauses{}, Listed: true}, registry)
	c.Cluster = reconcile.New(f, read, problem.NewSet(), func() string { return uuid.NewSHA1(uuid.Nil, fmt.Append(nil, c.next())).String() })
	f.Recover(records)
	c.Orders.Recover(records.Attempts)
	c.Advance(0)
	return c
}

// With returns the cluster as a daemon finds it that starts from some records, or from a commit of them.
func (c Cluster) With(records store.State) Cluster {
	maps.DeleteFunc(records.Nodes, func(_ string, n *store.Node) bool { return n == nil })
	maps.DeleteFunc(records.Attempts, func(_ string, a *store.Attempt) bool { return a == nil })
	return c.begin(c.Fleet.Config, c.Catalog, c.Fleet.Now, records)
}

// Advance moves the clock.
func (c Cluster) Advance(d time.Duration) {
	c.Fleet.Now = c.Fleet.Now.Add(d)
	c.Problems.Now = c.Fleet.Now
}

// Nodes returns those of a hostlist.
func (c Cluster) Nodes(list string) (nodes []*fleet.Node) {
	names, err := hostlist.Expand(list)
	c.must(err)
	for _, name := range names {
		nodes = append(nodes, c.Fleet.Enrol(name))
	}
	return nodes
}

// Hook calls one. A resume is for a job, unless that is 0.
func (c Cluster) Hook(kind inbox.Kind, list string, job slurm.JobID) {
	c.Advance(time.Millisecond)
	r := inbox.Request{Kind: kind, At: c.Fleet.Now, Nodes: list}
	if job != 0 {
		r.ResumeFile = fmt.Appendf(nil, `{"jobs": [{"job_id": %d, "partition": "n", "nodes_resume": %q, "nodes_alloc": %[2]q}]}`, job, list)
	}
	c.must(c.Fleet.Hook(r))
}

// View is Slurm's answer about a node.
func View(base slurm.Base, flags slurm.Flags, jobs ...slurm.Job) fleet.View {
	return fleet.View{Known: true, JobsRead: true, Jobs: jobs, Node: slurm.Node{Base: base, Flags: flags, Addr: "127.0.0.9", Partitions: []string{"n"}}}
}

// Show has Slurm say the same of some nodes.
func (c Cluster) Show(list string, v fleet.View) {
	c.Answered(c.answer(list, v))
}

// Sync is Show for the read that ends a sync.
func (c Cluster) Sync(list string, v fleet.View) {
	nodes, answer, read := c.answer(list, v)
	c.Synced(nodes, answer, read, false)
}

func (c Cluster) answer(list string, v fleet.View) ([]*fleet.Node, inventory.Answer, fleet.Read) {
	nodes, answer := c.Nodes(list), inventory.Answer{Began: c.Fleet.Now.Add(-v.Age)}
	for _, n := range nodes {
		v.Name = n.Name
		answer.Views = append(answer.Views, v)
	}
	return nodes, answer, c.Fleet.BeginRead()
}

// VM returns a new, running one that is as the config wants it.
func (c Cluster) VM(n *fleet.Node) gce.Instance {
	spec := c.Catalog.Spec("n")
	return gce.Instance{
		Ref:    gce.Ref{Project: "project", Zone: "us-central1-a", Name: n.Name, ID: c.next()},
		Status: gce.Running, Created: c.Fleet.Now, Labels: maps.Clone(spec.LabelsOf(n.Index)), MachineType: spec.Blueprint.MachineType, IP: "127.0.0.9",
	}
}

// Deliver ends an order with all its VMs.
func (c Cluster) Deliver(call order.Call) {
	outcomes := map[string]gce.Outcome{}
	for _, name := range call.Names {
		vm := c.VM(c.Fleet.Node(name))
		if vm.Zone, vm.RequestID = call.Zones[0], call.RequestID; len(call.MIGs) > 0 {
			vm.MIG = call.MIGs[0].Name
		}
		outcomes[name] = gce.Outcome{VM: &vm}
	}
	c.Orders.End(call.Order, outcomes)
}

// Refuse ends it with none.
func (c Cluster) Refuse(call order.Call, e gce.Error) {
	outcomes := map[string]gce.Outcome{}
	for _, name := range call.Names {
		outcomes[name] = gce.Outcome{Err: &e}
	}
	c.Orders.End(call.Order, outcomes)
}

// Order resumes some nodes, and returns the one order that follows.
func (c Cluster) Order(list string, job slurm.JobID) order.Call {
	c.t.Helper()
	c.Hook(inbox.Resume, list, job)
	calls := reconcile.Plan(c.Cluster).Orders
	if len(calls) != 1 {
		c.t.Fatalf("%d orders for %s, want one", len(calls), list)
	}
	return calls[0]
}

// Start brings nodes up, and leaves them idle.
func (c Cluster) Start(list string) {
	c.t.Helper()
	c.Deliver(c.Order(list, 1))
	c.Show(list, View(slurm.Idle, 0))
	reconcile.Plan(c.Cluster)
}

// Fence has Slurm take the fence that a turn has asked for, and returns that turn's work.
func (c Cluster) Fence(work reconcile.Work) reconcile.Work {
	if work.Upkeep.Fence != nil {
		c.Upkeep.Reserved(work.Upkeep.Fence, false, nil)
	}
	return work
}
