package queue

import (
	"context"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/workhours"
	"github.com/printherd/printherd/services/queue/internal/job"
	"github.com/printherd/printherd/services/queue/internal/match"
	"github.com/printherd/printherd/services/queue/internal/schedule"
)

// pauseRefreshInterval is how often the queue requests from the library the pause data that stored jobs lack.
const pauseRefreshInterval = 2 * time.Second

// isAwaitingPauseData reports whether jobEntry cannot start because its pauses are unknown.
func (q *queue) isAwaitingPauseData(jobEntry *jobState) bool {
	return jobEntry.lacksPauseData && len(q.StaffedHours) > 0 && !jobEntry.AllowUnstaffedPauses
}

// arePausesStaffed reports whether the pauses of jobEntry allow it to start on p after delay, which can be negative. A
// variant of the job must be compatible with p.
func (q *queue) arePausesStaffed(jobEntry *jobState, p *printerState, delay time.Duration) bool {
	if q.isAwaitingPauseData(jobEntry) {
		return false
	}
	pauses := jobEntry.FindCompatibility(&p.Target).Pauses
	if len(pauses) == 0 {
		return true
	}
	now := time.Now()
	return schedule.ArePausesStaffed(pauses, now.Add(delay).Unix(), q.getStaffedSpans(now))
}

// canKeepNext reports whether jobEntry, which is already selected for p, still passes the checks of findBlockReason,
// allowing schedule.StartDelaySeconds for the upload.
func (q *queue) canKeepNext(jobEntry *jobState, p *printerState) bool {
	reason := q.findBlockReason(jobEntry, p)
	if reason == match.PauseUnstaffed && p.record.Next.IsClaimed {
		return q.arePausesStaffed(jobEntry, p, -schedule.StartDelaySeconds*time.Second)
	}
	return reason == match.NotBlocked
}

// findPauseWait returns the details of match.PauseUnstaffed for v, which is a variant of jobEntry.
func (q *queue) findPauseWait(jobEntry *jobState, v *job.Variant) queueapi.PauseWait {
	if q.isAwaitingPauseData(jobEntry) {
		return queueapi.PauseWait{Code: queueapi.PausesUnknown}
	}
	now := time.Now()
	params := queueapi.PauseWaitParams{Pauses: v.Plate.Pauses}
	start := schedule.FindEarliestStart(jobEntry.ListPauseIntervals(v), now.Unix(), q.getStaffedSpans(now))
	if start == workhours.Unbounded {
		return queueapi.PauseWait{Code: queueapi.PausesUnschedulable, Params: params}
	}
	params.NextStartAt = time.Unix(start, 0).In(q.calendar.Location)
	return queueapi.PauseWait{Code: queueapi.PausesUnstaffed, Params: params}
}

// formatUnschedulablePauseWarning returns a sentence to append if no variant of j can ever start, and otherwise "".
func (q *queue) formatUnschedulablePauseWarning(j *job.Job) string {
	if len(j.ListPauses()) == 0 {
		return ""
	}
	now := time.Now()
	for i := range j.Variants {
		if schedule.FindEarliestStart(
			j.ListPauseIntervals(&j.Variants[i]),
			now.Unix(),
			q.getStaffedSpans(now),
		) != workhours.Unbounded {
			return ""
		}
	}
	reason := queueapi.PauseWait{
		Code:   queueapi.PausesUnschedulable,
		Params: queueapi.PauseWaitParams{Pauses: j.ListPauses()},
	}
	return " It cannot start: " + queueapi.DescribePauseWait(reason) + "."
}

// offerJobsWithPauses calls markPrintersDirty for each job whose start window has opened or closed since the last tick.
func (q *queue) offerJobsWithPauses(now time.Time) {
	if len(q.StaffedHours) == 0 {
		return
	}
	for _, jobEntry := range q.openJobs {
		var startableMask uint64
		for i := range jobEntry.Variants {
			pauses := jobEntry.ListPauseIntervals(&jobEntry.Variants[i])
			if len(pauses) > 0 && schedule.ArePausesStaffed(pauses, now.Unix(), q.getStaffedSpans(now)) {
				startableMask |= 1 << (i % 64)
			}
		}
		if startableMask != jobEntry.startableVariants {
			jobEntry.startableVariants = startableMask
			q.markPrintersDirty(jobEntry)
		}
	}
}

// startPauseRefresh starts refreshPauses if jobEntry lacks pause data and no refresh is running. The lock must be held.
func (q *queue) startPauseRefresh(jobEntry *jobState) {
	if jobEntry.lacksPauseData && jobEntry.IsOpen() && !q.isRefreshingPauses {
		q.isRefreshingPauses = q.conn.Go(q.refreshPauses)
	}
}

// refreshPauses adds pause data to the jobs that an earlier version stored or planned, until all have it.
func (q *queue) refreshPauses(ctx context.Context) {
	for {
		jobs := q.continuePauseRefresh(ctx)
		if len(jobs) == 0 {
			return
		}
		for _, storedJob := range jobs {
			if q.refreshJobPauses(ctx, storedJob) != nil && ctx.Err() != nil {
				return
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pauseRefreshInterval):
		}
	}
}

// continuePauseRefresh returns the open jobs without pause data, and resets isRefreshingPauses if there are none.
func (q *queue) continuePauseRefresh(ctx context.Context) (jobs []*job.Job) {
	defer q.lock(ctx)()
	for _, jobEntry := range q.openJobs {
		if jobEntry.lacksPauseData {
			jobs = append(jobs, jobEntry.Job)
		}
	}
	q.isRefreshingPauses = len(jobs) > 0
	return jobs
}

func (q *queue) refreshJobPauses(ctx context.Context, storedJob *job.Job) error {
	platesByFile := map[string][]printer.SlicedPlate{}
	for _, v := range storedJob.Variants {
		file, err := libraryapi.DescribeFile.Request(ctx, q.conn, v.File.ID)
		if err != nil && errcode.CodeOf(err) != errcode.NotFound {
			return err
		}
		platesByFile[v.File.ID] = file.Plates
	}
	_, err := q.updateJob(ctx, storedJob.ID, nil, func(j *job.Job) error {
		j.Variants = slices.Clone(j.Variants)
		for i := range j.Variants {
			v := &j.Variants[i]
			for _, plate := range platesByFile[v.File.ID] {
				if plate.Number == v.Plate.Number {
					v.Plate.Pauses = plate.Pauses
				}
			}
			v.HasPauseData = true
		}
		return nil
	})
	return err
}
