package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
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
	nodes []*fleet.Node
}

// vms puts the planner's actions into words, and groups them.
func (p *planner) vms(ctx context.Context, w *rules.World, nodes []*fleet.Node, actions map[*fleet.Node]rules.Action) error {
	var batches []*batch
	byKey := map[string]*batch{}
	for _, n := range nodes {
		for _, f := range p.findings(w, n, actions) {
			key := fmt.Sprintf("%q %q", tableOf(n), f)
			if byKey[key] == nil {
				byKey[key] = &batch{finding: f, table: tableOf(n)}
				batches = append(batches, byKey[key])
			}
			byKey[key].nodes = append(byKey[key].nodes, n)
		}
	}
	for _, b := range batches {
		target := hostlist.Sorted(fleet.Names(b.nodes))
		change := Change{Action: b.action, Target: target, Why: b.why, Kind: VM, Count: len(b.nodes), Table: b.table, Values: b.values}
		switch b.action {
		case "":
			p.Notes = append(p.Notes, Note{target, b.why})
			continue
		case Delete:
			for _, n := range b.nodes {
				p.deleted[n.Name] = true
			}
		case Replace:
			change.Budget = 1
			if set := b.nodes[0].Set; set != nil {
				budget, size := p.state.Progress(w, set).Units(set)
				change.Jobs, change.Budget = p.cluster.JobsOn(fleet.Names(b.nodes)), budget*size
			}
			if err := p.describeReplacement(ctx, b, &change); err != nil {
				return err
			}
		}
		p.add(change)
	}
	return nil
}

func tableOf(n *fleet.Node) string {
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
func (p *planner) findings(w *rules.World, n *fleet.Node, actions map[*fleet.Node]rules.Action) []finding {
	action, failure := actions[n], n.Failure()
	vm, exists := n.Current()
	spec := p.catalog.Spec(tableOf(n))
	cause, stale := w.Stale(n)
	draining := n.LastView().DrainedFor(fleet.Stale)
	var found []finding
	switch {
	case action.Reason == fleet.Stale && slices.Contains(action.Steps, slurm.SetUndrain):
		found = append(found, finding{action: Update, why: "its replacement is called off, so it is undrained"})
	case action.Reason == fleet.Stale, stale && draining && !action.Repair && !n.HasFailure():
		return []finding{replacement(n, vm, spec, cause)}
	case action.Verb == rules.Delete:
		return p.deletion(n, action)
	case n.HasFailure() && exists && vm.Deletable():
		return []finding{{action: Delete, why: fmt.Sprintf("%s: %s, so the node is failed and powered down", failure.Reason, failure.Detail)}}
	case n.HasFailure():
		return []finding{note("%s: %s, so the node is failed", failure.Reason, failure.Detail)}
	case action.Reason == fleet.Preempted && action.Verb == rules.Update:
		return []finding{{action: Delete, why: "preempted: Compute Engine has given notice, and the node is idle"}}
	case action.Reason == fleet.Duplicate && action.Verb == rules.Update:
		return []finding{{action: Delete, why: "duplicate: nothing says which of its VMs Slurm uses, so the idle node is powered down"}}
	case exists && goesWithSlice(n, actions) != "":
		return []finding{{action: Delete, why: "slice_broken: " + goesWithSlice(n, actions)}}
	case action.Verb == rules.Create:
		return []finding{creation(spec, "instances."+n.Group.Name+" calls for it, and it does not exist")}
	case action.Reason == fleet.MinNodes:
		return []finding{creation(spec, "it is one of min_nodes, and is off")}
	case action.Reason == fleet.SpareNodes:
		return []finding{creation(spec, "it is to be a spare node")}
	case action.Reason == fleet.Idle:
		return []finding{{action: Delete, why: "idle: it has had no job for the nodeset's suspend_time, and is no spare"}}
	case n.Resuming() && p.queued[n.Name]:
		return nil // its order has a note
	case n.Resuming() && !exists:
		return []finding{creation(spec, "Slurm is powering it up")}
	case action.Verb == rules.Relabel:
		found = append(found, relabelling(n, vm, spec))
	case action.Verb == rules.Report && (!stale || vm.Deletable()):
		return p.reported(n, action)
	}
	switch {
	case stale:
		found = append(found, note("out of date (%s), but skipped: %s", whyStale(cause), obstacle(n, vm)))
	case exists && (n.Set != nil || n.Group != nil):
		found = append(found, drift(n, vm, spec)...)
	}
	return found
}

// goesWithSlice says why a host's VM follows another's, or returns "".
func goesWithSlice(n *fleet.Node, actions map[*fleet.Node]rules.Action) (why string) {
	for _, host := range n.Hosts() {
		a := actions[host]
		if _, obstacle := host.Obstacle(); obstacle != "" {
			return ""
		} else if a.Reason == fleet.SliceBroken {
			why = "its slice has lost a host"
		} else if n.Sliced() && (a.Rollout || host.LastView().DrainedFor(fleet.Stale) && !slices.Contains(a.Steps, slurm.SetUndrain)) {
			why = "another host of its slice is replaced"
		}
	}
	return why
}

func creation(spec *instance.Spec, why string) finding {
	return finding{action: Create, why: why, values: []Value{{Name: "machine_type", New: spec.Blueprint.MachineType}}}
}

func (p *planner) deletion(n *fleet.Node, action rules.Action) []finding {
	why := string(action.Reason)
	switch action.Reason {
	case fleet.Orphan:
		why += ": Slurm has the node powered down"
	case fleet.Duplicate:
		why += ": the node has another VM, which stays"
	case fleet.StuckOn:
		why += ": Slurm does not power the idle node down"
	case fleet.FreshBoot:
		why += ": it booted too early for Slurm to accept it"
	case fleet.NodeRemoved:
		why = whyEdit + ": the node is dropped, and its VM goes once Slurm powers it down or no longer has it"
	}
	found := []finding{{action: Delete, why: why}}
	if action.Reason == fleet.NodeRemoved && len(p.cluster.Jobs[n.Name]) > 0 {
		found = append(found, note("jobs are running here, so these nodes stay in Slurm until those have ended or are cancelled, and take no new ones"))
	}
	return found
}

func (p *planner) reported(n *fleet.Node, action rules.Action) []finding {
	command := `"slurm-gcpd destroy ` + tableOf(n) + `"`
	if p.catalog.Spec(tableOf(n)) != nil || tableOf(n) == "" {
		command = `"slurm-gcpd destroy" with these names` // the table's other VMs are to stay
	}
	switch action.Reason {
	case fleet.NotInSlurm:
		return nil // its nodeset's change says so
	case fleet.Dropped:
		return []finding{note("dropped from the config, and kept; only %s deletes it", command)}
	case fleet.Unclaimed, fleet.OtherCluster:
		if action.Detail != "" {
			return []finding{note("left alone: %s", action.Detail)}
		}
		return []finding{note("labelled as this cluster's, and no longer in the config or Slurm; the daemon deletes it soon if it knew the node, and otherwise only %s does", command)}
	case fleet.Held:
		return []finding{note(`held, so it is kept until "slurm-gcpd release"`)}
	case fleet.Protected:
		return []finding{note("protected against deletion, so it is kept")}
	case fleet.NameTaken:
		return []finding{note("a VM that is not this cluster's has this name, and is left alone")}
	}
	return []finding{note(`left alone (%s); "slurm-gcpd explain" says more`, action.Reason)}
}
