package bambu

import (
	"slices"
	"strconv"
)

// Values of a dryer's status, as Bambu Studio's DevAms::DryStatus defines them.
const (
	dryerChecking     = 1
	dryerDrying       = 2
	dryerError        = 5
	dryerOutOfControl = 6
)

// The bit indexes of capability flags in the hexadecimal report fields fun and fun2.
const (
	funSetBedTemperature = 39 // in fun: the firmware supports set_bed_temp
	fun2RemoteDrying     = 5  // in fun2: the firmware supports ams_filament_drying
)

// parseBits returns width bits of a hexadecimal field, from the bit at offset. Only the low 64 bits are read.
func parseBits(hexadecimal string, offset, width int) int {
	if hexadecimal == "" {
		return 0 // ParseUint would allocate an error
	}
	bits, _ := strconv.ParseUint(hexadecimal[max(0, len(hexadecimal)-16):], 16, 64) // 0 if malformed
	return int(bits >> offset & (1<<width - 1))
}

func isDryerHeating(status int) bool {
	return status == dryerChecking || status == dryerDrying || status == dryerOutOfControl
}

// isHeating reports whether the unit or one of its zones is drying.
func (u amsUnit) isHeating() bool { return u.isZoneHeating || isDryerHeating(u.dryerStatus) }

// getModuleDryerStatus returns the status of the P3C's drying module, which is not an AMS.
func (s *reportState) getModuleDryerStatus() int { return s.dryerModuleState >> 2 & 0xF }

func (s *reportState) isDrying() bool {
	return isDryerHeating(s.getModuleDryerStatus()) || slices.ContainsFunc(s.units, amsUnit.isHeating)
}

// getChamberTarget returns the chamber's target temperature. It prefers the packed field, as Bambu Studio does.
func (s *reportState) getChamberTarget() float64 {
	if s.packed.chamber > 0 {
		return float64(s.packed.chamber >> 16)
	}
	return s.chamberTargetC
}

// areOtherHeatersOn reports whether a heater that buildHeaterCommands switches off is on,
// apart from the active nozzle and the bed. It runs for every report, and does not allocate.
func (t *stateTracker) areOtherHeatersOn() bool {
	if t.extruderState&0xF > 1 && t.packed.nozzles[1-t.getActiveExtruder()]>>16 > 0 {
		return true
	}
	if t.getChamberTarget() > 0 && t.model.mayHeatChamber() {
		return true
	}
	return t.isDrying() && parseBits(t.fun2, fun2RemoteDrying, 1) == 1
}

// buildHeaterCommands returns the commands that switch off the heaters which heatersOffGCode may not affect. They match
// those of Bambu Studio's device page.
func (t *stateTracker) buildHeaterCommands() []commandFields {
	var commands []commandFields
	if t.countNozzles(t.resolveModel()) > 1 {
		for extruder := range 2 {
			commands = append(commands, commandFields{
				"command":        "set_nozzle_temp",
				"extruder_index": extruder,
				"target_temp":    0,
			})
		}
	}
	if parseBits(t.fun, funSetBedTemperature, 1) == 1 {
		commands = append(commands, commandFields{"command": "set_bed_temp", "temp": 0})
	}
	if t.model.HasHeatedChamber || t.getChamberTarget() > 0 {
		commands = append(commands, commandFields{"command": "set_ctt", "ctt_val": 0})
	}
	moduleHostID := 0
	for _, u := range t.units {
		if u.isHeating() || u.dryerStatus == dryerError {
			commands = append(commands, buildStopDrying(u.id))
		}
		if u.parseHardwareType() == amsRackB {
			moduleHostID = u.id
		}
	}
	if isDryerHeating(t.getModuleDryerStatus()) || t.getModuleDryerStatus() == dryerError {
		command := buildStopDrying(moduleHostID)
		command["is_ht"] = 1
		commands = append(commands, command)
	}
	return commands
}

func buildStopDrying(unitID int) commandFields {
	return commandFields{
		"command": "ams_filament_drying", "ams_id": unitID, "mode": 0, "filament": "", "temp": 0, "duration": 0,
		"humidity": 0, "rotate_tray": false, "cooling_temp": 0, "close_power_conflict": false,
	}
}
