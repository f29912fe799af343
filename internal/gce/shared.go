package gce

import (
	"context"
	"sync"
	"time"
)

// sharedReads lets callers who ask the same question at about the same time
// share one read. The zero value is ready for use.
type sharedReads[K comparable, V any] struct {
	mu    sync.Mutex
	reads map[K]*sharedRead[V]
}

type sharedRead[V any] struct {
	done  chan struct{}
	ended time.Time
	value V
	err   error
}

func (s *sharedReads[K, V]) get(ctx context.Context, key K, maxAge time.Duration, read func() (V, error)) (V, error) {
	s.mu.Lock()
	r := s.reads[key]
	if r != nil && (r.ended.IsZero() || r.err == nil && time.Since(r.ended) < maxAge) {
		s.mu.Unlock()
		select {
		case <-r.done:
			return r.value, r.err
		case <-ctx.Done():
			return *new(V), ctx.Err()
		}
	}
	if s.reads == nil {
		s.reads = map[K]*sharedRead[V]{}
	}
	r = &sharedRead[V]{done: make(chan struct{})}
	s.reads[key] = r
	s.mu.Unlock()

	defer close(r.done)
	value, err := read()
	s.mu.Lock()
	defer s.mu.Unlock()
	r.value, r.err, r.ended = value, err, time.Now()
	return value, err
}
