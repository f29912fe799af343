package order

import (
	"cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
)

// A line for each VM of a larger burst would push everything else out of the history.
const maxListedOperations = 20

// Accepted notes that the cloud has taken one of an order's calls, for the nodes with those names.
func (b *Book) Accepted(o *Order, op gce.Operation, names []string) {
	// A group goes by its name.
	if len(o.MIGs) == 0 && (!o.Single || max(len(o.Names), len(b.byID)) <= maxListedOperations) {
		detail := describeOperation(op)
		for _, name := range names {
			if n := b.fleet.Node(name); n != nil && n.Awaits(o.RequestID) {
				n.Note(fleet.Resume, "Compute Engine took the call", detail)
			}
		}
	}
	if o.stage == accepted && o.InParts {
		return
	}
	o.stage = accepted
	b.HeldUp(o, nil)
	b.problems.Resolve(problem.Throttled)
	if !o.InParts { // else it has an operation for each call, and recovery searches for those
		o.Operation, b.unsaved[o.RequestID] = &op, true
		b.fleet.ReviewWaiting() // they may have been gathering behind this call
	}
}

// describeOperation gives the name under which Google's logs and support know a call.
func describeOperation(op gce.Operation) string { return op.Name + " in " + cmp.Or(op.Zone, op.Region) }

// HeldUp notes why a call will be sent again, or with nil that it need not be.
func (b *Book) HeldUp(o *Order, e *gce.Error) {
	o.resent = o.resent || e != nil && e.MayHaveApplied
	if e != nil && e.Class == gce.RateLimit {
		b.problems.Raise(problem.Throttled, e.Error())
	}
	for _, n := range o.awaiting() {
		if last := n.Calls().LastError; e != nil && (last == nil || last.Class != e.Class) && !o.Single && e.Class != gce.Queued {
			n.Note(fleet.Reason(e.Class), "the call is held up, and will be sent again", e.Error())
		}
		n.HeldUp(e)
	}
}

// Outlook says what the order waits for.
func (o *Order) Outlook() string {
	switch {
	case o.IsQueued():
		return "Compute Engine makes all the VMs at once when it can; they are " + o.describeQueue()
	case o.Operation != nil, o.stage != sent:
		return "Compute Engine is creating the VMs"
	}
	return "the daemon sends the request for the VMs until Compute Engine takes it"
}
