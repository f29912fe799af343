package daemon

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// slurmRead lets one read of a kind run at a time, and pauses after a failed one.
type slurmRead struct {
	running bool
	retryAt time.Time
}

func (r *slurmRead) begin() bool {
	if r.running || time.Now().Before(r.retryAt) {
		return false
	}
	r.running = true
	return true
}

// endRead reports whether Slurm has answered.
func (d *Daemon) endRead(r *slurmRead, err error) bool {
	if r.running = false; err != nil {
		r.retryAt = time.Now().Add(tick)
	}
	return d.slurmAnswered(err)
}

// looks are reads of Slurm for nodes that cannot go on without one. Each serves
// all who asked before it began.
type looks struct {
	slurmRead
	asked map[string]*node
}

// next begins a look if one is due, and returns its nodes.
func (l *looks) next() (asked map[string]*node, due bool) {
	if len(l.asked) == 0 || !l.begin() {
		return nil, false
	}
	asked, l.asked = l.asked, map[string]*node{}
	return asked, true
}

// slurmAnswer is one read of Slurm.
type slurmAnswer struct {
	nodes      []*node
	views      []reconcile.View // one for each of them
	unreadable []string
	began      time.Time
	// controllers is set if there is a backup. After a takeover, scontrol
	// answers from the other controller without a word.
	controllers []slurm.Controller
}

func (d *Daemon) askSlurm(n *node) { d.looks.asked[n.Name] = n }

func (d *Daemon) startLook() {
	asked, due := d.looks.next()
	if !due {
		return
	}
	if anyFailing(asked) {
		// A job that loses a node leaves all its others too, and each needs an address by then.
		for _, n := range d.pending {
			if n.starting() && !n.lastSeen.addressed {
				asked[n.Name] = n
			}
		}
	}
	nodes, epoch, shared := inOrder(asked), d.beginRead(), d.roles.shared
	withJobs := jobsMatter(nodes)
	d.spawn(func(ctx context.Context) func() {
		answer, err := readSlurm(ctx, d.opts.Slurm, nodes, shared, withJobs)
		return func() {
			if d.stillInCharge(answer) && d.endRead(&d.looks.slurmRead, err) {
				d.observeAll(answer, epoch)
			}
		}
	})
}

func anyFailing(nodes map[string]*node) bool {
	for _, n := range nodes {
		if n.Failure != nil {
			return true
		}
	}
	return false
}

// jobsMatter reports whether one of the nodes has a VM to lose, or a job to tell.
func jobsMatter(nodes []*node) bool {
	return slices.ContainsFunc(nodes, func(n *node) bool { return n.Boot != nil || n.Pending() || len(n.VMs) > 0 && !n.InGroup() })
}

// readSlurm runs in a task, so of the nodes it reads only the names, which never
// change. It sorts the answer out there too: for a large cluster that would hold the loop up.
func readSlurm(ctx context.Context, client *slurm.Client, nodes []*node, shared, withJobs bool) (answer slurmAnswer, err error) {
	if shared {
		if answer.controllers, err = client.Controllers(ctx); err != nil {
			return answer, err
		}
	}
	answer.nodes, answer.views, answer.began = nodes, make([]reconcile.View, len(nodes)), time.Now()
	views := make(map[string]*reconcile.View, len(nodes))
	for i, n := range nodes {
		answer.views[i].JobsRead, views[n.Name] = withJobs, &answer.views[i]
	}
	var reads errgroup.Group
	reads.Go(func() error {
		table, err := client.SomeNodes(ctx, func(name []byte) bool { return views[string(name)] != nil })
		for name, state := range table.Nodes {
			views[name].Node, views[name].Known = state, true
		}
		answer.unreadable = table.Unreadable
		return err
	})
	if withJobs {
		reads.Go(func() error {
			byNode, err := readJobs(ctx, client, func(name string) bool { return views[name] != nil })
			for name, jobs := range byNode {
				views[name].Jobs = jobs
			}
			return err
		})
	}
	err = reads.Wait()
	return answer, err
}

func (d *Daemon) stillInCharge(answer slurmAnswer) bool {
	if answer.controllers != nil {
		d.setRole(answer.controllers, nil)
	}
	return d.term != nil
}

func (d *Daemon) slurmAnswered(err error) bool {
	if err != nil {
		d.raise(problemSlurm, err.Error())
		return false
	}
	d.resolve(problemSlurm)
	return true
}

func (d *Daemon) observeAll(answer slurmAnswer, epoch uint64) {
	now := time.Now()
	for i, n := range answer.nodes {
		// An unknown node may be the one whose line was unreadable.
		if view := &answer.views[i]; !n.dropped && (view.Known || len(answer.unreadable) == 0) {
			view.Age = now.Sub(answer.began)
			d.observe(n, view, epoch, now)
		}
	}
}

// observe gives a node Slurm's answer for this turn, unless the node has changed
// since the read began.
func (d *Daemon) observe(n *node, view *reconcile.View, epoch uint64, now time.Time) {
	d.review(n)
	if !n.current(epoch) || n.SlurmBusy {
		return
	}
	if d.opts.Shadow {
		d.shadowHook(n, view)
	}
	d.judgeDoubted(n, view)
	n.lastSeen = slurmState{view.Known, view.Base, view.Flags, view.Reason, view.Jobs, view.Booting() && view.Addr != n.Name}
	if d.syncs.settings != nil {
		n.ResumeTimeout = d.syncs.settings.ResumeTimeoutFor(view.Partitions)
		n.Dismissed = n.Dismissed || view.Has(slurm.Drain|slurm.Fail) && d.syncs.settings.PowersDownOnIdle(view.Partitions)
	}
	d.prove(n, view)
	if n.Observe(view, now) {
		d.save(n)
	}
	if n.Unusable() {
		n.unusableSince = cmp.Or(n.unusableSince, now)
	} else {
		n.unusableSince = time.Time{}
	}
	if view.JobsRead {
		d.observeJobs(n, view.Jobs)
	}
}
