package queue

import (
	"cmp"
	"context"
	"time"

	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/services/queue/internal/job"
)

// maxEndedJobs limits the number of ended jobs that are retained. The history of their attempts is retained separately.
const maxEndedJobs = 20_000

// runJobExpiryLoop periodically deletes the expired jobs, until ctx is done.
func (q *queue) runJobExpiryLoop(ctx context.Context) {
	ticker := time.NewTicker(max(time.Second, min(time.Minute, cmp.Or(q.HistoryRetention/4, time.Minute))))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			if err := q.deleteJobs(ctx, q.listExpiredJobs(ctx, now)); err != nil && ctx.Err() == nil {
				q.conn.Log.Warn("failed to delete an expired job; retrying at the next tick", "error", err)
			}
		}
	}
}

// listExpiredJobs returns the ended jobs that exceed HistoryRetention or maxEndedJobs. It excludes a job that still has
// an attempt on a plate; any other ended job is immutable.
func (q *queue) listExpiredJobs(ctx context.Context, now time.Time) (expiredJobs []*jobState) {
	defer q.lock(ctx)()
	for _, jobEntry := range q.endedJobs {
		if len(q.endedJobs)-len(expiredJobs) <= maxEndedJobs &&
			(q.HistoryRetention == 0 || now.Sub(jobEntry.ChangedAt) < q.HistoryRetention) {
			break
		}
		if len(jobEntry.attemptPrinters) == 0 {
			expiredJobs = append(expiredJobs, jobEntry)
		}
	}
	return expiredJobs
}

// deleteJobs blanks the keys of jobs, for reuse by new jobs. A key deletion would leave a permanent tombstone in the
// store, and after a purge a crash could restore an older value, such as the job in its waiting state.
func (q *queue) deleteJobs(ctx context.Context, jobs []*jobState) error {
	for _, jobEntry := range jobs {
		if err := cmp.Or(ctx.Err(), q.deleteJob(ctx, jobEntry)); err != nil {
			return err
		}
	}
	return nil
}

func (q *queue) deleteJob(ctx context.Context, jobEntry *jobState) error {
	defer q.lock(ctx)()
	ctx, cancel := newWriteContext(ctx)
	defer cancel()
	if err := q.stores.jobs.Put(ctx, jobEntry.key, job.Job{}); err != nil {
		return err
	}
	q.removeFromJobList(jobEntry)
	delete(q.jobs, jobEntry.ID)
	q.blankKeys = append(q.blankKeys, jobEntry.key)
	return nil
}

// newJobState allocates a jobState with a store key. A failed write may have used the key, so it is not returned to
// blankKeys.
func (q *queue) newJobState() *jobState {
	jobEntry := &jobState{key: wire.NewID(), attemptPrinters: map[*printerState]bool{}}
	if lastIndex := len(q.blankKeys) - 1; lastIndex >= 0 {
		jobEntry.key = q.blankKeys[lastIndex]
		q.blankKeys = q.blankKeys[:lastIndex]
	}
	return jobEntry
}
