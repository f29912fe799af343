package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Phase is where a node is in its life. It follows from the node's records.
type Phase uint8

// The phases. A hook leads from any of them to Wanted or Leaving, and a failure from
// Wanted, Ordered, Booting or Up to Failing.
const (
	Off     Phase = iota
	Wanted        // Slurm waits for a VM, and none is on order
	Ordered       // its VM is
	Booting       // it has one, whose slurmd has yet to register
	Up
	Failing // its jobs are being told, and Slurm is about to power it down
	Leaving // Slurm has asked for its VM to go
)

func (p Phase) String() string {
	return [...]string{"off", "wanted", "ordered", "booting", "up", "failing", "leaving"}[p]
}

// Seat is a node's place in the config.
type Seat struct {
	Name   string
	Set    *config.Nodeset // nil if the config does not know the node
	Group  *config.Group   // set instead for a VM of an [instances.*] table
	Index  int             // its position in either
	Static bool            // one of min_nodes
}

// Node is all that is known of one node. What its methods return are copies, in
// which the zero value stands for none. It just fits the allocator's class of 1,024
// bytes, so what few nodes have belongs in History.
type Node struct {
	Seat
	fleet *Fleet

	// These make the phase.
	record  store.Node
	failure *Failure

	// These run beside it.
	vms        vms
	calls      Calls
	evidence   Evidence
	hooks      hooks
	admin      admin
	history    *History // nil for the many nodes that nothing has happened to
	seen       Seen
	definition definition
	limited    limited
	view       View // Slurm's latest answer
	fresh      bool // that is from a read that began after the node's last change
	closed     bool // its slice is kept from new jobs
	spare      bool
	isDue      bool
	rank       int32 // its place in the fleet's order
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// Phase returns the node's phase.
func (n *Node) Phase() Phase {
	switch boot := n.record.Boot; {
	case n.failure != nil && !n.failure.TellOnly:
		return Failing
	case n.Suspending():
		return Leaving
	case n.Resuming() && n.calls.Cloud == Create && n.record.Request.Attempt != "":
		return Ordered
	case n.Resuming():
		return Wanted
	case boot == nil:
		return Off
	case !boot.Registered:
		return Booting
	}
	return Up
}

// Request returns what Slurm has asked for, and has yet to get.
func (n *Node) Request() store.Request { return valueOf(n.record.Request) }

// HasRequest reports whether there is a Request.
func (n *Node) HasRequest() bool { return n.record.Request != nil }

// Resuming reports whether the request is for a VM.
func (n *Node) Resuming() bool { return n.HasRequest() && n.record.Request.Kind == inbox.Resume }

// Suspending reports whether it is for the VM to go.
func (n *Node) Suspending() bool { return n.HasRequest() && !n.Resuming() }

// Boot returns the VM that serves the node.
func (n *Node) Boot() store.Boot { return valueOf(n.record.Boot) }

// HasBoot reports whether there is a Boot.
func (n *Node) HasBoot() bool { return n.record.Boot != nil }

// Unregistered reports whether there is one whose slurmd has not been seen.
func (n *Node) Unregistered() bool { return n.HasBoot() && !n.record.Boot.Registered }

// Starting reports whether the node is on its way up, and nothing has gone wrong.
func (n *Node) Starting() bool {
	return n.failure == nil && (n.Resuming() || !n.HasRequest() && n.Unregistered())
}

// ResumedAt returns when Slurm asked for the VM that the node has, or waits for.
func (n *Node) ResumedAt() time.Time {
	if n.HasRequest() {
		return n.record.Request.At
	}
	return n.Boot().Asked
}

// Pending reports whether the node has unfinished work.
func (n *Node) Pending() bool {
	return n.HasRequest() || n.failure != nil || n.evidence.Approved || n.Admin().Restore ||
		n.evidence.Suspicion.Reason == MissedResume || n.Group != nil && len(n.vms.list) == 0 || n.HasWork() && n.record.Work.Begun()
}

// blank reports whether there is nothing to know about a node.
func (n *Node) blank() bool {
	return n.Set == nil && n.Group == nil && n.definition == definition{} && n.record == store.Node{} && len(n.vms.list) == 0 && !n.Pending() && !n.Busy() && !n.HasFence() && n.hooks.doubted == nil
}

// Nodeset returns the name of the node's nodeset, which the config may have dropped.
func (n *Node) Nodeset() string {
	if n.Set != nil {
		return n.Set.Name
	}
	return n.Boot().Nodeset
}

// Sliced reports whether the node lives and dies together with others.
func (n *Node) Sliced() bool { return n.Set != nil && n.Set.SliceSize > 1 }

// Hosts returns the nodes of its slice. A plain node is a slice of one.
func (n *Node) Hosts() []*Node {
	if !n.Sliced() {
		return []*Node{n}
	}
	first := n.Index / n.Set.SliceSize * n.Set.SliceSize
	return n.fleet.In(n.Set)[first : first+n.Set.SliceSize]
}

// Closed reports whether its slice is kept from new jobs.
func (n *Node) Closed() bool { return n.closed }

// Close keeps the node's slice from new jobs, or lets them in again.
func (n *Node) Close(closed bool) {
	if n.closed == closed {
		return
	}
	for _, host := range n.Hosts() {
		if host.closed = closed; closed {
			host.Note(SliceBroken, "the slice takes no new jobs, since one of its hosts is out of use", "")
		}
	}
	n.fleet.blocksChanged()
}

// Summoned reports whether we had Slurm power the node up, for the sake of its slice.
func (n *Node) Summoned() bool { return n.record.Summoned }

// Summon keeps a record, or after a restart the host would seem wanted for its own sake,
// and its slice would stay in the queue when the job has gone.
func (n *Node) Summon(summoned bool) { mark(n, &n.record.Summoned, summoned) }

// mark changes a part of the node's record, and saves it if that is news.
func mark[T comparable](n *Node, field *T, value T) {
	if *field != value {
		*field = value
		n.save()
	}
}

// Snapshot returns a copy that the loop does not change, for putting into words.
func (n *Node) Snapshot() *Node {
	c := *n
	c.fleet = &Fleet{World: World{Now: n.fleet.Now, ReservationEnds: n.fleet.ReservationEnds, Slurm: n.fleet.Slurm, Pauses: maps.Clone(n.fleet.Pauses)}}
	c.record.Request, c.record.Boot, c.record.Admin, c.record.Work = clone(c.record.Request), clone(c.record.Boot), clone(c.record.Admin), clone(c.record.Work)
	c.record.Member, c.failure, c.vms.list = clone(c.record.Member), clone(c.failure), slices.Clone(c.vms.list)
	if n.HasFence() {
		c.fleet.fences = map[*Node]*Fence{&c: new(n.Fence())}
	}
	return &c
}

func clone[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}
