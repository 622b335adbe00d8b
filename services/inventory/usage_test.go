package inventory

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/inventoryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/internal/config"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startFarmWithPrinter returns a running farm with the idle printer "renamed", whose machine id is "machine".
func startFarmWithPrinter(t *testing.T) *bustest.Farm {
	farm := bustest.Start(t, bustest.Options{})
	connectorsConn := farm.Connect(bus.UserConnectors)
	connectorsConn.Go(func(ctx context.Context) {
		status := printer.Status{ID: "renamed", MachineID: "machine", State: printer.StateIdle}
		for sequence := uint64(1); ctx.Err() == nil; sequence++ {
			updates := []telemetry.Update{{ID: status.ID, Status: &status}}
			frame := telemetry.Frame{Site: "main", Seq: sequence, PrinterIDs: &[]string{status.ID}, Updates: updates}
			telemetry.Frames.Publish(connectorsConn, frame)
			time.Sleep(20 * time.Millisecond)
		}
	})
	return farm
}

func TestUsageIsDeductedOnceAcrossRestarts(t *testing.T) {
	farm := startFarmWithPrinter(t)
	records, err := store.Bucket[record](
		inventoryapi.LoadedFilaments,
	).Open(t.Context(), farm.Connect(bus.UserInventory), 0)
	requireNoError(t, err)
	spools := []printer.Filament{{Slot: "1", Material: "PLA", RemainingG: new(1000.0)}}
	requireNoError(t, records.Put(t.Context(), "machine", record{Filaments: spools, LastDeductedAttemptID: "first"}))
	logs, err := queueapi.UsageLogs.Open(t.Context(), farm.Connect(bus.UserQueue), 0)
	requireNoError(t, err)
	var log queueapi.UsageLog
	appendUsage := func(attemptID string, grams float64) {
		log = log.AppendEvents(queueapi.UsageEvent{AttemptID: attemptID, GramsBySlot: map[string]float64{"1": grams}})
		requireNoError(t, logs.Put(t.Context(), "machine", log))
	}
	expectRemainingGrams := func(attemptID string, expected float64) {
		t.Helper()
		var storedRecord record
		bustest.WaitUntil(t, "the usage of "+attemptID+" is deducted", func() bool {
			storedRecord, _, err = records.Get(t.Context(), "machine")
			return err == nil && storedRecord.LastDeductedAttemptID == attemptID
		})
		if actual := *storedRecord.Filaments[0].RemainingG; actual != expected {
			t.Errorf("expected %v g after %s, actual %v g", expected, attemptID, actual)
		}
	}

	appendUsage("first", 100)
	appendUsage("second", 20)
	appendUsage("third", 3)
	service := farm.Run(bus.UserInventory, func(ctx context.Context, conn *bus.Conn) error {
		return Run(ctx, conn, new(telemetry.Source), config.Inventory{})
	})
	expectRemainingGrams("third", 977)
	service.Restart()
	appendUsage("third", 3)
	appendUsage("fourth", 7)
	expectRemainingGrams("fourth", 970)
}

func TestFirstSpoolIsNotChargedForUsageThatIsStillLoading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		farm := startFarmWithPrinter(t)
		farm.Run(bus.UserInventory, func(ctx context.Context, conn *bus.Conn) error {
			return Run(ctx, conn, new(telemetry.Source), config.Inventory{})
		})
		// The inventory is now between two attempts to open the usage bucket.
		time.Sleep(time.Minute)
		logs, err := queueapi.UsageLogs.Open(t.Context(), farm.Connect(bus.UserQueue), 0)
		requireNoError(t, err)
		earlierEvent := queueapi.UsageEvent{AttemptID: "earlier", GramsBySlot: map[string]float64{"1": 300}}
		requireNoError(t, logs.Put(t.Context(), "machine", queueapi.UsageLog{}.AppendEvents(earlierEvent)))

		// The call stores the spool, and then fails because the fake printer never reports it.
		args := bustest.Args{"printer": "renamed", "slot": "1", "material": "PLA", "remaining_g": 1000}
		_, _ = farm.Operator.TryCall("printer_set_filament", args)
		time.Sleep(2 * refreshInterval)

		records, err := inventoryapi.LoadedFilaments.Open(t.Context(), farm.Connect(bus.UserInventory), 0)
		requireNoError(t, err)
		storedRecord, _, err := records.Get(t.Context(), "machine")
		requireNoError(t, err)
		if actual := *storedRecord.Filaments[0].RemainingG; actual != 1000 {
			t.Errorf("expected 1000 g on the new spool, actual %v g", actual)
		}
	})
}
