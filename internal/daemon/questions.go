package daemon

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	ownersTimeout = 5 * time.Second
	// Slurm can only send all its nodes. While a large cluster's VMs go, a read for each few would keep it busy throughout.
	restPerRead, longestRest = 8, 5 * time.Second
)

// questions are the reads of Slurm for whatever cannot go on without one. Each serves all who asked before it began.
type questions struct {
	nodes, jobs, limits, pauses chore
	restUntil                   time.Time // for a read of the nodes that is not urgent
}

// question is one read of some nodes.
type question struct {
	nodes    []*fleet.Node
	names    []string
	read     fleet.Read
	withJobs bool
	shared   bool // there is a backup; after a takeover, scontrol answers from that without a word

	answer      inventory.Answer
	controllers []slurm.Controller
}

func (d *Daemon) question(nodes []*fleet.Node) *question {
	return &question{nodes: nodes, names: fleet.Names(nodes), read: d.Fleet.BeginRead(), withJobs: fleet.JobsMatter(nodes), shared: d.role.shared}
}

func (q *question) ask(ctx context.Context, client *slurm.Client) (err error) {
	if q.shared {
		if q.controllers, err = client.Controllers(ctx); err != nil {
			return err
		}
	}
	q.answer, err = inventory.Ask(ctx, client, q.names, q.withJobs)
	return err
}

// answered reports whether there is an answer, and this daemon is still the one to act on it.
func (d *Daemon) answered(q *question, err error) bool {
	if q.controllers != nil {
		d.setRole(q.controllers, nil)
	}
	return d.term != nil && d.slurmAnswered(err)
}

func (d *Daemon) slurmAnswered(err error) bool {
	d.Fleet.SlurmAnswered(err == nil)
	d.problems.Check(problem.Slurm, err)
	return err == nil
}

// askSlurm begins the reads that the turn has asked for, and sends what is no node's own.
func (d *Daemon) askSlurm() {
	if d.questions.nodes.free() && (d.Fleet.AsksUrgently() || !time.Now().Before(d.questions.restUntil)) {
		d.askAboutNodes(d.Fleet.TakeAsking(fleet.NodeAndJobs))
	}
	if d.questions.jobs.free() {
		d.askAboutJobs(d.Fleet.TakeAsking(fleet.OnlyJobs))
	}
	if d.questions.limits.free() && d.Orders.TakeLimitsDue() {
		d.askAboutLimits()
	}
	d.askPauses()
	d.sendComments()
	d.restoreNoRequeue()
}

func (d *Daemon) askAboutNodes(nodes []*fleet.Node) {
	if len(nodes) == 0 {
		return
	}
	q := d.question(nodes)
	d.begin(&d.questions.nodes, tick, func(ctx context.Context) error { return q.ask(ctx, d.opts.Slurm) }, func(err error) {
		if d.answered(q, err) {
			d.Answered(q.nodes, q.answer, q.read)
			d.questions.restUntil = time.Now().Add(min(restPerRead*time.Since(q.answer.Began), longestRest).Truncate(tick))
		}
	})
}

func (d *Daemon) askAboutJobs(nodes []*fleet.Node) {
	if len(nodes) == 0 {
		return
	}
	var byNode map[string][]slurm.Job
	read := d.Fleet.BeginRead()
	d.begin(&d.questions.jobs, tick, func(ctx context.Context) (err error) {
		byNode, err = inventory.JobsByNode(ctx, d.opts.Slurm)
		return err
	}, func(err error) {
		if d.slurmAnswered(err) {
			for _, n := range nodes {
				n.ObserveJobs(byNode[n.Name], read)
			}
		}
	})
}

func (d *Daemon) askAboutLimits() {
	var jobs []slurm.TimedJob
	read, began := d.Fleet.BeginRead(), time.Now()
	d.begin(&d.questions.limits, tick, func(ctx context.Context) (err error) {
		jobs, err = d.opts.Slurm.TimedJobs(ctx)
		return err
	}, func(err error) {
		if !d.slurmAnswered(err) {
			d.Orders.LimitsUnread()
			return
		}
		for _, limit := range d.Orders.LimitsRead(jobs, read, began) {
			d.giveLimit(limit)
		}
	})
}

// owners is one read of Slurm that a turn's labelled creates share, or its relabellings.
type owners struct {
	jobs  []slurm.JobID
	read  chan struct{}
	found map[slurm.JobID]slurm.Owner
	err   error
}

// readOwners starts the read. The turn may add jobs to it until its tasks start.
func (d *Daemon) readOwners() *owners {
	o := &owners{read: make(chan struct{})}
	d.spawnFor(ownersTimeout, func(ctx context.Context) func() {
		defer close(o.read)
		if o.found, o.err = d.opts.Slurm.JobOwners(ctx, o.jobs); o.err != nil {
			d.log.Warn("job labels wait for a later sync", zap.Error(o.err))
		}
		return nil
	})
	return o
}

// of adds a job to the read.
func (o *owners) of(job slurm.JobID) *owners {
	o.jobs = append(o.jobs, job)
	return o
}

// labels waits for the read. A shared node's cost is no one job's, so it gets none.
func (o *owners) labels(id slurm.JobID) map[string]string {
	<-o.read
	if owner := o.found[id]; owner.Exclusive {
		return instance.JobLabels(id, owner.User, owner.Account)
	}
	return nil
}
