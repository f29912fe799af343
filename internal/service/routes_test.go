package service

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

type fixedStatus struct {
	status control.Status
	err    error
}

func (f fixedStatus) Status(context.Context) (control.Status, error) { return f.status, f.err }

func TestProbes(t *testing.T) {
	synced := func(problems ...control.Problem) fixedStatus {
		return fixedStatus{status: control.Status{Role: control.Active, Synced: true, Problems: problems}}
	}
	for name, test := range map[string]struct {
		daemon          fixedStatus
		healthz, readyz string
	}{
		"synced":        {synced(), "ok", "ok"},
		"minor problem": {synced(control.Problem{Name: "resting"}), "ok", "ok"},
		"blocked":       {synced(control.Problem{Name: "slurm_unreadable", Blocking: true}), "ok", "slurm_unreadable"},
		"standby":       {fixedStatus{status: control.Status{Role: control.Standby}}, "ok", "ok"},
		"starting":      {fixedStatus{status: control.Status{Role: control.Active}}, "ok", "starting"},
		"hung":          {fixedStatus{err: errors.New("no answer")}, "no answer", "no answer"},
	} {
		for path, want := range map[string]string{"/healthz": test.healthz, "/readyz": test.readyz} {
			answer := httptest.NewRecorder()
			newRoutes(test.daemon, test.daemon, prometheus.NewRegistry(), http.NotFoundHandler()).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
			if !strings.HasPrefix(answer.Body.String(), want) || (answer.Code == http.StatusOK) != (want == "ok") {
				t.Errorf("%s, %s: %d %q, want %q", name, path, answer.Code, answer.Body, want)
			}
		}
	}
}
