package inventory

import (
	"context"
	"errors"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/concurrent"
)

// watchUsage deducts each usage event of the queue until the connection closes. It returns once it has
// received the stored logs.
func (v *inventory) watchUsage(ctx context.Context) error {
	return queueapi.UsageLogs.Watch(ctx, v.conn, func(machineID string, log *queueapi.UsageLog) {
		if log == nil {
			return
		}
		v.mu.Lock()
		v.usageLogs[machineID] = *log
		v.mu.Unlock()
		v.deductUsage(ctx, machineID)
	})
}

// waitForUsageLogs blocks until the stored logs are loaded, so that no earlier usage is deducted from a new spool. It
// returns immediately if the queue has never created the usage log bucket.
func (v *inventory) waitForUsageLogs(ctx context.Context) error {
	select {
	case <-v.usageLoaded:
		return nil
	default:
	}
	if _, err := v.conn.JS.KeyValue(ctx, string(queueapi.UsageLogs)); errors.Is(err, jetstream.ErrBucketNotFound) {
		return nil
	}
	select {
	case <-v.usageLoaded:
		return nil
	case <-ctx.Done():
		return errcode.Errorf(
			errcode.Unavailable,
			"the inventory has not loaded the filament usage yet; retry the call",
		)
	}
}

// deductUsage subtracts the usage events after record.LastDeductedAttemptID from the spools of machineID.
func (v *inventory) deductUsage(ctx context.Context, machineID string) {
	v.mu.Lock()
	current, isRecorded := v.records.Get(machineID)
	pendingCount := len(v.usageLogs[machineID].ListEventsAfter(current.LastDeductedAttemptID))
	v.mu.Unlock()
	if !isRecorded || pendingCount == 0 {
		return
	}
	// Whether a printer sends its usage directly to Spoolman is known only while the printer is online.
	printers := v.printerCache.Printers()
	index := slices.IndexFunc(printers, func(target printer.Printer) bool {
		return target.MachineID == machineID && target.State != printer.StateOffline
	})
	if index < 0 {
		return
	}
	printer := printers[index]
	err := v.updateRecord(ctx, machineID, func(r *record) {
		for _, event := range v.usageLogs[machineID].ListEventsAfter(r.LastDeductedAttemptID) {
			r.applyUsage(event, printer.ReportsUsage)
		}
	})
	if err != nil {
		v.conn.Log.Error("failed to deduct filament usage; will retry", "printer", printer.ID, "error", err)
		return
	}
	concurrent.SignalNonBlocking(v.refreshSignal)
}

// applyUsage subtracts event from the spools. If isReportedByPrinter, it skips the spools that Spoolman tracks.
func (r *record) applyUsage(event queueapi.UsageEvent, isReportedByPrinter bool) {
	r.LastDeductedAttemptID = event.AttemptID
	for i, spool := range r.Filaments {
		grams := event.GramsBySlot[spool.Slot]
		spoolID, isLinked := r.SpoolIDs[spool.Slot]
		if grams == 0 || (isLinked && isReportedByPrinter) {
			continue
		}
		if spool.RemainingG != nil {
			r.Filaments[i].RemainingG = new(max(0, *spool.RemainingG-grams))
		}
		if isLinked {
			r.UnreportedGrams[spoolID] += grams
		}
	}
}

// skipUsage marks every event of log as applied, so that none is deducted from a spool that is loaded later.
func (r *record) skipUsage(log queueapi.UsageLog) {
	if count := len(log.Events); count > 0 {
		r.LastDeductedAttemptID = log.Events[count-1].AttemptID
	}
}
