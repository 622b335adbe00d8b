package queue

import (
	"cmp"
	"context"
	"strings"

	"github.com/printherd/printherd/bus/api/queueapi"
)

// publishPlate writes state to queueapi.Plates under the plate record's key, unless that is its current value.
func (q *queue) publishPlate(ctx context.Context, key string, state queueapi.PlateState) error {
	if strings.HasPrefix(key, detachedKeyPrefix) ||
		cmp.Or(q.publishedPlates[key].PlateState, queueapi.PlateUnknown) == state {
		return nil
	}
	summary := queueapi.PlateSummary{PlateState: state}
	if err := q.stores.plates.Put(ctx, key, summary); err != nil {
		return err
	}
	q.publishedPlates[key] = summary
	return nil
}

// publishRecord updates queueapi.Plates and queueapi.UsageLogs from p.record, which must be committed. It is
// idempotent.
func (q *queue) publishRecord(ctx context.Context, p *printerState) error {
	if p.storedKey == "" {
		return nil
	}
	ctx, cancel := newWriteContext(ctx)
	defer cancel()
	if err := q.publishPlate(ctx, p.storedKey, p.record.Plate); err != nil {
		return err
	}
	return q.publishUsage(ctx, p)
}

// publishUsage moves the PendingUsage of the record of p to its machine's log.
func (q *queue) publishUsage(ctx context.Context, p *printerState) error {
	if len(p.record.PendingUsage) == 0 {
		return nil
	}
	// A machine with legacy data has its printer id as its MachineID.
	machineID := cmp.Or(p.record.MachineID, p.ID)
	log, revision, err := q.stores.usage.GetWithRevision(ctx, machineID)
	if err != nil {
		return err
	}
	if _, err := q.stores.usage.CompareAndSwap(
		ctx,
		machineID,
		log.AppendEvents(p.record.PendingUsage...),
		revision,
	); err != nil {
		return err
	}
	// The next commitRecord stores the empty PendingUsage. Until then a restart appends the events again, and the log
	// ignores the duplicates.
	p.record.PendingUsage = nil
	return nil
}

// publishLoadedRecords publishes the records that a crash or an earlier version left unpublished. advancePrinter
// retries a failure.
func (q *queue) publishLoadedRecords(ctx context.Context) {
	for _, p := range q.printersByKey {
		if err := q.publishRecord(ctx, p); err != nil {
			q.conn.Log.Warn("failed to publish a plate record; will retry", "printer", p.ID, "error", err)
			p.isBlocked = true
		}
	}
}
