package forecast

import (
	"cmp"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/services/queue/internal/job"
	"github.com/printherd/printherd/services/queue/internal/match"
	"github.com/printherd/printherd/services/queue/internal/plate"
	"github.com/printherd/printherd/services/queue/internal/schedule"
)

// Result is the forecast for one Snapshot.
type Result struct {
	// Jobs corresponds to Snapshot.Jobs.
	Jobs []JobResult
	// ActiveRuns are the attempts that printers have claimed or started.
	ActiveRuns []queueapi.PlannedRun
	// Runs are the future plates by start time. Their indexes refer to Printers and PendingJobs.
	Runs        []schedule.Run
	Printers    []*Printer
	PendingJobs []*JobResult
}

// JobResult is the forecast for one job.
type JobResult struct {
	*Job
	// FinishAt is the end time of the job's last planned plate.
	FinishAt time.Time
	// UnplannedPlateCount counts the plates that have no run.
	UnplannedPlateCount int
	// Kind is the schedule.Job.Kind of a pending job.
	Kind int
	// isDueUnreachable is set if the unplanned plates would miss the due date even if they started now.
	isDueUnreachable bool
}

// IsLate reports whether the job misses its due date.
func (j *JobResult) IsLate() bool {
	return j.isDueUnreachable || (!j.Due.IsZero() && j.FinishAt.After(j.Due))
}

// DescribeRun returns the API representation of run, an element of Runs.
func (r *Result) DescribeRun(run schedule.Run) queueapi.PlannedRun {
	j := r.PendingJobs[run.JobIndex]
	printer := r.Printers[run.PrinterIndex]
	startAt := time.Unix(run.StartAt, 0).UTC()
	return queueapi.PlannedRun{
		PrinterID: printer.ID, JobID: j.ID, Name: j.Name, StartAt: startAt, EndAt: time.Unix(run.EndAt, 0).UTC(),
		IsLate: j.IsLate(), Pauses: j.FindCompatibility(&printer.Target).Variant.PlanPauses(startAt),
	}
}

// simulation is the working state of Compute.
type simulation struct {
	Snapshot
	result  Result
	farm    schedule.Farm
	matcher match.Matcher
	// attemptEndTimes maps a job ID to the end time of its last attempt that is already on a printer.
	attemptEndTimes map[string]time.Time
}

// Compute returns the forecast for snapshot. It assumes that plates are cleared promptly in staffed hours, and that no
// spool is changed or depleted.
func Compute(snapshot Snapshot) *Result {
	s := &simulation{Snapshot: snapshot, attemptEndTimes: map[string]time.Time{}}
	s.addPrinters()
	s.addJobs()
	s.classifyJobsAndPrinters()
	s.scheduleRuns()
	s.checkUnplannedJobs()
	s.markLateAttempts()
	return &s.result
}

func (s *simulation) addPrinters() {
	for i := range s.Printers {
		printer := &s.Printers[i]
		freeAt := s.addAttempts(printer)
		if printer.AcceptsJobs {
			s.result.Printers = append(s.result.Printers, printer)
			s.farm.Printers = append(s.farm.Printers, schedule.Printer{FreeAt: freeAt})
		}
	}
}

// addAttempts adds the printer's attempts to Result.ActiveRuns, and returns the earliest Unix time at which the printer
// can start another print.
func (s *simulation) addAttempts(printer *Printer) (freeAt int64) {
	attempts := printer.Record.OnPlate
	if next := printer.Record.Next; next != nil && next.IsClaimed {
		attempts = append(slices.Clone(attempts), *next)
	}
	if len(attempts) == 0 && printer.Record.Plate == queueapi.PlateClear {
		return s.Now.Unix()
	}
	endAt := s.Now
	for _, attempt := range attempts {
		if attempt.HasEnded() && attempt.State != queueapi.AttemptUploading && attempt.State != queueapi.AttemptStaged {
			s.recordAttemptEnd(attempt.JobID, attempt.EndedAt)
			continue
		}
		run := s.estimateRun(printer, attempt)
		s.result.ActiveRuns = append(s.result.ActiveRuns, run)
		s.recordAttemptEnd(attempt.JobID, run.EndAt)
		endAt = run.EndAt
	}
	return s.StaffedSpans.FindNext(endAt.Unix()).Start + schedule.TurnaroundSeconds
}

