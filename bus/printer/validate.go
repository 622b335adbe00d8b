package printer

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/printherd/printherd/bus/errcode"
)

// The values of Command.Heater.
const (
	HeaterNozzle = "nozzle"
	HeaterBed    = "bed"
)

// The bounds of Command.SpeedPercent.
const (
	MinSpeedPercent = 10
	MaxSpeedPercent = 200
)

// AllowedGCode describes the G-code lines that ValidateFor accepts, for messages and help text.
const AllowedGCode = "M106 S0-255 and M107 (part fan), M117 TEXT (display), M221 S50-150 (flow), M400, and on an " +
	"idle printer G28, G28 X Y, M84 and M18"

// ValidateFor returns an error if a printer in the state device cannot execute the control command. It is called when
// the command is planned, and again by the connector immediately before sending.
func (c Command) ValidateFor(device DeviceState) error {
	isAlwaysSupported := c.Kind == CommandPause || c.Kind == CommandResume || c.Kind == CommandCancel ||
		c.Kind == CommandSafeStop
	switch {
	case device.State == StateOffline:
		return errcode.Errorf(
			errcode.Refused,
			"%s is offline; command %s was not sent. %s",
			c.PrinterID,
			c.Kind,
			device.Message,
		)
	case !isAlwaysSupported && !device.Supports(c.Kind):
		return errcode.Errorf(
			errcode.Unsupported,
			"%s does not support %s; printer_status lists its supported commands.",
			c.PrinterID,
			c.Kind,
		)
	case device.ConnectionState == ConnectionReadOnly && !c.Kind.Class().IsStop():
		return errcode.Errorf(
			errcode.Refused,
			"%s is read-only and accepts no commands. %s",
			c.PrinterID,
			device.Message,
		)
	case !c.isAllowedInState(device.State):
		return errcode.Errorf(
			errcode.Refused,
			"%s is %s; command %s is not allowed in this state. See printer_status.",
			c.PrinterID,
			describeState(device.State),
			c.Kind,
		)
	}
	switch c.Kind {
	case CommandSkipObject:
		if !slices.Contains(device.Objects, c.Object) {
			return errcode.Errorf(
				errcode.InvalidInput,
				"object: %q is not among the objects that %s can skip: %q.",
				c.Object,
				c.PrinterID,
				device.Objects,
			)
		}
	case CommandSpeed:
		if len(device.SpeedSteps) > 0 && !slices.Contains(device.SpeedSteps, c.SpeedPercent) {
			return errcode.Errorf(
				errcode.InvalidInput,
				"percent: %d is not supported by %s; expected one of %v.", c.SpeedPercent,
				c.PrinterID,
				device.SpeedSteps,
			)
		}
		if c.SpeedPercent < MinSpeedPercent || c.SpeedPercent > MaxSpeedPercent {
			return errcode.Errorf(
				errcode.InvalidInput,
				"percent: %d is out of range; expected %d to %d.",
				c.SpeedPercent,
				MinSpeedPercent,
				MaxSpeedPercent,
			)
		}
	case CommandTemperature:
		return c.validateHeater(device)
	case CommandGCode:
		return c.validateGCode(device)
	default:
	}
	return nil
}

func describeState(s State) string {
	if s == StateError {
		return "in error"
	}
	return string(s)
}

func (c Command) isAllowedInState(s State) bool {
	switch c.Kind {
	case CommandResume:
		return s == StatePaused
	case CommandPause, CommandCancel, CommandSkipObject, CommandSpeed:
		return s.IsBusy()
	case CommandLoadFilament, CommandUnloadFilament:
		return s == StateIdle || s == StatePaused
	case CommandEject:
		return s == StateIdle
	case CommandRestart:
		return s == StateError
	case CommandSafeStop, CommandEmergencyStop:
		return true
	default:
		return s != StateError
	}
}

func (c Command) validateHeater(device DeviceState) error {
	limitC, isValidHeater := map[string]float64{
		HeaterNozzle: device.Limits.NozzleMaxC,
		HeaterBed:    device.Limits.BedMaxC,
	}[c.Heater]
	switch {
	case !isValidHeater:
		return errcode.Errorf(errcode.InvalidInput, "heater: invalid value %q; expected nozzle or bed.", c.Heater)
	case limitC == 0 && c.TargetC != 0:
		return errcode.Errorf(
			errcode.Refused,
			"celsius: expected 0, actual %g; %s has not reported a maximum %s temperature.", c.TargetC,
			c.PrinterID,
			c.Heater,
		)
	case !(c.TargetC >= 0 && c.TargetC <= limitC):
		return errcode.Errorf(
			errcode.InvalidInput,
			"celsius: %g is out of range for the %s of %s; expected 0 to %g.", c.TargetC,
			c.Heater,
			c.PrinterID,
			limitC,
		)
	}
	return nil
}

const (
	anyTimeGCode  = `M106 S(\d{1,3})|M221 S(\d{2,3})|M107|M400|M117( [A-Za-z0-9 .,:!?_-]{1,60})?`
	idleOnlyGCode = `G28( X)?( Y)?|M84|M18`
)

var allowedGCodePattern = regexp.MustCompile(`^(?:` + anyTimeGCode + `|(` + idleOnlyGCode + `))$`)

// validateGCode returns an error unless c.GCode is a line that is allowed in the state of device. It matches complete
// lines, not opcodes, so that an argument cannot inject another command. No allowed line moves towards the plate,
// heats, extrudes or saves a setting.
func (c Command) validateGCode(device DeviceState) error {
	match := allowedGCodePattern.FindStringSubmatch(c.GCode)
	isInRange := func(digits string, minValue, maxValue int) bool {
		n, err := strconv.Atoi(digits)
		return err != nil || (n >= minValue && n <= maxValue)
	}
	if match == nil || !isInRange(match[1], 0, 255) || !isInRange(match[2], 50, 150) {
		return errcode.Errorf(
			errcode.InvalidInput,
			"gcode: %q is not one of the allowed lines: %s.",
			c.GCode,
			AllowedGCode,
		)
	}
	if match[4] != "" && device.State != StateIdle {
		opcode, _, _ := strings.Cut(c.GCode, " ")
		return errcode.Errorf(
			errcode.Refused,
			"gcode: %s is not allowed during a print on %s; retry when the printer is idle.",
			opcode,
			c.PrinterID,
		)
	}
	return nil
}

// IsMotion reports whether the command moves the toolhead or the bed, and therefore needs a clear plate.
func (c Command) IsMotion() bool { return c.Kind == CommandGCode && strings.HasPrefix(c.GCode, "G28") }

// FormatGCode returns the G-code line of a temperature or G-code command, which is the same for every firmware.
func (c Command) FormatGCode() string {
	switch {
	case c.Kind == CommandGCode:
		return c.GCode
	case c.Heater == HeaterBed:
		return fmt.Sprintf("M140 S%.0f", c.TargetC)
	}
	return fmt.Sprintf("M104 S%.0f", c.TargetC)
}

// MatchesFilament reports whether f is in a.Slot and has a.Material and a.Color. An empty a.Material or a.Color matches
// any value.
func (a SlotAssignment) MatchesFilament(f Filament) bool {
	matchesOrUnset := func(expected, actual string) bool {
		return expected == "" ||
			strings.EqualFold(expected, actual)
	}
	return f.Slot == a.Slot && matchesOrUnset(a.Material, f.Material) && matchesOrUnset(a.Color, f.Color)
}
