package daemon

import (
	"context"
	"fmt"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	workTimeout = time.Hour
	// After this the VM is replaced, whatever has become of the work.
	workPatience = 24 * time.Hour
)

// ReportFaulty drains nodes, reports their hosts to Google once they are idle,
// and then gives them new VMs.
func (d *Daemon) ReportFaulty(ctx context.Context, r control.ReportFaulty) error {
	list, err := hostlist.Expand(r.Nodes)
	if err != nil {
		return err
	}
	behavior, err := r.Behavior()
	if err != nil {
		return err
	}
	return d.do(ctx, func() error {
		nodes, err := d.withVMs(list)
		if err != nil {
			return err
		}
		for _, n := range nodes {
			switch vm, _ := n.Current(); {
			case n.Set == nil:
				return fmt.Errorf("nothing was changed, because %s is no node of the config", n.Name)
			case n.Work != nil:
				return fmt.Errorf(`nothing was changed, because work on the host of %s is under way; see "slurm-gcpd explain %[1]s"`, n.Name)
			case vm.Status != gce.Running || n.Request != nil:
				return fmt.Errorf("nothing was changed, because only the host of a running VM can be reported, and %s is %s", n.Name, n.state())
			}
		}
		for _, n := range nodes {
			vm, _ := n.Current()
			d.beginWork(n, vm.Ref, &gce.Fault{Behavior: behavior, Description: r.Description})
		}
		return nil
	})
}

func (d *Daemon) beginWork(n *node, vm gce.Ref, fault *gce.Fault) {
	n.Work = &store.Work{HostWork: gce.HostWork{VM: vm, RequestID: d.opts.NewID(), Fault: fault}}
	d.save(n)
	d.windows.watch(n)
	d.rests.outdated = true
	d.askSlurm(n)
	d.note(note{reason: reconcile.ReasonOfWork(n.Work), message: "the host will be worked on once the node is drained"}, n)
}

// workOnHosts carries out the turn's host work.
func (d *Daemon) workOnHosts(work agenda) {
	begun := work[reconcile.BeginWork]
	for _, t := range begun[:min(len(begun), d.cfg.Daemon.MaxRepairsPerSync)] {
		d.beginWork(t.node, t.action.VMs[0].Ref, nil)
	}
	for _, t := range work[reconcile.SendWork] {
		// A drain keeps jobs only from the node, and the work takes its whole slice down.
		if !t.sliced() || t.Work.Taken() || d.windows.closed[t.Name] {
			d.sendWork(t.node)
		}
	}
}

func (d *Daemon) sendWork(n *node) {
	work := n.Work
	if !work.Begun() {
		work.Stage, work.Sent = store.WorkSent, time.Now()
		d.save(n)
		d.note(note{reason: reconcile.ReasonOfWork(work), message: "asking Compute Engine to work on the host"}, n)
	}
	n.CloudBusy = true
	call := work.HostWork
	d.spawn(func(term context.Context) func() {
		ctx, cancel := context.WithTimeout(term, workTimeout)
		defer cancel()
		if call.Operation == nil {
			op, err := d.opts.Cloud.StartHostWork(ctx, call)
			if err != nil {
				return func() { d.worked(n, err) }
			}
			call.Operation = &op
			d.post(term, func() {
				work.Operation = &op
				d.save(n)
			})
		}
		err := d.opts.Cloud.AwaitHostWork(ctx, call)
		return func() { d.worked(n, err) }
	})
}

func (d *Daemon) worked(n *node, err error) {
	n.CloudBusy = false
	d.touch(n)
	what := note{reason: reconcile.ReasonOfWork(n.Work), message: "the work on the host has ended"}
	if err != nil {
		if e := gce.AsError(err); (!reconcile.Lasting(e) || e.Class == gce.Credentials) && time.Since(n.Work.Sent) < workPatience {
			n.setBack(e)
			return
		}
		what.message, what.detail, what.failure = "the work on the host has failed, and the VM is replaced all the same", err.Error(), true
	}
	n.Work.Stage, n.LastError, n.Setbacks = store.WorkDone, nil, 0
	d.save(n)
	d.note(what, n)
}

func (d *Daemon) drained(n *node) {
	if n.Work != nil && !n.Work.Begun() {
		n.Work.Stage = store.WorkDrained
		d.save(n)
		d.askSlurm(n) // an idle node need not wait for a sync
	}
}

func (d *Daemon) endWork(n *node, a reconcile.Action) {
	if n.Work != nil && n.Work.Stage != store.WorkDone {
		d.note(note{reason: a.Reason, message: "the work on the host is called off", detail: a.Detail, failure: true}, n)
	}
	n.Work, d.rests.outdated = nil, true
	d.save(n)
}
