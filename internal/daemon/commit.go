package daemon

import (
	"errors"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/slurm-gcpd/slurm-gcpd/internal/boltfile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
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

// history is the notes on their way to the log and the disk.
type history struct {
	unsaved  []store.Event
	failures []store.Event // the latest, for status
	lines    int           // logged in this tick
	probe    bool          // check the store even if nothing has changed
	retryAt  time.Time     // after a failed commit
}

// commit records the turn's changes and then starts its tasks. If the disk
// fails, they start all the same: a request must not be lost to a full disk,
// and recovery searches the cloud wherever a record is missing.
func (d *Daemon) commit() {
	d.opts.Metrics.Add(d.Fleet.TakeSamples()...)
	if d.history.lines < linesPerTick || d.root.Err() != nil {
		for _, e := range d.Fleet.TakeEntries() {
			d.publish(e)
		}
	}
	if !time.Now().Before(d.history.retryAt) {
		d.write()
	}
	d.startTasks()
}

func (d *Daemon) write() {
	h, changes := &d.history, d.Unsaved()
	if len(changes.Nodes)+len(changes.Attempts)+len(changes.Health)+len(h.unsaved) == 0 && changes.Estate == nil && !h.probe {
		return
	}
	err := d.opts.Store.Commit(changes, h.unsaved)
	if _, lost := errors.AsType[*boltfile.LostError](err); lost { // the store has begun afresh
		d.problems.Raise(problem.StateLost, err.Error())
		d.SaveAll(store.State{})
		err = d.opts.Store.Commit(d.Unsaved(), h.unsaved)
	}
	if d.problems.Check(problem.StateUnwritable, err); err != nil {
		h.retryAt = time.Now().Add(tick)
		return
	}
	d.Saved()
	if h.unsaved, h.probe = nil, false; !d.Fleet.Doubts() {
		d.opts.Inbox.Done()
	}
}

func (d *Daemon) publish(e *fleet.Entry) {
	h, event := &d.history, e.Event()
	fields := []zap.Field{zap.String("reason", string(e.Reason))}
	if event.Nodes != "" {
		fields = append(fields, zap.String("nodes", event.Nodes))
	}
	if len(event.Jobs) > 0 {
		fields = append(fields, zap.Stringers("jobs", event.Jobs[:min(len(event.Jobs), maxLoggedJobs)]))
	}
	if e.Detail != "" {
		fields = append(fields, zap.String("detail", e.Detail))
	}
	level := zapcore.InfoLevel
	if e.Failure {
		level, h.failures = zapcore.WarnLevel, append(h.failures[max(0, len(h.failures)+1-recentFailures):], event)
	}
	d.log.Log(level, e.Message, fields...)
	h.unsaved, h.lines = append(h.unsaved[max(0, len(h.unsaved)+1-maxUnsavedEvents):], event), h.lines+1
}

func (d *Daemon) logProblems() {
	for _, p := range d.problems.TakeNews() {
		if name := zap.String("problem", string(p.Name)); p.Since.IsZero() {
			d.log.Info("problem resolved", name)
		} else {
			d.log.Error("problem", name, zap.String("detail", p.Detail), zap.String("advice", p.Advice))
		}
	}
}
