package simulator

import "cmp"

// Pause pauses the print, if one is running.
func (m *Machine) Pause() { m.updateState(func() { m.pause("") }) }

func (m *Machine) pause(cause Fault) {
	if m.pauseWithoutMacro(cause) {
		m.runPauseMacro()
	}
}

// pauseWithoutMacro pauses the print with cause, and reports whether it was running.
func (m *Machine) pauseWithoutMacro(cause Fault) bool {
	if m.state.Phase != Heating && m.state.Phase != Printing {
		return false
	}
	m.state.Phase, m.state.Cause = Paused, cause
	return true
}

// RunPauseMacro applies the effects of a PAUSE macro to a print that is already paused.
func (m *Machine) RunPauseMacro() { m.updateState(m.runPauseMacro) }

func (m *Machine) runPauseMacro() {
	const k1StandbyC = 140
	m.state.SavedNozzleC = m.nozzle.targetC
	if m.hasFault(K1Macros) {
		m.nozzle.targetC = k1StandbyC
		m.state.ReheatsOnResume = true
	}
}

// SetSavedNozzle sets State.SavedNozzleC to celsius.
func (m *Machine) SetSavedNozzle(celsius float64) {
	m.updateState(func() { m.state.SavedNozzleC = celsius })
}

// SetReheatsOnResume sets State.ReheatsOnResume to shouldReheat.
func (m *Machine) SetReheatsOnResume(shouldReheat bool) {
	m.updateState(func() { m.state.ReheatsOnResume = shouldReheat })
}

// Resume continues a paused print, after reheating if State.ReheatsOnResume is set.
func (m *Machine) Resume() {
	m.updateState(func() {
		if m.state.Phase != Paused {
			return
		}
		if m.state.ReheatsOnResume {
			m.nozzle.targetC = m.state.SavedNozzleC
			m.state.ReheatsOnResume = false
			// the warm-up phase already waits for the heaters
			m.state.IsReheating = !m.nozzle.isAtTarget() && m.state.LayerNumber > 0
		}
		if !m.state.IsReheating {
			m.resumeWithoutMacro()
		}
	})
}

// resumeWithoutMacro resumes the print. The print fails if the machine is not homed or the nozzle is below minExtrudeC.
func (m *Machine) resumeWithoutMacro() {
	m.state.IsReheating = false
	switch {
	case !m.state.IsHomed:
		m.endPrint(Failed, IdleTimeout)
	case m.state.LayerNumber == 0:
		m.state.Phase, m.state.Cause = Heating, ""
	case m.nozzle.celsius < m.minExtrudeC:
		m.endPrint(Failed, GCodeError)
	default:
		m.state.Phase, m.state.Cause = Printing, ""
	}
}

// SetIdleTimeout overrides the configured idle timeout with seconds until the firmware restarts.
func (m *Machine) SetIdleTimeout(seconds float64) {
	m.updateState(func() { m.idleTimeoutOverrideS = seconds })
}

func (m *Machine) getIdleTimeoutSeconds() float64 {
	return cmp.Or(m.idleTimeoutOverrideS, m.getConfiguredIdleTimeoutSeconds())
}

func (m *Machine) getConfiguredIdleTimeoutSeconds() float64 {
	if m.hasFault(K1Macros) {
		return 99999999
	}
	return 600
}
