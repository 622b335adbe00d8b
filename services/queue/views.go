package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/services/queue/internal/job"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

func (s *jobState) computeState() queueapi.JobState {
	isRunning, isClaimed := false, false
	for p := range s.attemptPrinters {
		_, found := p.record.FindAttempt(func(a plate.Attempt) bool { return a.JobID == s.ID && !a.HasEnded() })
		isRunning = isRunning || (found && p.isPresent)
		isClaimed = isClaimed || (p.record.Next != nil && p.record.Next.JobID == s.ID && p.record.Next.IsClaimed)
	}
	switch {
	case s.IsCancelled:
		return queueapi.JobCancelled
	case s.GoodPartCount >= s.CopyCount:
		return queueapi.JobDone
	case isRunning:
		return queueapi.JobPrinting
	case s.countUnstartedParts() == 0 && !isClaimed && s.countAbsentPlates() == 0:
		return queueapi.JobPrinted
	case s.getHoldReason() != "":
		return queueapi.JobHeld
	default:
		return queueapi.JobWaiting
	}
}

func (q *queue) buildJobView(jobEntry *jobState) queueapi.Job {
	view := queueapi.Job{
		JobID:                jobEntry.ID,
		Name:                 jobEntry.Name,
		Order:                jobEntry.Order,
		State:                jobEntry.computeState(),
		FileID:               jobEntry.FileID,
		PlateNumber:          jobEntry.PlateNumber(),
		CopyCount:            jobEntry.CopyCount,
		GoodPartCount:        jobEntry.GoodPartCount,
		InProgressPartCount:  jobEntry.reservedPartCount,
		PartsPerPlate:        jobEntry.PartsPerPlate,
		Priority:             jobEntry.Priority,
		Due:                  jobEntry.Due,
		Printers:             jobEntry.Printers,
		Filament:             jobEntry.DescribeFilaments(),
		SubmittedBy:          jobEntry.SubmittedBy,
		SubmittedAt:          jobEntry.SubmittedAt,
		Pauses:               jobEntry.ListPauses(),
		AllowUnstaffedPauses: jobEntry.AllowUnstaffedPauses,
	}
	if jobEntry.countUnstartedParts() > 0 {
		view.Warning = strings.TrimSpace(
			q.formatOverdueWarning(jobEntry.Job) + q.formatUnschedulablePauseWarning(jobEntry.Job),
		)
	}
	view.WaitingReason = describeWaitReason(q.findWaitReason(jobEntry))
	if jobEntry.Authorization != nil {
		view.ReleasedBy = jobEntry.Authorization.AuthorizedBy
	}
	return view
}

func (q *queue) buildJobDetail(jobEntry *jobState) queueapi.JobDetail {
	detail := queueapi.JobDetail{Job: q.buildJobView(jobEntry), Attempts: slices.Clone(jobEntry.RecentAttempts)}
	for _, p := range slices.SortedFunc(maps.Keys(jobEntry.attemptPrinters), compareRank) {
		for _, a := range p.record.ListAttempts() {
			// A file that is only staged may never be started, and is not reported as an attempt.
			if a.JobID == jobEntry.ID && a.IsClaimed &&
				(a.Number == 0 || a.Number > jobEntry.LastCountedNumbers[a.CounterID()]) {
				_, isOnPlate := p.record.FindAttemptByID(a.ID)
				a.IsPrinterAbsent = isOnPlate && !p.isPresent
				detail.Attempts = append(detail.Attempts, a.Attempt)
			}
		}
	}
	return detail
}

func (q *queue) getJob(ctx context.Context, _ access.Caller, in queueapi.JobRef) (queueapi.JobDetail, error) {
	defer q.lockForRead(ctx)()
	jobEntry, err := q.findJob(in.JobID)
	if err != nil {
		return queueapi.JobDetail{}, err
	}
	return q.buildJobDetail(jobEntry), nil
}

type waitInput struct {
	queueapi.JobRef
	WaitS float64 `json:"wait_s" min:"0" max:"900" default:"50"`
}

func (q *queue) waitForJob(ctx context.Context, _ access.Caller, in waitInput) (queueapi.JobDetail, error) {
	timeout := time.After(time.Duration(in.WaitS * float64(time.Second)))
	for {
		unlock := q.lockForRead(ctx)
		jobEntry, err := q.findJob(in.JobID)
		if err != nil {
			unlock()
			return queueapi.JobDetail{}, err
		}
		if jobEntry.changed == nil {
			jobEntry.changed = make(chan struct{})
		}
		detail, changed := q.buildJobDetail(jobEntry), jobEntry.changed
		unlock()
		if detail.State != queueapi.JobWaiting && detail.State != queueapi.JobPrinting {
			return detail, nil
		}
		bus.ReportProgress(ctx, float64(detail.GoodPartCount)/float64(detail.CopyCount), string(detail.State))
		select {
		case <-changed:
		case <-timeout:
			return detail, nil
		case <-ctx.Done():
			return detail, nil
		}
	}
}

func (q *queue) listJobs(ctx context.Context, _ access.Caller, in queueapi.JobListInput) (queueapi.JobList, error) {
	defer q.lockForRead(ctx)()
	matchingJobs := slices.Clone(q.openJobs)
	if in.State == "all" || in.State == string(queueapi.JobDone) || in.State == string(queueapi.JobCancelled) {
		matchingJobs = append(matchingJobs, q.endedJobs...)
		slices.Reverse(matchingJobs[len(q.openJobs):])
	}
	matchingJobs = slices.DeleteFunc(matchingJobs, func(jobEntry *jobState) bool {
		return (in.Order != "" && jobEntry.Order != in.Order) ||
			(in.State != "open" && in.State != "all" && in.State != string(jobEntry.computeState()))
	})
	jobList := queueapi.JobList{TotalCount: len(matchingJobs)}
	page, _ := operation.Paginate(matchingJobs, in.Offset, in.Limit)
	for _, jobEntry := range page {
		jobList.Jobs = append(jobList.Jobs, q.buildJobView(jobEntry))
	}
	return jobList, nil
}

