package moonraker

import (
	"context"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
)

const (
	heatersOffScript = "TURN_OFF_HEATERS"
	// resetFileScript ends a print without CANCEL_PRINT, and so without moving the toolhead.
	resetFileScript = "SDCARD_RESET_FILE"
)

// cancel ends the print. If isRepeat is true, it synchronizes the state first. It also switches the heaters off if no
// CANCEL_PRINT macro does so.
func (s *session) cancel(ctx context.Context, isRepeat bool) error {
	if isRepeat || s.mayHaveQueuedGCode() {
		if err := s.synchronizeState(ctx, barrierScript); err != nil {
			return err
		}
	}
	defer s.suppressErrors()()
	tracker := s.copyTracker()
	switch {
	case !tracker.phase.IsBusy():
		return nil
	case tracker.isFalsePause || tracker.isPausedByM25():
		return s.runScript(ctx, resetFileScript, heatersOffScript)
	}
	if err := s.sendCommand(ctx, "printer.print.cancel", nil); err != nil || tracker.features.hasCancelMacro {
		return err
	}
	if err := s.runScript(ctx, heatersOffScript); err != nil {
		return errcode.Errorf(
			errcode.OutcomeUnknown,
			"The print was cancelled, and the heaters may still be on; check the heaters of %s. %v", s.id,
			err,
		)
	}
	return nil
}

// stopSafely switches every heater off and ends the print, if there is one. It succeeds whenever Klippy is not ready,
// because the microcontroller has then disabled the heaters.
func (s *session) stopSafely(ctx context.Context) error {
	if s.copyTracker().klippyState != "ready" {
		return nil
	}
	err := s.executeOnce(ctx, printer.CommandSafeStop, heatersOffScript, s.stopHeatersAndPrint)
	if err == nil {
		return nil
	}
	_ = s.queryState(ctx) // after a failure the last known state is used
	if s.copyTracker().klippyState != "ready" {
		return nil
	}
	return err
}

func (s *session) stopHeatersAndPrint(ctx context.Context, isRepeat bool) error {
	if isRepeat || s.mayHaveQueuedGCode() || !s.copyTracker().phase.IsBusy() {
		if err := s.synchronizeState(ctx, heatersOffScript); err != nil {
			return err
		}
	}
	defer s.suppressErrors()()
	tracker := s.copyTracker()
	if tracker.phase.IsBusy() && !tracker.isFalsePause && !tracker.isPausedByM25() {
		// The three requests are queued together, so that the file runs no further line between them. They
		// are separate requests, so that the last runs even if the cancel macro fails or the connection drops.
		heatersOff := s.sendRequest(ctx, scriptMethod, params{"script": heatersOffScript}, nil)
		defer s.releaseCall(heatersOff)
		cancel := s.sendRequest(ctx, "printer.print.cancel", nil, nil)
		defer s.releaseCall(cancel)
		if err := s.synchronizeState(ctx, heatersOffScript); err != nil {
			return errcode.Errorf(errcode.OutcomeUnknown, "%v", err)
		}
	}
	after := s.copyTracker()
	// another client's start command was queued behind the cancel
	if !after.phase.IsBusy() || after.filename != tracker.filename {
		return nil
	}
	return s.runScript(ctx, heatersOffScript, resetFileScript, "CLEAR_PAUSE")
}
