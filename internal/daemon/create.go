package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// While a nodeset's latest call for single nodes is unanswered, more such nodes
// gather for the next one; but a silent connection holds them no longer than this.
const gatherLimit = 2 * time.Second

// attempt is a create call in progress.
type attempt struct {
	*store.Attempt
	serving  int // nodes whose resume still waits for it
	withdraw context.CancelFunc
	// recovered is set for a call of an earlier term. Its verdict may be long
	// out of date.
	recovered bool
	accepted  bool // by the cloud
}

// createReady sends the nodes that are ready. A job's nodes go together, so one
// that still waits for a delete holds the others back: they could only idle.
func (d *Daemon) createReady(w *reconcile.World) {
	incomplete := map[share]bool{}
	var ready []*node
	for _, n := range d.pending {
		switch {
		case !n.Resuming() || n.Set == nil || d.attempts[n.Request.Attempt] != nil:
		case n.ready && reconcile.Decide(w, &n.Node).Verb == reconcile.Create:
			ready = append(ready, n)
		default:
			for _, job := range n.Request.Jobs {
				incomplete[share{n.Set.Name, job}] = true
			}
		}
	}
	var nodes []placement.Node
	for _, n := range ready {
		if !slices.ContainsFunc(n.Request.Jobs, func(job slurm.JobID) bool { return incomplete[share{n.Set.Name, job}] }) {
			nodes = append(nodes, placement.Node{
				Name: n.Name, Nodeset: n.Set.Name, Jobs: n.Request.Jobs, Unsent: n.Request.Attempt,
				Alone: d.needsSingleInserts(n.Set), Tried: strings.Join(n.Request.Tried, " "),
			})
		}
	}

	gathering := map[string]bool{}
	for _, a := range d.attempts {
		if !a.Together && !a.accepted && !a.Single && w.Now.Sub(a.Started) < gatherLimit {
			gathering[a.Nodeset] = true
		}
	}
	groups := placement.Groups(nodes)
	if len(groups) == 0 {
		return
	}
	taken := d.jobZonesWithout(nil)
	for _, group := range groups {
		if group.Job != 0 || !gathering[group.Nodeset] {
			d.create(group, taken)
		}
	}
}

// needsSingleInserts reports whether a nodeset's VMs differ in more than their names.
func (d *Daemon) needsSingleInserts(set *config.Nodeset) bool {
	return len(set.StaticIPs) > 0 || d.catalog.specs[set.Name].Blueprint.PerVM()
}

func (d *Daemon) create(group placement.Group, taken jobZones) {
	set, spec := d.cfg.Nodeset(group.Nodeset), d.catalog.specs[group.Nodeset]
	nodes := make([]*node, len(group.Nodes))
	for i, name := range group.Nodes {
		nodes[i] = d.nodes[name]
	}
	order := gce.Order{Project: set.Project, Region: set.Region, Names: group.Nodes, Together: group.Job != 0, Single: d.needsSingleInserts(set)}
	order.Zones = d.zonesFor(nodes, order.Together, order.Single || group.Split, taken)
	order.RequestID = d.requestID(group.Unsent, &order)
	if order.Together && len(order.Zones) == 1 {
		taken.add(share{set.Name, group.Job}, order.Zones[0])
	}

	withdrawn, withdraw := context.WithCancel(d.ctx)
	a := &attempt{Attempt: &store.Attempt{Order: order, Nodeset: set.Name, Job: group.Job, Started: time.Now()}, serving: len(nodes), withdraw: withdraw}
	d.attempts[a.RequestID], d.journal.attempts[a.RequestID] = a, true
	members := map[string]gce.Member{}
	for _, n := range nodes {
		if n.Request.Tries == 0 {
			d.metrics.phase(set.Name, phaseQueued, a.Started.Sub(n.Request.At))
		}
		n.Request.Attempt, n.CloudBusy, n.ready, n.touched = a.RequestID, true, false, d.epoch
		d.save(n)
		if order.Single {
			member := gce.Member{Labels: spec.LabelsOf(n.Index)}
			if addr, static := set.Address(n.Index); static {
				member.Address = addr.String()
			}
			members[n.Name] = member
		}
	}
	d.metrics.bulkSize.Observe(float64(len(nodes)))
	detail := fmt.Sprintf("%s in %s", spec.Blueprint.MachineType, strings.Join(order.Zones, " or "))
	if !order.Single {
		detail = fmt.Sprintf("%d × %s, request %s", len(nodes), detail, order.RequestID)
	}
	d.note(note{reason: reconcile.Resume, message: "creating VMs", detail: detail}, nodes...)

	d.spawn(func(ctx context.Context) func() {
		creation := gce.Creation{
			Order: order, Blueprint: spec.Blueprint, Labels: spec.Labels, Withdrawn: withdrawn,
			Accepted: func(op gce.Operation) { d.post(ctx, func() { d.accepted(a, op) }) },
			Retrying: func(e *gce.Error) { d.post(ctx, func() { d.heldUp(a, e) }) },
		}
		var outcomes map[string]gce.Outcome
		if order.Single {
			outcomes = d.opts.Cloud.CreateEach(ctx, creation, members)
		} else {
			outcomes = d.opts.Cloud.Create(ctx, creation)
		}
		return func() { d.conclude(a, outcomes) }
	})
}

