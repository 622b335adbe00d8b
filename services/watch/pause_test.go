package watch

import (
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
)

func TestStopPausesOnceIfPolicyAllows(t *testing.T) {
	runWithFixture(t, mayPausePolicy, 1, func(f *fixture) {
		f.updatePrinter("p0", startSag)
		f.advanceClock(4 * time.Minute)
		watchAlarm := f.expectAlarms("p0 WATCH nozzle_sag")[0]
		f.Operator.MustRun[watchapi.AlarmAck]("alarm_ack", watchapi.AlarmRef{AlarmID: watchAlarm.ID})

		f.advanceClock(2 * time.Minute)
		stopAlarm := f.expectAlarms("p0 STOP nozzle_sag paused")[0]
		if stopAlarm.ID != watchAlarm.ID || !stopAlarm.AckedAt.IsZero() ||
			stopAlarm.ResumeBy.Sub(stopAlarm.LevelReachedAt).Round(time.Second) != 10*time.Minute ||
			stopAlarm.TimeSavedH < 8 ||
			stopAlarm.FilamentSavedG < 390 ||
			stopAlarm.Cause == "" ||
			stopAlarm.NextStep == "" ||
			!strings.Contains(stopAlarm.Evidence, "220") {
			t.Errorf("the STOP is %+v", stopAlarm)
		}
		if snapshot := f.Viewer.MustCall[watchapi.AlarmSnapshotResult](
			"alarm_snapshot",
			watchapi.AlarmRef{AlarmID: stopAlarm.ID},
		); !stopAlarm.HasSnapshot ||
			string(snapshot.Image.Data) != frameData {
			t.Errorf("unexpected snapshot %v", snapshot)
		}

		// The heater recovers during the pause, and sags again after the resume.
		f.updatePrinter("p0", stopSag)
		f.advanceClock(5 * time.Minute)
		f.expectAlarms("p0 STOP nozzle_sag paused")
		f.updatePrinter("p0", func(m *fakePrinter) { resumePrint(m); m.sagPerS = 0.1 })
		f.advanceClock(10 * time.Minute)
		f.expectAlarms("p0 STOP nozzle_sag resumed")

		f.updatePrinter("p0", stopSag)
		f.advanceClock(time.Minute)
		f.expectAlarms("p0 STOP nozzle_sag resumed")
		f.advanceClock(10 * time.Minute)
		f.expectAlarms()
		f.expectTotals(1, 1)
	})
}

func TestStopRequestsApprovalByDefaultAcrossCrash(t *testing.T) {
	runWithFixture(t, "", 3, func(f *fixture) {
		for _, id := range []string{"p0", "p1", "p2"} {
			f.reportWarp(f.Operator, id, 1, 90)
		}
		f.advanceClock(10 * time.Minute)
		f.crashAndRestart()
		alarms := f.expectAlarms(
			"p0 STOP deviation_trend asked",
			"p1 STOP deviation_trend asked",
			"p2 STOP deviation_trend asked",
		)
		if requests := f.listRequests(); len(requests) != 3 {
			t.Fatalf("%d requests are open", len(requests))
		}
		f.Operator.MustCall[operation.Outcome](
			"approve",
			brokerapi.ApproveInput{RequestID: alarms[0].RequestID, Approve: true},
		)
		f.Operator.MustCall[operation.Outcome]("approve", brokerapi.ApproveInput{RequestID: alarms[1].RequestID})
		f.updatePrinter("p2", endPrint(printer.PrintFinished))
		f.advanceClock(time.Minute)
		f.crashAndRestart()
		f.advanceClock(time.Minute)
		for _, a := range f.expectAlarms("p0 STOP deviation_trend paused", "p1 STOP deviation_trend refused") {
			if a.AckedAt.IsZero() {
				t.Errorf("the decision did not acknowledge %+v", a)
			}
		}
		if requests := f.listRequests(); len(requests) != 0 {
			t.Errorf("still open: %v", requests)
		}
		f.expectTotals(3, 1)
	})
}

func TestFailedPauseIsRetried(t *testing.T) {
	runWithFixture(t, mayPausePolicy, 1, func(f *fixture) {
		f.updatePrinter("p0", func(m *fakePrinter) { m.failsCommands = true })
		f.reportWarp(f.Operator, "p0", 1, 90)
		f.advanceClock(time.Minute)
		f.expectAlarms("p0 STOP deviation_trend wanted")
		f.updatePrinter("p0", func(m *fakePrinter) { m.failsCommands = false })
		f.advanceClock(2 * maxRetryDelay)
		f.expectAlarms("p0 STOP deviation_trend paused")
	})
}

func TestAgentReportUsesAgentPausePolicy(t *testing.T) {
	for policy, expected := range map[string]string{
		mayPausePolicy:                    "asked",
		`{"classes": {"pause": "allow"}}`: "paused",
		`{"classes": {"pause": "off"}, "watch_may_pause": true}`: "refused",
	} {
		runWithFixture(t, policy, 1, func(f *fixture) {
			f.reportWarp(f.Agent, "p0", 1, 90)
			f.expectAlarms("p0 STOP deviation_trend " + expected)
		})
	}
}

func TestAgentCannotSuppressOtherSourceOrAlarm(t *testing.T) {
	runWithFixture(t, mayPausePolicy, 1, func(f *fixture) {
		gauge := f.Connect(bus.UserGauge)
		for layer := 1; layer <= 90; layer++ {
			watchapi.Measurements.Publish(gauge, newWarpMeasurement("p0", layer))
			f.NewCaller("gauge", access.RoleAgent).MustRun[watchapi.ReportResult]("watch_report", watchapi.Measurement{
				PrinterID:   "p0",
				Signal:      "warp",
				LayerNumber: 1000 + layer,
				ToleranceMM: 50,
			})
		}
		alarm := f.expectAlarms("p0 STOP deviation_trend paused")[0]
		f.Agent.ExpectApprovalRequest("alarm_ack", watchapi.AlarmRef{AlarmID: alarm.ID})
	})
}

func TestLateApprovalOfWatchDoesNotAcknowledgeStop(t *testing.T) {
	runWithFixture(t, mayPausePolicy, 1, func(f *fixture) {
		request := f.Agent.ExpectApprovalRequest(
			"alarm_ack",
			watchapi.AlarmRef{AlarmID: f.reportWarp(f.Operator, "p0", 1, 80).AlarmID},
		)
		f.advanceClock(time.Second)
		f.reportWarp(f.Operator, "p0", 81, 90)
		f.Operator.ExpectError(
			errcode.Conflict,
			"approve",
			brokerapi.ApproveInput{RequestID: request.RequestID, Approve: true},
		)
	})
}

func TestSagPausesEveryFamily(t *testing.T) {
	runWithFixture(t, mayPausePolicy, 1, func(f *fixture) {
		f.updatePrinter("p0", func(m *fakePrinter) { m.Kind = "bambu"; startSag(m) })
		f.advanceClock(8 * time.Minute)
		f.expectAlarms("p0 STOP nozzle_sag paused")
		f.updatePrinter("p0", injectFault(printer.FaultSpaghetti, printer.StatePaused))
		f.expectAlarms("p0 STOP nozzle_sag paused", "p0 STOP spaghetti paused")
		f.expectTotals(2, 1)
	})
}
