package daemon

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
)

// Run serves until ctx ends. Stopping leaves VMs alone, and unfinished work
// continues at the next start.
func (d *Daemon) Run(ctx context.Context) {
	defer d.tasks.Wait()
	defer close(d.stopped)
	d.root = ctx
	ticker := time.NewTicker(tick)
	defer ticker.Stop()

	d.tasks.Go(func() { d.prologs.Serve(ctx) })
	d.checkRole()
	for ctx.Err() == nil {
		first, woken, ticked := func() {}, false, false
		select {
		case <-ctx.Done():
		case first = <-d.events:
		case <-d.wake:
			woken = true
		case <-ticker.C:
			ticked = true
		}
		// Whatever comes at the same moment, or has queued up, shares this turn's one fsync.
		inturn.Gather()
		d.run(first)
		for range len(d.events) {
			d.run(<-d.events)
		}
		if signalled(d.wake) || woken {
			d.run(d.onWake)
		}
		if signalled(ticker.C) || ticked {
			d.run(d.onTick)
		}
		d.run(d.turn)
	}
	if d.term != nil {
		d.closeBooks()
	}
}

func signalled[T any](c <-chan T) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (d *Daemon) run(step func()) {
	d.readClock()
	step()
}

// readClock gives the time to the packages that do not read it themselves.
func (d *Daemon) readClock() {
	if d.problems.Now = time.Now(); d.term != nil {
		d.Fleet.Now = d.problems.Now
	}
}

func (d *Daemon) onWake() {
	if d.term == nil {
		d.checkRole() // a hook on this host suggests that its slurmctld has taken over
		return
	}
	d.takeInbox()
}

func (d *Daemon) onTick() {
	if !time.Now().Before(d.role.next) {
		d.checkRole()
	}
	if d.term == nil {
		return
	}
	d.history.lines = 0
	d.takeInbox() // in case a wake-up was lost
	if d.Fleet.Registry.Identity() == "" {
		d.askIdentity()
	}
	if d.Fleet.Tick(); !d.syncs.running && !time.Now().Before(d.syncs.next) {
		d.startSync()
	}
}

// turn decides, records, and only then acts.
func (d *Daemon) turn() {
	if d.term != nil {
		d.takeCatalogNews()
		d.start(reconcile.Plan(d.Cluster))
		d.askSlurm()
		d.keepBooks()
		d.readWaiters()
		d.commit()
	}
	d.logProblems()
	for _, reply := range d.replies {
		reply()
	}
	d.replies = nil
}

// start makes a task of each call.
func (d *Daemon) start(work reconcile.Work) {
	if work.Undecided != "" {
		d.log.Error("the rules undo each other for a node; please report this as a bug", zap.String("nodes", work.Undecided))
	}
	if work.ReadCatalog {
		d.readCatalog()
	}
	owners := sync.OnceValue(d.readOwners)
	for _, call := range work.Orders {
		d.create(call, owners)
	}
	for _, o := range work.Withdrawn {
		d.withdraw(o)
	}
	for _, call := range work.Members {
		d.createMember(call)
	}
	for _, s := range work.Searches {
		d.search(s)
	}
	for _, a := range work.Relabels {
		d.relabel(a, owners)
	}
	for _, n := range work.HostWork {
		d.workOnHost(n)
	}
	d.delete(work.Deletes)
	d.tell(work.Telling)
	d.update(work.Updating)
	d.describe(work.Facts)
	d.keepUp(work.Upkeep)
}

// Wake makes the daemon look in its inbox.
func (d *Daemon) Wake() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}
