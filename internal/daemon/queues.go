package daemon

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// queue is an order's wait for capacity.
type queue struct {
	runFor time.Duration
	since  time.Time  // zero until the cloud has shown it waiting
	why    *gce.Error // Google's latest obstacle
	told   []slurm.JobID
}

// queueFor returns what makes an order's task wait, or nil if it is not to.
func (d *Daemon) queueFor(a *attempt, runFor time.Duration) *gce.Queue {
	if runFor == 0 {
		return nil
	}
	a.queue = &queue{runFor: runFor}
	term := d.ctx
	return &gce.Queue{RunFor: runFor, MaxWait: d.cfg.Nodeset(a.Nodeset).Queueing.MaxWait, Waiting: func(since time.Time, why *gce.Error) {
		d.post(term, func() { d.queued(a, since, why) })
	}}
}

func (a *attempt) isQueued() bool { return a.queue != nil && !a.queue.since.IsZero() }

func (d *Daemon) isQueued(n *node) bool {
	a := d.attempts[n.Request.Attempt]
	return a != nil && a.isQueued()
}

func (a *attempt) describeQueue() string {
	return fmt.Sprintf("in the flex-start queue of %s since %s", a.Zones[0], a.queue.since.Local().Format(time.DateTime))
}

func (d *Daemon) servedNodes(a *attempt) (nodes []*node) {
	for _, name := range a.Names {
		if n := d.nodes[name]; n.servedBy(a) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func jobsOf(nodes []*node) (jobs []slurm.JobID) {
	for _, n := range nodes {
		jobs = append(jobs, n.jobs()...)
	}
	return union(jobs, nil)
}

func (d *Daemon) queued(a *attempt, since time.Time, why *gce.Error) {
	q, isNews := a.queue, !a.isQueued()
	if q.why = why; isNews {
		q.since = since
		d.note(note{reason: reconcile.Reason(gce.Queued), message: "waiting for capacity", detail: fmt.Sprintf("%s, to run for %s", a.describeQueue(), q.runFor)}, d.servedNodes(a)...)
	}
	waiting := &gce.Error{Class: gce.Queued, Message: a.describeQueue()}
	if why != nil {
		waiting.Message += "; " + why.Error()
	}
	d.heldUp(a, waiting)
	d.tellQueued(a)
}

// tellQueued tells the jobs that do not know yet.
func (d *Daemon) tellQueued(a *attempt) {
	q := a.queue
	untold := slices.DeleteFunc(jobsOf(d.servedNodes(a)), func(job slurm.JobID) bool { return slices.Contains(q.told, job) })
	q.told = append(q.told, untold...)
	d.comment(untold, reconcile.SlurmReason(reconcile.Reason(gce.Queued), a.describeQueue()), func() {
		q.told = slices.DeleteFunc(q.told, func(job slurm.JobID) bool { return slices.Contains(untold, job) })
	})
}

// dequeued ends an order's wait. Its jobs are not to look queued once their VMs have come.
func (d *Daemon) dequeued(a *attempt, served bool) {
	if !served {
		return
	}
	if a.queue == nil {
		ladder := d.catalog.ladders[a.Nodeset]
		d.limits.outdated = d.limits.outdated || a.Rung < len(ladder) && !ladder[a.Rung].ends().IsZero()
		if set := d.cfg.Nodeset(a.Nodeset); set != nil && set.QueuesBefore(a.Rung) {
			d.tellServed(jobsOf(d.servedNodes(a)), fmt.Sprintf("the VMs came from fallback %d, not from the flex-start queue", a.Rung))
		}
		return
	}
	d.limits.outdated = true
	if a.isQueued() {
		waited := time.Since(a.queue.since).Round(time.Second)
		d.tellServed(a.queue.told, fmt.Sprintf("the flex-start VMs came after %s", waited))
	}
}

// dequeuedUnseen is dequeued for a VM that came while no order followed it.
func (d *Daemon) dequeuedUnseen(n *node) {
	if n.Resuming() && n.Set != nil && n.Set.Queues() {
		d.tellServed(n.jobs(), "the VMs have come")
	}
}

func (d *Daemon) tellServed(jobs []slurm.JobID, how string) {
	d.comment(jobs, reconcile.SlurmReason(reconcile.Resume, how), func() {})
}

// giveUp ends a resume that no job waits for, and with it the order.
func (d *Daemon) giveUp(n *node) {
	n.Failure = &reconcile.Failure{Reason: reconcile.Rollback, Detail: "no job waits for it any longer"}
	d.note(note{reason: reconcile.Withdrawn, message: "giving the node up", detail: n.Failure.Detail}, n)
}

// queuedOrders returns the orders that wait for capacity, the oldest first.
func (d *Daemon) queuedOrders() (orders []*attempt) {
	for _, a := range d.attempts {
		if a.isQueued() {
			orders = append(orders, a)
		}
	}
	slices.SortFunc(orders, func(a, b *attempt) int {
		return cmp.Or(a.queue.since.Compare(b.queue.since), cmp.Compare(a.Names[0], b.Names[0]))
	})
	return orders
}

func (d *Daemon) queueStatus(nodeset string) (list []control.QueuedOrder) {
	for _, a := range d.queuedOrders() {
		if a.Nodeset != nodeset {
			continue
		}
		entry := control.QueuedOrder{Count: len(a.Names), Nodes: hostlist.Sorted(a.Names), Jobs: jobsOf(d.servedNodes(a)), Zone: a.Zones[0], Since: a.queue.since}
		if a.queue.why != nil {
			entry.Obstacle = a.queue.why.Error()
		}
		list = append(list, entry)
	}
	return list
}
