package gce

import (
	"container/list"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

const (
	// More would gain nothing against Google's quotas, and each costs some 50 KiB.
	maxWritesInFlight = 200
	maxReadsInFlight  = 100
	firstPause        = 250 * time.Millisecond
	// Quotas refill at minute boundaries that the API does not announce, so a
	// paused lane probes often. A refused request costs no quota.
	longestPause = 2 * time.Second
	refusalTime  = time.Second
)

// laneID separates the kinds of call that Google limits separately, or that
// must not starve each other.
type laneID int

const (
	bulkLane laneID = iota
	insertLane
	deleteLane
	updateLane
	readLane
	waitLane
	laneCount
)

func (id laneID) writes() bool { return id < readLane }

// pacer turns the API's rate-limit answers into back-pressure. A refused lane
// pauses, probes with one call, and doubles its pace with each round that
// succeeds.
type pacer struct {
	jitter func() float64

	mu    sync.Mutex
	lanes [laneCount]lane
}

type lane struct {
	limit, window, inFlight int
	waiting                 list.List // of chan struct{}
	pause                   time.Duration
	reopen                  *time.Timer // set while paused

	ceiling *rate.Limiter // nil without one
	// One call per lane queues at a shared ceiling, so that lanes take turns.
	turn *semaphore.Weighted
}

func newPacer(cfg config.Compute, jitter func() float64) *pacer {
	p := &pacer{jitter: jitter}
	writes, reads := perMinute(cfg.MaxWritesPerMinute), perMinute(cfg.MaxReadsPerMinute)
	for id := range laneCount {
		l := &p.lanes[id]
		l.limit, l.ceiling, l.turn = maxWritesInFlight, reads, semaphore.NewWeighted(1)
		if id.writes() {
			l.ceiling = writes
		} else if id == readLane {
			l.limit = maxReadsInFlight
		}
		l.window = l.limit
	}
	return p
}

func perMinute(n int) *rate.Limiter {
	if n == 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(float64(n)/60), 1)
}

// enter waits for room in a lane. After a nil error the caller must leave.
func (p *pacer) enter(ctx context.Context, id laneID) (err error) {
	l := &p.lanes[id]
	admitted := make(chan struct{})
	p.mu.Lock()
	place := l.waiting.PushBack(admitted)
	l.admit()
	p.mu.Unlock()

	select {
	case <-admitted:
		// The ceiling comes last, or the calls that a pause held would go in a burst.
		if err = l.waitForCeiling(ctx); err == nil {
			return nil
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-admitted:
		l.inFlight--
		l.admit()
	default:
		l.waiting.Remove(place)
	}
	return err
}

func (l *lane) waitForCeiling(ctx context.Context) error {
	if l.ceiling == nil {
		return nil
	}
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.turn.Release(1)
	return l.ceiling.Wait(ctx)
}

// occupy returns the way out of a lane for a call that is about to be sent. A wait
// that is not refused at once has been taken, and leaves by itself: it can last minutes.
func (p *pacer) occupy(id laneID) (leave func(refused bool)) {
	if id != waitLane {
		return func(refused bool) { p.leave(id, refused) }
	}
	taken := time.AfterFunc(refusalTime, func() { p.leave(id, false) })
	return func(refused bool) {
		if taken.Stop() {
			p.leave(id, refused)
		}
	}
}

func (p *pacer) leave(id laneID, refused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := &p.lanes[id]
	l.inFlight--
	switch {
	case l.reopen != nil:
		// Answers to calls from before the pause say nothing new.
	case refused:
		l.pause = min(max(2*l.pause, firstPause), longestPause)
		l.reopen = time.AfterFunc(jittered(l.pause, p.jitter), func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			l.probe()
		})
	default:
		if l.pause > 0 && id.writes() {
			// Writes share one quota. Without this, deletes could use up a
			// new minute before a paused create had noticed it.
			for other := range readLane {
				p.lanes[other].probe()
			}
		}
		l.pause, l.window = 0, min(l.window+1, l.limit)
		l.admit()
	}
}

func (l *lane) probe() {
	if l.reopen == nil {
		return
	}
	l.reopen.Stop()
	l.reopen, l.window = nil, min(l.inFlight+1, l.limit)
	l.admit()
}

func (l *lane) admit() {
	for l.reopen == nil && l.inFlight < l.window && l.waiting.Len() > 0 {
		l.inFlight++
		close(l.waiting.Remove(l.waiting.Front()).(chan struct{}))
	}
}

// jittered returns between half of d and d.
func jittered(d time.Duration, jitter func() float64) time.Duration {
	return d/2 + time.Duration(jitter()*float64(d/2))
}
