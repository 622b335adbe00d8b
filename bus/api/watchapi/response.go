package watchapi

// Describe returns the state as a clause for an operator, or "" for an alarm that is not a hazard.
func (s ShutdownState) Describe() string {
	switch s {
	case ShutdownPending:
		return "the print and the heaters are being switched off, which the printer has not confirmed yet"
	case ShutdownAwaitingApproval:
		return "the watch asks to switch off the print and the heaters"
	case ShutdownEmergency:
		return "the printer did not stop, so an emergency stop was sent"
	case ShutdownFailed:
		return "the printer did not stop: cut its power now"
	case ShutdownConfirmed:
		return "the printer reports no print, and its heaters switched off"
	case ShutdownRefused:
		return "switching it off was declined, so it may still be heating"
	}
	return ""
}

// Describe returns the state as a clause for an operator, or "" for an alarm that requires no pause.
func (s PauseState) Describe() string {
	switch s {
	case PausePending:
		return "the print is not paused yet, and the watch keeps trying"
	case PauseSent:
		return "the printer was told to pause, and has not confirmed it yet"
	case PauseAwaitingApproval:
		return "the watch asks to pause"
	case PauseConfirmed:
		return "the print is paused"
	case PauseResumed:
		return "the print was resumed"
	case PauseRefused:
		return "the pause was refused"
	}
	return ""
}

// HasOpenRequest reports whether the alarm's pause or shutdown waits for the approval of RequestID.
func (a Alarm) HasOpenRequest() bool {
	return a.Pause == PauseAwaitingApproval || a.Shutdown == ShutdownAwaitingApproval
}
