package queue

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/internal/concurrent"
)

const (
	// alarmPollInterval bounds how long a lost watchapi.Alarms event remains undetected.
	alarmPollInterval = 5 * time.Second
	// alarmRetryInterval replaces alarmPollInterval while dispatch waits for the watch service's first response.
	alarmRetryInterval = 200 * time.Millisecond
	// alarmStartupTimeout is how long after startup the queue waits for a watch service that has responded in an
	// earlier run.
	alarmStartupTimeout = 15 * time.Second
	// alarmCursorLag allows for clock skew between the queue and the watch service, and is also the interval at which
	// the cursor is stored.
	alarmCursorLag = 10 * time.Minute
	// initialAlarmLookback is the period of past alarms that is requested when no cursor is stored.
	initialAlarmLookback = 24 * time.Hour
	alarmCursorKey       = "alarms"
)

// alarmState is the queue's copy of the watch service's active STOP alarms. The queue's lock guards every field except
// syncMu.
type alarmState struct {
	// syncMu serializes syncAlarms, and is taken before the queue's lock.
	syncMu sync.Mutex

	activeByID map[string]watchapi.Alarm
	// idsByPrinter indexes activeByID by printer id.
	idsByPrinter map[string][]string
	// appliedHazardIDs contains the HazardAlarmIDs of all plate records.
	appliedHazardIDs map[string]bool
	// eventIDs are the IDs of the alarms that had an event during the current request. Those events are newer than the
	// request's response.
	eventIDs map[string]bool
	// cursor is the persistent start time of the next alarm request. Every hazard alarm that cleared before that time
	// has a stored hold.
	cursor   time.Time
	isSynced bool
	// startupDeadline is when dispatch stops waiting for isSynced.
	startupDeadline time.Time
}

func (s *alarmState) initialize() {
	s.activeByID = map[string]watchapi.Alarm{}
	s.idsByPrinter = map[string][]string{}
	s.appliedHazardIDs = map[string]bool{}
	s.eventIDs = map[string]bool{}
}

// isAwaitingSync reports whether dispatch must wait, because a STOP alarm may be active that the queue has not
// received.
func (s *alarmState) isAwaitingSync(now time.Time) bool {
	return !s.isSynced && now.Before(s.startupDeadline)
}

// findStopAlarm returns an active STOP alarm of printerID, or nil. It prefers hazards, and among them unacknowledged
// ones.
func (s *alarmState) findStopAlarm(printerID string) (found *watchapi.Alarm) {
	for _, id := range s.idsByPrinter[printerID] {
		alarm := s.activeByID[id]
		if found == nil || (alarm.IsHazard && (!found.IsHazard || alarm.AckedAt.IsZero())) {
			found = &alarm
		}
	}
	return found
}

func listAlarmPrinters(alarm watchapi.Alarm) []string {
	if len(alarm.PrinterIDs) > 0 {
		return alarm.PrinterIDs
	}
	if alarm.PrinterID == "" {
		return nil
	}
	return []string{alarm.PrinterID}
}

// subscribeToAlarms subscribes to the watch service's events, and requests its alarms immediately and then
// periodically.
func (q *queue) subscribeToAlarms(ctx context.Context) error {
	storedCursor, hasCursor, err := q.stores.observations.Get(ctx, alarmCursorKey)
	if err != nil {
		return err
	}
	unlock := q.lock(ctx)
	q.alarms.cursor = cmp.Or(storedCursor.ObservedAt, time.Now().UTC().Add(-initialAlarmLookback))
	if hasCursor {
		q.alarms.startupDeadline = time.Now().Add(alarmStartupTimeout)
	}
	unlock()
	err = watchapi.Alarms.Subscribe(ctx, q.conn, func(alarm watchapi.Alarm) {
		defer q.lock(ctx)()
		q.alarms.eventIDs[alarm.ID] = true
		q.applyAlarm(ctx, alarm)
	})
	if err != nil {
		return err
	}
	q.syncAlarms(ctx)
	q.conn.Go(q.pollAlarms)
	return nil
}

func (q *queue) pollAlarms(ctx context.Context) {
	for {
		interval := alarmPollInterval
		unlock := q.lock(ctx)
		if q.alarms.isAwaitingSync(time.Now()) {
			interval = alarmRetryInterval
		}
		unlock()
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
			q.syncAlarms(ctx)
		}
	}
}

// syncAlarms requests and applies the watch service's alarms since the cursor. Without a response, the known alarms
// stay active. The queue's lock must not be held.
func (q *queue) syncAlarms(ctx context.Context) {
	q.alarms.syncMu.Lock()
	defer q.alarms.syncMu.Unlock()
	unlock := q.lock(ctx)
	clear(q.alarms.eventIDs)
	cursor := q.alarms.cursor
	unlock()

	requestedAt := time.Now().UTC()
	requestCtx, cancel := context.WithTimeout(ctx, watchRequestTimeout)
	defer cancel()
	alarmList, err := watchapi.ListAlarmsSince.Request(requestCtx, q.conn, cursor)
	if err != nil {
		return
	}
	defer q.lock(ctx)()
	isStored := q.applyAlarmList(ctx, alarmList)
	if !q.alarms.isSynced {
		q.alarms.isSynced = true
		for _, p := range q.rankedPrinters {
			q.dirtyPrinters[p] = true
		}
	}
	nextCursor := requestedAt.Add(-alarmCursorLag)
	if isStored && !alarmList.HasMore && nextCursor.Sub(cursor).Abs() > alarmCursorLag {
		q.storeAlarmCursor(ctx, nextCursor)
	}
}

