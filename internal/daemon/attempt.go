package daemon

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// attempt is an order for VMs that is in progress.
type attempt struct {
	*store.Attempt
	serving  int // nodes whose resume still waits for it
	withdraw context.CancelFunc
	// recovered is set for an order of an earlier term. Its verdict may be long
	// out of date.
	recovered bool
	accepted  bool // by the cloud
	// trustedPolicy is set if a policy was not read, since it had lately worked.
	trustedPolicy bool
	queue         *queue // nil unless it may wait for capacity
}

func (d *Daemon) accepted(a *attempt, op gce.Operation) {
	d.noteOperation(a, op)
	if a.accepted && a.InParts {
		return
	}
	a.accepted = true
	d.heldUp(a, nil)
	d.resolve(problemThrottled)
	if a.InParts {
		return // it has an operation for each call, and recovery searches for those
	}
	a.Operation, d.journal.attempts[a.RequestID] = &op, true
	for _, n := range d.pending {
		if n.ready {
			d.review(n) // it may have been gathering behind this call
		}
	}
}

// noteOperation gives the name under which Google's logs and support know a call.
func (d *Daemon) noteOperation(a *attempt, op gce.Operation) {
	if len(a.MIGs) > 0 || a.Single && max(len(a.Names), len(d.attempts)) > linesPerTick {
		return // a group goes by its name, and a line for each VM of a burst would push everything else out of the history
	}
	if nodes := d.servedNodes(a); len(nodes) > 0 {
		d.note(note{reason: reconcile.Resume, message: "Compute Engine took the call", detail: describeOperation(op)}, nodes...)
	}
}

func describeOperation(op gce.Operation) string { return op.Name + " in " + cmp.Or(op.Zone, op.Region) }

// placed puts the zones that a create failed in before Google's words.
func placed(e *gce.Error) string {
	if len(e.Zones) == 0 {
		return e.Error()
	}
	return strings.Join(e.Zones, ", ") + " said " + e.Error()
}

func (d *Daemon) heldUp(a *attempt, e *gce.Error) {
	if e != nil && e.Class == gce.RateLimit {
		d.raise(problemThrottled, e.Error())
	}
	for _, name := range a.Names {
		if n := d.nodes[name]; n.servedBy(a) {
			if e != nil && (n.LastError == nil || n.LastError.Class != e.Class) && !a.Single && e.Class != gce.Queued {
				d.note(note{reason: reconcile.Reason(e.Class), message: "the call is held up, and will be sent again", detail: e.Error()}, n)
			}
			n.LastError = e
		}
	}
}

func (n *node) servedBy(a *attempt) bool { return n.Resuming() && n.Request.Attempt == a.RequestID }

// unlink frees a node's resume from its create. A call that nobody waits for is
// not sent again; one that was accepted runs on, as operations cannot be cancelled.
func (d *Daemon) unlink(n *node) {
	if n.Request == nil {
		return
	}
	if a := d.attempts[n.Request.Attempt]; a != nil {
		// An instance group makes all its VMs or none, so the rest are ordered anew.
		if a.serving--; a.serving == 0 || len(a.MIGs) > 0 {
			a.withdraw()
		}
	}
	n.Request.Attempt = ""
}

func (d *Daemon) recoverAttempt(record *store.Attempt) {
	if record.Operation == nil {
		d.unsent[record.RequestID] = record
		for _, name := range record.Names {
			d.node(name).Unsure = true
		}
		return
	}
	a := &attempt{Attempt: record, withdraw: func() {}, recovered: true, accepted: true}
	d.attempts[a.RequestID] = a
	for _, name := range a.Names {
		n := d.node(name)
		n.CloudBusy = true
		if n.servedBy(a) {
			a.serving++
		}
	}
	order, op := a.Order, *a.Operation
	d.spawn(func(ctx context.Context) func() {
		outcomes := d.opts.Cloud.Follow(ctx, order, op)
		return func() { d.conclude(a, outcomes) }
	})
}

// dropUnsent forgets interrupted calls that no resume refers to any longer.
func (d *Daemon) dropUnsent() {
	for id, record := range d.unsent {
		if !slices.ContainsFunc(record.Names, func(name string) bool {
			n := d.nodes[name]
			return n != nil && n.Resuming() && n.Request.Attempt == id
		}) {
			delete(d.unsent, id)
			d.journal.attempts[id] = true
		}
	}
}

// orderedAt returns when the interrupted order for a node was recorded, or zero.
func (d *Daemon) orderedAt(n *node) time.Time {
	if record := d.unsent[n.Request.Attempt]; record != nil {
		return record.Started
	}
	return time.Time{}
}
