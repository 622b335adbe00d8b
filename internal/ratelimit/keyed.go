package ratelimit

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// KeyedLimiter has a token bucket for each key, with the capacity burst and the rate perSecond.
type KeyedLimiter[Key comparable] struct {
	perSecond rate.Limit
	burst     int

	mu       sync.Mutex
	limiters map[Key]*rate.Limiter
}

// NewKeyedLimiter returns a KeyedLimiter that allows burst events for each key, and then perSecond events per second.
func NewKeyedLimiter[Key comparable](perSecond float64, burst int) *KeyedLimiter[Key] {
	return &KeyedLimiter[Key]{perSecond: rate.Limit(perSecond), burst: burst, limiters: map[Key]*rate.Limiter{}}
}

// NewErrorResponseLimiter returns a limiter that throttles the responses to failed calls. A client that retries
// immediately after a rejection could otherwise consume unlimited CPU. A client with a few connections is never
// delayed.
func NewErrorResponseLimiter() *KeyedLimiter[string] { return NewKeyedLimiter[string](2000, 200) }

// Allow reports whether one more event for key is within the rate.
func (l *KeyedLimiter[Key]) Allow(key Key) bool { return l.getLimiter(key).Allow() }

// Throttle waits until one more event for key is within the rate, unless the wait would exceed one second.
func (l *KeyedLimiter[Key]) Throttle(ctx context.Context, key Key) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = l.getLimiter(key).Wait(ctx)
}

func (l *KeyedLimiter[Key]) getLimiter(key Key) *rate.Limiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.limiters[key] == nil {
		l.limiters[key] = rate.NewLimiter(l.perSecond, l.burst)
	}
	return l.limiters[key]
}
