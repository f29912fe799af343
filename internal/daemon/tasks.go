package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
)

var errStopped = errors.New("the daemon is stopping")

// onLoop runs f on the loop and waits for it.
func onLoop[T any](ctx context.Context, d *Daemon, f func() (T, error)) (T, error) {
	type answer struct {
		value T
		err   error
	}
	answers := make(chan answer, 1)
	events := d.events
	for {
		select {
		case events <- func() {
			value, err := f()
			d.replies = append(d.replies, func() { answers <- answer{value, err} })
		}:
			events = nil
		case a := <-answers:
			return a.value, a.err
		case <-d.stopped:
			return *new(T), errStopped
		case <-ctx.Done():
			return *new(T), fmt.Errorf("the daemon's loop did not answer: %w", ctx.Err())
		}
	}
}

// do is onLoop for a function with no result.
func (d *Daemon) do(ctx context.Context, f func() error) error {
	_, err := onLoop(ctx, d, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

// Ping returns once the loop has taken a turn.
func (d *Daemon) Ping(ctx context.Context) error { return d.do(ctx, func() error { return nil }) }

// post queues f for the loop, unless the task that found it has been ended: its
// term's state is gone, and a cancelled call proves nothing.
func (d *Daemon) post(ctx context.Context, f func()) {
	select {
	case d.events <- func() {
		if ctx.Err() == nil {
			f()
		}
	}:
	case <-ctx.Done():
	}
}

// task runs beside the loop, and returns what the loop is to do with its result, if anything.
type task func(ctx context.Context) func()

// spawn runs a task of this term once the current turn's records are on disk.
func (d *Daemon) spawn(t task) { d.waiting = append(d.waiting, t) }

// spawnFor is spawn for a task that may take only so long.
func (d *Daemon) spawnFor(limit time.Duration, t task) {
	d.spawn(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return t(ctx)
	})
}

func (d *Daemon) startTasks() {
	ctx := d.ctx
	for i, t := range d.waiting {
		d.tasks.Go(func() {
			inturn.Wait((i + 1) * taskStride)
			if result := t(ctx); result != nil {
				d.post(ctx, result)
			}
		})
	}
	d.waiting = nil
}

// chore is a kind of task of which one runs at a time, with a pause after an error.
type chore struct {
	running bool
	retryAt time.Time
}

func (c *chore) free() bool { return !c.running && !time.Now().Before(c.retryAt) }

// begin spawns a chore's call, and hands the loop its error.
func (d *Daemon) begin(c *chore, pause time.Duration, call func(context.Context) error, done func(error)) {
	c.running = true
	d.spawn(func(ctx context.Context) func() {
		err := call(ctx)
		return func() {
			if c.running = false; err != nil {
				c.retryAt = time.Now().Add(pause)
			}
			done(err)
		}
	})
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
