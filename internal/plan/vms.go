package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// finding is what is to be said about one node or group member. Without an
// action it is a note.
type finding struct {
	action Action
	why    string
	values []Value
	// shape tells apart stale VMs whose metadata or interfaces may differ.
	shape instance.Fingerprint
}

// batch is the nodes of one table that have the same finding.
type batch struct {
	finding
	table string
	nodes []*reconcile.Node
}

func (b *batch) names() []string {
	names := make([]string, len(b.nodes))
	for i, n := range b.nodes {
		names[i] = n.Name
	}
	return names
}

// vms asks the daemon's rules about every name, and groups their answers.
func (p *planner) vms(ctx context.Context, w *reconcile.World, nodes []*reconcile.Node) error {
	var batches []*batch
	byKey := map[string]*batch{}
	inUse := map[*config.Nodeset]int{}
	for _, n := range nodes {
		if len(n.VMs) > 0 || n.Static && n.Admin == nil {
			inUse[n.Set]++
		}
		for _, f := range p.findings(w, n) {
			key := fmt.Sprintf("%q %q", tableOf(n), f)
			if byKey[key] == nil {
				byKey[key] = &batch{finding: f, table: tableOf(n)}
				batches = append(batches, byKey[key])
			}
			byKey[key].nodes = append(byKey[key].nodes, n)
		}
	}
	for _, b := range batches {
		target := hostlist.Sorted(b.names())
		change := Change{Action: b.action, Target: target, Why: b.why, Kind: VM, Count: len(b.nodes), Table: b.table, Values: b.values}
		switch b.action {
		case "":
			p.Notes = append(p.Notes, Note{target, b.why})
			continue
		case Replace:
			change.Budget = 1
			if set := b.nodes[0].Set; set != nil {
				change.Jobs, change.Budget = p.cluster.JobsOn(b.names()), replacementBudget(set, inUse[set])
			}
			if err := p.describeReplacement(ctx, b, &change); err != nil {
				return err
			}
		}
		p.add(change)
	}
	return nil
}

func (p *planner) world() *reconcile.World {
	w := &reconcile.World{Config: p.cfg, Now: time.Now(), Nodesets: map[string]reconcile.Nodeset{}, Groups: map[string]reconcile.Nodeset{}}
	for _, set := range p.cfg.Nodesets {
		w.Nodesets[set.Name] = reconcile.Nodeset{Spec: p.specs[set.Name], Ready: true}
	}
	for _, group := range p.cfg.Groups {
		w.Groups[group.Name] = reconcile.Nodeset{Spec: p.specs[group.Name], Ready: true}
	}
	return w
}

