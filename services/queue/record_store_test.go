package queue

import (
	"testing"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

// A crash between the two writes of a move leaves the record under both keys.
func TestLoadIgnoresObsoleteCopyOfMovedRecord(t *testing.T) {
	t.Parallel()
	renamedPrinter := newKlipperStatus("new")
	replacementPrinter := newKlipperStatus("old")
	renamedPrinter.MachineID, replacementPrinter.MachineID = "first", "second"
	f := startFixture(t, Options{}, renamedPrinter, replacementPrinter)
	f.service.Stop()
	store, err := store.Bucket[plate.Record](queueapi.PlateRecordsBucket).Open(t.Context(), f.Connect(bus.UserQueue), 0)
	requireNoError(t, err)
	requireNoError(t, store.Put(t.Context(), "old", plate.Record{
		ID:        "bay1",
		MachineID: "first",
		Plate:     queueapi.PlateClear,
	}))
	requireNoError(t, store.Put(t.Context(), "new", plate.Record{
		ID:        "bay1",
		MachineID: "first",
		Plate:     queueapi.PlateOccupied,
		MoveCount: 1,
	}))
	f.service.Start()

	actual := f.getStatus().Printers
	if actual[0].PlateState != queueapi.PlateOccupied || actual[1].PlateState != queueapi.PlateUnknown {
		t.Errorf("expected the plates occupied and unknown, actual %+v", actual)
	}
	obsoleteRecord, _, err := store.Get(t.Context(), "old")
	if err != nil || !obsoleteRecord.IsBlank() {
		t.Errorf("expected a blank value under the previous key, actual %+v and error %v", obsoleteRecord, err)
	}
}

func TestPlanStateDecodesRequestOfEarlierVersion(t *testing.T) {
	t.Parallel()
	var actual platePlanState
	requireNoError(t, wire.Unmarshal([]byte(`"print1"`), &actual))
	if actual != (platePlanState{Target: "print1"}) {
		t.Errorf("expected the target print1, actual %+v", actual)
	}
}
