package fleet

import (
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// yieldFor outlasts the pause between two tries of the job that is made way for.
const yieldFor = time.Minute

// Spares is how a nodeset's spare nodes stand. It is not stored: each count finds them anew.
type Spares struct {
	Census
	YieldUntil time.Time // until then the idle nodes go, for a job's sake
	NotBefore  time.Time // until then none is started
	Setback    Concern   // why not

	countedAt time.Time
	failures  int // in a row
}

// Census is one count of them, in nodes.
type Census struct {
	Ready, Starting int
	Obstacle        string // why no more are started, if some are missing
}

// IsSpare reports whether the last count has the node as one that is, or is to be, idle and ready.
func (n *Node) IsSpare() bool { return n.spare }

// OnlySpare reports whether nothing else wants the node's VM.
func (n *Node) OnlySpare() bool { return n.spare && !n.Static && len(n.Jobs()) == 0 }

// KeepSpares takes a count.
func (f *Fleet) KeepSpares(set *config.Nodeset, kept []*Node, census Census) {
	s, bought := &f.nodeset(set.Name).Spares, 0
	for _, n := range f.In(set) {
		if n.OnlySpare() && n.HasBoot() {
			bought++
		}
		n.spare = false
	}
	if bought > 0 {
		f.Measure(SpareTime, float64(bought)*max(0, f.Now.Sub(s.countedAt).Seconds()), set.Name)
	}
	for _, n := range kept {
		n.spare = true
	}
	s.Census, s.countedAt = census, f.Now
}

// recount has Slurm asked about a whole nodeset, which a count needs.
func (f *Fleet) recount(set *config.Nodeset) {
	for _, n := range f.In(set) {
		n.Ask(NodeAndJobs)
	}
}

// spareFailed backs the spares off by themselves. A rest of the nodeset would keep jobs from trying too.
func (n *Node) spareFailed(c Cause) {
	f, s := n.fleet, &n.fleet.nodeset(n.Set.Name).Spares
	if !f.Now.Before(s.NotBefore) {
		s.NotBefore, s.Setback = f.Now.Add(backoff(f.Config.Daemon, s.failures)), Concern{c.Reason, c.Detail}
		s.failures++
	}
}

// HoldsIdleVMs reports whether a nodeset has or awaits VMs that no job uses, and that it could give up.
func (f *Fleet) HoldsIdleVMs(set *config.Nodeset) bool {
	return slices.ContainsFunc(f.In(set), func(n *Node) bool {
		return !n.Static && len(n.Jobs()) == 0 && !n.LastView().Busy() && (n.Has(VM.Deletable) || n.Phase() == Ordered)
	})
}

// Yield has a nodeset give those up, since a job lacks what they take.
func (f *Fleet) Yield(set *config.Nodeset, lack Reason, needy string) {
	s, detail := &f.nodeset(set.Name).Spares, fmt.Sprintf("a job of nodeset %s needs what they take", needy)
	if !f.Now.Before(s.YieldUntil) {
		f.Note(Note{Reason: lack, Message: "spare nodes make way", Detail: "nodeset " + set.Name + ": " + detail})
		f.recount(set)
	}
	s.YieldUntil, s.NotBefore, s.Setback = f.Now.Add(yieldFor), f.Now.Add(max(f.Config.Daemon.MaxBackoff, yieldFor)), Concern{lack, detail}
}

// Rivals are the nodesets whose spares hold what a resume has lacked.
type Rivals struct {
	Nodesets []string
	Awaited  bool // they still had VMs when its last try ended
}

// Contest notes them.
func (n *Node) Contest(r Rivals) { n.calls.Rivals = r }

// retrySpares ends their back-off.
func (f *Fleet) retrySpares(nodeset string) {
	s := &f.nodeset(nodeset).Spares
	s.NotBefore, s.Setback, s.failures = time.Time{}, Concern{}, 0
}
