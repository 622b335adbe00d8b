package sim

import (
	"fmt"
	"strings"

	"github.com/printherd/printherd/connectors/simulator"
)

// isPreamble reports whether script only prepares a command. LostReply does not apply to it, so that the command is
// sent.
func isPreamble(script string) bool {
	return script == "M110" || strings.HasSuffix(script, "CLEAR_PAUSE")
}

func (p *Printer) runScript(script string) {
	p.recordCommand(script)
	for line := range strings.Lines(script) {
		line = strings.TrimSpace(line)
		if !p.runAuxiliaryLine(line, isPreamble(script)) {
			p.runLine(line)
		}
	}
}

// runAuxiliaryLine reports whether line is auxiliary G-code of a start or pause command, and runs it if so. M220 S100
// and M221 S100 are auxiliary only if isInPreamble is true. Machine.Commands omits such lines, so that the command log
// is the same for every family.
func (p *Printer) runAuxiliaryLine(line string, isInPreamble bool) bool {
	switch opcode, _, _ := strings.Cut(line, " "); {
	case opcode == "M110", line == "M221 S100" && isInPreamble:
	case line == "M220 S100" && isInPreamble:
		p.SetSpeedPercent(100)
	case opcode == "CLEAR_PAUSE":
		p.ClearFault(simulator.StalePauseFlag)
	case opcode == "SET_IDLE_TIMEOUT":
		seconds := simulator.ParseNumberArgument(line, "TIMEOUT=")
		p.SetIdleTimeout(seconds)
		p.Respond(fmt.Sprintf("// idle_timeout: Timeout set to %.2f s", seconds))
	case strings.HasPrefix(line, "SET_GCODE_VARIABLE MACRO=RESUME VARIABLE=idle_state "):
		p.SetReheatsOnResume(simulator.FindArgument(line, "VALUE=") == "True")
	case strings.HasPrefix(line, "SET_GCODE_VARIABLE MACRO=PRINTER_PARAM VARIABLE=hotend_temp "):
		p.SetSavedNozzle(simulator.ParseNumberArgument(line, "VALUE="))
	case strings.HasPrefix(line, "SET_GCODE_VARIABLE MACRO=TIMELAPSE_TAKE_FRAME VARIABLE=enable "):
		p.simulateFrameBeforePause()
		p.areFramesDisabled.Store(simulator.FindArgument(line, "VALUE=") == "False")
	case strings.HasPrefix(line, "SET_HEATER_TEMPERATURE HEATER=extruder "):
		p.SetNozzle(simulator.ParseNumberArgument(line, "TARGET="))
	default:
		return false
	}
	return true
}

func (p *Printer) runLine(line string) {
	p.RunGCode(line)
	switch opcode, _, _ := strings.Cut(line, " "); opcode {
	case "PAUSE":
		p.runPause()
	case "HYPERLAPSE":
		p.ClearFault(simulator.Hyperlapse)
	case "M24":
		p.ClearFault(simulator.M25Pause)
	case "SDCARD_RESET_FILE":
		p.Reset()
	case "TURN_OFF_HEATERS":
		p.SetChamber(0)
		p.SetNozzle(0)
		p.SetBed(0)
	case "EXCLUDE_OBJECT":
		p.SkipObject(strings.ToUpper(simulator.FindArgument(line, "NAME=")))
	case "LOAD_FILAMENT":
		p.SetActiveSlot(0)
	case "UNLOAD_FILAMENT":
		p.SetActiveSlot(-1)
	}
}
