package watch

import (
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
)

func (f *fixture) approveRequest(alarm watchapi.Alarm) {
	f.t.Helper()
	// The error of a failed command is returned to the operator, and is not under test.
	_, _ = f.Operator.TryCall("approve", brokerapi.ApproveInput{RequestID: alarm.RequestID, Approve: true})
}

func (f *fixture) acknowledgeAlarm(alarm watchapi.Alarm) {
	f.t.Helper()
	f.Operator.MustRun[watchapi.AlarmAck]("alarm_ack", watchapi.AlarmRef{AlarmID: alarm.ID})
}

func (f *fixture) requireAcknowledged(alarm watchapi.Alarm, expected bool) {
	f.t.Helper()
	if actual := !alarm.AckedAt.IsZero(); actual != expected {
		f.t.Fatalf("acknowledged is %t, expected %t: %+v", actual, expected, alarm)
	}
}

func pauseByMacro(m *fakePrinter) { m.State = printer.StatePaused }

func TestApprovedPauseIsRetriedUntilReported(t *testing.T) {
	for name, setFault := range map[string]func(m *fakePrinter, isFaultActive bool){
		"command fails":   func(m *fakePrinter, isFaultActive bool) { m.failsCommands = isFaultActive },
		"command ignored": func(m *fakePrinter, isFaultActive bool) { m.ignoresCommands = isFaultActive },
		"offline": func(m *fakePrinter, isFaultActive bool) {
			m.State = map[bool]printer.State{true: printer.StateOffline, false: printer.StatePrinting}[isFaultActive]
		},
	} {
		t.Run(name, func(t *testing.T) {
			runWithFixture(t, "", 1, func(f *fixture) {
				f.reportWarp(f.Operator, "p0", 1, 90)
				pendingAlarm := f.expectAlarms("p0 STOP deviation_trend asked")[0]
				f.updatePrinter("p0", func(m *fakePrinter) { setFault(m, true) })
				f.approveRequest(pendingAlarm)
				f.requireAcknowledged(f.expectAlarms("p0 STOP deviation_trend sent")[0], false)

				f.advanceClock(pauseConfirmTimeout / 2)
				f.crashAndRestart()
				f.Broker.Restart()
				f.advanceClock(time.Minute)
				overdueAlarm := f.expectAlarms("p0 STOP deviation_trend wanted")[0]
				f.requireAcknowledged(overdueAlarm, false)
				if overdueAlarm.EscalatedAt.IsZero() {
					t.Errorf("the alarm did not escalate: %+v", overdueAlarm)
				}

				f.updatePrinter("p0", func(m *fakePrinter) { setFault(m, false) })
				f.advanceClock(maxRetryDelay + time.Second)
				f.requireAcknowledged(f.expectAlarms("p0 STOP deviation_trend paused")[0], true)
				if requests := f.listRequests(); len(requests) != 0 {
					t.Errorf("expected no new approval request: %v", requests)
				}
			})
		})
	}
}

func TestUnconfirmedPauseRevokesOneAcknowledgement(t *testing.T) {
	runWithFixture(t, mayPausePolicy, 1, func(f *fixture) {
		f.updatePrinter("p0", func(m *fakePrinter) { m.ignoresCommands = true })
		f.reportWarp(f.Operator, "p0", 1, 90)
		f.acknowledgeAlarm(f.expectAlarms("p0 STOP deviation_trend sent")[0])
		f.advanceClock(pauseConfirmTimeout + time.Second)
		overdueAlarm := f.expectAlarms("p0 STOP deviation_trend wanted")[0]
		f.requireAcknowledged(overdueAlarm, false)
		f.acknowledgeAlarm(overdueAlarm)
		f.advanceClock(10 * time.Minute)
		f.requireAcknowledged(f.expectAlarms("p0 STOP deviation_trend wanted")[0], true)
		f.updatePrinter("p0", func(m *fakePrinter) { m.ignoresCommands = false })
		f.advanceClock(maxRetryDelay + time.Second)
		f.expectAlarms("p0 STOP deviation_trend paused")
	})
}

func TestStopOnOfflinePrintPausesOnReconnection(t *testing.T) {
	runWithFixture(t, mayPausePolicy, 1, func(f *fixture) {
		f.updatePrinter("p0", func(m *fakePrinter) {
			m.State = printer.StateOffline
			m.Print = printer.Print{ID: "unseen"}
		})
		f.advanceClock(time.Second)
		f.reportWarp(f.Operator, "p0", 1, 90)
		f.updatePrinter("p0", resumePrint)
		f.expectAlarms("p0 STOP deviation_trend paused")
	})
}

