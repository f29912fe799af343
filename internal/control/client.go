package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
)

const (
	answerTimeout = 30 * time.Second
	longTimeout   = 10 * time.Minute // for what waits for the cloud, or for Slurm
)

// Client talks to the daemon at a socket.
type Client struct {
	Socket string
	Err    error // why the socket is not known, which each call then returns
}

func dial(ctx context.Context, path string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", path)
}

// Wake tells the daemon to look in its inbox. It waits for no answer, so a
// hung daemon cannot hold it up.
func (c Client) Wake(ctx context.Context) error {
	conn, err := dial(ctx, c.Socket)
	if err != nil {
		return err
	}
	_, err = io.WriteString(conn, "POST "+wakePath+" HTTP/1.0\r\nContent-Length: 0\r\n\r\n")
	return errors.Join(err, conn.Close())
}

// Submit hands over a request that could not be put in the inbox.
func (c Client) Submit(ctx context.Context, r inbox.Request) error {
	body, err := r.Encode()
	if err != nil {
		return err
	}
	_, err = exchange[struct{}](ctx, c, http.MethodPost, requestPath, body)
	return err
}

// Status returns what the daemon is doing.
func (c Client) Status(ctx context.Context) (Status, error) {
	return exchange[Status](ctx, c, http.MethodGet, statusPath, nil)
}

// Explain returns the story of a node or job.
func (c Client) Explain(ctx context.Context, subject string) (Explanation, error) {
	return exchange[Explanation](ctx, c, http.MethodGet, explainPath+"?subject="+url.QueryEscape(subject), nil)
}

// Reload makes the daemon read its config again, and returns the outcome.
func (c Client) Reload(ctx context.Context) (Reloaded, error) {
	return ask[Reloaded](ctx, c, reloadPath, struct{}{})
}

// Hold keeps VMs, or lets them go.
func (c Client) Hold(ctx context.Context, h Hold) (Outcome, error) {
	return ask[Outcome](ctx, c, holdPath, h)
}

// Reset ends a back-off or a halt.
func (c Client) Reset(ctx context.Context, r Reset) (Ended, error) {
	return ask[Ended](ctx, c, resetPath, r)
}

// Replace starts replacing VMs.
func (c Client) Replace(ctx context.Context, r Replace) (Outcome, error) {
	return ask[Outcome](ctx, c, replacePath, r)
}

func exchange[T any](ctx context.Context, c Client, method, path string, body []byte) (result T, err error) {
	err = c.call(ctx, method, path, body, func(r *http.Response) error { return json.NewDecoder(r.Body).Decode(&result) })
	return result, err
}

func (c Client) call(ctx context.Context, method, path string, body []byte, read func(*http.Response) error) error {
	if c.Err != nil {
		return c.Err
	}
	client := http.Client{Timeout: answerTimeout, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, c.Socket) },
	}}
	if path == holdPath || path == pausePath || path == reviewPath {
		client.Timeout = longTimeout
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://slurm-gcpd"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf(`no daemon answers at %s (%w); try "systemctl status slurm-gcpd", or on a new controller "slurm-gcpd apply"`, c.Socket, errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }()

	if response.StatusCode == http.StatusOK {
		return read(response)
	}
	var refusal failure
	if json.NewDecoder(response.Body).Decode(&refusal) != nil || refusal.Error == "" {
		return fmt.Errorf("the daemon answered %s; if it is an older release, restart it", response.Status)
	}
	return errors.New(refusal.Error)
}
