package queue

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
)

func readStoredValue[T any](f *fixture, bucket store.Bucket[T], key string) T {
	f.T.Helper()
	store, err := bucket.Open(f.T.Context(), f.Connect(bus.UserQueue), 0)
	requireNoError(f.T, err)
	value, _, err := store.Get(f.T.Context(), key)
	requireNoError(f.T, err)
	return value
}

func TestUsageIsPublishedOnceAcrossRestarts(t *testing.T) {
	t.Parallel()
	f := startFixture(t, Options{}, newKlipperStatus("a"))
	f.submitJob(queueapi.JobSubmitInput{FileID: "PLA", CopyCount: 2})
	var expected queueapi.UsageLog
	for number := 1; number <= 2; number++ {
		f.clearPlate("a")
		start := f.waitForCommand(printer.CommandStart, number)
		f.finishPrint(start)
		f.service.Restart()
		event := queueapi.UsageEvent{AttemptID: start.AttemptID, GramsBySlot: map[string]float64{"1": 20}}
		expected.Events = append(expected.Events, event)
	}
	actual := readStoredValue(f, queueapi.UsageLogs, "a")
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("mismatch (-expected +actual):\n%s", diff)
	}
}

func TestLoadPublishesRecordOfEarlierVersion(t *testing.T) {
	t.Parallel()
	f := startFixture(t, Options{}, newKlipperStatus("a"))
	f.service.Stop()
	store, err := store.Bucket[wire.RawJSON](queueapi.PlateRecordsBucket).Open(t.Context(), f.Connect(bus.UserQueue), 0)
	requireNoError(t, err)
	const record = `{"plate":"occupied","usage":{"attempt":"old","grams_by_slot":{"1":7}}}`
	requireNoError(t, store.Put(t.Context(), "a", wire.RawJSON(record)))
	f.service.Start()
	f.service.Restart()

	expected := []queueapi.UsageEvent{{AttemptID: "old", GramsBySlot: map[string]float64{"1": 7}}}
	actual := readStoredValue(f, queueapi.UsageLogs, "a").Events
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("mismatch (-expected +actual):\n%s", diff)
	}
	if actual := readStoredValue(f, queueapi.Plates, "a").PlateState; actual != queueapi.PlateOccupied {
		t.Errorf("expected an occupied plate, actual %q", actual)
	}
}

func TestPlateSummaryMatchesRecord(t *testing.T) {
	t.Parallel()
	f := startFixture(t, Options{}, newKlipperStatus("a"))
	f.clearPlate("a")
	if actual := readStoredValue(f, queueapi.Plates, "a").PlateState; actual != queueapi.PlateClear {
		t.Errorf("expected a clear plate after plate_clear, actual %q", actual)
	}
	f.submitJob(queueapi.JobSubmitInput{FileID: "PLA"})
	f.waitForCommand(printer.CommandStart, 1)
	if actual := readStoredValue(f, queueapi.Plates, "a").PlateState; actual != queueapi.PlateOccupied {
		t.Errorf("expected an occupied plate once the start is sent, actual %q", actual)
	}
}
