package queueapi

import (
	"slices"

	"github.com/printherd/printherd/bus/store"
)

// MaxUsageEvents is the number of events that a UsageLog retains.
const MaxUsageEvents = 32

// UsageLogs is indexed by printer.Status.MachineID, and only the queue writes it.
const UsageLogs store.Bucket[UsageLog] = "usage"

// UsageEvent reports that an attempt has ended, with the filament that it used.
type UsageEvent struct {
	AttemptID   string             `json:"attempt"`
	GramsBySlot map[string]float64 `json:"grams_by_slot"`
}

// UsageLog is the append-only log of one machine's usage. A consumer applies each event exactly once by
// storing the AttemptID of the last applied event in the same write as the event's effect.
type UsageLog struct {
	// Events has at most MaxUsageEvents elements, oldest first, and at most one for each attempt.
	Events []UsageEvent `json:"events"`
}

// AppendEvents returns the log extended by the elements of events that the log does not contain yet.
func (l UsageLog) AppendEvents(events ...UsageEvent) UsageLog {
	l.Events = slices.Clone(l.Events)
	for _, event := range events {
		if l.findIndex(event.AttemptID) < 0 {
			l.Events = append(l.Events, event)
		}
	}
	l.Events = l.Events[max(0, len(l.Events)-MaxUsageEvents):]
	return l
}

// ListEventsAfter returns the events that follow the event with attemptID, or all events if no event has attemptID.
func (l UsageLog) ListEventsAfter(attemptID string) []UsageEvent {
	return l.Events[l.findIndex(attemptID)+1:]
}

func (l UsageLog) findIndex(attemptID string) int {
	return slices.IndexFunc(l.Events, func(event UsageEvent) bool { return event.AttemptID == attemptID })
}
