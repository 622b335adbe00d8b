package watch

import (
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
)

// shutdownStepTimeout is how long the safe stop, and then the emergency stop, may go unconfirmed.
const shutdownStepTimeout = 15 * time.Second

// advanceShutdown advances the shutdown state of a hazard: pending, then emergency_stop, then failed, until observed
// confirms that the printer is safe.
func (a *alarm) advanceShutdown(observed observation, now time.Time) {
	r := &a.Response
	isActive := observed.state.IsBusy() || observed.isHeating
	switch {
	case observed.state != printer.StateOffline && !isActive && !observed.isUncontrolled:
		a.setShutdown(watchapi.ShutdownConfirmed)
		r.UnconfirmedSince = time.Time{}
		if r.IsApproved {
			a.acknowledge(ackedByRequestDecision, now)
		}
		return
	case a.Shutdown == watchapi.ShutdownConfirmed && observed.state != printer.StateOffline:
		// An operator who has acknowledged the alarm may heat the printer to repair it.
		isRestartedWithoutAck := isActive && observed.isCausePresent && a.AckedAt.IsZero()
		if observed.isUncontrolled || isRestartedWithoutAck {
			a.setShutdown(watchapi.ShutdownPending)
			a.resetRetry()
		}
	}
	if a.Shutdown != watchapi.ShutdownPending && a.Shutdown != watchapi.ShutdownEmergency {
		return
	}
	if r.UnconfirmedSince.IsZero() {
		r.UnconfirmedSince = now
	}
	if now.Sub(r.UnconfirmedSince) < shutdownStepTimeout {
		return
	}
	r.UnconfirmedSince = now
	if a.Shutdown == watchapi.ShutdownPending {
		a.setShutdown(watchapi.ShutdownEmergency)
		a.resetRetry()
		return
	}
	a.setShutdown(watchapi.ShutdownFailed)
	// The NextStep of a fire or smoke alarm includes evacuation, and must be kept.
	if a.Key != string(printer.FaultFire) && a.Key != string(printer.FaultSmoke) {
		a.NextStep = "Cut the printer's power now. Repair it before you return it to service."
	}
	a.escalate(now)
}

// selectShutdownCommand returns the command of the current step given observed, or "" if none is outstanding.
func (a *alarm) selectShutdownCommand(observed observation) printer.CommandKind {
	isEscalated := a.Shutdown == watchapi.ShutdownEmergency || a.Shutdown == watchapi.ShutdownFailed
	switch {
	case isEscalated && observed.hasEmergencyStop:
		return printer.CommandEmergencyStop
	case a.isShutdownOutstanding():
		return printer.CommandSafeStop
	}
	return ""
}

func (a *alarm) isShutdownOutstanding() bool {
	return a.IsHazard && a.Shutdown != watchapi.ShutdownConfirmed && a.Shutdown != watchapi.ShutdownRefused
}

// isHazardOpen reports whether a hazard must stay active although its cause is no longer present.
func (a *alarm) isHazardOpen() bool {
	return a.IsHazard && (a.AckedAt.IsZero() || (a.isShutdownOutstanding() && !a.isAwaitingApproval()))
}

func (a *alarm) setShutdown(state watchapi.ShutdownState) {
	if a.Shutdown != state {
		a.Shutdown, a.needsPublish = state, true
	}
}
