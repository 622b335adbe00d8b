package moonraker

import (
	"context"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/connectors/lenientjson"
)

const (
	errorPrefix = "!! "
	infoPrefix  = "// "
	// fileSelectedLine is the response that Klipper emits at the start of each print.
	fileSelectedLine = "File selected"
)

// console summarizes Klipper's G-code responses. A command compares the counts before and after it runs.
type console struct {
	errorCount, infoCount, alreadyPausedCount int
	lastError, lastInfo                       string
}

// applyResponse processes one notify_gcode_response. It does not retain line.
func (tracker *stateTracker) applyResponse(line string) {
	seconds, isIdleTimeoutResponse := parseIdleTimeoutResponse(line)
	switch {
	case isIdleTimeoutResponse:
		tracker.idleTimeoutS = seconds
	case line == fileSelectedLine:
		tracker.recentError = recentError{}
	case strings.HasPrefix(line, errorPrefix):
		tracker.console.errorCount++
		tracker.console.lastError = parseResponseText(line)
		tracker.recordError(tracker.console.lastError)
	case strings.Contains(line, "Print already paused"):
		tracker.console.alreadyPausedCount++
	case strings.HasPrefix(line, infoPrefix+"action:"):
	case strings.HasPrefix(line, infoPrefix), strings.HasPrefix(line, "echo: "):
		tracker.console.infoCount++
		tracker.console.lastInfo = parseResponseText(line)
	}
}

// parseResponseText returns the response in line without its prefix, which ends at the first space.
func parseResponseText(line string) string {
	_, text, _ := strings.Cut(line, " ")
	return unwrapErrorMessage(lenientjson.SanitizeText(text))
}

// parseIdleTimeoutResponse returns the timeout in line, and whether line is a response to SET_IDLE_TIMEOUT.
func parseIdleTimeoutResponse(line string) (seconds float64, ok bool) {
	value, ok := strings.CutPrefix(line, infoPrefix+"idle_timeout: Timeout set to ")
	if !ok {
		return 0, false
	}
	seconds, err := strconv.ParseFloat(strings.TrimSuffix(value, " s"), 64)
	return seconds, err == nil && seconds > 0 && seconds < 1<<53
}

// consoleEntry is a command or a response in Moonraker's G-code store.
type consoleEntry struct {
	text      string
	timeS     float64 // on the clock of Moonraker's host
	isCommand bool
}

// fetchConsoleEntries returns the latest entries of the store, oldest first, or none if the request fails.
func (s *session) fetchConsoleEntries(ctx context.Context) (entries []consoleEntry) {
	store, _ := s.sendQuery(ctx, "server.gcode_store", params{"count": 1000}, nil)
	lenientjson.ForEachItem(store.Get("gcode_store"), func(item gjson.Result) {
		entries = append(entries, consoleEntry{
			text: item.Get("message").Str, timeS: item.Get("time").Num, isCommand: item.Get("type").Str == "command",
		})
	})
	return entries
}
