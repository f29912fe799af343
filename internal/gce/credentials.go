package gce

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync/atomic"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"golang.org/x/sync/semaphore"
)

const (
	computeScope  = "https://www.googleapis.com/auth/compute"
	platformScope = "https://www.googleapis.com/auth/cloud-platform"
)

// credentialSource finds credentials on first use, and again after they were
// rejected, so that a rotated key file is picked up without a restart.
type credentialSource struct {
	file    string
	scope   string
	client  *http.Client
	finding *semaphore.Weighted
	current atomic.Pointer[auth.Credentials]
}

func newCredentialSource(file string, base http.RoundTripper) *credentialSource {
	return &credentialSource{
		file:    file,
		scope:   computeScope,
		client:  &http.Client{Transport: base, Timeout: CallTimeout},
		finding: semaphore.NewWeighted(1),
	}
}

func (s *credentialSource) roundTrip(request *http.Request, base http.RoundTripper) (*http.Response, error) {
	creds, token, err := s.token(request.Context())
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // an in-memory body; RoundTrip must close it
		}
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	if project, err := creds.QuotaProjectID(request.Context()); err == nil && project != "" {
		request.Header.Set("X-Goog-User-Project", project)
	}
	response, err := base.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		s.current.CompareAndSwap(creds, nil)
	}
	return response, err
}

func (s *credentialSource) token(ctx context.Context) (*auth.Credentials, string, error) {
	// Held over the token fetch too: the library would block every other
	// caller on a mutex that no context can interrupt.
	if err := s.finding.Acquire(ctx, 1); err != nil {
		return nil, "", err
	}
	defer s.finding.Release(1)

	creds := s.current.Load()
	if creds == nil {
		var err error
		if creds, err = s.find(); err != nil {
			return nil, "", &Error{Class: Credentials, Message: err.Error()}
		}
		s.current.Store(creds)
	}
	token, err := creds.Token(ctx)
	if err != nil {
		s.current.Store(nil)
		return nil, "", tokenError(err)
	}
	return creds, token.Value, nil
}

func (s *credentialSource) find() (*auth.Credentials, error) {
	opts := &credentials.DetectOptions{
		Scopes: []string{s.scope},
		Client: s.client,
		Logger: slog.New(slog.DiscardHandler),
	}
	if s.file == "" {
		return credentials.DetectDefault(opts)
	}
	data, err := os.ReadFile(s.file)
	if err != nil {
		return nil, fmt.Errorf("read compute.credentials_file: %w", err)
	}
	var key struct {
		Type credentials.CredType `json:"type"`
	}
	// The decoder's own message would quote the file.
	if json.Unmarshal(data, &key) != nil || key.Type == "" {
		return nil, fmt.Errorf("%s is not a Google credentials file in JSON", s.file)
	}
	return credentials.NewCredentialsFromJSON(key.Type, data, opts)
}

// tokenError tells a refusal from a token service that is merely away.
func tokenError(err error) *Error {
	class := Credentials
	var refusal *auth.Error
	var network net.Error
	if errors.As(err, &network) || (errors.As(err, &refusal) && refusal.Response != nil && classifyStatus(refusal.Response.StatusCode).passing()) {
		class = Unavailable
	}
	return &Error{Class: class, Message: "get an access token: " + err.Error()}
}
