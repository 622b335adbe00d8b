package queue

import (
	"time"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/services/queue/internal/forecast"
	"github.com/printherd/printherd/services/queue/internal/job"
	"github.com/printherd/printherd/services/queue/internal/match"
)

// takeSnapshot returns a copy of the state at now that forecast.Compute reads. The caller holds the lock, and releases
// it before computing.
func (q *queue) takeSnapshot(now time.Time) forecast.Snapshot {
	snapshot := forecast.Snapshot{
		Now: now, StaffedSpans: q.getStaffedSpans(now), AttemptJobs: map[string]*job.Job{},
		Printers: make([]forecast.Printer, len(q.rankedPrinters)), Jobs: make([]forecast.Job, len(q.openJobs)),
	}
	var representativeTargets []*match.Target
	isRepresented := make([]bool, len(q.hardwareIndexes))
	for i, p := range q.rankedPrinters {
		snapshot.Printers[i] = q.snapshotPrinter(p)
		for _, a := range p.record.ListAttempts() {
			if jobEntry := q.jobs[a.JobID]; jobEntry != nil {
				snapshot.AttemptJobs[a.JobID] = jobEntry.Job
			}
		}
		if !isRepresented[p.HardwareIndex] {
			isRepresented[p.HardwareIndex] = true
			representativeTargets = append(representativeTargets, &p.Target)
		}
	}
	for i, jobEntry := range q.openJobs {
		snapshot.Jobs[i] = forecast.Job{
			Candidate: jobEntry.Snapshot(representativeTargets), IsPending: jobEntry.isPending(),
			UnstartedPlateCount: jobEntry.countUnstartedPlates(), AbsentPlateCount: jobEntry.countAbsentPlates(),
		}
	}
	return snapshot
}

func (q *queue) snapshotPrinter(p *printerState) forecast.Printer {
	// The STOP alarm of a running print clears when that print ends.
	isBlocked := p.isSafetyBlocked() && !p.State.IsBusy()
	printer := forecast.Printer{
		Target: p.Target,
		Record: p.record,
		AcceptsJobs: p.record.OutOfServiceReason == "" && p.ConnectionState == printer.ConnectionOK &&
			p.State != printer.StateError &&
			!isBlocked,
	}
	// p has the telemetry sample of its last status change, which may be stale.
	if latest, err := q.printerCache.Printer(p.ID); err == nil {
		printer.Sample = latest.Sample
	}
	return printer
}

// findCurrentWaitReason takes the lock and returns the result of findWaitReason for jobID, or the zero value if the job
// no longer exists.
func (q *queue) findCurrentWaitReason(jobID string) waitReason {
	q.mu.Lock()
	defer q.mu.Unlock()
	jobEntry := q.jobs[jobID]
	if jobEntry == nil {
		return waitReason{}
	}
	return q.findWaitReason(jobEntry)
}
