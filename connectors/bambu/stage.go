package bambu

import (
	"fmt"

	"github.com/printherd/printherd/bus/printer"
)

// describeStage returns the name of a stg_cur value, and the fault kind if the stage is a pause caused by a fault.
func describeStage(stage int) (string, printer.FaultKind) {
	switch stage {
	case -1, 0, 255:
		return "", ""
	case 1:
		return "levelling the bed", ""
	case 2:
		return "heating the bed", ""
	case 3:
		return "testing vibration", ""
	case 4:
		return "changing filament", ""
	case 5, 30:
		return "paused by the file", ""
	case 6:
		return "out of filament", printer.FaultRunout
	case 7:
		return "heating the nozzle", ""
	case 8, 19:
		return "calibrating flow", ""
	case 10:
		return "scanning the first layer", ""
	case 13:
		return "homing", ""
	case 14:
		return "wiping the nozzle", ""
	case 16:
		return "paused on request", ""
	case 17:
		return "the toolhead's cover is off", printer.FaultOther
	case 20, 21, 28:
		return "a heater has failed", printer.FaultThermal
	case 22:
		return "unloading filament", ""
	case 23:
		return "a motor lost steps", printer.FaultLostSteps
	case 24:
		return "loading filament", ""
	case 26:
		return "the AMS is not answering", printer.FaultOther
	case 27:
		return "a fan has failed", printer.FaultOther
	case 29:
		return "cooling the chamber", ""
	case 32:
		return "plastic has built up on the nozzle", printer.FaultClog
	case 33:
		return "the cutter has failed", printer.FaultOther
	case 34:
		return "the first layer is flawed", printer.FaultFirstLayer
	case 35:
		return "the nozzle is clogged", printer.FaultClog
	}
	return fmt.Sprintf("stage %d", stage), ""
}

// isRequestedPauseStage reports whether stage, a value of stg_cur, is a pause by the file or by a command.
func isRequestedPauseStage(stage int) bool { return stage == 5 || stage == 16 || stage == 30 }
