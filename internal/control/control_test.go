package control

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/early"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const console = "token=swordfish"

// recorder is a daemon that reports each change asked of it.
type recorder chan string

func (recorder) Status(context.Context) (Status, error) {
	return Status{Cluster: "hpc", Failures: []store.Event{{Message: "node failed", Console: console}}}, nil
}

func (recorder) Explain(_ context.Context, subject string) (Explanation, error) {
	return Explanation{Subject: subject, Events: []store.Event{{Message: "node failed", Console: console}}}, nil
}

func (recorder) VMs(_ context.Context, of string) (VMList, error) {
	return VMList{VMs: []VM{{Node: of}}}, nil
}

func (recorder) Events(_ context.Context, q EventQuery) (History, error) {
	return History{Events: []store.Event{{Nodes: q.Of, Message: "node failed", Console: console}}}, nil
}

func (recorder) Cost(_ context.Context, q ledger.Query) (ledger.Report, error) {
	return ledger.Report{By: q.By}, nil
}

func (r recorder) Wake() { r <- "wake" }

func (r recorder) Submit(_ context.Context, request inbox.Request) error {
	r <- request.Nodes + string(request.ResumeFile)
	return nil
}

func (r recorder) Hold(_ context.Context, h Hold) (Outcome, error) {
	r <- h.Nodes
	return Outcome{Changed: h.Nodes}, nil
}

func (r recorder) Replace(ctx context.Context, replace Replace) (Outcome, error) {
	return r.Hold(ctx, Hold{Nodes: "replace " + replace.Nodes})
}

func (r recorder) ReportFaulty(ctx context.Context, report ReportFaulty) (Outcome, error) {
	return r.Hold(ctx, Hold{Nodes: "faulty " + report.Nodes})
}

func (r recorder) Reset(_ context.Context, reset Reset) (Ended, error) {
	r <- reset.Nodeset
	return Ended{}, nil
}

func (r recorder) Prolog(_ context.Context, p Prolog) (bool, error) {
	if !p.First {
		r <- "prolog " + p.Nodes
	}
	return p.First, nil
}

func (recorder) Reload(context.Context) (Reloaded, error) {
	return Reloaded{}, errors.New("line 3 is wrong")
}

func errOf[T any](_ T, err error) error { return err }

func listen(t *testing.T, path string) net.Listener {
	t.Helper()
	listener, err := Listen(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestOwnUserMayDoEverything(t *testing.T) {
	ctx, changes, client := t.Context(), make(recorder, 1), Client{Socket: filepath.Join(t.TempDir(), "run", "s")}
	server, listener := NewServer(changes, nil), listen(t, client.Socket)
	go func() { _ = server.Serve(listener) }()
	defer func() { _ = server.Close() }()

	for want, change := range map[string]func() error{
		"faulty n1": func() error { return errOf(client.ReportFaulty(ctx, ReportFaulty{Nodes: "n1"})) },
		"wake":      func() error { return client.Wake(ctx) },
		"n1{\n}": func() error {
			return client.Submit(ctx, inbox.Request{Kind: inbox.Resume, Nodes: "n1", ResumeFile: []byte("{\n}")})
		},
		"n[1-2]":     func() error { return errOf(client.Hold(ctx, Hold{Nodes: "n[1-2]"})) },
		"replace n1": func() error { return errOf(client.Replace(ctx, Replace{Nodes: "n1"})) },
		"prolog n1": func() error {
			t.Setenv("SLURM_JOB_ID", "7")
			t.Setenv("SLURM_JOB_NODELIST", "n1")
			return early.Prolog(client.Socket)
		},
		"gpu": func() error { return errOf(client.Reset(ctx, Reset{Nodeset: "gpu"})) },
	} {
		if err := change(); err != nil {
			t.Fatal(err)
		} else if got := <-changes; got != want {
			t.Errorf("the daemon got %q, want %q", got, want)
		}
	}
	if _, err := client.Reload(ctx); err == nil || err.Error() != "line 3 is wrong" {
		t.Errorf("reload: %v", err)
	}
	const subject = "a&b=c #/../%\n"
	if got, err := client.Explain(ctx, subject); err != nil || got.Subject != subject || got.Events[0].Console != console {
		t.Errorf("explain: %+v, %v", got, err)
	}
	if got, err := client.VMs(ctx, subject); err != nil || got.VMs[0].Node != subject {
		t.Errorf("vms: %+v, %v", got, err)
	}
	if got, err := client.Events(ctx, EventQuery{Of: subject}); err != nil || got.Events[0].Nodes != subject {
		t.Errorf("events: %+v, %v", got, err)
	}
	if got, err := client.Status(ctx); err != nil || got.Cluster != "hpc" {
		t.Errorf("status: %+v, %v", got, err)
	}
}

// A request that comes over no socket has no credentials, like a stranger's.
func TestOthersMayOnlyRead(t *testing.T) {
	ask := func(method, path string) *httptest.ResponseRecorder {
		answer := httptest.NewRecorder()
		NewServer(make(recorder, 1), func(int) Reader { return make(recorder) }).Handler.ServeHTTP(answer, httptest.NewRequest(method, path, strings.NewReader("{}")))
		return answer
	}
	for _, path := range []string{early.PrologPath, wakePath, requestPath, reloadPath, holdPath, replacePath, faultyPath, resetPath, reviewPath, pausePath} {
		if answer := ask(http.MethodPost, path); answer.Code != http.StatusForbidden {
			t.Errorf("%s: %d %s", path, answer.Code, answer.Body)
		}
	}
	for _, path := range []string{statusPath, explainPath, eventsPath + "?query={}"} {
		if body := ask(http.MethodGet, path).Body.String(); !strings.Contains(body, "node failed") || strings.Contains(body, console) {
			t.Errorf("%s: %s", path, body)
		}
	}
}

func TestListenReplacesOnlyADeadSocket(t *testing.T) {
	path, file := filepath.Join(t.TempDir(), "s"), filepath.Join(t.TempDir(), "f")
	first := listen(t, path).(*net.UnixListener)
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for taken, want := range map[string]string{path: "another daemon listens", file: "is not a socket"} {
		if _, err := Listen(t.Context(), taken); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	first.SetUnlinkOnClose(false) // as after kill -9
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := (Client{Socket: path}).Status(t.Context()); err == nil || !strings.Contains(err.Error(), "no daemon answers at "+path) {
		t.Errorf("status: %v", err)
	}
	listen(t, path)
}

func (r recorder) Review(context.Context, Review) (Standing, error) {
	r <- "review"
	return Standing{}, nil
}
func (r recorder) Pause(context.Context, Pause) (Paused, error) { r <- "pause"; return Paused{}, nil }
