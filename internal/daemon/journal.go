package daemon

import (
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	maxUnsavedEvents = 1000
	recentFailures   = 5
	// After this many lines in a tick, notes gather until the next. Thousands of
	// deletes end one by one, and must not flood the log and the history.
	linesPerTick  = 20
	maxLoggedJobs = 20
)

// journal is what one turn has to record, and what must wait for that.
type journal struct {
	nodes       map[string]bool
	attempts    map[string]bool
	health      map[string]bool
	notes       []*notes
	noteIndex   map[note]*notes
	events      []store.Event
	failures    []store.Event // the latest, for status
	afterCommit []func()
	probe       bool      // check the store even if nothing has changed
	lines       int       // logged in this tick
	retryAt     time.Time // after a failed commit
}

func newJournal() journal {
	return journal{nodes: map[string]bool{}, attempts: map[string]bool{}, health: map[string]bool{}, noteIndex: map[note]*notes{}}
}

// note is something that happened. A turn's equal notes become one log line and
// one event, however many nodes they are about.
type note struct {
	reason  reconcile.Reason
	message string // constant; what varies goes in detail
	detail  string
	console string
	failure bool
}

type notes struct {
	note
	at    time.Time
	nodes []string
	jobs  []slurm.JobID
}

func (d *Daemon) note(what note, nodes ...*node) {
	j := &d.journal
	all := j.noteIndex[what]
	if all == nil {
		all = &notes{note: what, at: time.Now()}
		j.noteIndex[what], j.notes = all, append(j.notes, all)
	}
	for _, n := range nodes {
		all.nodes = append(all.nodes, n.Name)
		all.jobs = append(all.jobs, n.jobs()...)
		if n.Failure != nil {
			all.jobs = append(append(all.jobs, n.Failure.Jobs...), n.Failure.Told...)
		}
	}
}

// save marks a node's record as changed.
func (d *Daemon) save(n *node) { d.journal.nodes[n.Name] = true }

func (d *Daemon) publishNotes() {
	j := &d.journal
	for _, all := range j.notes {
		event := store.Event{
			At: all.at, Nodes: hostlist.Sorted(all.nodes), Jobs: union(all.jobs, nil),
			Reason: all.reason, Message: all.message, Console: all.console, Failure: all.failure,
		}
		fields := []zap.Field{zap.String("reason", string(all.reason))}
		if event.Nodes != "" {
			fields = append(fields, zap.String("nodes", event.Nodes))
		}
		if len(event.Jobs) > 0 {
			fields = append(fields, zap.Stringers("jobs", event.Jobs[:min(len(event.Jobs), maxLoggedJobs)]))
		}
		if all.detail != "" {
			event.Message += ": " + slurm.CleanText(all.detail)
			fields = append(fields, zap.String("detail", all.detail))
		}
		level := zapcore.InfoLevel
		if all.failure {
			level = zapcore.WarnLevel
			j.failures = append(j.failures[max(0, len(j.failures)+1-recentFailures):], event)
		}
		d.log.Log(level, all.message, fields...)
		j.events = append(j.events[max(0, len(j.events)+1-maxUnsavedEvents):], event)
	}
	j.lines += len(j.notes)
	j.notes = nil
	clear(j.noteIndex)
}
