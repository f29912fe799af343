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
}

// view is what the template shows: the overview, or else a text.
type view struct {
	Styles  template.CSS
	Title   string
	Subject string
	Text    string
	Cluster *cluster
	Reloads bool
}

// New returns the page's handler. The template is parsed here and not at the
// program's start, which hooks pay for.
func New(d Daemon) http.Handler {
	page := template.Must(template.New("page").Funcs(template.FuncMap{
		"text": report.Printable, "hostlist": report.Hostlist, "symptoms": report.Symptoms, "hidden": report.Hidden,
		"time": func(t time.Time) string { return t.Local().Format("Jan 2 15:04:05") },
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
		v, status := read(ctx, d, strings.TrimSpace(r.URL.Query().Get("explain")))
		v.Reloads = v.Subject == "" && !r.URL.Query().Has("paused")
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

func read(ctx context.Context, d Daemon, subject string) (view, int) {
	v := view{Styles: template.CSS(styles), Title: report.Hostlist(subject), Subject: report.Hostlist(subject)}
	if subject == "" {
		overview, err := d.Overview(ctx)
		if err != nil {
			v.Title, v.Text = "No answer", err.Error()
			return v, http.StatusServiceUnavailable
		}
		v.Title, v.Cluster = overview.Cluster, describe(overview, time.Now())
		return v, http.StatusOK
	}
	explanation, err := d.Explain(ctx, subject)
	switch {
	case err == nil:
		explanation.Events = control.WithoutConsoles(explanation.Events)
		v.Text = report.Style{}.Explanation(explanation, time.Now())
		return v, http.StatusOK
	case ctx.Err() != nil:
		v.Text = err.Error()
		return v, http.StatusServiceUnavailable
	}
	v.Text = report.Printable(err.Error())
	return v, http.StatusNotFound
}
