package reconcile

import (
	"maps"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// decideSlice is decideNode for hosts that live and die together.
func (c *Cluster) decideSlice(w *rules.World, hosts []*fleet.Node, work *Work) []rules.Action {
	for _, n := range hosts {
		if v := n.Slurm(); n.Suspending() || !n.Resuming() && v != nil && !v.Has(slurm.PoweringUp|slurm.PowerUpRequested) {
			n.Summon(false)
		}
	}
	fleet.ShareHolds(hosts)
	actions := make([]rules.Action, len(hosts))
	for step, recorded := 0, true; recorded; step++ {
		if step == maxSteps {
			work.Undecided = hosts[0].Name
			break
		}
		for i, n := range hosts {
			actions[i] = c.decideNode(w, n, work)
		}
		rules.Couple(w, hosts, actions)
		recorded = false
		for i, a := range actions {
			if c.record(a.Verb, a) {
				actions[i], recorded = rules.Action{Node: a.Node}, true
			}
		}
	}
	if closed, known := rules.Closed(hosts); known {
		hosts[0].Close(closed)
	}
	asks := slices.ContainsFunc(actions, func(a rules.Action) bool { return needsAnswer(a) || a.Node.HasWork() && a.Node.Asks(fleet.NodeAndJobs) })
	for i, n := range hosts {
		if n.Summon(n.Summoned() || actions[i].Reason == fleet.SliceUp); asks {
			n.Ask(fleet.NodeAndJobs) // they are judged together, so by one answer
		}
	}
	return actions
}

// holding is a node's VM in an instance group that can only be deleted whole.
type holding struct {
	*fleet.Node
	vm fleet.VM
}

// deleteWhole lets a slice's VMs be deleted only all together. It goes by their
// instance group, since the config may have cut the nodeset differently since.
func (c *Cluster) deleteWhole(todo agenda) {
	wanted, holdings, deleting := map[gce.Ref]bool{}, map[gce.MIGName][]holding{}, map[*fleet.Node]int{}
	for i, a := range todo[rules.Delete] {
		for _, vm := range a.VMs {
			if vm.MIG.Whole() {
				wanted[vm.Ref], holdings[vm.MIG] = true, nil
			}
		}
		deleting[a.Node] = i
	}
	if len(wanted) == 0 {
		return
	}
	for _, n := range c.Fleet.All() {
		for _, vm := range n.VMs() {
			if held, goes := holdings[vm.MIG]; goes && vm.Ours {
				holdings[vm.MIG] = append(held, holding{n, vm})
			}
		}
	}
	occupied, joining := map[*fleet.Node]bool{}, map[*fleet.Node]bool{}
	for _, a := range slices.Concat(todo[rules.Update], todo[rules.Tell], todo[rules.Search], todo[rules.SendWork]) {
		occupied[a.Node] = true
	}
	for _, name := range slices.Sorted(maps.Keys(holdings)) {
		held := holdings[name]
		if slices.ContainsFunc(held, func(h holding) bool { return !wanted[h.vm.Ref] && !rules.GivesUp(h.Node, h.vm) }) {
			awaitSlice(todo, held, wanted, occupied)
			continue
		}
		for _, h := range held {
			if i, has := deleting[h.Node]; !wanted[h.vm.Ref] && has {
				todo[rules.Delete][i].VMs = append(todo[rules.Delete][i].VMs, h.vm)
			} else if !wanted[h.vm.Ref] {
				action := rules.Action{Node: h.Node, Verb: rules.Delete, Reason: fleet.SliceBroken, VMs: []fleet.VM{h.vm}}
				if h.Suspending() {
					action.Reason = fleet.ReasonFor(h.Request().Kind)
				}
				deleting[h.Node] = len(todo[rules.Delete])
				todo.add(action)
			}
			wanted[h.vm.Ref], joining[h.Node] = true, true
		}
	}
	for i, a := range todo[rules.Delete] {
		todo[rules.Delete][i].VMs = slices.DeleteFunc(a.VMs, func(vm fleet.VM) bool { return vm.MIG.Whole() && !wanted[vm.Ref] })
	}
	todo[rules.Delete] = slices.DeleteFunc(todo[rules.Delete], func(a rules.Action) bool { return len(a.VMs) == 0 })
	for _, verb := range []rules.Verb{rules.Search, rules.Relabel} {
		todo[verb] = slices.DeleteFunc(todo[verb], func(a rules.Action) bool { return joining[a.Node] })
	}
}

// awaitSlice calls off the deletes of a slice that still has a host in use.
func awaitSlice(todo agenda, held []holding, wanted map[gce.Ref]bool, occupied map[*fleet.Node]bool) {
	hasJob := slices.ContainsFunc(held, func(h holding) bool { return !wanted[h.vm.Ref] && h.LastView().Busy() })
	unseen := slices.ContainsFunc(held, func(h holding) bool { return !wanted[h.vm.Ref] && h.Slurm() == nil && !h.CloudBusy() })
	for _, h := range held {
		switch action, makesWay := rules.MakeWay(h.Node); {
		case hasJob: // the syncs will show when it has ended
		case unseen:
			h.Ask(fleet.NodeAndJobs)
		case makesWay && !occupied[h.Node]:
			todo.add(action)
			occupied[h.Node] = true
		}
		delete(wanted, h.vm.Ref)
	}
}
