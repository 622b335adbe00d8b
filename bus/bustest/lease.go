package bustest

import (
	"context"
	"testing"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/store"
)

// AcquireLease makes conn the leader of its service until conn closes, and returns the lease, for a test that opens a
// service's stores itself. The test fails if the leadership is refused or lost.
func AcquireLease(t testing.TB, conn *bus.Conn) *store.Lease {
	t.Helper()
	acquired := make(chan *store.Lease, 1)
	conn.Go(func(ctx context.Context) {
		defer close(acquired)
		err := store.RunAsLeader(ctx, conn, func(ctx context.Context, lease *store.Lease) error {
			acquired <- lease
			<-ctx.Done()
			return nil
		})
		if err != nil {
			t.Errorf("the lease of %s ended: %v", conn.User, err)
		}
	})
	lease := <-acquired
	if lease == nil {
		t.FailNow()
	}
	return lease
}
