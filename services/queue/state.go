package queue

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/services/queue/internal/match"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

// printerState is a plate record with its printer's live state and the commands in flight for it.
type printerState struct {
	match.Target
	record plate.Record
	// key is the key in queue.printersByKey, and storedKey is the key of record in the store, if it is stored. They
	// differ between a move and the next successful commitRecord.
	key, storedKey string
	moveCount      int
	// isUnsaved is true if record has a change that must still be written to the store.
	isUnsaved bool
	// stopAlarm is an active STOP alarm of the printer, or nil.
	stopAlarm *watchapi.Alarm
	// isPresent is false if the record's printer is not, or not yet, in the farm.
	isPresent       bool
	unobservedSince time.Time

	// isUploading, isDiscarding, isEjecting and isCheckingAlarms are each set while the corresponding request is in
	// flight.
	isUploading, isDiscarding, isEjecting, isCheckingAlarms bool
	// alarmCheckedAttemptID is the last attempt whose STOP alarms were checked. abortedAttemptID is the last attempt
	// whose start an operator aborted.
	alarmCheckedAttemptID, abortedAttemptID string
	// needsResend is set if a start intent is stored, but the start command may not have been sent.
	needsResend bool
	// retryAt is the earliest retry after a failure, which lastErrorMessage describes.
	retryAt          time.Time
	lastErrorMessage string
	// isBlocked is set while the printer waits for a condition that has no event, so that each tick rechecks it.
	isBlocked bool
	// isReserved is set while the printer is kept free for an urgent job.
	isReserved bool
}

// jobState is a job with the values derived from it and from the plate records.
type jobState struct {
	match.Candidate
	// key is the job's store key, which may be reused from a deleted job.
	key string
	// reservedPartCount counts the parts of the job's claimed and open attempts, and stagedPartCount those of its
	// staged, unclaimed files.
	reservedPartCount, stagedPartCount int
	// unclearedFailureCount counts the job's failed prints whose plates are not cleared yet.
	unclearedFailureCount int
	attemptPrinters       map[*printerState]bool
	// lacksPauseData caches HasVariantWithoutPauseData.
	lacksPauseData bool
	// startableVariants has a bit for each variant whose pauses allowed it to start at the last tick.
	startableVariants uint64
	// changed is closed at the next change, for job_wait.
	changed chan struct{}
}

// getHoldReason returns HoldReason, or an automatic hold after plate.MaxConsecutiveFailures. The latter prevents a file
// that fails on every printer from occupying every clear plate.
func (s *jobState) getHoldReason() string {
	if s.HoldReason == "" && s.ConsecutiveFailureCount+s.unclearedFailureCount >= plate.MaxConsecutiveFailures {
		return "held because its last prints gave no good part"
	}
	return s.HoldReason
}

// countUnstartedParts returns the number of parts that have no attempt yet.
func (s *jobState) countUnstartedParts() int {
	if s.IsCancelled {
		return 0
	}
	return max(0, s.CopyCount-s.GoodPartCount-s.reservedPartCount)
}

func (s *jobState) isPending() bool { return s.countUnstartedParts() > 0 && s.getHoldReason() == "" }

func (s *jobState) notifyWaiters() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

func compareRank(a, b *printerState) int {
	return cmp.Or(cmp.Compare(len(a.Filaments), len(b.Filaments)), strings.Compare(a.ID, b.ID))
}

// isAvailable reports whether the printer can accept a file now.
func (p *printerState) isAvailable() bool {
	return p.isPresent && p.State == printer.StateIdle && p.ConnectionState == printer.ConnectionOK &&
		!p.Print.IsRunning() &&
		p.record.OutOfServiceReason == "" &&
		p.PendingCommand == "" &&
		!p.isSafetyBlocked()
}

// isReady reports whether a print could start now.
func (p *printerState) isReady() bool {
	return p.isAvailable() && !p.isEjecting && p.record.Plate == queueapi.PlateClear &&
		p.record.PrintID == p.Print.ID &&
		len(p.record.OnPlate) == 0
}

// canStageFile reports whether a file can be uploaded in advance, which requires a printer that does not start it
// automatically.
func (p *printerState) canStageFile() bool {
	_, isUnconfirmed := p.record.FindAttempt(plate.Attempt.IsUnconfirmed)
	return p.isAvailable() && p.CanStage && !isUnconfirmed
}

// matchesName reports whether names contains the printer's ID or one of its groups.
func (p *printerState) matchesName(names ...string) bool {
	return printer.IsNamed(p.ID, p.Groups, names...)
}

func (q *queue) getOrCreatePrinter(id string) *printerState {
	p := q.printersByKey[id]
	if p == nil {
		p = &printerState{key: id, record: plate.NewRecord()}
		p.record.ID = wire.NewID()
		p.State = printer.StateOffline
		q.setPrinterID(p, id)
		q.printersByKey[id] = p
	}
	return p
}

func (q *queue) findPrinter(id string) (*printerState, error) {
	if p := q.printersByKey[id]; p != nil && p.isPresent {
		return p, nil
	}
	return nil, errcode.Errorf(errcode.NotFound, "printer: no printer has the id %q; printer_list returns the ids", id)
}

