package moonraker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
)

const (
	fileExtension = ".gcode"
	scriptMethod  = "printer.gcode.script"
)

// sendCommand calls method, which waits for Klipper's G-code lock, with arguments, and classifies its error.
func (s *session) sendCommand(ctx context.Context, method string, arguments params) error {
	return s.waitForCommand(ctx, s.sendRequest(ctx, method, arguments, nil))
}

// waitForCommand waits for the response to c, a call that was already sent, and classifies its error as sendCommand
// does.
func (s *session) waitForCommand(ctx context.Context, c *rpcCall) error {
	_, err := s.waitForResponse(ctx, c)
	return classifyCommandError(s.id, c.method, err)
}

// classifyCommandError converts err, the result of calling method on printerID, to a command error. It returns
// errcode.Refused only if the command definitely had no effect.
func classifyCommandError(printerID, method string, err error) error {
	rpcErr, isRPCError := errors.AsType[*rpcError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errNotSent):
		return errcode.Errorf(errcode.Refused, "Nothing was sent to %s: %v.", printerID, err)
	case !isRPCError || rpcErr.message == "Klippy Disconnected":
		return errcode.Errorf(
			errcode.OutcomeUnknown,
			"%s has not responded to %s, and may still execute it. Check its state before you retry.",
			printerID,
			method,
		)
	case rpcErr.code == 400 && method != "printer.print.start": // a macro fails after its first lines have run
		return errcode.Errorf(
			errcode.OutcomeUnknown,
			"%s executed the command %s only partially: %q. Check the printer's state before you retry.",
			printerID,
			method,
			rpcErr.message,
		)
	case !rpcErr.isRejected():
		return errcode.Errorf(
			errcode.OutcomeUnknown,
			"Moonraker on %s failed during %s (%q), which Klipper may have executed. Check its state before you retry.",
			printerID,
			method,
			rpcErr.message,
		)
	}
	return errcode.Errorf(errcode.Refused, "%s refused the command %s: %q.", printerID, method, rpcErr.message)
}

func (s *session) runScript(ctx context.Context, lines ...string) error {
	return s.sendCommand(ctx, scriptMethod, params{"script": strings.Join(lines, "\n")})
}

// copyTracker returns a shallow copy of the tracker. Of its slices, only heaters and features.objects may be read.
func (s *session) copyTracker() (snapshot stateTracker) {
	s.withStateLock(func(tracker *stateTracker) {
		snapshot = *tracker
		snapshot.heaters = slices.Clone(tracker.heaters)
	})
	return snapshot
}

// refreshBeforeCommand queries the printer's state, since status updates are only samples.
func (s *session) refreshBeforeCommand(ctx context.Context) error {
	objects := params{}
	for _, name := range []string{"webhooks", "print_stats", "pause_resume", "toolhead"} {
		objects[name] = listObjectFields(name)
	}
	if err := s.refreshObjects(ctx, objects); err != nil {
		return errcode.Errorf(
			errcode.Refused,
			"%s did not report its state, so the command was not sent: %v",
			s.id,
			err,
		)
	}
	return nil
}

// Start starts the uploaded file called name, as the command c specifies. Klipper allows a start command to replace a
// paused print, so the state is queried immediately before the command is sent.
func (p *Printer) Start(ctx context.Context, name string, c printer.Command) error {
	s, err := p.getSession()
	if err != nil {
		return err
	}
	checkIdle := func() error {
		if tracker := s.copyTracker(); tracker.phase != printer.StateIdle || !tracker.isSubscribed {
			return errcode.Errorf(
				errcode.Refused,
				"%s is not idle (%s), so the start command was not sent.",
				c.PrinterID,
				tracker.phase,
			)
		}
		return nil
	}
	_ = sleep(ctx, time.Until(s.copyTracker().readyAt.Add(p.timing.startDelay))) // the next call detects a done ctx
	var preamble []string
	s.withStateLock(func(tracker *stateTracker) { preamble, err = tracker.buildHeadMapping(c) })
	if err != nil {
		return err
	}
	if err := checkIdle(); err != nil {
		return err
	}
	// This script also waits for the current holder of the G-code lock, so that the start command is not blocked.
	// Klipper keeps the speed and flow overrides from one print to the next.
	if err := s.runScript(ctx, append(preamble, "M220 S100", "M221 S100", "CLEAR_PAUSE")...); err != nil {
		return errcode.Errorf(errcode.Refused, "The start command was not sent to %s. %v", c.PrinterID, err)
	}
	if err := s.refreshBeforeCommand(ctx); err != nil {
		return err
	}
	if err := checkIdle(); err != nil {
		return err
	}
	return s.sendCommand(ctx, "printer.print.start", params{"filename": name + fileExtension})
}

