package order

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// queue is an order's wait for capacity.
type queue struct {
	runFor time.Duration
	since  time.Time  // zero until the cloud has shown it waiting
	why    *gce.Error // Google's latest obstacle
	told   []slurm.JobID
}

// IsQueued reports whether the order, which may be nil, waits for capacity.
func (o *Order) IsQueued() bool { return o != nil && o.queue != nil && !o.queue.since.IsZero() }

// Wait returns who waits in the queue, since when, and Google's latest obstacle if it has named one.
func (o *Order) Wait() (jobs []slurm.JobID, since time.Time, why *gce.Error) {
	return fleet.JobsOf(o.awaiting()), o.queue.since, o.queue.why
}

func (o *Order) describeQueue() string {
	return fmt.Sprintf("in the flex-start queue of %s since %s", o.Zones[0], o.queue.since.Local().Format(time.DateTime))
}

// Waiting notes that the cloud shows the order in its queue.
func (b *Book) Waiting(o *Order, since time.Time, why *gce.Error) {
	if o.queue.why = why; !o.IsQueued() {
		o.queue.since = since
		detail := fmt.Sprintf("%s, to run for %s", o.describeQueue(), o.queue.runFor)
		b.fleet.Note(fleet.Note{Reason: fleet.Reason(gce.Queued), Message: "waiting for capacity", Detail: detail}, o.awaiting()...)
	}
	waiting := &gce.Error{Class: gce.Queued, Message: o.describeQueue()}
	if why != nil {
		waiting.Message += "; " + why.Error()
	}
	b.HeldUp(o, waiting)
	b.tellQueued(o)
}

// tellQueued tells the jobs that do not know yet.
func (b *Book) tellQueued(o *Order) {
	q := o.queue
	untold := slices.DeleteFunc(fleet.JobsOf(o.awaiting()), func(job slurm.JobID) bool { return slices.Contains(q.told, job) })
	q.told = append(q.told, untold...)
	b.fleet.Comment(untold, fleet.Reason(gce.Queued), o.describeQueue())
}

// delivered ends an order's wait. Its jobs are not to look queued once their VMs have come.
func (b *Book) delivered(o *Order) {
	ladder, set := b.catalog.Ladder(o.Nodeset), b.fleet.Config.Nodeset(o.Nodeset)
	b.limits.due = b.limits.due || o.queue != nil || o.Rung < len(ladder) && !ladder[o.Rung].Ends().IsZero()
	if o.IsQueued() {
		b.fleet.Comment(o.queue.told, fleet.Resume, fmt.Sprintf("the flex-start VMs came after %s", b.fleet.Now.Sub(o.queue.since).Round(time.Second)))
	} else if o.queue == nil && set != nil && set.QueuesBefore(o.Rung) {
		b.fleet.Comment(fleet.JobsOf(o.awaiting()), fleet.Resume, fmt.Sprintf("the VMs came from fallback %d, not from the flex-start queue", o.Rung))
	}
}

// Queued returns the orders that wait for capacity, the oldest first.
func (b *Book) Queued() []*Order {
	orders := slices.DeleteFunc(slices.Clone(b.all()), func(o *Order) bool { return !o.IsQueued() })
	slices.SortFunc(orders, func(a, b *Order) int {
		return cmp.Or(a.queue.since.Compare(b.queue.since), cmp.Compare(a.Names[0], b.Names[0]))
	})
	return orders
}
