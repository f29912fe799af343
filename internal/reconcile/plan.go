package reconcile

import (
	"cmp"
	"maps"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/order"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/upkeep"
)

// A node's record-keeping settles within a few steps; this only bounds a bug.
const maxSteps = 8

// A turn that has this many actions most likely has one for each node, and growing the list bit by bit would set the peak of memory.
const manyActions = 1000

// Work is the calls that a turn has decided on. Each is on record as begun, and its result
// goes to the method that is named here.
type Work struct {
	ReadCatalog bool
	Searches    []Search           // Searched
	Deletes     []Delete           // Deleted
	Relabels    []rules.Action     // Relabelled
	HostWork    []*fleet.Node      // Node.EndWork
	Telling     *Telling           // Told
	Updating    *Updating          // Updated
	Facts       []slurm.NodeFacts  // has no result
	Orders      []order.Call       // OrderEnded
	Members     []order.MemberCall // MemberEnded
	Withdrawn   []*order.Order     // has no result
	Upkeep      upkeep.Work

	// Actions stand in for all of those in a Preview.
	Actions []rules.Action
	// Undecided names a node for which the rules undo each other, which is a bug.
	Undecided string
}

// agenda is a turn's actions.
type agenda map[rules.Verb][]rules.Action

func (g agenda) add(actions ...rules.Action) {
	for _, a := range actions {
		g[a.Verb] = append(g[a.Verb], a)
	}
}

// Plan decides on the nodes that have news, and on all that follows from them.
func Plan(c *Cluster) (work Work) {
	f, isSync := c.Fleet, c.isSync
	if c.isSync = false; isSync {
		for _, set := range f.Config.Nodesets {
			f.Prove(set, c.Catalog.Spec(set.Name))
		}
		c.Limits.Review(true)
	}
	if due := f.Due(); len(due) > 0 {
		w := c.World()
		c.countSpares(w)
		todo := c.gate(w, due, c.decide(w, due, &work), isSync)
		if f.Mode == fleet.Preview {
			for _, verb := range slices.Sorted(maps.Keys(todo)) {
				work.Actions = append(work.Actions, todo[verb]...)
			}
			return work
		}
		if isSync && f.MayTidy() {
			work.Facts = facts(w, due)
		}
		c.begin(w, todo, &work)
	}
	if c.Upkeep.IsDue() {
		c.Limits.Review(false)
	}
	work.Withdrawn, work.Upkeep = c.Orders.Withdrawals(), c.Upkeep.Plan(c.Orders.InPolicies, isSync)
	return work
}

// decide returns each node's next action on the outside, having done the record-keeping that comes before it.
func (c *Cluster) decide(w *rules.World, due []*fleet.Node, work *Work) (actions []rules.Action) {
	sliced := map[*fleet.Node]rules.Action{}
	for i, n := range due {
		if len(actions) == manyActions {
			actions = slices.Grow(actions, len(due)-i)
		}
		action, decided := sliced[n]
		if !decided && n.Sliced() {
			for _, a := range c.decideSlice(w, n.Hosts(), work) {
				sliced[a.Node] = a
			}
			action = sliced[n]
		} else if !decided {
			action = c.decideNode(w, n, work)
		}
		if n.Slurm() != nil || n.InGroup() && !n.CloudBusy() {
			noteFinding(w, action)
		}
		if action.Verb != rules.Nothing {
			actions = append(actions, action)
		}
	}
	return actions
}

func (c *Cluster) decideNode(w *rules.World, n *fleet.Node, work *Work) rules.Action {
	for range maxSteps {
		if action := rules.Decide(w, n); !c.record(action.Verb, action) {
			return action
		}
	}
	work.Undecided = n.Name
	return rules.Action{Node: n}
}

// record carries out the verbs that change only our records, and reports whether verb is one.
func (c *Cluster) record(verb rules.Verb, a rules.Action) bool {
	switch n := a.Node; verb {
	case rules.Fail:
		n.Fail(fleet.Cause{Reason: a.Reason, Detail: a.Detail, OfSlice: a.OfSlice})
	case rules.GiveUp:
		n.GiveUp()
	case rules.Settle:
		if a.Reason == fleet.Withdrawn {
			n.Retract()
		}
		n.Settle()
	case rules.Spare:
		n.Spare()
	case rules.Expect:
		n.Expect()
	case rules.Adopt:
		n.Adopt(a.VMs[0], c.Orders.OrderedAt(n))
	case rules.Register:
		n.Register(a.VMs[0], n.Set != nil && c.Catalog.Spec(n.Set.Name) != nil && a.VMs[0].Fingerprint == c.Catalog.Spec(n.Set.Name).FingerprintOf(n.Index))
	case rules.Assess:
		n.Assess(fleet.Cause{Reason: a.Reason, Detail: a.Detail})
	case rules.TakeNotice:
		n.TakeNotice()
	case rules.Finish:
		n.Finish(a.Reason, a.Detail)
	case rules.Keep:
		n.Keep(a.VMs[0])
	case rules.Forget:
		n.Forget()
	case rules.Restored:
		n.Restored()
	case rules.Replaced:
		n.SetReplacing(false)
	case rules.Drained:
		n.Drained()
	case rules.EndWork:
		n.DropWork(a.Detail)
	default:
		return false
	}
	return true
}

// noteFinding keeps what a sync has to carry over to the next, and to the status.
func noteFinding(w *rules.World, a rules.Action) {
	n := a.Node
	if a.Verb == rules.Suspect {
		n.Suspect(a.Reason)
	} else if a.Reason != n.Evidence().Suspicion.Reason && a.Reason != fleet.Unlisted && !n.CloudBusy() {
		n.Suspect("")
	}
	if n.Approve(false); !n.Waits() && !a.Repair && a.Verb != rules.Suspect {
		n.Withhold(false)
	}
	if vm, exists := n.Current(); exists && n.Group != nil && !vm.MissingFromList && a.Verb != rules.Create {
		_, stale := w.Stale(n)
		n.KeepPlace(vm, stale || !w.Tables[n.Group.Name].Ready)
	}
	if a.Verb == rules.Report {
		n.Report(fleet.Concern{Reason: a.Reason, Detail: cmp.Or(a.Detail, reportDetail(a.Reason))})
	} else if a.Reason != fleet.Unlisted {
		n.Report(fleet.Concern{})
	}
}

func reportDetail(reason fleet.Reason) string {
	switch reason {
	case fleet.NotInSlurm:
		return `Slurm does not show these nodes; run "slurm-gcpd check"`
	case fleet.NotInConfig:
		return "the config no longer has these nodes; their VMs go when Slurm powers them down"
	case fleet.Unclaimed:
		return "these VMs carry this cluster's labels, but the config, Slurm and the daemon's records do not know them; they are left alone"
	case fleet.Dropped:
		return `the config no longer has these VMs; only "slurm-gcpd destroy" deletes them`
	case fleet.StuckOn:
		return "Slurm does not power these idle nodes down, so they are out of use; restart slurmctld while no job has nodes in several zones"
	case fleet.Duplicate:
		return "these nodes have two VMs; one goes as soon as it is clear which Slurm uses"
	}
	return string(reason)
}
