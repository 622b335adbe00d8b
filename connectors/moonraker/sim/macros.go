package sim

import (
	"time"

	"github.com/printherd/printherd/connectors/simulator"
)

// macroSet identifies which implementation of PAUSE, RESUME and CANCEL_PRINT a printer has.
type macroSet int

const (
	mainsailMacros macroSet = iota
	k1Macros
	noMacros
)

const (
	minExtrudeC = 170
	// briefFrameDuration is the duration of a brief timelapse frame, in real time regardless of the machine's speed.
	briefFrameDuration = 300 * time.Millisecond
)

func (p *Printer) findMacroSet() macroSet {
	switch {
	case p.HasFault(simulator.K1Macros):
		return k1Macros
	case p.HasFault(simulator.NoMacros):
		return noMacros
	}
	return mainsailMacros
}

// addMacroObjects adds the macros to objects, with the variables that a client can read in state.
func (p *Printer) addMacroObjects(objects map[string]object, state simulator.State) {
	macros := p.findMacroSet()
	if macros == noMacros {
		return
	}
	objects["gcode_macro CANCEL_PRINT"], objects["gcode_macro PAUSE"] = object{}, object{}
	objects["gcode_macro TIMELAPSE_TAKE_FRAME"] = object{
		"is_paused": state.Phase == simulator.Paused && state.Cause == simulator.TimelapseFrame,
		"enable":    !p.areFramesDisabled.Load(),
		"park":      object{"enable": p.HasFault(simulator.TimelapseParking) || p.HasFault(simulator.Hyperlapse)},
	}
	objects["gcode_macro HYPERLAPSE"] = object{"run": p.HasFault(simulator.Hyperlapse)}
	if macros == mainsailMacros {
		objects["gcode_macro RESUME"] = object{
			"idle_state":         state.ReheatsOnResume,
			"last_extruder_temp": object{"restore": state.PrintCount > 0, "temp": state.SavedNozzleC},
		}
		return
	}
	settings := objects["configfile"]["settings"].(object)
	settings["gcode_macro pause"] = object{"gcode": "PAUSE_BASE\nM104 S140"}
	settings["gcode_macro resume"] = object{"gcode": "M109 S{saved}\nRESUME_BASE"}
	objects["gcode_macro RESUME"] = object{}
	objects["gcode_macro PRINTER_PARAM"] = object{"hotend_temp": state.SavedNozzleC}
	delete(objects["idle_timeout"], "idle_timeout") // Creality's fork predates the field
}

// runPause simulates the PAUSE command. A macro runs its remaining lines even if the print is already paused.
func (p *Printer) runPause() {
	p.simulateFrameBeforePause()
	switch state := p.State(); {
	case hasPauseFlag(state) || p.HasFault(simulator.StalePauseFlag):
		p.Respond("// Print already paused")
		p.RunPauseMacro()
	case !state.IsActive():
		p.InjectFault(simulator.StalePauseFlag)
	default:
		p.Pause()
		if p.HasFault(simulator.Hyperlapse) {
			p.Resume()
		}
	}
}

// simulateFrameBeforePause simulates FrameBeforePause, if it is active.
func (p *Printer) simulateFrameBeforePause() {
	if p.HasFault(simulator.FrameBeforePause) {
		p.ClearFault(simulator.FrameBeforePause)
		p.InjectFault(simulator.TimelapseFrame)
		p.Network.Go(func() {
			time.Sleep(briefFrameDuration)
			p.ClearFault(simulator.TimelapseFrame)
		})
	}
}

// hasPauseFlag reports whether PAUSE paused the print in state, as opposed to M25 or a read error.
func hasPauseFlag(state simulator.State) bool {
	return state.Phase == simulator.Paused && state.Cause != simulator.FalsePause && state.Cause != simulator.M25Pause
}

// runResume simulates the RESUME command. It holds the G-code lock while the nozzle reheats.
func (p *Printer) runResume() {
	switch state := p.State(); {
	case !hasPauseFlag(state):
		p.Respond("// Print is not paused, resume aborted")
	case p.HasFault(simulator.ResumeAbort):
		if state.ReheatsOnResume {
			p.SetReheatsOnResume(false)
			p.SetNozzle(state.SavedNozzleC)
		}
		p.Respond(`!! Resume aborted !!! "runout" detects no filament, please load filament and press RESUME`)
	case p.findMacroSet() == mainsailMacros && !state.ReheatsOnResume && state.Nozzle.Celsius < minExtrudeC:
		p.Respond(`!! Resume aborted !!! "extruder" not hot enough, please heat up again and press RESUME`)
	default:
		p.Resume()
		for p.State().IsReheating && p.Network.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// runCancel simulates the CANCEL_PRINT command, which ignores a file that stopped without PAUSE, and returns its error
// or nil.
func (p *Printer) runCancel() *rpcError {
	if p.HasFault(simulator.CancelMacroError) {
		p.SetBed(40)
		p.Respond("!! " + moveError)
		return &rpcError{400, moveError}
	}
	state := p.State()
	if state.Phase != simulator.Paused || hasPauseFlag(state) {
		p.ClearFault(simulator.StalePauseFlag)
		p.Cancel()
	}
	return nil
}
