package moonraker

import (
	"context"
	"fmt"

	"github.com/printherd/printherd/bus/printer"
)

// formatTargetScript returns the G-code that sets the target of nozzle to celsius. The nozzle's name must satisfy
// isExtruder.
func formatTargetScript(nozzle heaterState, celsius float64) string {
	return fmt.Sprintf("SET_HEATER_TEMPERATURE HEATER=%s TARGET=%g", nozzle.name, celsius)
}

// formatIdleStateScript returns the G-code that assigns value, "True" or "False", to the variable that makes Mainsail's
// and Fluidd's RESUME reheat.
func (tracker *stateTracker) formatIdleStateScript(value string) string {
	name := findMacroName(tracker.features.objects, resumeMacro)
	return fmt.Sprintf("SET_GCODE_VARIABLE MACRO=%s VARIABLE=idle_state VALUE=%s", name, value)
}

// coolNozzle switches off the nozzle of a paused print if the printer's RESUME macro can reheat it, and otherwise
// lowers the nozzle to the standby target. An operator may resume at the printer at any time.
func (s *session) coolNozzle(ctx context.Context) error {
	tracker := s.copyTracker()
	nozzle := tracker.getActiveNozzle()
	isReheatable := tracker.macros.hasIdleState && tracker.macros.isRestoreEnabled &&
		tracker.macros.savedNozzleC == nozzle.targetC
	if tracker.phase != printer.StatePaused || !tracker.hasPauseFlag || !isExtruder(nozzle.name) {
		return nil
	}
	if !isReheatable {
		return s.enterStandby(ctx, &tracker, nozzle)
	}
	if err := s.runScript(ctx, tracker.formatIdleStateScript("True"), formatTargetScript(nozzle, 0)); err != nil {
		return err
	}
	if err := s.queryState(ctx); err != nil {
		return err
	}
	after := s.copyTracker()
	if after.phase.IsBusy() && !after.hasPauseFlag && after.getActiveNozzle().targetC == 0 {
		return s.restoreNozzleTarget(ctx, nozzle) // a resume arrived just before the script
	}
	return nil
}

// restoreNozzleTarget sets nozzle back to its target, unless the farm is stopping the print.
func (s *session) restoreNozzleTarget(ctx context.Context, nozzle heaterState) error {
	isStopping := s.findExecution(printer.CommandSafeStop) != nil || s.findExecution(printer.CommandCancel) != nil
	if isStopping || !isExtruder(nozzle.name) {
		return nil
	}
	if err := s.runScript(ctx, formatTargetScript(nozzle, nozzle.targetC)); err != nil {
		return err
	}
	return s.queryState(ctx)
}
