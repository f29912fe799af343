package ledger

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// By is what a report has a row for.
type By string

// The choices.
const (
	ByJob       By = "job"
	ByUser      By = "user"
	ByAccount   By = "account"
	ByPartition By = "partition"
	ByNodeset   By = "nodeset"
	ByDay       By = "day"
)

// Choices returns them all.
func Choices() []By { return []By{ByJob, ByUser, ByAccount, ByPartition, ByNodeset, ByDay} }

// Query asks for a report. A zero Until is now.
type Query struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	By    By        `json:"by"`
	// These keep it to some jobs.
	User string      `json:"user,omitempty"`
	UID  *int        `json:"uid,omitempty"`
	Job  slurm.JobID `json:"job,omitempty"`
	// JobName can stand for an array or some of its tasks, and without Job takes a search of the whole ledger.
	JobName slurm.JobRef `json:"job_name,omitempty"`
}

// Report is in dollars. Its rows add up to Total, and the truth about what was priced lies from AtLeast to AtMost.
type Report struct {
	Currency        string        `json:"currency"`
	Total           float64       `json:"total"`
	AtLeast         float64       `json:"at_least"`
	AtMost          float64       `json:"at_most"`
	VMHours         float64       `json:"vm_hours"`
	UnpricedVMHours float64       `json:"unpriced_vm_hours"`
	By              By            `json:"by"`
	Since           time.Time     `json:"since,omitzero"` // these two are widened to the periods that the ledger has
	Until           time.Time     `json:"until,omitzero"`
	Began           time.Time     `json:"ledger_began,omitzero"`
	OwnOnly         bool          `json:"own_jobs_only,omitempty"`
	Caveat          string        `json:"caveat"`
	Jobs            []slurm.JobID `json:"-"` // that a JobName stands for
	Rows            []Row         `json:"rows"`
}

// Row is one of those.
type Row struct {
	Key             string  `json:"key"`
	Cost            float64 `json:"cost"`
	VMHours         float64 `json:"vm_hours"`
	UnpricedVMHours float64 `json:"unpriced_vm_hours,omitempty"`
	// Use is set on a row for what no job had, and NoJob is that part of a nodeset's or a day's cost.
	Use   string  `json:"use,omitempty"`
	NoJob float64 `json:"no_job,omitempty"`
}

// sum is a row in the making. It has no pointer, which spares the garbage collector.
type sum struct {
	key            [2]int32 // where it lies in the tally's keys
	cost, noJob    price.Money
	time, unpriced Millis
}

func (s *sum) add(c *charge) {
	if s.cost, s.time, s.unpriced = s.cost+c.Cost, s.time+c.Time, s.unpriced+c.Unpriced; c.use != Jobs {
		s.noJob += c.Cost
	}
}

func (s *sum) row(key string) Row {
	return Row{Key: key, Cost: s.cost.Dollars(), VMHours: s.time.Hours(), UnpricedVMHours: s.unpriced.Hours(), NoJob: s.noJob.Dollars()}
}

// tally adds charges up. It goes by numbers where it can, since there may be a million rows.
type tally struct {
	Query
	wanted       slurm.JobName
	jobs         []slurm.JobID
	total        Amount
	since, until Millis
	sums         []sum
	keys         []byte
	numbered     map[int64]int32
	named        map[string]int32
	unused       [Unseen + 1]sum
}

