package e2e

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/connectorsapi"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/inventoryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/moonraker"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/sample"
)

// reconfigureFunc applies a new printer list to the fixture.
type reconfigureFunc func(f *queueFixture, printers ...simulatedPrinter)

func (f *queueFixture) setEntries(printers []simulatedPrinter) {
	f.entries = nil
	for _, printer := range printers {
		f.entries = append(f.entries, printer.entry)
	}
}

// waitUntilConnected waits until the printers, and no others, have connected after since.
func (f *queueFixture) waitUntilConnected(since time.Time, printers []simulatedPrinter) {
	f.t.Helper()
	for _, target := range printers {
		f.waitUntil(target.entry.ID+" has reconnected", func() bool {
			response, err := f.Viewer.TryCall("printer_status", printer.Ref{PrinterID: target.entry.ID})
			var detail fleetapi.PrinterDetail
			isDecoded := err == nil && wire.Unmarshal(response, &detail) == nil
			isOnline := isDecoded && detail.State != printer.StateOffline && detail.StateChangedAt.After(since)
			queueStatus := f.getQueueStatus(target)
			return isOnline && queueStatus.PrinterID != "" && !strings.Contains(queueStatus.IdleReason, "is offline")
		})
	}
	f.waitUntil("the queue has only the configured printers", func() bool {
		return len(f.Viewer.MustCall[queueapi.QueueStatus]("queue_status", nil).Printers) == len(printers)
	})
}

func reconfigureLive(f *queueFixture, printers ...simulatedPrinter) {
	since := time.Now()
	f.setEntries(printers)
	f.reloads <- f.entries
	f.waitUntilConnected(since, printers)
}

func reconfigureStopped(f *queueFixture, printers ...simulatedPrinter) {
	f.queue.Stop()
	f.connectors.Stop()
	since := time.Now()
	f.setEntries(printers)
	f.connectors.Start()
	f.queue.Start()
	f.waitUntilConnected(since, printers)
}

// runForEachReconfiguration runs test for both families, with a live reload and with a restart.
func runForEachReconfiguration(t *testing.T, test func(t *testing.T, model string, reconfigure reconfigureFunc)) {
	runForEachFamily(t, func(t *testing.T, model string) {
		for name, reconfigure := range map[string]reconfigureFunc{
			"live":    reconfigureLive,
			"stopped": reconfigureStopped,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, model, reconfigure)
			})
		}
	})
}

func copyWithID(printer simulatedPrinter, id string) simulatedPrinter {
	printer.entry.ID = id
	return printer
}

// startLongPrint submits input with a sample file, and returns the job id and the attempt id. One copy prints on
// printer until the test finishes it.
func (f *queueFixture) startLongPrint(
	printer simulatedPrinter,
	input queueapi.JobSubmitInput,
) (jobID, attemptID string) {
	f.t.Helper()
	input.FileID = f.addSampleFile(printer, sample.Print{Duration: 100 * time.Hour, LayerCount: 5})
	jobID = f.submitJob(input)
	f.clearPlate(printer)
	f.waitForAttemptState(printer, queueapi.AttemptPrinting)
	f.waitUntil("the simulator has started the print", func() bool { return printer.State().PrintCount > 0 })
	return jobID, f.getQueueStatus(printer).CurrentAttempt.ID
}

// finishPrint finishes attemptID on printer, and checks that the job jobID then counts its part once.
func (f *queueFixture) finishPrint(printer simulatedPrinter, jobID, attemptID string) {
	f.t.Helper()
	onPlate := f.getQueueStatus(printer).CurrentAttempt
	if onPlate == nil || onPlate.ID != attemptID || onPlate.JobID != jobID || onPlate.PrinterID != printer.entry.ID {
		f.t.Fatalf("%s: expected attempt %s of job %s, actual %+v", printer.entry.ID, attemptID, jobID, onPlate)
	}
	printer.Finish()
	f.waitForAttemptState(printer, queueapi.AttemptFinished)
	f.clearPlate(printer)
	f.waitForJobState(jobID, queueapi.JobDone)
	checkStarts(f.t, printer, 1)
}

