package answer

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/status"
)

const (
	maxExplained = 50 // events
	// A controller that is away must not hold up the answer that says so.
	lookupPatience = 5 * time.Second
)

// Explain answers for a job, a node, a list of nodes, a nodeset or a partition.
// A ledger that cannot be read is a problem of its own, and does not hide the rest.
func (d *Desk) Explain(ctx context.Context, subject string) (control.Explanation, error) {
	if name, isJob := slurm.ParseJobName(strings.TrimSpace(subject)); isJob {
		return d.explainJob(ctx, subject, name)
	}
	if subject == "" {
		return control.Explanation{}, errors.New("name a job, a node, a nodeset or a list of nodes")
	}
	scope, err := d.scope(ctx, subject)
	if err != nil {
		return control.Explanation{}, err
	}
	history, err := d.latest(ctx, control.EventQuery{Limit: maxExplained}, scope.Matcher())
	if err != nil {
		return control.Explanation{}, err
	}
	nodes := &status.Nodes{Scope: scope, Events: history.Events}
	if name, single := scope.Node(); single {
		nodes.Lives, _ = d.from.Ledger.Ended(name)
	}
	s, err := d.snapshot(ctx, func(s State) { nodes.Take(s.Cluster, s.NextSync) })
	if err != nil {
		return control.Explanation{}, err
	}
	return s.ExplainNodes(nodes)
}

func (d *Desk) explainJob(ctx context.Context, subject string, name slurm.JobName) (control.Explanation, error) {
	job := &status.Job{Subject: subject, Name: name}
	bounded, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	job.SlurmErr = alone(bounded, d.lookups, func() (err error) {
		job.Facts, err = d.from.Slurm.Lookup(bounded, name)
		return err
	})
	job.Charges = d.chargesOf(ctx, name, job.Facts)
	history, err := d.latest(ctx, control.EventQuery{Limit: maxExplained}, job.Matcher())
	if err != nil {
		return control.Explanation{}, err
	}
	job.Events = history.Events
	s, err := d.snapshot(ctx, func(s State) { job.Take(s.Cluster, s.NextSync) })
	if err != nil {
		return control.Explanation{}, err
	}
	return s.ExplainJob(job)
}

// chargesOf searches the whole ledger only for what may be an array or a heterogeneous job that has run.
func (d *Desk) chargesOf(ctx context.Context, name slurm.JobName, facts []slurm.JobFacts) (charges ledger.Report) {
	if len(facts) > 0 && !slices.ContainsFunc(facts, func(f slurm.JobFacts) bool { return f.State != slurm.Pending || f.Restarts > 0 }) {
		return charges
	}
	q := ledger.Query{JobName: name.Ref(), By: ledger.ByJob, Job: name.PlainID()}
	if len(facts) == 1 && facts[0].Ref == name.Ref() {
		q.Job = facts[0].ID
		charges, _ = d.from.Ledger.Report(q)
		return charges
	} else if len(facts) == 0 && q.Job != 0 {
		if charges, _ = d.from.Ledger.Report(q); len(charges.Rows) == 1 && charges.Rows[0].Key == string(name.Ref()) {
			return charges
		}
	}
	q.Job = 0
	_ = alone(ctx, d.searches, func() (err error) {
		charges, err = d.from.Ledger.Report(q)
		return err
	})
	return charges
}
