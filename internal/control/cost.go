package control

import (
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const costPath = "/v1/cost"

// Spending is what the cluster costs, in the currency that it names. A limit of zero is none.
type Spending struct {
	Currency      string             `json:"currency"`
	PerHour       float64            `json:"per_hour"`
	Tables        map[string]float64 `json:"per_hour_by_nodeset"` // and by [instances.*] table
	UnpricedVMs   int                `json:"unpriced_vms"`        // that PerHour lacks
	Month         float64            `json:"this_month"`
	Forecast      float64            `json:"month_forecast"`
	MaxPerHour    float64            `json:"max_per_hour,omitempty"`
	MonthlyBudget float64            `json:"monthly_budget,omitempty"`
	Outlay        Outlay             `json:"config"`
	PricesRead    time.Time          `json:"prices_read,omitzero"`
	PricesError   string             `json:"prices_error,omitempty"` // of the latest read
	Caveat        string             `json:"caveat"`
}

// Outlay is what a config costs for an hour: with no job, and with every node on.
type Outlay struct {
	Standing float64 `json:"standing_per_hour"`
	Greatest float64 `json:"greatest_per_hour"`
	Partial  bool    `json:"partial,omitempty"` // some VMs have no price, and are left out
}

// DaySpend is what a nodeset has cost in a day, and how much of that no job had.
type DaySpend struct {
	Day         time.Time
	Nodeset     string
	Cost, NoJob float64
}

// JobCost is what a job has cost up to some time.
type JobCost struct {
	Job             string    `json:"job"` // as squeue prints it, which for an array is one task
	Currency        string    `json:"currency"`
	Cost            float64   `json:"cost"`
	VMHours         float64   `json:"vm_hours"`
	UnpricedVMHours float64   `json:"unpriced_vm_hours"`
	Until           time.Time `json:"until"`
}

// JobCostIn returns that of a report on one job, or nil if it has not been charged.
func JobCostIn(r ledger.Report) *JobCost {
	if len(r.Rows) == 0 {
		return nil
	}
	return &JobCost{r.Rows[0].Key, r.Currency, r.Total, r.VMHours, r.UnpricedVMHours, r.Until}
}

// VMLife is one of a node's VMs, and what it has cost.
type VMLife struct {
	Zone         string         `json:"zone"`
	MachineType  string         `json:"machine_type"`
	Provisioning string         `json:"provisioning"`
	Created      time.Time      `json:"created"`
	Ended        time.Time      `json:"ended,omitzero"`
	PerHour      *float64       `json:"per_hour"` // null if it is not known
	Cost         float64        `json:"cost"`
	Jobs         []slurm.JobRef `json:"jobs,omitempty"` // the first few
}

// Cost returns a report from the ledger.
func (c Client) Cost(ctx context.Context, q ledger.Query) (report ledger.Report, err error) {
	query, err := json.Marshal(q)
	if err != nil {
		return report, err
	}
	err = c.call(ctx, http.MethodGet, costPath+"?query="+url.QueryEscape(string(query)), nil, func(r *http.Response) error { return readReport(r.Body, &report) })
	return report, err
}

// sendReport sends the rows in parts, so that the caller reads one while the next is written.
func sendReport(w io.Writer, r ledger.Report) error {
	const rowsAtOnce = 4096
	rows, encoder := r.Rows, gob.NewEncoder(w)
	r.Rows = nil
	err := cmp.Or(encoder.Encode(r), encoder.Encode(len(rows)))
	for part := range slices.Chunk(rows, rowsAtOnce) {
		if err == nil {
			err = encoder.Encode(part)
		}
	}
	return err
}

func readReport(from io.Reader, r *ledger.Report) error {
	decoder, count := gob.NewDecoder(from), 0
	err := cmp.Or(decoder.Decode(r), decoder.Decode(&count))
	for r.Rows = make([]ledger.Row, 0, count); err == nil && len(r.Rows) < count; {
		part := r.Rows[len(r.Rows):]
		err = decoder.Decode(&part)
		r.Rows = append(r.Rows, part...)
	}
	return err
}

// serveCost answers in gob, and one caller at a time: a report can have a million rows.
func serveCost(readerFor func(*http.Request) Reader) http.HandlerFunc {
	turn := semaphore.NewWeighted(1)
	return func(w http.ResponseWriter, r *http.Request) {
		var q ledger.Query
		if err := json.Unmarshal([]byte(r.URL.Query().Get("query")), &q); err != nil {
			reply(w, q, fmt.Errorf("read the request: %w", err))
			return
		} else if turn.Acquire(r.Context(), 1) != nil {
			return
		}
		defer turn.Release(1)
		report, err := readerFor(r).Cost(r.Context(), q)
		if err == nil {
			err = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(answerTimeout / 3))
		}
		if err != nil {
			reply(w, q, err)
			return
		}
		_ = sendReport(w, report) // the caller has gone
	}
}
