package gcesim

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

const (
	contentType = "application/json; charset=UTF-8"
	maxBodySize = 8 << 20
	maxWait     = 2 * time.Minute
)

type reply struct {
	status int
	body   []byte
}

// ServeHTTP answers one API request.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out, err := c.serve(r)
	if err != nil {
		panic(http.ErrAbortHandler) // net/http's way to break the connection
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Date", c.date())
	w.Header().Set("Content-Length", strconv.Itoa(len(out.body)))
	w.WriteHeader(out.status)
	_, _ = w.Write(out.body) // only a caller that has gone can fail this
}

// Transport serves requests in memory, whatever host they name.
func (c *Cloud) Transport() http.RoundTripper { return transport{c} }

type transport struct{ cloud *Cloud }

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	out, err := t.cloud.serve(r)
	if r.Body != nil {
		_ = r.Body.Close() // it was only read
	}
	if err != nil {
		return nil, err
	}
	return &http.Response{
		Status: fmt.Sprintf("%d %s", out.status, http.StatusText(out.status)), StatusCode: out.status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{"Content-Type": {contentType}, "Date": {t.cloud.date()}},
		Body:   io.NopCloser(bytes.NewReader(out.body)), ContentLength: int64(len(out.body)),
		Request: r,
	}, nil
}

func (c *Cloud) date() string { return time.Now().Add(c.opts.ClockLead).UTC().Format(http.TimeFormat) }

func connectionReset() error { return &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET} }

// serve returns an error where a real caller would get no reply.
func (c *Cloud) serve(r *http.Request) (reply, error) {
	ctx := r.Context()
	if err := c.sleep(ctx, 0); err != nil {
		return reply{}, err
	}
	var body []byte
	if r.Body != nil {
		var err error
		if body, err = io.ReadAll(io.LimitReader(r.Body, maxBodySize+1)); err != nil {
			return reply{}, err
		}
	}
	if r.Method == http.MethodGet && r.URL.Path == catalogPath {
		return c.serveCatalog(r)
	}
	arrived := time.Now()
	k := c.routePermissionTest(r)
	if k == nil {
		var refused *refusal
		if k, refused = c.route(r); refused != nil {
			return refused.reply()
		}
	}
	k.Time, k.malformed = arrived, k.decode(body)
	c.arrive(k)

	result, refused, err := c.perform(ctx, k)
	switch {
	case err != nil:
		return reply{}, err
	case k.fault.Hang:
		return reply{}, c.await(ctx, nil, nil)
	case k.fault.Drop:
		return reply{}, connectionReset()
	case k.fault.Status != 0:
		refused = k.fault.refusal()
	}
	if err := c.sleep(ctx, c.opts.RequestLatency/2); err != nil {
		return reply{}, err
	}
	if refused != nil {
		return refused.reply()
	}
	// Replies share only messages that never change, so this needs no lock.
	body, err = protojson.Marshal(k.mask.apply(result.ProtoReflect()).Interface())
	return reply{http.StatusOK, body}, err
}

// arrive counts the call and shows it to the observer and the fault hook.
func (c *Cloud) arrive(k *call) {
	var faults func(Request) Fault
	c.do(func() {
		c.counts[k.Method]++
		faults = c.faults
		if id, err := strconv.ParseUint(k.name, 10, 64); err == nil && c.vms[id] != nil {
			k.Names = []string{c.vms[id].name}
		}
	})
	if c.opts.OnRequest != nil {
		c.opts.OnRequest(k.Request)
	}
	if faults != nil {
		k.fault = faults(k.Request)
	}
}

// perform lets the call take effect, unless its fault comes first.
func (c *Cloud) perform(ctx context.Context, k *call) (result proto.Message, refused *refusal, err error) {
	f := k.fault
	takesEffect := f.AfterEffect || (f.Status == 0 && !f.Hang && !f.Drop)
	delay := f.Delay + c.opts.RequestLatency/2
	if err := c.sleep(ctx, delay); err != nil {
		if takesEffect && k.Write {
			c.do(func() { c.after(max(0, k.Time.Add(delay).Sub(c.now)), func() { c.execute(k) }) })
		}
		return nil, nil, err
	}
	if !takesEffect {
		return nil, nil, nil
	}
	c.do(func() { result, refused = c.execute(k) })
	if k.awaited != nil {
		limit := time.NewTimer(maxWait)
		defer limit.Stop()
		if err := c.await(ctx, limit.C, k.awaited.done); err != nil {
			return nil, nil, err
		}
		c.do(func() { result = c.operationProto(k.awaited) })
	}
	return result, refused, nil
}

func (c *Cloud) sleep(ctx context.Context, d time.Duration) error {
	if c.isClosed() {
		return connectionReset()
	}
	if d <= 0 {
		return ctx.Err()
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	return c.await(ctx, timer.C, nil)
}

func (c *Cloud) await(ctx context.Context, timer <-chan time.Time, done <-chan struct{}) error {
	select {
	case <-timer:
	case <-done:
	case <-ctx.Done():
		return ctx.Err()
	case <-c.closed:
		return connectionReset()
	}
	return nil
}

// execute runs under the lock.
func (c *Cloud) execute(k *call) (proto.Message, *refusal) {
	if c.opts.Token != "" && k.authorization != "Bearer "+c.opts.Token {
		return nil, refuse(http.StatusUnauthorized, "authError",
			"Request had invalid authentication credentials. Expected OAuth 2 access token, login cookie or other valid authentication credential.")
	}
	if k.malformed != nil {
		return nil, k.malformed
	}
	if refused := c.locate(k); refused != nil {
		return nil, refused
	}
	if refused := cmp.Or(c.authorize(k), c.spendRate(k)); refused != nil {
		return nil, refused
	}
	if c.unreachable[k.Zone] {
		return nil, unavailable()
	}
	if op := k.project.requests[k.RequestID]; op != nil && (len(op.errors) == 0 || !c.opts.Lenient.RetryFailedRequests) {
		return c.operationProto(op), nil
	}
	return k.route.handle(k)
}

func (c *Cloud) locate(k *call) *refusal {
	if k.project = c.projects[k.Project]; k.project == nil {
		return notFound("projects/" + k.Project)
	}
	switch {
	case k.Zone != "":
		if k.zone = k.project.zones[k.Zone]; k.zone == nil {
			return invalid("zone", k.Zone, "Unknown zone.")
		}
		k.region, k.scope = k.zone.region, &k.zone.scope
	case k.Region != "":
		if k.region = k.project.regions[k.Region]; k.region == nil {
			return invalid("region", k.Region, "Unknown region.")
		}
		k.scope = &k.region.scope
	}
	return nil
}
