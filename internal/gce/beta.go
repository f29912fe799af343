package gce

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"google.golang.org/api/googleapi"
)

const (
	googleEndpoint = "https://compute.googleapis.com"
	maxBetaReply   = 1 << 20
)

// beta sends one request to the beta API and returns the reply's body. Two
// fields exist only there, and its SDK would double the binary. Like an SDK
// call, it belongs inside invoke.
func (c *Client) beta(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	return c.sendJSON(ctx, method, c.endpoint+"/compute/beta/"+path, body)
}

// sendJSON sends one request without the SDK, and returns the reply's body.
func (c *Client) sendJSON(ctx context.Context, method, url string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, &Error{Class: Invalid, Message: err.Error()}
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	var reply []byte
	if err = googleapi.CheckResponse(response); err == nil {
		reply, err = io.ReadAll(io.LimitReader(response.Body, maxBetaReply))
	}
	return reply, errors.Join(err, response.Body.Close())
}
