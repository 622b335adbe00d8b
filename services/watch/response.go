package watch

import (
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/retry"
)

// The response to a STOP is a state machine: pause.go for a quality alarm, and shutdown.go for a hazard. Its
// transitions perform no I/O and read no clock. Only an observation of the printer confirms a command; the result of a
// call only determines when to retry it.

const (
	firstRetryDelay = 2 * time.Second
	maxRetryDelay   = 15 * time.Second
	callTimeout     = 30 * time.Second
	// requestCheckInterval is how often an open request is repeated, in case it or its decision was lost.
	requestCheckInterval = time.Minute

	ackedByRequestDecision = "whoever answered the watch's request"
	ackedByResume          = "whoever resumed the print"
)

// responseState is the stored state of an alarm's response, in addition to its Pause and Shutdown.
type responseState struct {
	// UnconfirmedSince is when the current command was first due. It is zero while a request waits for an operator.
	UnconfirmedSince time.Time `json:"unconfirmed_since,omitzero"`
	// IsApproved and IsDeclined record an operator's decision on the request.
	IsApproved bool `json:"approved,omitempty"`
	IsDeclined bool `json:"declined,omitempty"`
	// IsLongPause is set once the current pause was observed to last minOperatorDelay.
	IsLongPause bool `json:"long_pause,omitempty"`
	// IsExternalPause is set unless the current pause is known to result from one of the farm's commands.
	IsExternalPause bool `json:"foreign_pause,omitempty"`

	retryAt time.Time
	// attemptCount is the number of calls that have returned since resetRetry.
	attemptCount int
	// callNumber identifies the latest call, so that the result of an earlier one is ignored.
	callNumber int
}

// observation is the printer state that is relevant to one alarm.
type observation struct {
	state       printer.State
	print       printer.Print
	pausedAt    time.Time
	idleTimeout time.Duration
	// isHeating is true if any heater has a target.
	isHeating bool
	// isUncontrolled is true if the alarm's heater is switched off and does not cool.
	isUncontrolled   bool
	hasEmergencyStop bool
	// isCausePresent is true while the alarm's finding is present.
	isCausePresent bool
}

// callResult is the broker's reply to a call from the watch service.
type callResult struct {
	callNumber int
	outcome    operation.Outcome
	err        error
}

// advanceResponse applies observed to the response's state machine.
func (a *alarm) advanceResponse(observed observation, now time.Time) {
	if observed.state == printer.StateOffline {
		a.resetRetry() // so that the command is sent immediately after a reconnection
	}
	switch {
	case a.IsHazard:
		a.advanceShutdown(observed, now)
	case a.Level == watchapi.LevelStop && a.PrintID != "" && a.Key != alarmKeyFailure:
		a.advancePause(observed, now)
	}
}

// takeDueCommand returns the command that is due at now given observed, if there is one, and marks it as in flight.
func (a *alarm) takeDueCommand(observed observation, now time.Time) (kind printer.CommandKind, isDue bool) {
	if !a.IsActive() || observed.state == printer.StateOffline || now.Before(a.Response.retryAt) {
		return "", false
	}
	if a.IsHazard {
		kind = a.selectShutdownCommand(observed)
	} else if a.isPauseOutstanding() && a.canPause(observed.state) {
		kind = printer.CommandPause
	}
	if kind == "" {
		return "", false
	}
	a.Response.callNumber++
	a.Response.retryAt = now.Add(callTimeout + firstRetryDelay)
	return kind, true
}

