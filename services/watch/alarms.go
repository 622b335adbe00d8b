package watch

import (
	"slices"
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/detection/detector"
)

const (
	clearedAlarmRetention = 7 * 24 * time.Hour
	maxClearedAlarms      = 50 // per printer
)

// alarm is a watchapi.Alarm with the watch service's internal state for it.
type alarm struct {
	watchapi.Alarm
	Key string `json:"slot"`
	// InitialEvidence is the evidence from when the alarm reached its level or last changed its explanation.
	InitialEvidence string `json:"first_evidence,omitempty"`
	// PreFailureKey is the Key that the alarm had before its print failed.
	PreFailureKey string `json:"warned_in,omitempty"`
	// ReportingAgent is the agent whose reports raised the alarm.
	ReportingAgent string               `json:"on_report_of,omitempty"`
	Marks          []watchapi.AlarmMark `json:"marks,omitempty"`
	// EarliestClearAt is the earliest time at which the alarm may clear.
	EarliestClearAt time.Time `json:"hold_until,omitzero"`
	// Outages holds, for a connection-loss alarm, the disconnection and reconnection times by printer id.
	Outages  map[string]outage `json:"lost,omitempty"`
	Response responseState     `json:"response,omitzero"`

	needsPublish bool // the alarm changed since it was last published
	countedLevel watchapi.AlarmLevel
	// measuredLevelAt is the LevelReachedAt whose acknowledgement latency the metrics have recorded.
	measuredLevelAt time.Time
	snapshotDone    chan struct{} // closed once the snapshot is stored or has failed
}

func (p *watchedPrinter) findActiveAlarm(alarmKey string) *alarm {
	for _, a := range p.Alarms {
		if a.Key == alarmKey && a.IsActive() {
			return a
		}
	}
	return nil
}

func (p *watchedPrinter) hasActiveAlarm() bool {
	return slices.ContainsFunc(p.Alarms, func(a *alarm) bool { return a.IsActive() })
}

// reconcileAlarms updates the printer's alarms to match its findings, and sets needsPublish on those that changed. It
// modifies only the record.
func (p *watchedPrinter) reconcileAlarms(now time.Time) {
	findings := p.collectFindings(now)
	if p.Print.HasFailed && p.hasHazard(findings) { // one cause raises one alarm
		p.Print.HasFailed = false
		findings = p.collectFindings(now)
	}
	for _, a := range p.Alarms {
		if a.IsActive() && !a.IsHazard {
			p.reconcileWithPrint(a, now)
		}
	}
	for _, f := range findings {
		a := p.findActiveAlarm(f.alarmKey)
		if a == nil {
			a = p.findSupersededAlarm(f)
		}
		if a == nil {
			a = &alarm{
				Key:       f.alarmKey,
				ID:        wire.NewID(),
				PrinterID: p.liveState.ID,
				Level:     watchapi.LevelOK,
				RaisedAt:  now,
			}
			if p.Print.IsActive || f.alarmKey == alarmKeyFailure {
				a.PrintID = p.Print.ID
			}
			p.Alarms = append(p.Alarms, a)
		}
		isWorse := a.Level == watchapi.LevelOK || (a.Level == watchapi.LevelWatch && f.level == detector.Stop) ||
			(f.isHazard && !a.IsHazard)
		if a.Key != f.alarmKey || isWorse {
			p.raiseAlarm(a, f, now)
		}
		if earliestClearAt := now.Add(f.clearDelay); earliestClearAt.After(a.EarliestClearAt) {
			a.EarliestClearAt = earliestClearAt
		}
	}
	for _, a := range p.Alarms {
		if !a.IsActive() {
			continue
		}
		index := slices.IndexFunc(
			findings,
			func(f finding) bool { return f.alarmKey == a.Key && f.isHazard == a.IsHazard },
		)
		observed := p.buildObservation(a)
		observed.isCausePresent = index >= 0
		a.advanceResponse(observed, now)
		switch {
		case observed.isCausePresent:
			p.refreshEvidence(a, &findings[index])
		case a.Pause == watchapi.PauseConfirmed || a.isHazardOpen() || now.Before(a.EarliestClearAt):
			p.refreshEvidence(a, nil)
		default:
			a.clear(now)
		}
		p.rearmHeater(a)
	}
	p.pruneAlarms(now)
}

// hasHazard reports whether findings, or an active alarm of the latest print, includes a hazard.
func (p *watchedPrinter) hasHazard(findings []finding) bool {
	return slices.ContainsFunc(findings, func(f finding) bool { return f.isHazard }) ||
		slices.ContainsFunc(
			p.Alarms,
			func(a *alarm) bool { return a.IsActive() && a.IsHazard && a.PrintID == p.Print.ID },
		)
}

// buildObservation returns the printer state that a's response depends on, without isCausePresent.
func (p *watchedPrinter) buildObservation(a *alarm) observation {
	if !p.isAttached() {
		return observation{state: printer.StateOffline}
	}
	heater := p.findHeater(a.Key)
	return observation{
		state: p.liveState.State, print: p.liveState.Print, pausedAt: p.Print.PausedAt, idleTimeout: p.getIdleTimeout(),
		isHeating: p.liveState.Sample.IsHeating(), isUncontrolled: heater != nil && heater.IsUncontrolled(),
		hasEmergencyStop: p.liveState.Supports(printer.CommandEmergencyStop),
	}
}

