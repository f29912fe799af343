// Package daemon is the loop. It reads the outside, has package reconcile decide, records
// that, and then acts. It decides nothing itself.
//
// Only the loop's goroutine touches a Daemon's fields. Calls to the outside run
// in tasks, which get copies of what they need and hand back a function for the
// loop to run.
package daemon

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/answer"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/drift"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/metrics"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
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
	answer.History
}

// Ledger is where costs are kept, and the prices.
type Ledger interface {
	answer.Ledger
	Load(now ledger.Millis) (ledger.State, error)
	Commit(*ledger.Batch) error
	Prices() price.List
	SavePrices(price.List) error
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
	Ledger     Ledger
	Inbox      Inbox
	Metrics    *metrics.Metrics
	Log        *zap.Logger
	Hostname   string
	NewID      func() string // a UUID
	// Shadow changes nothing outside, and says what it would have. It makes Cloud read-only.
	Shadow bool
	// Disk, if set, compares the config with its file and with Slurm's.
	Disk func(drift.Question) drift.Disk
	// ToolkitSyncs, if set, asks whether Cluster Toolkit's own sync runs on this host.
	ToolkitSyncs func(context.Context) (bool, error)
}

// Daemon serves one cluster. Its exported methods are safe for concurrent use.
type Daemon struct {
	*answer.Desk

	opts    Options
	cfg     *config.Config
	log     *zap.Logger
	started time.Time

	events  chan func()
	replies []func() // to commands, once what they changed is recorded
	wake    chan struct{}
	stopped chan struct{}
	tasks   sync.WaitGroup
	root    context.Context // ends with Run

	role     role
	problems *problem.Set
	prologs  *prolog.Watcher // safe for concurrent use
	*term                    // nil unless active
}

// New returns a daemon that is not yet running.
func New(opts Options) *Daemon {
	d := &Daemon{
		opts: opts, cfg: opts.Config, log: opts.Log, started: time.Now(),
		events: make(chan func(), eventBacklog), wake: make(chan struct{}, 1), stopped: make(chan struct{}),
		role: role{Role: control.Starting}, problems: problem.NewSet(),
	}
	if d.readClock(); opts.Shadow {
		d.enterShadow()
	}
	d.Desk = answer.New(answer.Sources{Look: d.look, History: opts.Store, Ledger: opts.Ledger, Slurm: d.opts.Slurm})
	d.prologs = prolog.NewWatcher(d.opts.Slurm)
	opts.Metrics.Configure(d.cfg)
	return d
}

// enterShadow is what keeps a shadow harmless.
func (d *Daemon) enterShadow() {
	d.log = d.log.With(zap.Bool("shadow", true))
	refused := func(side string) func(string) {
		return func(request string) {
			d.opts.Metrics.Add(fleet.Sample{Metric: fleet.Shadowed, Labels: []string{"request", side}, Value: 1})
			d.log.Info("would have sent a request", zap.String("reason", side), zap.String("detail", request))
		}
	}
	d.opts.Cloud.ReadOnly(refused("cloud"))
	d.opts.Slurm = d.opts.Slurm.ReadOnly(refused("slurm"))
	d.problems.Raise(problem.Shadow, "nothing is changed in the cloud or in Slurm; the log says what would have been")
}
