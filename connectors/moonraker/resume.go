package moonraker

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
)

// resume resumes the print, and returns errcode.Refused with the macro's message if RESUME leaves it paused.
func (s *session) resume(ctx context.Context, _ bool) error {
	pause := s.findExecution(printer.CommandPause)
	if pause != nil && s.runScript(ctx, barrierScript) == nil {
		// a pause's last step cools the nozzle, and must not run after the resume
		_ = pause.waitForResult(ctx, printer.CommandPause)
	}
	if err := s.leaveStandby(ctx); err != nil {
		return err
	}
	// Another client's RESUME may be reheating, and a second run would repeat its moves over the running print.
	if err := s.synchronizeState(ctx, barrierScript); err != nil {
		return errcode.Errorf(errcode.Refused, "The resume command was not sent to %s. %v", s.id, err)
	}
	before := s.copyTracker()
	var err error
	s.withStateLock(func(tracker *stateTracker) { err = tracker.checkResumable(s.id) })
	switch {
	case !before.phase.IsBusy():
		return errcode.Errorf(errcode.Refused, "%s is %s, so the resume command was not sent.", s.id, before.phase)
	case before.phase != printer.StatePaused:
		return nil
	case err != nil:
		return err
	case before.isPausedByM25():
		return s.runScript(ctx, "M24")
	case before.macros.isIdleStateSet && !before.isInWarmUp() && !before.willResumeReheat():
		// A second PAUSE has saved the cooled nozzle's target, which RESUME would restore.
		if err := s.runScript(ctx, before.formatIdleStateScript("False")); err != nil {
			return err
		}
	}
	resumeErr := s.sendCommand(ctx, "printer.print.resume", nil)
	if resumeErr != nil && s.copyTracker().console.errorCount == before.console.errorCount {
		return resumeErr
	}
	if err := s.queryState(ctx); err != nil {
		return err
	}
	reason := s.findResumeRefusal(ctx, before.console)
	if reason == "" {
		return resumeErr
	}
	s.withStateLock(func(tracker *stateTracker) { tracker.recentError = recentError{} })
	if before.macros.isIdleStateSet {
		s.logIncompletePause(s.coolNozzle(ctx)) // the macro reheats before it aborts
	}
	return errcode.Errorf(errcode.Refused, "The RESUME macro of %s did not resume the print: %s", s.id, reason)
}

// findResumeRefusal returns the console output since the snapshot before, if the print is still paused.
func (s *session) findResumeRefusal(ctx context.Context, before console) string {
	deadline := time.Now().Add(maxPauseFlagLag) // without an error, the macro may resume from a delayed_gcode
	for {
		tracker := s.copyTracker()
		switch {
		case tracker.phase != printer.StatePaused || !tracker.hasPauseFlag:
			return ""
		case tracker.console.errorCount != before.errorCount:
			return tracker.console.lastError
		case tracker.console.infoCount == before.infoCount:
			return ""
		case time.Now().After(deadline) || sleep(ctx, statePollInterval) != nil:
			return tracker.console.lastInfo
		}
	}
}

// checkResumable returns an error that names printerID for a resume that Klipper would accept and then fail: after its
// idle timeout it is cold and not homed.
func (tracker *stateTracker) checkResumable(printerID string) error {
	isHomed := tracker.isHomed()
	isRunoutSensorEmpty := slices.ContainsFunc(tracker.sensors, func(candidate sensor) bool {
		return candidate.name == tracker.macros.runoutSensor && candidate.isEnabled && !candidate.hasFilament
	})
	switch nozzle := tracker.getActiveNozzle(); {
	case tracker.isFalsePause:
		return errcode.Errorf(
			errcode.Refused,
			"%s stopped without being paused, and cannot resume. Cancel the print.",
			printerID,
		)
	case tracker.macros.isIdleStateSet && isRunoutSensorEmpty: // RESUME would report this only after it has reheated
		return errcode.Errorf(errcode.Refused, "The %s of %s detects no filament. Load filament, and resume.",
			tracker.macros.runoutSensor, printerID)
	case tracker.isInWarmUp() &&
		(isHomed || tracker.isPausedByM25() || nozzle.targetC > 0 || tracker.findHeater("heater_bed").targetC > 0):
		// The print was paused in its warm-up, whose remaining steps still run.
	case !isHomed:
		return errcode.Errorf(
			errcode.Refused,
			"%s is not homed (the idle timeout disables the motors), so resuming would fail the print. Recover the "+
				"print at the printer, or cancel.",
			printerID,
		)
	case tracker.willResumeReheat():
	case nozzle.targetC < tracker.features.minExtrudeC ||
		nozzle.celsius < max(tracker.features.minExtrudeC, nozzle.targetC-15):
		return errcode.Errorf(
			errcode.Refused,
			"The nozzle of %s is at %.0f °C with a target of %.0f °C. Heat the nozzle with "+
				"printer_set_temperature, and resume after the target is reached.",
			printerID,
			nozzle.celsius,
			nozzle.targetC,
		)
	}
	return nil
}

func (tracker *stateTracker) isHomed() bool {
	return strings.Contains(tracker.homedAxes, "x") && strings.Contains(tracker.homedAxes, "y") &&
		strings.Contains(tracker.homedAxes, "z")
}

// willResumeReheat reports whether the RESUME macro heats the nozzle and waits for it.
func (tracker *stateTracker) willResumeReheat() bool {
	if tracker.macros.hasIdleState {
		hasPrintingTarget := tracker.macros.isRestoreEnabled &&
			tracker.macros.savedNozzleC >= tracker.features.minExtrudeC
		return hasPrintingTarget && (tracker.macros.isIdleStateSet || tracker.hasIdleTimeoutExpired)
	}
	return tracker.features.hasReheatingResume
}
