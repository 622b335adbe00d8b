package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/cmd/printherd/internal/demo"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/sample"
)

// The tests in this file reproduce failures that users of other farm managers have reported.

// newLongPrint returns a 500-hour print, which runs until the test ends it.
func newLongPrint() sample.Print { return sample.Print{Duration: 500 * time.Hour, LayerCount: 10} }

func TestOccupiedPlateBlocksStartAfterLocalCancelAndRestarts(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, model string) {
		p := startSimulator(t, "a", model, fastSpeed)
		f := startQueueFixture(t, "", config.Config{}, p)
		jobID := f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(p, newLongPrint()), CopyCount: 2})
		f.clearPlate(p)
		f.waitForAttemptState(p, queueapi.AttemptPrinting)
		f.Operator.ExpectError(errcode.Conflict, "plate_clear", queueapi.PlateClearInput{PrinterID: "a"})
		p.Cancel()
		f.waitForAttemptState(p, queueapi.AttemptCancelled)
		p.PowerCycle()
		f.connectors.Restart()
		f.queue.Restart()
		f.waitForWaitingReason(jobID, "needs its plate (occupied) cleared")
		checkStarts(t, p, 1)
		if clearResult := f.clearPlate(p); clearResult.GoodPartCount != 0 {
			t.Errorf("expected 0 good parts from a cancelled print, actual %d", clearResult.GoodPartCount)
		}
		f.waitForAttemptState(p, queueapi.AttemptPrinting)
		checkStarts(t, p, 2)
	})
}

func TestPrintFinishedOfflineIsRecordedAndFileIsDeleted(t *testing.T) {
	t.Parallel()
	p := startSimulator(t, "a", "P1S", fastSpeed)
	f := startQueueFixture(t, "", config.Config{}, p)
	jobID := f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(p, newLongPrint())})
	f.clearPlate(p)
	f.waitForAttemptState(p, queueapi.AttemptPrinting)
	p.InjectFault(simulator.LinkDrop)
	f.waitUntil("the printer is offline", func() bool { return f.getPrinter(p).State == printer.StateOffline })
	p.Finish()
	p.ClearFault(simulator.LinkDrop)
	f.waitForJobState(jobID, queueapi.JobPrinted)
	f.waitUntil("the file is deleted", func() bool { return len(p.ListFiles()) == 0 })
	p.InjectFault(simulator.LeftoverFile)
	p.PowerCycle()
	if attempts := f.getJob(
		jobID,
	).Attempts; len(p.Starts()) != 1 || attempts[0].State != queueapi.AttemptFinished ||
		attempts[0].DurationS != nil {
		t.Errorf("starts %+v, attempts %+v", p.Starts(), attempts)
	}
}

func TestEditOrCancelDuringUploadPreventsStart(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, model string) {
		a := startSimulator(t, "a", model, fastSpeed)
		b := startSimulator(t, "b", model, fastSpeed)
		f := startQueueFixture(t, "", config.Config{}, a, b)
		a.InjectFault(simulator.StalledUpload)
		f.clearPlate(a)
		f.clearPlate(b)
		fileID := f.addSampleFile(a, sample.Print{})
		movedJobID := f.submitJob(queueapi.JobSubmitInput{FileID: fileID, Printers: []string{"a"}})
		f.waitForWaitingReason(movedJobID, "a is receiving")
		f.Operator.MustRun[queueapi.Job]("job_edit", queueapi.JobEditInput{JobID: movedJobID, Printers: &[]string{"b"}})
		cancelledJobID := f.submitJob(queueapi.JobSubmitInput{FileID: fileID, Printers: []string{"a"}})
		f.waitForWaitingReason(cancelledJobID, "a is receiving")
		f.Operator.MustRun[queueapi.Job]("job_cancel", queueapi.JobRef{JobID: cancelledJobID})
		a.ClearFault(simulator.StalledUpload)
		f.waitForJobState(movedJobID, queueapi.JobPrinted)
		// Completing a later job proves that the queue has finished processing the earlier two for this printer.
		f.waitForJobState(f.submitJob(queueapi.JobSubmitInput{
			FileID:   fileID,
			Name:     "later",
			Printers: []string{"a"},
		}), queueapi.JobPrinted)
		if starts := checkStarts(t, a, 1); !strings.Contains(starts[0].FileName, "later") {
			t.Errorf("a printed %s", starts[0].FileName)
		}
		checkStarts(t, b, 1)
		f.waitUntil("no file is left", func() bool { return len(a.ListFiles())+len(b.ListFiles()) == 0 })
	})
}

