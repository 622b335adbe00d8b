package plate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
)

const (
	// ConfirmTimeout is how long a start command may stay unconfirmed. The longest confirmation observed on a real
	// printer took 210 s.
	ConfirmTimeout = 5 * time.Minute
	// unobservedTimeout is how long a clear plate may be unobserved before its state becomes unknown.
	unobservedTimeout = 10 * time.Minute
	// MaxConsecutiveFailures is the number of failures at which a printer or a job is held.
	MaxConsecutiveFailures = 3
)

// ApplyObservation returns r updated from the latest print of target. It depends only on the current state, not on
// having received each change, so it also reconciles after an outage.
func (r Record) ApplyObservation(target printer.Printer, now time.Time) Record {
	observed := target.Print
	if observed.ID == "" && target.State != printer.StateIdle {
		return r
	}
	// An idle printer without a print ID means that its connector has lost its stored state.
	if previous, found := r.FindAttemptByID(
		r.PrintID,
	); found && observed.ID != r.PrintID &&
		previous.State == queueapi.AttemptPrinting {
		r = r.endAttempt(previous, printer.Print{Outcome: printer.PrintUnknown}, 1)
	}
	if observed.ID == "" {
		if r.PrintID != "" && r.Plate == queueapi.PlateClear {
			r.Plate = queueapi.PlateUnknown
		}
		r.PrintID = ""
		return r
	}
	if observed.ID != r.PrintID {
		attempt, found := r.FindAttemptByID(observed.ID)
		if !found {
			attempt = Attempt{ID: observed.ID, Name: observed.Name, PrinterID: target.ID, FileID: observed.FileID}
			r = r.closeEndedExternalAttempts(now)
		}
		attempt.State = queueapi.AttemptPrinting
		attempt.StartedAt = observed.StartedAt
		attempt.Message = ""
		r = r.WithAttempt(attempt)
		r.Plate, r.PrintID = queueapi.PlateOccupied, observed.ID
	}
	if current, found := r.FindAttemptByID(
		observed.ID,
	); found && current.State == queueapi.AttemptPrinting &&
		observed.Outcome != "" {
		r = r.endAttempt(current, observed, target.Sample.Progress)
	}
	return r
}

// closeEndedExternalAttempts returns r after closing the ended attempts that have no job, which require no part count.
func (r Record) closeEndedExternalAttempts(now time.Time) Record {
	for _, a := range r.OnPlate {
		if a.JobID == "" && a.HasEnded() {
			r = r.CloseAttempt(a, "", now)
		}
	}
	return r
}

func (r Record) endAttempt(a Attempt, observed printer.Print, progress float64) Record {
	usedFraction := 1.0
	a.Message = observed.Message
	a.EndedAt = observed.EndedAt
	switch observed.Outcome {
	case printer.PrintFinished:
		a.State = queueapi.AttemptFinished
		r.ConsecutiveFailureCount = 0
	case printer.PrintCancelled:
		a.State = queueapi.AttemptCancelled
		usedFraction = progress
	case printer.PrintFailed:
		a.State, usedFraction = queueapi.AttemptFailed, progress
		r = r.RecordFailure(cmp.Or(observed.Message, "the print failed"))
	default:
		a.State = queueapi.AttemptUnobserved
	}
	if !a.EndedAt.IsZero() {
		a.DurationS = new(a.EndedAt.Sub(a.StartedAt).Seconds())
		r.PrintHours += *a.DurationS / 3600
		// A printer may already have reset its progress when it reports that the print stopped.
		if usedFraction == 0 && a.EstimatedSeconds > 0 {
			usedFraction = min(1, *a.DurationS/a.EstimatedSeconds)
		}
	}
	if len(a.SlotGrams) > 0 {
		usage := queueapi.UsageEvent{AttemptID: a.ID, GramsBySlot: map[string]float64{}}
		totalGrams := 0.0
		for slot, grams := range a.SlotGrams {
			usage.GramsBySlot[slot] = grams * usedFraction
			totalGrams += grams * usedFraction
		}
		r.PendingUsage = append(slices.Clone(r.PendingUsage), usage)
		if a.State != queueapi.AttemptUnobserved {
			a.FilamentG = &totalGrams
		}
	}
	return r.WithAttempt(a.withHazardOutcome())
}

// RecordFailure returns r with one more failure counted. At MaxConsecutiveFailures it sets OutOfServiceReason, which
// includes reason.
func (r Record) RecordFailure(reason string) Record {
	r.ConsecutiveFailureCount++
	if r.ConsecutiveFailureCount >= MaxConsecutiveFailures && r.OutOfServiceReason == "" {
		r.OutOfServiceReason = fmt.Sprintf(
			"held after %d failures in a row, the last: %s",
			r.ConsecutiveFailureCount,
			reason,
		)
	}
	return r
}

