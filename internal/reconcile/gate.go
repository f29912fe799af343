package reconcile

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// gate answers "may this be done now?": by the guards, the budgets, the fences and the mode. Repairs and
// replacements that Slurm did not ask for begin only in a sync, which sees them all and can limit them.
func (c *Cluster) gate(w *rules.World, due []*fleet.Node, actions []rules.Action, isSync bool) agenda {
	todo := agenda{}
	var repairs, replacements []rules.Action
	free := actions[:0]
	for _, a := range actions {
		switch {
		case w.Mode == fleet.Preview:
			free = append(free, a)
		case a.Rollout:
			replacements = append(replacements, a)
		case a.Verb == rules.Search && a.Repair:
			repairs = append(repairs, a)
		default:
			free = append(free, a)
		}
	}
	for _, alike := range fleet.GroupBy(free, func(a rules.Action) rules.Verb { return a.Verb }) {
		todo[alike[0].Verb] = alike
	}
	if isSync {
		if todo.add(c.guard(repairs)...); w.Mode != fleet.Watching {
			todo.add(c.trials(w)...)
		}
		todo.add(c.admit(w, replacements)...)
	}
	switch c.deleteWhole(todo); w.Mode {
	case fleet.Shadow:
		c.holdBack(todo)
	case fleet.Acting, fleet.Watching:
		fence(w, todo, due)
	case fleet.Preview:
	}
	return todo
}

// trials powers up one node of each nodeset whose VMs have yet to show that they work. A job
// could not do that for us: it would be the one to suffer.
func (c *Cluster) trials(w *rules.World) (actions []rules.Action) {
	f := c.Fleet
	for _, set := range f.Config.Nodesets {
		if f.Pauses == nil {
			break
		}
		var n *fleet.Node
		if health, t := f.Nodeset(set.Name).Health, w.Tables[set.Name]; health.Breaker && !f.Now.Before(health.Until) {
			if i := slices.IndexFunc(f.In(set), (*fleet.Node).Available); i >= 0 {
				n = f.In(set)[i]
				f.SetHealth(set.Name, fleet.AfterTrial(health, f.Config.Daemon, f.Now, n.Seen().ResumeTimeout))
			}
		} else if (!t.Proven || t.Halted != "") && !t.Resting && t.Ready {
			n = canary(f.In(set))
		}
		if n != nil {
			actions = append(actions, rules.Action{Node: n, Verb: rules.Update, Reason: fleet.Trial, Steps: []slurm.Transition{slurm.SetPowerUp}})
		}
	}
	return actions
}

// canary returns a replaced node on which to try a new spec. Otherwise a broken
// template would show only after every working VM had been given up. Any node may stand in
// for one that has failed and that an administrator keeps off.
func canary(nodes []*fleet.Node) (found *fleet.Node) {
	needsStandIn := false
	for _, n := range nodes {
		keptOff := n.ReplacementFailed() && n.AdminHoldsSlice()
		if n.Replacing() && n.Static && !keptOff || n.Resuming() || n.Unregistered() || n.LastView().Has(slurm.PowerUpRequested|slurm.PoweringUp) {
			return nil // one is on its way
		}
		if found == nil && n.Replacing() && n.Available() {
			found = n
		}
		needsStandIn = needsStandIn || keptOff
	}
	if found == nil && needsStandIn {
		if i := slices.IndexFunc(nodes, (*fleet.Node).Available); i >= 0 {
			return nodes[i]
		}
	}
	return found
}