func TestSlowStartIsNotRepeatedAndBlocksPlateClear(t *testing.T) {
	t.Parallel()
	p := startSimulator(t, "a", "P1S", fastSpeed)
	f := startQueueFixture(t, "", config.Config{}, p)
	jobID := f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(p, sample.Print{}), CopyCount: 2})
	f.clearPlate(p)
	f.waitForAttemptState(p, queueapi.AttemptFinished)
	p.InjectFault(simulator.SlowStart)
	f.clearPlate(p)
	f.waitUntil("the second start has arrived", func() bool { return len(p.Starts()) == 2 })
	f.queue.Restart()
	f.waitForAttemptState(p, queueapi.AttemptStarting)
	f.Operator.ExpectError(errcode.Conflict, "plate_clear", queueapi.PlateClearInput{PrinterID: "a"})
	p.ClearFault(simulator.SlowStart)
	f.waitForAttemptState(p, queueapi.AttemptFinished)
	f.clearPlate(p)
	f.waitForJobState(jobID, queueapi.JobDone)
	checkStarts(t, p, 2)
}

func TestUploadsRunInParallelAndNonStartingPrinterIsHeld(t *testing.T) {
	t.Parallel()
	slowPrinter := startSimulator(t, "a", "P1S", fastSpeed)
	nonStartingPrinter := startSimulator(t, "b", "P1S", fastSpeed)
	healthyPrinter := startSimulator(t, "c", "P1S", fastSpeed)
	f := startQueueFixture(
		t,
		"",
		config.Config{Queue: config.Queue{MaxUploads: 2}},
		slowPrinter,
		nonStartingPrinter,
		healthyPrinter,
	)
	slowPrinter.InjectFault(simulator.StalledUpload)
	nonStartingPrinter.InjectFault(simulator.NeverStarts)
	for _, p := range []simulatedPrinter{slowPrinter, nonStartingPrinter, healthyPrinter} {
		f.clearPlate(p)
	}
	jobID := f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(healthyPrinter, sample.Print{}), CopyCount: 3})
	f.waitForAttemptState(healthyPrinter, queueapi.AttemptFinished)
	for attemptNumber := 1; attemptNumber <= 3; attemptNumber++ {
		f.waitUntil("the start has arrived", func() bool { return len(nonStartingPrinter.Starts()) == attemptNumber })
		f.Operator.MustRun[queueapi.PrinterQueueStatus]("start_settle", bustest.Args{"printer": "b", "started": false})
		f.clearPlate(nonStartingPrinter)
	}
	if status := f.getQueueStatus(nonStartingPrinter); !strings.Contains(status.OutOfServiceReason, "3 failures") {
		t.Fatalf("%+v", status)
	}
	f.clearPlate(healthyPrinter)
	slowPrinter.ClearFault(simulator.StalledUpload)
	f.waitForJobState(jobID, queueapi.JobPrinted)
	checkStarts(t, slowPrinter, 1)
	checkStarts(t, nonStartingPrinter, 3)
	checkStarts(t, healthyPrinter, 2)
}

func TestRetryDoesNotRaceUploadAndTruncatedFileIsNotStarted(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, model string) {
		p := startSimulator(t, "a", model, fastSpeed)
		f := startQueueFixture(t, "", config.Config{}, p)
		p.InjectFault(simulator.StalledUpload)
		p.InjectFault(simulator.TruncatedUpload)
		f.clearPlate(p)
		jobID := f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(p, sample.Print{})})
		f.waitForWaitingReason(jobID, "is receiving")
		f.queue.Restart()
		p.ClearFault(simulator.StalledUpload)
		f.waitForWaitingReason(jobID, "will be tried again")
		checkStarts(t, p, 0)
		p.ClearFault(simulator.TruncatedUpload)
		f.waitForJobState(jobID, queueapi.JobPrinted)
		checkStarts(t, p, 1)
	})
}

func TestOutageFailsNoJobAndReadOnlyPrinterIsSkipped(t *testing.T) {
	t.Parallel()
	p := startSimulator(t, "a", "X1C", fastSpeed)
	f := startQueueFixture(t, "", config.Config{}, p)
	jobID := f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(p, newLongPrint()), CopyCount: 2})
	f.clearPlate(p)
	f.waitForAttemptState(p, queueapi.AttemptPrinting)
	p.InjectFault(simulator.LinkDrop)
	f.waitForWaitingReason(jobID, "offline")
	f.Operator.ExpectError(errcode.Conflict, "plate_clear", queueapi.PlateClearInput{PrinterID: "a"})
	p.ClearFault(simulator.LinkDrop)
	f.waitForWaitingReason(jobID, "a is printing")
	p.InjectFault(simulator.DeveloperModeOff)
	p.Finish()
	f.waitForAttemptState(p, queueapi.AttemptFinished)
	f.clearPlate(p)
	f.waitForWaitingReason(jobID, "Developer Mode")
	checkStarts(t, p, 1)
}

