package moonraker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
)

const (
	// maxPauseAttempts limits the attempts of a pause command that coincides with a macro's brief pause.
	maxPauseAttempts  = 3
	statePollInterval = 20 * time.Millisecond
)

// errPauseUndone indicates that Klipper ignored a pause command as "already paused", although the print continues.
var errPauseUndone = errors.New("a macro had already paused the print, and resumes the print automatically")

// pause pauses the print, extends the idle timeout, and cools the nozzle where that is safe. If isRepeat is true, it
// synchronizes the state first. It returns connectors.ErrAlreadyPaused if a macro or an operator paused the print
// first.
func (s *session) pause(ctx context.Context, isRepeat bool) error {
	initial := s.copyTracker()
	barrier := barrierScript
	hasParkedFrames := initial.macros.areFramesEnabled && initial.macros.isParkEnabled
	if hasParkedFrames {
		barrier = initial.formatSuspendFramesScript()
		defer s.enableFrames(ctx)
	}
	if isRepeat || hasParkedFrames || s.mayHaveQueuedGCode() {
		if err := s.synchronizeState(ctx, barrier); err != nil {
			return err
		}
	}
	var err error
	for range maxPauseAttempts {
		err = s.attemptPause(ctx, &initial)
		if !errors.Is(err, errPauseUndone) {
			return err
		}
	}
	return errcode.Errorf(errcode.OutcomeUnknown, "%s ignored %d pause commands: %v.", s.id, maxPauseAttempts, err)
}

// attemptPause sends at most one PAUSE. initial is the state at the start of the command.
func (s *session) attemptPause(ctx context.Context, initial *stateTracker) error {
	before, err := s.waitForMacroPause(ctx)
	switch {
	case err != nil || !before.phase.IsBusy():
		return err
	case before.phase == printer.StatePaused:
		return s.adoptPause(ctx, initial, &before)
	}
	var request *rpcCall
	if before.hasPauseFlag { // a stale flag, with which Klipper returns ok and continues printing
		request = s.sendRequest(ctx, scriptMethod, params{"script": "CLEAR_PAUSE\nPAUSE"}, nil)
	} else {
		request = s.sendRequest(ctx, "printer.print.pause", nil, nil)
	}
	// The extension is queued immediately after the pause, so that it also runs if the connection drops.
	var extensionErr error
	if request.sendErr == nil {
		extensionErr = s.extendIdleTimeout(ctx, before.idleTimeoutS)
	}
	if err := s.waitForCommand(ctx, request); err != nil {
		return err
	}
	if err := s.queryState(ctx); err != nil {
		return err
	}
	after := s.copyTracker()
	switch {
	case !after.phase.IsBusy():
		return nil
	case after.console.alreadyPausedCount != before.console.alreadyPausedCount:
		return s.repairJoinedPause(ctx, &before, &after)
	}
	s.completePause(ctx, extensionErr)
	return nil
}

// waitForMacroPause returns the state once no macro's own pause is in progress, during which a PAUSE macro would park
// and retract a second time. A pause flag on a running print is then stale.
func (s *session) waitForMacroPause(ctx context.Context) (stateTracker, error) {
	for isSynchronized := false; ; {
		tracker := s.copyTracker()
		switch {
		case tracker.isTimelapsePause && s.ctx.Err() == nil:
			isSynchronized = false
			if err := sleep(ctx, statePollInterval); err != nil {
				return tracker, classifyCommandError(s.id, "printer.print.pause", errNotSent)
			}
		case tracker.hasPauseFlag && tracker.phase != printer.StatePaused && !tracker.isPauseFlagStale &&
			!isSynchronized:
			isSynchronized = true
			if err := s.synchronizeState(ctx, barrierScript); err != nil {
				return tracker, err
			}
		default:
			return tracker, nil
		}
	}
}

// adoptPause handles a pause command for a print that was already paused before PAUSE was sent. initial is the state
// when the command began, and paused is the state that shows the pause.
func (s *session) adoptPause(ctx context.Context, initial, paused *stateTracker) error {
	if paused.isPausedByFarm {
		return nil
	}
	extensionErr := s.extendIdleTimeout(ctx, paused.idleTimeoutS)
	wasQueuedByFarm := initial.isGCodeQueueUnknown && initial.phase != printer.StatePaused && !initial.hasPauseFlag &&
		paused.console.alreadyPausedCount == initial.console.alreadyPausedCount
	if wasQueuedByFarm {
		s.completePause(ctx, extensionErr)
		return nil
	}
	s.logIncompletePause(extensionErr)
	return connectors.ErrAlreadyPaused
}

// completePause runs after this connector's PAUSE. The print is paused even if extensionErr is set or cooling the
// nozzle fails.
func (s *session) completePause(ctx context.Context, extensionErr error) {
	s.withStateLock(func(tracker *stateTracker) { tracker.isPausedByFarm = tracker.phase == printer.StatePaused })
	s.logIncompletePause(errors.Join(extensionErr, s.coolNozzle(ctx)))
}

func (s *session) logIncompletePause(err error) {
	if err != nil {
		s.deps.Log.Warn("the print is paused, but the idle timeout extension or nozzle cooling failed", "error", err)
	}
}

// repairJoinedPause reverts the effects of a PAUSE macro that ran during another pause, between the states before and
// after.
func (s *session) repairJoinedPause(ctx context.Context, before, after *stateTracker) error {
	printingC := before.getActiveNozzle().targetC
	minExtrudeC := after.features.minExtrudeC
	if after.phase != printer.StatePaused {
		// The other macro resumes without reheating a nozzle that this PAUSE has cooled.
		if printingC >= minExtrudeC && after.getActiveNozzle().targetC < minExtrudeC {
			s.logIncompletePause(s.restoreNozzleTarget(ctx, before.getActiveNozzle()))
		}
		return errPauseUndone
	}
	// A second run of Creality's PAUSE stores its own standby temperature as the one to resume at.
	name := findMacroName(after.features.objects, printerParamMacro)
	savedC := after.macros.crealityNozzleC
	if savedC > 0 && savedC < minExtrudeC && printingC >= minExtrudeC {
		script := fmt.Sprintf("SET_GCODE_VARIABLE MACRO=%s VARIABLE=hotend_temp VALUE=%g", name, printingC)
		s.logIncompletePause(s.runScript(ctx, script))
	}
	return connectors.ErrAlreadyPaused
}
