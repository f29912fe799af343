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
	runFor   time.Duration
	since    time.Time  // zero until the cloud has shown it waiting
	why      *gce.Error // Google's latest obstacle
	told     []slurm.JobID
	cutShort *gce.Error // why we have ended it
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
	if why.Unrecognised() || o.queue.why.Unrecognised() {
		o.queue.told = nil // only a person can judge whether that is worth the wait
	}
	if o.queue.why = why; !o.IsQueued() {
		o.queue.since = since
		detail := fmt.Sprintf("%s, to run for %s", o.describeQueue(), o.queue.runFor)
		b.fleet.Note(fleet.Note{Reason: fleet.Reason(gce.Queued), Message: "waiting for capacity", Detail: detail}, o.awaiting()...)
	}
	b.countUnrecognised(o, []gce.Outcome{{Err: why}})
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
	text := o.describeQueue()
	if q.why.Unrecognised() {
		text += "; " + q.why.Error()
	}
	b.fleet.Comment(untold, fleet.Reason(gce.Queued), text)
}

// boundPartialWait ends the wait of a job that has long been paying for some of its groups, and still lacks others.
func (b *Book) boundPartialWait(o *Order) {
	nodes := o.awaiting()
	// Slurm shows a VM that has come as up, while the order as a whole still waits.
	lacking := slices.IndexFunc(nodes, func(n *fleet.Node) bool { return n.Slurm() != nil && n.Slurm().Booting() })
	if lacking < 0 || nodes[lacking].Set == nil {
		return
	}
	n := nodes[lacking]
	limit := n.Set.Queueing.MaxPartialWait
	for _, job := range n.Slurm().Jobs {
		for _, name := range job.Nodes {
			other := b.fleet.Node(name)
			if other == nil || other.Set != n.Set || other.Static {
				continue
			}
			if v := other.LastView(); v.Up() && min(b.fleet.Now.Sub(v.BootTime), b.fleet.Now.Sub(n.Request().At)) >= limit {
				message := fmt.Sprintf("the job's first VMs have run for %s, and no flex-start capacity has come in %s for the rest", limit, o.Zones[0])
				o.unwanted, o.queue.cutShort = true, &gce.Error{Class: gce.Queued, Message: message}
				return
			}
		}
	}
}

// explainWithdrawal gives our own reason to the nodes whose wait it has ended. Otherwise they would only queue again.
func (o *Order) explainWithdrawal(outcomes map[string]gce.Outcome) {
	for name, outcome := range outcomes {
		if e := outcome.Err; o.queue != nil && o.queue.cutShort != nil && e != nil && !e.Lasting() && !e.MayHaveApplied {
			outcomes[name] = gce.Outcome{Err: o.queue.cutShort}
		}
	}
}

// delivered ends an order's wait. Its jobs are not to look queued once their VMs have come.
func (b *Book) delivered(o *Order) {
	ladder, set := b.catalog.Ladder(o.Nodeset), b.fleet.Config.Nodeset(o.Nodeset)
	b.limits.due = b.limits.due || o.queue != nil || o.Rung < len(ladder) && !ladder[o.Rung].Ends().IsZero()
	if o.IsQueued() {
		b.fleet.EndQueueing(o.queue.told, fmt.Sprintf("the flex-start VMs came after %s", b.fleet.Now.Sub(o.queue.since).Round(time.Second)))
	} else if o.queue == nil && set != nil && set.QueuesBefore(o.Rung) {
		b.fleet.EndQueueing(fleet.JobsOf(o.awaiting()), fmt.Sprintf("the VMs came from fallback %d, not from the flex-start queue", o.Rung))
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
