package privacy

import (
	"context"
	"errors"
	"fmt"
	"strconv"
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
	id, err := strconv.ParseUint(subject, 10, 32)
	job, isJob := slurm.JobID(id), err == nil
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
	if e.Node != nil && f.Nodes { // its name is a number
		return control.Explanation{}, errNodesHidden
	}
	if e.Cost != nil && f.Usage {
		own, _ := v.Cost(ctx, ledger.Query{Job: job, By: ledger.ByJob}) // without an answer it has no rows
		e.Cost = control.JobCostIn(own)
	}
	return f.explanation(e, isJob), err
}

// Cost implements control.Reader.
func (v View) Cost(ctx context.Context, q ledger.Query) (ledger.Report, error) {
	if f := v.filter(ctx); f.Jobs || f.Usage || q.By == ledger.ByNodeset && f.Nodes {
		q.UID = &v.uid
	}
	return v.daemon.Cost(ctx, q)
}

var errNodesHidden = errors.New("nodes are hidden by Slurm's PrivateData, or while that cannot be read; give a job's number, or ask root")
