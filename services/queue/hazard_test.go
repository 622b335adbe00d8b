package queue

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/config"
)

const hazardMessage = "The nozzle is overheating."

func newHazardAlarm(id, printerID string) watchapi.Alarm {
	now := time.Now().UTC()
	return watchapi.Alarm{
		ID: id, PrinterID: printerID, Level: watchapi.LevelStop, IsHazard: true, Code: "nozzle_overheat",
		Message: hazardMessage, RaisedAt: now, LevelReachedAt: now,
	}
}

// fakeWatch serves the fixture's alarms and publishes their events.
type fakeWatch struct {
	fixture *fixture
	conn    *bus.Conn
}

func (f *fixture) startFakeWatch() fakeWatch {
	f.startWatch()
	conn := f.Connect(bus.UserWatch)
	requireNoError(
		f.T,
		watchapi.ListAlarmsSince.Handle(conn, func(context.Context, time.Time) (alarmList watchapi.AlarmList, _ error) {
			f.withLock(func() { alarmList.Alarms = f.alarms })
			return alarmList, nil
		}),
	)
	requireNoError(f.T, conn.NATS.Flush())
	return fakeWatch{f, conn}
}

// setAlarm stores alarm in the fake watch service without publishing an event.
func (w fakeWatch) setAlarm(alarm watchapi.Alarm) {
	w.fixture.withLock(func() {
		w.fixture.alarms = slices.DeleteFunc(
			slices.Clone(w.fixture.alarms),
			func(a watchapi.Alarm) bool { return a.ID == alarm.ID },
		)
		w.fixture.alarms = append(w.fixture.alarms, alarm)
	})
}

func (w fakeWatch) publishAlarm(alarm watchapi.Alarm) {
	w.setAlarm(alarm)
	watchapi.Alarms.Publish(w.conn, alarm)
}

func (f *fixture) waitForHold(printerIndex int) {
	f.T.Helper()
	f.waitUntil("the printer is out of service", func() bool {
		return f.getStatus().Printers[printerIndex].OutOfServiceReason == hazardMessage
	})
}

func (f *fixture) waitForIdleReason(text string) {
	f.T.Helper()
	f.waitUntil("the idle reason contains "+text, func() bool {
		return strings.Contains(f.getStatus().Printers[0].IdleReason, text)
	})
}

func requireContains(t *testing.T, actual, expected string) {
	t.Helper()
	if !strings.Contains(actual, expected) {
		t.Fatalf("expected %q in %q", expected, actual)
	}
}

func TestHazardHoldsPrinterUntilReturnToService(t *testing.T) {
	t.Parallel()
	f := startFixture(t, Options{}, newKlipperStatus("p1"))
	watch := f.startFakeWatch()
	f.clearPlate("p1")
	returnArgs := bustest.Args{"printer": "p1", "in_service": true}
	earlyRequest := f.Agent.ExpectApprovalRequest("printer_service", returnArgs)
	alarm := newHazardAlarm("alarm1", "p1")
	watch.publishAlarm(alarm)
	f.waitForHold(0)
	f.submitJob(queueapi.JobSubmitInput{FileID: "PLA"})

	requireContains(t, f.Operator.ExpectError(errcode.Conflict, "printer_service", returnArgs), "alarm_ack")
	alarm.AckedAt = time.Now()
	watch.publishAlarm(alarm)
	requireContains(
		t,
		f.Operator.ExpectError(errcode.Conflict, "printer_service", returnArgs),
		"retry after the fault",
	)
	alarm.ClearedAt = time.Now()
	watch.publishAlarm(alarm)
	f.service.Restart()

	f.Operator.ExpectError(errcode.Conflict, "approve", brokerapi.ApproveInput{
		RequestID: earlyRequest.RequestID,
		Approve:   true,
	})
	removeArgs := bustest.Args{"printer": "p1", "in_service": false, "reason": "cleaning"}
	requireContains(
		t,
		f.Operator.MustRun[queueapi.PrinterQueueStatus]("printer_service", removeArgs).OutOfServiceReason,
		hazardMessage,
	)
	request := f.Agent.ExpectApprovalRequest("printer_service", returnArgs)
	requireContains(t, request.Question, hazardMessage)
	if uploads := f.listSentCommands(printer.CommandUpload); len(uploads) > 0 {
		t.Fatalf("expected no upload during the hold, actual %v", uploads)
	}
	f.Operator.MustRun[queueapi.PrinterQueueStatus](
		"approve",
		brokerapi.ApproveInput{RequestID: request.RequestID, Approve: true},
	)
	f.waitForCommand(printer.CommandStart, 1)

	f.service.Restart()
	if actual := f.getStatus().Printers[0].OutOfServiceReason; actual != "" {
		t.Errorf("expected no second hold for the same alarm, actual %s", actual)
	}
}

