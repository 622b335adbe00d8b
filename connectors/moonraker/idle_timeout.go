package moonraker

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
)

// Klipper's idle timeout also runs during a pause, and on expiry switches off the heaters and the motors. A pause
// command extends the timeout, and the poller restores it when the pause has ended for any reason. This restoration and
// the nozzle restoration in standby.go are the only G-code that is sent without a token.

const (
	extendedIdleTimeoutS = 24 * 60 * 60
	// originalIdleTimeoutKey is the Dependencies.SaveState key of the timeout to restore. It is retained until the
	// print ends.
	originalIdleTimeoutKey = "original_idle_timeout_s"
)

func formatIdleTimeoutScript(seconds float64) string {
	return "SET_IDLE_TIMEOUT TIMEOUT=" + strconv.FormatFloat(seconds, 'f', -1, 64)
}

// loadOriginalIdleTimeout returns the timeout that a pause replaced, or 0.
func (s *session) loadOriginalIdleTimeout() float64 {
	seconds, _ := strconv.ParseFloat(s.deps.LoadState(originalIdleTimeoutKey), 64) // an empty value gives 0
	return seconds
}

// saveOriginalIdleTimeout only logs a failure: LoadState still returns the value until the process exits.
func (s *session) saveOriginalIdleTimeout(ctx context.Context, value string) {
	if err := s.deps.SaveState(ctx, originalIdleTimeoutKey, value); err != nil {
		s.deps.Log.Warn("cannot save the idle timeout to restore", "timeout_s", value, "error", err)
	}
}

// extendIdleTimeout replaces originalS, the idle timeout before the pause, and returns once Klipper has run the
// request. If originalS is already long enough, the request is a no-op that serves as a barrier.
func (s *session) extendIdleTimeout(ctx context.Context, originalS float64) error {
	isExtended := originalS == extendedIdleTimeoutS && s.loadOriginalIdleTimeout() > 0
	if originalS >= extendedIdleTimeoutS && !isExtended {
		return s.runScript(ctx, barrierScript)
	}
	s.idleTimeoutMu.Lock()
	if !isExtended {
		s.saveOriginalIdleTimeout(ctx, fmt.Sprint(originalS))
	}
	extension := s.sendRequest(ctx, scriptMethod, params{"script": formatIdleTimeoutScript(extendedIdleTimeoutS)}, nil)
	s.idleTimeoutMu.Unlock()
	return s.waitForCommand(ctx, extension)
}

// restoreIdleTimeout undoes extendIdleTimeout if the pause has ended and nothing else has changed the timeout. It does
// not wait for the response, and a later poll retries a failed request.
func (s *session) restoreIdleTimeout() {
	if !s.idleTimeoutMu.TryLock() {
		return
	}
	defer s.idleTimeoutMu.Unlock()
	originalS := s.loadOriginalIdleTimeout()
	if !(originalS > 0) || s.findExecution(printer.CommandPause) != nil {
		return
	}
	switch tracker := s.copyTracker(); {
	case tracker.klippyState != "ready" || tracker.phase == printer.StatePaused:
	case tracker.idleTimeoutS != extendedIdleTimeoutS:
		if !tracker.phase.IsBusy() { // until then, an extension of an earlier connection may still be queued
			s.saveOriginalIdleTimeout(s.ctx, "")
		}
	case s.isRestoringIdleTimeout.CompareAndSwap(false, true):
		restoration := s.sendRequest(s.ctx, scriptMethod, params{"script": formatIdleTimeoutScript(originalS)},
			func(tracker *stateTracker, _ gjson.Result) { tracker.idleTimeoutS = originalS })
		s.taskGroup.Go(connectors.WrapWithRecovery(s.ctx, func() {
			defer s.isRestoringIdleTimeout.Store(false)
			ctx, cancel := context.WithTimeout(s.ctx, s.timing.queryTimeout)
			defer cancel()
			if err := s.waitForCommand(ctx, restoration); err != nil {
				s.deps.Log.Warn("cannot restore the idle timeout", "timeout_s", originalS, "error", err)
			}
		}))
	}
}

// inferIdleTimeout returns the current timeout of a Klipper that does not report it, such as Creality's fork.
// configuredS is the timeout in its configuration.
func (s *session) inferIdleTimeout(configuredS float64) float64 {
	seconds := configuredS
	if s.loadOriginalIdleTimeout() > 0 {
		seconds = extendedIdleTimeoutS
	}
	for _, entry := range s.fetchConsoleEntries(s.ctx) {
		newS, isIdleTimeoutResponse := parseIdleTimeoutResponse(entry.text)
		if isIdleTimeoutResponse {
			seconds = newS
		} else if strings.HasPrefix(entry.text, infoPrefix+"Klipper state: ") { // Klippy restarted
			seconds = configuredS
		}
	}
	return seconds
}
