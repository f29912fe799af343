package daemon

import (
	"errors"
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

// commit records the turn's changes and then starts its tasks. If the disk
// fails, they start all the same: a request must not be lost to a full disk,
// and recovery searches the cloud wherever a record is missing.
func (d *Daemon) commit() {
	j := &d.journal
	if j.lines < linesPerTick || d.root.Err() != nil {
		d.publishNotes()
	}
	changed := len(j.nodes)+len(j.attempts)+len(j.health)+len(j.events) > 0
	if (changed || j.probe) && !time.Now().Before(j.retryAt) {
		d.write()
	}
	for _, start := range j.afterCommit {
		start()
	}
	j.afterCommit = nil
}

func (d *Daemon) write() {
	j := &d.journal
	err := d.opts.Store.Commit(d.changes(), j.events)
	if _, lost := errors.AsType[*store.LostError](err); lost {
		d.raise(problemStateLost, err.Error())
		markAll(j.nodes, d.nodes)
		markAll(j.attempts, d.attempts)
		markAll(j.health, d.health)
		err = d.opts.Store.Commit(d.changes(), j.events)
	}
	if err != nil {
		d.raise(problemStateUnwritable, err.Error())
		j.retryAt = time.Now().Add(tick)
		return
	}
	d.resolve(problemStateUnwritable)
	clear(j.nodes)
	clear(j.attempts)
	clear(j.health)
	j.events, j.probe = nil, false
	d.opts.Inbox.Done()
}

func markAll[T any](changed map[string]bool, records map[string]T) {
	for key := range records {
		changed[key] = true
	}
}

func (d *Daemon) changes() store.State {
	changes := store.NewState()
	for name := range d.journal.nodes {
		changes.Nodes[name] = nil
		if n := d.nodes[name]; n != nil && n.Node.Node != (store.Node{}) {
			changes.Nodes[name] = &n.Node.Node
		}
	}
	for id := range d.journal.attempts {
		changes.Attempts[id] = d.unsent[id]
		if a := d.attempts[id]; a != nil {
			changes.Attempts[id] = a.Attempt
		}
	}
	for name := range d.journal.health {
		changes.Health[name] = nil
		if health, exists := d.health[name]; exists {
			changes.Health[name] = &health
		}
	}
	return changes
}