// getPlateStatus returns the queue status of p, and the typed form of its IdleReason.
func (q *queue) getPlateStatus(p *printerState) (queueapi.PrinterQueueStatus, queueapi.IdleReason) {
	status := queueapi.PrinterQueueStatus{
		PrinterID:          p.ID,
		PlateState:         p.record.Plate,
		PrintID:            p.record.PrintID,
		HasHazard:          p.record.Hazard != "",
		OutOfServiceReason: p.record.OutOfServiceReason,
		PrintHours:         p.record.PrintHours,
		MaintenanceDue:     q.listDueMaintenance(p),
	}
	// Prefer an unconfirmed start, and then the attempt whose parts plate_clear will count.
	for _, matches := range []func(plate.Attempt) bool{
		plate.Attempt.IsUnconfirmed,
		func(a plate.Attempt) bool { return !a.HasEnded() },
		plate.Attempt.HasJob,
		plate.Attempt.HasEnded,
	} {
		if a, found := p.record.FindAttempt(matches); found {
			status.CurrentAttempt = &a.Attempt
			break
		}
	}
	if next := p.record.Next; next != nil {
		status.NextAttempt = &next.Attempt
	}
	if p.State.IsBusy() {
		return status, queueapi.IdleReason{}
	}
	reason := q.findIdleReason(p)
	status.IdleReason = p.ID + " " + queueapi.DescribeIdleReason(reason)
	return status, reason
}

func (q *queue) getStatus(
	ctx context.Context,
	_ access.Caller,
	in queueapi.QueueStatusInput,
) (queueapi.QueueStatus, error) {
	state, err := q.getState(ctx, in.Printers)
	return state.QueueStatus, err
}

// getState returns the queue state of the printers that names lists by id or group, or of all printers if names is
// empty.
func (q *queue) getState(ctx context.Context, names []string) (queueapi.QueueState, error) {
	defer q.lockForRead(ctx)()
	printerIDs, err := q.resolvePrinters(names)
	if err != nil {
		return queueapi.QueueState{}, err
	}
	state := queueapi.QueueState{WaitingJobCount: q.countWaitingJobs(), IdleReasons: map[string]queueapi.IdleReason{}}
	for _, p := range q.rankedPrinters {
		if _, isListed := slices.BinarySearch(printerIDs, p.ID); !isListed && len(printerIDs) > 0 {
			continue
		}
		status, reason := q.getPlateStatus(p)
		state.Printers = append(state.Printers, status)
		if reason.Code != "" {
			state.IdleReasons[p.ID] = reason
		}
	}
	slices.SortFunc(
		state.Printers,
		func(a, b queueapi.PrinterQueueStatus) int { return strings.Compare(a.PrinterID, b.PrinterID) },
	)
	return state, nil
}

func (q *queue) listPlateAttempts(ctx context.Context, printerID string) (attempts []queueapi.Attempt, _ error) {
	defer q.lockForRead(ctx)()
	p, err := q.findPrinter(printerID)
	if err != nil {
		return nil, err
	}
	for _, a := range p.record.OnPlate {
		attempts = append(attempts, a.Attempt)
	}
	return attempts, nil
}

func (q *queue) countWaitingJobs() (count int) {
	for _, jobEntry := range q.openJobs {
		if jobEntry.countUnstartedParts() > 0 {
			count++
		}
	}
	return count
}

func (q *queue) listJobsUsingFile(ctx context.Context, fileID string) (ids []string, _ error) {
	defer q.lockForRead(ctx)()
	for _, jobEntry := range q.openJobs {
		if jobEntry.FileID == fileID ||
			slices.ContainsFunc(jobEntry.Variants, func(v job.Variant) bool { return v.File.ID == fileID }) {
			ids = append(ids, jobEntry.ID)
		}
	}
	return ids, nil
}

func (s *jobState) countUnstartedPlates() int {
	return (s.countUnstartedParts() + s.PartsPerPlate - 1) / s.PartsPerPlate
}

func (q *queue) listFilamentRequirements(
	ctx context.Context,
	_ wire.None,
) (requirements []queueapi.FilamentRequirement, _ error) {
	defer q.lockForRead(ctx)()
	indexesByFilament := map[[2]string]int{}
	for _, jobEntry := range q.openJobs {
		if jobEntry.countUnstartedParts() == 0 || len(jobEntry.Variants) == 0 {
			continue
		}
		for _, usage := range jobEntry.ListFilamentUsages(&jobEntry.Variants[0]) {
			usage.Material = cmp.Or(usage.Material, queueapi.AnyMaterial)
			key := [2]string{usage.Material, usage.Color}
			if _, exists := indexesByFilament[key]; !exists {
				indexesByFilament[key] = len(requirements)
				requirements = append(requirements, queueapi.FilamentRequirement{
					Material: usage.Material,
					Color:    usage.Color,
				})
			}
			requirements[indexesByFilament[key]].RequiredG += usage.Grams * float64(jobEntry.countUnstartedPlates())
			requirements[indexesByFilament[key]].JobCount++
		}
	}
	return requirements, nil
}
