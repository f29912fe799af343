package daemon

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/order"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
)

// term is the state of one spell in charge. Another controller's daemon may act
// between two terms, so each starts from the records alone and trusts them no
// further than after a crash.
type term struct {
	*reconcile.Cluster
	ctx     context.Context
	cancel  context.CancelFunc
	waiting []task // for this turn's commit

	history      history
	syncs        syncs
	introduction introduction
	questions    questions
	changes      changes
	books        books

	withdrawals   map[*order.Order]context.CancelFunc
	policyDeletes map[string]chan struct{} // closed when the delete ends
}

func (d *Daemon) takeCharge() {
	if d.term == nil {
		d.beginTerm(nil)
	}
}

// beginTerm is given a registry if that has found the records to be another cluster's.
func (d *Daemon) beginTerm(registry *ownership.Registry) {
	d.log.Info("in charge", zap.String("cluster", d.cfg.Cluster))
	records, err := d.opts.Store.Load()
	if err != nil {
		d.problems.Raise(problem.StateLost, err.Error())
	}
	t := &term{withdrawals: map[*order.Order]context.CancelFunc{}, policyDeletes: map[string]chan struct{}{}}
	t.ctx, t.cancel = context.WithCancel(d.root)
	t.syncs.searches, t.syncs.endSearches = context.WithCancel(t.ctx)
	t.syncs.lister = &inventory.Lister{Cloud: d.opts.Cloud, Go: d.tasks.Go}

	world, disowns := fleet.World{Config: d.cfg, Now: time.Now(), Listening: d.started, HasBackup: d.role.shared}, registry != nil
	if d.role.Role == control.Standby {
		world.Listening = world.Now
	}
	if d.opts.Shadow {
		world.Mode = fleet.Shadow
	}
	if !disowns {
		registry, t.introduction, world.Recorded = ownership.NewRegistry(d.cfg, records), introductionFor(records), err == nil && records.Estate != nil
	}
	t.Cluster = reconcile.New(fleet.New(world, registry), catalog.New(d.cfg), d.problems, d.opts.NewID)
	if d.term, d.role.Role = t, control.Active; disowns {
		t.SaveAll(records)
		ownership.Disown(records)
	}
	t.Fleet.Recover(records)
	for _, o := range t.Orders.Recover(records.Attempts) {
		d.follow(o)
	}
	if d.takeInbox(); !disowns {
		d.askIdentity()
	}
	d.startSync()
}

func (d *Daemon) endTerm() {
	d.commit()
	d.closeBooks()
	d.cancel()
	d.term = nil
	d.problems.StandBy()
}
