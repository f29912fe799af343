package control

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	vmsPath    = "/v1/vms"
	eventsPath = "/v1/events"
)

// VMList is the cluster's VMs, or some of them.
type VMList struct {
	Currency string   `json:"currency"`
	VMs      []VM     `json:"vms"`
	Hidden   []string `json:"hidden,omitempty"` // as in Status
}

// VM is one of them, as of the last sync.
type VM struct {
	Node         string         `json:"node"`
	Nodeset      string         `json:"nodeset"`         // or [instances] section
	Login        bool           `json:"login,omitempty"` // it is of such a section
	State        State          `json:"state"`           // of the node
	ID           uint64         `json:"id,string"`
	Status       string         `json:"status"` // as Compute Engine spells it
	Zone         string         `json:"zone"`
	MachineType  string         `json:"machine_type"`
	Provisioning string         `json:"provisioning"`
	Reservation  string         `json:"reservation,omitempty"`
	Created      time.Time      `json:"created"`
	IP           string         `json:"ip"`
	Held         bool           `json:"held"`
	Jobs         []slurm.JobRef `json:"jobs"`
	PerHour      *float64       `json:"per_hour"` // null if it is not known, or hidden
}

// EventQuery asks for a part of the history.
type EventQuery struct {
	Of      string    `json:"of,omitempty"` // a nodeset, a partition or a hostlist
	After   time.Time `json:"after,omitzero"`
	Limit   int       `json:"limit,omitempty"`   // to the latest
	Follows bool      `json:"follows,omitempty"` // an earlier answer
}

// History is the answer.
type History struct {
	Events []store.Event `json:"events"`          // oldest first
	Latest time.Time     `json:"latest,omitzero"` // of any event, which is where the next query can begin
	Hidden []string      `json:"hidden,omitempty"`
}

// VMs returns those of a nodeset, a partition or a hostlist, or with none of those all.
func (c Client) VMs(ctx context.Context, of string) (VMList, error) {
	return exchange[VMList](ctx, c, http.MethodGet, vmsPath+"?of="+url.QueryEscape(of), nil)
}

// Events returns a part of the history.
func (c Client) Events(ctx context.Context, q EventQuery) (History, error) {
	query, err := json.Marshal(q)
	if err != nil {
		return History{}, err
	}
	return exchange[History](ctx, c, http.MethodGet, eventsPath+"?query="+url.QueryEscape(string(query)), nil)
}

func serveLists(mux *http.ServeMux, readerFor func(*http.Request) Reader) {
	mux.HandleFunc("GET "+vmsPath, func(w http.ResponseWriter, r *http.Request) {
		list, err := readerFor(r).VMs(r.Context(), r.URL.Query().Get("of"))
		reply(w, list, err)
	})
	mux.HandleFunc("GET "+eventsPath, func(w http.ResponseWriter, r *http.Request) {
		var q EventQuery
		if err := json.Unmarshal([]byte(r.URL.Query().Get("query")), &q); err != nil {
			reply(w, q, fmt.Errorf("read the request: %w", err))
			return
		}
		history, err := readerFor(r).Events(r.Context(), q)
		history.Events = visibleTo(r, history.Events)
		reply(w, history, err)
	})
}
