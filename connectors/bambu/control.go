package bambu

import (
	"context"
	"slices"
	"strconv"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
)

// commandRequest is a command in the printer's protocol. The zero value means that nothing needs to be sent.
type commandRequest struct {
	command     string
	body        commandFields
	isConfirmed func(*stateTracker) bool
}

// Control executes the command c. Concurrent calls do not block each other.
func (p *Printer) Control(ctx context.Context, c printer.Command) error {
	s, err := p.getSession()
	if err != nil {
		return err
	}
	if c.Kind == printer.CommandSafeStop || c.Kind == printer.CommandEmergencyStop {
		return s.stopSafely(ctx) // a safe stop applies in every state
	}
	var request commandRequest
	s.withStateLock(func(t *stateTracker) {
		request, err = t.buildRequest(c)
		if err == nil && request.command == "stop" {
			t.isStopRequested = t.phase.IsBusy()
		}
	})
	if err != nil || request.command == "" {
		return err
	}
	err = s.sendCommand(ctx, "print", request.command, request.body, request.isConfirmed)
	if err != nil && request.command == "stop" {
		s.withStateLock(func(t *stateTracker) { t.isStopRequested = false })
	}
	return err
}

func (t *stateTracker) buildRequest(c printer.Command) (commandRequest, error) {
	if err := c.ValidateFor(t.buildDeviceState()); err != nil {
		return commandRequest{}, err
	}
	switch c.Kind {
	case printer.CommandPause:
		if t.phase == printer.StatePaused {
			return commandRequest{}, nil
		}
		return commandRequest{
			"pause",
			commandFields{"param": ""},
			func(t *stateTracker) bool { return t.phase == printer.StatePaused },
		}, nil
	case printer.CommandResume:
		return commandRequest{
			"resume",
			commandFields{"param": ""},
			func(t *stateTracker) bool { return t.gcodeState == "RUNNING" },
		}, t.checkResumable(c.PrinterID)
	case printer.CommandCancel:
		return commandRequest{
			"stop",
			commandFields{"param": ""},
			func(t *stateTracker) bool { return t.isStopRequested && !t.phase.IsBusy() },
		}, nil
	case printer.CommandSpeed:
		return commandRequest{
			"print_speed",
			commandFields{"param": strconv.Itoa(slices.Index(listSpeedSteps(), c.SpeedPercent) + 1)},
			nil,
		}, nil
	case printer.CommandSkipObject:
		objects := t.listRemainingObjects()
		id := objects[slices.IndexFunc(objects, func(o plateObject) bool { return o.formatLabel() == c.Object })].ID
		return commandRequest{"skip_objects", commandFields{"obj_list": []int{id}}, nil}, nil
	case printer.CommandTemperature, printer.CommandGCode:
		return commandRequest{"gcode_line", commandFields{"param": c.FormatGCode() + "\n"}, nil}, nil
	default: // after ValidateFor, only CommandLoadFilament and CommandUnloadFilament remain
		return t.buildFilamentChange(c)
	}
}

// checkResumable returns an error that names printerID if the print cannot be resumed. It does not require a hot
// nozzle: the firmware cools the nozzle during a pause and reheats it automatically.
func (t *stateTracker) checkResumable(printerID string) error {
	const allAxesHomed = 0b111
	switch sample := t.buildTelemetrySample(); {
	case !t.isWarmUpComplete:
	case t.homeFlag&allAxesHomed != allAxesHomed:
		return errcode.Errorf(
			errcode.Refused,
			"%s is not homed. Check the part, and resume at the printer or cancel.",
			printerID,
		)
	case sample.NozzleTargetC == 0 && sample.BedTargetC == 0:
		return errcode.Errorf(
			errcode.Refused,
			"The heaters of %s are off, and the part may have detached from the plate. Check the part, and resume "+
				"at the printer or cancel.",
			printerID,
		)
	}
	return nil
}

func (t *stateTracker) buildFilamentChange(c printer.Command) (commandRequest, error) {
	spools := t.listSpools(t.countNozzles(t.resolveModel()))
	feedingSlot := t.findFeedingSlot(t.getActiveExtruder())
	getNozzleTemperature := func(address slotAddress) int {
		const defaultNozzleC = 220
		for _, u := range t.units {
			for _, candidate := range u.trays {
				if address == (slotAddress{u.id, candidate.id}) && candidate.minNozzleC > 0 &&
					candidate.maxNozzleC > 0 {
					return min((candidate.minNozzleC+candidate.maxNozzleC)/2, int(t.model.MaxNozzleC))
				}
			}
		}
		return defaultNozzleC
	}
	body := commandFields{
		"curr_temp": getNozzleTemperature(feedingSlot),
		"tar_temp":  getNozzleTemperature(feedingSlot),
		"ams_id":    feedingSlot.UnitID,
		"slot_id":   noTray,
		"target":    noTray,
	}
	if c.Kind == printer.CommandLoadFilament {
		i := slices.IndexFunc(spools, func(s spool) bool { return s.Slot == c.Slot && !s.IsExternal })
		if i < 0 {
			return commandRequest{}, errcode.Errorf(
				errcode.Refused,
				"slot: %s has no spool in an AMS slot named %q; printer_status lists its slots.",
				c.PrinterID,
				c.Slot,
			)
		}
		address := spools[i].slotAddress
		body["tar_temp"], body["ams_id"], body["slot_id"], body["target"] = getNozzleTemperature(
			address,
		), address.UnitID, address.SlotID, address.toFlatIndex()
		if _, isInRack := t.findRackTray(address); isInRack {
			body["target"] = address.UnitID
		}
		// a Filament Track Switch needs a destination
		if t.countNozzles(t.resolveModel()) > 1 && spools[i].ExtruderIndex == nil {
			body["extruder_id"] = t.getActiveExtruder()
		}
	} else if feedingSlot.SlotID == noTray {
		return commandRequest{}, errcode.Errorf(
			errcode.Refused,
			"%s has no filament in its nozzle to unload.",
			c.PrinterID,
		)
	}
	return commandRequest{"ams_change_filament", body, nil}, nil
}