func (t *tally) add(c *charge) {
	if (t.UID != nil || t.User != "") && (len(c.user) == 0 || t.UID != nil && *t.UID != int(c.uid) || t.User != "" && t.User != string(c.user)) {
		return
	}
	if t.JobName != "" {
		if c.job != t.wanted.ID && !bytes.ContainsAny(c.ref, "_+") || !t.wanted.Names(c.job, slurm.JobRef(c.ref)) {
			return
		} else if _, known := t.numbered[int64(c.job)]; !known {
			t.jobs = append(t.jobs, c.job)
		}
	}
	t.total, t.since, t.until = t.total.Plus(c.Amount), min(t.since, c.period), max(t.until, c.end)
	switch {
	case t.By == ByDay:
		t.number(int64(c.day), func() []byte { return []byte(c.day.Time().Format(time.DateOnly)) }).add(c)
	case t.By == ByNodeset:
		t.name(c.nodeset).add(c)
	case c.use != Jobs:
		t.unused[c.use].add(c)
	case len(c.user) == 0, t.By == ByJob && c.job == 0:
		t.number(0, func() []byte { return []byte("(older jobs)") }).add(c)
	case t.By == ByJob:
		t.number(int64(c.job), func() []byte { return c.ref }).add(c)
	case t.By == ByUser:
		t.name(c.user).add(c)
	case t.By == ByAccount:
		t.name(c.account).add(c)
	default:
		t.name(c.partition).add(c)
	}
}

func (t *tally) begin(key []byte) int32 {
	if len(key) == 0 {
		key = []byte("(none)")
	}
	if len(t.sums) == cap(t.sums) {
		t.sums = slices.Grow(t.sums, len(t.sums)) // append grows a large one by only a quarter
	}
	t.sums = append(t.sums, sum{key: [2]int32{int32(len(t.keys)), int32(len(t.keys) + len(key))}})
	t.keys = append(t.keys, key...)
	return int32(len(t.sums) - 1)
}

func (t *tally) number(n int64, key func() []byte) *sum {
	i, known := t.numbered[n]
	if !known {
		i = t.begin(key())
		t.numbered[n] = i
	}
	return &t.sums[i]
}

func (t *tally) name(name []byte) *sum {
	i, known := t.named[string(name)]
	if !known {
		i = t.begin(name)
		t.named[string(name)] = i
	}
	return &t.sums[i]
}

// rows has the dearest first, or the days in order, and then what no job had.
func (t *tally) rows() []Row {
	keys := string(t.keys)
	t.keys, t.numbered = nil, nil
	slices.SortFunc(t.sums, func(a, b sum) int {
		if a.cost != b.cost && t.By != ByDay {
			return cmp.Compare(b.cost, a.cost)
		}
		return strings.Compare(keys[a.key[0]:a.key[1]], keys[b.key[0]:b.key[1]])
	})
	rows := make([]Row, 0, len(t.sums)+len(t.unused))
	for _, s := range t.sums {
		rows = append(rows, s.row(keys[s.key[0]:s.key[1]]))
	}
	for _, use := range Uses() {
		if s := t.unused[use]; s != (sum{}) {
			row := s.row("(" + strings.ReplaceAll(use.String(), "_", " ") + ")")
			row.Use, row.NoJob = use.String(), 0
			rows = append(rows, row)
		}
	}
	return rows
}

// Report adds up the periods that overlap the query's.
func (l *Ledger) Report(q Query) (Report, error) {
	since, until := At(q.Since), cmp.Or(At(q.Until), forEver)
	t := &tally{Query: q, since: since, until: until, numbered: map[int64]int32{}, named: map[string]int32{}}
	t.wanted, _ = slurm.ParseJobName(string(q.JobName)) // what is no name stands for no job
	var head Head
	err := l.file.View(func(tx *bolt.Tx) (err error) {
		if head, err = headOf(tx); q.Job != 0 {
			return cmp.Or(err, eachChargeOf(tx, q.Job, t.add))
		}
		return cmp.Or(err, eachCharge(tx, since, until, t.add))
	})
	return Report{
		Currency: price.Currency, Total: t.total.Cost.Dollars(), AtLeast: (t.total.Cost - t.total.Less).Dollars(), AtMost: (t.total.Cost + t.total.More).Dollars(),
		VMHours: t.total.Time.Hours(), UnpricedVMHours: t.total.Unpriced.Hours(), By: q.By, Since: t.since.Time(), Until: min(t.until, head.Through).Time(),
		Began: head.Began.Time(), OwnOnly: q.UID != nil, Caveat: price.Caveat, Jobs: t.jobs, Rows: t.rows(),
	}, err
}
