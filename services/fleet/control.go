package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
)

type skipInput struct {
	printer.Ref
	Object string `json:"object" maxlen:"600" doc:"One of printer_status's objects."`
}

type speedInput struct {
	printer.Ref
	Percent int `json:"percent" min:"10" max:"200" doc:"Of the sliced speed. A Bambu Lab printer has only 50, 100, 124 and 166."`
}

type temperatureInput struct {
	printer.Ref
	Heater  string  `json:"heater" enum:"nozzle,bed"`
	Celsius float64 `json:"celsius" min:"0" max:"500" doc:"0 disables the heater. The printer's limit applies."`
}

type gcodeInput struct {
	printer.Ref
	GCode string `json:"gcode" maxlen:"80" doc:"One line from the allow-list."`
}

type loadInput struct {
	printer.Ref
	Slot string `json:"slot,omitempty" maxlen:"16" doc:"On a printer with an AMS, the slot name from printer_status."`
}

func (f *fleet) declareControlOperations() []operation.Operation {
	declareSimpleControl := func(kind printer.CommandKind, spec operation.Spec) operation.Operation {
		return f.declareControl(
			kind,
			spec,
			func(in printer.Ref) printer.Command { return printer.Command{PrinterID: in.PrinterID} },
		)
	}
	return []operation.Operation{
		declareSimpleControl(printer.CommandPause, operation.Spec{
			Name:        string(fleetapi.PrinterPauseOp),
			Description: "Pause a printer's print. During a heat wait the result is pending, and the pause follows.",
		}),
		declareSimpleControl(printer.CommandResume, operation.Spec{
			Name: string(fleetapi.PrinterResumeOp),
			Description: "Resume a paused print, if the printer is still homed and hot. After a STOP, or a pause " +
				"not sent by an agent, an operator must approve.",
		}),
		declareSimpleControl(printer.CommandCancel, operation.Spec{
			Name: string(fleetapi.PrinterCancelOp), Destructive: true,
			Description: "Cancel a print irreversibly. The part stays on the plate.",
		}),
		declareSimpleControl(printer.CommandSafeStop, operation.Spec{
			Name: string(fleetapi.PrinterSafeStopOp), Destructive: true, Idempotent: true,
			Description: "Cancel a printer's print, if it has one, and switch all its heaters off.",
		}),
		declareSimpleControl(printer.CommandEmergencyStop, operation.Spec{
			Name:        string(fleetapi.PrinterEmergencyStopOp),
			Destructive: true,
			Idempotent:  true,
			Description: "Stop a printer immediately, before any queued command; aborts its print. Klipper then " +
				"needs printer_restart. Bambu Lab has no such command, so there it cancels the print and " +
				"switches the heaters off.",
		}),
		declareSimpleControl(printer.CommandRestart, operation.Spec{
			Name:        "printer_restart",
			Description: "Restart the firmware of a Klipper printer that is in error, after the cause is fixed.",
		}),
		declareSimpleControl(printer.CommandUnloadFilament, operation.Spec{
			Name: "printer_unload_filament",
			Description: "Unload the filament of an idle or paused printer, by its AMS or its UNLOAD_FILAMENT " +
				"macro. This heats the nozzle.",
		}),
		f.declareControl(printer.CommandLoadFilament, operation.Spec{
			Name: "printer_load_filament",
			Description: "Load filament into an idle or paused printer, by its AMS or its LOAD_FILAMENT macro. " +
				"This heats the nozzle.",
		}, func(in loadInput) printer.Command { return printer.Command{PrinterID: in.PrinterID, Slot: in.Slot} }),
		f.declareControl(printer.CommandSkipObject, operation.Spec{
			Name: "printer_skip_object", Destructive: true,
			Description: "Skip one object of the plate irreversibly; the others continue.",
		}, func(in skipInput) printer.Command { return printer.Command{PrinterID: in.PrinterID, Object: in.Object} }),
		f.declareControl(printer.CommandSpeed, operation.Spec{
			Name: "printer_set_speed", Idempotent: true,
			Description: "Change the speed of the running print.",
		}, func(in speedInput) printer.Command {
			return printer.Command{PrinterID: in.PrinterID, SpeedPercent: in.Percent}
		}),
		f.declareControl(printer.CommandTemperature, operation.Spec{
			Name: "printer_set_temperature", Idempotent: true,
			Description: "Set the target of a printer's active nozzle or its bed, within that printer's limits.",
		}, func(in temperatureInput) printer.Command {
			return printer.Command{PrinterID: in.PrinterID, Heater: in.Heater, TargetC: in.Celsius}
		}),
		f.declareControl(printer.CommandGCode, operation.Spec{
			Name: "printer_gcode",
			Description: "Send one line of G-code. Allowed: " + printer.AllowedGCode +
				". Homing requires a clear plate.",
		}, func(in gcodeInput) printer.Command {
			return printer.Command{PrinterID: in.PrinterID, GCode: normalizeGCode(in.GCode)}
		}),
	}
}

// normalizeGCode returns line in the case and spacing of the allow-list. It preserves line breaks, so that the
// allow-list rejects them.
func normalizeGCode(line string) string {
	fields := strings.FieldsFunc(strings.TrimSpace(line), func(char rune) bool { return char == ' ' })
	for i := range fields {
		if i == 0 || fields[0] != "M117" {
			fields[i] = strings.ToUpper(fields[i])
		}
	}
	return strings.Join(fields, " ")
}

