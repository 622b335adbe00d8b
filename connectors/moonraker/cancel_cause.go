package moonraker

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/lenientjson"
)

// With "on_error_gcode: CANCEL_PRINT", the default of Mainsail and Fluidd, Klipper reports a G-code error as a
// cancelled print with no message. Only an error line on the console distinguishes it from an operator's cancel.

const (
	// errorTTL is the maximum duration of a cancel macro, from the error that started it.
	errorTTL = 30 * time.Second
	// pausedErrorTTL applies to an error during a pause, which originates from the file only if the print has just
	// resumed.
	pausedErrorTTL = time.Second
	// progressLag and maxLateUpdates limit the time and the number of status updates after an error in which file
	// progress is treated as preceding that error.
	progressLag    = 600 * time.Millisecond
	maxLateUpdates = 2
	// storedErrorTTLS replaces errorTTL in the G-code store, which has no file progress with which to exclude an error.
	storedErrorTTLS = 10
	// cancelCauseKey is the Dependencies.SaveState key of the last cancelCause.
	cancelCauseKey = "cancel_cause"
)

// recentError is an error line after which no file progress has been observed.
type recentError struct {
	message      string
	ttl          time.Duration
	observedAt   time.Time // set by the next evaluateState
	filePosition int64
	advanceCount int
}

// cancelReview is the state of the wait for an error line, which Moonraker can deliver after the cancelled state.
type cancelReview int

const (
	reviewDisabled cancelReview = iota // there is no session to complete a review
	reviewIdle
	reviewPending
	reviewComplete
)

func (tracker *stateTracker) recordError(message string) {
	if tracker.cancelRequestCount > 0 || isRequestError(message) {
		return
	}
	tracker.recentError = recentError{message: message, ttl: errorTTL, filePosition: tracker.filePosition}
	if tracker.phase == printer.StatePaused {
		tracker.recentError.ttl = pausedErrorTTL
	}
}

// isRequestError reports whether message rejects a start or a resume, and so cannot originate from a line of the file.
func isRequestError(message string) bool {
	markers := []string{"SD busy", "Unable to open file", "Resume aborted"}
	return slices.ContainsFunc(markers, func(marker string) bool { return strings.Contains(message, marker) })
}

// expireError drops recentError once it cannot be the cause of a cancel.
func (tracker *stateTracker) expireError(now time.Time) {
	e := &tracker.recentError
	if e.message == "" {
		return
	}
	if e.observedAt.IsZero() {
		e.observedAt = now
	}
	age := now.Sub(e.observedAt)
	hasAdvanced := tracker.filePosition > 0 && tracker.filePosition != e.filePosition
	if hasAdvanced {
		e.filePosition = tracker.filePosition
		e.advanceCount++
	}
	if age > e.ttl || (hasAdvanced && age > progressLag) || e.advanceCount > maxLateUpdates {
		*e = recentError{}
	}
}

// classifyCancel returns the job of the print called name, which Klipper reports as cancelled. It has no outcome until
// the review is complete.
func (tracker *stateTracker) classifyCancel(name string) connectors.Job {
	if tracker.recentError.message == "" && (tracker.review == reviewIdle || tracker.review == reviewPending) {
		tracker.review = reviewPending
		return connectors.Job{Name: name}
	}
	if tracker.review != reviewDisabled {
		tracker.review = reviewIdle
	}
	return cancelCause{Name: name, Error: tracker.recentError.message}.toJob()
}

// completeCancelReview waits for one round trip to Klippy, which guarantees that all earlier error lines have been
// received.
func (s *session) completeCancelReview() {
	// sendQuery closes the session if the connection has failed
	_ = s.refreshObjects(s.ctx, buildFieldSelection([]string{"print_stats"}))
	if s.ctx.Err() != nil {
		return
	}
	s.updateAndNotify(func(tracker *stateTracker) {
		if tracker.review == reviewPending {
			tracker.review = reviewComplete
		}
	})
	s.withStateLock(func(tracker *stateTracker) {
		if tracker.review == reviewComplete { // the state is no longer cancelled
			tracker.review = reviewIdle
		}
	})
}

// suppressErrors prevents error lines from classifying a cancel that this connector sent as a failure, until the
// returned function release is called.
func (s *session) suppressErrors() (release func()) {
	s.withStateLock(func(tracker *stateTracker) {
		tracker.cancelRequestCount++
		tracker.recentError = recentError{}
	})
	return func() { s.withStateLock(func(tracker *stateTracker) { tracker.cancelRequestCount-- }) }
}

// cancelCause is the classification of one cancelled print. It is saved, so that a reconnect repeats the outcome.
type cancelCause struct {
	Name      string  `json:"name"`
	DurationS float64 `json:"duration_s"`
	Error     string  `json:"error,omitempty"`
}

