package watch

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
)

func (f *fixture) countPublishedAlarms() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.publishedAlarms)
}

// readRevision returns the revision of the stored record of printerID, or 0 if it has none.
func (f *fixture) readRevision(printerID string) uint64 {
	store, err := store.Bucket[wire.RawJSON](watchapi.WatchBucket).Open(f.t.Context(), f.Connect(bus.UserWatch), 0)
	if err != nil {
		f.t.Fatal(err)
	}
	_, revision, err := store.GetWithRevision(f.t.Context(), printerID)
	if err != nil {
		f.t.Fatal(err)
	}
	return revision
}

func TestEvidenceUpdatesWithoutPublishing(t *testing.T) {
	runWithFixture(t, "", 1, func(f *fixture) {
		f.updatePrinter("p0", func(m *fakePrinter) { m.Sample.NozzleC = 216.5 })
		f.advanceClock(time.Minute)
		initialAlarm := f.expectAlarms("p0 WATCH nozzle_sag")[0]
		initialPublishCount := f.countPublishedAlarms()
		initialRevision := f.readRevision("p0")
		for tenths := range 10 {
			f.updatePrinter("p0", func(m *fakePrinter) { m.Sample.NozzleC = 216.4 - float64(tenths)/10 })
			f.advanceClock(5 * time.Second)
		}
		currentAlarm := f.expectAlarms("p0 WATCH nozzle_sag")[0]
		if expected := "215.5 °C against a target of 220 °C (at first: " + initialAlarm.Evidence +
			")"; currentAlarm.Evidence != expected ||
			currentAlarm.TimeSavedH >= initialAlarm.TimeSavedH {
			t.Errorf(
				"actual %+v, expected %q and less time to save than %g h",
				currentAlarm,
				expected,
				initialAlarm.TimeSavedH,
			)
		}
		if publishCount, writeCount := f.countPublishedAlarms()-initialPublishCount, f.readRevision(
			"p0",
		)-initialRevision; publishCount > 0 ||
			writeCount > 1 {
			t.Errorf("ten changes caused %d publications and %d writes", publishCount, writeCount)
		}
		f.crashAndRestart()
		f.updatePrinter("p0", stopSag)
		f.advanceClock(10 * time.Second)
		if actual := f.expectAlarms("p0 WATCH nozzle_sag")[0].Evidence; !strings.HasPrefix(actual, "220.0 °C") ||
			!strings.HasSuffix(actual, "(at first: "+initialAlarm.Evidence+")") {
			t.Errorf("after a crash: %q", actual)
		}
		f.advanceClock(5 * time.Minute)
		if actual := f.Viewer.MustCall[watchapi.AlarmList](
			"alarm_list",
			watchapi.AlarmListInput{Since: initialAlarm.RaisedAt},
		).Alarms[0]; actual.IsActive() ||
			actual.Evidence != initialAlarm.Evidence {
			t.Errorf("the cleared alarm is %+v, expected the evidence that raised it", actual)
		}
	})
}

func TestEvidenceReportsClearedFaultDuringPause(t *testing.T) {
	runWithFixture(t, "", 1, func(f *fixture) {
		f.updatePrinter("p0", injectFault(printer.FaultRunout, printer.StatePaused))
		f.updatePrinter("p0", func(m *fakePrinter) { m.Faults = nil })
		if actual := f.expectAlarms("p0 STOP filament_runout paused")[0].Evidence; !strings.HasPrefix(
			actual,
			"no longer seen (at first: code-",
		) {
			t.Errorf("actual %q", actual)
		}
	})
}

func TestRemovedPrinterRecordIsDeleted(t *testing.T) {
	runWithFixture(t, "", 2, func(f *fixture) {
		if f.readRevision("p1") == 0 {
			t.Fatal("the record of p1 was never stored")
		}
		f.mu.Lock()
		delete(f.machines, "p1")
		f.mu.Unlock()
		f.updatePrinter("", nil)
		f.advanceClock(detachedRetention + 2*time.Second)
		if f.readRevision("p1") != 0 || f.readRevision("p0") == 0 {
			t.Error("expected only the record of p0")
		}
	})
}

func TestOldestSnapshotsAreEvictedOverLimit(t *testing.T) {
	s := &service{conn: bustest.Start(t, bustest.Options{}).Connect(bus.UserWatch)}
	ctx := context.Background()
	store, err := store.Bucket[wire.Image](watchapi.SnapshotsBucket).Open(ctx, s.conn, clearedAlarmRetention)
	for i := 0; i < 30 && err == nil; i++ {
		err = store.Put(ctx, fmt.Sprint(i), wire.Image{Data: make([]byte, 7500)})
		if err == nil {
			err = s.trimSnapshots(ctx, 100_000)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	if remainingSnapshots, err := store.LoadAll(
		ctx,
	); err != nil || len(remainingSnapshots) < 6 || len(remainingSnapshots) > 10 ||
		remainingSnapshots["29"].Data == nil {
		t.Errorf(
			"%d snapshots of 10 KB remain, expected 6 to 10 including the newest: %v",
			len(remainingSnapshots),
			err,
		)
	}
}

func TestLongPrintUsesBoundedMemoryWithoutAllocations(t *testing.T) {
	const printerCount, maxBytesPerPrinter = 500, 4500
	measureHeap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	initialHeapBytes := measureHeap()
	s := &service{printers: map[string]*watchedPrinter{}, records: map[string]*watchedPrinter{}, stallTimeoutS: 600}
	change := &telemetry.Change{}
	advanceLayer := func() {
		change.Sample.TimestampMS += 10_000
		change.Sample.LayerNumber++
		s.handleTelemetry(change)
		change.StatusChanged = false
	}
	for i := range printerCount {
		change.Status = printer.Status{
			ID:    fmt.Sprint(i),
			Print: printer.Print{ID: "print"},
			State: printer.StatePrinting,
		}
		change.StatusChanged = true
		change.Sample = printer.TelemetrySample{
			NozzleC:       220,
			NozzleTargetC: 220,
			BedC:          60,
			BedTargetC:    60,
			HasPower:      true,
		}
		for range 300 {
			advanceLayer()
		}
	}
	if bytesPerPrinter := (measureHeap() - initialHeapBytes) / printerCount; bytesPerPrinter > maxBytesPerPrinter {
		t.Errorf("%d bytes per printer, exceeds the limit", bytesPerPrinter)
	}
	allocationCount := testing.AllocsPerRun(1, func() {
		for range 2000 {
			advanceLayer()
		}
	})
	if duty := s.printers[change.ID].Print.Duty.Points; allocationCount != 0 || len(duty) < maxChartPoints/2 ||
		duty[len(duty)-1][0] < 4000 {
		t.Errorf("%g allocations, and the track %v", allocationCount, duty)
	}
}
