package fleet

import (
	"cmp"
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
	// Deleting is set if a delete has left behind it, so that the node may come up on a VM that is going.
	Deleting bool

	answered Read // the first read after Slurm had answered the call for it, or 0
}

// Fence returns the node's.
func (n *Node) Fence() Fence { return valueOf(n.fleet.fences[n]) }

// HasFence reports whether there is one.
func (n *Node) HasFence() bool { return n.fleet.fences[n] != nil }

// Fenced returns the nodes that have one.
func (f *Fleet) Fenced() []*Node { return slices.SortedFunc(maps.Keys(f.fences), byRank) }

// RaiseFence has Slurm asked for one, unless the node has it.
func (n *Node) RaiseFence() {
	if f := n.fleet; !n.HasFence() {
		f.fences[n] = &Fence{Raised: f.Now}
		f.blocksChanged()
	}
}

// LiftFence lets jobs in again.
func (n *Node) LiftFence() {
	delete(n.fleet.fences, n)
	n.fleet.blocksChanged()
}

// InheritFence takes one that an earlier term has left in Slurm. That may have sent a delete.
func (n *Node) InheritFence() {
	n.RaiseFence()
	n.fleet.fences[n].Deleting = true
}

// FenceAnswered follows the call for the node's fence. A refusal counts too, since the deed cannot wait for ever.
func (n *Node) FenceAnswered() {
	if fence := n.fleet.fences[n]; fence != nil && fence.answered == 0 {
		fence.answered = n.fleet.BeginRead()
		n.Ask(NodeAndJobs)
	}
}

func (n *Node) observeFence(read Read) {
	if fence := n.fleet.fences[n]; fence != nil {
		fence.Seen = read > cmp.Or(fence.answered, read)
	}
}

func (n *Node) deleteBehindFence() {
	if fence := n.fleet.fences[n]; fence != nil {
		fence.Deleting = true
	}
}
