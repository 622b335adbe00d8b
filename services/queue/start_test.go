package queue

import (
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/config"
)

// startFixtureWithSentStart calls prepare on a new fixture, and returns the fixture and the start command for one copy
// once it is sent to printer a, with printer b ready as an alternative.
func startFixtureWithSentStart(t *testing.T, prepare func(*fixture)) (*fixture, printer.Command) {
	t.Parallel()
	f := startFixture(t, Options{}, newKlipperStatus("a"), newKlipperStatus("b"))
	prepare(f)
	f.clearPlate("a")
	f.submitJob(queueapi.JobSubmitInput{FileID: "PLA"})
	start := f.waitForCommand(printer.CommandStart, 1)
	f.clearPlate("b")
	return f, start
}

// The token is still valid, so a duplicate of the start command may reach the restarted connector.
func TestStartIsResentToSamePrinterAfterConnectorError(t *testing.T) {
	for _, code := range []errcode.Code{errcode.Unavailable, errcode.BadToken, errcode.Refused, errcode.Timeout} {
		t.Run(string(code), func(t *testing.T) {
			f, firstCommand := startFixtureWithSentStart(
				t,
				func(f *fixture) { f.failCommands(printer.CommandStart, code) },
			)
			if secondCommand := f.waitForCommand(
				printer.CommandStart,
				2,
			); secondCommand.AttemptID != firstCommand.AttemptID {
				t.Fatalf("expected a resend of %s, actual %s", firstCommand, secondCommand)
			}
		})
	}
}

func TestStartIsNotResentAfterPrinterChange(t *testing.T) {
	changes := map[string]func(*fixture){
		"out of service": func(f *fixture) {
			f.Operator.MustRun[queueapi.PrinterQueueStatus](
				"printer_service",
				bustest.Args{"printer": "a", "in_service": false},
			)
		},
		"another format": func(f *fixture) {
			f.updatePrinters(func() { f.printers[0].Formats = printer.NewFormatSet(printer.FormatSliced3MF) })
		},
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			response := make(chan error, 1)
			f, _ := startFixtureWithSentStart(t, func(f *fixture) {
				f.commandHandler = func(command printer.Command) error {
					if command.Kind != printer.CommandStart {
						return nil
					}
					select {
					case err := <-response:
						return err
					case <-t.Context().Done():
						return nil
					}
				}
			})
			change(f)
			response <- errcode.Errorf(errcode.Unavailable, "the connector is stopping")
			f.waitUntil(
				"the queue has the response",
				func() bool { return f.getStatus().Printers[0].CurrentAttempt.Message != "" },
			)
			defer f.queue.lock(t.Context())()
			p := f.queue.printersByKey["a"]
			p.retryAt = time.Time{}
			f.queue.advancePrinter(t.Context(), p)
			if !p.needsResend || len(f.listSentCommands(printer.CommandStart)) > 1 {
				t.Error("the start was sent again")
			}
		})
	}
}

func TestRejectedStartIsReplacedByNewAttempt(t *testing.T) {
	f, firstCommand := startFixtureWithSentStart(
		t,
		func(f *fixture) { f.failCommands(printer.CommandStart, errcode.NotStarted) },
	)
	if secondCommand := f.waitForCommand(printer.CommandStart, 2); secondCommand.AttemptID == firstCommand.AttemptID {
		t.Fatalf("%s was sent again", firstCommand)
	}
}

func TestResolvedStartIsRequeuedOnlyAfterConnectorAbortsIt(t *testing.T) {
	f, firstCommand := startFixtureWithSentStart(t, func(*fixture) {})
	notStartedArgs := bustest.Args{"printer": "a", "started": false}
	for _, code := range []errcode.Code{errcode.Unavailable, errcode.Conflict} {
		f.failCommands(printer.CommandDiscard, code)
		f.Operator.ExpectError(code, "start_settle", notStartedArgs)
		if status := f.getStatus(); status.WaitingJobCount > 0 || status.Printers[0].CurrentAttempt == nil ||
			status.Printers[1].NextAttempt != nil {
			t.Fatalf("after %s: %+v", code, status)
		}
	}
	f.withLock(func() { f.commandHandler = nil })
	if status := f.Operator.MustRun[queueapi.PrinterQueueStatus](
		"start_settle",
		notStartedArgs,
	); status.PlateState != queueapi.PlateOccupied {
		t.Errorf("%+v", status)
	}
	if secondCommand := f.waitForCommand(printer.CommandStart, 2); secondCommand.PrinterID != "b" {
		t.Errorf("expected the retry of %s on printer b, actual %s", firstCommand, secondCommand)
	}
}