func TestMacroResumeDoesNotAcknowledge(t *testing.T) {
	for policy, expected := range map[string]string{"": "asked", mayPausePolicy: "paused"} {
		runWithFixture(t, policy, 2, func(f *fixture) {
			f.updatePrinter("p0", pauseByMacro)
			f.updatePrinter("p1", pauseByMacro)
			f.reportWarp(f.Operator, "p0", 1, 90)
			f.updatePrinter("p1", injectFault(printer.FaultSpaghetti, printer.StatePaused))
			f.advanceClock(3 * time.Second)
			f.updatePrinter("p0", resumePrint)
			f.updatePrinter("p1", resumePrint)
			for _, alarm := range f.expectAlarms("p0 STOP deviation_trend "+expected, "p1 STOP spaghetti "+expected) {
				f.requireAcknowledged(alarm, false)
			}
		})
	}
}

func TestRequestSurvivesMacroPause(t *testing.T) {
	runWithFixture(t, "", 1, func(f *fixture) {
		f.reportWarp(f.Operator, "p0", 1, 90)
		notifiedAlarm := f.expectAlarms("p0 STOP deviation_trend asked")[0]
		f.updatePrinter("p0", pauseByMacro)
		f.advanceClock(3 * time.Second)
		f.updatePrinter("p0", resumePrint)
		f.expectAlarms("p0 STOP deviation_trend asked")
		f.approveRequest(notifiedAlarm)
		f.expectAlarms("p0 STOP deviation_trend paused")
	})
}

func TestOperatorResumeOfMacroPauseAcknowledges(t *testing.T) {
	runWithFixture(t, mayPausePolicy, 1, func(f *fixture) {
		f.updatePrinter("p0", pauseByMacro)
		f.reportWarp(f.Operator, "p0", 1, 90)
		f.updatePrinter("p0", func(m *fakePrinter) { resumePrint(m); m.Print.ResumedBy = access.RoleOperator })
		f.advanceClock(time.Minute)
		f.requireAcknowledged(f.expectAlarms("p0 STOP deviation_trend resumed")[0], true)
		f.expectTotals(1, 0)
	})
}

func TestResumeAtMachineAcknowledgesOnlyAfterInspectionDelay(t *testing.T) {
	for delay, isAcknowledged := range map[time.Duration]bool{2 * time.Second: false, time.Minute: true} {
		runWithFixture(t, mayPausePolicy, 1, func(f *fixture) {
			f.reportWarp(f.Operator, "p0", 1, 90)
			f.advanceClock(delay)
			f.updatePrinter("p0", resumePrint)
			f.advanceClock(time.Minute)
			f.requireAcknowledged(f.expectAlarms("p0 STOP deviation_trend resumed")[0], isAcknowledged)
			f.expectTotals(1, 1)
		})
	}
}

func TestDeclinedPauseStaysDeclinedAcrossMacroPause(t *testing.T) {
	runWithFixture(t, "", 1, func(f *fixture) {
		f.reportWarp(f.Operator, "p0", 1, 90)
		pendingAlarm := f.expectAlarms("p0 STOP deviation_trend asked")[0]
		f.Operator.MustCall[operation.Outcome]("approve", brokerapi.ApproveInput{RequestID: pendingAlarm.RequestID})
		f.advanceClock(time.Second)
		f.updatePrinter("p0", pauseByMacro)
		f.advanceClock(2 * time.Second)
		f.updatePrinter("p0", resumePrint)
		f.requireAcknowledged(f.expectAlarms("p0 STOP deviation_trend refused")[0], true)
	})
}

func TestHeatSoakPauseRaisesNoStop(t *testing.T) {
	runWithFixture(t, "", 1, func(f *fixture) {
		f.updatePrinter("p0", func(m *fakePrinter) { m.State, m.PausedInWarmUp = printer.StatePaused, true })
		f.advanceClock(heatSoakTimeout - time.Minute)
		f.expectAlarms()
		f.advanceClock(2 * time.Minute)
		f.expectAlarms("p0 WATCH unexpected_pause")
	})
}

