package supervisor

import (
	"time"

	"github.com/printherd/printherd/internal/retry"
)

const (
	firstDeletionDelay = time.Minute
	maxDeletionDelay   = time.Hour
	// reconnectDeletionDelay caps the deletion backoff after a reconnection, since the printer may have restarted.
	reconnectDeletionDelay = 5 * time.Minute
)

// deletionBackoff delays all of a printer's deletions after one has failed. An unresponsive file service keeps each
// connection open, and a printer that exhausts its connections needs a power cycle.
type deletionBackoff struct {
	FailureCount int       `json:"failures"`
	FailedAt     time.Time `json:"failed_at"`
	RetryAt      time.Time `json:"retry_at"`
}

// addFailure returns the backoff after another failure at now. The delay doubles, from firstDeletionDelay up to
// maxDeletionDelay.
func (b deletionBackoff) addFailure(now time.Time) deletionBackoff {
	delay := retry.ComputeDelay(firstDeletionDelay, maxDeletionDelay, b.FailureCount+1)
	return deletionBackoff{FailureCount: b.FailureCount + 1, FailedAt: now, RetryAt: now.Add(delay)}
}

// shortenForReconnect returns b shortened after a reconnection. After a single failure the deletion is retried
// immediately, since the lost connection probably caused the failure.
func (b deletionBackoff) shortenForReconnect() deletionBackoff {
	latestRetryAt := b.FailedAt.Add(reconnectDeletionDelay)
	if b.FailureCount == 1 {
		b.RetryAt = b.FailedAt
	} else if b.RetryAt.After(latestRetryAt) {
		b.RetryAt = latestRetryAt
	}
	return b
}