// requestID keeps the id and zones of a call that a crash interrupted, if the
// same call is still wanted: the cloud may have received it and not yet show any
// sign of that. Single inserts can be sent again in part.
func (d *Daemon) requestID(unsent string, order *gce.Order) string {
	before := d.unsent[unsent]
	if before == nil {
		return uuid.NewString()
	}
	delete(d.unsent, unsent)
	d.journal.attempts[unsent] = true
	allowed := d.catalog.zonesOf(d.nodes[order.Names[0]].Set)
	if before.Project != order.Project || before.Single != order.Single ||
		slices.ContainsFunc(before.Zones, func(zone string) bool { return !slices.Contains(allowed, zone) }) ||
		!order.Single && (before.Together != order.Together || !slices.Equal(before.Names, order.Names)) {
		return uuid.NewString()
	}
	order.Zones = before.Zones
	return unsent
}

func (d *Daemon) accepted(a *attempt, op gce.Operation) {
	if a.accepted && a.Single {
		return
	}
	a.accepted = true
	d.heldUp(a, nil)
	d.resolve(problemThrottled)
	if a.Single {
		return // it has an operation for each VM, and recovery searches for those
	}
	a.Operation, d.journal.attempts[a.RequestID] = &op, true
	for _, n := range d.pending {
		if n.ready {
			d.review(n) // it may have been gathering behind this call
		}
	}
}

func (d *Daemon) heldUp(a *attempt, e *gce.Error) {
	if e != nil && e.Class == gce.RateLimit {
		d.raise(problemThrottled, e.Error())
	}
	for _, name := range a.Names {
		if n := d.nodes[name]; n.servedBy(a) {
			n.LastError = e
		}
	}
}

func (n *node) servedBy(a *attempt) bool { return n.Resuming() && n.Request.Attempt == a.RequestID }

// unlink frees a node's resume from its create. A call that nobody waits for is
// not sent again; one that was accepted runs on, as operations cannot be cancelled.
func (d *Daemon) unlink(n *node) {
	if n.Request == nil {
		return
	}
	if a := d.attempts[n.Request.Attempt]; a != nil {
		if a.serving--; a.serving == 0 {
			a.withdraw()
		}
	}
	n.Request.Attempt = ""
}

func (d *Daemon) recoverAttempt(record *store.Attempt) {
	if record.Operation == nil {
		d.unsent[record.RequestID] = record
		for _, name := range record.Names {
			d.node(name).Unsure = true
		}
		return
	}
	a := &attempt{Attempt: record, withdraw: func() {}, recovered: true, accepted: true}
	d.attempts[a.RequestID] = a
	for _, name := range a.Names {
		n := d.node(name)
		n.CloudBusy = true
		if n.servedBy(a) {
			a.serving++
		}
	}
	order, op := a.Order, *a.Operation
	d.spawn(func(ctx context.Context) func() {
		outcomes := d.opts.Cloud.Follow(ctx, order, op)
		return func() { d.conclude(a, outcomes) }
	})
}

// dropUnsent forgets interrupted calls that no resume refers to any longer.
func (d *Daemon) dropUnsent() {
	for id, record := range d.unsent {
		if !slices.ContainsFunc(record.Names, func(name string) bool {
			n := d.nodes[name]
			return n != nil && n.Resuming() && n.Request.Attempt == id
		}) {
			delete(d.unsent, id)
			d.journal.attempts[id] = true
		}
	}
}