func TestRestartRecoversAttemptAndCountsItOnce(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, model string) {
		p := startSimulator(t, "a", model, fastSpeed)
		f := startQueueFixture(t, "", config.Config{}, p)
		jobID := f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(p, newLongPrint())})
		f.clearPlate(p)
		f.waitForAttemptState(p, queueapi.AttemptPrinting)
		for _, runWhileStopped := range []func(){func() {}, p.Finish} {
			f.queue.Stop()
			f.connectors.Stop()
			runWhileStopped()
			f.connectors.Start()
			f.queue.Start()
			f.waitUntil("the printer is online", func() bool { return f.getPrinter(p).State != printer.StateOffline })
		}
		f.waitForAttemptState(p, queueapi.AttemptFinished)
		f.clearPlate(p)
		f.queue.Restart()
		history := f.Viewer.MustCall[historyapi.History]("history_list", nil)
		if job := f.getJob(
			jobID,
		); job.State != queueapi.JobDone || len(job.Attempts) != 1 || history.PrintCount != 1 ||
			history.UnobservedPrintCount != 1 ||
			history.PrintHours != 0 {
			t.Errorf("job %+v, history %+v", job, history)
		}
		checkStarts(t, p, 1)
	})
}

func TestSlotMappingUsesFilamentLoadedAtStart(t *testing.T) {
	t.Parallel()
	green := simulator.Filament{Slot: 0, Material: "PLA", Color: demo.Green}
	red := simulator.Filament{Slot: 2, Material: "PLA", Color: "#D32222"}
	p := startSimulator(t, "a", "P1S", fastSpeed, green, red)
	f := startQueueFixture(t, "", config.Config{}, p)
	jobID := f.submitJob(queueapi.JobSubmitInput{
		FileID:    f.addSampleFile(p, sample.Print{Color: demo.Red}),
		CopyCount: 2,
	})
	f.clearPlate(p)
	f.waitForAttemptState(p, queueapi.AttemptFinished)
	// The red spool is removed during the second upload, and the external holder's stale setting is still red.
	p.InjectFault(simulator.StalledUpload)
	f.clearPlate(p)
	f.waitForWaitingReason(jobID, "is receiving")
	p.SetFilaments(green, simulator.Filament{Slot: simulator.ExternalSlot, Material: "PLA", Color: demo.Red})
	f.waitForWaitingReason(jobID, "PLA "+demo.Red)
	p.ClearFault(simulator.StalledUpload)
	if starts := checkStarts(t, p, 1); !slices.Equal(starts[0].Filaments, []simulator.Filament{red}) {
		t.Errorf("expected the red spool, actual %+v", starts[0].Filaments)
	}
	f.Operator.MustRun[queueapi.Job]("job_edit", queueapi.JobEditInput{JobID: jobID, Color: new("any")})
	f.waitForJobState(jobID, queueapi.JobPrinted)
}

func TestRepeatedFailuresHoldPrinterUntilApprovedReturn(t *testing.T) {
	t.Parallel()
	p := startSimulator(t, "a", "P1S", fastSpeed)
	f := startQueueFixture(t, "", config.Config{}, p)
	jobID := f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(p, newLongPrint())})
	for range 3 {
		f.clearPlate(p)
		f.waitForAttemptState(p, queueapi.AttemptPrinting)
		p.Fail()
		f.waitForAttemptState(p, queueapi.AttemptFailed)
	}
	f.clearPlate(p)
	otherJobID := f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(p, sample.Print{})})
	f.waitForWaitingReason(jobID, "gave no good part")
	f.waitForWaitingReason(otherJobID, "out of service")
	request := f.Agent.ExpectApprovalRequest("printer_service", bustest.Args{"printer": "a", "in_service": true})
	f.Operator.MustRun[queueapi.PrinterQueueStatus](
		"approve",
		brokerapi.ApproveInput{RequestID: request.RequestID, Approve: true},
	)
	f.waitForJobState(otherJobID, queueapi.JobPrinted)
	f.clearPlate(p)
	f.Operator.MustRun[queueapi.Job]("job_release", queueapi.JobRef{JobID: jobID})
	f.waitForJobState(jobID, queueapi.JobPrinting)
}