func TestIdleTimeoutDecidesLevelAndDeadline(t *testing.T) {
	runWithFixture(t, "", 2, func(f *fixture) {
		f.updatePrinter("p0", func(m *fakePrinter) { m.State, m.PauseTimeoutS = printer.StatePaused, 99999999 })
		f.updatePrinter("p1", pauseByMacro)
		f.advanceClock(time.Minute)
		originalAlarm := f.expectAlarms("p0 WATCH unexpected_pause", "p1 STOP unexpected_pause paused")[1]
		f.updatePrinter("p1", func(m *fakePrinter) { m.PauseTimeoutS += 3600 })
		extendedAlarm := f.expectAlarms("p0 WATCH unexpected_pause", "p1 STOP unexpected_pause paused")[1]
		if !strings.Contains(originalAlarm.NextStep, "pause it again") {
			t.Errorf("the next step is %q, and offers no extension", originalAlarm.NextStep)
		}
		if extension := extendedAlarm.ResumeBy.Sub(originalAlarm.ResumeBy); extension != time.Hour {
			t.Errorf("resume_by moved by %s, expected 1h", extension)
		}
	})
}

func TestWatchPauseWithoutStoredAlarmRaisesOne(t *testing.T) {
	runWithFixture(t, "", 1, func(f *fixture) {
		f.updatePrinter("p0", func(m *fakePrinter) {
			m.State = printer.StatePaused
			m.Print.PausedBy = access.RoleWatch
		})
		f.advanceClock(time.Minute)
		f.expectAlarms("p0 STOP unexpected_pause paused")
	})
}

func TestRequestWithoutAlarmIsWithdrawn(t *testing.T) {
	runWithFixture(t, "", 1, func(f *fixture) {
		call := operation.Call{Operation: "printer_pause", AlarmID: "never-stored"}
		_, err := bustest.SendCall[operation.Outcome](
			f.t.Context(),
			f.Connect(bus.UserWatch),
			call,
			printer.Ref{PrinterID: "p0"},
		)
		if err != nil || len(f.listRequests()) != 1 {
			t.Fatalf("no request was opened: %v", err)
		}
		f.advanceClock(2 * requestCheckInterval)
		if requests := f.listRequests(); len(requests) != 0 {
			t.Errorf("still open: %v", requests)
		}
	})
}

func TestBrokerLimitsWatchToItsAlarm(t *testing.T) {
	runWithFixture(t, mayPausePolicy, 1, func(f *fixture) {
		watchConn := f.Connect(bus.UserWatch)
		for expected, call := range map[errcode.Code]operation.Call{
			errcode.Conflict:  {Operation: "printer_pause", AlarmID: "a", PrintID: "an-earlier-print"},
			errcode.Forbidden: {Operation: "printer_safe_stop", AlarmID: "a"},
		} {
			_, err := bustest.SendCall[operation.Outcome](f.t.Context(), watchConn, call, printer.Ref{PrinterID: "p0"})
			if errcode.CodeOf(err) != expected {
				t.Errorf("%+v: error is %v, expected %s", call, err, expected)
			}
		}
		if receivedCommands := f.getMachine("p0").receivedCommands; len(receivedCommands) != 0 {
			t.Errorf("the printer received %v", receivedCommands)
		}
	})
}

func TestFailedPrintAlarmNamesJobAndReason(t *testing.T) {
	runWithFixture(t, "", 3, func(f *fixture) {
		f.updatePrinter("p0", func(m *fakePrinter) {
			m.Print.Name = "bracket.gcode"
			endPrint(printer.PrintFailed)(m)
		})
		f.updatePrinter("p0", func(m *fakePrinter) { m.Print.Message = "0300_4006: clogged" })
		f.updatePrinter("p1", func(m *fakePrinter) { m.Print.Name = "hinge.gcode"; endPrint(printer.PrintUnknown)(m) })
		f.updatePrinter("p2", endPrint(printer.PrintFinished))
		f.updatePrinter("p2", func(m *fakePrinter) {
			m.Print = printer.Print{
				ID:      "never-busy",
				Name:    "lid.gcode",
				Outcome: printer.PrintFailed,
				Message: "0502_4014",
			}
		})
		alarms := f.expectAlarms("p0 WATCH print_failed", "p1 WATCH print_failed", "p2 WATCH print_failed")
		for i, expected := range []string{
			`"bracket.gcode": 0300_4006: clogged`,
			`"hinge.gcode"`,
			`"lid.gcode": 0502_4014`,
		} {
			if !strings.Contains(alarms[i].Evidence, expected) {
				t.Errorf("evidence is %q, expected it to contain %q", alarms[i].Evidence, expected)
			}
		}
	})
}