func TestHazardWithoutEventStillHoldsPrinter(t *testing.T) {
	t.Parallel()
	f := startFixture(t, Options{}, newKlipperStatus("p1"), newKlipperStatus("p2"))
	watch := f.startFakeWatch()
	f.service.Stop()
	clearedAlarm := newHazardAlarm("alarm1", "p1")
	clearedAlarm.ClearedAt = time.Now()
	watch.setAlarm(clearedAlarm)
	f.service.Start()
	f.waitForHold(0)

	watch.setAlarm(newHazardAlarm("alarm2", "p2"))
	f.waitForHold(1)
}

func TestHazardHoldStaysWithIDWhenMachineIsUnrecognized(t *testing.T) {
	t.Parallel()
	printer := newKlipperStatus("p1")
	printer.MachineID = "first"
	f := startFixture(t, Options{}, printer)
	f.clearPlate("p1")
	alarm := newHazardAlarm("alarm1", "p1")
	alarm.ClearedAt = time.Now()
	f.startFakeWatch().publishAlarm(alarm)
	f.waitForHold(0)
	f.updatePrinters(func() { f.printers[0].MachineID = "" })
	f.updatePrinters(func() { f.printers[0].MachineID = "second" })
	f.waitUntil(
		"the plate is unknown",
		func() bool { return f.getStatus().Printers[0].PlateState == queueapi.PlateUnknown },
	)
	f.service.Restart()
	f.waitForHold(0)
}

func TestPrintStoppedForHazardFailsAndIsReprintedElsewhere(t *testing.T) {
	t.Parallel()
	for name, isAlarmFirst := range map[string]bool{"alarm first": true, "cancellation first": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFixture(t, Options{}, newKlipperStatus("p1"), newKlipperStatus("p2"))
			watch := f.startFakeWatch()
			f.clearPlate("p1")
			f.submitJob(queueapi.JobSubmitInput{FileID: "PLA"})
			attemptID := f.waitForCommand(printer.CommandStart, 1).AttemptID
			f.clearPlate("p2")
			alarm := newHazardAlarm("alarm1", "p1")
			alarm.PrintID = attemptID
			reportPrint := func(print printer.Print) {
				f.updatePrinters(func() { f.printers[0].Print = print })
				f.waitUntil(
					"the queue has the print",
					func() bool { return f.getStatus().Printers[0].PrintID == attemptID },
				)
			}
			if isAlarmFirst {
				reportPrint(printer.Print{ID: attemptID, StartedAt: time.Now()})
				watch.publishAlarm(alarm)
				f.waitForHold(0)
			}
			reportPrint(printer.Print{
				ID:        attemptID,
				StartedAt: time.Now(),
				EndedAt:   time.Now(),
				Outcome:   printer.PrintCancelled,
			})
			watch.publishAlarm(alarm)

			if actual := f.waitForCommand(printer.CommandStart, 2).PrinterID; actual != "p2" {
				t.Errorf("expected the reprint on p2, actual %s", actual)
			}
			f.clearPlate("p1")
			history := f.Viewer.MustCall[wire.RawJSON]("history_list", nil)
			requireContains(t, string(history), `"failed","message":"Stopped for a hazard: `+hazardMessage)
		})
	}
}

