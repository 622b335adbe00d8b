// Package retry computes exponential backoff delays, which double from an initial delay up to a maximum.
package retry

import (
	"time"

	"github.com/cenkalti/backoff/v7"
)

// NewBackoff returns the delays initialDelay, 2*initialDelay and so on up to maxDelay, without jitter.
func NewBackoff(initialDelay, maxDelay time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: initialDelay, Multiplier: 2, MaxInterval: maxDelay}
}

// ComputeDelay returns the delay of NewBackoff(initialDelay, maxDelay) that follows attemptCount attempts, counting
// from 1. It is for a caller that stores the count.
func ComputeDelay(initialDelay, maxDelay time.Duration, attemptCount int) time.Duration {
	delays := NewBackoff(initialDelay, maxDelay)
	delay := delays.NextBackOff()
	for attempt := 1; attempt < attemptCount && delay < maxDelay; attempt++ {
		delay = delays.NextBackOff()
	}
	return delay
}