// buildHeadMapping returns the G-code that assigns each filament in c.Slots to a head of a Snapmaker U1.
func (tracker *stateTracker) buildHeadMapping(c printer.Command) ([]string, error) {
	if !tracker.features.canMapHeads || len(c.Slots) == 0 {
		return nil, nil
	}
	var lines, heads []string
	for _, assignment := range c.Slots {
		if !slices.ContainsFunc(tracker.listFilaments(), assignment.MatchesFilament) {
			return nil, errcode.Errorf(
				errcode.Refused,
				"Head %s of %s does not contain the expected %s %s, so the start command was not sent.",
				assignment.Slot,
				c.PrinterID,
				assignment.Material,
				assignment.Color,
			)
		}
		head := strconv.Itoa(int(assignment.Slot[0] - '1'))
		lines = append(
			lines,
			fmt.Sprintf("SET_PRINT_EXTRUDER_MAP CONFIG_EXTRUDER=%d MAP_EXTRUDER=%s", assignment.FilamentNumber-1, head),
		)
		heads = append(heads, head)
	}
	slices.Sort(heads)
	return append(lines, "SET_PRINT_USED_EXTRUDERS EXTRUDERS="+strings.Join(slices.Compact(heads), ",")), nil
}

// Control executes the command c. All commands except an emergency stop and a restart wait in Klipper for the running
// G-code line.
func (p *Printer) Control(ctx context.Context, c printer.Command) error {
	s, err := p.getSession()
	if err != nil {
		return err
	}
	if c.Kind == printer.CommandResume || c.Kind == printer.CommandEject {
		if err := s.refreshBeforeCommand(ctx); err != nil {
			return err
		}
	}
	var lines []string
	s.withStateLock(func(tracker *stateTracker) {
		err = c.ValidateFor(tracker.buildDeviceState())
		if err == nil {
			lines, err = tracker.buildCommandGCode(c)
		}
	})
	switch {
	case err != nil:
		return err
	case lines != nil:
		return s.runScript(ctx, lines...)
	case c.Kind == printer.CommandPause:
		return s.executeOnce(ctx, c.Kind, barrierScript, s.pause)
	case c.Kind == printer.CommandResume:
		return s.executeOnce(ctx, c.Kind, barrierScript, s.resume)
	case c.Kind == printer.CommandCancel:
		return s.executeOnce(ctx, c.Kind, barrierScript, s.cancel)
	case c.Kind == printer.CommandSafeStop:
		return s.stopSafely(ctx)
	case c.Kind == printer.CommandRestart:
		return s.sendCommand(ctx, "printer.firmware_restart", nil)
	}
	return s.sendCommand(ctx, "printer.emergency_stop", nil) // M112 in a script would wait for the G-code lock
}

// buildCommandGCode returns the script for c, or nil if c has its own JSON-RPC method.
func (tracker *stateTracker) buildCommandGCode(c printer.Command) ([]string, error) {
	switch c.Kind {
	case printer.CommandSkipObject:
		// The name is from a file, and must remain a single token of a single line.
		if strings.ContainsFunc(
			c.Object,
			func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`;#*"'\`, r) },
		) {
			return nil, errcode.Errorf(
				errcode.Refused,
				"object: %q cannot be encoded as a G-code parameter. Skip the object from the printer's own interface.",
				c.Object,
			)
		}
		return []string{"EXCLUDE_OBJECT NAME=" + c.Object}, nil
	case printer.CommandSpeed:
		return []string{fmt.Sprintf("M220 S%d", c.SpeedPercent)}, nil
	case printer.CommandTemperature, printer.CommandGCode:
		return []string{c.FormatGCode()}, nil
	case printer.CommandEject:
		return []string{c.GCode, "M400"}, nil // M400 delays the response until the last move ends
	case printer.CommandLoadFilament:
		return []string{"LOAD_FILAMENT"}, nil
	case printer.CommandUnloadFilament:
		return []string{"UNLOAD_FILAMENT"}, nil
	default:
	}
	return nil, nil
}
