package daemon

import (
	"errors"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// commit records the turn's changes and then starts its tasks. If the disk
// fails, they start all the same: a request must not be lost to a full disk,
// and recovery searches the cloud wherever a record is missing.
func (d *Daemon) commit() {
	j := &d.journal
	if j.lines < linesPerTick || d.root.Err() != nil {
		d.publishNotes()
	}
	changed := len(j.nodes)+len(j.attempts)+len(j.health)+len(j.events) > 0 || d.ledger.Changed()
	if (changed || j.probe) && !time.Now().Before(j.retryAt) {
		d.write()
	}
	for _, start := range j.afterCommit {
		start()
	}
	j.afterCommit = nil
}

// storeLost reports whether the store has begun afresh, and then has everything written again.
func (d *Daemon) storeLost(err error) bool {
	_, lost := errors.AsType[*store.LostError](err)
	if lost {
		d.raise(problemStateLost, err.Error())
		markAll(d.journal.nodes, d.nodes)
		markAll(d.journal.attempts, d.attempts)
		markAll(d.journal.health, d.health)
		d.ledger.Saved(false)
	}
	return lost
}

func (d *Daemon) write() {
	j := &d.journal
	err := d.opts.Store.Commit(d.changes(), j.events)
	if d.storeLost(err) {
		err = d.opts.Store.Commit(d.changes(), j.events)
	}
	if err != nil {
		d.raise(problemStateUnwritable, err.Error())
		j.retryAt = time.Now().Add(tick)
		return
	}
	d.resolve(problemStateUnwritable)
	j.nodes = map[string]bool{} // not cleared: it would stay as large as the largest burst, and as slow
	clear(j.attempts)
	clear(j.health)
	d.ledger.Saved(true)
	j.events, j.probe = nil, false
	if len(d.doubting) == 0 {
		d.opts.Inbox.Done()
	}
}

func markAll[T any](changed map[string]bool, records map[string]T) {
	for key := range records {
		changed[key] = true
	}
}

func (d *Daemon) changes() store.State {
	changes := store.NewState()
	if d.ledger.Changed() {
		changes.Estate = d.ledger.Estate()
	}
	changes.Nodes = make(map[string]*store.Node, len(d.journal.nodes))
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
