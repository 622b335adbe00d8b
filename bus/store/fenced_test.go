package store_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/store"
)

const counterBucket store.Bucket[int] = watchapi.WatchBucket

// writer holds a lease without a claim, so a test can replace a live writer, as a new leader replaces an unreachable
// leader.
type writer struct {
	candidate
	*store.FencedStore[int]
}

func openWriter(t *testing.T, farm *bustest.Farm, options store.FenceOptions, fault storeFault) writer {
	t.Helper()
	c := startCandidate(farm, store.RunLeased, fault)
	store, err := counterBucket.OpenFenced(t.Context(), <-c.elected, options)
	requireNoError(t, err)
	return writer{c, store}
}

func requireNoError(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func (w writer) expectValues(t *testing.T, expected map[string]int) {
	t.Helper()
	if actual, err := w.LoadAll(t.Context()); err != nil || !maps.Equal(actual, expected) {
		t.Errorf("expected %v, actual %v and error %v", expected, actual, err)
	}
}

func (w writer) expectFencedOut(t *testing.T) {
	t.Helper()
	for _, err := range []error{w.Put(t.Context(), "late", 9), w.Delete(t.Context(), "a")} {
		if errcode.CodeOf(err) != errcode.Conflict {
			t.Fatalf("expected a conflict for the replaced writer, actual %v", err)
		}
	}
	if err := <-w.result; !errors.Is(err, store.ErrStale) {
		t.Errorf("expected the lease to end with ErrStale, actual %v", err)
	}
}

func runInBothModes(t *testing.T, test func(*testing.T, *bustest.Farm, store.FenceOptions)) {
	for _, isWriteBehind := range []bool{false, true} {
		t.Run(fmt.Sprint("WriteBehind=", isWriteBehind), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(t, bustest.Start(t, bustest.Options{}), store.FenceOptions{WriteBehind: isWriteBehind})
			})
		})
	}
}

func TestFencedStoreRejectsReplacedWriter(t *testing.T) {
	runInBothModes(t, func(t *testing.T, farm *bustest.Farm, options store.FenceOptions) {
		ctx := t.Context()
		replacedWriter := openWriter(t, farm, options, faultNone)
		requireNoError(
			t,
			replacedWriter.Put(ctx, "deleted", 1),
			replacedWriter.Delete(ctx, "deleted"),
			replacedWriter.Put(ctx, "a", 1),
		)
		currentWriter := openWriter(t, farm, options, faultNone)
		currentWriter.expectValues(t, map[string]int{"a": 1})
		replacedWriter.expectFencedOut(t)
		requireNoError(t, currentWriter.Put(ctx, "b", 2))
		currentWriter.expectValues(t, map[string]int{"a": 1, "b": 2})
	})
}

func TestFencedStoreOpensOnFullDisk(t *testing.T) {
	runInBothModes(t, func(t *testing.T, farm *bustest.Farm, options store.FenceOptions) {
		ctx := t.Context()
		openWriter(t, farm, options, faultDiskFull).expectValues(t, map[string]int{})
		replacedWriter := openWriter(t, farm, options, faultNone)
		requireNoError(t, replacedWriter.Put(ctx, "a", 1))
		currentWriter := openWriter(t, farm, options, faultDiskFull)
		currentWriter.expectValues(t, map[string]int{"a": 1})
		if err := currentWriter.Put(ctx, "b", 1); !errors.Is(err, store.ErrDiskFull) {
			t.Errorf("expected a full disk, actual %v", err)
		}
		currentWriter.store.setFault(faultNone)
		requireNoError(t, currentWriter.Put(ctx, "b", 2))
		replacedWriter.expectFencedOut(t)
		currentWriter.expectValues(t, map[string]int{"a": 1, "b": 2})
	})
}

func TestFencedWriteWithUnknownOutcomeEndsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := openWriter(t, bustest.Start(t, bustest.Options{}), store.FenceOptions{}, faultNone)
		w.store.setFault(faultLostResponse)
		if err := w.Put(t.Context(), "a", 1); errcode.CodeOf(err) != errcode.Timeout {
			t.Errorf("expected a timeout, actual %v", err)
		}
		if err := <-w.result; !errors.Is(err, store.ErrStale) {
			t.Errorf("expected the lease to end with ErrStale, actual %v", err)
		}
	})
}

