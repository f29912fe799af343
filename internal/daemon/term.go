package daemon

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	backupPing = 5 * time.Second
	solePing   = time.Minute // a backup may be added to slurm.conf
)

// term is the state of one spell in charge. Another controller's daemon may act
// between two terms, so each starts from the records alone and trusts them no
// further than after a crash.
type term struct {
	ctx    context.Context
	cancel context.CancelFunc
	// A request from before this has waited.
	listening time.Time
	// epoch counts reads of the outside. A read speaks for a node only if it
	// began after the node's last change.
	epoch uint64
	// updatePause grows while Slurm refuses updates.
	updatePause time.Duration

	nodes    map[string]*node
	roster   []*node          // the same in a fixed order, which is also far quicker to walk
	enrolled int              // nodes so far
	pending  map[string]*node // with unfinished work
	doubting map[string]*node // with a doubted hook, which only the inbox has
	toReview []*node
	attempts map[string]*attempt
	unsent   map[string]*store.Attempt // recorded before a crash, perhaps never sent
	health   map[string]store.Health
	rollouts map[string]rollout
	jobs     map[slurm.JobID]jobFacts
	shadowed map[string]map[deed]bool // by node, since it was last powered up or down

	ledger *ownership.Ledger
	// recorded is set if an earlier term has left its records, so that they have each order of ours.
	recorded     bool
	introduction introduction
	leftovers    leftovers

	catalog   catalog
	looks     looks
	jobLooks  looks
	masters   masters
	syncs     syncs
	rests     rests
	addresses addresses
	policies  policies
	shortages placement.Shortages
	recent    recent
	migs      migs
	windows   windows
	limits    limits
	comments  comments
	noRequeue noRequeue
}

// roleWatch finds out whether this host's slurmctld is in charge.
type roleWatch struct {
	running bool
	next    time.Time
	shared  bool // there is a backup controller
}

func (d *Daemon) checkRole() {
	if d.roles.running {
		return
	}
	d.roles.running = true
	ctx := d.root
	d.tasks.Go(func() {
		controllers, err := d.opts.Slurm.Controllers(ctx)
		d.post(ctx, func() {
			d.roles.running = false
			d.setRole(controllers, err)
		})
	})
}

// setRole keeps the current role when no controller answers: nothing else can
// have taken over then.
func (d *Daemon) setRole(controllers []slurm.Controller, err error) {
	if err == nil {
		d.roles.shared = len(controllers) > 1
	}
	shared := d.roles.shared || err != nil && d.cfg.Slurm.Controller != ""
	d.roles.next = time.Now().Add(solePing)
	if shared || err != nil {
		d.roles.next = time.Now().Add(min(backupPing, d.cfg.Daemon.SyncInterval))
	}

	if err == nil && shared && !slices.ContainsFunc(controllers, d.isThisHost) {
		d.raise(problemNotAController, "this host is none of Slurm's controllers, so the daemon stands by")
	} else if err == nil {
		d.resolve(problemNotAController)
	}
	inCharge := slices.IndexFunc(controllers, func(c slurm.Controller) bool { return c.Up })
	switch {
	case !shared, inCharge >= 0 && d.isThisHost(controllers[inCharge]):
		d.takeCharge()
	case inCharge >= 0:
		d.resolve(problemSlurm)
		d.standBy(controllers[inCharge].Host)
	case d.term == nil:
		d.raise(problemSlurm, "no controller answers")
		d.role = control.Standby
	}
}

func (d *Daemon) isThisHost(c slurm.Controller) bool {
	if name := d.cfg.Slurm.Controller; name != "" {
		return c.Host == name
	}
	short := func(host string) string {
		name, _, _ := strings.Cut(host, ".")
		return name
	}
	return strings.EqualFold(short(c.Host), short(d.opts.Hostname))
}

