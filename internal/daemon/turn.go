package daemon

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
)

// A node's record-keeping settles within a few steps; this only bounds a bug.
const (
	maxSteps  = 8
	undecided = "the rules undo each other for a node; please report this as a bug"
)

// task is an action with its node.
type task struct {
	*node
	action reconcile.Action
}

func nodesOf(tasks []task) []*node {
	nodes := make([]*node, len(tasks))
	for i, t := range tasks {
		nodes[i] = t.node
	}
	return nodes
}

// agenda is the work that one turn has decided on.
type agenda map[reconcile.Verb][]task

func (d *Daemon) world() *reconcile.World {
	w := &reconcile.World{Config: d.cfg, Now: time.Now(), Watching: d.masters.other, Shadow: d.opts.Shadow, Slurm: d.syncs.settings, Nodesets: map[string]reconcile.Nodeset{}, Groups: map[string]reconcile.Nodeset{}}
	for _, set := range d.cfg.Nodesets {
		known := d.catalog.describe(set.Machine, d.catalog.specs[set.Name], set.Zones)
		known.Ready = known.Ready && !d.catalog.awaitsFirstRead(set) && !d.awaitsSweep(set)
		known.Resting = reconcile.Resting(d.health[set.Name], w.Now) || d.catalog.dormant(set, w.Now)
		known.Proven, known.Halted = d.rollouts[set.Name].proven, d.rollouts[set.Name].halted != ""
		w.Nodesets[set.Name] = known
	}
	for _, group := range d.cfg.Groups {
		w.Groups[group.Name] = d.catalog.describeGroup(group)
	}
	return w
}

// turn decides on the nodes that have news, records, and acts.
func (d *Daemon) turn() {
	if d.term == nil {
		return
	}
	if len(d.toReview) > 0 {
		d.decideAndAct()
	}
	d.startLook()
	d.startJobLook()
	d.steerRests()
	d.steerPolicies()
	d.steerMIGs()
	d.readLimits()
	d.sendComments()
	d.restoreNoRequeue()
	d.commit()
}

func (d *Daemon) decideAndAct() {
	isSync := d.syncs.fresh
	d.syncs.fresh = false
	if isSync {
		d.proveSpecs(d.world())
	}
	whole := d.reviewSlices()
	slices.SortFunc(d.toReview, byRank)
	w, nodes := d.world(), d.toReview
	w.Failing = anyFailing(d.pending) || slices.ContainsFunc(nodes, func(n *node) bool { return n.Failure != nil })
	work := d.plan(w, nodes, d.decideSlices(w, whole), isSync)
	d.deleteWhole(work)
	if d.opts.Shadow {
		d.shadowWork(nodes, work)
	}

	for _, t := range work[reconcile.AskSlurm] {
		// A node that waits for Slurm to move asks again at the next tick.
		if v := t.Slurm; t.action.OnlyJobs {
			d.jobLooks.asked[t.Name] = t.node
		} else if v == nil || (t.Failure != nil || t.LacksJobData) && !v.JobsRead {
			d.askSlurm(t.node)
		}
	}
	if len(work[reconcile.ReadSpec]) > 0 {
		d.readCatalog()
	}
	if isSync && d.mayTidy() {
		d.describeNodes(nodes)
	}
	d.verify(work[reconcile.Verify])
	d.delete(work[reconcile.Delete])
	d.relabel(work[reconcile.Relabel])
	d.workOnHosts(work)
	d.tell(work[reconcile.Tell])
	d.update(work[reconcile.Update])

	d.endReview()
	for _, t := range work[reconcile.Create] {
		d.createMember(t.node)
	}
	if slices.ContainsFunc(nodes, func(n *node) bool { return n.ready }) {
		d.createReady(w)
	}
}

// plan asks the planner about each node. Repairs and replacements that Slurm did
// not ask for begin only in a sync, which sees them all and can limit them.
func (d *Daemon) plan(w *reconcile.World, nodes []*node, decided map[*node]reconcile.Action, isSync bool) agenda {
	work := agenda{}
	var repairs, replacements []reconcile.Repair
	for _, n := range nodes {
		action, isDecided := decided[n]
		if !isDecided {
			action = d.decide(w, n)
		}
		if n.Slurm != nil || n.InGroup() && !n.CloudBusy {
			d.noteFinding(w, n, action)
			n.Approved = false
		}
		n.ready = action.Verb == reconcile.Create
		switch {
		case action.Rollout:
			replacements = append(replacements, reconcile.Repair{Node: &n.Node, Action: action})
		case action.Verb == reconcile.Verify && action.Repair:
			repairs = append(repairs, reconcile.Repair{Node: &n.Node, Action: action})
		case action.Verb == reconcile.Create && n.Group == nil:
			// It is ready, and goes with whichever others are.
		case action.Verb != reconcile.Nothing:
			work[action.Verb] = append(work[action.Verb], task{n, action})
		}
	}
	if isSync {
		work[reconcile.Verify] = append(work[reconcile.Verify], d.approve(w, repairs)...)
		if !w.Watching {
			work[reconcile.Update] = slices.Concat(work[reconcile.Update], d.trials(w), d.canaries(w))
		}
		d.admit(w, replacements, work)
	}
	return work
}

// decide returns the node's next action on the outside, having done the
// record-keeping that comes before it.
func (d *Daemon) decide(w *reconcile.World, n *node) reconcile.Action {
	for range maxSteps {
		action := reconcile.Decide(w, &n.Node)
		if !d.keepRecords(n, action.Verb, action) {
			return action
		}
	}
	d.log.Error(undecided, zap.String("nodes", n.Name))
	return reconcile.Action{}
}
