package broker_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/internal/storage/auditlog"
	"github.com/printherd/printherd/services/broker"
)

func TestCallFloodIsRejectedWithoutDelayingPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, bustest.Options{})
		var rejectedCount atomic.Int32
		var callerGroup sync.WaitGroup
		for range 150 {
			callerGroup.Go(func() {
				if _, err := f.Operator.TryCall("slow", nil); errcode.CodeOf(err) == errcode.RateLimited {
					rejectedCount.Add(1)
				}
			})
		}
		synctest.Wait()
		if rejectedCount.Load() != 150-128 {
			t.Errorf(
				"expected the calls beyond 128 to be rejected immediately, actual %d rejected",
				rejectedCount.Load(),
			)
		}
		startTime := time.Now()
		f.Operator.MustRun[testInput]("halt", args{"printer": "bay-1"})
		f.Operator.MustRun[testInput](
			"approve",
			newApproveArgs(f.Agent.ExpectApprovalRequest("halt", args{"printer": "bay-1"})),
		)
		if elapsed := time.Since(startTime); elapsed > 0 {
			t.Errorf("expected no delay of the pauses, actual %s", elapsed)
		}
		close(f.unblockSlowCalls)
		callerGroup.Wait()
	})
}

func TestCallFloodIsAggregatedInLogWithoutDroppingOtherCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, bustest.Options{})
		for i := range 700 {
			f.Agent.ExpectError(errcode.NotFound, fmt.Sprint("guess_", i), nil)
		}
		f.Agent.ExpectError(
			errcode.Forbidden,
			"approve",
			newApproveArgs(f.Agent.ExpectApprovalRequest("heat", args{"printer": "bay-1"})),
		)
		f.Broker.Stop()
		log, _ := os.ReadFile(broker.LogPath(f.DataDir))
		loggedCount := strings.Count(string(log), `"operation":"guess_`)
		suppressedCount := 0
		for segment := range strings.SplitSeq(string(log), `"summary":"`) {
			var count int
			_, _ = fmt.Sscanf(segment, "%d more such calls", &count)
			suppressedCount += count
		}
		if loggedCount < 600 || suppressedCount == 0 || loggedCount+suppressedCount != 700 ||
			!strings.Contains(string(log), "may not approve its own") {
			t.Errorf(
				"of 700 calls %d are listed and %d counted; the log ends %s",
				loggedCount,
				suppressedCount,
				log[len(log)-900:],
			)
		}
	})
}

func TestDeclinedRequestsCountTowardRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, bustest.Options{})
		for range 1000 {
			f.Agent.MustCall[operation.Outcome]("approve", args{
				"request_id": f.Agent.ExpectApprovalRequest("heat", args{"printer": "bay-1"}).RequestID,
				"approve":    false,
			})
		}
		f.Agent.ExpectError(errcode.RateLimited, "heat", args{"printer": "bay-1"})
		f.Agent.ExpectApprovalRequest("halt", args{"printer": "bay-1"})
		time.Sleep(time.Second)
		f.Agent.ExpectApprovalRequest("heat", args{"printer": "bay-1"})
	})
}

// TestLowVolumeLogIsRotatedAndPruned sets the archives' modification times explicitly, because the file system uses the
// real clock.
func TestLowVolumeLogIsRotatedAndPruned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const retention = 4 * time.Minute
		f := newFixture(t, bustest.Options{LogRetention: retention})
		path := broker.LogPath(f.DataDir)
		hasModTime := map[string]bool{}
		for range 12 {
			f.Operator.MustRun[testInput]("heat", args{"printer": "bay-1"})
			writtenAt := time.Now()
			time.Sleep(retention/4 + 2*operation.HeartbeatInterval)
			archives, _ := auditlog.ListArchives(path)
			for _, archive := range archives {
				if !hasModTime[archive] {
					hasModTime[archive] = os.Chtimes(archive, writtenAt, writtenAt) == nil
				}
			}
		}
		if lineCount, head, err := auditlog.Verify(path); err != nil || head.Seq != 12 || lineCount != 3 {
			t.Errorf(
				"%d of %d lines are kept, expected the 3 that are under %s old: %v",
				lineCount,
				head.Seq,
				retention,
				err,
			)
		}
	})
}
