// Package prolog tells when a job's PrologSlurmctld should end. Slurm notices
// that a job's nodes have booted only every 30 seconds, or when that ends.
package prolog

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	pollInterval = 200 * time.Millisecond
	// A job that has lost its nodes is in no hurry: Slurm holds it for two minutes.
	jobsInterval = 700 * time.Millisecond
	// Nodes cost far more to read than jobs, and are unlikely to be up before their VMs are known to be.
	slowInterval = 5 * time.Second
	// Each waiting prolog is two small processes on the controller, and a thread of slurmctld's.
	maxWaits = 256
	// A prolog asks again at once. One that has not by then was killed.
	abandonedAfter = 5 * time.Second

	notUp = slurm.PoweredDown | slurm.PowerUpRequested | slurm.PoweringUp | slurm.PoweringDown
)

// Slurm is what a Watcher reads.
type Slurm interface {
	JobStates(context.Context, []slurm.JobID) (map[slurm.JobID]slurm.JobState, error)
	SomeNodes(ctx context.Context, wanted func(name []byte) bool) (slurm.NodeTable, error)
}

// Run is one run of a job's prolog. A requeued job has another.
type Run struct {
	Job     slurm.JobID
	Started int64
}

// Watcher reads Slurm once for all the prologs that wait, and not at all while
// there is none. It is safe for concurrent use.
type Watcher struct {
	slurm Slurm
	first chan struct{}

	nodesRead, jobsRead time.Time // only Serve uses these

	mu    sync.Mutex
	waits map[Run]*wait
}

type wait struct {
	booting []string
	soon    bool
	asked   time.Time
	over    chan struct{}
}

// NewWatcher returns a watcher that does nothing until Serve is called.
func NewWatcher(s Slurm) *Watcher {
	return &Watcher{slurm: s, first: make(chan struct{}, 1), waits: map[Run]*wait{}}
}

// Watch returns a channel that is closed when the job has lost its nodes, or the
// booting ones have all registered; soon says that they all have VMs. A watch
// lapses unless it is renewed.
func (w *Watcher) Watch(run Run, booting []string, soon bool) <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waits) == 0 {
		select {
		case w.first <- struct{}{}:
		default:
		}
	}
	entry := w.waits[run]
	if entry == nil {
		entry = &wait{over: make(chan struct{})}
		if len(w.waits) >= maxWaits {
			close(entry.over)
			return entry.over
		}
		w.waits[run] = entry
	}
	entry.booting, entry.soon, entry.asked = booting, soon, time.Now()
	return entry.over
}

// Serve polls until ctx ends.
func (w *Watcher) Serve(ctx context.Context) {
	for next := (<-chan time.Time)(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-w.first:
		case <-next:
		}
		began, waits := time.Now(), w.open()
		if next = nil; len(waits) > 0 {
			w.poll(ctx, waits)
		}
		w.mu.Lock()
		if len(w.waits) > 0 {
			// A large cluster's controller must have time for other things.
			next = time.After(max(pollInterval, 2*time.Since(began)))
		}
		w.mu.Unlock()
	}
}

// open returns a copy of the waits that are not over. One that is stays a while,
// for a prolog that was between two requests.
func (w *Watcher) open() map[Run]wait {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.waits, func(_ Run, entry *wait) bool { return time.Since(entry.asked) > abandonedAfter })
	waits := map[Run]wait{}
	for run, entry := range w.waits {
		select {
		case <-entry.over:
		default:
			waits[run] = *entry
		}
	}
	return waits
}

// poll ends every wait if Slurm does not answer. That costs a job at most the 30
// seconds, while a requeued job cannot run again until its prolog has ended.
func (w *Watcher) poll(ctx context.Context, waits map[Run]wait) {
	var jobs []slurm.JobID
	booting, readNodes := map[string]bool{}, time.Since(w.nodesRead) >= slowInterval
	for run, entry := range waits {
		jobs, readNodes = append(jobs, run.Job), readNodes || entry.soon
		for _, name := range entry.booting {
			booting[name] = true
		}
	}
	var table slurm.NodeTable
	var states map[slurm.JobID]slurm.JobState
	var err error
	readJobs := time.Since(w.jobsRead) >= jobsInterval
	if readJobs {
		w.jobsRead = time.Now()
		states, err = w.slurm.JobStates(ctx, jobs)
	}
	if err == nil && readNodes {
		w.nodesRead = time.Now()
		table, err = w.slurm.SomeNodes(ctx, func(name []byte) bool { return booting[string(name)] })
	}
	for run, entry := range waits {
		hasNodes := !readJobs || states[run.Job] == slurm.Configuring || states[run.Job] == slurm.Running
		waiting := !readNodes || slices.ContainsFunc(entry.booting, func(name string) bool { return table.Nodes[name].Has(notUp) })
		if err != nil || !hasNodes || !waiting {
			close(entry.over)
		}
	}
}
