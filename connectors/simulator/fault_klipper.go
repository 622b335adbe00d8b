package simulator

// The values of Fault that only Klipper has.
const (
	KlippyShutdown Fault = "klippy-shutdown"  // the print is lost; clearing the fault simulates a firmware restart
	KlippyRestart  Fault = "klippy-restart"   // Klippy is disconnected until cleared, and subscriptions are lost
	StalePauseFlag Fault = "stale-pause-flag" // a pause returns ok and has no effect, until CLEAR_PAUSE
	FalsePause     Fault = "false-pause"      // an undecodable byte stops the file, which is reported as paused
	HeatWait       Fault = "heat-wait"        // heating lasts until cleared, and blocks commands
	IdleTimeout    Fault = "idle-timeout"     // heaters and motors are off, as after a long pause
	// a pause immediately counts as 8 hours long, so a shorter idle timeout expires
	LongPause  Fault = "long-pause"
	GCodeError Fault = "gcode-error" // a line of the file fails, which Mainsail's macros report as cancelled
	SensorOpen Fault = "sensor-open" // a shutdown for the nozzle's open thermistor
	MaxTemp    Fault = "max-temp"    // a shutdown for a nozzle above max_temp
)

// The values of Fault that affect Klipper's macros. A printer has Mainsail's macros, unless K1Macros or NoMacros is
// active.
const (
	// PAUSE cools to 140 °C, RESUME reheats, and the idle timeout is 3 years
	K1Macros         Fault = "k1-macros"
	NoMacros         Fault = "no-macros"          // PAUSE, RESUME and CANCEL_PRINT are Klipper's own
	CancelMacroError Fault = "cancel-macro-error" // CANCEL_PRINT sets the bed to 40 °C, and fails before it cancels
	ResumeAbort      Fault = "resume-abort"       // RESUME detects no filament, returns ok, and does not resume
	M25Pause         Fault = "m25-pause"          // the file pauses itself in its warm-up, until M24 or until cleared
	TimelapseParking Fault = "timelapse-parking"  // moonraker-timelapse reports that it parks the head for each frame
	TimelapseFrame   Fault = "timelapse-frame"    // moonraker-timelapse pauses for a frame, and resumes when cleared
	FrameBeforePause Fault = "frame-before-pause" // a brief timelapse frame begins just before the next pause
	Hyperlapse       Fault = "hyperlapse"         // timed frames resume every PAUSE, until HYPERLAPSE ACTION=STOP
)

func listKlipperFaults() []Fault {
	return []Fault{
		KlippyShutdown, KlippyRestart, StalePauseFlag, FalsePause, HeatWait, IdleTimeout, LongPause,
		GCodeError, SensorOpen, MaxTemp,
		K1Macros, NoMacros, CancelMacroError, ResumeAbort, M25Pause, TimelapseFrame, FrameBeforePause,
		TimelapseParking, Hyperlapse,
	}
}

// applyKlipperFault applies the immediate effect of f, if it has one. m.mu must be held.
func (m *Machine) applyKlipperFault(f Fault) {
	const longPauseSeconds = 8 * 60 * 60
	switch f {
	case IdleTimeout:
		m.nozzle.targetC, m.bed.targetC, m.state.IsHomed = 0, 0, false
	case LongPause:
		if m.state.Phase != Paused {
			return
		}
		if m.getIdleTimeoutSeconds() < longPauseSeconds {
			m.applyKlipperFault(IdleTimeout)
		}
		m.simulateStep(longPauseSeconds)
	case SensorOpen, MaxTemp:
		m.faults[KlippyShutdown] = m.clockS
		m.applyKlipperFault(KlippyShutdown)
	case KlippyShutdown, KlippyRestart:
		if m.state.IsActive() {
			m.endPrint(Failed, f)
		}
		m.state.IsHomed = false
	case GCodeError:
		if m.state.IsActive() {
			m.endPrint(Failed, f)
		}
	case FalsePause, TimelapseFrame:
		m.pauseWithoutMacro(f)
	case M25Pause:
		if m.state.Phase == Heating {
			m.pauseWithoutMacro(f)
		}
	default:
	}
}

// clearKlipperFault reverts f, which must be active. m.mu must be held.
func (m *Machine) clearKlipperFault(f Fault) {
	switch f {
	case KlippyShutdown, KlippyRestart, SensorOpen, MaxTemp:
		m.resetPrint()
		m.idleTimeoutOverrideS = 0
		delete(m.faults, SensorOpen)
		delete(m.faults, MaxTemp)
		if f != KlippyRestart {
			delete(m.faults, KlippyShutdown)
		}
	case TimelapseFrame, M25Pause:
		if m.state.Phase == Paused && m.state.Cause == f {
			m.resumeWithoutMacro()
		}
	default:
	}
}