func TestIncompatibleGCodeIsRejectedOnSubmitEditAndImport(t *testing.T) {
	t.Parallel()
	x1c := startSimulator(t, "x1c", "X1C", fastSpeed)
	h2d := startSimulator(t, "h2d", "H2D", fastSpeed)
	f := startQueueFixture(t, "", config.Config{}, x1c, h2d)
	fileID := f.addSampleFile(x1c, sample.Print{PrinterModel: "Bambu Lab X1 Carbon"})
	jobID := f.submitJob(queueapi.JobSubmitInput{FileID: fileID})
	for _, errorMessage := range []string{
		f.Agent.ExpectError(
			"preflight_blocked",
			"job_submit",
			queueapi.JobSubmitInput{FileID: fileID, Printers: []string{"h2d"}},
		),
		f.Operator.ExpectError(
			"preflight_blocked",
			"job_edit",
			queueapi.JobEditInput{JobID: jobID, Printers: &[]string{"h2d"}},
		),
		f.Operator.ExpectError(
			errcode.InvalidInput,
			"job_import",
			queueapi.JobImportInput{CSV: "file,printer\n" + fileID + ",h2d\n"},
		),
	} {
		if !strings.Contains(errorMessage, "X1 Carbon") {
			t.Errorf("%q does not name the model", errorMessage)
		}
	}
	if errorMessage := f.Operator.ExpectError(
		"preflight_blocked",
		"job_submit",
		queueapi.JobSubmitInput{FileID: f.addSampleFile(x1c, sample.Print{NozzleMM: 0.6})},
	); !strings.Contains(
		errorMessage,
		"0.6 mm",
	) {
		t.Error(errorMessage)
	}
	if nextAction := f.clearPlate(h2d).NextAction; !strings.Contains(nextAction, "no waiting job suits it") {
		t.Error(nextAction)
	}
}

func TestPoweredOffPrintersDelayNoJob(t *testing.T) {
	t.Parallel()
	printers := []simulatedPrinter{
		startSimulator(t, "live-1", "", fastSpeed),
		startSimulator(t, "live-2", "", fastSpeed),
	}
	for i := range 54 {
		printers = append(printers, startSimulator(t, fmt.Sprint("dead-", i), "", fastSpeed))
		printers[i+2].InjectFault(simulator.Unresponsive)
	}
	f := startQueueFixture(t, "", config.Config{}, printers...)
	for _, p := range printers {
		f.clearPlate(p)
	}
	f.waitForJobState(f.submitJob(queueapi.JobSubmitInput{
		FileID:    f.addSampleFile(printers[0], sample.Print{}),
		CopyCount: 2,
	}), queueapi.JobPrinted)
	checkStarts(t, printers[0], 1)
	checkStarts(t, printers[1], 1)
}

func TestKlipperShutdownFailsAttemptAndRequeuesJob(t *testing.T) {
	t.Parallel()
	a := startSimulator(t, "a", "", fastSpeed)
	b := startSimulator(t, "b", "", fastSpeed)
	f := startQueueFixture(t, "", config.Config{}, a, b)
	f.clearPlate(a)
	f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(a, newLongPrint())})
	f.waitForAttemptState(a, queueapi.AttemptPrinting)
	f.clearPlate(b)
	a.InjectFault(simulator.KlippyShutdown)
	f.waitForAttemptState(a, queueapi.AttemptFailed)
	f.waitForAttemptState(b, queueapi.AttemptPrinting)
}

func TestLocalPrintOccupiesPlateAndInvalidatesPendingClear(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, model string) {
		p := startSimulator(t, "a", model, fastSpeed)
		f := startQueueFixture(t, "", config.Config{}, p)
		f.clearPlate(p)
		request := f.Agent.ExpectApprovalRequest("plate_clear", queueapi.PlateClearInput{PrinterID: "a"})
		if err := p.StartAtMachine(simulator.NewSampleJob("by-hand.gcode", 5)); err != nil {
			t.Fatal(err)
		}
		f.waitForAttemptState(p, queueapi.AttemptFinished)
		jobID := f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(p, sample.Print{})})
		f.Operator.ExpectError(
			errcode.Conflict,
			"approve",
			brokerapi.ApproveInput{RequestID: request.RequestID, Approve: true},
		)
		f.waitForWaitingReason(jobID, "(occupied)")
		// The next file may be staged on Klipper, but not on Bambu, which could start it at power-on.
		f.waitUntil(
			"the file is staged only on Klipper",
			func() bool { return (len(p.ListFiles()) == 1) == (model == "") },
		)
		checkStarts(t, p, 0)
	})
}

func TestLostStartResponseDoesNotBlockNextJob(t *testing.T) {
	t.Parallel()
	p := startSimulator(t, "a", "", fastSpeed)
	f := startQueueFixture(t, "", config.Config{}, p)
	p.InjectFault(simulator.LostReply)
	jobID := f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(p, sample.Print{}), CopyCount: 2})
	f.clearPlate(p)
	f.waitForAttemptState(p, queueapi.AttemptFinished)
	f.clearPlate(p)
	f.waitForJobState(jobID, queueapi.JobPrinted)
	checkStarts(t, p, 2)
}
