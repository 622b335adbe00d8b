package queue

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/printherd/printherd/bus/telemetry"
)

func TestReadWaitsForDispatcherToApplyPrinterChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &queue{dispatchSignal: make(chan struct{}, 1)}
		q.enqueuePrinterChange(&telemetry.Change{ID: "a", StatusChanged: true, IsRemoved: true})
		var hasRead atomic.Bool
		go func() {
			defer q.lockForRead(t.Context())()
			hasRead.Store(true)
		}()
		synctest.Wait()
		if hasRead.Load() || len(q.inbox.changes) != 1 {
			t.Fatalf("expected a blocked read and 1 pending change, actual %d changes", len(q.inbox.changes))
		}
		q.lock(t.Context())()
		synctest.Wait()
		if !hasRead.Load() {
			t.Error("expected the read to proceed after the change was applied")
		}
	})
}
