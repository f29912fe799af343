package fleet

import (
	"slices"
	"time"
)

// ReviewWaiting has the nodes planned that have unfinished work, and no call that would bring them back.
func (f *Fleet) ReviewWaiting() {
	for n := range f.pending {
		if !n.CloudBusy() && (n.Resuming() || n.Group != nil) {
			n.Review()
		}
	}
}

// Due returns the nodes that have news, and the other hosts of their slices.
func (f *Fleet) Due() []*Node {
	widened := set{}
	for _, n := range f.due {
		if hosts := n.Hosts(); n.Sliced() && !widened[hosts[0]] {
			widened[hosts[0]] = true
			for _, host := range hosts {
				host.Review()
			}
		}
	}
	slices.SortFunc(f.due, byRank)
	return f.due
}

// Review has the node planned in this turn.
func (n *Node) Review() {
	if !n.isDue {
		n.isDue, n.fleet.due = true, append(n.fleet.due, n)
	}
}

// Tick reviews the nodes for which time alone can change something.
func (f *Fleet) Tick() {
	for n := range f.doubting {
		n.Ask(NodeAndJobs)
	}
	for n := range f.fences {
		n.Review()
	}
	for n, quietUntil := range f.pending {
		if !f.Now.Before(quietUntil) {
			n.Review()
		}
	}
}

// EndReview files the nodes that have been planned. Slurm's answer speaks only for one turn.
func (f *Fleet) EndReview() {
	dropped := false
	for _, n := range f.due {
		n.fresh, n.isDue = false, false
		n.recordHiddenVM()
		if delete(f.pending, n); n.Pending() || n.Starting() {
			f.pending[n] = n.quietUntil()
		}
		if delete(f.failing, n); n.failure != nil {
			f.failing[n] = true
		}
		if n.blank() && f.nodes[n.Name] == n {
			delete(f.nodes, n.Name)
			dropped = true
		}
	}
	if f.due = nil; dropped {
		f.roster = slices.DeleteFunc(slices.Clone(f.roster), func(n *Node) bool { return f.nodes[n.Name] != n })
	}
}

// quietUntil returns until when only news can change anything for a node with unfinished work.
// Planning a large fleet for each second of its creates and boots would cost more than they do.
func (n *Node) quietUntil() time.Time {
	lacksName := n.seen.Nowhere && n.fleet.Slurm != nil && !n.fleet.Slurm.KeepsAddresses()
	switch phase := n.Phase(); {
	case n.failure != nil, n.record.Admin != nil:
	case phase == Leaving && n.calls.Cloud == Delete:
		return n.fleet.Now.Add(time.Hour)
	case lacksName, n.seen.Stranded:
	case phase == Ordered, phase == Booting && !n.Pending():
		return n.ResumedAt().Add(TimeToBoot(n.seen.ResumeTimeout))
	}
	return time.Time{}
}