func (d *Daemon) standBy(host string) {
	if d.role != control.Standby {
		d.log.Info("standing by", zap.String("in_charge", host))
	}
	d.role = control.Standby
	if d.term != nil {
		d.endTerm()
	}
}

func (d *Daemon) endTerm() {
	d.commit()
	d.cancel()
	d.term, d.journal = nil, newJournal()
	maps.DeleteFunc(d.problems, func(_ problemName, p problem) bool { return p.ofTerm })
}

func (d *Daemon) takeCharge() {
	if d.term == nil {
		d.beginTerm(nil)
	}
}

// beginTerm is given a ledger if that has found the records to be another cluster's.
func (d *Daemon) beginTerm(disowning *ownership.Ledger) {
	t := &term{
		ledger:    disowning,
		leftovers: leftovers{unreadable: map[string]error{}, edited: time.Now()},
		syncs:     syncs{discovered: map[gce.Zone]bool{}},
		listening: d.started,
		nodes:     map[string]*node{},
		pending:   map[string]*node{},
		doubting:  map[string]*node{},
		attempts:  map[string]*attempt{},
		unsent:    map[string]*store.Attempt{},
		health:    map[string]store.Health{},
		rollouts:  map[string]rollout{},
		jobs:      map[slurm.JobID]jobFacts{},
		shadowed:  map[string]map[deed]bool{},
		policies:  policies{known: map[string]*policy{}},
		catalog:   newCatalog(),
		looks:     looks{asked: map[string]*node{}},
		jobLooks:  looks{asked: map[string]*node{}},
		rests:     rests{mayExist: true},
		recent:    recent{failed: map[string]verdict{}, bursts: map[string]time.Time{}},
	}
	if d.role == control.Standby {
		t.listening = time.Now()
	}
	t.ctx, t.cancel = context.WithCancel(d.root)
	t.syncs.searches, t.syncs.endSearches = context.WithCancel(t.ctx)
	d.term, d.role = t, control.Active
	d.log.Info("in charge", zap.String("cluster", d.cfg.Cluster))

	d.bindConfig()
	state, err := d.opts.Store.Load()
	if err != nil {
		d.raise(problemStateLost, err.Error())
	}
	if disowning != nil {
		d.disown(state)
	} else {
		t.ledger, t.introduction = ownership.NewLedger(d.cfg, state), introductionFor(state)
		t.recorded = err == nil && state.Estate != nil
	}
	d.recover(state)
	d.takeInbox()
	if disowning == nil {
		d.askIdentity()
	}
	d.startSync()
}

// recover continues from the records. Every request among them has waited, so
// it is checked against Slurm and the cloud before anything more is done.
func (d *Daemon) recover(state store.State) {
	for _, name := range slices.Sorted(maps.Keys(state.Nodes)) {
		n, record := d.node(name), state.Nodes[name]
		n.Node.Node = *record
		if boot := record.Boot; boot != nil {
			n.VMs = []reconcile.VM{{VM: instance.VM{Ref: boot.VM, Ours: true, Spot: boot.Spot}, Spent: boot.Registered}}
		}
		if notice := record.Notice; notice != nil {
			n.Failure = &reconcile.Failure{Reason: notice.Reason, Detail: notice.Detail, Jobs: notice.Jobs, TellOnly: true}
		}
		if record.Request != nil {
			n.heard, n.LacksJobData = record.Request.At, n.Resuming()
		}
		if record.Work != nil {
			d.windows.watch(n)
		}
		n.precaution = record.Member != nil && record.Member.RequestID == "" && d.recorded && !d.roles.shared
		n.Unsure = n.Unsure || record.Unlisted || record.Request != nil || record.Boot != nil && !record.Boot.Registered
		d.review(n)
	}
	for name, health := range state.Health {
		d.health[name] = *health
	}
	for _, id := range slices.Sorted(maps.Keys(state.Attempts)) {
		d.recoverAttempt(state.Attempts[id])
	}
	d.recoverMIGs()
}