// nodes returns the config's names and those of our other VMs, as a daemon
// that had been running all along would know them.
func (p *planner) nodes(w *reconcile.World) []*reconcile.Node {
	vms := map[string][]reconcile.VM{}
	for _, vm := range p.inventory.VMs {
		vms[vm.Name] = append(vms[vm.Name], reconcile.VM{VM: vm})
	}
	var all []*reconcile.Node
	add := func(n *reconcile.Node) {
		n.VMs, n.Confirmed = vms[n.Name], w.Now
		delete(vms, n.Name)
		p.observe(w, n)
		all = append(all, n)
	}
	for _, set := range p.cfg.Nodesets {
		for i, name := range set.Nodes {
			add(&reconcile.Node{Name: name, Set: set, Index: i, Static: i < set.MinNodes})
		}
	}
	for _, group := range p.cfg.Groups {
		for i, name := range group.Names {
			add(&reconcile.Node{Name: name, Group: group, Index: i})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(vms)) {
		add(&reconcile.Node{Name: name})
	}
	shareHolds(all)
	return all
}

func (p *planner) observe(w *reconcile.World, n *reconcile.Node) {
	node, known := p.cluster.Nodes[n.Name]
	view := &reconcile.View{Node: node, Known: known, JobsRead: true, Jobs: p.cluster.Jobs[n.Name]}
	if vm, exists := n.Primary(); exists && known {
		n.Boot = &store.Boot{VM: vm.Ref, Spot: vm.Spot, Since: vm.Created, Registered: view.Up()}
		if reconcile.Draining(node) && strings.Contains(node.Reason, "slurm-gcpd replace") {
			n.Replace = vm.ID // the command is in the daemon's records, and shows only here
		}
	}
	if n.Set == nil && !node.Has(slurm.Dynamic) {
		view = &reconcile.View{JobsRead: true} // as Slurm will be, once it has the new files
	}
	n.Observe(view, w.Now)
}

// decide returns the daemon's action once any grace period has passed, and the
// sync's guards have let it through.
func decide(w *reconcile.World, n *reconcile.Node) reconcile.Action {
	action := reconcile.Decide(w, n)
	if action.Reason == reconcile.JobLabels { // no config changes those
		n.Billing = reconcile.Billing{VM: action.VMs[0].ID, Job: action.Jobs[0]}
		action = reconcile.Decide(w, n)
	}
	if action.Verb == reconcile.Suspect {
		n.Suspicion = reconcile.Suspicion{Reason: action.Reason}
		action = reconcile.Decide(w, n)
	}
	if action.Verb == reconcile.Verify {
		n.Approved = true
		action = reconcile.Decide(w, n)
	}
	return action
}

func tableOf(n *reconcile.Node) string {
	switch {
	case n.Set != nil:
		return n.Set.Name
	case n.Group != nil:
		return n.Group.Name
	}
	vm, _ := n.Current()
	return cmp.Or(vm.Group, vm.Nodeset)
}

func note(format string, args ...any) finding { return finding{why: fmt.Sprintf(format, args...)} }

// findings puts the daemon's decision into words.
func (p *planner) findings(w *reconcile.World, n *reconcile.Node) []finding {
	action := decide(w, n)
	vm, exists := n.Current()
	spec := p.specs[tableOf(n)]
	cause, stale := n.Stale(w)
	draining := reconcile.Draining(n.Slurm.Node)
	var found []finding
	switch {
	case action.Reason == reconcile.Stale && slices.Contains(action.Steps, slurm.SetUndrain):
		found = append(found, finding{action: Update, why: "its replacement is called off, so it is undrained"})
	case action.Reason == reconcile.Stale, stale && draining && !action.Repair:
		return []finding{replacement(n, vm, spec, cause)}
	case action.Verb == reconcile.Delete:
		return p.deletion(n, action)
	case action.Verb == reconcile.Fail && exists && vm.Deletable():
		return []finding{{action: Delete, why: fmt.Sprintf("%s: %s, so the node is failed and powered down", action.Reason, action.Detail)}}
	case action.Verb == reconcile.Fail:
		return []finding{note("%s: %s, so the node is failed", action.Reason, action.Detail)}
	case action.Verb == reconcile.Create:
		return []finding{creation(spec, "instances."+n.Group.Name+" calls for it, and it does not exist")}
	case action.Reason == reconcile.MinNodes:
		return []finding{creation(spec, "it is one of min_nodes, and is off")}
	case action.Verb == reconcile.Expect && p.queued[n.Name]:
		return nil // its order has a note
	case action.Verb == reconcile.Expect && !exists:
		return []finding{creation(spec, "Slurm is powering it up")}
	case action.Verb == reconcile.Relabel:
		found = append(found, relabelling(n, vm, spec))
	case action.Verb == reconcile.Report && (!stale || vm.Deletable()):
		return p.reported(n, action)
	}
	switch {
	case stale:
		found = append(found, note("stale (%s), but passed over: %s", whyStale(cause), obstacle(n, vm)))
	case exists && (n.Set != nil || n.Group != nil):
		found = append(found, drift(n, vm, spec)...)
	}
	return found
}

func creation(spec *instance.Spec, why string) finding {
	return finding{action: Create, why: why, values: []Value{{Name: "machine_type", New: spec.Blueprint.MachineType}}}
}

func (p *planner) deletion(n *reconcile.Node, action reconcile.Action) []finding {
	why := string(action.Reason)
	switch action.Reason {
	case reconcile.Orphan:
		why += ": Slurm has the node powered down"
	case reconcile.Duplicate:
		why += ": the node has another VM, which stays"
	case reconcile.FreshBoot:
		why += ": it booted too early for Slurm to accept it"
	case reconcile.NodeRemoved:
		why = whyEdit + ": the node is dropped, and its VM goes once Slurm powers it down or no longer has it"
	}
	found := []finding{{action: Delete, why: why}}
	if action.Reason == reconcile.NodeRemoved && len(p.cluster.Jobs[n.Name]) > 0 {
		found = append(found, note("jobs are running here, which Slurm ends if it is restarted without these nodes; drain them first"))
	}
	return found
}

func (p *planner) reported(n *reconcile.Node, action reconcile.Action) []finding {
	command := `"slurm-gcpd destroy ` + tableOf(n) + `"`
	if p.specs[tableOf(n)] != nil || tableOf(n) == "" {
		command = `"slurm-gcpd destroy" with these names` // the table's other VMs are to stay
	}
	switch action.Reason {
	case reconcile.NotInSlurm:
		return nil // its nodeset's change says so
	case reconcile.Dropped:
		return []finding{note("dropped from the config, and kept; only %s deletes it", command)}
	case reconcile.Unclaimed, reconcile.OtherCluster:
		if action.Detail != "" {
			return []finding{note("left alone: %s", action.Detail)}
		}
		return []finding{note("marked as this cluster's, but unknown to the config and to Slurm, so it may be a namesake's; %s deletes it", command)}
	case reconcile.Held:
		return []finding{note(`held, so it is kept until "slurm-gcpd release"`)}
	case reconcile.Protected:
		return []finding{note("protected against deletion, so it is kept")}
	case reconcile.NameTaken:
		return []finding{note("a VM that is not ours has this name, and is left alone")}
	}
	return []finding{note(`left alone (%s); "slurm-gcpd explain" says more`, action.Reason)}
}
