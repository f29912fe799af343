// Package page serves the read-only status page. It has no scripts, loads
// nothing, and shows only what an ordinary user may see.
package page

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/report"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const answerTimeout = 10 * time.Second

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	styles string
)

// Daemon is what the page reads.
type Daemon interface {
	Overview(context.Context) (control.Overview, error)
	Explain(ctx context.Context, subject string) (control.Explanation, error)
	VMs(ctx context.Context, of string) (control.VMList, error)
	Events(context.Context, control.EventQuery) (control.History, error)
}

// New returns the page's handler. The template is parsed here and not at the
// program's start, which hooks pay for.
func New(d Daemon) http.Handler {
	page := template.Must(template.New("page").Funcs(template.FuncMap{
		"text": report.Printable, "hostlist": report.Hostlist, "symptoms": report.Symptoms, "hidden": report.Hidden,
		"paragraphs": func(text string) []string { return strings.SplitN(text, "\n", 2) },
		"time":       func(t time.Time) string { return t.Local().Format("Jan 2 15:04:05") },
		"state":      report.StateOf, "bought": report.BoughtAs, "hourly": report.Hourly, "age": func(t time.Time) string { return report.Age(time.Since(t)) },
		"firstJobs": firstFew[slurm.JobID], "firstRefs": firstFew[slurm.JobRef], "linkable": func(list string) bool { return len(list) <= maxLink },
	}).Parse(markup))
	hash := sha256.Sum256([]byte(styles))
	policy := "default-src 'none'; img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; " +
		"style-src 'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "'"

	drawing := semaphore.NewWeighted(1) // a crowd of browsers gets one core, and resumes the rest

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
		defer cancel()
		if drawing.Acquire(ctx, 1) != nil {
			http.Error(w, "too many pages are being asked for; try again", http.StatusServiceUnavailable)
			return
		}
		v, status := read(ctx, d, r.URL.Query())
		var body bytes.Buffer
		err := page.Execute(&body, v)
		if drawing.Release(1); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(status)
		_, _ = body.WriteTo(w) // the browser has gone
	})
}
