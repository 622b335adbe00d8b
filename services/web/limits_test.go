package web_test

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
)

func TestUploadsOverCallerLimitAreRejectedUnread(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	var uploadGroup sync.WaitGroup
	var rejectedCount atomic.Int32
	for range 40 {
		stalledBody, bodyWriter := io.Pipe()
		context.AfterFunc(ctx, func() { bodyWriter.Close() })
		uploadGroup.Go(func() {
			if _, err := f.newAPIClient("agent").
				Upload(ctx, "part.stl", stalledBody, 1<<20); errcode.CodeOf(
				err,
			) == errcode.RateLimited {
				rejectedCount.Add(1)
			}
		})
	}
	bustest.WaitUntil(
		t,
		"uploads over the limit of 32 are rejected",
		func() bool { return rejectedCount.Load() == 40-32 },
	)
	if _, err := f.newAPIClient("agent").FetchCatalog(t.Context()); err != nil {
		t.Errorf("expected a read to succeed during the caller's uploads: %v", err)
	}
	cancel()
	uploadGroup.Wait()
}
