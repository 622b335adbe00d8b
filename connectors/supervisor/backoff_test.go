package supervisor

import (
	"testing"
	"time"
)

func TestDeletionBackoffBoundsDialsPerDay(t *testing.T) {
	start := time.Unix(1e9, 0)
	for shouldReconnect, maxDialCount := range map[bool]int{false: 30, true: 300} {
		backoff, dialCount := deletionBackoff{RetryAt: start}, 0
		for ; backoff.RetryAt.Sub(start) < 24*time.Hour && dialCount <= maxDialCount; dialCount++ {
			backoff = backoff.addFailure(backoff.RetryAt)
			if shouldReconnect {
				backoff = backoff.shortenForReconnect()
			}
		}
		if dialCount < 24 || dialCount > maxDialCount {
			t.Errorf("with reconnects %v: %d dials, expected 24 to %d", shouldReconnect, dialCount, maxDialCount)
		}
	}
}
