package moonraker

import (
	"context"
	"encoding/json"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
)

// If the RESUME macro does not reheat, the farm's pause cannot switch the nozzle off: a resume at the printer would
// fail the print. It lowers the nozzle to a standby target at which Klipper still extrudes. The farm's resume reheats
// first, and after any other resume the poller restores the target, without a token.

const (
	// standbyKey is the Dependencies.SaveState key of the current standby.
	standbyKey = "nozzle_standby"
	// standbyMarginC keeps the controller's undershoot above min_extrude_temp.
	standbyMarginC = 10
	// defaultMinExtrudeC is Klipper's default. A lower min_extrude_temp does not lower the temperature at which
	// filament flows.
	defaultMinExtrudeC = 170
	reheatToleranceC   = 3
	reheatTimeout      = 5 * time.Minute
)

// standby is a nozzle that the farm's pause has lowered from PrintingC to StandbyC.
type standby struct {
	Filename   string  `json:"filename"`
	HeaterName string  `json:"heater"`
	PrintingC  float64 `json:"printing_c"`
	StandbyC   float64 `json:"standby_c"`
}

// isActive reports whether tracker shows the same print, with the target that the standby set.
func (s standby) isActive(tracker *stateTracker) bool {
	return tracker.phase.IsBusy() && tracker.filename == s.Filename &&
		tracker.findHeater(s.HeaterName).targetC == s.StandbyC
}

func (s *session) loadStandby() (stored standby, found bool) {
	text := s.deps.LoadState(standbyKey)
	found = text != "" && json.Unmarshal([]byte(text), &stored) == nil
	return stored, found
}

// saveStandby saves text under standbyKey. It only logs a failure: LoadState still returns the value until the process
// exits.
func (s *session) saveStandby(ctx context.Context, text string) {
	if err := s.deps.SaveState(ctx, standbyKey, text); err != nil {
		s.deps.Log.Warn("cannot save the nozzle's target to restore", "standby", text, "error", err)
	}
}

// enterStandby lowers the target of nozzle, which belongs to the paused print of tracker, unless it is already at or
// below the standby target.
func (s *session) enterStandby(ctx context.Context, tracker *stateTracker, nozzle heaterState) error {
	standbyC := max(tracker.features.minExtrudeC, defaultMinExtrudeC) + standbyMarginC
	if nozzle.targetC <= standbyC {
		return nil
	}
	encoded, err := json.Marshal(standby{
		Filename:   tracker.filename,
		HeaterName: nozzle.name,
		PrintingC:  nozzle.targetC,
		StandbyC:   standbyC,
	})
	if err != nil {
		return err
	}
	s.saveStandby(ctx, string(encoded))
	if err := s.runScript(ctx, formatTargetScript(nozzle, standbyC)); err != nil {
		return err
	}
	return s.queryState(ctx)
}

// leaveStandby reheats a nozzle that is in standby, and waits for it. The wait holds
// no G-code lock, so that a cancel or a safe stop is not queued behind it.
func (s *session) leaveStandby(ctx context.Context) error {
	stored, found := s.loadStandby()
	var isDue bool
	s.withStateLock(func(tracker *stateTracker) {
		isDue = found && stored.isActive(tracker) && tracker.phase == printer.StatePaused && tracker.isHomed()
	})
	if !isDue {
		return nil
	}
	if err := s.restoreNozzleTarget(ctx, heaterState{name: stored.HeaterName, targetC: stored.PrintingC}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, reheatTimeout)
	defer cancel()
	for {
		var nozzle heaterState
		var isPaused bool
		s.withStateLock(func(tracker *stateTracker) {
			nozzle = tracker.findHeater(stored.HeaterName)
			isPaused = tracker.phase == printer.StatePaused
		})
		if !isPaused || nozzle.celsius >= nozzle.targetC-reheatToleranceC {
			return nil
		}
		if s.ctx.Err() != nil || sleep(ctx, statePollInterval) != nil {
			return errcode.Errorf(
				errcode.OutcomeUnknown,
				"%s was not resumed, and its nozzle is heating: actual %.0f °C, target %.0f °C. Retry the resume "+
					"command after the target is reached.",
				s.id,
				nozzle.celsius,
				nozzle.targetC,
			)
		}
	}
}

// restoreStandbyNozzle undoes enterStandby once the pause has ended outside the farm. It does not wait for the
// response.
func (s *session) restoreStandbyNozzle() {
	stored, found := s.loadStandby()
	if !found || s.findExecution(printer.CommandPause) != nil {
		return
	}
	var isPaused, isActive bool
	s.withStateLock(func(tracker *stateTracker) {
		isPaused, isActive = tracker.phase == printer.StatePaused, stored.isActive(tracker)
	})
	switch {
	case isPaused:
	case !isActive:
		s.saveStandby(s.ctx, "")
	case s.isRestoringNozzle.CompareAndSwap(false, true):
		s.taskGroup.Go(connectors.WrapWithRecovery(s.ctx, func() {
			defer s.isRestoringNozzle.Store(false)
			if err := s.restoreNozzleTarget(
				s.ctx,
				heaterState{name: stored.HeaterName, targetC: stored.PrintingC},
			); err != nil {
				s.deps.Log.Warn("cannot restore the nozzle's target", "target_c", stored.PrintingC, "error", err)
				return
			}
			s.saveStandby(s.ctx, "")
		}))
	}
}
