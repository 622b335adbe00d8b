package knowledge

import (
	"slices"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/knowledge"
)

const stopNotPrinting knowledge.StopAdvice = "not_printing"

// stopVerdict is the advice on whether to stop a print. diagnose itself never pauses a print.
type stopVerdict struct {
	Stop   knowledge.StopAdvice `json:"stop_print" enum:"yes,look_first,no,not_printing" doc:"Advice; nothing was stopped. For yes, pause first: a cancel is final."`
	Reason string               `json:"why"`
}

// decideStop returns the more severe of the advice from the active alarms in result and, if hasSymptom, from the
// symptom; unless isRunning, it returns stopNotPrinting. It never returns StopNo if the printer's state or alarms are
// unknown, or if the symptom matches no failure.
func decideStop(isRunning, hasSymptom bool, result diagnosis) stopVerdict {
	findActiveAlarm := func(level watchapi.AlarmLevel, includeOverridden bool) int {
		return slices.IndexFunc(result.Alarms, func(a watchapi.Alarm) bool {
			return a.IsActive() && a.Level == level &&
				(includeOverridden || (a.Pause != watchapi.PauseResumed && a.Pause != watchapi.PauseRefused) ||
					a.AckedAt.IsZero())
		})
	}
	newAlarmVerdict := func(advice knowledge.StopAdvice, i int) stopVerdict {
		a := result.Alarms[i]
		return stopVerdict{advice, "A " + string(a.Level) + " stands: " + a.Message + ". " + a.NextStep}
	}
	var bestMatch knowledge.Failure
	if hasSymptom && len(result.Failures) > 0 {
		bestMatch = result.Failures[0]
	}
	symptomVerdict := stopVerdict{bestMatch.Stop, bestMatch.Name + ". " + bestMatch.StopReason}
	stopAlarmIndex := findActiveAlarm(watchapi.LevelStop, false)
	activeAlarmIndex := max(findActiveAlarm(watchapi.LevelStop, true), findActiveAlarm(watchapi.LevelWatch, true))
	switch {
	case !isRunning:
		return stopVerdict{stopNotPrinting, "No print is under way on it."}
	case stopAlarmIndex >= 0:
		return newAlarmVerdict(knowledge.StopYes, stopAlarmIndex)
	case bestMatch.Stop == knowledge.StopYes:
		return symptomVerdict
	case activeAlarmIndex >= 0:
		return newAlarmVerdict(knowledge.StopLookFirst, activeAlarmIndex)
	case result.Printer != nil && (result.Printer.State == printer.StateOffline || result.isWatchUnavailable):
		return stopVerdict{knowledge.StopLookFirst, "Its present state or its alarms could not be read."}
	case bestMatch.Stop != "":
		return symptomVerdict
	case hasSymptom:
		return stopVerdict{knowledge.StopLookFirst, "The symptom matches nothing that is known."}
	}
	return stopVerdict{
		knowledge.StopNo,
		"No alarm stands, and no symptom was given. watch_status says what is not watched.",
	}
}