func TestStartOfStagedFileWritesRecordOnce(t *testing.T) {
	t.Parallel()
	f := startFixture(t, Options{}, newKlipperStatus("a"))
	countWrites := func() uint64 {
		stream, err := f.Connect(bus.UserQueue).JS.Stream(t.Context(), "KV_"+queueapi.PlateRecordsBucket)
		requireNoError(t, err)
		return stream.CachedInfo().State.LastSeq
	}
	f.submitJob(queueapi.JobSubmitInput{FileID: "PLA"})
	f.waitUntil("the file is staged", func() bool {
		next := f.getStatus().Printers[0].NextAttempt
		return next != nil && next.State == queueapi.AttemptStaged
	})
	writesBefore := countWrites()
	f.clearPlate("a")
	f.waitForCommand(printer.CommandStart, 1)
	if countWrites()-writesBefore != 2 {
		t.Errorf("expected 2 writes for the clear and the start, actual %d", countWrites()-writesBefore)
	}
}

func startFixtureWithEjection(t *testing.T) (*fixture, printer.Command) {
	t.Parallel()
	f := startFixture(
		t,
		Options{Eject: []config.Eject{{Printers: []string{"a"}, GCode: "EJECT", BelowC: 30, MaxCycles: 5}}},
		newKlipperStatus("a"),
	)
	f.submitJob(queueapi.JobSubmitInput{FileID: "PLA", CopyCount: 8, PartsPerPlate: 4})
	f.clearPlate("a")
	return f, f.waitForCommand(printer.CommandStart, 1)
}

func TestPrintWithUnacknowledgedStopRequiresPartCount(t *testing.T) {
	f, start := startFixtureWithEjection(t)
	// An acknowledgement after the end of the print does not confirm the parts.
	f.withLock(func() {
		f.alarms = []watchapi.Alarm{{
			PrintID: start.AttemptID,
			Level:   watchapi.LevelStop,
			Code:    "spaghetti",
			AckedAt: time.Now().Add(time.Hour),
		}}
	})
	f.startWatch()
	f.finishPrint(start)
	f.waitUntil(
		"the attempt has the STOP alarm",
		func() bool { return f.getStatus().Printers[0].CurrentAttempt.StopAlarmCode == "spaghetti" },
	)
	f.withLock(func() { f.alarms = nil })
	f.service.Restart()
	f.waitUntil("the printer is listed again", func() bool { return len(f.getStatus().Printers) == 1 })
	if message := f.Operator.ExpectError(
		errcode.InvalidInput,
		"plate_clear",
		queueapi.PlateClearInput{PrinterID: "a"},
	); !strings.Contains(
		message,
		"spaghetti",
	) {
		t.Error(message)
	}
	if clearResult := f.Operator.MustRun[queueapi.PlateClearResult](
		"plate_clear",
		queueapi.PlateClearInput{PrinterID: "a", GoodPartCount: new(1)},
	); clearResult.GoodPartCount != 1 {
		t.Errorf("%+v", clearResult)
	}
	if ejections := f.listSentCommands(printer.CommandEject); len(ejections) > 0 {
		t.Errorf("expected no ejection, actual %v", ejections)
	}
}

func TestEjectionRequiresAlarmCheckAndBlocksStarts(t *testing.T) {
	f, start := startFixtureWithEjection(t)
	ejectionDone := make(chan struct{})
	f.withLock(func() {
		f.alarms = []watchapi.Alarm{
			{PrintID: start.AttemptID, Level: watchapi.LevelStop, AckedAt: time.Now().Add(-time.Minute)},
			{PrintID: start.AttemptID, Level: watchapi.LevelWatch}, {PrintID: "earlier", Level: watchapi.LevelStop},
		}
		f.commandHandler = func(command printer.Command) error {
			if command.Kind == printer.CommandEject {
				select {
				case <-ejectionDone:
				case <-t.Context().Done():
				}
			}
			return nil
		}
	})
	f.finishPrint(start)
	f.waitUntil("the next file is staged", func() bool {
		next := f.getStatus().Printers[0].NextAttempt
		return next != nil && next.State == queueapi.AttemptStaged
	})
	if reason := f.getStatus().Printers[0].IdleReason; strings.Contains(reason, "ejecting") {
		t.Fatalf("expected no ejection without the watch, actual %s", reason)
	}
	f.startWatch()
	f.waitForCommand(printer.CommandEject, 1)
	if clearResult := f.clearPlate(
		"a",
	); clearResult.GoodPartCount != 4 ||
		!strings.Contains(clearResult.NextAction, "ejecting") {
		t.Errorf("%+v", clearResult)
	}
	close(ejectionDone)
	f.waitForCommand(printer.CommandStart, 2)
}
