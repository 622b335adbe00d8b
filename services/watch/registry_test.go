package watch

import (
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
)

// removeMachine removes the printer id from the configuration and returns it.
func (f *fixture) removeMachine(id string) *fakePrinter {
	f.mu.Lock()
	m := f.machines[id]
	delete(f.machines, id)
	f.mu.Unlock()
	f.updatePrinter("", nil)
	return m
}

func (f *fixture) addMachine(id string, m *fakePrinter) {
	f.mu.Lock()
	m.ID, f.machines[id] = id, m
	f.mu.Unlock()
	f.updatePrinter("", nil)
}

func TestStopSurvivesRemovalAndRename(t *testing.T) {
	for _, newID := range []string{"p0", "renamed"} {
		runWithFixture(t, "", 1, func(f *fixture) {
			f.reportWarp(f.Operator, "p0", 1, 90)
			originalAlarm := f.expectAlarms("p0 STOP deviation_trend asked")[0]
			m := f.removeMachine("p0")
			f.advanceClock(6 * time.Second)
			f.crashAndRestart()
			f.addMachine(newID, m)
			restoredAlarm := f.expectAlarms(newID + " STOP deviation_trend asked")[0]
			if requests := f.listRequests(); restoredAlarm.ID != originalAlarm.ID || len(requests) != 1 ||
				requests[0].PrinterID != newID {
				t.Fatalf("the alarm is %+v, with the requests %+v", restoredAlarm, requests)
			}
			f.approveRequest(restoredAlarm)
			f.expectAlarms(newID + " STOP deviation_trend paused")
			f.expectTotals(1, 1)
		})
	}
}

func TestStopOfRemovedPrinterStaysUntilAcknowledged(t *testing.T) {
	runWithFixture(t, "", 3, func(f *fixture) {
		f.reportWarp(f.Operator, "p0", 1, 90)
		f.reportWarp(f.Operator, "p1", 1, 80)
		f.removeMachine("p0")
		f.removeMachine("p1")
		f.advanceClock(2 * detachedRetention)
		f.acknowledgeAlarm(f.expectAlarms("p0 STOP deviation_trend wanted")[0])
		f.advanceClock(2 * time.Second)
		f.expectAlarms()
		if f.readRevision("p0") != 0 {
			t.Error("the record of p0 is still stored")
		}
	})
}

func TestStopFollowsItsMachineWhenIDsAreSwapped(t *testing.T) {
	runWithFixture(t, "", 2, func(f *fixture) {
		f.updatePrinter(
			"p0",
			func(m *fakePrinter) { m.failsCommands = true; injectFault(printer.FaultSmoke, m.State)(m) },
		)
		f.expectAlarms("p0 STOP smoke pending")
		f.mu.Lock()
		faultyPrinter := f.machines["p0"]
		healthyPrinter := f.machines["p1"]
		faultyPrinter.ID, healthyPrinter.ID = "p1", "p0"
		f.machines["p0"], f.machines["p1"] = healthyPrinter, faultyPrinter
		f.mu.Unlock()
		f.updatePrinter("p1", func(m *fakePrinter) { m.failsCommands = false })
		f.advanceClock(maxRetryDelay)
		f.crashAndRestart()
		f.expectAlarms("p1 STOP smoke confirmed")
		f.requireReceivedCommands("p0")
		f.expectTotals(1, 0)
	})
}

// format1Record is a printer's record as data format 1 stored it, after an approved pause that was lost.
const format1Record = `{"alarms": [{"id": "abcdefgh2345", "printer": "p0", "print": "print-0", "level": "STOP",
	"code": "spaghetti", "message": "Spaghetti", "evidence": "seen", "likely_cause": "", "next_step": "", "pause": "sent",
	"raised_at": "2000-01-01T00:01:00Z", "level_at": "2000-01-01T00:01:00Z", "acked_at": "2000-01-01T00:01:30Z",
	"acked_by": "whoever answered the request to pause", "slot": "spaghetti"}], "print": {"id": "print-0", "followed": true}}`

func TestFormat1AlarmIsRestored(t *testing.T) {
	runWithFixture(t, mayPausePolicy, 1, func(f *fixture) {
		f.service.Stop()
		store, err := store.Bucket[wire.RawJSON](watchapi.WatchBucket).Open(f.t.Context(), f.Connect(bus.UserWatch), 0)
		if err != nil || store.Put(f.t.Context(), "p0", wire.RawJSON(format1Record)) != nil {
			f.t.Fatal("could not store the record", err)
		}
		f.updatePrinter("p0", injectFault(printer.FaultSpaghetti, printer.StatePrinting))
		f.service.Start()
		if alarm := f.expectAlarms("p0 STOP spaghetti paused")[0]; alarm.ID != "abcdefgh2345" {
			t.Errorf("the alarm is %+v", alarm)
		}
	})
}