func (s *simulation) recordAttemptEnd(jobID string, endAt time.Time) {
	if endAt.After(s.attemptEndTimes[jobID]) {
		s.attemptEndTimes[jobID] = endAt.UTC()
	}
}

// estimateRun returns the estimated run of attempt on printer. It prefers the printer's reported remaining time to the
// slicer's estimate.
func (s *simulation) estimateRun(printer *Printer, attempt plate.Attempt) queueapi.PlannedRun {
	run := queueapi.PlannedRun{
		PrinterID: printer.ID,
		JobID:     attempt.JobID,
		Name:      attempt.Name,
		StartAt:   s.Now,
		IsRunning: true,
	}
	remainingSeconds := attempt.EstimatedSeconds
	if attempt.State == queueapi.AttemptPrinting {
		run.StartAt = attempt.StartedAt
		elapsedSeconds := s.Now.Sub(attempt.StartedAt).Seconds()
		remainingSeconds = cmp.Or(printer.Sample.RemainingS, max(0, attempt.EstimatedSeconds-elapsedSeconds))
	}
	run.EndAt = s.Now.Add(time.Duration(remainingSeconds) * time.Second)
	if j := s.AttemptJobs[attempt.JobID]; j != nil {
		index := slices.IndexFunc(j.Variants, func(v job.Variant) bool { return v.File.ID == attempt.FileID })
		if index >= 0 {
			run.Pauses = j.Variants[index].PlanPauses(run.StartAt)
		}
	}
	return run
}

func (s *simulation) addJobs() {
	s.result.Jobs = make([]JobResult, len(s.Jobs))
	s.result.PendingJobs = make([]*JobResult, 0, len(s.Jobs))
	for i := range s.Jobs {
		j := &s.Jobs[i]
		s.result.Jobs[i] = JobResult{
			Job: j, FinishAt: s.attemptEndTimes[j.ID], UnplannedPlateCount: j.UnstartedPlateCount + j.AbsentPlateCount,
		}
		if j.IsPending {
			s.result.PendingJobs = append(s.result.PendingJobs, &s.result.Jobs[i])
		}
	}
}

// canRun reports whether printer can run j, ignoring the spools' remaining grams and the time of day.
func (s *simulation) canRun(j *JobResult, printer *Printer) bool {
	return s.matcher.FindBlockReason(&j.Candidate, &printer.Target) >= match.FilamentInsufficient
}

func (s *simulation) scheduleRuns() {
	printers := s.result.Printers
	jobs := s.result.PendingJobs
	s.farm.StaffedSpans = s.StaffedSpans
	s.farm.Jobs = make([]schedule.Job, len(jobs))
	for i, j := range jobs {
		s.farm.Jobs[i] = schedule.Job{Option: j.ScheduleOption(), PlateCount: j.UnstartedPlateCount, Kind: j.Kind}
	}
	s.farm.CanRun = func(printerIndex, jobIndex int) bool { return s.canRun(jobs[jobIndex], printers[printerIndex]) }
	s.farm.PrintSeconds = func(printerIndex, jobIndex int) int64 {
		return jobs[jobIndex].FindCompatibility(&printers[printerIndex].Target).Variant.PrintSeconds()
	}
	s.farm.Pauses = func(printerIndex, jobIndex int) []schedule.Interval {
		return jobs[jobIndex].FindCompatibility(&printers[printerIndex].Target).Pauses
	}
	s.result.Runs = schedule.Forecast(s.farm)
	for _, run := range s.result.Runs {
		j := jobs[run.JobIndex]
		j.UnplannedPlateCount--
		if endAt := time.Unix(run.EndAt, 0).UTC(); endAt.After(j.FinishAt) {
			j.FinishAt = endAt
		}
	}
}

func (s *simulation) markLateAttempts() {
	lateJobIDs := map[string]bool{}
	for i := range s.result.Jobs {
		if j := &s.result.Jobs[i]; s.AttemptJobs[j.ID] != nil && j.IsLate() {
			lateJobIDs[j.ID] = true
		}
	}
	for i, run := range s.result.ActiveRuns {
		s.result.ActiveRuns[i].IsLate = lateJobIDs[run.JobID]
	}
}
