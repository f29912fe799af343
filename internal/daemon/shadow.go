package daemon

import (
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

var errShadow = errors.New(`the daemon runs with --shadow and changes nothing; restart it without`)

// enterShadow is what keeps shadow mode harmless. The rest of this file only
// keeps its log readable.
func (d *Daemon) enterShadow() {
	d.log = d.log.With(zap.Bool("shadow", true))
	refused := func(side string) func(string) {
		return func(request string) {
			d.metrics.shadowed.WithLabelValues("request", side).Inc()
			d.log.Info("would have sent a request", zap.String("reason", side), zap.String("detail", request))
		}
	}
	d.opts.Cloud.ReadOnly(refused("cloud"))
	d.opts.Slurm = d.opts.Slurm.ReadOnly(refused("slurm"))
	d.raise(problemShadow, "nothing is changed in the cloud or in Slurm; the log says what would have been")
}

// deed is something that would have been done to a node.
type deed struct {
	action string
	reason reconcile.Reason
}

func actionOf(verb reconcile.Verb) (action string, changes bool) {
	switch verb {
	case reconcile.AskSlurm, reconcile.Verify, reconcile.ReadSpec, reconcile.Report, reconcile.Suspect:
		return "", false
	case reconcile.Create:
		return "create", true
	case reconcile.Delete:
		return "delete", true
	case reconcile.Relabel:
		return "relabel", true
	case reconcile.Tell:
		return "tell", true
	case reconcile.Update:
		return "update", true
	}
	return "host_work", true
}

// shadowWork takes the changes off a turn's agenda.
func (d *Daemon) shadowWork(nodes []*node, work agenda) {
	for _, n := range nodes {
		if n.ready && n.Group == nil {
			work[reconcile.Create] = append(work[reconcile.Create], task{n, reconcile.Action{Verb: reconcile.Create, Reason: reconcile.Resume}})
		}
		n.ready = false
	}
	for verb, tasks := range work {
		if action, changes := actionOf(verb); changes {
			for _, t := range tasks {
				d.wouldHave(t.node, deed{action, t.action.Reason}, t.action)
				d.moveOn(t)
			}
			delete(work, verb)
		}
	}
}

// wouldHave reports a deed once, though each sync decides on it again.
func (d *Daemon) wouldHave(n *node, what deed, a reconcile.Action) {
	if d.shadowed[n.Name] == nil {
		d.shadowed[n.Name] = map[deed]bool{}
	}
	if d.shadowed[n.Name][what] {
		return
	}
	d.shadowed[n.Name][what] = true
	d.metrics.shadowed.WithLabelValues(what.action, string(what.reason)).Inc()
	detail := what.action
	if len(a.Steps) > 0 {
		detail += " " + describeSteps(a)
	}
	d.note(note{reason: what.reason, message: "would have acted", detail: detail}, n)
}

// moveOn does the record-keeping that would have followed, or has the planner
// look again for what the other scripts have done meanwhile.
func (d *Daemon) moveOn(t task) {
	switch a := t.action; {
	case a.Verb == reconcile.Tell:
		t.Failure.Told = union(t.Failure.Told, a.Jobs)
	case a.Verb == reconcile.Update:
		d.keepRecords(t.node, a.Then, a)
	case a.Verb == reconcile.Delete && t.Suspending():
		d.endRequest(t.node)
	case a.Verb == reconcile.Create, a.Verb == reconcile.Delete:
		t.NotBefore, t.Unsure = time.Now().Add(d.cfg.Daemon.SyncInterval), t.Unsure || t.Request != nil || t.Group != nil
	}
}

// shadowHook stands in for the hooks, which Slurm calls on the other scripts.
func (d *Daemon) shadowHook(n *node, now *reconcile.View) {
	before := n.lastSeen.view()
	if !before.Known || before.Booting() == now.Booting() && before.Off() == now.Off() {
		return
	}
	delete(d.shadowed, n.Name)
	switch {
	case n.Set == nil:
	case before.Off():
		d.wouldHave(n, deed{"create", reconcile.Resume}, reconcile.Action{})
	case now.Off():
		d.wouldHave(n, deed{"delete", reconcile.Suspend}, reconcile.Action{})
	}
}

func (d *Daemon) wouldDelete(p *policy) {
	p.notBefore = time.Now().Add(slurm.Infinite)
	d.metrics.shadowed.WithLabelValues("delete", string(reconcile.Placement)).Inc()
	d.note(note{reason: reconcile.Placement, message: "would have acted", detail: "delete " + p.Name})
}
