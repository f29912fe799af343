package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/metrics"

	"github.com/google/uuid"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/daemon"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/seed"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// host is a controller's machine: a state directory, and perhaps a daemon.
type host struct {
	w       *world
	name    string
	dir     string
	shadow  bool
	process atomic.Pointer[process]
	running sync.WaitGroup
}

// process is one run of the daemon. It stands between the daemon and the
// outside, so that after a kill nothing more gets out.
type process struct {
	*daemon.Daemon
	host     *host
	registry *prometheus.Registry
	ledger   *ledger.Ledger
	cancel   context.CancelFunc
	done     chan struct{}
	dead     atomic.Bool
	// fuse counts down the durable steps, before and after each, until a crash.
	fuse atomic.Int64
	ids  int // so far
}

var errKilled = errors.New("the process was killed")

func (h *host) start() {
	if old := h.process.Load(); old != nil {
		if !old.dead.Load() {
			return
		}
		<-old.done
	}
	w := h.w
	w.log("daemon starts on " + h.name)
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{host: h, registry: prometheus.NewRegistry(), cancel: cancel, done: make(chan struct{})}
	state, err := store.Open(h.dir)
	must(w.t, err)
	p.ledger = ledger.New(h.dir)
	counters := metrics.New(p.registry)
	cloud, err := gce.New(ctx, w.config().Compute, gce.Options{Transport: p, Observe: counters.ObserveExchange, Jitter: func() float64 { return w.chance("jitter") }})
	must(w.t, err)
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", ConsoleSeparator: " ", SkipLineEnding: true})
	p.Daemon = daemon.New(daemon.Options{
		Config:       w.config(),
		LoadConfig:   w.loadConfig,
		Cloud:        cloud,
		Slurm:        slurm.New(slurmRunner{p}),
		Store:        disk{state, p},
		Ledger:       books{p.ledger, p},
		Inbox:        mailbox{inbox.NewReader(h.dir), p},
		Metrics:      counters,
		Log:          zap.New(zapcore.NewCore(encoder, zapcore.AddSync(p), zapcore.InfoLevel)),
		Hostname:     h.name,
		NewID:        p.newID,
		Shadow:       h.shadow,
		Disk:         w.setup.disk,
		ToolkitSyncs: func(context.Context) (bool, error) { return w.current().toolkitTimer, nil },
	})
	h.process.Store(p)
	h.running.Go(func() {
		defer close(p.done)
		p.Run(ctx)
		p.ledger.Close()
		if err := state.Close(); err != nil {
			w.t.Error(err)
		}
	})
}

func (h *host) kill() {
	if p := h.process.Load(); p != nil {
		p.kill("by the test")
	}
}

func (h *host) alive() bool { return !h.process.Load().dead.Load() }

// loseState kills the daemon and deletes its database, or ruins it.
func (h *host) loseState(damage bool) {
	h.kill()
	<-h.process.Load().done
	h.w.judge.forgot()
	if damage {
		must(h.w.t, os.WriteFile(h.dir+"/state.db", []byte(strings.Repeat("rubbish ", 4096)), 0o600))
	} else {
		must(h.w.t, os.RemoveAll(h.dir+"/state.db"))
	}
}

// deliver does what a hook does.
func (h *host) deliver(r inbox.Request) {
	p := h.process.Load()
	if h.w.current().diskFull {
		if !p.dead.Load() {
			_ = p.Submit(context.Background(), r) // if refused, the sync serves it
		}
		return
	}
	if err := inbox.Put(h.dir, r, func() (inbox.Owner, bool) { return inbox.Owner{}, false }); err != nil {
		h.w.t.Error(err)
	}
	p.Wake()
}

// daemon returns the daemon beside the controller in charge.
func (w *world) daemon() *process {
	i := slices.IndexFunc(w.hosts, func(h *host) bool { return h.name == w.slurm.Active() })
	return w.hosts[max(i, 0)].process.Load()
}

func (w *world) status() control.Status {
	status, err := w.daemon().Status(w.t.Context())
	must(w.t, err)
	return status
}

func (w *world) problem(name string) (control.Problem, bool) {
	problems := w.status().Problems
	if i := slices.IndexFunc(problems, func(p control.Problem) bool { return p.Name == name }); i >= 0 {
		return problems[i], true
	}
	return control.Problem{}, false
}

func (w *world) awaitProblem(limit time.Duration, name string) (p control.Problem) {
	w.t.Helper()
	w.await(limit, "problem "+name, func() (found bool) {
		p, found = w.problem(name)
		return found
	})
	return p
}

func (w *world) loadConfig() (*config.Config, error) {
	if w.current().badConfig {
		return config.Parse("/config.toml", []byte("cluster ="))
	}
	return w.config(), nil
}

// reconfigure edits the config and reloads each daemon that runs.
func (w *world) reconfigure(nodesets string) error {
	cfg := w.parse(nodesets)
	w.grant(seed.Uses(cfg)...)
	w.judge.configured(w.config())
	locked(w, func() { w.cfg = cfg })
	var faults []error
	for _, h := range w.hosts {
		if h.alive() {
			faults = append(faults, errOf(h.process.Load().Reload(w.t.Context())))
		}
	}
	return errors.Join(faults...)
}

