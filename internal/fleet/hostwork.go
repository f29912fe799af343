package fleet

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// After this the VM is replaced, whatever has become of the work on its host.
const workPatience = 24 * time.Hour

// Work returns the work that is to be done on the node's host.
func (n *Node) Work() store.Work { return valueOf(n.record.Work) }

// HasWork reports whether there is any.
func (n *Node) HasWork() bool { return n.record.Work != nil }

// PlanWork has the host worked on once the node is drained. Without a fault it is maintenance.
func (n *Node) PlanWork(work gce.HostWork) {
	mark(n, &n.record.Work, &store.Work{HostWork: work})
	n.Ask(NodeAndJobs)
	n.Note(ReasonOfWork(n.Work()), "the host will be worked on once the node is drained", "")
}

// Drained notes that the node is drained for it.
func (n *Node) Drained() {
	if n.HasWork() && !n.record.Work.Begun() {
		mark(n, &n.record.Work.Stage, store.WorkDrained)
		n.Ask(NodeAndJobs) // an idle node need not wait for a sync
	}
}

// BeginWork is Begin for the call that asks for the work, or follows it.
func (n *Node) BeginWork() {
	if work := n.record.Work; !work.Begun() {
		work.Stage, work.Sent = store.WorkSent, n.fleet.Now
		n.save()
		n.Note(ReasonOfWork(*work), "asking Compute Engine to work on the host", "")
	}
	n.Begin(HostWork)
}

// WorkTaken notes the operation that does it.
func (n *Node) WorkTaken(op gce.Operation) { mark(n, &n.record.Work.Operation, &op) }

// EndWork takes its outcome.
func (n *Node) EndWork(err error) {
	n.End()
	work := n.record.Work
	switch {
	case err == nil:
		n.Note(ReasonOfWork(*work), "the work on the host has ended", "")
	case (!gce.AsError(err).Lasting() || gce.ClassOf(err) == gce.Credentials || gce.ClassOf(err) == gce.Outdated) && n.fleet.Now.Sub(work.Sent) < workPatience:
		n.SetBack(HostWork, gce.AsError(err))
		return
	default:
		n.Warn(ReasonOfWork(*work), "the work on the host has failed, and the VM is replaced all the same", err.Error())
	}
	n.calls.LastError, n.calls.Retries[HostWork] = nil, 0
	mark(n, &work.Stage, store.WorkDone)
}

// DropWork drops its record.
func (n *Node) DropWork(why string) {
	if n.HasWork() && n.record.Work.Stage != store.WorkDone {
		n.Warn(ReasonOfWork(n.Work()), "the work on the host is called off", why)
	}
	mark(n, &n.record.Work, nil)
}
