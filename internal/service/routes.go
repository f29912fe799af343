package service

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

const (
	probeTimeout = 5 * time.Second
	mostScrapes  = 4 // at once, so that a crowd of them takes no core from the resumes
)

type statusSource interface {
	Status(context.Context) (control.Status, error)
}

// newRoutes takes the daemon, and the view of it that anyone may have, which costs a call to Slurm.
func newRoutes(d, public statusSource, registry prometheus.Gatherer, page http.Handler) http.Handler {
	probe := func(faults func(control.Status) []string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), probeTimeout)
			defer cancel()
			status, err := d.Status(ctx)
			if err == nil && len(faults(status)) > 0 {
				status, err = public.Status(ctx)
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			} else if lines := faults(status); len(lines) > 0 {
				http.Error(w, strings.Join(lines, "\n"), http.StatusServiceUnavailable)
			} else {
				_, _ = fmt.Fprintln(w, "ok") // the prober has gone
			}
		}
	}
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", page)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: mostScrapes}))
	mux.Handle("GET /healthz", probe(func(control.Status) []string { return nil }))
	mux.Handle("GET /readyz", probe(unready))
	return mux
}

// unready returns what keeps the daemon from serving a request.
func unready(status control.Status) []string {
	var faults []string
	for _, p := range status.Problems {
		if p.Blocking {
			faults = append(faults, p.Name+": "+p.Detail)
		}
	}
	if len(faults) == 0 && status.Role != control.Standby && !status.Synced {
		return []string{"starting: Slurm and the cloud have not been read yet"}
	}
	return faults
}
