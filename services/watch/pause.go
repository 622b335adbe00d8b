package watch

import (
	"strings"
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
)

const (
	// pauseConfirmTimeout is how long a pause may go unconfirmed before the alarm escalates.
	pauseConfirmTimeout = 30 * time.Second
	// minOperatorDelay is the minimum time that an operator needs to inspect a paused print and resume it at the
	// machine.
	minOperatorDelay = 10 * time.Second
	// resumeClearDelay is how long an alarm stays active after a resume, so that the same fault does not pause the
	// print again if it subsides during the pause and then recurs.
	resumeClearDelay = 5 * time.Minute

	extensionAdvice = " If you cannot be there in time, pause it again through printherd, which extends the " +
		"printer's idle timeout."
)

// advancePause advances the pause state of a quality STOP according to observed: pending, then awaiting approval or
// sent, then paused, then resumed.
func (a *alarm) advancePause(observed observation, now time.Time) {
	switch {
	case observed.state == printer.StatePaused:
		a.observePause(observed, now)
	case a.Pause == watchapi.PauseConfirmed && observed.state != printer.StateOffline:
		a.observeResume(observed, now)
	}
	if a.Pause != watchapi.PausePending && a.Pause != watchapi.PauseSent {
		return
	}
	r := &a.Response
	if r.UnconfirmedSince.IsZero() && (a.canPause(observed.state) || observed.state == printer.StateOffline) {
		r.UnconfirmedSince = now
	}
	if a.isPauseOverdue(now) && a.EscalatedAt.Before(r.UnconfirmedSince.Add(pauseConfirmTimeout)) {
		a.setPause(watchapi.PausePending)
		a.escalate(now)
	}
}

func (a *alarm) observePause(observed observation, now time.Time) {
	r := &a.Response
	if a.Pause == watchapi.PauseResumed {
		hasPausedItselfAgain := observed.print.PausedBy == "" && observed.isCausePresent && isFaultKey(a.Key)
		if !hasPausedItselfAgain {
			return
		}
		a.LevelReachedAt = now // notifies the operator who resumed it
		a.revokeAcknowledgement()
		r.IsApproved = false
	}
	if a.Pause != watchapi.PauseConfirmed {
		r.IsDeclined = a.Pause == watchapi.PauseRefused
		r.UnconfirmedSince = time.Time{}
		a.setPause(watchapi.PauseConfirmed)
	}
	if r.IsApproved {
		a.acknowledge(ackedByRequestDecision, now)
	}
	r.IsLongPause = now.Sub(observed.pausedAt) >= minOperatorDelay
	r.IsExternalPause = observed.print.PausedBy == "" || observed.print.PauseJoined

	var resumeBy time.Time
	if observed.idleTimeout > 0 {
		resumeBy = observed.pausedAt.Add(observed.idleTimeout)
	}
	if !resumeBy.Equal(a.ResumeBy) {
		a.ResumeBy, a.needsPublish = resumeBy, true
	}
	a.NextStep = strings.TrimSuffix(a.NextStep, extensionAdvice)
	if observed.print.PausedBy == "" && observed.idleTimeout > 0 && observed.idleTimeout < urgentIdleThreshold {
		a.NextStep += extensionAdvice
	}
}

// observeResume applies the resume in observed. It distinguishes an operator's resume from a macro's, which can only
// end a pause that a macro started.
func (a *alarm) observeResume(observed observation, now time.Time) {
	r := &a.Response
	a.ResumeBy = time.Time{}
	a.NextStep = strings.TrimSuffix(a.NextStep, extensionAdvice)
	isPausedForAlarm := !r.IsExternalPause || a.Key == alarmKeyPause || isFaultKey(a.Key)
	switch {
	case observed.print.ResumedBy != "", isPausedForAlarm && (r.IsLongPause || !observed.isCausePresent):
		a.markResumed(now)
		a.acknowledge(ackedByResume, now)
	case r.IsDeclined:
		a.setPause(watchapi.PauseRefused)
	case !r.IsExternalPause:
		// Either an operator is at the machine, or a macro paused at the same time as the watch service. The pause
		// command is not repeated, because that would override the operator. In the macro case, the reminders notify an
		// operator.
		a.markResumed(now)
		a.revokeAcknowledgement()
	default:
		a.setPause(watchapi.PausePending)
		if a.RequestID != "" && !r.IsApproved {
			a.setPause(watchapi.PauseAwaitingApproval)
		}
		a.resetRetry()
		a.EarliestClearAt = time.Time{} // so that the alarm clears immediately if its cause is absent
		if observed.isCausePresent {
			a.revokeAcknowledgement()
		}
	}
}

func (a *alarm) markResumed(now time.Time) {
	a.setPause(watchapi.PauseResumed)
	if a.Key != alarmKeyPause && a.Key != string(printer.FaultRunout) {
		a.EarliestClearAt = now.Add(resumeClearDelay)
	}
}

// canPause reports whether a pause command may be sent in state. The command is deferred until the first layer, except
// for a leftover file, whose first moves can cause a collision.
func (a *alarm) canPause(state printer.State) bool {
	return state == printer.StatePrinting || (state == printer.StatePreparing && a.Key == alarmKeyLeftover)
}

func (a *alarm) isPauseOutstanding() bool {
	return a.Pause == watchapi.PausePending || a.Pause == watchapi.PauseAwaitingApproval ||
		a.Pause == watchapi.PauseSent
}

func (a *alarm) isPauseOverdue(now time.Time) bool {
	since := a.Response.UnconfirmedSince
	return !since.IsZero() && now.Sub(since) >= pauseConfirmTimeout
}

func (a *alarm) setPause(state watchapi.PauseState) {
	if a.Pause != state {
		a.Pause, a.needsPublish = state, true
	}
}
