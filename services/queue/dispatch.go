package queue

import (
	"context"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/services/queue/internal/match"
	"github.com/printherd/printherd/services/queue/internal/plate"
	"github.com/printherd/printherd/services/queue/internal/schedule"
)

// handleTick schedules the work that depends on elapsed time instead of an event.
func (q *queue) handleTick(ctx context.Context) {
	defer q.lock(ctx)()
	now, hasClearPlate := time.Now().UTC(), false
	for _, p := range q.printersByKey {
		_, isUnconfirmed := p.record.FindAttempt(plate.Attempt.IsUnconfirmed)
		isClear := p.record.Plate == queueapi.PlateClear
		hasClearPlate = hasClearPlate || isClear
		if p.isBlocked || isUnconfirmed || (isClear && !p.unobservedSince.IsZero()) {
			q.dirtyPrinters[p] = true
		}
	}
	q.offerJobsWithPauses(now)
	if hasClearPlate {
		_ = q.saveObservation(ctx, now)
	}
}

// advancePrinter runs every dispatch step that is currently possible for p.
func (q *queue) advancePrinter(ctx context.Context, p *printerState) {
	now := time.Now().UTC()
	p.isBlocked, p.isReserved = false, false
	if !q.reconcileRecord(ctx, p, now) {
		return
	}
	q.startStopAlarmCheck(p)
	err := q.publishRecord(ctx, p)
	if err == nil {
		err = q.flushClosedAttempts(ctx, p)
	}
	if err == nil {
		err = q.dropNextIfObsolete(ctx, p)
	}
	p.isBlocked = err != nil || now.Before(p.retryAt) || q.alarms.isAwaitingSync(now)
	if p.isBlocked || !p.isPresent {
		return
	}
	if len(p.record.PendingDiscards) > 0 && !p.isDiscarding {
		q.sendDiscard(p, p.record.PendingDiscards[0])
	}
	if attempt, found := p.record.FindAttempt(plate.Attempt.IsUnconfirmed); found {
		if p.needsResend && attempt.State == queueapi.AttemptStarting && p.State != printer.StateOffline {
			q.resendStart(p, attempt)
		}
		return
	}
	if err := q.advanceNextAttempt(ctx, p, now); err != nil || p.isReserved {
		p.isBlocked = true
	}
	q.ejectIfReady(ctx, p)
}

// dropNextIfObsolete drops the next attempt of p if it may no longer be started, so that a job cancellation or edit
// takes precedence over starting the print.
func (q *queue) dropNextIfObsolete(ctx context.Context, p *printerState) error {
	next := p.record.Next
	if next == nil || (p.State == printer.StateOffline && !next.IsClaimed) {
		return nil
	}
	jobEntry := q.jobs[next.JobID]
	shouldKeep := jobEntry != nil && jobEntry.IsOpen() && jobEntry.getHoldReason() == "" &&
		jobEntry.Revision == next.Revision &&
		p.isPresent &&
		q.canKeepNext(jobEntry, p) &&
		jobEntry.FindCompatibility(&p.Target).Variant.File.ID == next.FileID
	if shouldKeep && next.IsClaimed {
		shouldKeep = p.isReady() &&
			jobEntry.GoodPartCount+jobEntry.reservedPartCount-next.PartCount < jobEntry.CopyCount
	} else if shouldKeep {
		shouldKeep = jobEntry.isPending() && p.record.OutOfServiceReason == "" && !p.isSafetyBlocked()
	}
	if shouldKeep {
		return nil
	}
	return q.commitRecord(ctx, p, p.record.DropNext())
}

// listOptions returns the most urgent jobs that satisfy isEligible and that p can run, with their schedule options.
func (q *queue) listOptions(
	p *printerState,
	isEligible func(*jobState) bool,
) (jobs []*jobState, options []schedule.Option) {
	for _, jobEntry := range q.openJobs {
		if len(options) == schedule.WindowSize || (len(options) > 0 && jobEntry.Priority != options[0].Priority) {
			break
		}
		if isEligible(jobEntry) && q.findBlockReason(jobEntry, p) == match.NotBlocked {
			option := jobEntry.ScheduleOption()
			option.PrintSeconds = jobEntry.FindCompatibility(&p.Target).Variant.PrintSeconds()
			jobs = append(jobs, jobEntry)
			options = append(options, option)
		}
	}
	return jobs, options
}

// chooseJob returns the job to start on p at startAt among those that satisfy isEligible, or nil if there is none or p
// is reserved for an urgent job.
func (q *queue) chooseJob(p *printerState, startAt time.Time, isEligible func(*jobState) bool) *jobState {
	jobs, options := q.listOptions(p, isEligible)
	if len(options) == 0 {
		return nil
	}
	staffedSpans := q.getStaffedSpans(startAt)
	chosenIndex := schedule.Choose(options, startAt.Unix(), staffedSpans)
	p.isReserved = schedule.ShouldReserve(
		options[chosenIndex],
		startAt.Unix(),
		staffedSpans,
		q.countFreePrinters,
		len(q.rankedPrinters),
	)
	if p.isReserved {
		return nil
	}
	return jobs[chosenIndex]
}

