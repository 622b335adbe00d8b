package knowledge

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/knowledge"
)

// fixture runs the knowledge service with a scripted printer, watch service and history service.
type fixture struct {
	*bustest.Farm
	watch *bustest.Service

	mu           sync.Mutex
	printer      fleetapi.PrinterDetail
	alarms       []watchapi.Alarm
	attempts     []queueapi.Attempt
	readRowCount int
}

func (f *fixture) withLock(mutate func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	mutate()
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{Farm: bustest.Start(t, bustest.Options{})}
	f.printer.ID, f.printer.State, f.printer.Print = "bay-1", printer.StatePrinting, printer.Print{
		ID:     "print",
		FileID: "bracket",
	}
	f.Run(bus.UserFleet, func(ctx context.Context, conn *bus.Conn) error {
		return operation.Serve(
			ctx,
			conn,
			operation.NewRead(operation.Spec{Name: "printer_status", Description: "Status."},
				func(context.Context, access.Caller, printer.Ref) (printer fleetapi.PrinterDetail, _ error) {
					f.withLock(func() { printer = f.printer })
					return printer, nil
				}),
		)
	})
	f.Run(bus.UserQueue, func(ctx context.Context, conn *bus.Conn) error {
		return operation.Serve(
			ctx,
			conn,
			operation.NewRead(operation.Spec{Name: "history_list", Description: "History."}, f.listHistory),
		)
	})
	f.watch = f.Run(bus.UserWatch, func(ctx context.Context, conn *bus.Conn) error {
		err := watchapi.ListPrinterAlarms.Handle(
			conn,
			func(context.Context, string) (alarmList watchapi.AlarmList, _ error) {
				f.withLock(func() { alarmList.Alarms = f.alarms })
				return alarmList, nil
			},
		)
		if err != nil {
			return err
		}
		return operation.Serve(ctx, conn)
	})
	f.Run(bus.UserKnowledge, Run)
	return f
}

func (f *fixture) listHistory(
	_ context.Context,
	_ access.Caller,
	in historyapi.HistoryInput,
) (history historyapi.History, _ error) {
	since, _ := time.Parse(time.RFC3339, in.Since) // an empty value yields the zero time
	until, _ := time.Parse(time.RFC3339, in.Until)
	history.Since = since
	history.Until = cmp.Or(until, time.Now())
	f.withLock(func() {
		for _, a := range slices.Backward(f.attempts) {
			if (in.PrinterID != "" && in.PrinterID != a.PrinterID) || a.ClosedAt.Before(since) ||
				(in.Until != "" && a.ClosedAt.After(until)) {
				continue
			}
			if len(history.Attempts) == in.Limit {
				history.NextUntil = a.ClosedAt.Format(time.RFC3339Nano)
				return
			}
			history.Attempts = append(history.Attempts, a)
			f.readRowCount++
		}
	})
	return history, nil
}

func (f *fixture) callDiagnose(printerID, symptom string) diagnosis {
	return f.Viewer.MustCall[diagnosis]("diagnose", diagnoseInput{PrinterID: printerID, Symptom: symptom})
}

func TestDiagnoseReturnsStopAdvice(t *testing.T) {
	f := newFixture(t)
	stopAlarm := watchapi.Alarm{Level: watchapi.LevelStop, Code: "nozzle_sag", Message: "It sags", PrintID: "print"}
	watchAlarm := stopAlarm
	resumedAlarm := stopAlarm
	clearedAlarm := stopAlarm
	watchAlarm.Level = watchapi.LevelWatch
	resumedAlarm.Pause = watchapi.PauseResumed
	resumedAlarm.AckedAt = time.Now()
	clearedAlarm.ClearedAt = time.Now()
	expectVerdict := func(printerID, symptom string, expected knowledge.StopAdvice, expectedReason string, alarms ...watchapi.Alarm) {
		t.Helper()
		f.withLock(func() { f.alarms = alarms })
		if actual := f.callDiagnose(
			printerID,
			symptom,
		).stopVerdict; actual.Stop != expected ||
			!strings.Contains(actual.Reason, expectedReason) {
			t.Errorf("%q with %v: actual %+v, expected %s for %q", symptom, alarms, actual, expected, expectedReason)
		}
	}
	expectVerdict("", "it came loose and is a birds nest", knowledge.StopYes, "hot end")
	expectVerdict("bay-1", "a few hairs", knowledge.StopNo, "come off")
	expectVerdict("bay-1", "the corners are lifting", knowledge.StopLookFirst, "growing")
	expectVerdict("bay-1", "zebra", knowledge.StopLookFirst, "matches nothing")
	expectVerdict("bay-1", "", knowledge.StopNo, "No alarm", clearedAlarm)
	expectVerdict("bay-1", "a few hairs", knowledge.StopYes, "It sags", watchAlarm, stopAlarm)
	expectVerdict("bay-1", "a few hairs", knowledge.StopLookFirst, "A WATCH", watchAlarm)
	expectVerdict("bay-1", "spaghetti", knowledge.StopYes, "Spaghetti", watchAlarm)
	expectVerdict("bay-1", "", knowledge.StopLookFirst, "A STOP", resumedAlarm)
	f.watch.Stop()
	expectVerdict("bay-1", "a few hairs", knowledge.StopLookFirst, "could not be read")
	f.withLock(func() {
		f.printer.State = printer.StateIdle
		f.printer.Print.Outcome = printer.PrintFinished
	})
	expectVerdict("bay-1", "spaghetti", stopNotPrinting, "No print")
}

func TestFarmHistoryIsReadIncrementally(t *testing.T) {
	f := newFixture(t)
	addFailedAttempt := func(printerID string, age time.Duration) {
		f.withLock(func() {
			f.attempts = append(f.attempts, queueapi.Attempt{
				PrinterID: printerID,
				FileID:    "bracket",
				State:     queueapi.AttemptFailed,
				ClosedAt:  time.Now().Add(-age),
			})
		})
	}
	addFailedAttempt("long-ago", 8*24*time.Hour)
	addFailedAttempt("on-the-second-page", 2*time.Hour)
	for i := range historyPageSize {
		addFailedAttempt("other", time.Hour-time.Duration(i)*time.Millisecond)
	}
	for _, expected := range []string{"on 2 printers", "on 3 printers"} {
		f.withLock(func() { f.readRowCount = 0 })
		if actual := f.callDiagnose("bay-1", "warping").Failures[0].Causes[0].Evidence; len(actual) != 1 ||
			!strings.Contains(actual[0], expected) {
			t.Errorf("actual %q, expected %q", actual, expected)
		}
		addFailedAttempt("another", 0)
	}
	f.withLock(func() {})
	if f.readRowCount != 1 {
		t.Errorf("the second call read %d rows, expected only the new one", f.readRowCount)
	}
}

func BenchmarkKnowledge(b *testing.B) {
	f := newFixture(b)
	for operation, args := range map[string]bustest.Args{
		"diagnose":         {"printer": "bay-1", "symptom": "the corners are lifting"},
		"knowledge_search": {"query": "filament for outdoors"},
	} {
		b.Run(operation, func(b *testing.B) {
			f.Viewer.MustCall[wire.RawJSON](operation, args)
			for b.Loop() {
				f.Viewer.MustCall[wire.RawJSON](operation, args)
			}
		})
	}
}