// findHeater returns the detector for alarmKey, or nil if alarmKey is not a heater's.
func (p *watchedPrinter) findHeater(alarmKey string) *detector.Heater {
	switch alarmKey {
	case alarmKeyNozzle:
		return &p.Machine.Nozzle
	case alarmKeyBed:
		return &p.Machine.Bed
	}
	return nil
}

// rearmHeater resets a heater's detector when an operator switches the heater on after acknowledging its hazard. The
// latched finding would otherwise mask a new finding under an acknowledged alarm.
func (p *watchedPrinter) rearmHeater(a *alarm) {
	heater := p.findHeater(a.Key)
	if heater != nil && heater.TargetC > 0 && a.Shutdown == watchapi.ShutdownConfirmed && !a.AckedAt.IsZero() &&
		heater.Finding.IsHazard() {
		heater.Reset()
	}
}

// reconcileWithPrint clears a if its print has ended. If the print failed, an unacknowledged alarm that preceded the
// failure becomes the failure alarm, so that one cause remains one alarm.
func (p *watchedPrinter) reconcileWithPrint(a *alarm, now time.Time) {
	isHeaterAlarm := p.findHeater(a.Key) != nil
	switch {
	case a.Key == alarmKeyFailure && a.PrintID == p.Print.ID && p.Print.HasFailed:
	case a.PrintID == "" && !p.Print.IsActive:
	case a.PrintID == p.Print.ID && p.Print.IsActive:
	case a.PrintID == "" && isHeaterAlarm && p.Print.IsActive:
		a.PrintID = p.Print.ID
	case a.PrintID == p.Print.ID && p.Print.HasFailed && p.findActiveAlarm(alarmKeyFailure) == nil &&
		a.AckedAt.IsZero() && (a.Level == watchapi.LevelStop || isHeaterAlarm):
		failure := p.newFailureFinding()
		a.PreFailureKey = a.Key
		a.Key = alarmKeyFailure
		a.Message += ", and the print has since failed"
		a.NextStep = failure.NextStep
		a.InitialEvidence += "; then: " + truncateEvidence(failure.evidence)
		a.Evidence = a.InitialEvidence
		a.Pause = ""
		a.ResumeBy = time.Time{}
		a.EarliestClearAt = time.Time{}
		a.needsPublish = true
		if a.Level == watchapi.LevelWatch { // a WATCH alarm has no reminders that would report the failure
			a.LevelReachedAt = now
		}
	default:
		a.clear(now)
	}
}

// findSupersededAlarm returns the less specific alarm that f, a fault reported by the printer, explains, or nil.
func (p *watchedPrinter) findSupersededAlarm(f finding) *alarm {
	if f.clearDelay == 0 && !f.isHazard {
		return nil
	}
	if a := p.findActiveAlarm(alarmKeyPause); a != nil && f.level == detector.Stop {
		return a
	}
	return p.findActiveAlarm(string(printer.FaultOther))
}

func (p *watchedPrinter) raiseAlarm(a *alarm, f finding, now time.Time) {
	a.Key, a.Code, a.needsPublish = f.alarmKey, f.code, true
	a.Message, a.InitialEvidence, a.Cause, a.NextStep = f.Summary, truncateEvidence(f.evidence), f.Cause, f.NextStep
	a.Evidence = a.InitialEvidence
	if !f.isHazard && (a.Level == watchapi.LevelStop || a.Level == toAlarmLevel(f.level)) {
		return
	}
	a.Level = toAlarmLevel(f.level)
	a.LevelReachedAt = now
	a.LayerNumber = p.liveState.Sample.LayerNumber
	a.AckedAt, a.AckedBy = time.Time{}, ""
	switch {
	case f.isHazard:
		a.IsHazard = true
		a.Shutdown = watchapi.ShutdownPending
		a.Pause = ""
		a.ResumeBy = time.Time{}
		a.Response = responseState{callNumber: a.Response.callNumber + 1}
	case p.Print.IsActive && f.level == detector.Stop:
		a.Pause = watchapi.PausePending
	}
	if s := f.series; s != nil {
		a.ReportingAgent = s.getAgentName()
		a.LayerNumber = s.Detector.RecentPoints[len(s.Detector.RecentPoints)-1].LayerNumber
	}
	a.Marks = append(a.Marks, watchapi.AlarmMark{LayerNumber: a.LayerNumber, Level: a.Level, AlarmID: a.ID})
}

func (p *watchedPrinter) pruneAlarms(now time.Time) {
	excessCount := len(p.Alarms) - maxClearedAlarms
	p.Alarms = slices.DeleteFunc(p.Alarms, func(a *alarm) bool {
		if a.IsActive() || a.needsPublish || (excessCount <= 0 && now.Sub(a.ClearedAt) < clearedAlarmRetention) {
			return false
		}
		excessCount--
		return true
	})
}
