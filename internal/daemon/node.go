package daemon

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	firstRetry   = 500 * time.Millisecond
	longestRetry = 20 * time.Second
)

// node is the planner's node with the loop's own notes.
type node struct {
	reconcile.Node

	rank     int  // its place in the roster's order
	inReview bool // it is in toReview
	dropped  bool // from the roster

	heard      time.Time      // when its latest hook started
	touched    uint64         // the epoch of its last change
	ready      bool           // only its job's other nodes keep it from being created
	precaution bool           // it is Unsure, though no call of ours is unaccounted for
	deleting   int            // VMs whose delete is running
	doubted    *store.Request // a hook that waits for Slurm to bear it out
	lostVM     uint64         // the id of the last VM that was counted as lost
	keeping    []gce.Ref      // VMs whose hold was ordered, and no read has shown yet

	benched    time.Time // until then it is kept from jobs, for a fault of its own
	benchedFor *gce.Error

	lastSeen      slurmState
	unusableSince time.Time // zero while it can take a job
	report        concern
}

// concern is what the last sync found that needs a person.
type concern struct {
	Reason reconcile.Reason
	Detail string
}

type slurmState struct {
	known     bool
	base      slurm.Base
	flags     slurm.Flags
	reason    string
	jobs      []slurm.Job
	addressed bool // it was booting, and had an address other than its name
}

func (s slurmState) view() *reconcile.View {
	return &reconcile.View{Known: s.known, Jobs: s.jobs, Node: slurm.Node{Base: s.base, Flags: s.flags, Reason: s.reason}}
}

// current reports whether a read that began at an epoch still speaks for the node.
func (n *node) current(epoch uint64) bool { return n.touched < epoch }

func (n *node) nodeset() string {
	switch {
	case n.Set != nil:
		return n.Set.Name
	case n.Boot != nil:
		return n.Boot.Nodeset
	}
	return ""
}

// jobs returns the jobs that wait for the node.
func (n *node) jobs() []slurm.JobID {
	switch {
	case n.Resuming():
		return n.Request.Jobs
	case n.Boot != nil && !n.Boot.Registered:
		return n.Boot.Jobs
	case n.Mute != nil && n.Suspending():
		return n.Mute.Jobs
	}
	return nil
}

// resumedAt returns when Slurm asked for the VM that the node has, or waits for.
func (n *node) resumedAt() time.Time {
	if n.Request == nil {
		return n.Boot.Asked
	}
	return n.Request.At
}

// remember adds a VM that was read, or updates it.
func (n *node) remember(read instance.VM) {
	if read.Held {
		n.stopKeeping(read.Ref)
	}
	read.Held = read.Held || slices.Contains(n.keeping, read.Ref)
	i := slices.IndexFunc(n.VMs, func(vm reconcile.VM) bool { return vm.Ref == read.Ref })
	if i < 0 {
		n.VMs = append(n.VMs, reconcile.VM{VM: read})
		return
	}
	read.Listed = read.Listed || n.VMs[i].Listed
	n.VMs[i] = reconcile.VM{VM: read, Spent: n.VMs[i].Spent}
}

func (n *node) stopKeeping(vm gce.Ref) {
	n.keeping = slices.DeleteFunc(n.keeping, func(kept gce.Ref) bool { return kept == vm })
}

func (n *node) change(ref gce.Ref, edit func(*reconcile.VM)) {
	for i := range n.VMs {
		if n.VMs[i].Ref == ref {
			edit(&n.VMs[i])
		}
	}
}

// setBack delays the node's next cloud call.
func (n *node) setBack(e *gce.Error) {
	n.LastError = e
	n.NotBefore = time.Now().Add(min(firstRetry<<min(n.Setbacks, 8), longestRetry))
	n.Setbacks++
}

// blank reports whether there is nothing to know about a node.
func (n *node) blank() bool {
	return n.Set == nil && n.Group == nil && n.Node.Node == store.Node{} && len(n.VMs) == 0 && !n.Pending() && !n.CloudBusy && !n.SlurmBusy && n.doubted == nil
}

func (n *node) state() control.State {
	seen := n.lastSeen.view()
	switch vm, exists := n.Current(); {
	case n.InGroup() && n.deleting == 0 && exists && !vm.Status.Halted():
		return control.Up
	case n.Resuming() && n.Failure == nil, n.Group != nil && !exists:
		return control.Creating
	case n.deleting > 0, n.Suspending() && len(n.Ours()) > 0:
		return control.Deleting
	case n.Failure != nil, seen.Base == slurm.Down, seen.Has(slurm.Drain | slurm.Fail):
		return control.Down
	case n.Boot != nil && !n.Boot.Registered:
		return control.Booting
	case n.Boot != nil, seen.Up():
		return control.Up
	}
	return control.Off
}
