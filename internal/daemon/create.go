package daemon

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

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

// wave is what the orders of one turn share. Its functions do their work once,
// and only if an order needs them.
type wave struct {
	zones     jobZones
	policyUse func() map[string]int
	owners    func() *owners
}

// createReady sends the nodes that are ready.
func (d *Daemon) createReady(w *reconcile.World) {
	groups := placement.Groups(d.wholeSlices(d.scarceFirst(d.readyNodes(w))), func(id slurm.JobID) int { return d.jobs[id].size })
	if len(groups) == 0 {
		return
	}
	gathering := map[string]bool{}
	for _, a := range d.attempts {
		if !a.Together && !a.accepted && !a.Single && w.Now.Sub(a.Started) < gatherLimit {
			gathering[a.Nodeset] = true
		}
	}
	shared := wave{zones: d.jobZonesWithout(nil), policyUse: sync.OnceValue(d.policyUse), owners: sync.OnceValue(d.readOwners)}
	groups = slices.DeleteFunc(groups, func(g placement.Group) bool { return g.Job == 0 && gathering[g.Nodeset] })
	for i := 0; i < len(groups); i++ {
		groups = slices.Insert(groups, i+1, d.create(groups[i], shared)...)
	}
}

// readyNodes leaves out the nodes of a job that has one still waiting, as for a
// delete: they could only idle.
func (d *Daemon) readyNodes(w *reconcile.World) []placement.Node {
	incomplete := map[share]bool{}
	var ready []*node
	for _, n := range d.roster {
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
	nodes := make([]placement.Node, 0, len(ready))
	for _, n := range ready {
		if slices.ContainsFunc(n.Request.Jobs, func(job slurm.JobID) bool { return incomplete[share{n.Set.Name, job}] }) {
			continue
		}
		node := placement.Node{Name: n.Name, Nodeset: n.Set.Name, Jobs: n.Request.Jobs, Unsent: n.Request.Attempt, Kind: strings.Join(n.Request.Tried, " ")}
		if n.Set.SpreadOverZones {
			node.Jobs = nil // it stays all or nothing through the rollback
		}
		if len(n.Set.StaticIPs) > 0 {
			node.Kind = n.Name // sharing an order would save no call
		} else if n.Set.JobLabels {
			node.Kind += fmt.Sprint(n.Request.Jobs)
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// create orders a group's VMs, or returns the smaller groups to order instead.
func (d *Daemon) create(group placement.Group, shared wave) []placement.Group {
	nodes := make([]*node, len(group.Nodes))
	for i, name := range group.Nodes {
		nodes[i] = d.nodes[name]
	}
	choice, smaller := d.routeOrder(group, nodes, shared.zones)
	if choice != nil {
		d.order(group, nodes, choice, shared)
	}
	return smaller
}

// order records an order, and sends it.
func (d *Daemon) order(group placement.Group, nodes []*node, choice *route, shared wave) {
	set := nodes[0].Set
	unsent := d.takeUnsent(group.Unsent, set)
	r := d.catalog.ladders[set.Name][choice.Rung]
	record := &store.Attempt{
		Order: gce.Order{
			RequestID: d.opts.NewID(), Project: set.Project, Region: set.Region, Zones: choice.Zones, Names: group.Nodes,
			Together: group.Job != 0, Single: len(choice.migs) == 0 && (len(set.StaticIPs) > 0 || r.spec.Blueprint.PerVM()), MIGs: choice.migs,
		},
		Nodeset: set.Name, Job: group.Job, Rung: choice.Rung, Started: time.Now(),
	}
	parts := partsOf(record, nodes, r, d.policyNames(nodes, group.Job, choice.Choice, shared.policyUse))
	// The cloud may have received an interrupted order and show no sign of it yet.
	if unsent != nil && (unsent.InParts && record.InParts || !unsent.InParts && !record.InParts && slices.Equal(unsent.Names, record.Names)) {
		record.RequestID = unsent.RequestID
	}
	if record.Together && len(record.Zones) == 1 {
		shared.zones.add(set.Name, group.Job, record.Zones[0])
	}

	withdrawn, withdraw := context.WithCancel(d.ctx)
	a := &attempt{Attempt: record, serving: len(nodes), withdraw: withdraw}
	d.attempts[a.RequestID], d.journal.attempts[a.RequestID] = a, true
	for _, n := range nodes {
		if n.Request.Tries == 0 {
			d.metrics.phase(set.Name, phaseQueued, a.Started.Sub(n.Request.At))
		}
		n.Request.Attempt, n.CloudBusy, n.ready, n.touched = a.RequestID, true, false, d.epoch
		n.Confirmed = time.Time{}
		d.save(n)
		if !n.Nowhere {
			d.askSlurm(n) // for its address: a scancel or a reconfigure would have Slurm look up its name
		}
	}
	d.metrics.bulkSize.Observe(float64(len(nodes)))
	d.note(note{reason: reconcile.Resume, message: "creating VMs", detail: describeOrder(record, r)}, nodes...)

	creation := gce.Creation{Order: record.Order, Blueprint: r.spec.Blueprint, Labels: r.spec.Labels, Withdrawn: withdrawn, Queue: d.queueFor(a, choice.runFor)}
	preparePolicy, jobLabels := d.preparePolicies(set, a), jobLabelsFor(nodes, shared)
	send := func(ctx context.Context) func() {
		creation.Accepted = func(op gce.Operation) { d.post(ctx, func() { d.accepted(a, op) }) }
		creation.Retrying = func(e *gce.Error) { d.post(ctx, func() { d.heldUp(a, e) }) }
		if labels := jobLabels(); labels != nil {
			creation.DiskLabels = labels
			for i := range parts {
				parts[i].Labels = maps.Clone(parts[i].Labels)
				maps.Copy(parts[i].Labels, labels)
			}
		}
		outcomes := d.opts.Cloud.CreateParts(ctx, creation, parts, preparePolicy)
		return func() { d.conclude(a, outcomes) }
	}
	d.spawn(send)
}

// takeUnsent returns an order that a crash interrupted, if the config still allows it.
func (d *Daemon) takeUnsent(id string, set *config.Nodeset) *store.Attempt {
	before, ladder := d.unsent[id], d.catalog.ladders[set.Name]
	if before == nil {
		return nil
	}
	delete(d.unsent, id)
	d.journal.attempts[id] = true
	if before.Project != set.Project || before.Rung >= len(ladder) ||
		slices.ContainsFunc(before.Zones, func(zone string) bool { return !slices.Contains(ladder[before.Rung].usableZones(time.Now()), zone) }) {
		return nil
	}
	return before
}

// partsOf splits an order into calls, and notes in its record what that needs.
func partsOf(record *store.Attempt, nodes []*node, r *rung, policies []string) []gce.Part {
	if len(record.MIGs) > 0 {
		return migParts(record, r)
	}
	var parts []gce.Part
	for i, n := range nodes {
		if last := len(parts) - 1; record.Single || last < 0 || parts[last].Policy != policies[i] || len(parts[last].Names) == gce.MaxBulk {
			part := gce.Part{Policy: policies[i], Labels: r.spec.LabelsOf(n.Index)}
			if addr, static := n.Set.Address(n.Index); static {
				part.Address = addr.String()
			}
			parts = append(parts, part)
		}
		parts[len(parts)-1].Names = append(parts[len(parts)-1].Names, n.Name)
		if policies[i] != "" {
			if record.Policies == nil {
				record.Policies = map[string]int{}
			}
			record.Policies[policies[i]]++
		}
	}
	record.InParts = !record.Whole(parts)
	return parts
}

// jobLabelsFor returns what the order's task calls for its job labels, if any.
func jobLabelsFor(nodes []*node, shared wave) func() map[string]string {
	jobs := nodes[0].Request.Jobs
	if !nodes[0].Set.JobLabels || len(jobs) != 1 {
		return func() map[string]string { return nil }
	}
	read, job := shared.owners(), jobs[0]
	read.jobs = append(read.jobs, job)
	return func() map[string]string { return read.labels(job) }
}

func describeOrder(a *store.Attempt, r *rung) string {
	text := fmt.Sprintf("%s %s in %s", r.provisioning(), r.offer.MachineType, strings.Join(a.Zones, " or "))
	if r.offer.Reservation != "" {
		text += ", from reservation " + r.offer.Reservation
	}
	if a.Rung > 0 {
		text += fmt.Sprintf(" (fallback %d)", a.Rung)
	}
	if policies := slices.Sorted(maps.Keys(a.Policies)); len(policies) > 0 {
		text += ", placed by " + strings.Join(policies, ", ")
	}
	if len(a.MIGs) > 0 {
		return text + describeMIGs(a.MIGs)
	}
	if a.Single {
		return text // a line for all such nodes, not for each
	}
	return text + ", request " + a.RequestID
}