func TestRepointedIDHasUnknownPlateAndNoFilamentRecord(t *testing.T) {
	runForEachReconfiguration(t, func(t *testing.T, model string, reconfigure reconfigureFunc) {
		originalPrinter := startSimulator(t, "bay", model, fastSpeed)
		replacementPrinter := copyWithID(startSimulator(t, "other", model, fastSpeed), "bay")
		f := startQueueFixture(t, "", config.Config{}, originalPrinter)
		f.clearPlate(originalPrinter)
		f.Operator.MustRun[wire.RawJSON]("printer_set_filament", bustest.Args{"printer": "bay", "remaining_g": 123})
		request := f.Agent.ExpectApprovalRequest("plate_clear", queueapi.PlateClearInput{PrinterID: "bay"})

		reconfigure(f, replacementPrinter)
		f.Operator.ExpectError(
			errcode.Conflict,
			"approve",
			brokerapi.ApproveInput{RequestID: request.RequestID, Approve: true},
		)
		jobID := f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(replacementPrinter, sample.Print{})})
		f.waitForWaitingReason(jobID, "needs its plate (unknown) cleared")
		f.waitUntil(
			"the fleet shows the plate",
			func() bool { return f.getPrinter(replacementPrinter).PlateState == queueapi.PlateUnknown },
		)
		if grams := f.getPrinter(replacementPrinter).Filaments[0].RemainingG; grams != nil && *grams == 123 {
			t.Error("the replacement has the original machine's filament record")
		}
		checkStarts(t, replacementPrinter, 0)

		reconfigure(f, originalPrinter)
		if actual := f.getQueueStatus(originalPrinter).PlateState; actual != queueapi.PlateUnknown {
			t.Errorf("after the id is pointed back: expected an unknown plate, actual %s", actual)
		}
	})
}

func TestPrinterStateFollowsMachineAfterRenameAndSwap(t *testing.T) {
	runForEachReconfiguration(t, func(t *testing.T, model string, reconfigure reconfigureFunc) {
		busyPrinter := startSimulator(t, "left", model, fastSpeed)
		idlePrinter := startSimulator(t, "right", model, fastSpeed)
		f := startQueueFixture(t, "", config.Config{}, busyPrinter, idlePrinter)
		jobID, attemptID := f.startLongPrint(busyPrinter, queueapi.JobSubmitInput{})
		f.Operator.MustRun[queueapi.PrinterQueueStatus]("printer_service", bustest.Args{
			"printer":    "right",
			"in_service": false,
			"reason":     "belt",
		})
		f.Operator.MustRun[wire.RawJSON]("printer_set_filament", bustest.Args{"printer": "right", "remaining_g": 123})
		f.clearPlate(idlePrinter)

		for _, ids := range [][2]string{{"right", "left"}, {"north", "south"}} {
			busyPrinter, idlePrinter = copyWithID(busyPrinter, ids[0]), copyWithID(idlePrinter, ids[1])
			reconfigure(f, busyPrinter, idlePrinter)
			if actual := f.getQueueStatus(
				idlePrinter,
			); actual.PlateState != queueapi.PlateClear ||
				actual.OutOfServiceReason != "belt" {
				t.Fatalf("%v: expected a clear plate and the reason belt, actual %+v", ids, actual)
			}
			if actual := f.getQueueStatus(busyPrinter); actual.PrintID != attemptID || actual.OutOfServiceReason != "" {
				t.Fatalf("%v: expected print %s and in service, actual %+v", ids, attemptID, actual)
			}
			if grams := f.getPrinter(idlePrinter).Filaments[0].RemainingG; grams == nil || *grams != 123 {
				t.Fatalf("%v: expected 123 g of filament, actual %v", ids, grams)
			}
			f.waitUntil("the fleet shows both plates", func() bool {
				return f.getPrinter(idlePrinter).PlateState == queueapi.PlateClear &&
					f.getPrinter(busyPrinter).PlateState == queueapi.PlateOccupied
			})
		}
		f.queue.Restart()
		f.finishPrint(busyPrinter, jobID, attemptID)
	})
}

// copyWithLocalhostAddress returns printer with 127.0.0.1 replaced by localhost in its address.
func copyWithLocalhostAddress(printer simulatedPrinter) simulatedPrinter {
	address := strings.Replace(printer.entry.Address(), "127.0.0.1", "localhost", 1)
	switch settings := printer.entry.Connection.(type) {
	case *bambu.Config:
		updated := *settings
		updated.Host = address
		printer.entry.Connection = &updated
	case *moonraker.Config:
		updated := *settings
		updated.URL = address
		printer.entry.Connection = &updated
	}
	return printer
}

func TestAddressChangeKeepsRunningAttemptAndClearPlateOnlyWithSerial(t *testing.T) {
	runForEachReconfiguration(t, func(t *testing.T, model string, reconfigure reconfigureFunc) {
		printer := startSimulator(t, "bay", model, fastSpeed)
		f := startQueueFixture(t, "", config.Config{}, printer)
		jobID, attemptID := f.startLongPrint(printer, queueapi.JobSubmitInput{})
		movedPrinter := copyWithID(copyWithLocalhostAddress(printer), "moved")
		reconfigure(f, movedPrinter)
		f.finishPrint(movedPrinter, jobID, attemptID)

		reconfigure(f, copyWithID(printer, "moved"))
		expected := queueapi.PlateUnknown
		if printer.entry.VerifiedSerial() != "" {
			expected = queueapi.PlateClear
		}
		if actual := f.getQueueStatus(movedPrinter); actual.PlateState != expected || actual.PrintHours == 0 {
			t.Errorf("expected plate %s and the machine's print hours, actual %+v", expected, actual)
		}
	})
}

