package watch

import (
	"slices"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
)

func overheatNozzle(m *fakePrinter) { m.Sample.NozzleC = 255 }

func (f *fixture) requireReceivedCommands(printerID string, expected ...printer.CommandKind) {
	f.t.Helper()
	actual := slices.Compact(slices.Clone(f.getMachine(printerID).receivedCommands))
	if !slices.Equal(actual, expected) {
		f.t.Fatalf("%s received %v, expected %v", printerID, actual, expected)
	}
}

func TestHazardEndsPrintAndHeatingWithoutApproval(t *testing.T) {
	for _, policy := range []string{
		"",
		mayPausePolicy,
		`{"classes": {"cancel": "off"}, "watch_may_stop_hazard": null}`,
	} {
		runWithFixture(t, policy, 3, func(f *fixture) {
			f.updatePrinter("p0", overheatNozzle)
			f.updatePrinter("p1", func(m *fakePrinter) { m.Kind = "bambu"; overheatNozzle(m) })
			f.updatePrinter("p2", func(m *fakePrinter) { m.Sample.BedC = -100 })
			f.advanceClock(15 * time.Second)
			expected := []string{
				"p0 STOP nozzle_overheat confirmed",
				"p1 STOP nozzle_overheat confirmed",
				"p2 STOP bed_sensor confirmed",
			}
			for _, alarm := range f.expectAlarms(expected...) {
				f.requireReceivedCommands(alarm.PrinterID, printer.CommandSafeStop)
			}

			f.updatePrinter("p2", func(m *fakePrinter) { m.Sample.BedC = 25 })
			f.advanceClock(time.Hour)
			f.crashAndRestart()
			for _, alarm := range f.expectAlarms(expected...) {
				f.acknowledgeAlarm(alarm)
			}
			f.expectAlarms()
			f.expectTotals(3, 0)
		})
	}
}

func TestReportedHazardCountsOnIdlePrinterAndBeforePrint(t *testing.T) {
	for kind, code := range map[printer.FaultKind]string{
		printer.FaultSmoke: "smoke", printer.FaultFire: "fire", printer.FaultOverheat: "printer_overheat",
		printer.FaultHeaterSensor: "heater_sensor", printer.FaultDisconnectPower: "disconnect_power",
	} {
		runWithFixture(t, "", 2, func(f *fixture) {
			f.updatePrinter("p0", injectFault(kind, printer.StatePrinting))
			f.updatePrinter("p1", endPrint(printer.PrintFinished))
			f.updatePrinter("p1", injectFault(kind, printer.StateIdle))
			f.advanceClock(2 * time.Second)
			expected := []string{"p0 STOP " + code + " confirmed", "p1 STOP " + code + " confirmed"}
			if alarm := f.expectAlarms(expected...)[1]; !alarm.IsHazard || alarm.NextStep == "" {
				t.Errorf("the alarm is %+v", alarm)
			}
			f.requireReceivedCommands("p1")

			f.updatePrinter("p1", func(m *fakePrinter) {
				m.State = printer.StatePreparing
				m.Print = printer.Print{ID: "started-at-machine"}
			})
			f.advanceClock(2 * time.Second)
			f.expectAlarms(expected...)
			f.requireReceivedCommands("p1", printer.CommandSafeStop)
		})
	}
}

func TestUnconfirmedSafeStopEscalates(t *testing.T) {
	runWithFixture(t, "", 2, func(f *fixture) {
		f.updatePrinter(
			"p0",
			func(m *fakePrinter) { m.ignoresSafeStop = true; injectFault(printer.FaultSmoke, m.State)(m) },
		)
		f.updatePrinter(
			"p1",
			func(m *fakePrinter) { m.ignoresCommands = true; injectFault(printer.FaultSmoke, m.State)(m) },
		)
		f.advanceClock(shutdownStepTimeout - time.Second)
		f.acknowledgeAlarm(f.expectAlarms("p0 STOP smoke pending", "p1 STOP smoke pending")[1])
		f.advanceClock(3 * time.Second)
		f.expectAlarms("p0 STOP smoke confirmed", "p1 STOP smoke emergency_stop")
		f.requireReceivedCommands("p0", printer.CommandSafeStop, printer.CommandEmergencyStop)
		f.advanceClock(shutdownStepTimeout)
		f.requireAcknowledged(f.expectAlarms("p0 STOP smoke confirmed", "p1 STOP smoke failed")[1], false)

		f.crashAndRestart()
		f.updatePrinter("p1", func(m *fakePrinter) { m.ignoresCommands = false })
		f.advanceClock(maxRetryDelay + time.Second)
		f.expectAlarms("p0 STOP smoke confirmed", "p1 STOP smoke confirmed")
	})
}

