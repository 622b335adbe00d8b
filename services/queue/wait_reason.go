package queue

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/filament"
	"github.com/printherd/printherd/services/queue/internal/job"
	"github.com/printherd/printherd/services/queue/internal/match"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

// waitReason is the reason that a job's copies are not starting. The zero value means that no copy is waiting.
type waitReason = errcode.Reason[waitCode, waitParams]

type waitCode string

// The values of waitCode, with the fields of waitParams that each sets.
const (
	waitAttemptAbsent   waitCode = "attempt_absent"  // attempt
	waitAttemptPending  waitCode = "attempt_pending" // printers
	waitHeld            waitCode = "held"            // holdMessage
	waitPrintersRemoved waitCode = "printers_removed"
	waitSlicing         waitCode = "slicing"         // incompatibility
	waitSlicingOffline  waitCode = "slicing_offline" // printerID
	waitIncompatible    waitCode = "incompatible"    // printerID, incompatibility
	waitStartsDisabled  waitCode = "starts_disabled"
	waitUnreleased      waitCode = "unreleased"
	// waitFilamentMissing sets printerID, requiredFilaments, loadedFilaments and wouldAnyColorMatch.
	waitFilamentMissing      waitCode = "filament_missing"
	waitFilamentInsufficient waitCode = "filament_insufficient" // printerID, requiredFilaments, loadedFilaments
	waitPauseUnstaffed       waitCode = "pause_unstaffed"       // pauseWait
	waitClearPlate           waitCode = "clear_plate"           // printers, hasMorePrinters
)

type waitParams struct {
	attempt            *queueapi.Attempt
	holdMessage        string
	printerID          string
	incompatibility    queueapi.Incompatibility
	requiredFilaments  []printer.FilamentUsage
	loadedFilaments    []printer.Filament
	wouldAnyColorMatch bool
	pauseWait          queueapi.PauseWait
	printers           []printerReason
	hasMorePrinters    bool
}

type printerReason struct {
	printerID string
	reason    queueapi.IdleReason
}

// maxListedPrinters is the number of printers that waitClearPlate lists.
const maxListedPrinters = 3

func (q *queue) findWaitReason(jobEntry *jobState) waitReason {
	if absentAttempt, found := jobEntry.findAbsentAttempt(); found &&
		(!absentAttempt.HasEnded() || jobEntry.countUnstartedParts() == 0) {
		return waitReason{Code: waitAttemptAbsent, Params: waitParams{attempt: new(absentAttempt.Attempt)}}
	}
	if p := jobEntry.findPendingPrinter(); p != nil {
		printers := []printerReason{{p.ID, q.findIdleReason(p)}}
		return waitReason{Code: waitAttemptPending, Params: waitParams{printers: printers}}
	}
	if jobEntry.countUnstartedParts() == 0 {
		return waitReason{}
	}
	if message := jobEntry.getHoldReason(); message != "" {
		return waitReason{Code: waitHeld, Params: waitParams{holdMessage: message}}
	}
	return q.findPrinterWaitReason(jobEntry)
}

// findPendingPrinter returns a printer with an unconfirmed start command for the job or, if every copy has an attempt,
// a printer that has claimed the job and not started it. It returns nil otherwise.
func (s *jobState) findPendingPrinter() *printerState {
	for p := range s.attemptPrinters {
		if a, found := p.record.FindAttempt(
			plate.Attempt.IsUnconfirmed,
		); found && a.JobID == s.ID &&
			a.State == queueapi.AttemptUnknown {
			return p
		}
	}
	if s.countUnstartedParts() > 0 || !s.IsOpen() {
		return nil
	}
	for p := range s.attemptPrinters {
		if next := p.record.Next; next != nil && next.JobID == s.ID && next.IsClaimed {
			return p
		}
	}
	return nil
}

// findPrinterWaitReason returns the wait reason of the pending jobEntry, derived from the printers that are closest to
// starting it.
func (q *queue) findPrinterWaitReason(jobEntry *jobState) waitReason {
	closestReason, printers := q.findClosestPrinters(jobEntry, 2*maxListedPrinters)
	if len(printers) == 0 {
		return waitReason{Code: waitPrintersRemoved}
	}
	firstPrinter := printers[0]
	compatibility := jobEntry.FindCompatibility(&firstPrinter.Target)
	var code waitCode
	params := waitParams{printerID: firstPrinter.ID}
	switch closestReason {
	case match.NotTargeted, match.Incompatible:
		code = waitIncompatible
		params.incompatibility = compatibility.Incompatibility
		if slices.ContainsFunc(printers, jobEntry.needsSlicingFor) {
			code = waitSlicing
			params.incompatibility = queueapi.Incompatibility{Code: queueapi.IncompatibleUntilSliced}
		} else if compatibility.Incompatibility.Code == queueapi.IncompatibleUntilSliced {
			code = waitSlicingOffline
		}
	case match.StartsDisabled:
		code = waitStartsDisabled
	case match.Unauthorized:
		code = waitUnreleased
	case match.FilamentMissing:
		code = waitFilamentMissing
		params.requiredFilaments = compatibility.Filaments
		params.loadedFilaments = firstPrinter.Filaments
		params.wouldAnyColorMatch = q.wouldAnyColorMatch(jobEntry, printers)
	case match.FilamentInsufficient:
		code = waitFilamentInsufficient
		params.requiredFilaments = compatibility.Filaments
		params.loadedFilaments = firstPrinter.Filaments
	case match.PauseUnstaffed:
		code, params.pauseWait = waitPauseUnstaffed, q.findPauseWait(jobEntry, compatibility.Variant)
	case match.NotBlocked:
		code = waitClearPlate
		params.hasMorePrinters = len(printers) > maxListedPrinters
		for _, p := range printers[:min(maxListedPrinters, len(printers))] {
			params.printers = append(params.printers, printerReason{p.ID, q.findPrinterCondition(p)})
		}
	}
	return waitReason{Code: code, Params: params}
}

