package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/early"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const maxBody = inbox.MaxResumeFile + 2*inbox.MaxNodeList

// Anyone is the user id of a caller who is not known.
const Anyone = -1

// Reader is the part of a daemon that anyone may ask.
type Reader interface {
	Status(context.Context) (Status, error)
	Explain(ctx context.Context, subject string) (Explanation, error)
	VMs(ctx context.Context, of string) (VMList, error)
	Events(context.Context, EventQuery) (History, error)
	Cost(context.Context, ledger.Query) (ledger.Report, error)
}

// Daemon is what the socket gives access to.
type Daemon interface {
	Reader
	Wake()
	Submit(context.Context, inbox.Request) error
	Reload(context.Context) (Reloaded, error)
	Hold(context.Context, Hold) (Outcome, error)
	Reset(context.Context, Reset) (Ended, error)
	Replace(context.Context, Replace) (Outcome, error)
	ReportFaulty(context.Context, ReportFaulty) (Outcome, error)
	Review(context.Context, Review) (Standing, error)
	Pause(context.Context, Pause) (Paused, error)
	Prolog(context.Context, Prolog) (wait bool, err error)
}

// Listen opens the socket, replacing one that no daemon listens on.
func Listen(ctx context.Context, path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, fmt.Errorf("create the socket's directory: %w", err)
	}
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != os.ModeSocket {
			return nil, fmt.Errorf("%s exists and is not a socket; move it, or change daemon.socket", path)
		}
		conn, err := dial(ctx, path)
		if err == nil {
			_ = conn.Close() // nothing was written
		}
		if err == nil || errors.Is(err, syscall.EAGAIN) { // a hung daemon's backlog fills up
			return nil, fmt.Errorf("another daemon listens on %s; stop it, or change daemon.socket", path)
		}
		if err := os.Remove(path); err != nil {
			return nil, fmt.Errorf("remove the old socket: %w", err)
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	// Anyone may connect; the peer's credentials decide what they may do.
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

type callerKey struct{}

// NewServer returns the server for a listener from Listen. An ordinary user reads
// through what viewOf returns.
func NewServer(d Daemon, viewOf func(uid int) Reader) *http.Server {
	readerFor := func(r *http.Request) Reader {
		if privileged(r) {
			return d
		}
		return viewOf(caller(r))
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+statusPath, func(w http.ResponseWriter, r *http.Request) {
		status, err := readerFor(r).Status(r.Context())
		status.Failures = visibleTo(r, status.Failures)
		reply(w, status, err)
	})
	mux.HandleFunc("GET "+explainPath, func(w http.ResponseWriter, r *http.Request) {
		explanation, err := readerFor(r).Explain(r.Context(), r.URL.Query().Get("subject"))
		explanation.Events = visibleTo(r, explanation.Events)
		reply(w, explanation, err)
	})
	serveLists(mux, readerFor)
	mux.Handle("GET "+costPath, serveCost(readerFor))
	mux.Handle("POST "+wakePath, change(func(context.Context, []byte) error {
		d.Wake()
		return nil
	}))
	mux.Handle("POST "+requestPath, change(func(ctx context.Context, body []byte) error {
		request, err := inbox.Decode(body)
		if err != nil {
			return err
		}
		return d.Submit(ctx, request)
	}))
	mux.Handle("POST "+reloadPath, restricted(func(ctx context.Context, _ []byte) (Reloaded, error) { return d.Reload(ctx) }))
	mux.Handle("POST "+holdPath, answered(d.Hold))
	mux.Handle("POST "+replacePath, answered(d.Replace))
	mux.Handle("POST "+faultyPath, answered(d.ReportFaulty))
	mux.Handle("POST "+resetPath, answered(d.Reset))
	mux.Handle("POST "+reviewPath, answered(d.Review))
	mux.Handle("POST "+pausePath, answered(d.Pause))
	mux.Handle("POST "+early.PrologPath, serveProlog(d))

	return &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       30 * time.Second,
		IdleTimeout:       5 * time.Second,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if uid, known := peerUID(conn); known {
				return context.WithValue(ctx, callerKey{}, uid)
			}
			return ctx
		},
	}
}

func peerUID(conn net.Conn) (uid int, known bool) {
	unix, ok := conn.(*net.UnixConn)
	if !ok {
		return 0, false
	}
	raw, err := unix.SyscallConn()
	if err != nil {
		return 0, false
	}
	err = raw.Control(func(fd uintptr) {
		if cred, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil {
			uid, known = int(cred.Uid), true
		}
	})
	return uid, known && err == nil
}

func caller(r *http.Request) (uid int) {
	if uid, known := r.Context().Value(callerKey{}).(int); known {
		return uid
	}
	return Anyone
}

func privileged(r *http.Request) bool { return caller(r) == 0 || caller(r) == os.Geteuid() }

// visibleTo hides consoles, which show whatever a startup script printed, from ordinary users.
func visibleTo(r *http.Request, events []store.Event) []store.Event {
	if privileged(r) {
		return events
	}
	return WithoutConsoles(events)
}

// WithoutConsoles returns events as anyone may see them.
func WithoutConsoles(events []store.Event) []store.Event {
	events = slices.Clone(events)
	for i := range events {
		events[i].Console = ""
	}
	return events
}

func change(apply func(ctx context.Context, body []byte) error) http.HandlerFunc {
	return restricted(func(ctx context.Context, body []byte) (struct{}, error) { return struct{}{}, apply(ctx, body) })
}

func restricted[T any](apply func(ctx context.Context, body []byte) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !privileged(r) {
			send(w, http.StatusForbidden, failure{"only root and the daemon's own user may change anything; try sudo"})
			return
		}
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
		var result T
		if err == nil {
			result, err = apply(r.Context(), body)
		}
		reply(w, result, err)
	}
}

func decoded[T any](apply func(context.Context, T) error) func(context.Context, []byte) error {
	return func(ctx context.Context, body []byte) error {
		var message T
		if err := json.Unmarshal(body, &message); err != nil {
			return fmt.Errorf("read the request: %w", err)
		}
		return apply(ctx, message)
	}
}

func reply[T any](w http.ResponseWriter, result T, err error) {
	if err != nil {
		send(w, http.StatusUnprocessableEntity, failure{err.Error()})
		return
	}
	send(w, http.StatusOK, result)
}

func send[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the caller has gone
}
