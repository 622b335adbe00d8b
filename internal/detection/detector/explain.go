package detector

import (
	"fmt"
	"math"
)

// Explanation is the operator-facing description of a finding. It must be clear without further context.
type Explanation struct {
	Summary, Cause, NextStep string
}

// The values of Code for conditions that a printer or the farm reports directly, without a detector.
const (
	FilamentRunout      Code = "filament_runout"
	FilamentJam         Code = "filament_jam"
	NozzleClog          Code = "nozzle_clog"
	Spaghetti           Code = "spaghetti"
	FirstLayerDefect    Code = "first_layer_defect"
	LostSteps           Code = "lost_steps"
	ThermalFault        Code = "printer_thermal_fault"
	PrinterFault        Code = "printer_fault"
	SpoolInsufficient   Code = "spool_short"
	UnexpectedPause     Code = "unexpected_pause"
	PrintFailed         Code = "print_failed"
	LeftoverStart       Code = "leftover_file_started"
	PrinterUnresponsive Code = "printer_silent"

	Smoke             Code = "smoke"
	Fire              Code = "fire"
	PrinterOverheat   Code = "printer_overheat"
	HeaterSensorFault Code = "heater_sensor"
	DisconnectPower   Code = "disconnect_power"
)

// Explain returns the description of code that alarms and the knowledge base share.
func Explain(code Code) Explanation {
	switch code {
	case NozzleSag:
		return Explanation{"The nozzle is falling below its target",
			"A loose heater or thermistor, a lost silicone sock, or more fan or flow than the heater can match.",
			"Check the hot end's sock and wires. Lower the part fan or the speed before you go on."}
	case BedSag:
		return Explanation{"The bed is falling below its target",
			"A broken bed wire, a failing relay or power supply, or a cold draught.",
			"Check the bed's cable and connector for heat marks, and close the enclosure."}
	case NozzleOverheat:
		return Explanation{
			"The nozzle is far above its target",
			"A heater that is stuck on, or a failing thermistor.",
			"Go to the printer. Unless its temperature is falling, cut its power. Repair the heater before you " +
				"return the printer to service.",
		}
	case BedOverheat:
		return Explanation{
			"The bed is far above its target",
			"A relay that is stuck on, or a failing thermistor.",
			"Go to the printer. Unless its temperature is falling, cut its power. Repair the heater before you " +
				"return the printer to service.",
		}
	case NozzleErratic:
		return Explanation{
			"The nozzle's temperature is erratic",
			"A thermistor wire that is breaking as the head moves, or a loose thermistor.",
			"Check the thermistor and its cable. The firmware may shut down within minutes.",
		}
	case BedErratic:
		return Explanation{
			"The bed's temperature is erratic",
			"A thermistor wire that is breaking, or a loose connector.",
			"Check the bed's thermistor and its cable.",
		}
	case NozzleSlowHeat:
		return Explanation{
			"The nozzle is not heating as it should",
			"An unplugged or weak heater, a thermistor out of the block, or a fan blowing on it.",
			"Check the heater and thermistor before the next print.",
		}
	case BedSlowHeat:
		return Explanation{
			"The bed is not heating as it should",
			"A target beyond the bed's power, a broken wire or a blown fuse.",
			"Lower the target or close the enclosure, and check the bed's wiring.",
		}
	case NozzleSensor:
		return Explanation{
			"The nozzle reports an impossible temperature",
			"An open or shorted thermistor.",
			"Check the thermistor and its cable before you return the printer to service.",
		}
	case BedSensor:
		return Explanation{
			"The bed reports an impossible temperature",
			"An open or shorted thermistor.",
			"Check the thermistor and its cable before you return the printer to service.",
		}
	case Stalled:
		return Explanation{
			"The print has stopped advancing",
			"A macro or a wait that never ends, or a printer that has hung.",
			"Look at the printer: its nozzle is still hot.",
		}
	case PowerTrend:
		return Explanation{
			"The nozzle needs much more power than early in the print",
			"A lost sock, a loose heater or a failing wire; or simply faster layers.",
			"Look at the hot end when you next pass.",
		}
	case LayerTimeTrend:
		return Explanation{
			"Layers are taking much longer than estimated",
			"A lowered speed setting, or a host that cannot keep up.",
			"Check the printer's speed setting. The print will finish late.",
		}
	case Deviation:
		return Explanation{
			"A measured deviation is heading past its tolerance",
			"The part is warping, shifting or losing extrusion.",
			"Look at the part. Cancel it if it is lost; resume it if it will do.",
		}
	case CameraFailure:
		return Explanation{
			"The camera sees what looks like a failed print",
			"The part has come loose, or filament is being laid on air.",
			"Look at the picture. Cancel the print if it is lost.",
		}
	case FilamentRunout:
		return Explanation{"The filament has run out", "An empty spool, or filament that has snapped.",
			"Load filament and resume."}
	case FilamentJam:
		return Explanation{
			"The filament has stopped moving",
			"A tangled spool, a blocked nozzle or a slipping extruder.",
			"Free the filament, extrude a little to check, and resume.",
		}
	case NozzleClog:
		return Explanation{
			"The printer reports a clogged or wrapped nozzle",
			"A blockage, or a blob of filament on the nozzle.",
			"Clean the nozzle, and check the part for missing layers before you resume.",
		}
	case Spaghetti:
		return Explanation{
			"The printer's camera reports spaghetti",
			"The part has come loose, or a support has fallen.",
			"Look at the picture. Cancel the print if it is lost.",
		}
	case FirstLayerDefect:
		return Explanation{
			"The printer reports a poor first layer",
			"A dirty plate, the wrong plate type or a wrong nozzle height.",
			"Look at the first layer. Starting again costs little now.",
		}
	case LostSteps:
		return Explanation{"The printer reports lost steps", "The nozzle struck the part, or a belt slipped.",
			"Look for a layer shift. layer_shift_strength_check says whether a shifted part will do."}
	case ThermalFault:
		return Explanation{"The printer reports a temperature fault", "A failing heater, sensor or fan.",
			"Go to the printer and read its screen."}
	case PrinterFault:
		return Explanation{"The printer reports a fault", "The printer's own code says.",
			"Read the printer's screen."}
	case Smoke:
		return Explanation{
			"The printer reports smoke",
			"Burning material, or a failing heater or cable.",
			"Go to the printer now, and cut its power if that is safe. If there is a fire, get people out and call " +
				"the fire service.",
		}
	case Fire:
		return Explanation{"The printer reports fire", "Burning material, or a failing heater or cable.",
			"Get people out and call the fire service. Cut the printer's power only if that is safe."}
	case PrinterOverheat:
		return Explanation{
			"The printer reports an overheat",
			"A heater that is stuck on, or a failing sensor or fan.",
			"Go to the printer. Unless its temperature is falling, cut its power. Repair it before you return it " +
				"to service.",
		}
	case HeaterSensorFault:
		return Explanation{
			"The printer reports a failed temperature sensor",
			"An open or shorted thermistor, or its cable.",
			"Check the sensor and its cable before you return the printer to service.",
		}
	case DisconnectPower:
		return Explanation{
			"The printer reports damage, and its power must be disconnected",
			"A heater or its control circuit has failed.",
			"Disconnect the printer's power now, and have it repaired before you switch it on again.",
		}
	case SpoolInsufficient:
		return Explanation{
			"The spool will run out before the print ends",
			"Too little filament is loaded, or the spool's recorded weight is wrong.",
			"Load a backup spool, or be there to change it.",
		}
	case UnexpectedPause:
		return Explanation{
			"The print has paused, and nobody here asked for it",
			"A pause in the file, a sensor, or somebody at the machine.",
			"See why it paused, and resume it.",
		}
	case PrintFailed:
		return Explanation{"The print has failed", "The printer ended it for an error, or lost its power.",
			"Fix the cause that the evidence gives, and clear the plate."}
	case PrinterUnresponsive:
		return Explanation{
			"The printer is out of reach during a print",
			"Its network link or its power. It may well be printing still, unwatched.",
			"Check the printer's power and network.",
		}
	case LeftoverStart:
		return Explanation{
			"An old file of this farm has started, and the queue did not start it",
			"The printer ran a leftover file by itself, as some do at power-on; or somebody chose it on its screen.",
			"See whether the last part is still on the plate. If it is, cancel the print at once; if the plate was " +
				"clear and the print is wanted, resume it.",
		}
	}
	return Explanation{Summary: string(code)}
}

