package bambu

import (
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
)

// reasonWindow is the maximum time between an error code and the end of a print, in either order, for the code to count
// as the failure reason.
const reasonWindow = 2 * time.Minute

// failureContext distinguishes the codes of the current job from stale codes of an earlier job.
type failureContext struct {
	// staleReason and staleHMS are fail_reason and the HMS list when the job began.
	staleReason int64
	staleHMS    []uint64
	// recentFault is the job's latest fault. recentFaultExpiry is zero until it clears.
	recentFault       printer.Fault
	recentFaultExpiry time.Time
	// lateReasonDeadline is set while a failed job has no reason yet.
	lateReasonDeadline time.Time
	// isInterrupted is set if the printer reconnected as IDLE before the job could have finished.
	isInterrupted bool
}

func (t *stateTracker) resetFailureContext() {
	t.failureContext = failureContext{staleReason: t.failReason, staleHMS: slices.Clone(t.hms)}
}

// expireStaleCodes resets a stale code once the printer has replaced it, so that a recurrence counts as new.
func (t *stateTracker) expireStaleCodes() {
	if t.failReason != t.staleReason {
		t.staleReason = 0
	}
	if t.printError != t.lastStart.ErrorAtStart {
		t.lastStart.ErrorAtStart = 0
	}
}

// recordFault keeps the most urgent of a running job's faults, which can clear before the job fails.
func (t *stateTracker) recordFault(faults []printer.Fault, now time.Time) {
	isStale := func(f printer.Fault) bool {
		return slices.ContainsFunc(t.staleHMS, func(code uint64) bool { return formatHMS(code) == f.Code })
	}
	index := slices.IndexFunc(
		faults,
		func(f printer.Fault) bool { return f.Kind != printer.FaultAdvisory && !isStale(f) },
	)
	if index >= 0 {
		t.recentFault = faults[index]
		t.recentFaultExpiry = time.Time{}
	} else if t.recentFaultExpiry.IsZero() {
		t.recentFaultExpiry = now.Add(reasonWindow)
	}
}

// isStartPending reports whether lastStart may still take effect, even if the printer has not echoed it.
func (t *stateTracker) isStartPending(now time.Time) bool {
	return t.lastStart.ID != "" && !t.lastStart.HasBegun && now.Sub(t.lastStart.SentAt) < slowStartTimeout
}

// isStartRejected reports whether the printer has failed lastStart without entering a busy state. A FAILED state or a
// code that predates the start is ignored, because a slow start also reports those.
func (t *stateTracker) isStartRejected(now time.Time) bool {
	if !t.isStartPending(now) || t.phase != printer.StateIdle {
		return false
	}
	name := t.resolveJobName()
	if name != t.lastStart.Name && name != t.lastStart.NameAtStart && name != "" {
		return false
	}
	if t.gcodeState == "FAILED" && t.lastStart.StateAtStart != "FAILED" {
		return true
	}
	fault, isFault := t.newClassifier().classifyError(t.printError)
	if !isFault || t.printError == t.lastStart.ErrorAtStart {
		return false
	}
	return fault.Kind == printer.FaultStartRefused || (t.gcodeState == "FAILED" && isStopCode(t.printError))
}

// failStart ends the job of a rejected start.
func (t *stateTracker) failStart(now time.Time) {
	t.job = connectors.Job{Name: t.lastStart.Name}
	t.lastStart.HasBegun = true
	t.isOutcomeAmbiguous = false
	t.isStopRequested = false
	if t.gcodeState == "FAILED" {
		t.outcomeDeadline = now.Add(t.cancelCodeTimeout)
		return
	}
	t.outcomeDeadline = time.Time{}
	t.failJob(now)
}

// resolveOutcome sets the outcome of a job that is no longer busy, or defers it until t.outcomeDeadline to wait for a
// code.
func (t *stateTracker) resolveOutcome(now time.Time) {
	isFailed := t.gcodeState == "FAILED"
	hasEnded := isFailed || t.checkpoint.exists() // IDLE ends a print only if a print was running
	fault, isFault := t.newClassifier().classifyError(t.printError)
	isStoppedByError := isFault && fault.Kind != printer.FaultAdvisory &&
		(isStopCode(t.printError) || fault.Kind == printer.FaultStartRefused)
	switch {
	case t.gcodeState == "FINISH":
		t.job.Outcome = printer.PrintFinished
	case t.isStopRequested || (hasEnded && isCancelCode(t.printError)) ||
		(isFailed && isCancelCode(t.getFreshFailReason())):
		t.job.Outcome = printer.PrintCancelled
	case hasEnded && (isStoppedByError || isPowerLossCode(t.printError)):
		t.failJob(now)
	case hasEnded && now.Before(t.outcomeDeadline): // the code of a pause can persist after a cancel
		return
	case isFailed:
		t.failJob(now)
	case hasEnded && t.isInterrupted:
		t.job.Outcome, t.job.Message = printer.PrintFailed, t.checkpoint.formatInterruptionMessage()
	}
	t.outcomeDeadline = time.Time{}
	t.checkpoint = checkpoint{}
}

func (t *stateTracker) getFreshFailReason() int64 {
	if t.failReason == t.staleReason {
		return 0
	}
	return t.failReason
}

func (t *stateTracker) failJob(now time.Time) {
	t.job.Outcome, t.job.Message = printer.PrintFailed, t.formatFailureMessage(now)
	if t.job.Message == "" {
		t.lateReasonDeadline = now.Add(reasonWindow)
	}
}

// addLateReason sets the message of a failed job whose code arrives after its outcome.
func (t *stateTracker) addLateReason(now time.Time) {
	if t.gcodeState != "FAILED" || t.job.Message != "" || t.resolveJobName() != t.job.Name ||
		!now.Before(t.lateReasonDeadline) {
		t.lateReasonDeadline = time.Time{}
		return
	}
	t.job.Message = t.formatFailureMessage(now)
}

// formatFailureMessage returns the codes of a failed job with their messages, or "" if the printer has reported none.
func (t *stateTracker) formatFailureMessage(now time.Time) string {
	var reasons []printer.Fault
	classifier := t.newClassifier()
	for _, value := range []int64{t.printError, t.getFreshFailReason()} {
		fault, isFault := classifier.classifyError(value)
		if isFault && fault.Kind != printer.FaultAdvisory {
			reasons = append(reasons, fault)
		}
	}
	classifier.isHalted = true
	for _, value := range t.hms {
		fault := classifier.classifyHMS(value)
		if fault.Kind.IsHazard() || (fault.Kind != printer.FaultAdvisory && !slices.Contains(t.staleHMS, value)) {
			reasons = append(reasons, fault)
		}
	}
	if t.recentFault.Code != "" && (t.recentFaultExpiry.IsZero() || now.Before(t.recentFaultExpiry)) {
		reasons = append(reasons, t.recentFault)
	}
	return formatReasons(reasons)
}

// formatReasons returns the first two distinct faults in reasons as one text, hazards first.
func formatReasons(reasons []printer.Fault) string {
	const maxReasons = 2
	slices.SortStableFunc(
		reasons,
		func(a, b printer.Fault) int { return min(rankUrgency(a.Kind), 1) - min(rankUrgency(b.Kind), 1) },
	)
	var texts []string
	for _, fault := range reasons {
		text := fault.Code + ": " + fault.Message
		if len(texts) < maxReasons && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, " ")
}