func (p *process) kill(where string) {
	if !p.dead.Swap(true) {
		p.host.w.log("daemon on " + p.host.name + " is killed " + where)
		p.host.w.judge.down()
		if s := p.host.w.current(); s.diskFull || time.Since(s.diskFreed) < 2*time.Second {
			p.host.w.judge.forgot()
			p.host.w.judge.note(func() { p.host.w.judge.costsLost = true })
		}
		p.cancel()
	}
}

func (p *process) newID() string {
	p.ids++
	return uuid.NewSHA1(uuid.Nil, fmt.Append(nil, p.host.name, p.ids, p.host.w.chance("id"))).String()
}

// Write takes the daemon's log.
func (p *process) Write(line []byte) (int, error) {
	if !p.dead.Load() {
		p.host.w.log("  " + p.host.name + ": " + string(line))
	}
	if bytes.HasPrefix(line, []byte("the rules undo each other")) {
		p.host.w.t.Errorf("%s", line)
	}
	return len(line), nil
}

// step does something on the outside, with a crash point on either side if it lasts.
func (p *process) step(name string, durable bool, do func() error) error {
	if durable && p.fuse.Add(-1) == 0 {
		p.kill("before " + name)
	}
	if p.dead.Load() {
		return errKilled
	}
	err := do()
	if durable && p.fuse.Add(-1) == 0 {
		p.kill("after " + name)
	}
	return err
}

// RoundTrip reaches the cloud, and its token service.
func (p *process) RoundTrip(r *http.Request) (response *http.Response, err error) {
	w := p.host.w
	call := p.host.name + r.Method + r.URL.Path + r.URL.Query().Get("filter") + bodyOf(r)
	w.dawdle(call)
	defer w.dawdle(call)
	if r.URL.Path == "/token" {
		recorder := httptest.NewRecorder()
		if token := w.current().token; token == "" {
			http.Error(recorder, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		} else {
			recorder.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(recorder, `{"access_token":%q,"token_type":"Bearer","expires_in":360000}`, token) // in memory
		}
		return recorder.Result(), nil
	}
	mutation := r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "/wait") && !strings.HasSuffix(r.URL.Path, "/listManagedInstances")
	if mutation && p.host.shadow {
		w.t.Errorf("the shadow sent %s %s", r.Method, r.URL.Path)
	}
	err = p.step("a cloud call", mutation, func() (err error) {
		response, err = w.cloud.Transport().RoundTrip(r) //nolint:bodyclose // passed on
		if err == nil && w.setup.noDate {
			response.Header.Del("Date")
		}
		return err
	})
	w.judge.replied(r, response)
	return response, err
}

// bodyOf leaves out the spaces, which the SDK varies from build to build.
func bodyOf(r *http.Request) string {
	if r.GetBody == nil {
		return ""
	}
	body, _ := r.GetBody() // it is in memory
	text, _ := io.ReadAll(body)
	return strings.ReplaceAll(string(text), " ", "")
}

type slurmRunner struct{ p *process }

func (s slurmRunner) Run(ctx context.Context, program string, args []string, stdin io.Reader, stdout io.Writer) error {
	changes := stdin != nil || slurmsim.Command{Program: program, Args: args}.Changes()
	w := s.p.host.w
	w.dawdle(fmt.Sprint(s.p.host.name, args))
	defer w.dawdle(fmt.Sprint(args, s.p.host.name))
	if changes && s.p.host.shadow {
		w.t.Errorf("the shadow ran %s %v", program, args)
	}
	defer time.AfterFunc(time.Second, w.judge.hindered).Stop()
	if !changes {
		defer w.judge.answered(time.Now())
	} else {
		defer w.judge.sending()()
	}
	if node := w.current().unreadable; node != "" && !changes {
		var whole bytes.Buffer
		defer func(stdout io.Writer) {
			line := regexp.MustCompile(`(?m)^(NodeName=` + node + `) .*$`)
			_, _ = stdout.Write(line.ReplaceAll(whole.Bytes(), []byte("$1 garbled"))) // the reader reports its own faults
		}(stdout)
		stdout = &whole
	}
	err := s.p.step("a Slurm update", changes, func() error { return w.slurm.Run(ctx, program, args, stdin, stdout) })
	if lag := w.current().slurmLag; lag > 0 && !changes {
		select { // the answer is on its way, and ageing
		case <-time.After(time.Duration(w.chance(strings.Join(args, " ")) * float64(lag))):
		case <-ctx.Done():
		}
	}
	return err
}

type disk struct {
	*store.Store
	p *process
}

func (d disk) Commit(changes store.State, events []store.Event) error {
	if d.p.host.w.current().diskFull {
		return syscall.ENOSPC
	}
	return d.p.step("a commit", len(changes.Nodes)+len(changes.Attempts) > 0, func() error { return d.Store.Commit(changes, events) })
}

type books struct {
	*ledger.Ledger
	p *process
}

func (b books) Commit(batch *ledger.Batch) error {
	if b.p.host.w.current().diskFull {
		return syscall.ENOSPC
	}
	return b.p.step("a commit of costs", false, func() error { return b.Ledger.Commit(batch) })
}

type mailbox struct {
	*inbox.Reader
	p *process
}

func (m mailbox) Done() {
	if !m.p.dead.Load() {
		m.Reader.Done()
	}
}