// CloseAttempt returns r with a moved from OnPlate to ClosedAttempts, numbered, and marked as closed by closedBy at
// now.
func (r Record) CloseAttempt(a Attempt, closedBy string, now time.Time) Record {
	r.ClosedCount++
	a.Number = r.ClosedCount
	a.RecordID = r.ID
	a.ClosedAt = now
	a.ClosedBy = closedBy
	r.OnPlate = slices.DeleteFunc(slices.Clone(r.OnPlate), func(existing Attempt) bool { return existing.ID == a.ID })
	r.ClosedAttempts = append(slices.Clone(r.ClosedAttempts), a)
	return r
}

func (r Record) scheduleDiscard(id string) Record {
	r.PendingDiscards = append(slices.Clone(r.PendingDiscards), id)
	return r
}

// DropNext returns r without Next, which has not been started, and with the deletion of its file scheduled.
func (r Record) DropNext() Record {
	r = r.scheduleDiscard(r.Next.ID)
	r.Next = nil
	return r
}

// RecordStartIntent returns r with the start command for next recorded as about to be sent, and the plate marked as
// occupied.
func (r Record) RecordStartIntent(next Attempt, now time.Time) Record {
	next.State = queueapi.AttemptStarting
	next.PreviousPrintID = r.PrintID
	next.SentAt = now
	r.Next, r.Plate = nil, queueapi.PlateOccupied
	return r.WithAttempt(next)
}

// RejectStart returns r with the attempt id closed for reason and the previous plate state restored. The attempt's
// start command must certainly have had no effect.
func (r Record) RejectStart(id, reason string, now time.Time) Record {
	a, found := r.FindAttemptByID(id)
	if !found || !a.IsUnconfirmed() {
		return r
	}
	a.State, a.Message = queueapi.AttemptNotStarted, reason
	r = r.CloseAttempt(a, "", now).scheduleDiscard(id)
	if r.PrintID == a.PreviousPrintID {
		r.Plate = queueapi.PlateClear
	}
	return r
}

// ApplyTimeouts returns r after applying unobservedTimeout, measured from a nonzero unobservedSince, to a clear plate,
// and ConfirmTimeout to an unconfirmed start command.
func (r Record) ApplyTimeouts(unobservedSince, now time.Time) Record {
	if r.Plate == queueapi.PlateClear && !unobservedSince.IsZero() && now.Sub(unobservedSince) >= unobservedTimeout {
		r.Plate = queueapi.PlateUnknown
	}
	if a, found := r.FindAttempt(
		Attempt.IsUnconfirmed,
	); found && a.State == queueapi.AttemptStarting &&
		now.Sub(a.SentAt) >= ConfirmTimeout {
		a.State = queueapi.AttemptUnknown
		a.Message = cmp.Or(a.Message, "the printer has not shown the print")
		r = r.WithAttempt(a)
	}
	return r
}

// ResolveStart returns r updated with the report of the operator closedBy on whether the unconfirmed attempt id has
// started. The plate must still be cleared, regardless of hasStarted.
func (r Record) ResolveStart(id string, hasStarted bool, closedBy string, now time.Time) (Record, error) {
	a, found := r.FindAttemptByID(id)
	if !found || !a.IsUnconfirmed() {
		return r, errcode.Errorf(
			errcode.Conflict,
			"printer: the start command of attempt %q was already confirmed or resolved",
			id,
		)
	}
	r = r.scheduleDiscard(id)
	if hasStarted {
		a.State = queueapi.AttemptUnobserved
		return r.WithAttempt(a), nil
	}
	a.State = queueapi.AttemptNotStarted
	return r.CloseAttempt(a, closedBy, now).RecordFailure("a start that never began"), nil
}