// applyPrinterChange applies one status change or removal of a printer.
func (q *queue) applyPrinterChange(ctx context.Context, change telemetry.Change) {
	p := q.resolvePrinterState(ctx, change)
	now := time.Now().UTC()
	if p == nil {
		return
	}
	q.removeRankedPrinter(p)
	p.stopAlarm = q.alarms.findStopAlarm(change.ID)
	p.Printer, p.isPresent = change.Printer, !change.IsRemoved
	if p.isPresent {
		i, _ := slices.BinarySearchFunc(q.rankedPrinters, p, compareRank)
		q.rankedPrinters = slices.Insert(q.rankedPrinters, i, p)
	}
	q.updateHardware(p)
	if (!p.isPresent || p.State == printer.StateOffline) && p.unobservedSince.IsZero() {
		p.unobservedSince = cmp.Or(p.StateChangedAt, now)
		if !p.isPresent {
			p.unobservedSince = now
		}
	}
	q.reconcileRecord(ctx, p, now)
	q.dirtyPrinters[p] = true
	concurrent.SignalNonBlocking(q.changeSignal)
}

// updateHardware sets p.Hardware and p.HardwareIndex from the printer's status.
func (q *queue) updateHardware(p *printerState) {
	hardware := match.NewHardware(p.Status)
	index, isKnown := q.hardwareIndexes[hardware]
	if !isKnown {
		index = len(q.hardwareIndexes)
		q.hardwareIndexes[hardware] = index
	}
	if hardware != p.Hardware {
		concurrent.SignalNonBlocking(q.sliceSignal)
	}
	p.Hardware, p.HardwareIndex = hardware, index
}

// reconcileRecord applies the printer's state and the timeouts at now to p.record, and reports whether the result is
// stored.
func (q *queue) reconcileRecord(ctx context.Context, p *printerState, now time.Time) bool {
	if err := q.commitRecord(
		ctx,
		p,
		p.record.ApplyObservation(p.Printer, now).ApplyTimeouts(p.unobservedSince, now),
	); err != nil {
		p.isBlocked = true
		return false
	}
	if p.isPresent && p.State != printer.StateOffline {
		p.unobservedSince = time.Time{}
	}
	return true
}

// updateJobCounters adds the attempts of p.record to their jobs' counters if sign is 1, or subtracts them if sign is
// -1.
func (q *queue) updateJobCounters(p *printerState, sign int) {
	updateJob := func(a plate.Attempt, updateCounters func(*jobState)) {
		if jobEntry := q.jobs[a.JobID]; jobEntry != nil {
			updateCounters(jobEntry)
			if sign > 0 {
				jobEntry.attemptPrinters[p] = true
			} else {
				delete(jobEntry.attemptPrinters, p)
			}
			jobEntry.notifyWaiters()
		}
	}
	if next := p.record.Next; next != nil && next.IsClaimed {
		updateJob(*next, func(jobEntry *jobState) { jobEntry.reservedPartCount += sign * next.PartCount })
	} else if next != nil {
		updateJob(*next, func(jobEntry *jobState) { jobEntry.stagedPartCount += sign * next.PartCount })
	}
	for _, a := range p.record.OnPlate {
		updateJob(a, func(jobEntry *jobState) {
			jobEntry.reservedPartCount += sign * a.ExpectedPartCount()
			if a.State == queueapi.AttemptFailed {
				jobEntry.unclearedFailureCount += sign
			}
		})
	}
	// A closed attempt reserves its parts until its job has counted it.
	for _, a := range p.record.ClosedAttempts {
		updateJob(a, func(jobEntry *jobState) {
			if jobEntry.LastCountedNumbers[a.CounterID()] < a.Number {
				jobEntry.reservedPartCount += sign * a.PartCount
			}
		})
	}
}

// markPrintersDirty schedules a dispatch pass for each printer that has an attempt of jobEntry or is compatible with
// it.
func (q *queue) markPrintersDirty(jobEntry *jobState) {
	for p := range jobEntry.attemptPrinters {
		q.dirtyPrinters[p] = true
	}
	q.jobsToOffer[jobEntry] = true
}

// offerJob marks as many printers dirty as jobEntry has plates to print. They may select other jobs, so the job stays
// in jobsToOffer until no eligible printer remains.
func (q *queue) offerJob(jobEntry *jobState) {
	markedCount := 0
	markPrinters := func(partCount int, isEligible func(*printerState) bool) {
		for _, p := range q.rankedPrinters {
			if partCount <= 0 {
				return
			}
			if !p.isBlocked && isEligible(p) && q.findBlockReason(jobEntry, p) == match.NotBlocked {
				q.dirtyPrinters[p] = true
				partCount -= jobEntry.PartsPerPlate
				markedCount++
			}
		}
	}
	if jobEntry.isPending() {
		markPrinters(
			jobEntry.countUnstartedParts(),
			func(p *printerState) bool { return (p.record.Next == nil || !p.record.Next.IsClaimed) && p.isReady() },
		)
	}
	if jobEntry.isPending() && markedCount == 0 {
		markPrinters(
			jobEntry.countUnstartedParts()-jobEntry.stagedPartCount,
			func(p *printerState) bool { return p.record.Next == nil && p.canStageFile() },
		)
	}
	if markedCount == 0 {
		delete(q.jobsToOffer, jobEntry)
	}
}
