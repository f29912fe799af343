package page

import (
	"cmp"
	"context"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/report"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// These keep a page small. The commands have the rest.
const (
	maxVMs    = 1000
	maxEvents = 200
	maxJobs   = 8
	maxLink   = 2000 // bytes of a list of nodes
)

// view is what the template shows. It has one of Cluster, Explained, VMs and Failure, or else only Events.
type view struct {
	Styles  template.CSS
	Title   string
	Subject string
	Tab     string
	Reloads bool

	Cluster   *cluster
	Explained *explained
	VMs       *vmTable
	Events    []store.Event // the newest first
	Failure   string
}

type explained struct {
	control.Explanation
	Details string // all that has no links
	Nodes   string // what its VMs and its whole history are found by
}

type vmTable struct {
	control.VMList
	Sum string
	Cut bool
}

func firstFew[T any](jobs []T) []T { return jobs[:min(len(jobs), maxJobs)] }

func newestFirst(events []store.Event) []store.Event {
	events = control.WithoutConsoles(events)
	slices.Reverse(events)
	return events
}

func read(ctx context.Context, d Daemon, query url.Values) (view, int) {
	v := view{Styles: template.CSS(styles)}
	arg := func(key string) string { return strings.TrimSpace(query.Get(key)) }
	var err error
	switch {
	case arg("explain") != "":
		v.Title, v.Subject = report.Hostlist(arg("explain")), report.Hostlist(arg("explain"))
		err = v.explain(ctx, d, arg("explain"))
	case query.Has("vms"):
		v.Tab, v.Title = "vms", titled("VMs", arg("vms"))
		err = v.listVMs(ctx, d, arg("vms"))
	case query.Has("events"):
		var history control.History
		history, err = d.Events(ctx, control.EventQuery{Of: arg("events"), Limit: maxEvents})
		v.Tab, v.Title, v.Events = "events", titled("Events", arg("events")), newestFirst(history.Events)
	default:
		var overview control.Overview
		if overview, err = d.Overview(ctx); err == nil {
			v.Cluster, v.Events = describe(overview, time.Now()), newestFirst(overview.Events)
		}
		v.Tab, v.Title, v.Reloads = "overview", cmp.Or(overview.Cluster, "No answer"), !query.Has("paused")
	}
	switch {
	case err == nil:
		return v, http.StatusOK
	case ctx.Err() != nil || v.Tab == "overview":
		v.Failure = report.Printable(err.Error())
		return v, http.StatusServiceUnavailable
	}
	v.Failure = report.Printable(err.Error())
	return v, http.StatusNotFound
}

func titled(what, of string) string {
	if of == "" {
		return what
	}
	return what + " of " + report.Hostlist(of)
}

func (v *view) listVMs(ctx context.Context, d Daemon, of string) error {
	list, err := d.VMs(ctx, of)
	if err == nil {
		v.VMs = &vmTable{VMList: list, Sum: report.SumOf(list), Cut: len(list.VMs) > maxVMs}
		v.VMs.VMs = list.VMs[:min(len(list.VMs), maxVMs)]
	}
	return err
}

func (v *view) explain(ctx context.Context, d Daemon, subject string) error {
	e, err := d.Explain(ctx, subject)
	if err != nil {
		return err
	}
	plain := e
	plain.Answer, plain.Events, plain.Groups, plain.Jobs = "", nil, nil, nil
	v.Explained, v.Events = &explained{Explanation: e, Details: report.Style{}.Explanation(plain, time.Now())}, newestFirst(e.Events)
	if e.Node != nil || len(e.Groups) > 0 {
		v.Explained.Nodes = subject
	}
	return nil
}