// FormatEvidence returns a description of the measurements that support the heater's finding.
func (h *Heater) FormatEvidence() string {
	reading := fmt.Sprintf("%.1f °C against a target of %.0f °C", h.C, h.TargetC)
	if h.TargetC <= 0 {
		reading = fmt.Sprintf("%.1f °C with the heater switched off", h.C)
	}
	switch h.Finding.Code {
	case NozzleErratic, BedErratic:
		return fmt.Sprintf(
			"%s, jumping by %.1f °C between readings and swinging by %.1f °C",
			reading,
			h.Hold.JitterC,
			math.Sqrt(h.Hold.UpperVariance+h.Hold.LowerVariance),
		)
	case NozzleSlowHeat, BedSlowHeat:
		return fmt.Sprintf(
			"%s, a change of %+.1f °C in %.0f s",
			reading,
			h.C-h.Approach.ReferenceC,
			h.Approach.SinceGainS,
		)
	}
	return reading
}

// FormatEvidence returns a description of the stall and its duration.
func (s *Stall) FormatEvidence() string {
	return fmt.Sprintf("no progress for %.0f s with the heaters at temperature", s.StalledS)
}

// FormatEvidence returns a description of the latest measurement and the tolerance.
func (s *Series) FormatEvidence() string {
	if len(s.RecentPoints) == 0 {
		return "no measurement yet"
	}
	lastPoint := s.RecentPoints[len(s.RecentPoints)-1]
	return fmt.Sprintf(
		"%.3g mm at layer %d against a tolerance of %.3g mm",
		lastPoint.Value,
		lastPoint.LayerNumber,
		s.Tolerance,
	)
}

// FormatEvidence returns a description of the latest layer's value and the baseline.
func (d *Drift) FormatEvidence() string {
	if !d.HasBaseline() {
		return fmt.Sprintf("learning the baseline: %d of %d layers", d.LayerCount, driftSkippedLayers+driftWindowLayers)
	}
	return fmt.Sprintf(
		"%.0f%% now against %.0f%% early in the print",
		100*d.RecentValues[len(d.RecentValues)-1],
		100*d.Baseline,
	)
}

// FormatEvidence returns a description of the smoothed score and the baseline.
func (c *Camera) FormatEvidence() string {
	return fmt.Sprintf(
		"failure score %.2f against a usual %.2f, after %d frames",
		c.SmoothedScore,
		c.Baseline,
		c.FrameCount,
	)
}
