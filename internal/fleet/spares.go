package fleet

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// Spares is how a nodeset's spare nodes stand. It is not stored: each count finds them anew.
type Spares struct {
	Census
	NotBefore time.Time // until then none is started
	Setback   Concern   // why not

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

// retrySpares ends their back-off.
func (f *Fleet) retrySpares(nodeset string) {
	s := &f.nodeset(nodeset).Spares
	s.NotBefore, s.Setback, s.failures = time.Time{}, Concern{}, 0
}