func (c cancelCause) toJob() connectors.Job {
	if c.Error == "" {
		return connectors.Job{Name: c.Name, Outcome: printer.PrintCancelled}
	}
	return connectors.Job{Name: c.Name, Outcome: printer.PrintFailed, Message: c.Error}
}

// saveCancelCause stores the classification of the print that tracker shows as cancelled, if it differs from
// progress.savedCause.
func (s *session) saveCancelCause(progress *pollProgress, tracker *stateTracker) {
	cause := cancelCause{Name: tracker.job.Name, DurationS: tracker.printSeconds, Error: tracker.job.Message}
	if tracker.jobState != "cancelled" || tracker.klippyState != "ready" || tracker.job.Outcome == "" ||
		!lenientjson.SetValue(&progress.savedCause, cause) {
		return
	}
	encoded, _ := json.Marshal(cause) // strings and a finite number
	if err := s.deps.SaveState(s.ctx, cancelCauseKey, string(encoded)); err != nil {
		s.deps.Log.Warn("cannot save the cause of a cancelled print", "file", cause.Name, "error", err)
	}
}

// recoverLastJob sets the job of a print that ended before this connection, if Klipper's state lacks its outcome or
// cause.
func (s *session) recoverLastJob() {
	tracker := s.copyTracker()
	if tracker.jobState != "standby" && tracker.jobState != "cancelled" {
		return
	}
	history, _ := s.sendQuery(s.ctx, "server.history.list", params{"limit": 1, "order": "desc"}, nil)
	historyRow := history.Get("jobs.0")
	cause := cancelCause{Name: tracker.filename, DurationS: tracker.printSeconds}
	if tracker.jobState == "standby" { // a restart of Klippy cleared the outcome
		s.withStateLock(func(tracker *stateTracker) { tracker.applyHistoryRow(historyRow) })
		job := s.copyTracker().job
		if job.Outcome != printer.PrintCancelled {
			return
		}
		cause = cancelCause{Name: job.Name, DurationS: historyRow.Get("print_duration").Num}
	}
	cause.Error = s.findMissedError(cause, historyRow)
	s.withStateLock(func(tracker *stateTracker) { tracker.job = cause.toJob() })
}

// findMissedError returns the error that cancelled the print that cause identifies, or "". historyRow is the newest row
// of Moonraker's history.
func (s *session) findMissedError(cause cancelCause, historyRow gjson.Result) string {
	const durationToleranceS = 2 // the history samples print_duration
	var saved cancelCause
	err := json.Unmarshal([]byte(s.deps.LoadState(cancelCauseKey)), &saved)
	if err == nil && saved.Name == cause.Name && math.Abs(saved.DurationS-cause.DurationS) < durationToleranceS {
		return saved.Error
	}
	endTimeS := 0.0
	if lenientjson.SanitizeText(historyRow.Get("filename").Str) == cause.Name {
		endTimeS = historyRow.Get("end_time").Num
	}
	return findFileError(s.fetchConsoleEntries(s.ctx), endTimeS)
}

// findFileError returns the error in entries that ended the last print, or "". endTimeS is 0 if it is unknown.
func findFileError(entries []consoleEntry, endTimeS float64) (message string) {
	// an error that follows a console command within this delay is attributed to that command
	const commandErrorDelayS = 1
	commandTimeS := math.Inf(-1)
	for _, entry := range entries {
		switch {
		case entry.text == fileSelectedLine:
			message, commandTimeS = "", math.Inf(-1)
			if entry.timeS > endTimeS { // a print that ends within one update has no row in the history
				endTimeS = 0
			}
		case entry.timeS > cmp.Or(endTimeS, math.Inf(1)):
		case entry.isCommand && strings.Contains(strings.ToUpper(entry.text), "CANCEL_PRINT"):
			message, commandTimeS = "", entry.timeS
		case entry.isCommand && !isAutomaticCommand(entry.text):
			commandTimeS = entry.timeS
		case entry.isCommand || !strings.HasPrefix(entry.text, errorPrefix):
		case entry.timeS-commandTimeS < commandErrorDelayS || isRequestError(entry.text):
		case endTimeS-entry.timeS <= storedErrorTTLS:
			message = parseResponseText(entry.text)
		}
	}
	return message
}

// isAutomaticCommand reports whether script is one that the farm or Moonraker sends during a print, and that cannot
// fail.
func isAutomaticCommand(script string) bool {
	markers := []string{"SDCARD_PRINT_FILE", "TIMELAPSE", "HYPERLAPSE", "SET_IDLE_TIMEOUT", barrierScript}
	return slices.ContainsFunc(markers, func(marker string) bool { return strings.Contains(script, marker) })
}