// applyCallResult applies result, the reply to the call for the command that takeDueCommand returned.
func (a *alarm) applyCallResult(result callResult, now time.Time) {
	r := &a.Response
	if result.callNumber != r.callNumber || !a.isOutstanding() {
		return
	}
	r.attemptCount++
	r.retryAt = now.Add(retry.ComputeDelay(firstRetryDelay, maxRetryDelay, r.attemptCount))
	code := errcode.CodeOf(result.err)
	switch {
	case code == errcode.PolicyOff || code == errcode.Denied || code == errcode.Forbidden:
		a.setProgress(watchapi.PauseRefused, watchapi.ShutdownRefused)
	case result.err != nil:
	case result.outcome.Status == operation.StatusApprovalRequired:
		a.needsPublish = a.needsPublish || a.RequestID != result.outcome.RequestID
		a.RequestID = result.outcome.RequestID
		a.ApproveURL = result.outcome.ApproveURL
		r.UnconfirmedSince, r.retryAt = time.Time{}, now.Add(requestCheckInterval)
		a.setProgress(watchapi.PauseAwaitingApproval, watchapi.ShutdownAwaitingApproval)
	case a.isAwaitingApproval() || (a.Pause == watchapi.PausePending && !a.isPauseOverdue(now)):
		a.setProgress(watchapi.PauseSent, watchapi.ShutdownPending)
	}
}

// applyDecision applies an operator's decision on the request. If isApproved, the alarm is acknowledged only once the
// printer confirms the command; a denial acknowledges it immediately.
func (a *alarm) applyDecision(isApproved bool, now time.Time) {
	r := &a.Response
	r.IsApproved, r.IsDeclined = isApproved, !isApproved
	if !isApproved {
		a.acknowledge(ackedByRequestDecision, now)
	}
	switch {
	case !a.isOutstanding():
		if a.Pause == watchapi.PauseConfirmed || a.Shutdown == watchapi.ShutdownConfirmed {
			a.acknowledge(ackedByRequestDecision, now)
		}
	case isApproved:
		// The broker sends the first attempt of an approved command.
		a.resetRetry()
		r.retryAt = now.Add(firstRetryDelay)
		a.setProgress(watchapi.PauseSent, watchapi.ShutdownPending)
	default:
		a.setProgress(watchapi.PauseRefused, watchapi.ShutdownRefused)
	}
}

// setProgress sets shutdown for a hazard, and pause for any other alarm.
func (a *alarm) setProgress(pause watchapi.PauseState, shutdown watchapi.ShutdownState) {
	if a.IsHazard {
		a.setShutdown(shutdown)
	} else {
		a.setPause(pause)
	}
}

// isOutstanding reports whether the printer has yet to confirm a command that the alarm requires.
func (a *alarm) isOutstanding() bool {
	return a.IsActive() && (a.isPauseOutstanding() || a.isShutdownOutstanding())
}

func (a *alarm) isAwaitingApproval() bool {
	return a.IsActive() && a.HasOpenRequest()
}

// needsRequest reports whether the approval request must remain open. It does during a macro's short pause, so that the
// URL in a notification stays valid.
func (a *alarm) needsRequest() bool {
	r := &a.Response
	mayBeMacroPause := a.IsActive() && a.Pause == watchapi.PauseConfirmed && r.IsExternalPause && !r.IsLongPause
	return a.isAwaitingApproval() || (mayBeMacroPause && !r.IsApproved && !r.IsDeclined)
}

// dropRequest restores the state before the request, which is then withdrawn and recreated.
func (a *alarm) dropRequest() {
	if a.isAwaitingApproval() {
		a.setProgress(watchapi.PausePending, watchapi.ShutdownPending)
		a.resetRetry()
	}
}

// resetRetry makes the next command due immediately, and invalidates the result of a call in flight.
func (a *alarm) resetRetry() {
	a.Response.retryAt = time.Time{}
	a.Response.attemptCount = 0
	a.Response.callNumber++
}

// escalate triggers a new notification and revokes the acknowledgement, which assumed that the command would succeed.
func (a *alarm) escalate(now time.Time) {
	a.EscalatedAt = now
	a.revokeAcknowledgement()
}

func (a *alarm) acknowledge(operatorName string, now time.Time) {
	if a.AckedAt.IsZero() {
		a.AckedAt = now
		a.AckedBy = operatorName
		a.needsPublish = true
	}
}

func (a *alarm) revokeAcknowledgement() {
	a.AckedAt = time.Time{}
	a.AckedBy = ""
	a.needsPublish = true
}
