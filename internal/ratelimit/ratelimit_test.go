package ratelimit

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestConcurrencyLimiterIsolatesCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slotCount := max(1, runtime.GOMAXPROCS(0)/2)
		limiter := NewConcurrencyLimiter(3*slotCount, time.Second)
		unblock := make(chan struct{})
		var startedCount atomic.Int64
		var taskGroup sync.WaitGroup
		for range 3 * slotCount {
			taskGroup.Go(func() {
				release, err := limiter.Acquire(t.Context(), "busy")
				if err != nil {
					t.Error(err)
					return
				}
				startedCount.Add(1)
				<-unblock
				release()
			})
		}
		for iteration := 1; iteration <= 3; iteration++ {
			synctest.Wait()
			if int(startedCount.Load()) != iteration*slotCount {
				t.Errorf(
					"actual %d tasks started in round %d, expected %d",
					startedCount.Load(),
					iteration,
					iteration*slotCount,
				)
			}
			if _, err := limiter.Acquire(t.Context(), "busy"); !errors.Is(err, ErrLimitExceeded) {
				t.Errorf("expected ErrLimitExceeded, actual %v", err)
			}
			startedAt := time.Now()
			release, err := limiter.Acquire(t.Context(), "other")
			if err != nil || time.Since(startedAt) > 0 {
				t.Fatalf("expected no delay for another caller, actual %s and error %v", time.Since(startedAt), err)
			}
			release()
			time.Sleep(time.Second)
		}
		close(unblock)
		taskGroup.Wait()
		if _, err := limiter.Acquire(t.Context(), "busy"); err != nil {
			t.Errorf("expected success after all tasks finished, actual %v", err)
		}
	})
}

func TestCanceledAcquireFreesQueueCapacity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slotCount := max(1, runtime.GOMAXPROCS(0)/2)
		limiter := NewConcurrencyLimiter(slotCount+1, time.Hour)
		for range slotCount {
			if _, err := limiter.Acquire(t.Context(), "a"); err != nil {
				t.Fatal(err)
			}
		}
		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			if _, err := limiter.Acquire(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("actual %v, expected context.DeadlineExceeded", err)
			}
			cancel()
		}
	})
}

func TestThrottleDelaysBurstByAtMostOneSecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := NewKeyedLimiter[string](10, 5)
		startedAt := time.Now()
		var requestGroup sync.WaitGroup
		var delayedCount atomic.Int64
		for range 100 {
			requestGroup.Go(func() {
				limiter.Throttle(t.Context(), "busy")
				if time.Since(startedAt) > 0 {
					delayedCount.Add(1)
				}
			})
		}
		synctest.Wait()
		if limiter.Allow("busy") || !limiter.Allow("other") {
			t.Error("expected a separate rate limit for each key")
		}
		requestGroup.Wait()
		if delayedCount.Load() != 10 || time.Since(startedAt) != time.Second {
			t.Errorf(
				"expected 10 requests delayed for up to 1s, actual %d for up to %s",
				delayedCount.Load(),
				time.Since(startedAt),
			)
		}
	})
}

func TestCooldownAppliesOnlyAfterRejection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slotCount := max(1, runtime.GOMAXPROCS(0)/2)
		limiter := NewConcurrencyLimiter(slotCount, time.Second)
		measureAcquireDelay := func(shouldExceedLimit bool) time.Duration {
			var releases []func()
			for range slotCount {
				release, _ := limiter.Acquire(t.Context(), "a")
				releases = append(releases, release)
			}
			if shouldExceedLimit {
				_, _ = limiter.Acquire(t.Context(), "a")
			}
			time.Sleep(10 * time.Millisecond)
			for _, release := range releases {
				release()
			}
			startedAt := time.Now()
			release, _ := limiter.Acquire(t.Context(), "a")
			defer time.Sleep(overloadWindow)
			defer release()
			return time.Since(startedAt)
		}
		if delayBefore, delayDuring, delayAfter := measureAcquireDelay(
			false,
		), measureAcquireDelay(
			true,
		), measureAcquireDelay(
			false,
		); delayBefore != 0 || delayDuring != 40*time.Millisecond ||
			delayAfter != 0 {
			t.Errorf(
				"expected delays of 0s, 40ms and 0s before, during and after the overload, actual %v, %v and %v",
				delayBefore,
				delayDuring,
				delayAfter,
			)
		}
	})
}
