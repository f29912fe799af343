package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// Fence keeps new jobs off a node that is about to be failed, or to lose its VM. Slurm cannot change a
// node only if it is unchanged, so without one a job could come between a read and the deed.
type Fence struct {
	Raised time.Time // zero if the node has none
	// Seen is set if Slurm's latest answer about the node is from a read that began after it had the fence.
	Seen bool
	// AsksAgain is set if that answer has not been enough for a decision.
	AsksAgain bool
	// Deleting is set if a delete waits for it or may have left behind it, so that the node can come up on a VM that is going.
	Deleting bool
	// Lands is when a delete of unknown outcome has arrived, if it ever does. It is zero once a later search or delete has told.
	Lands time.Time

	inherited bool // from an earlier term
	stands    Read // the first read after Slurm had taken it, or 0
}

// Stands reports whether Slurm has taken it.
func (f Fence) Stands() bool { return f.stands != 0 }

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
	n.DeleteBehindFence()
	n.doubtDelete()
	n.fleet.fences[n].inherited = true
}

// FenceStands notes that Slurm has taken the node's fence.
func (n *Node) FenceStands() {
	if fence := n.fleet.fences[n]; fence != nil && !fence.Stands() {
		fence.stands = n.fleet.BeginRead()
		for _, host := range n.Hosts() { // they are judged together, so by one answer
			host.Ask(NodeAndJobs)
		}
	}
}

// MayBeFenced reports whether a reservation may name the node. One name that Slurm lacks would fail it.
func (n *Node) MayBeFenced() bool { return n.view.Known || n.Fence().inherited && n.seen.At == 0 }

func (n *Node) observeFence(v *View, read Read) {
	fence := n.fleet.fences[n]
	if fence == nil {
		return
	}
	fence.AsksAgain = false
	if fence.Seen = fence.Stands() && read > fence.stands; v.Known != n.view.Known {
		n.fleet.fenceChanges++
	}
}

// DeleteBehindFence notes that the fence, if there is one, is for a delete.
func (n *Node) DeleteBehindFence() {
	if fence := n.fleet.fences[n]; fence != nil {
		fence.Deleting = true
	}
}

func (n *Node) doubtDelete() {
	if fence := n.fleet.fences[n]; fence != nil {
		fence.Lands = n.fleet.Now.Add(gce.CallTimeout)
	}
}

func (n *Node) settleDelete() {
	if fence := n.fleet.fences[n]; fence != nil {
		fence.Lands = time.Time{}
	}
}
