package plate

import (
	"cmp"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
)

const (
	// maxHazardAlarmIDs limits the length of Record.HazardAlarmIDs. It equals the number of alarms that the watch
	// service retains for one printer.
	maxHazardAlarmIDs = 50
	// hazardEndTolerance is how long after the end of an attempt a hazard alarm still applies to it. A firmware can end
	// the print in the same report that raises the alarm.
	hazardEndTolerance = 10 * time.Second
)

// WithHazardHold returns r with the printer out of service for alarm.
func (r Record) WithHazardHold(alarm watchapi.Alarm) Record {
	r.Hazard = cmp.Or(alarm.Message, alarm.Code)
	r.OutOfServiceReason = r.Hazard
	retainedIDs := r.HazardAlarmIDs[max(0, len(r.HazardAlarmIDs)-maxHazardAlarmIDs+1):]
	r.HazardAlarmIDs = append(slices.Clone(retainedIDs), alarm.ID)
	return r
}

// WithHoldOf returns r with the out-of-service state of other, unless r has a hold of equal or higher severity.
func (r Record) WithHoldOf(other Record) Record {
	if r.Hazard != "" || other.OutOfServiceReason == "" || (r.OutOfServiceReason != "" && other.Hazard == "") {
		return r
	}
	r.OutOfServiceReason = other.OutOfServiceReason
	r.Hazard = other.Hazard
	r.HazardAlarmIDs = slices.Concat(r.HazardAlarmIDs, other.HazardAlarmIDs)
	return r
}

// LatestHazardAlarmID returns the last of HazardAlarmIDs, or "".
func (r Record) LatestHazardAlarmID() string {
	if len(r.HazardAlarmIDs) == 0 {
		return ""
	}
	return r.HazardAlarmIDs[len(r.HazardAlarmIDs)-1]
}

// WithHazardOnAttempts records alarm on each attempt that was printing when it was raised. It is idempotent,
// and returns the same result whether the alarm or the end of the print arrives first.
func (r Record) WithHazardOnAttempts(alarm watchapi.Alarm) Record {
	for _, a := range r.OnPlate {
		if a.Hazard == "" && a.wasPrintingAt(alarm) {
			a.Hazard = cmp.Or(alarm.Message, alarm.Code)
			r = r.WithAttempt(a.withHazardOutcome())
		}
	}
	return r
}

func (a Attempt) wasPrintingAt(alarm watchapi.Alarm) bool {
	if a.EndedAt.IsZero() {
		return alarm.PrintID == a.ID || (a.State == queueapi.AttemptPrinting && alarm.IsActive())
	}
	raisedAt := cmp.Or(alarm.LevelReachedAt, alarm.RaisedAt)
	hadStarted := alarm.PrintID == a.ID || raisedAt.After(a.StartedAt)
	return hadStarted && raisedAt.Before(a.EndedAt.Add(hazardEndTolerance))
}

// withHazardOutcome returns a marked as failed if it ended early under a hazard, so that the copy is reprinted
// immediately.
func (a Attempt) withHazardOutcome() Attempt {
	if a.Hazard != "" && a.HasEnded() && a.State != queueapi.AttemptFinished {
		a.State = queueapi.AttemptFailed
		a.Message = "Stopped for a hazard: " + a.Hazard
	}
	return a
}

// ApplyStopAlarms sets StopAlarmCode on the finished attempt id if alarms has a STOP for it that was not acknowledged
// before its end. The printer reports such a print as successful, so an operator must inspect and count the parts.
func (r Record) ApplyStopAlarms(id string, alarms []watchapi.Alarm) Record {
	a, found := r.FindAttemptByID(id)
	if !found {
		return r
	}
	for _, alarm := range alarms {
		wasAcknowledged := !alarm.AckedAt.IsZero() && (a.EndedAt.IsZero() || alarm.AckedAt.Before(a.EndedAt))
		if alarm.PrintID == id && alarm.Level == watchapi.LevelStop && !wasAcknowledged {
			a.StopAlarmCode = alarm.Code
			a.Message = "It finished under a STOP alarm that nobody had answered: " + alarm.Message
			return r.WithAttempt(a)
		}
	}
	return r
}