func (q *queue) countFreePrinters() (count int) {
	for _, p := range q.rankedPrinters {
		if p.isReady() && (p.record.Next == nil || !p.record.Next.IsClaimed) {
			count++
		}
	}
	return count
}

// advanceNextAttempt runs one step of the next attempt of p: claim, upload or start.
func (q *queue) advanceNextAttempt(ctx context.Context, p *printerState, now time.Time) error {
	if err := q.claimJob(ctx, p, now); err != nil {
		return err
	}
	next := p.record.Next
	switch {
	case next == nil || p.isUploading || !p.isAvailable():
	case next.State == queueapi.AttemptUploading:
		// Staging uses at most half of MaxUploads, which leaves capacity for printers that can start now.
		p.isBlocked = q.activeUploadCount >= q.MaxUploads || (!next.IsClaimed && 2*q.activeUploadCount >= q.MaxUploads)
		if !p.isBlocked {
			q.sendUpload(p, *next)
		}
	case next.IsClaimed && len(p.record.PendingDiscards) == 0:
		p.isBlocked = q.findFullCircuit(p) != ""
		if !p.isBlocked {
			return q.beginStart(ctx, p, now)
		}
	}
	return nil
}

// claimJob selects the next job of p, and reuses a staged file if its job is selected again.
func (q *queue) claimJob(ctx context.Context, p *printerState, now time.Time) error {
	next, isReady := p.record, p.isReady()
	var chosenJob *jobState
	switch {
	case isReady && (next.Next == nil || !next.Next.IsClaimed):
		chosenJob = q.chooseJob(p, now, (*jobState).isPending)
	case next.Next == nil && p.canStageFile():
		clearedAt := time.Unix(q.getStaffedSpans(now).FindNext(now.Unix()).Start, 0)
		chosenJob = q.chooseJob(
			p,
			clearedAt,
			func(jobEntry *jobState) bool {
				return jobEntry.isPending() && jobEntry.stagedPartCount < jobEntry.countUnstartedParts()
			},
		)
	}
	if chosenJob == nil {
		return nil
	}
	a := q.matcher.NewAttempt(&chosenJob.Candidate, &p.Target, wire.NewID())
	if stagedAttempt := next.Next; stagedAttempt != nil && stagedAttempt.JobID == a.JobID &&
		stagedAttempt.FileID == a.FileID {
		a.ID, a.State = stagedAttempt.ID, stagedAttempt.State
	} else if stagedAttempt != nil {
		next = next.DropNext()
		q.dirtyPrinters[p] = true
	}
	a.IsClaimed, next.Next = isReady, &a
	// The claim of a file that is already stored as staged is written with the start intent, which follows immediately.
	if stagedAttempt := p.record.Next; stagedAttempt != nil && stagedAttempt.ID == a.ID {
		q.applyRecord(p, next)
	} else if err := q.commitRecord(ctx, p, next); err != nil {
		return err
	}
	// Files that are staged for the job on other printers may no longer be required.
	for other := range chosenJob.attemptPrinters {
		if other.record.Next != nil && !other.record.Next.IsClaimed && !chosenJob.isPending() {
			q.dirtyPrinters[other] = true
		}
	}
	return nil
}

// beginStart reassigns the slots of the next attempt of p, stores the start intent and sends the command. A later
// cancel does not affect the attempt.
func (q *queue) beginStart(ctx context.Context, p *printerState, now time.Time) error {
	attempt := q.matcher.NewAttempt(&q.jobs[p.record.Next.JobID].Candidate, &p.Target, p.record.Next.ID)
	attempt.IsClaimed = true
	if err := q.commitRecord(ctx, p, p.record.RecordStartIntent(attempt, now)); err != nil {
		return err
	}
	attempt, _ = p.record.FindAttemptByID(attempt.ID)
	q.sendStart(p, attempt, false)
	return nil
}

// findFullCircuit returns the name of a circuit of p that has reached its MaxHeatingCount, or "".
func (q *queue) findFullCircuit(p *printerState) string {
	for _, circuit := range q.Circuits {
		if !p.isListedIn(circuit.Printers...) {
			continue
		}
		heatingCount := 0
		for _, other := range q.rankedPrinters {
			if other.isListedIn(circuit.Printers...) &&
				(other.State == printer.StatePreparing ||
					slices.ContainsFunc(other.record.OnPlate, plate.Attempt.IsUnconfirmed)) {
				heatingCount++
			}
		}
		if heatingCount >= circuit.MaxHeatingCount {
			return circuit.Name
		}
	}
	return ""
}

// markBlockedPrintersDirty schedules a dispatch pass for the printers that wait for upload or circuit capacity.
func (q *queue) markBlockedPrintersDirty() {
	for _, p := range q.rankedPrinters {
		if p.isBlocked && p.record.Next != nil {
			q.dirtyPrinters[p] = true
		}
	}
}
