package privacy

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Daemon gives the answers whole.
type Daemon interface {
	control.Reader
	Overview(context.Context) (control.Overview, error)
}

// View is a daemon as one ordinary user sees it.
type View struct {
	guard  *Guard
	daemon Daemon
	uid    int
}

// View returns a user's view; that of control.Anyone owns no job.
func (g *Guard) View(d Daemon, uid int) View { return View{g, d, uid} }

func (v View) filter(ctx context.Context) filter {
	return filter{Policy: v.guard.current(ctx), patterns: v.guard.patterns, owns: func(job slurm.JobID) bool {
		uid, known := v.guard.owner(job)
		return known && uid == v.uid
	}}
}

// Status implements control.Reader.
func (v View) Status(ctx context.Context) (control.Status, error) {
	status, err := v.daemon.Status(ctx)
	return v.filter(ctx).status(status), err
}

// Overview is for the page.
func (v View) Overview(ctx context.Context) (control.Overview, error) {
	overview, err := v.daemon.Overview(ctx)
	return v.filter(ctx).overview(overview), err
}

// Explain implements control.Reader. It refuses before it asks the daemon, so that
// the refusal does not tell whether there is such a job or node.
func (v View) Explain(ctx context.Context, subject string) (control.Explanation, error) {
	f := v.filter(ctx)
	name, isJob := slurm.ParseJobName(strings.TrimSpace(subject))
	job := name.ID
	if isJob && f.hides(job) && v.uid != control.Anyone {
		v.guard.readOwners(context.WithoutCancel(ctx), time.Now(), askPatience) // the job may be new
	}
	switch {
	case isJob && f.hides(job):
		return control.Explanation{}, fmt.Errorf(`job %s is not known to be yours, and Slurm's PrivateData hides the jobs of others; its owner or root can run "slurm-gcpd explain %[1]s"`, job)
	case !isJob && f.Nodes:
		return control.Explanation{}, errNodesHidden
	}
	e, err := v.daemon.Explain(ctx, subject)
	if e.Cost != nil && f.Usage {
		q := ledger.Query{JobName: name.Ref(), By: ledger.ByJob}
		if len(e.Jobs) == 1 {
			q.Job = e.Jobs[0].ID // which spares a search
		}
		own, _ := v.Cost(ctx, q) // without an answer it has no rows
		if len(own.Rows) == 0 {
			e.Cost = nil
		}
	}
	return f.explanation(e, isJob), err
}

// VMs implements control.Reader.
func (v View) VMs(ctx context.Context, of string) (control.VMList, error) {
	f := v.filter(ctx)
	if f.Nodes {
		return control.VMList{}, errNodesHidden
	}
	list, err := v.daemon.VMs(ctx, of)
	return f.vms(list), err
}

// Events implements control.Reader.
func (v View) Events(ctx context.Context, q control.EventQuery) (control.History, error) {
	f := v.filter(ctx)
	if f.Nodes || f.Events {
		return control.History{}, errors.New(`the nodes' history is hidden by Slurm's PrivateData, or while that cannot be read; "slurm-gcpd explain JOB" has that of a job of yours`)
	}
	history, err := v.daemon.Events(ctx, q)
	history.Hidden, history.Events = f.words(), f.events(history.Events)
	return history, err
}

// Cost implements control.Reader.
func (v View) Cost(ctx context.Context, q ledger.Query) (ledger.Report, error) {
	if f := v.filter(ctx); f.Jobs || f.Usage || q.By == ledger.ByNodeset && f.Nodes {
		q.UID = &v.uid
	}
	return v.daemon.Cost(ctx, q)
}

var errNodesHidden = errors.New("nodes are hidden by Slurm's PrivateData, or while that cannot be read; give a job's number, or ask root")
