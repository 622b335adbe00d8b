package plate

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
)

func newIdlePrinter(print printer.Print) printer.Printer {
	return printer.Printer{ID: "p", State: printer.StateIdle, Print: print}
}

// TestPlateIsClearOnlyIfNoPrintRanSinceInspection applies arbitrary event sequences to a record that observes its
// printer only intermittently, with an operator whose reports are accurate.
func TestPlateIsClearOnlyIfNoPrintRanSinceInspection(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		record := NewRecord()
		now := time.Unix(1e9, 0)
		target := newIdlePrinter(printer.Print{})
		printCount := 0
		hasPart, sentAttemptID := false, ""
		closeCounts := map[string]int{}
		startPrint := func(id string) {
			hasPart = true
			target.State = printer.StatePrinting
			target.Print = printer.Print{ID: id, StartedAt: now}
		}
		t.Repeat(map[string]func(*rapid.T){
			"observe": func(*rapid.T) { record = record.ApplyObservation(target, now) },
			"wait":    func(*rapid.T) { now = now.Add(3 * time.Minute); record = record.ApplyTimeouts(time.Time{}, now) },
			"record intent": func(*rapid.T) {
				record = record.ApplyObservation(target, now)
				if record.Plate == queueapi.PlateClear {
					printCount++
					sentAttemptID = fmt.Sprint("queued-", printCount)
					record = record.RecordStartIntent(Attempt{ID: sentAttemptID, JobID: "j", PartCount: 2}, now)
				}
			},
			"accept start": func(*rapid.T) {
				if a, found := record.FindAttemptByID(sentAttemptID); found && a.PreviousPrintID == target.Print.ID {
					if hasPart {
						t.Fatalf("%s started on an occupied plate", sentAttemptID)
					}
					startPrint(sentAttemptID)
					sentAttemptID = ""
				}
			},
			"reject start": func(*rapid.T) {
				record = record.RejectStart(sentAttemptID, "no", now)
				sentAttemptID = ""
			},
			"resolve start": func(*rapid.T) {
				record, _ = record.ResolveStart(sentAttemptID, false, "operator", now)
				sentAttemptID = ""
			},
			"start at the machine": func(*rapid.T) {
				printCount++
				startPrint(fmt.Sprint("external-", printCount))
			},
			"end": func(t *rapid.T) {
				if target.Print.IsRunning() {
					target.State = printer.StateIdle
					target.Print.Outcome = rapid.SampledFrom([]printer.PrintOutcome{
						printer.PrintFinished,
						printer.PrintFailed,
						printer.PrintCancelled,
						printer.PrintUnknown,
					}).Draw(t, "outcome")
				}
			},
			"clear": func(*rapid.T) {
				inspectedPrintID := record.PrintID
				if next, _, err := record.ApplyObservation(target, now).
					ClearPlate(target.Status, inspectedPrintID, new(1), "operator", now); err == nil {
					record, hasPart = next, false
				}
			},
			"": func(t *rapid.T) {
				if observed := record.ApplyObservation(
					target,
					now,
				); observed.Plate == queueapi.PlateClear &&
					(hasPart || len(observed.OnPlate) > 0) {
					t.Fatalf("expected a plate with a part not to be clear, actual %+v", observed)
				}
				for _, a := range record.ClosedAttempts {
					closeCounts[a.ID]++
					if closeCounts[a.ID] > 1 {
						t.Fatalf("%s was closed twice", a.ID)
					}
				}
				record.ClosedAttempts = nil
			},
		})
	})
}

func TestTimeoutsMarkUnconfirmedStartAndUnobservedPlateUnknown(t *testing.T) {
	startTime := time.Unix(1e9, 0)
	record, _, _ := NewRecord().ClearPlate(newIdlePrinter(printer.Print{}).Status, "", nil, "operator", startTime)
	if beforeTimeout, afterTimeout := record.ApplyTimeouts(
		startTime,
		startTime.Add(9*time.Minute),
	), record.ApplyTimeouts(
		startTime,
		startTime.Add(10*time.Minute),
	); beforeTimeout.Plate != queueapi.PlateClear ||
		afterTimeout.Plate != queueapi.PlateUnknown {
		t.Errorf(
			"expected clear after 9 minutes and unknown after 10, actual %s and %s",
			beforeTimeout.Plate,
			afterTimeout.Plate,
		)
	}
	record = record.RecordStartIntent(Attempt{ID: "a", JobID: "j", PartCount: 1}, startTime).
		ApplyTimeouts(time.Time{}, startTime.Add(5*time.Minute))
	if a := record.OnPlate[0]; a.State != queueapi.AttemptUnknown || a.ExpectedPartCount() != 1 {
		t.Errorf("%+v", a)
	}
	record = record.ApplyObservation(newIdlePrinter(printer.Print{ID: "a", Outcome: printer.PrintUnknown}), startTime)
	if record.OnPlate[0].State != queueapi.AttemptUnobserved {
		t.Errorf("expected the observation to resolve the start, actual %+v", record)
	}
	if _, _, err := record.ClearPlate(
		newIdlePrinter(printer.Print{}).Status,
		"a",
		nil,
		"operator",
		startTime,
	); errcode.CodeOf(
		err,
	) != errcode.InvalidInput {
		t.Errorf("expected InvalidInput for an unobserved end without reportedGoodCount, actual %v", err)
	}
}

func TestPlateCanBeClearedAfterConnectorLosesState(t *testing.T) {
	now := time.Unix(1e9, 0)
	record := NewRecord().ApplyObservation(newIdlePrinter(printer.Print{ID: "a"}), now).
		ApplyObservation(newIdlePrinter(printer.Print{}), now)
	if record, _, err := record.ClearPlate(
		newIdlePrinter(printer.Print{}).Status,
		record.PrintID,
		nil,
		"operator",
		now,
	); err != nil || record.PrintID != "" ||
		record.Plate != queueapi.PlateClear {
		t.Errorf("%+v, %v", record, err)
	}
}