func TestFencedWriteWithLostResponseIsStoredOnce(t *testing.T) {
	runInBothModes(t, func(t *testing.T, farm *bustest.Farm, options store.FenceOptions) {
		ctx := t.Context()
		w := openWriter(t, farm, options, faultNone)
		w.store.setFault(faultLostResponse)
		time.AfterFunc(2*time.Second, func() { w.store.setFault(faultNone) })
		requireNoError(t, w.Put(ctx, "a", 1), w.Put(ctx, "b", 2))
		stream, err := w.conn.JS.Stream(ctx, counterBucket.Stream())
		requireNoError(t, err)
		if actual := stream.CachedInfo().State.LastSeq; actual != 3 {
			t.Errorf("expected the fence and 2 writes, actual %d messages", actual)
		}
	})
}

func TestWriteBehindStoreRecoversFromFailedWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		farm := bustest.Start(t, bustest.Options{})
		options := store.FenceOptions{WriteBehind: true}
		w := openWriter(t, farm, options, faultNone)
		for i, fault := range []storeFault{faultLostResponse, faultUnavailable, faultDiskFull} {
			w.store.setFault(fault)
			ctx, cancel := context.WithTimeout(t.Context(), 250*time.Millisecond)
			startedAt := time.Now()
			err := w.Put(ctx, "a", -1)
			cancel()
			if errcode.CodeOf(err) != errcode.Storage || time.Since(startedAt) > 250*time.Millisecond {
				t.Errorf(
					"fault %d: expected a storage error within the timeout, actual %v after %v",
					fault,
					err,
					time.Since(startedAt),
				)
			}
			w.store.setFault(faultNone)
			requireNoError(t, w.Put(t.Context(), "a", i))
			w.expectValues(t, map[string]int{"a": i})
		}
		synctest.Wait()
		if len(w.result) > 0 {
			t.Fatalf("the lease ended: %v", <-w.result)
		}
		openWriter(t, farm, options, faultNone)
		w.expectFencedOut(t)
	})
}

func TestWriteBehindStoreContinuesAfterUnconfirmedWriteExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := store.FenceOptions{WriteBehind: true, TTL: time.Minute}
		w := openWriter(t, bustest.Start(t, bustest.Options{}), options, faultNone)
		w.store.setFault(faultLostResponse)
		ctx, cancel := context.WithTimeout(t.Context(), 250*time.Millisecond)
		defer cancel()
		if err := w.Put(ctx, "a", 1); err == nil {
			t.Fatal("expected the write to time out")
		}
		w.store.setFault(faultNone)
		time.Sleep(2 * options.TTL)
		requireNoError(t, w.Put(t.Context(), "b", 2))
		w.expectValues(t, map[string]int{"b": 2})
	})
}

func TestUnfencedLoadRejectsIncompleteRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		farm := bustest.Start(t, bustest.Options{})
		previousWriter := openWriter(t, farm, store.FenceOptions{}, faultNone)
		requireNoError(t, previousWriter.Put(t.Context(), "a", 1), previousWriter.Put(t.Context(), "b", 2))
		currentWriter := openWriter(t, farm, store.FenceOptions{}, faultDiskFull)
		// Without its last message, the stream reads like a lagging replica.
		stream, err := currentWriter.conn.JS.Stream(t.Context(), counterBucket.Stream())
		requireNoError(t, err)
		requireNoError(t, stream.Purge(t.Context(), jetstream.WithPurgeSubject("$KV."+string(counterBucket)+".b")))
		if values, err := currentWriter.LoadAll(t.Context()); !errors.Is(err, store.ErrStale) {
			t.Errorf("expected ErrStale, actual %v and error %v", values, err)
		}
	})
}

func TestMirrorRetainsFailedWriteOnlyWithWriteBehind(t *testing.T) {
	runInBothModes(t, func(t *testing.T, farm *bustest.Farm, options store.FenceOptions) {
		ctx := t.Context()
		requireNoError(t, openWriter(t, farm, options, faultNone).Put(ctx, "a", 1))
		c := startCandidate(farm, store.RunAsLeader, faultNone)
		mirror, err := counterBucket.OpenMirror(ctx, <-c.elected, options)
		requireNoError(t, err)
		requireNoError(t, mirror.Put(ctx, "b", 2))
		c.store.setFault(faultDiskFull)
		err = mirror.Put(ctx, "c", 3)
		if _, found := mirror.Get("c"); !errors.Is(err, store.ErrDiskFull) || found != options.WriteBehind {
			t.Errorf("after the error %v, found is %v", err, found)
		}
		mirror.Evict(func(value int) bool { return value == 3 })
		if actual, expected := mirror.Snapshot(), (map[string]int{"a": 1, "b": 2}); !maps.Equal(actual, expected) {
			t.Errorf("expected %v, actual %v", expected, actual)
		}
	})
}
