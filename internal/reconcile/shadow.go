package reconcile

import (
	"maps"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
)

// deed is something that a shadow would have done to a node. The read-only clients are what
// keeps a shadow harmless; this file only keeps its log readable.
type deed struct {
	action string
	reason fleet.Reason
}

// holdBack takes the changes off a turn's agenda. It does the record-keeping that would have
// followed, or has the node looked at again for what the other scripts have done meanwhile.
func (c *Cluster) holdBack(todo agenda) {
	words := map[rules.Verb]string{
		rules.Create: "create", rules.Delete: "delete", rules.Relabel: "relabel", rules.Tell: "tell", rules.Update: "update",
		rules.BeginWork: "host_work", rules.SendWork: "host_work",
	}
	for _, verb := range slices.Sorted(maps.Keys(words)) {
		for _, a := range todo[verb] {
			switch c.wouldHave(deed{words[verb], a.Reason}, a); {
			case verb == rules.Tell:
				a.Node.Told(a.Jobs, fleet.LostJobs{})
			case verb == rules.Update:
				c.record(a.Then, a)
			case verb == rules.Delete && a.Node.Suspending():
				a.Node.Finish(a.Reason, "")
			case verb == rules.Create, verb == rules.Delete:
				a.Node.LookAgainLater()
			}
		}
		delete(todo, verb)
	}
}

// wouldHave reports a deed once, though each sync decides on it again.
func (c *Cluster) wouldHave(what deed, a rules.Action) {
	name := a.Node.Name
	if c.shadowed[name] == nil {
		c.shadowed[name] = map[deed]bool{}
	}
	if !c.shadowed[name][what] {
		c.shadowed[name][what] = true
		c.Fleet.Count(fleet.Shadowed, what.action, string(what.reason))
		a.Node.Note(what.reason, "would have acted", strings.TrimSpace(what.action+" "+describeSteps(a)))
	}
}

// shadowHook stands in for the hooks, which Slurm calls on the other scripts. The end of
// a boot is no news: two reads can overlap, so that Slurm seems to end it twice.
func (c *Cluster) shadowHook(n *fleet.Node, before, now *fleet.View) {
	if !before.Known || before.Off() == now.Off() {
		return
	}
	switch delete(c.shadowed, n.Name); {
	case n.Set == nil:
	case before.Off():
		c.wouldHave(deed{"create", fleet.Resume}, rules.Action{Node: n})
	default:
		c.wouldHave(deed{"delete", fleet.Suspend}, rules.Action{Node: n})
	}
}