func TestAttemptOfRemovedPrinterIsLateAndContinuesOrIsClosed(t *testing.T) {
	runForEachReconfiguration(t, func(t *testing.T, model string, reconfigure reconfigureFunc) {
		printer := startSimulator(t, "bay", model, fastSpeed)
		f := startQueueFixture(t, "", config.Config{}, printer)
		due := time.Now().Add(time.Hour).Format(time.RFC3339)
		jobID, attemptID := f.startLongPrint(printer, queueapi.JobSubmitInput{Due: due})
		closeArgs := bustest.Args{"attempt_id": attemptID, "good_parts": 0}

		reconfigure(f)
		f.waitForWaitingReason(jobID, "attempt_close")
		plan := f.Viewer.MustCall[queueapi.QueuePlan]("queue_plan", nil)
		if state := f.getJob(
			jobID,
		).State; state != queueapi.JobWaiting || plan.LateCount != 1 ||
			!f.getJob(jobID).Attempts[0].IsPrinterAbsent {
			t.Fatalf("expected a late waiting job, actual %s and %+v", state, plan)
		}

		reconfigure(f, printer)
		f.waitForJobState(jobID, queueapi.JobPrinting)
		f.Operator.ExpectError(errcode.Conflict, "attempt_close", closeArgs)

		replacementPrinter := copyWithID(startSimulator(t, "other", model, fastSpeed), "bay")
		reconfigure(f, replacementPrinter)
		f.queue.Restart()
		f.Agent.ExpectApprovalRequest("attempt_close", closeArgs)
		f.Operator.MustRun[queueapi.Attempt]("attempt_close", closeArgs)
		f.clearPlate(replacementPrinter)
		f.waitForAttemptState(replacementPrinter, queueapi.AttemptPrinting)
		attempts := f.getJob(jobID).Attempts
		if len(attempts) != 2 || attempts[0].ID != attemptID || attempts[0].State != queueapi.AttemptUnobserved {
			t.Errorf("expected the closed attempt and its reprint, actual %+v", attempts)
		}
	})
}

// rewriteBucket connects as owner, removes fields from each value in bucket, and moves the values to key.
func (f *queueFixture) rewriteBucket(owner bus.User, bucket, key string, fields ...string) {
	f.t.Helper()
	ctx := f.t.Context()
	store, err := store.Bucket[map[string]wire.RawJSON](bucket).Open(ctx, f.Connect(owner), 0)
	if err != nil {
		f.t.Fatal(err)
	}
	values, err := store.LoadAll(ctx)
	if err != nil || len(values) != 1 {
		f.t.Fatalf("%s: expected one value, actual %d and error %v", bucket, len(values), err)
	}
	for currentKey, value := range values {
		for _, field := range fields {
			delete(value, field)
		}
		if err := errors.Join(store.Delete(ctx, currentKey), store.Put(ctx, key, value)); err != nil {
			f.t.Fatal(err)
		}
	}
}

// downgradeStores restarts the services with the data of printer in the format of the version without machine identity.
func (f *queueFixture) downgradeStores(printer simulatedPrinter) {
	f.queue.Stop()
	f.inventory.Stop()
	f.connectors.Stop()
	f.rewriteBucket(bus.UserConnectors, connectorsapi.PrinterRecordsBucket, printer.entry.ID, "machine")
	f.rewriteBucket(bus.UserQueue, queueapi.PlateRecordsBucket, printer.entry.ID, "id", "machine_id")
	f.rewriteBucket(bus.UserInventory, string(inventoryapi.LoadedFilaments), printer.entry.ID)
	since := time.Now()
	f.connectors.Start()
	f.inventory.Start()
	f.queue.Start()
	f.waitUntilConnected(since, []simulatedPrinter{printer})
}

func TestDataWithoutMachineIDKeepsPlatePrintAndFilament(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, model string) {
		printer := startSimulator(t, "bay", model, fastSpeed)
		f := startQueueFixture(t, "", config.Config{}, printer)
		f.Operator.MustRun[wire.RawJSON]("printer_set_filament", bustest.Args{"printer": "bay", "remaining_g": 923})
		jobID, attemptID := f.startLongPrint(printer, queueapi.JobSubmitInput{})
		f.downgradeStores(printer)
		printer = copyWithID(printer, "renamed")
		reconfigureLive(f, printer)
		if grams := f.getPrinter(printer).Filaments[0].RemainingG; grams == nil || *grams != 923 {
			t.Errorf("expected 923 g of filament, actual %v", grams)
		}
		f.finishPrint(printer, jobID, attemptID)

		otherPrinter := startSimulator(t, "bay", model, fastSpeed)
		f = startQueueFixture(t, "", config.Config{}, otherPrinter)
		f.Operator.MustRun[wire.RawJSON]("printer_set_filament", bustest.Args{"printer": "bay", "remaining_g": 923})
		f.clearPlate(otherPrinter)
		f.downgradeStores(otherPrinter)
		if actual := f.getQueueStatus(otherPrinter).PlateState; actual != queueapi.PlateClear {
			t.Errorf("expected a clear plate, actual %s", actual)
		}
	})
}
