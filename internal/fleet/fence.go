package fleet

import (
	"maps"
	"slices"
	"time"
)

// Fence keeps new jobs off a node that is about to be failed, or to lose its VM. Slurm cannot change a
// node only if it is unchanged, so without one a job could come between a read and the deed.
type Fence struct {
	Raised time.Time // zero if the node has none
	// Seen is set if Slurm's latest answer about the node is from a read that began after it had the fence.
	Seen bool
	// Deleting is set if a delete may have left behind it, so that the node can come up on a VM that is going.
	Deleting  bool
	Inherited bool // from an earlier term

	stands Read // the first read after Slurm had taken it, or 0
}

// Fence returns the node's.
func (n *Node) Fence() Fence { return valueOf(n.fleet.fences[n]) }

// HasFence reports whether there is one.
func (n *Node) HasFence() bool { return n.fleet.fences[n] != nil }

// Fenced returns the nodes that have one.
func (f *Fleet) Fenced() []*Node { return slices.SortedFunc(maps.Keys(f.fences), byRank) }

// FenceChanges grows whenever Slurm is to have other fences.
func (f *Fleet) FenceChanges() uint64 { return f.fenceChanges }

// RaiseFence has Slurm asked for one, unless the node has it.
func (n *Node) RaiseFence() {
	if f := n.fleet; !n.HasFence() {
		f.fences[n] = &Fence{Raised: f.Now}
		f.fenceChanges++
	}
}

// LiftFence lets jobs in again.
func (n *Node) LiftFence() {
	delete(n.fleet.fences, n)
	n.fleet.fenceChanges++
}

// InheritFence takes one that an earlier term has left in Slurm. That may have sent a delete.
func (n *Node) InheritFence() {
	n.RaiseFence()
	n.fleet.fences[n].Deleting, n.fleet.fences[n].Inherited = true, true
}

// FenceStands notes that Slurm has taken the node's fence.
func (n *Node) FenceStands() {
	if fence := n.fleet.fences[n]; fence != nil && fence.stands == 0 {
		fence.stands = n.fleet.BeginRead()
		for _, host := range n.Hosts() { // they are judged together, so by one answer
			host.Ask(NodeAndJobs)
		}
	}
}

// MayBeFenced reports whether a reservation may name the node. One name that Slurm lacks would fail it.
func (n *Node) MayBeFenced() bool { return n.view.Known || n.Fence().Inherited && n.seen.At == 0 }

func (n *Node) observeFence(v *View, read Read) {
	fence := n.fleet.fences[n]
	if fence == nil {
		return
	}
	if fence.Seen = fence.stands != 0 && read > fence.stands; v.Known != n.view.Known {
		n.fleet.fenceChanges++
	}
}

func (n *Node) deleteBehindFence() {
	if fence := n.fleet.fences[n]; fence != nil {
		fence.Deleting = true
	}
}
