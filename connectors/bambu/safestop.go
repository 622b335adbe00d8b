package bambu

import (
	"context"
	"time"

	"github.com/printherd/printherd/bus/printer"
)

// heatersOffGCode switches off the active nozzle and the bed on every model.
const heatersOffGCode = "M104 S0\nM140 S0\n"

// stopSafely ends the print, if there is one, and switches every heater off. It also serves as
// the emergency stop, which the protocol lacks. No heater command waits for the reply to stop.
func (s *session) stopSafely(ctx context.Context) error {
	var isBusy, mayBeBusy bool
	s.withStateLock(func(t *stateTracker) {
		isBusy = t.phase.IsBusy()
		mayBeBusy = t.phase == printer.StateError || t.isStartPending(time.Now())
		t.isStopRequested = t.isStopRequested || isBusy
	})
	switch {
	case isBusy:
		if err := s.stopPrintAndHeaters(ctx); err != nil {
			return err
		}
	case mayBeBusy:
		s.sendWithoutReply(commandFields{"command": "stop", "param": ""})
	}
	// After a stop, this repeats the heater commands: the print may have set a target since they were first sent.
	s.sendHeaterCommands()
	return s.sendCommand(
		ctx,
		"print",
		"gcode_line",
		commandFields{"param": heatersOffGCode},
		func(t *stateTracker) bool {
			return !t.areCommandsBlocked() && !t.phase.IsBusy() && !t.buildTelemetrySample().IsHeating()
		},
	)
}

// stopPrintAndHeaters sends stop and then the heater commands, and returns the result of stop.
func (s *session) stopPrintAndHeaters(ctx context.Context) error {
	stopCall, err := s.beginCall(
		ctx,
		"print",
		"stop",
		commandFields{"param": ""},
		func(t *stateTracker) bool { return !t.phase.IsBusy() },
	)
	if err == nil {
		s.sendWithoutReply(commandFields{"command": "gcode_line", "param": heatersOffGCode})
		s.sendHeaterCommands()
		err = s.waitForCall(ctx, stopCall)
	}
	if err != nil {
		s.withStateLock(func(t *stateTracker) { t.isStopRequested = false })
	}
	return err
}

func (s *session) sendHeaterCommands() {
	var commands []commandFields
	s.withStateLock(func(t *stateTracker) { commands = t.buildHeaterCommands() })
	s.sendWithoutReply(commands...)
}

// sendWithoutReply sends commands that only the state confirms. Firmware may refuse or ignore an unsupported command.
func (s *session) sendWithoutReply(commands ...commandFields) {
	for _, command := range commands {
		// a failure cancels s.ctx, which the next call reports
		_ = s.publishRequest("print", s.allocateSequence(), command, 1)
	}
}
