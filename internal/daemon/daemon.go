// Package daemon is the loop that owns all mutable state. It takes requests,
// asks the planner, records, and then acts.
//
// Only the loop's goroutine touches a Daemon's fields. Calls to the outside run
// in tasks, which get copies of what they need and hand back a function for the
// loop to run.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
	"github.com/slurm-gcpd/slurm-gcpd/internal/prolog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	// tick is how often waiting nodes are looked at again. Nothing that can
	// proceed waits for it.
	tick = time.Second
	// One turn of the loop takes at most this many results before it acts.
	eventBacklog = 4096
	// taskStride leaves room between two tasks for the goroutines of the first.
	taskStride = 64
)

// Store is where records are kept.
type Store interface {
	Load() (store.State, error)
	Commit(changes store.State, events []store.Event) error
	Events(visit func(store.Event) bool) error
}

// Inbox is where hooks leave requests.
type Inbox interface {
	Take(accept func(inbox.Request) error) error
	Done()
}

// Options are a daemon's parts.
type Options struct {
	Config     *config.Config
	LoadConfig func() (*config.Config, error)
	Cloud      *gce.Client
	Slurm      *slurm.Client
	Store      Store
	Inbox      Inbox
	Metrics    *Metrics
	Log        *zap.Logger
	Hostname   string
	NewID      func() string // a UUID
	// Shadow changes nothing outside, and says what it would have. It makes Cloud read-only.
	Shadow bool
	// ToolkitSyncs, if set, asks whether Cluster Toolkit's own sync runs on this host.
	ToolkitSyncs func(context.Context) (bool, error)
}

// Daemon serves one cluster. Its exported methods are safe for concurrent use.
type Daemon struct {
	opts    Options
	cfg     *config.Config
	log     *zap.Logger
	metrics *Metrics
	started time.Time

	events  chan func()
	wake    chan struct{}
	stopped chan struct{}
	tasks   sync.WaitGroup
	root    context.Context // ends with Run

	replies  []func() // to commands, once what they changed is recorded
	role     control.Role
	roles    roleWatch
	problems map[problemName]problem
	journal  journal
	prologs  *prolog.Watcher // safe for concurrent use
	*term                    // nil unless active
}

// New returns a daemon that is not yet running.
func New(opts Options) *Daemon {
	d := &Daemon{
		opts:     opts,
		cfg:      opts.Config,
		log:      opts.Log,
		metrics:  opts.Metrics,
		started:  time.Now(),
		events:   make(chan func(), eventBacklog),
		wake:     make(chan struct{}, 1),
		stopped:  make(chan struct{}),
		role:     control.Starting,
		problems: map[problemName]problem{},
		journal:  newJournal(),
	}
	if opts.Shadow {
		d.enterShadow()
	}
	d.prologs = prolog.NewWatcher(d.opts.Slurm)
	d.metrics.configure(d.cfg)
	return d
}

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
		woken, ticked := false, false
		select {
		case <-ctx.Done():
		case event := <-d.events:
			event()
		case <-d.wake:
			woken = true
		case <-ticker.C:
			ticked = true
		}
		// Whatever comes at the same moment, or has queued up, shares this turn's one fsync.
		inturn.Gather()
		for range len(d.events) {
			(<-d.events)()
		}
		if signalled(d.wake) || woken {
			d.onWake()
		}
		if signalled(ticker.C) || ticked {
			d.onTick()
		}
		d.turn()
		for _, reply := range d.replies {
			reply()
		}
		d.replies = nil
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

func (d *Daemon) onWake() {
	if d.term == nil {
		d.checkRole() // a hook on this host suggests that its slurmctld has taken over
		return
	}
	d.takeInbox()
}

func (d *Daemon) onTick() {
	now := time.Now()
	d.journal.lines = 0
	if !now.Before(d.roles.next) {
		d.checkRole()
	}
	if d.term == nil {
		return
	}
	d.takeInbox() // in case a wake-up was lost
	if d.ledger.Identity() == "" {
		d.askIdentity()
	}
	for _, n := range d.doubting {
		d.askSlurm(n)
	}
	for _, n := range d.pending {
		// Time changes nothing for a node that only waits for its delete.
		if n.deleting == 0 || !n.Suspending() || n.Failure != nil || n.Admin != nil {
			d.review(n)
		}
	}
	if !d.syncs.running && !now.Before(d.syncs.next) {
		d.startSync()
	}
}

// Wake makes the daemon look in its inbox.
func (d *Daemon) Wake() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

var errStopped = errors.New("the daemon is stopping")

// onLoop runs f on the loop and waits for it.
func onLoop[T any](ctx context.Context, d *Daemon, f func() (T, error)) (T, error) {
	type answer struct {
		value T
		err   error
	}
	answers := make(chan answer, 1)
	events := d.events
	for {
		select {
		case events <- func() {
			value, err := f()
			d.replies = append(d.replies, func() { answers <- answer{value, err} })
		}:
			events = nil
		case a := <-answers:
			return a.value, a.err
		case <-d.stopped:
			return *new(T), errStopped
		case <-ctx.Done():
			return *new(T), fmt.Errorf("the daemon's loop did not answer: %w", ctx.Err())
		}
	}
}

// do is onLoop for a function with no result.
func (d *Daemon) do(ctx context.Context, f func() error) error {
	_, err := onLoop(ctx, d, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

// Ping returns once the loop has taken a turn.
func (d *Daemon) Ping(ctx context.Context) error { return d.do(ctx, func() error { return nil }) }

// post queues f for the loop, unless the task that found it has been ended: its
// term's state is gone, and a cancelled call proves nothing.
func (d *Daemon) post(ctx context.Context, f func()) {
	select {
	case d.events <- func() {
		if ctx.Err() == nil {
			f()
		}
	}:
	case <-ctx.Done():
	}
}

// spawn runs a task of this term once the current turn's records are on disk.
// The task returns what the loop is to do with its result.
func (d *Daemon) spawn(task func(ctx context.Context) func()) {
	ctx, place := d.ctx, len(d.journal.afterCommit)
	d.journal.afterCommit = append(d.journal.afterCommit, func() {
		d.tasks.Go(func() {
			inturn.Wait((place + 1) * taskStride)
			if result := task(ctx); result != nil {
				d.post(ctx, result)
			}
		})
	})
}