func TestUnconfirmedHazardIsListedFirst(t *testing.T) {
	runWithFixture(t, "", 3, func(f *fixture) {
		f.updatePrinter(
			"p0",
			func(m *fakePrinter) { m.failsCommands = true; injectFault(printer.FaultSmoke, m.State)(m) },
		)
		f.advanceClock(time.Second)
		f.updatePrinter("p1", injectFault(printer.FaultSmoke, printer.StatePrinting))
		f.advanceClock(time.Second)
		f.updatePrinter("p2", injectFault(printer.FaultRunout, printer.StatePaused))
		f.advanceClock(time.Second)
		var actual []string
		for _, alarm := range f.Viewer.MustCall[watchapi.AlarmList]("alarm_list", wire.None{}).Alarms {
			actual = append(actual, alarm.PrinterID)
		}
		if expected := []string{"p0", "p1", "p2"}; !slices.Equal(actual, expected) {
			t.Errorf("the order is %v, expected %v", actual, expected)
		}
	})
}

func TestHeaterThatDoesNotCoolIsNeverConfirmed(t *testing.T) {
	runWithFixture(t, "", 2, func(f *fixture) {
		f.updatePrinter("p0", func(m *fakePrinter) { m.hasStuckHeater, m.Sample.NozzleC = true, 280 })
		f.updatePrinter("p1", func(m *fakePrinter) {
			endPrint(printer.PrintFinished)(m)
			m.hasStuckHeater, m.Sample.NozzleC = true, 280
		})
		f.advanceClock(3 * time.Minute)
		for _, alarm := range f.expectAlarms("p0 STOP nozzle_overheat failed", "p1 STOP nozzle_overheat failed") {
			f.requireReceivedCommands(alarm.PrinterID, printer.CommandSafeStop, printer.CommandEmergencyStop)
		}
	})
}

func TestSensorThatFailsOnIdlePrinterIsHazard(t *testing.T) {
	runWithFixture(t, "", 1, func(f *fixture) {
		f.updatePrinter("p0", endPrint(printer.PrintFinished))
		f.advanceClock(time.Minute)
		f.updatePrinter("p0", func(m *fakePrinter) { m.Sample.BedC = -100 })
		f.advanceClock(time.Minute)
		f.expectAlarms("p0 STOP bed_sensor confirmed")
	})
}

func TestHazardSupersedesAcknowledgedStopOfSameHeater(t *testing.T) {
	runWithFixture(t, "", 1, func(f *fixture) {
		f.updatePrinter("p0", startSag)
		f.advanceClock(7 * time.Minute)
		f.approveRequest(f.expectAlarms("p0 STOP nozzle_sag asked")[0])
		f.requireAcknowledged(f.expectAlarms("p0 STOP nozzle_sag paused")[0], true)
		f.updatePrinter("p0", func(m *fakePrinter) { m.sagPerS = 0; overheatNozzle(m) })
		f.advanceClock(time.Minute)
		f.requireAcknowledged(f.expectAlarms("p0 STOP nozzle_overheat confirmed")[0], false)
	})
}

func TestOperatorMayReheatAfterAcknowledgingAndIsStillProtected(t *testing.T) {
	runWithFixture(t, "", 1, func(f *fixture) {
		f.updatePrinter("p0", overheatNozzle)
		f.advanceClock(20 * time.Second)
		f.acknowledgeAlarm(f.expectAlarms("p0 STOP nozzle_overheat confirmed")[0])
		f.updatePrinter("p0", func(m *fakePrinter) { m.Sample.NozzleC, m.Sample.NozzleTargetC = 220, 220 })
		f.advanceClock(time.Minute)
		f.expectAlarms()
		f.updatePrinter("p0", overheatNozzle)
		f.advanceClock(20 * time.Second)
		f.requireAcknowledged(f.expectAlarms("p0 STOP nozzle_overheat confirmed")[0], false)
		f.expectTotals(2, 0)
	})
}

func TestPolicyCanRequireApprovalForHazard(t *testing.T) {
	const policy = `{"watch_may_stop_hazard": false, "printers": {"p1": {"watch_may_stop_hazard": true}}}`
	runWithFixture(t, policy, 2, func(f *fixture) {
		f.updatePrinter("p0", func(m *fakePrinter) { m.ignoresSafeStop = true; overheatNozzle(m) })
		f.updatePrinter("p1", overheatNozzle)
		f.advanceClock(5 * time.Minute)
		pendingAlarm := f.expectAlarms("p0 STOP nozzle_overheat asked", "p1 STOP nozzle_overheat confirmed")[0]
		f.requireReceivedCommands("p0")
		f.approveRequest(pendingAlarm)
		f.advanceClock(shutdownStepTimeout + 3*time.Second)
		f.requireAcknowledged(
			f.expectAlarms("p0 STOP nozzle_overheat confirmed", "p1 STOP nozzle_overheat confirmed")[0],
			true,
		)
		f.requireReceivedCommands("p0", printer.CommandSafeStop, printer.CommandEmergencyStop)
	})
}