// declareControl returns the operation for spec that sends one command of kind, which buildCommand builds from the
// input.
func (f *fleet) declareControl[In any](
	kind printer.CommandKind,
	spec operation.Spec,
	buildCommand func(In) printer.Command,
) operation.Operation {
	spec.Class = kind.Class()
	return operation.NewGated(spec,
		func(ctx context.Context, _ access.Caller, in In) (operation.Plan, wire.None, error) {
			c := buildCommand(in)
			c.Kind = kind
			plan, err := f.planCommand(ctx, c)
			return plan, wire.None{}, err
		},
		func(ctx context.Context, grant operation.Grant, _ In, _ wire.None) (printer.CommandResult, error) {
			return grant.Commands[0].Send(ctx, f.conn)
		})
}

func (f *fleet) planCommand(ctx context.Context, c printer.Command) (operation.Plan, error) {
	p, err := f.printerCache.Printer(c.PrinterID)
	if err != nil {
		return operation.Plan{}, err
	}
	c.PrintID = p.Print.ID
	if err := c.ValidateFor(p.DeviceState); err != nil {
		return operation.Plan{}, err
	}
	if plate := f.getPlateState(p); c.IsMotion() && plate != queueapi.PlateClear {
		return operation.Plan{}, errcode.Errorf(
			errcode.Refused,
			"The plate of %s is %s, and homing could cause a nozzle collision with a part. Clear the plate first "+
				"with plate_clear.",
			p.ID,
			plate,
		)
	}
	plan := operation.Plan{Question: formatQuestion(c), Details: listApprovalDetails(p), Commands: []printer.Command{c}}
	if p.Print.IsRunning() {
		plan.FileID = p.Print.FileID
	}
	if c.Kind == printer.CommandResume {
		stopAlarmLines := f.describeStopAlarms(ctx, p.ID)
		plan.Details = append(plan.Details, stopAlarmLines...)
		plan.AlwaysNeedsApproval = len(stopAlarmLines) > 0 || p.Print.PausedBy != access.RoleAgent
	}
	return plan, nil
}

// describeStopAlarms returns a line for each active STOP alarm of printerID. A failed request to the watch service also
// yields a line.
func (f *fleet) describeStopAlarms(ctx context.Context, printerID string) (lines []string) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	alarmList, err := watchapi.ListActiveAlarms.Request(ctx, f.conn, wire.None{})
	if err != nil {
		return []string{"The watch is not answering, so a STOP alarm may stand."}
	}
	for _, alarm := range alarmList.Alarms {
		if alarm.Level == watchapi.LevelStop && alarm.AffectsPrinter(printerID) {
			lines = append(lines, "STOP: "+alarm.Message)
		}
	}
	return lines
}

// formatQuestion returns the approval question for c. It quotes text from a file or a caller, so that it cannot be
// mistaken for part of the question.
func formatQuestion(c printer.Command) string {
	switch c.Kind {
	case printer.CommandPause:
		return fmt.Sprintf("Pause the print on %s?", c.PrinterID)
	case printer.CommandResume:
		return fmt.Sprintf("Resume the print on %s?", c.PrinterID)
	case printer.CommandCancel:
		return fmt.Sprintf("Cancel the print on %s? It cannot be resumed.", c.PrinterID)
	case printer.CommandSafeStop:
		return fmt.Sprintf("Switch off the heaters of %s? Any print on it is cancelled.", c.PrinterID)
	case printer.CommandEmergencyStop:
		return fmt.Sprintf("Stop %s at once? Any print on it is lost.", c.PrinterID)
	case printer.CommandRestart:
		return fmt.Sprintf("Restart the firmware of %s?", c.PrinterID)
	case printer.CommandSkipObject:
		return fmt.Sprintf("Skip the object %q on %s? It cannot be brought back.", c.Object, c.PrinterID)
	case printer.CommandSpeed:
		return fmt.Sprintf("Set the speed of %s to %d%%?", c.PrinterID, c.SpeedPercent)
	case printer.CommandTemperature:
		return fmt.Sprintf("Set the %s of %s to %.0f °C?", c.Heater, c.PrinterID, c.TargetC)
	case printer.CommandLoadFilament:
		if c.Slot != "" {
			return fmt.Sprintf("Heat the nozzle of %s and load the filament in slot %q?", c.PrinterID, c.Slot)
		}
		return fmt.Sprintf("Heat the nozzle of %s and load filament?", c.PrinterID)
	case printer.CommandUnloadFilament:
		return fmt.Sprintf("Heat the nozzle of %s and unload its filament?", c.PrinterID)
	default:
		return fmt.Sprintf("Send %q to %s?", c.GCode, c.PrinterID)
	}
}

func listApprovalDetails(p printer.Printer) []string {
	sample := p.Sample
	lines := []string{
		fmt.Sprintf(
			"%s is %s: nozzle %.0f of %.0f °C, bed %.0f of %.0f °C.",
			p.ID,
			p.State,
			sample.NozzleC,
			sample.NozzleTargetC,
			sample.BedC,
			sample.BedTargetC,
		),
	}
	if p.Print.IsRunning() {
		line := fmt.Sprintf("The print is %q", p.Print.Name)
		if sample.TotalLayerCount > 0 {
			line += fmt.Sprintf(", at layer %d of %d", sample.LayerNumber, sample.TotalLayerCount)
		}
		if sample.RemainingS >= 60 {
			line += fmt.Sprintf(", with about %.0f minutes left", sample.RemainingS/60)
		}
		lines = append(lines, line+".")
	}
	for _, fault := range slices.DeleteFunc(
		slices.Clone(p.Faults),
		func(f printer.Fault) bool { return f.Kind == printer.FaultAdvisory },
	) {
		lines = append(lines, fmt.Sprintf("The printer reports %s: %q", fault.Code, fault.Message))
	}
	return lines
}
