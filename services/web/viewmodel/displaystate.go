package viewmodel

import (
	"cmp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
)

// DisplayState combines a printer's state and its plate's state into the one value that the UI shows.
type DisplayState string

// The values of DisplayState.
const (
	Printing     DisplayState = "printing"
	Preparing    DisplayState = "preparing"
	Uploading    DisplayState = "uploading"
	Starting     DisplayState = "starting"
	Ending       DisplayState = "ending"
	Paused       DisplayState = "paused"
	Failed       DisplayState = "failed"
	Error        DisplayState = "error"
	Unconfirmed  DisplayState = "unconfirmed"
	Finished     DisplayState = "finished"
	Occupied     DisplayState = "occupied"
	Unchecked    DisplayState = "unchecked"
	Ready        DisplayState = "ready"
	ReadOnly     DisplayState = "read-only"
	OutOfService DisplayState = "service"
	Blocked      DisplayState = "blocked"
	Offline      DisplayState = "offline"
)

// Label returns the display text of the state.
func (s DisplayState) Label() string {
	switch s {
	case Occupied:
		return "Clear plate"
	case Unchecked:
		return "Check plate"
	case OutOfService:
		return "Out of service"
	default:
		return strings.ToUpper(string(s[:1])) + string(s[1:])
	}
}

// DisplayState returns the printer's current activity, or the condition that blocks it.
func (p *Printer) DisplayState() DisplayState {
	var attemptState queueapi.AttemptState
	if p.QueueStatus.CurrentAttempt != nil {
		attemptState = p.QueueStatus.CurrentAttempt.State
	}
	switch {
	case p.State != printer.StateIdle:
		return DisplayState(p.State)
	case attemptState == queueapi.AttemptUnknown:
		return Unconfirmed
	case attemptState == queueapi.AttemptStarting:
		return Starting
	case attemptState == queueapi.AttemptPrinting: // the queue has not yet recorded the result
		return Ending
	case attemptState == queueapi.AttemptFinished:
		return Finished
	case attemptState == queueapi.AttemptFailed:
		return Failed
	case p.QueueStatus.PlateState == queueapi.PlateOccupied:
		return Occupied
	case p.QueueStatus.OutOfServiceReason != "":
		return OutOfService
	case p.QueueStatus.PlateState != queueapi.PlateClear:
		return Unchecked
	case p.ConnectionState == printer.ConnectionReadOnly:
		return ReadOnly
	case p.Level == watchapi.LevelStop || p.hasHazardFault():
		return Blocked
	case p.QueueStatus.NextAttempt != nil && p.QueueStatus.NextAttempt.State == queueapi.AttemptUploading:
		return Uploading
	}
	return Ready
}

func (p *Printer) hasHazardFault() bool {
	_, found := p.FindHazardFault()
	return found
}

// IsLocked reports whether the printer is read-only while it needs commands: its print cannot be paused, or its next
// print cannot be started.
func (p *Printer) IsLocked() bool {
	return p.ConnectionState == printer.ConnectionReadOnly &&
		(p.State.IsBusy() || p.QueueStatus.OutOfServiceReason == "")
}

// Label returns the display text of the state, followed by a hazard hold or lock that a state such as Printing omits.
func (p *Printer) Label() string {
	state := p.DisplayState()
	switch {
	case p.QueueStatus.HasHazard && state != OutOfService:
		return state.Label() + ", out of service"
	case p.IsLocked() && state != ReadOnly:
		return state.Label() + ", " + string(ReadOnly)
	}
	return state.Label()
}

// NeedsAttention reports whether the printer has an alarm, is halted or is locked.
func (p *Printer) NeedsAttention() bool {
	return p.Level != watchapi.LevelOK || p.IsHalted() || p.IsLocked()
}

// IsHalted reports whether the printer has stopped unexpectedly.
func (p *Printer) IsHalted() bool {
	state := p.DisplayState()
	isUnavailable := (state == Offline || state == Error) && p.QueueStatus.OutOfServiceReason == ""
	return state == Paused || state == Unconfirmed || isUnavailable || p.QueueStatus.HasHazard || p.hasHazardFault()
}

// IsClearable reports whether an operator must clear or check the plate.
func (p *Printer) IsClearable() bool {
	state := p.DisplayState()
	return state == Finished || state == Failed || state == Occupied || state == Unchecked
}

// PrintName returns the job name for a print that the queue started, and otherwise the name that the printer reports.
func (p *Printer) PrintName() string {
	if attempt := p.QueueStatus.CurrentAttempt; attempt != nil && (attempt.ID == p.Print.ID || !p.Print.IsRunning()) {
		return attempt.Name
	}
	return p.Print.Name
}

// Summary returns the name of the current print, or the reason that there is none.
func (p *Printer) Summary() string {
	switch state := p.DisplayState(); state {
	case Offline, Error, ReadOnly:
		return cmp.Or(p.Message, p.IdleReason())
	case OutOfService:
		return p.QueueStatus.OutOfServiceReason
	case Uploading:
		return p.QueueStatus.NextAttempt.Name
	case Ready, Unchecked, Blocked:
		return p.IdleReason()
	default:
		return p.PrintName()
	}
}

// EndsAt returns the estimated end of the print, rounded to a minute, or zero if it is unknown.
func (p *Printer) EndsAt() time.Time {
	if (p.State != printer.StatePrinting && p.State != printer.StatePreparing) || p.Sample.RemainingS <= 0 {
		return time.Time{}
	}
	return p.LastSeenAt().Add(time.Duration(p.Sample.RemainingS) * time.Second).Round(time.Minute)
}

// LastSeenAt returns the time of the last telemetry sample, or zero if there is none.
func (p *Printer) LastSeenAt() time.Time {
	if p.Sample.TimestampMS == 0 {
		return time.Time{}
	}
	return time.UnixMilli(p.Sample.TimestampMS)
}

// IdleReason returns the queue's idle reason without the printer's name, so that printers can be grouped by reason.
func (p *Printer) IdleReason() string {
	// The queue's text for these cases names operations, for which the UI has buttons.
	switch {
	case p.DisplayState() == Unconfirmed:
		return "Its start was never confirmed"
	case p.QueueStatus.OutOfServiceReason != "":
		return "Out of service: " + p.QueueStatus.OutOfServiceReason
	case p.DisplayState() == ReadOnly:
		return "It takes no commands"
	case p.DisplayState() == Unchecked:
		return "Nobody has checked its plate"
	case p.IsClearable():
		return "Its plate must be cleared"
	}
	reason := queueapi.SummarizeIdleReason(p.QueueReason)
	firstRune, size := utf8.DecodeRuneInString(reason)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(firstRune)) + reason[size:]
}
