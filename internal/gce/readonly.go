package gce

import (
	"net/http"
	"path"
	"strings"
)

// ReadOnly makes the client refuse every request that could change something,
// at the one place that they all pass, and tell refused of it. Call it before
// the client's first use.
func (c *Client) ReadOnly(refused func(request string)) { c.transport.refused = refused }

// admit knows the harmless requests, so that one added later is refused.
func (t *transport) admit(r *http.Request) error {
	if t.refused == nil || r.Method == http.MethodGet {
		return nil
	}
	// A VM or a policy may well be called "wait".
	waits := path.Base(r.URL.Path) == "wait" && path.Base(path.Dir(path.Dir(r.URL.Path))) == "operations"
	if r.Method == http.MethodPost && (waits || strings.HasSuffix(r.URL.Path, "testIamPermissions") || strings.HasSuffix(r.URL.Path, "/listManagedInstances")) {
		return nil
	}
	if r.Body != nil {
		_ = r.Body.Close() // as a RoundTripper must; it is in memory
	}
	t.refused(r.Method + " " + r.URL.Path)
	return &Error{Class: Denied, Message: "shadow mode changes nothing in the cloud"}
}