func TestStopAlarmOrHazardFaultBlocksUploadAndStart(t *testing.T) {
	t.Parallel()
	blockers := map[string]func(f *fixture, watch fakeWatch, isActive bool){
		"has a STOP alarm": func(_ *fixture, watch fakeWatch, isActive bool) {
			alarm := watchapi.Alarm{ID: "alarm1", PrinterID: "p1", Level: watchapi.LevelStop, Message: "A clog."}
			if !isActive {
				alarm.ClearedAt = time.Now()
			}
			watch.publishAlarm(alarm)
		},
		"reports a hazard": func(f *fixture, _ fakeWatch, isActive bool) {
			var faults []printer.Fault
			if isActive {
				faults = []printer.Fault{{Kind: printer.FaultSmoke, Message: "Smoke."}}
			}
			f.updatePrinters(func() { f.printers[0].Faults = faults })
		},
	}
	for reason, setActive := range blockers {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			f := startFixture(t, Options{}, newKlipperStatus("p1"))
			watch := f.startFakeWatch()
			setActive(f, watch, true)
			f.waitForIdleReason(reason)
			jobID := f.submitJob(queueapi.JobSubmitInput{FileID: "PLA"}).JobID
			requireContains(t, f.clearPlate("p1").NextAction, reason)
			requireContains(
				t,
				f.Viewer.MustCall[queueapi.JobDetail]("job_get", queueapi.JobRef{JobID: jobID}).WaitingReason,
				reason,
			)
			nightPlan := f.Viewer.MustCall[queueapi.NightPlan]("night_plan", nil)
			if len(nightPlan.UnfitPrinters) != 1 || len(nightPlan.Starts) != 0 ||
				f.getStatus().Printers[0].NextAttempt != nil {
				t.Fatalf("expected an unfit printer with no work, actual %+v and %+v", nightPlan, f.getStatus())
			}
			setActive(f, watch, false)
			f.waitForCommand(printer.CommandStart, 1)
		})
	}
}

func TestNightPlanListsRunningPrinterWithStopAlarm(t *testing.T) {
	t.Parallel()
	target := newKlipperStatus("p1")
	target.State = printer.StatePrinting
	f := startFixture(t, Options{}, target)
	f.startFakeWatch().publishAlarm(watchapi.Alarm{
		ID:        "alarm1",
		PrinterID: "p1",
		Level:     watchapi.LevelStop,
		Message:   "A clog.",
	})
	f.waitUntil("the printer is unfit", func() bool {
		unfitPrinters := f.Viewer.MustCall[queueapi.NightPlan]("night_plan", nil).UnfitPrinters
		return len(unfitPrinters) == 1 && strings.Contains(unfitPrinters[0].Reason, "A clog")
	})
}

func TestStopAlarmBlocksEjection(t *testing.T) {
	t.Parallel()
	eject := config.Eject{Printers: []string{"p1"}, GCode: "EJECT", BelowC: 30, MaxCycles: 5}
	f := startFixture(t, Options{Eject: []config.Eject{eject}}, newKlipperStatus("p1"))
	watch := f.startFakeWatch()
	f.clearPlate("p1")
	f.submitJob(queueapi.JobSubmitInput{FileID: "PLA"})
	start := f.waitForCommand(printer.CommandStart, 1)
	alarm := watchapi.Alarm{ID: "alarm1", PrinterID: "p1", Level: watchapi.LevelStop, Message: "A clog."}
	watch.setAlarm(alarm)
	f.service.Restart()
	f.finishPrint(start)
	f.waitForIdleReason("has a STOP alarm")
	f.waitUntil("the STOP alarms of the print are checked", func() bool {
		defer f.queue.lock(t.Context())()
		return f.queue.printersByKey["p1"].alarmCheckedAttemptID == start.AttemptID && len(f.queue.dirtyPrinters) == 0
	})
	if ejections := f.listSentCommands(printer.CommandEject); len(ejections) > 0 {
		t.Fatalf("expected no ejection, actual %v", ejections)
	}
	alarm.ClearedAt = time.Now()
	watch.publishAlarm(alarm)
	f.waitForCommand(printer.CommandEject, 1)
}