// applyAlarmList applies the alarms in alarmList, and reports whether the hold of every listed hazard is stored.
func (q *queue) applyAlarmList(ctx context.Context, alarmList watchapi.AlarmList) (isStored bool) {
	isStored = true
	listedIDs := map[string]bool{}
	for _, alarm := range alarmList.Alarms {
		listedIDs[alarm.ID] = true
		if !q.alarms.eventIDs[alarm.ID] {
			isStored = q.applyAlarm(ctx, alarm) && isStored
		}
	}
	// The watch service lists active STOP alarms first, so a truncated list that contains any other alarm contains all
	// active STOP alarms.
	if alarmList.HasMore &&
		!slices.ContainsFunc(alarmList.Alarms, func(alarm watchapi.Alarm) bool { return !isActiveStop(alarm) }) {
		return isStored
	}
	for id := range q.alarms.activeByID {
		if !listedIDs[id] && !q.alarms.eventIDs[id] {
			q.indexAlarm(watchapi.Alarm{ID: id})
		}
	}
	return isStored
}

func (q *queue) storeAlarmCursor(ctx context.Context, cursor time.Time) {
	ctx, cancel := newWriteContext(ctx)
	defer cancel()
	if err := q.stores.observations.Put(ctx, alarmCursorKey, observationRecord{ObservedAt: cursor}); err != nil {
		q.conn.Log.Warn("failed to store the alarm cursor; retrying at the next poll", "cursor", cursor, "error", err)
		return
	}
	q.alarms.cursor = cursor
}

func isActiveStop(alarm watchapi.Alarm) bool {
	return alarm.Level == watchapi.LevelStop && alarm.IsActive()
}

// applyAlarm applies alarm to the queue's state, and is idempotent. It reports false if the hold for a hazard is not
// stored yet.
func (q *queue) applyAlarm(ctx context.Context, alarm watchapi.Alarm) (isStored bool) {
	q.indexAlarm(alarm)
	if !alarm.IsHazard {
		return true
	}
	isStored = true
	printerIDs := listAlarmPrinters(alarm)
	// After a swap of printer IDs, the alarm and the statuses can briefly have different IDs for the machine.
	isApplied := len(printerIDs) == 1 && q.alarms.appliedHazardIDs[alarm.ID]
	for _, printerID := range printerIDs {
		if isApplied && q.printersByKey[printerID] == nil {
			continue
		}
		p := q.getOrCreatePrinter(printerID)
		if !isApplied && !slices.Contains(p.record.HazardAlarmIDs, alarm.ID) {
			q.conn.Log.Warn(
				"marked a printer out of service because of a hazard alarm",
				"printer",
				printerID,
				"alarm",
				alarm.ID,
			)
			q.changeRecordInMemory(p, p.record.WithHazardHold(alarm))
			q.alarms.appliedHazardIDs[alarm.ID] = true
			q.dirtyPrinters[p] = true
		}
		next := p.record
		if slices.Contains(next.HazardAlarmIDs, alarm.ID) {
			next = next.WithHazardOnAttempts(alarm)
		}
		if err := q.commitRecord(ctx, p, next); err != nil {
			p.isBlocked, isStored = true, false
		}
	}
	return isStored
}

// indexAlarm adds, replaces or removes alarm in the set of active STOP alarms, and updates its printers.
func (q *queue) indexAlarm(alarm watchapi.Alarm) {
	state := &q.alarms
	previousPrinterIDs := listAlarmPrinters(state.activeByID[alarm.ID])
	delete(state.activeByID, alarm.ID)
	for _, printerID := range previousPrinterIDs {
		ids := state.idsByPrinter[printerID]
		state.idsByPrinter[printerID] = slices.DeleteFunc(ids, func(id string) bool { return id == alarm.ID })
	}
	var printerIDs []string
	if isActiveStop(alarm) {
		state.activeByID[alarm.ID] = alarm
		printerIDs = listAlarmPrinters(alarm)
	}
	for _, printerID := range printerIDs {
		state.idsByPrinter[printerID] = append(state.idsByPrinter[printerID], alarm.ID)
		slices.Sort(state.idsByPrinter[printerID])
	}
	for _, printerID := range slices.Concat(previousPrinterIDs, printerIDs) {
		p := q.printersByKey[printerID]
		if p == nil {
			continue
		}
		wasBlocked := p.stopAlarm != nil
		p.stopAlarm = state.findStopAlarm(printerID)
		if wasBlocked != (p.stopAlarm != nil) {
			q.dirtyPrinters[p] = true
			concurrent.SignalNonBlocking(q.changeSignal)
		}
	}
}
