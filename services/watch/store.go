package watch

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
)

const (
	// One printer's detectors are stored per checkpointTickInterval, and each printer's at most once per
	// minCheckpointInterval, so the write rate is independent of the farm's size.
	checkpointTickInterval = 250 * time.Millisecond
	minCheckpointInterval  = time.Minute
	saveTimeout            = 5 * time.Second
)

func (s *service) loadRecords(ctx context.Context, now time.Time) error {
	storedRecords, err := s.store.LoadAll(ctx)
	if err != nil {
		return err
	}
	for key, data := range storedRecords {
		p := &watchedPrinter{storeKey: key, savedAt: now}
		if err := wire.Unmarshal(data, &p.printerRecord); err != nil {
			return store.WrapError("decode the watch's record of "+key, err)
		}
		p.Print.LayerStartMS = 0
		for _, a := range p.Alarms {
			a.countedLevel = a.Level
			a.InitialEvidence = cmp.Or(a.InitialEvidence, a.Evidence)
			if !a.AckedAt.IsZero() {
				a.measuredLevelAt = a.LevelReachedAt
			}
		}
		if key == farmStoreKey {
			s.farmRecord = p
		} else {
			p.PrinterID = cmp.Or(p.PrinterID, key)
			s.indexRecord(p)
		}
	}
	return nil
}

func (s *service) runSaveLoop(ctx context.Context) {
	ticker := time.NewTicker(checkpointTickInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.saveSignal:
		case <-ticker.C:
			if p := s.findOldestDirtyRecord(time.Now().Add(-minCheckpointInterval)); p != nil {
				_ = s.saveRecord(ctx, p) // checkHealth reports a failure, and the write is retried
			}
		}
		_ = s.savePendingAlarms(ctx)
	}
}

func (s *service) findOldestDirtyRecord(cutoff time.Time) (oldest *watchedPrinter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.farmRecord.isDirty && s.farmRecord.savedAt.Before(cutoff) {
		return s.farmRecord
	}
	for _, p := range s.records {
		if p.isDirty && p.savedAt.Before(cutoff) {
			oldest, cutoff = p, p.savedAt
		}
	}
	return oldest
}

// savePendingAlarms stores and publishes every alarm that has changed.
func (s *service) savePendingAlarms(ctx context.Context) error {
	s.mu.Lock()
	var pendingRecords []*watchedPrinter
	for p := range s.pendingPublish {
		pendingRecords = append(pendingRecords, p)
	}
	s.mu.Unlock()
	var joinedErr error
	for _, p := range pendingRecords {
		joinedErr = errors.Join(joinedErr, s.saveRecord(ctx, p))
	}
	return joinedErr
}

// saveRecord stores p's record and then publishes its changed alarms, even if the write failed: a full disk must not
// suppress an alarm.
func (s *service) saveRecord(ctx context.Context, p *watchedPrinter) error {
	s.saveMu.Lock()
	defer s.saveMu.Unlock()
	s.mu.Lock()
	if !p.isDirty && !s.pendingPublish[p] {
		s.mu.Unlock()
		return nil
	}
	data, err := wire.Marshal(p.printerRecord)
	var changedAlarms []watchapi.Alarm
	for _, a := range p.Alarms {
		if a.needsPublish {
			changedAlarms = append(changedAlarms, a.Alarm)
			a.needsPublish = false
		}
	}
	p.isDirty, p.savedAt = false, time.Now()
	delete(s.pendingPublish, p)
	owner := s.records[p.storeKey]
	if p == s.farmRecord {
		owner = p
	}
	s.mu.Unlock()

	// A shutdown must not cancel the write, which would publish alarms that were never stored.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	switch {
	case owner == nil:
		err = s.store.Delete(ctx, p.storeKey)
	// If owner is not p, the printer was removed and added again, and the key belongs to its new record.
	case owner == p && err == nil:
		err = s.store.Put(ctx, p.storeKey, data)
	}
	for _, a := range changedAlarms {
		watchapi.Alarms.Publish(s.conn, a)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && s.saveErr == nil {
		s.conn.Log.Error("failed to store the watch's state", "key", p.storeKey, "error", err)
	}
	s.saveErr, p.isDirty = err, p.isDirty || err != nil
	return err
}

func (s *service) saveAtExit(ctx context.Context) {
	deadline := time.Now().Add(saveTimeout)
	err := s.savePendingAlarms(ctx)
	for exitTime := time.Now(); err == nil && time.Now().Before(deadline); {
		p := s.findOldestDirtyRecord(exitTime)
		if p == nil {
			return
		}
		err = s.saveRecord(ctx, p)
	}
}
