package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
	"github.com/slurm-gcpd/slurm-gcpd/internal/waiting"
)

// Nodes is one or more to explain.
type Nodes struct {
	Scope
	Events []store.Event // the oldest first
	Lives  []ledger.Life // that have ended, to which Take adds the present

	lots   []lot
	others []string // of which the daemon knows nothing
}

// lot is some nodes that stand alike, and a copy of the first.
type lot struct {
	subject
	names []string
}

// lotsOf sorts nodes by all that their words depend on, but for times and jobs. It runs on the loop.
func lotsOf(c *reconcile.Cluster, nodes []*fleet.Node, nextSync time.Time) (lots []lot) {
	type kind struct {
		nodeset, why           string
		state                  control.State
		failed, concern        fleet.Reason
		busy, stale, held, own bool
		capped, benched, order bool
	}
	w := c.World()
	for _, alike := range fleet.GroupBy(nodes, func(n *fleet.Node) kind {
		h := n.History()
		k := kind{
			nodeset: n.Nodeset(), state: stateOf(n), failed: h.Failed.Reason, concern: h.Concern.Reason, busy: n.LastView().Busy(), held: n.Has(isHeld),
			own: n.Static || n.IsSpare(), capped: n.Capped() || n.Changing(), benched: w.Now.Before(h.BenchedUntil), order: c.Orders.Of(n) != nil,
		}
		if _, k.stale = w.Stale(n); n.LastView().SetAside() != "" {
			k.why = n.LastView().Reason
		}
		return k
	}) {
		lots = append(lots, lot{subjectOf(c, w, alike[0], nextSync), fleet.Names(alike)})
	}
	return lots
}

// Take copies what is needed of the nodes. It runs on the loop.
func (sub *Nodes) Take(c *reconcile.Cluster, nextSync time.Time) {
	sub.lots = lotsOf(c, known(c.Fleet, sub.nodes), nextSync)
	sub.others = slices.DeleteFunc(slices.Clone(sub.nodes), func(name string) bool { return c.Fleet.Node(name) != nil })
	if _, single := sub.Node(); single && len(sub.lots) > 0 {
		for _, vm := range sub.lots[0].VMs() {
			if life := c.Meter.Life(vm.Ref); life != nil && life.Level != ledger.Gone {
				sub.Lives = append(sub.Lives, *life)
			}
		}
	}
}

// ExplainNodes says how they stand, what happens next, and what a person can do.
func (s *Snapshot) ExplainNodes(sub *Nodes) (control.Explanation, error) {
	e := newExplanation(sub.text, sub.Events)
	e.Lives = describeLives(sub.Lives)
	switch name, single := sub.Node(); {
	case s.status.Role != control.Active:
		return standingBy(e)
	case single && len(sub.lots) > 0:
		s.explainNode(&e, sub.lots[0].subject)
	case single && sub.inSlurm(name):
		e.Answer = name + " is one of Slurm's nodes, but not of slurm-gcpd's config, so the daemon leaves it alone."
	case single && len(e.Events) > 0:
		e.Answer = name + " is no longer in the config, and has no VM."
	case len(sub.lots) == 0 && sub.Unknown() != nil:
		return e, sub.Unknown()
	default:
		s.explainMany(&e, sub)
	}
	if slices.ContainsFunc(e.Problems, func(p control.Problem) bool { return p.Name == string(problem.Slurm) }) {
		e.Answer = "Slurm does not answer, so this may be out of date. " + e.Answer
	}
	sortSteps(e.Next)
	return e, nil
}

func (s *Snapshot) explainMany(e *control.Explanation, sub *Nodes) {
	counts, subjects := map[control.State]int{}, make([]subject, len(sub.lots))
	slices.SortStableFunc(sub.lots, func(a, b lot) int {
		return slices.Index(control.States(), stateOf(b.Node)) - slices.Index(control.States(), stateOf(a.Node))
	})
	for i, l := range sub.lots {
		state := stateOf(l.Node)
		counts[state], subjects[i] = counts[state]+len(l.names), l.subject
		e.Groups = append(e.Groups, control.NodeGroup{
			Nodes: hostlist.Sorted(l.names), Count: len(l.names), Nodeset: l.Nodeset(), State: state,
			Answer: sentence(l.Name+" "+s.standing(l.subject)) + " " + s.sentenceFor(s.firstStep(l.subject)),
		})
		addSteps(e, s.restSteps(l.Node))
	}
	var parts []string
	for _, state := range control.States() {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprint(counts[state], " ", state))
		}
	}
	if len(sub.others) > 0 {
		parts = append(parts, fmt.Sprintf("%d not in slurm-gcpd's config (%.200s)", len(sub.others), hostlist.Sorted(sub.others)))
	}
	title := sub.title
	if title == "" {
		title = "the list"
	}
	e.Answer = sentence(strings.TrimSuffix(fmt.Sprintf("%s has %s: %s", title, count(len(sub.nodes), "node"), strings.Join(parts, ", ")), ": "))
	for _, alike := range fleet.GroupBy(subjects, subject.Nodeset) {
		if len(sub.nodesets) == 1 || s.barOf(alike[0].Nodeset()) != "" {
			e.Answer += " " + s.takesJobs(alike[0].Nodeset())
		}
	}
	s.adviseOn(e, subjects, "")
}

// barOf says why a whole nodeset takes no jobs, or returns "".
func (s *Snapshot) barOf(nodeset string) string {
	switch state := s.nodesets[nodeset]; {
	case !state.paused.IsZero():
		return "nodeset " + nodeset + ` is paused, and takes no jobs until "slurm-gcpd unpause"`
	case fleet.Resting(state.Health, s.now):
		return waiting.BackOff(nodeset, state.Health).Text
	case state.dormant:
		return "nodeset " + nodeset + " takes no jobs, since the dates of its Compute Engine reservation do not include now"
	}
	return ""
}

func (s *Snapshot) takesJobs(nodeset string) string {
	if bar := s.barOf(nodeset); bar != "" {
		return sentence(bar)
	} else if slices.ContainsFunc(s.findings(), func(f finding) bool { return f.Blocking }) {
		return "The problem below keeps it from starting VMs."
	}
	return "It is not paused or in back-off."
}
