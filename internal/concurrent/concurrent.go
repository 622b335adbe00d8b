package concurrent

import (
	"context"
	"time"
)

// RunPeriodically calls task after each interval until ctx is done. A call that exceeds interval delays the next one,
// and missed ticks are dropped.
func RunPeriodically(ctx context.Context, interval time.Duration, task func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-ticker.C:
			task()
		}
	}
}

// SignalNonBlocking sends on signal, a channel of capacity one, unless a signal is already pending.
func SignalNonBlocking(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
