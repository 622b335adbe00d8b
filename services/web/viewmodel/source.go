package viewmodel

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/internal/concurrent"
)

// refreshDemand controls when a source refreshes: on each staleSignal, and only while watcherCount is positive.
type refreshDemand struct {
	staleSignal  chan struct{}
	watcherCount atomic.Int64
}

// cachedSource caches the latest response of another service.
type cachedSource[T any] struct {
	refreshDemand
	sendRequest  func(context.Context) (T, error)
	changeSignal chan struct{}

	mu             sync.Mutex
	requestedAt    time.Time
	value          T
	isUnresponsive bool
}

func newSource[Req, T any](
	f *Farm,
	endpoint bus.Endpoint[Req, T],
	newRequest func() Req,
	minDelay time.Duration,
) *cachedSource[T] {
	s := &cachedSource[T]{staleSignal: make(chan struct{}, 1), changeSignal: f.Changed}
	s.sendRequest = func(ctx context.Context) (T, error) { return endpoint.Request(ctx, f.conn, newRequest()) }
	f.conn.Go(func(ctx context.Context) {
		RunThrottled(ctx, s.staleSignal, pollInterval, minDelay, func() {
			if s.watcherCount.Load() > 0 {
				s.refresh(ctx)
			}
		})
	})
	return s
}

// refresh requests a new value. If the request fails, it keeps the previous value and sets isUnresponsive.
func (s *cachedSource[T]) refresh(ctx context.Context) {
	requestedAt := time.Now()
	// A browser that disconnects must not cause the service to be marked unresponsive for other browsers.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	value, err := s.sendRequest(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if requestedAt.Before(s.requestedAt) {
		return
	}
	s.requestedAt = requestedAt
	s.isUnresponsive = err != nil
	if err == nil {
		s.value = value
	}
	concurrent.SignalNonBlocking(s.changeSignal)
}

func (s *cachedSource[T]) getAge() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.requestedAt)
}

func (s *cachedSource[T]) getLatest() (value T, isUnresponsive bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.value, s.isUnresponsive
}

// RunThrottled calls work on each trigger signal, and at least once per interval, until ctx is done. After each call it
// sleeps for at least minDelay, and longer if work was slow, so that a burst of changes uses a bounded share of a core.
func RunThrottled(ctx context.Context, trigger <-chan struct{}, interval, minDelay time.Duration, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-trigger:
		case <-ticker.C:
		}
		startedAt := time.Now()
		work()
		select {
		case <-ctx.Done():
		case <-time.After(max(minDelay, min(30*time.Since(startedAt), 150*time.Millisecond), 20*time.Millisecond)):
		}
	}
}