// ClearPlate returns r with the plate marked as clear by closedBy, and the good part count, which a non-nil
// reportedGoodCount sets. It returns an error if status is busy, or if the latest print is no longer printID, which the
// operator inspected.
func (r Record) ClearPlate(
	status printer.Status,
	printID string,
	reportedGoodCount *int,
	closedBy string,
	now time.Time,
) (_ Record, goodPartCount int, _ error) {
	if _, found := r.FindAttempt(Attempt.IsUnconfirmed); found {
		return r, 0, errcode.Errorf(
			errcode.Conflict,
			"%s has an unconfirmed start command; wait for the confirmation, or inspect the printer and use "+
				"start_settle",
			status.ID,
		)
	}
	_, isPrinting := r.FindAttempt(func(a Attempt) bool { return !a.HasEnded() })
	switch {
	case status.State.IsBusy():
		return r, 0, errcode.Errorf(
			errcode.Conflict,
			"%s is %s; clear the plate after the print has ended",
			status.ID,
			status.State,
		)
	case isPrinting || status.Print.IsRunning():
		return r, 0, errcode.Errorf(
			errcode.Conflict,
			"%s is %s, and has not reported the outcome of its print; clear the plate after that report",
			status.ID,
			status.State,
		)
	case printID != r.PrintID:
		return r, 0, errcode.Errorf(
			errcode.Conflict,
			"another print has run on %s since the request (expected print id %.64q, actual %.64q); inspect the "+
				"plate and retry",
			status.ID,
			printID,
			r.PrintID,
		)
	}
	jobAttempt, hasJob := r.FindAttempt(Attempt.HasJob)
	if !hasJob && reportedGoodCount != nil && *reportedGoodCount > 0 {
		return r, 0, errcode.Errorf(
			errcode.InvalidInput,
			"good_parts: the plate of %s has no job attempt, so %d is invalid; omit good_parts",
			status.ID,
			*reportedGoodCount,
		)
	}
	for _, a := range r.OnPlate {
		switch {
		case a.JobID == "":
		case a.ID == jobAttempt.ID && reportedGoodCount != nil && *reportedGoodCount > a.PartCount:
			return r, 0, errcode.Errorf(
				errcode.InvalidInput,
				"good_parts: expected at most %d (the job's parts_per_plate), actual %d",
				a.PartCount,
				*reportedGoodCount,
			)
		case a.ID == jobAttempt.ID && reportedGoodCount != nil:
			a.GoodPartCount = reportedGoodCount
		case a.ID == jobAttempt.ID && a.State == queueapi.AttemptUnobserved:
			return r, 0, errcode.Errorf(
				errcode.InvalidInput,
				"good_parts: the outcome of the print on %s was not observed; specify the good part count, 0 to %d",
				status.ID,
				a.PartCount,
			)
		case a.ID == jobAttempt.ID && a.StopAlarmCode != "":
			return r, 0, errcode.Errorf(
				errcode.InvalidInput,
				"good_parts: the print on %s finished under an unacknowledged STOP alarm (%s); inspect the %d "+
					"parts, and specify the good part count",
				status.ID,
				a.StopAlarmCode,
				a.PartCount,
			)
		case a.State == queueapi.AttemptFinished:
			a.GoodPartCount = new(a.PartCount)
		default:
			a.GoodPartCount = new(0)
		}
		if a.GoodPartCount != nil {
			goodPartCount += *a.GoodPartCount
		}
		r = r.CloseAttempt(a, closedBy, now)
	}
	r.Plate = queueapi.PlateClear
	return r, goodPartCount, nil
}

// RecordMaintenance returns r with task recorded as done at the current PrintHours.
func (r Record) RecordMaintenance(task string) Record {
	hoursByTask := map[string]float64{}
	maps.Copy(hoursByTask, r.PrintHoursAtMaintenance)
	hoursByTask[task], r.PrintHoursAtMaintenance = r.PrintHours, hoursByTask
	return r
}

// CloseAbsentAttempt returns r with a, an attempt on a machine that is not in the farm, closed by closedBy with
// goodPartCount. Its plate stays occupied.
func (r Record) CloseAbsentAttempt(a Attempt, goodPartCount int, closedBy string, now time.Time) Record {
	if a.IsUnconfirmed() {
		r = r.scheduleDiscard(a.ID)
	}
	if !a.HasEnded() {
		a.State = queueapi.AttemptUnobserved
		a.Message = "Its printer left the farm before the print ended."
	}
	a.GoodPartCount = &goodPartCount
	return r.CloseAttempt(a, closedBy, now)
}

// WithPrinterID returns r with its open attempts assigned to printerID. It drops Next, because the job's printers, its
// authorization and the policy are checked by printer ID.
func (r Record) WithPrinterID(printerID string) Record {
	if r.Next != nil {
		r = r.DropNext()
	}
	r.LastPrinterID = printerID
	r.OnPlate = slices.Clone(r.OnPlate)
	for i := range r.OnPlate {
		r.OnPlate[i].PrinterID = printerID
	}
	return r
}

// ApplyRestore adapts a record from a backup, which reads the jobs after the plates. lastCountedNumber is the
// record's highest Attempt.Number in any job, and isCounted reports whether an attempt's job has counted it.
func (r Record) ApplyRestore(lastCountedNumber int, isCounted func(Attempt) bool) Record {
	if r.Next != nil {
		r = r.DropNext()
	}
	r.Plate = queueapi.PlateUnknown
	r.ClosedCount = max(r.ClosedCount, lastCountedNumber)
	r.EjectedPrintID = r.PrintID
	r.OnPlate = slices.DeleteFunc(slices.Clone(r.OnPlate), isCounted)
	if a, found := r.FindAttempt(Attempt.IsUnconfirmed); found {
		a.State = queueapi.AttemptUnknown
		a.Message = "the backup was taken while this start was under way"
		r = r.WithAttempt(a)
	}
	return r
}
