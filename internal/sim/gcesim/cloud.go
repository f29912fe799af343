package gcesim

import (
	"cmp"
	"container/heap"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"
)

const (
	maxPageSize = 500
	linkPrefix  = "https://www.googleapis.com/compute/v1/"
)

// Cloud is a simulated Compute Engine. It is safe for concurrent use.
type Cloud struct {
	routes  map[string]route
	pacific *time.Location
	closed  chan struct{}

	mu       sync.Mutex
	opts     Options
	faults   func(Request) Fault
	grants   func(resource, permission string) bool
	rand     *rand.Rand
	now      time.Time
	events   minHeap[event]
	eventSeq uint64
	timer    *time.Timer
	timerAt  time.Time

	callbacks  []func()
	delivering bool

	projects    map[string]*project
	vms         map[uint64]*vm
	finished    []*operation // oldest first
	external    *ipPool
	capacity    map[Pool]int
	occupied    map[Pool]int
	withdrawn   map[Pool]bool
	unreachable map[string]bool
	counts      map[string]int
	windows     map[rateKey]rateWindow
	regionCount int

	accounts     []*account
	spotShare    float64
	catalogOff   bool
	catalogReads int

	// These are by zone, for groups.
	obstacles, queueFailures map[string]*failure
}

type event struct {
	at  time.Time
	seq uint64
	run func()
}

// New returns an empty Cloud. Under synctest, call it inside the bubble.
func New(opts Options) *Cloud {
	opts.OperationRetention = cmp.Or(opts.OperationRetention, time.Hour)
	opts.AddressReleaseDelay = cmp.Or(opts.AddressReleaseDelay, 2*time.Second)
	opts.QueueInterval = cmp.Or(opts.QueueInterval, time.Second)
	opts.RepairDuration = cmp.Or(opts.RepairDuration, 10*time.Minute)
	if opts.PageSize <= 0 || opts.PageSize > maxPageSize {
		opts.PageSize = maxPageSize
	}
	c := &Cloud{
		pacific: time.FixedZone("PDT", -7*60*60),
		closed:  make(chan struct{}),
		opts:    opts,
		rand:    rand.New(rand.NewPCG(opts.Seed, 0x9e3779b97f4a7c15)),
		events: minHeap[event]{less: func(a, b event) bool {
			return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.seq, b.seq)) < 0
		}},
		projects: map[string]*project{},
		vms:      map[uint64]*vm{},
		// The benchmarking range, which is routed nowhere.
		external:    newIPPool(netip.MustParsePrefix("198.18.0.0/15"), false),
		capacity:    map[Pool]int{},
		occupied:    map[Pool]int{},
		withdrawn:   map[Pool]bool{},
		unreachable: map[string]bool{},
		counts:      map[string]int{},
		windows:     map[rateKey]rateWindow{},
		obstacles:   map[string]*failure{}, queueFailures: map[string]*failure{},
	}
	c.routes = c.routeTable()
	return c
}

// Close stops all timers, breaks the requests in flight and drops the callbacks
// not yet begun. Snapshots still work.
func (c *Cloud) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed() {
		return
	}
	close(c.closed)
	c.callbacks = nil
	if c.timer != nil {
		c.timer.Stop()
	}
}

func (c *Cloud) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

// do runs f under the lock, after everything that is due, so that a request and
// a timer of the same instant always fall in the same order.
func (c *Cloud) do(f func()) {
	overdue, total := c.step(f)
	switch {
	case total > overdue:
		c.deliver()
	case total > 0:
		// A caller that caused no callback may hold a lock that one needs.
		go c.deliver()
	}
}

// step returns how many callbacks await a deliverer before and after f.
func (c *Cloud) step(f func()) (before, after int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for !c.isClosed() && c.events.Len() > 0 && !c.events.items[0].at.After(now) {
		due := c.events.take()
		c.now = due.at
		due.run()
	}
	c.now = now
	c.expireOperations(now.Add(-c.opts.OperationRetention))
	before = len(c.callbacks)
	f()
	c.armTimer()
	if c.delivering {
		return 0, 0
	}
	return before, len(c.callbacks)
}

func (c *Cloud) armTimer() {
	if c.isClosed() || c.events.Len() == 0 {
		return
	}
	next := c.events.items[0].at
	if next.Equal(c.timerAt) {
		return
	}
	c.timerAt = next
	if c.timer == nil {
		c.timer = time.AfterFunc(time.Until(next), func() { c.do(func() { c.timerAt = time.Time{} }) })
		return
	}
	c.timer.Reset(time.Until(next))
}

// after schedules run, which is called under the lock.
func (c *Cloud) after(d time.Duration, run func()) {
	c.eventSeq++
	c.events.add(event{c.now.Add(d), c.eventSeq, run})
}

func (c *Cloud) enqueue(callback func()) {
	if !c.isClosed() {
		c.callbacks = append(c.callbacks, callback)
	}
}

// deliver calls the queued callbacks, unless another goroutine is doing so.
func (c *Cloud) deliver() {
	c.mu.Lock()
	if !c.delivering {
		c.delivering = true
		for len(c.callbacks) > 0 {
			next := c.callbacks[0]
			c.callbacks = c.callbacks[1:]
			c.mu.Unlock()
			next()
			c.mu.Lock()
		}
		c.callbacks, c.delivering = nil, false
	}
	c.mu.Unlock()
}

// newID has 19 digits, like Google's, so a client that holds it as a float loses it.
func (c *Cloud) newID() uint64 { return 1e18 + c.rand.Uint64N(8e18) }

func (c *Cloud) timestamp(t time.Time) *string {
	if t.IsZero() {
		return nil
	}
	return new(t.Add(c.opts.ClockLead).In(c.pacific).Format("2006-01-02T15:04:05.000-07:00"))
}

// optional leaves a zero value out of a reply, as Google does.
func optional[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// minHeap adapts container/heap to one type.
type minHeap[T any] struct {
	items []T
	less  func(a, b T) bool
}

func (h *minHeap[T]) Len() int           { return len(h.items) }
func (h *minHeap[T]) Less(i, j int) bool { return h.less(h.items[i], h.items[j]) }
func (h *minHeap[T]) Swap(i, j int)      { h.items[i], h.items[j] = h.items[j], h.items[i] }
func (h *minHeap[T]) Push(x any)         { h.items = append(h.items, x.(T)) }
func (h *minHeap[T]) add(x T)            { heap.Push(h, x) }
func (h *minHeap[T]) take() T            { return heap.Pop(h).(T) }

func (h *minHeap[T]) Pop() any {
	n := len(h.items) - 1
	last := h.items[n]
	clear(h.items[n:])
	h.items = h.items[:n]
	return last
}