// wouldAnyColorMatch reports whether one of printers could run jobEntry if its color were job.AnyColor.
func (q *queue) wouldAnyColorMatch(jobEntry *jobState, printers []*printerState) bool {
	anyColorJob := job.Job{Material: jobEntry.Material, Color: job.AnyColor}
	usagesByVariant := map[*job.Variant][]printer.FilamentUsage{}
	for _, p := range printers {
		variant := jobEntry.FindCompatibility(&p.Target).Variant
		if usagesByVariant[variant] == nil {
			usagesByVariant[variant] = anyColorJob.ListFilamentUsages(variant)
		}
		if _, isAssigned := q.matcher.AssignSlots(&p.Status, usagesByVariant[variant], true); isAssigned {
			return true
		}
	}
	return false
}

// describeWaitReason returns a description of reason, with the action that would unblock the job.
func describeWaitReason(reason waitReason) string {
	params := reason.Params
	switch reason.Code {
	case waitAttemptAbsent:
		return fmt.Sprintf(
			"attempt %s (%s) is on a machine that is not in the farm, last named %s; it continues if that machine "+
				"returns, or use attempt_close with its good parts",
			params.attempt.ID,
			params.attempt.State,
			params.attempt.PrinterID,
		)
	case waitAttemptPending:
		return describePrinterReasons(params.printers...)
	case waitHeld:
		return params.holdMessage + "; job_release lets it start"
	case waitPrintersRemoved:
		return "none of its printers is in the farm any more; change them with job_edit"
	case waitSlicing:
		return queueapi.DescribeIncompatibility(params.incompatibility)
	case waitSlicingOffline:
		return "the model is sliced once " + params.printerID + " is online"
	case waitIncompatible:
		return fmt.Sprintf(
			"no printer can run it (%s: %s)",
			params.printerID,
			queueapi.DescribeIncompatibility(params.incompatibility),
		)
	case waitStartsDisabled:
		return "the policy turns starting off on every printer that suits it; only the farm's owner can change that"
	case waitUnreleased:
		return "no person has released it for these printers; use job_release, and have a person approve"
	case waitFilamentMissing:
		text := fmt.Sprintf(
			"no printer that suits it has %s loaded (%s); load it, and where the printer cannot tell, record it "+
				"with printer_set_filament",
			job.DescribeFilaments(
				params.requiredFilaments,
			),
			describeLoadedSpools(params.printerID, params.loadedFilaments),
		)
		if params.wouldAnyColorMatch {
			text += `, or set the job's color to "any" with job_edit`
		}
		return text
	case waitFilamentInsufficient:
		return fmt.Sprintf(
			"too little %s is left for one plate (%s); load a fuller spool",
			job.DescribeFilaments(
				params.requiredFilaments,
			),
			describeLoadedSpools(params.printerID, params.loadedFilaments),
		)
	case waitPauseUnstaffed:
		return queueapi.DescribePauseWait(params.pauseWait)
	case waitClearPlate:
		text := "waiting for a printer with a clear plate: " + describePrinterReasons(params.printers...)
		if params.hasMorePrinters {
			text += "; and more printers could run it"
		}
		return text
	}
	return ""
}

func describePrinterReasons(printers ...printerReason) string {
	var clauses []string
	for _, printer := range printers {
		clauses = append(clauses, printer.printerID+" "+queueapi.DescribeIdleReason(printer.reason))
	}
	return strings.Join(clauses, "; ")
}

func describeLoadedSpools(printerID string, spools []printer.Filament) string {
	if len(spools) == 0 {
		return "the filament on " + printerID + " is unknown"
	}
	var descriptions []string
	for _, spool := range spools {
		text := filament.Describe(spool.Material, cmp.Or(spool.Color, "of unknown color"))
		if spool.RemainingG != nil {
			text += fmt.Sprintf(" with %.0f g left", *spool.RemainingG)
		}
		descriptions = append(descriptions, text)
	}
	return printerID + " has " + strings.Join(descriptions, ", ")
}
