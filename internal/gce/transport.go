package gce

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2/callctx"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// callHeader ties an HTTP request to the call that made it, and never leaves
// the process. The SDK's list methods drop the context, so that a stuck page
// could not be interrupted, but they do pass headers on. It keeps their keys
// in lower case.
const callHeader = "x-slurm-gcpd-call"

type openCall struct {
	ctx    context.Context
	fields string
	decode func(body []byte) error
}

// transport adds what the SDK lacks: a context on every request, field masks,
// and credentials that are found late and found again.
type transport struct {
	base        http.RoundTripper
	close       func()
	credentials *credentialSource // nil for plain HTTP
	userAgent   string
	buffers     sync.Pool            // of *bytes.Buffer
	refused     func(request string) // set if it is read-only
	clock       clock

	mu     sync.Mutex
	nextID uint64
	calls  map[string]openCall
}

func newTransport(cfg config.Compute, opts Options) *transport {
	t := &transport{base: opts.Transport, close: func() {}, userAgent: opts.UserAgent, calls: map[string]openCall{}}
	if t.base == nil {
		network := networkTransport()
		t.base, t.close = network, network.CloseIdleConnections
	}
	if !strings.HasPrefix(cfg.Endpoint, "http://") {
		t.credentials = newCredentialSource(cfg.CredentialsFile, t.base)
		if opts.TestsPermissions {
			t.credentials.scope = platformScope
		}
	}
	return t
}

func networkTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: maxWritesInFlight,
		IdleConnTimeout:     CallTimeout,
		TLSHandshakeTimeout: CallTimeout,
		// Without pings, every retry would ride the same dead HTTP/2 connection.
		HTTP2: &http.HTTP2Config{SendPingTimeout: CallTimeout / 2, PingTimeout: CallTimeout / 3},
	}
}

// open registers a call. The context it returns is the one to give the SDK.
func (t *transport) open(ctx context.Context, k call) (_ context.Context, done func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.nextID++
	id := strconv.FormatUint(t.nextID, 10)
	t.calls[id] = openCall{ctx, k.fields, k.decode}
	return callctx.SetHeaders(ctx, callHeader, id), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.calls, id)
	}
}

// RoundTrip implements http.RoundTripper.
func (t *transport) RoundTrip(sdkRequest *http.Request) (*http.Response, error) {
	if err := t.admit(sdkRequest); err != nil {
		return nil, err
	}
	call := openCall{ctx: sdkRequest.Context()}
	header := make(http.Header, len(sdkRequest.Header)+2)
	for key, values := range sdkRequest.Header {
		if !strings.EqualFold(key, callHeader) {
			header[http.CanonicalHeaderKey(key)] = values
			continue
		}
		t.mu.Lock()
		call = t.calls[values[0]]
		t.mu.Unlock()
	}
	request := sdkRequest.WithContext(call.ctx)
	request.Header = header
	if t.userAgent != "" {
		header.Set("User-Agent", t.userAgent)
	}
	if call.fields != "" {
		masked := *request.URL
		query := masked.Query()
		query.Set("fields", call.fields)
		masked.RawQuery = query.Encode()
		request.URL = &masked
	}
	sent := time.Now()
	response, err := t.send(request)
	if err == nil {
		t.clock.note(response.Header, sent, time.Now())
	}
	if err != nil || call.decode == nil || response.StatusCode >= http.StatusMultipleChoices {
		return response, err
	}
	return t.divert(response, call.decode)
}

func (t *transport) send(request *http.Request) (*http.Response, error) {
	if t.credentials == nil {
		return t.base.RoundTrip(request)
	}
	return t.credentials.roundTrip(request, t.base)
}

// divert gives a reply's body to decode, and leaves the SDK an empty message.
func (t *transport) divert(response *http.Response, decode func([]byte) error) (*http.Response, error) {
	body, _ := t.buffers.Get().(*bytes.Buffer)
	if body == nil {
		body = &bytes.Buffer{}
	}
	defer t.buffers.Put(body)
	body.Reset()
	_, err := body.ReadFrom(response.Body)
	if err = errors.Join(err, response.Body.Close()); err == nil {
		err = decode(body.Bytes())
	}
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(strings.NewReader("{}"))
	return response, nil
}
