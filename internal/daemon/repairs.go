package daemon

import (
	"cmp"
	"fmt"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
)

// noteFinding keeps what a sync has to carry over to the next, and to status.
func (d *Daemon) noteFinding(w *reconcile.World, n *node, action reconcile.Action) {
	switch {
	case action.Verb == reconcile.Suspect && n.Suspicion.Reason != action.Reason:
		n.Suspicion = reconcile.Suspicion{Reason: action.Reason, Since: w.Now}
	case action.Reason != n.Suspicion.Reason && action.Reason != reconcile.Unlisted && !n.CloudBusy:
		n.Suspicion = reconcile.Suspicion{}
	}
	if waits := n.CloudBusy || w.Now.Before(n.NotBefore); !waits && !action.Repair && action.Verb != reconcile.Suspect {
		d.withhold(n, false)
	}
	if vm, exists := n.Current(); exists && n.Group != nil && !vm.Unlisted && action.Verb != reconcile.Create {
		_, stale := n.Stale(w)
		d.keepPlace(n, vm.VM, stale || !w.Groups[n.Group.Name].Ready)
	}
	if action.Verb != reconcile.Report {
		if action.Reason != reconcile.Unlisted {
			n.report = concern{}
		}
		return
	}
	d.report(n, action)
}

func (d *Daemon) report(n *node, action reconcile.Action) {
	if n.report.Reason != action.Reason {
		d.note(note{reason: action.Reason, message: "needs attention", detail: cmp.Or(action.Detail, reportDetail(action.Reason))}, n)
	}
	n.report = concern{action.Reason, action.Detail}
}

// approve passes a sync's repairs through the guards.
func (d *Daemon) approve(w *reconcile.World, repairs []reconcile.Repair) []task {
	fleet := 0
	for _, n := range d.roster {
		if n.Boot != nil || len(n.VMs) > 0 {
			fleet++
		}
	}
	verdict := reconcile.Guard(w, repairs, fleet, d.syncs.halt)
	d.syncs.halt = verdict.Halt
	for _, n := range verdict.Withheld {
		d.withhold(d.nodes[n.Name], true)
	}
	d.reportHalt(verdict, fleet)
	tasks := make([]task, len(verdict.Approved))
	for i, r := range verdict.Approved {
		tasks[i] = task{d.nodes[r.Node.Name], r.Action}
	}
	return tasks
}

func (d *Daemon) withhold(n *node, withheld bool) {
	if n.Withheld != withheld {
		n.Withheld = withheld
		d.save(n)
	}
}

func (d *Daemon) reportHalt(verdict reconcile.Verdict, fleet int) {
	held := verdict.Delayed + len(verdict.Withheld)
	if held == 0 {
		d.resolve(problemSyncHalted)
		return
	}
	detail := fmt.Sprintf("the sync would delete or fail %d of the %d nodes that have a VM", held, fleet)
	if verdict.Delayed > 0 {
		detail += fmt.Sprintf("; %d without a job follow at %s", verdict.Delayed, verdict.Halt.Since.Add(reconcile.HaltFor).Format(time.TimeOnly))
	}
	if len(verdict.Withheld) > 0 {
		detail += fmt.Sprintf("; %d may be running a job, and wait for a person", len(verdict.Withheld))
	}
	d.raise(problemSyncHalted, detail)
}
