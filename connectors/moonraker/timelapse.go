package moonraker

import (
	"context"
	"fmt"
	"time"

	"github.com/printherd/printherd/bus/printer"
)

// moonraker-timelapse pauses the print for each frame and to render the video, and then resumes it.
// Such a pause is reported as printing, until it has lasted so long that the macro must be stuck.
const (
	frameTimeout  = time.Minute
	renderTimeout = 30 * time.Minute
	renderStage   = "rendering the timelapse"
)

func (tracker *stateTracker) formatEnableFramesScript(value string) string {
	name := findMacroName(tracker.features.objects, frameMacro)
	return fmt.Sprintf("SET_GCODE_VARIABLE MACRO=%s VARIABLE=enable VALUE=%s", name, value)
}

// formatSuspendFramesScript returns the G-code that prevents a new frame from starting just before the farm's PAUSE.
// Creality's PAUSE macro would cool the nozzle inside that frame, and the frame would then resume the print without
// reheating it.
func (tracker *stateTracker) formatSuspendFramesScript() string {
	script := tracker.formatEnableFramesScript("False")
	if tracker.macros.isHyperlapseRunning { // its frames are timer-driven, and each would resume the paused print
		script += "\nHYPERLAPSE ACTION=STOP"
	}
	return script
}

// enableFrames undoes formatSuspendFramesScript, except for the hyperlapse. It does not wait for the response, which
// the result of a pause must not depend on, and it runs even if ctx is done.
func (s *session) enableFrames(ctx context.Context) {
	tracker := s.copyTracker()
	script := tracker.formatEnableFramesScript("True")
	s.releaseCall(s.sendRequest(context.WithoutCancel(ctx), scriptMethod, params{"script": script}, nil))
}

// evaluateTimelapse sets isTimelapsePause. It runs before phase is updated.
func (tracker *stateTracker) evaluateTimelapse(now time.Time) {
	// The macro clears its variable just before the print resumes.
	isResuming := tracker.isTimelapsePause && tracker.jobState == "paused" && !tracker.hasPauseFlag
	if !tracker.macros.isTakingFrame && !tracker.macros.isRendering && !isResuming {
		tracker.timelapseSince = time.Time{}
		tracker.isTimelapsePause = false
		return
	}
	if tracker.timelapseSince.IsZero() {
		tracker.timelapseSince = now
	}
	timeout := frameTimeout
	if tracker.macros.isRendering {
		timeout = renderTimeout
	}
	isRunning := tracker.klippyState == "ready" && (tracker.jobState == "printing" || tracker.jobState == "paused")
	tracker.isTimelapsePause = isRunning && tracker.phase != printer.StatePaused &&
		now.Sub(tracker.timelapseSince) < timeout
}
