package queue

import (
	"cmp"
	"context"
	"strings"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

// A plate record is stored under its printer's ID, so a rename changes its key. It is written to the new key before the
// old key is blanked. If a crash leaves both copies, the one with the higher MoveCount is current.

// storeRecord writes next under p.key, after moving any other record under that key to its detached key.
func (q *queue) storeRecord(ctx context.Context, p *printerState, next plate.Record) error {
	keyOwner := q.printersByStoredKey[p.key]
	if keyOwner != nil && keyOwner != p {
		if err := q.writeRecord(ctx, keyOwner, detachedKeyPrefix+keyOwner.record.ID, keyOwner.record); err != nil {
			return err
		}
	}
	return q.writeRecord(ctx, p, p.key, next)
}

func (q *queue) writeRecord(ctx context.Context, p *printerState, key string, value plate.Record) error {
	previousKey := p.storedKey
	isMove := previousKey != "" && previousKey != key
	if isMove {
		p.moveCount++
	}
	value.MoveCount = p.moveCount
	// Readers allow motion on a clear plate, so PlateClear is published after the write, and other states before it.
	if value.Plate != queueapi.PlateClear {
		if err := q.publishPlate(ctx, key, value.Plate); err != nil {
			return err
		}
	}
	if err := q.stores.plateRecords.Put(ctx, key, value); err != nil {
		return err
	}
	if err := q.publishPlate(ctx, key, value.Plate); err != nil {
		p.isBlocked = true // advancePrinter retries a failure
	}
	p.storedKey, p.isUnsaved = key, key != p.key
	q.printersByStoredKey[key] = p
	if isMove {
		delete(q.printersByStoredKey, previousKey)
		q.blankRecordKey(ctx, previousKey)
	}
	return nil
}

// blankRecordKey replaces the plate record at key with a blank one. It only logs a failure, since loadRecords detects
// the obsolete copy and blanks it again.
func (q *queue) blankRecordKey(ctx context.Context, key string) {
	err := q.publishPlate(ctx, key, queueapi.PlateUnknown)
	if err == nil {
		err = q.stores.plateRecords.Put(ctx, key, plate.NewRecord())
	}
	if err != nil {
		q.conn.Log.Warn("failed to blank the previous key of a moved plate record", "key", key, "error", err)
	}
}

// loadRecords creates a printerState for the current copy of each record in recordsByKey.
func (q *queue) loadRecords(ctx context.Context, recordsByKey map[string]plate.Record) {
	highestMoveCounts := map[string]int{}
	for key, storedRecord := range recordsByKey {
		id := cmp.Or(storedRecord.ID, key)
		highestMoveCounts[id] = max(highestMoveCounts[id], storedRecord.MoveCount)
	}
	for key, storedRecord := range recordsByKey {
		if storedRecord.IsBlank() {
			continue
		}
		storedRecord.ID = cmp.Or(storedRecord.ID, key)
		if storedRecord.MoveCount < highestMoveCounts[storedRecord.ID] {
			q.blankRecordKey(ctx, key)
			continue
		}
		q.loadRecord(key, storedRecord)
	}
}

func (q *queue) loadRecord(key string, storedRecord plate.Record) {
	p := q.getOrCreatePrinter(key)
	if strings.HasPrefix(key, detachedKeyPrefix) {
		q.setPrinterID(p, storedRecord.LastPrinterID)
	}
	if storedRecord.LegacyUsage.AttemptID != "" {
		storedRecord.PendingUsage = []queueapi.UsageEvent{storedRecord.LegacyUsage}
		storedRecord.LegacyUsage = queueapi.UsageEvent{}
	}
	p.record = storedRecord
	p.storedKey = key
	p.moveCount = storedRecord.MoveCount
	q.printersByStoredKey[key] = p
	// The connector host uses the printer ID as the MachineID of a machine with legacy data.
	q.printersByMachineID[cmp.Or(storedRecord.MachineID, storedRecord.ID)] = p
	for _, alarmID := range storedRecord.HazardAlarmIDs {
		q.alarms.appliedHazardIDs[alarmID] = true
	}
	p.unobservedSince = cmp.Or(q.lastObservation.UnobservedSince[storedRecord.ID], q.lastObservation.ObservedAt)
	_, p.needsResend = storedRecord.FindAttempt(
		func(a plate.Attempt) bool { return a.State == queueapi.AttemptStarting },
	)
	q.updateJobCounters(p, 1)
	p.isBlocked = len(storedRecord.ClosedAttempts) > 0
}
