package gce

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/googleapis/gax-go/v2"
)

// CallTimeout is how long a call may be on its way.
const CallTimeout = 30 * time.Second

const (
	waitTimeout  = 150 * time.Second // operations.wait holds a request for two minutes
	firstRetry   = 200 * time.Millisecond
	longestRetry = 10 * time.Second
	// Reads give up soon, since their callers can say "unknown" and ask again.
	readTries = 3
	// A rejected token is fetched anew, which is all that a retry can fix.
	credentialTries = 4
	pageSize        = 500
	// An empty page may hand back its own token, but a list must end.
	maxRepeatedTokens = 20
	// A requestId is known only as long as its operation, which may be for just an
	// hour. A resend after that could do the work twice.
	resendFor = 30 * time.Minute
)

// call describes one API call.
type call struct {
	method string
	lane   laneID
	fields string // the field mask
	// decode, if set, is given a successful reply's body in place of the SDK.
	decode func(body []byte) error
	// persist retries an unavailable service until the context ends.
	persist  bool
	retrying func(*Error)
	// precondition, if set, is asked each time that the call's turn has come.
	precondition Precondition
}

// Precondition returns an error if a call is no longer to be sent. A rate limit or an
// outage can hold one up for longer than its reasons last. The call then fails as Outdated, unless the error has a class.
type Precondition func(context.Context) error

// noRetry switches off the SDK's own retries, which would hide from the pacer.
func noRetry() gax.CallOption { return gax.WithRetry(func() gax.Retryer { return nil }) }

// invoke sends a call, again if need be. Its error is always an *Error.
func invoke[T any](ctx context.Context, c *Client, k call, send func(context.Context) (T, error)) (T, error) {
	var (
		none             T
		last             = &Error{Class: RateLimit, Message: k.method + " is waiting for its turn under a rate limit"}
		mayHaveApplied   bool
		failed, rejected int
		novel            int
		delay            = firstRetry
		began            = time.Now()
	)
	if ctx.Err() != nil {
		return none, &Error{Class: Unavailable, Message: k.method + " was not sent: " + ctx.Err().Error()}
	}
	for c.pacer.enter(ctx, k.lane) == nil {
		if k.precondition != nil {
			if err := k.precondition(ctx); err != nil {
				c.pacer.leave(k.lane, false)
				if !errors.As(err, &last) {
					last = &Error{Class: Outdated, Message: err.Error()}
				}
				break
			}
		}
		leave := c.pacer.occupy(k.lane)
		reply, e := exchange(ctx, c, k, send)
		leave(e != nil && e.Class == RateLimit)
		if e == nil {
			return reply, nil
		}
		if isCreate := k.persist && k.lane.writes(); isCreate && e.Unrecognised() {
			if novel++; novel >= readTries || !e.Class.passing() { // its status gets the benefit of the doubt only at first
				e = e.ofCreate()
			}
		}
		last, mayHaveApplied = e, mayHaveApplied || e.MayHaveApplied
		retry := e.Class == RateLimit
		switch e.Class {
		case Unavailable:
			failed++
			retry = k.persist || failed < readTries
		case Credentials:
			rejected++
			retry = rejected < credentialTries
		}
		if !retry || ctx.Err() != nil || mayHaveApplied && k.lane.writes() && time.Since(began) > resendFor {
			break
		}
		if k.retrying != nil {
			k.retrying(e)
		}
		if e.Class != RateLimit {
			if gax.Sleep(ctx, jittered(delay, c.jitter)) != nil {
				break
			}
			delay = min(2*delay, longestRetry)
		}
	}
	result := *last
	result.MayHaveApplied = mayHaveApplied && k.lane.writes()
	return none, &result
}

// onItsWay is the key of a longer-lived context for a request that has left. If that were cut
// off, it could still arrive after a search had found nothing.
type onItsWay struct{}

func exchange[T any](ctx context.Context, c *Client, k call, send func(context.Context) (T, error)) (T, *Error) {
	if whole, ok := ctx.Value(onItsWay{}).(context.Context); ok {
		ctx = whole
	}
	timeout := CallTimeout
	if k.lane == waitLane {
		timeout = waitTimeout
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	bounded, done := c.transport.open(bounded, k)
	defer done()

	start := time.Now()
	reply, err := send(bounded)
	seen := Exchange{Method: k.method, Status: http.StatusOK, Elapsed: time.Since(start)}
	if err == nil {
		c.observe(seen)
		return reply, nil
	}
	e := replyError(err)
	if ctx.Err() == nil {
		seen.Status, seen.Class = e.status, e.Class
		c.observe(seen)
	}
	return reply, e
}

// pageFetcher is the InternalFetch of an SDK iterator: one HTTP request, which
// is the unit that must be bounded and retried.
type pageFetcher[T any] func(size int, token string) ([]T, string, error)

// eachItem visits a listing until visit returns false, and reports how
// many pages it read. It follows the token after short and empty pages too.
func eachItem[T any](ctx context.Context, c *Client, k call, open func(context.Context) pageFetcher[T], visit func(T) bool) (pages int, err error) {
	k.lane, k.fields = readLane, "items("+k.fields+"),nextPageToken"
	token, repeats := "", 0
	for {
		var next string
		items, err := invoke(ctx, c, k, func(ctx context.Context) (items []T, err error) {
			items, next, err = open(ctx)(pageSize, token)
			return items, err
		})
		if err != nil {
			return pages, err
		}
		pages++
		for _, item := range items {
			if !visit(item) {
				return pages, nil
			}
		}
		if next == "" {
			return pages, nil
		}
		if next != token {
			repeats = 0
		} else if repeats++; repeats > maxRepeatedTokens {
			return pages, &Error{Class: Unavailable, Message: k.method + " repeats its page token"}
		}
		token = next
	}
}
