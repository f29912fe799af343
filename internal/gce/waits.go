package gce

import (
	"context"
	"sync"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/googleapis/gax-go/v2"
)

const (
	// A wait holds a request open for as long as its operation runs. This many
	// operations of one kind get one each, and the rest share a list.
	waitPlaces = 50
	// The list is read at a tenth of its newest operation's age, within these bounds.
	fastestListPoll = 500 * time.Millisecond
	slowestListPoll = 5 * time.Second
)

// waits keeps slow operations from hiding the end of fast ones. The zero value is ready for use.
type waits struct {
	mu      sync.Mutex
	places  map[string]chan struct{} // by Google's operationType
	watches map[Operation]*listWatch // by zone or region
}

// listWatch reads the unfinished operations of a zone or a region, while some have no place.
type listWatch struct {
	stop     context.CancelFunc
	watchers map[*watcher]bool
	newest   time.Time
}

type watcher struct {
	operation string
	since     time.Time
	unlisted  chan struct{}
}

func (w *waits) placesFor(kind string) chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.places == nil {
		w.places, w.watches = map[string]chan struct{}{}, map[Operation]*listWatch{}
	}
	if w.places[kind] == nil {
		w.places[kind] = make(chan struct{}, waitPlaces)
	}
	return w.places[kind]
}

// takePlace returns once the operation has a place, which the caller must free,
// or else once it may have ended. Places keep coming even if no list can be read.
func (c *Client) takePlace(ctx context.Context, ref Operation, places chan<- struct{}) (taken bool) {
	select {
	case places <- struct{}{}:
		return true
	default:
	}
	me := &watcher{operation: ref.Name, since: time.Now(), unlisted: make(chan struct{}, 1)}
	defer c.watchList(ctx, ref, me)()
	select {
	case places <- struct{}{}:
		return true
	case <-me.unlisted:
	case <-ctx.Done():
	}
	return false
}

func (c *Client) watchList(ctx context.Context, scope Operation, me *watcher) (leave func()) {
	w := &c.waits
	w.mu.Lock()
	defer w.mu.Unlock()
	scope.Name = ""
	watch := w.watches[scope]
	if watch == nil {
		shared, stop := context.WithCancel(context.WithoutCancel(ctx))
		watch = &listWatch{stop: stop, watchers: map[*watcher]bool{}}
		w.watches[scope] = watch
		go c.pollList(shared, scope, watch)
	}
	watch.watchers[me], watch.newest = true, me.since
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(watch.watchers, me); len(watch.watchers) == 0 {
			watch.stop()
			delete(w.watches, scope)
		}
	}
}

func (c *Client) pollList(ctx context.Context, scope Operation, watch *listWatch) {
	for last := time.Now(); gax.Sleep(ctx, fastestListPoll) == nil; {
		c.waits.mu.Lock()
		pause := min(time.Since(watch.newest)/10, slowestListPoll)
		c.waits.mu.Unlock()
		if time.Since(last) < pause {
			continue
		}
		began, running := time.Now(), map[string]bool{}
		err := c.eachOperation(ctx, scope, operationQuery{filter: unfinished, fields: "name"}, func(op *computepb.Operation) bool {
			running[op.GetName()] = true
			return true
		})
		if last = time.Now(); err != nil {
			continue
		}
		c.waits.mu.Lock()
		for w := range watch.watchers {
			if !running[w.operation] && w.since.Before(began) {
				select {
				case w.unlisted <- struct{}{}:
				default:
				}
			}
		}
		c.waits.mu.Unlock()
	}
}
