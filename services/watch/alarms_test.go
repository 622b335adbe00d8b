package watch

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
)

func TestEachFaultRaisesOneAlarmAcrossCrash(t *testing.T) {
	runWithFixture(t, mayPausePolicy, 100, func(f *fixture) {
		f.advanceClock(13 * time.Minute) // to establish each print's baselines
		f.updatePrinter("p0", startSag)
		f.updatePrinter("p1", func(m *fakePrinter) { m.isStalled = true })
		f.updatePrinter("p2", injectFault(printer.FaultRunout, printer.StatePaused))
		f.updatePrinter("p3", injectFault(printer.FaultSpaghetti, printer.StatePrinting))
		f.updatePrinter("p4", func(m *fakePrinter) { m.State = printer.StatePaused })
		f.updatePrinter("p5", func(m *fakePrinter) { m.Sample.NozzlePower = 0.8 })
		f.updatePrinter("p6", func(m *fakePrinter) {
			m.Filaments = []printer.Filament{{Slot: "0", Material: "PLA", RemainingG: new(100.0)}}
		})
		f.updatePrinter("p7", func(m *fakePrinter) {
			injectFault(printer.FaultShutdown, printer.StateError)(m)
			endPrint(printer.PrintFailed)(m)
		})
		f.reportWarp(f.Operator, "p8", 1, 80)
		for i := range 10 {
			f.updatePrinter(fmt.Sprint("p", 90+i), setOffline)
			f.advanceClock(5 * time.Second)
		}
		f.advanceClock(4 * time.Minute)
		f.crashAndRestart()
		f.reportWarp(f.Operator, "p8", 81, 90)
		f.advanceClock(10 * time.Minute)
		alarms := f.expectAlarms(
			"p0 STOP nozzle_sag paused",
			"p1 WATCH progress_stalled",
			"p2 STOP filament_runout paused",
			"p3 STOP spaghetti paused",
			"p4 STOP unexpected_pause paused",
			"p5 WATCH heater_power_trend",
			"p6 WATCH spool_short",
			"p7 WATCH print_failed",
			"p8 STOP deviation_trend paused",
			"p90 WATCH printer_silent",
		)
		if offlinePrinters := alarms[9].PrinterIDs; len(offlinePrinters) != 10 {
			t.Errorf("offline printers are %v, expected 10", offlinePrinters)
		}
		f.expectTotals(10, 3)
	})
}

func TestConnectionLossAlarms(t *testing.T) {
	runWithFixture(t, "", 4, func(f *fixture) {
		f.updatePrinter("p3", endPrint(printer.PrintFinished))
		f.updatePrinter("p3", setOffline) // switched off after its print
		f.updatePrinter("p2", setOffline)
		f.advanceClock(time.Minute)
		f.updatePrinter("p2", resumePrint)
		f.updatePrinter("p0", setOffline)
		f.advanceClock(5 * time.Minute)
		f.updatePrinter("p1", setOffline)
		f.advanceClock(3 * time.Minute)
		f.expectAlarms("p0 WATCH printer_silent", "p1 WATCH printer_silent")
		if c := f.getCheck("p0", alarmKeyNozzle); c.IsWatched {
			t.Errorf("an offline printer's nozzle is %+v", c)
		}
		for range 3 { // a flapping connection remains one alarm
			f.updatePrinter("p0", resumePrint)
			f.advanceClock(20 * time.Second)
			f.updatePrinter("p0", setOffline)
			f.advanceClock(3 * time.Minute)
		}
		f.updatePrinter("p2", setOffline)
		f.advanceClock(3 * time.Minute)
		if status := f.Viewer.MustCall[watchapi.WatchStatus](
			"watch_status",
			bustest.Args{},
		); !strings.Contains(
			status.Problem,
			"no printer",
		) {
			t.Errorf("with all printers offline, Problem is %q", status.Problem)
		}
		for _, id := range []string{"p0", "p1", "p2"} {
			f.updatePrinter(id, resumePrint)
		}
		f.advanceClock(2 * time.Minute)
		f.expectAlarms()
		f.expectTotals(3, 0)
	})
}

func TestReportedFaultCountsOnlyOnChange(t *testing.T) {
	runWithFixture(t, mayPausePolicy, 1, func(f *fixture) {
		f.updatePrinter("p0", endPrint(printer.PrintFinished))
		f.updatePrinter("p0", injectFault(printer.FaultJam, printer.StateIdle))
		f.updatePrinter("p0", func(m *fakePrinter) {
			m.State = printer.StatePrinting
			m.Print = printer.Print{ID: "next"}
		})
		f.updatePrinter("p0", injectFault(printer.FaultAdvisory, printer.StatePrinting))
		f.crashAndRestart()
		f.expectAlarms()
		f.updatePrinter("p0", func(m *fakePrinter) { m.Faults = nil })
		f.updatePrinter("p0", injectFault(printer.FaultJam, printer.StatePrinting))
		f.expectAlarms("p0 STOP filament_jam paused")
	})
}

func TestPauseAndItsCauseShareOneAlarm(t *testing.T) {
	runWithFixture(t, "", 3, func(f *fixture) {
		f.updatePrinter("p2", func(m *fakePrinter) {
			m.State = printer.StatePaused
			m.Print.PausedBy = access.RoleOperator
		})
		f.updatePrinter("p1", func(m *fakePrinter) { m.State, m.PauseTimeoutS = printer.StatePaused, 0 })
		f.updatePrinter("p0", func(m *fakePrinter) { m.State = printer.StatePaused })
		f.advanceClock(time.Minute)
		f.expectAlarms("p0 STOP unexpected_pause paused", "p1 WATCH unexpected_pause")
		f.updatePrinter("p0", injectFault(printer.FaultOther, printer.StatePaused))
		f.updatePrinter("p0", injectFault(printer.FaultJam, printer.StatePaused))
		f.updatePrinter("p1", resumePrint)
		f.expectAlarms("p0 STOP filament_jam paused")

		f.updatePrinter("p0", func(m *fakePrinter) { resumePrint(m); m.Faults = nil })
		f.advanceClock(time.Minute)
		f.updatePrinter("p0", injectFault(printer.FaultJam, printer.StatePaused))
		if repeatedAlarm := f.expectAlarms("p0 STOP filament_jam paused")[0]; !repeatedAlarm.AckedAt.IsZero() {
			t.Errorf("a printer that stopped again is still acknowledged: %+v", repeatedAlarm)
		}
		f.expectTotals(2, 0)
	})
}

func TestUnreachedHeaterTargetRaisesStop(t *testing.T) {
	runWithFixture(t, mayPausePolicy, 3, func(f *fixture) {
		f.updatePrinter("p0", func(m *fakePrinter) { m.Sample.NozzleTargetC = 190 })
		f.updatePrinter("p1", func(m *fakePrinter) { m.Sample.NozzleTargetC = 250 })
		f.updatePrinter("p2", func(m *fakePrinter) {
			m.Sample.BedC = 95
			m.Sample.BedTargetC = 70
			m.Sample.ChamberC = 90
		})
		f.advanceClock(20 * time.Minute)
		f.expectAlarms("p0 STOP nozzle_overheat confirmed", "p1 STOP nozzle_sag paused")
		f.expectTotals(2, 1)
	})
}

func TestSagAndSubsequentFailureShareOneAlarm(t *testing.T) {
	runWithFixture(t, "", 1, func(f *fixture) {
		f.updatePrinter("p0", startSag)
		f.advanceClock(7 * time.Minute)
		f.updatePrinter("p0", endPrint(printer.PrintFailed))
		f.advanceClock(time.Minute)
		alarm := f.expectAlarms("p0 STOP nozzle_sag")[0]
		if !strings.Contains(alarm.Message, "failed") || len(f.listRequests()) != 0 {
			t.Errorf("%+v, with requests %v", alarm, f.listRequests())
		}
		f.Operator.MustRun[watchapi.AlarmAck]("alarm_ack", watchapi.AlarmRef{AlarmID: alarm.ID})
		f.crashAndRestart()
		f.expectAlarms()
		if history := f.Viewer.MustCall[watchapi.AlarmList](
			"alarm_list",
			watchapi.AlarmListInput{Since: alarm.RaisedAt},
		).Alarms; len(history) != 1 ||
			history[0].AckedBy != "operator" {
			t.Errorf("alarm history is %+v", history)
		}
		f.expectTotals(1, 0)
	})
}

func TestSlowLayersRaiseAlarmUnlessSpeedIsReduced(t *testing.T) {
	runWithFixture(t, "", 2, func(f *fixture) {
		f.advanceClock(15 * time.Minute)
		f.updatePrinter("p0", func(m *fakePrinter) { m.speedFactor = 0.5 })
		f.updatePrinter("p1", func(m *fakePrinter) { m.speedFactor, m.SpeedPercent = 0.5, 50 })
		f.advanceClock(25 * time.Minute)
		f.expectAlarms("p0 WATCH layer_time_trend")
	})
}

func TestSpoolShortageAlarm(t *testing.T) {
	loadSpools := func(grams ...*float64) func(*fakePrinter) {
		return func(m *fakePrinter) {
			m.Filaments = nil
			for i, g := range grams {
				m.Filaments = append(m.Filaments, printer.Filament{
					Slot:       fmt.Sprint(i),
					Material:   "PLA",
					RemainingG: g,
					IsActive:   i == 0,
				})
			}
		}
	}
	runWithFixture(t, "", 3, func(f *fixture) {
		f.updatePrinter("p0", loadSpools(new(300.0)))
		f.updatePrinter("p1", loadSpools(new(300.0), new(200.0)))
		f.updatePrinter("p2", loadSpools(new(300.0), nil))
		f.expectAlarms("p0 WATCH spool_short")
		if c := f.getCheck("p2", alarmKeySpool); c.IsWatched {
			t.Errorf("with a backup of unknown weight: %+v", c)
		}
		// Half of the print is complete, and the reported weight is still the initial one.
		f.updatePrinter("p0", func(m *fakePrinter) { m.elapsedS = 15_000 })
		f.advanceClock(2 * time.Second)
		f.updatePrinter("", nil)
		f.expectAlarms("p0 WATCH spool_short")
		f.updatePrinter("p0", loadSpools(new(1000.0)))
		f.expectAlarms()
	})
}

func TestStatusListsChecksAndSignals(t *testing.T) {
	runWithFixture(t, "", 2, func(f *fixture) {
		for name, isWatched := range map[string]bool{
			alarmKeyNozzle:         true,
			"runout":               true,
			"spaghetti":            false,
			alarmKeyCamera:         false,
			"warp and layer shift": false,
		} {
			if c := f.getCheck(
				"p0",
				name,
			); c.IsWatched != isWatched || c.Evidence == "" ||
				(c.Level == watchapi.LevelOK) != isWatched {
				t.Errorf("%+v", c)
			}
		}
		requireCrossingLayer := func(layer int) {
			t.Helper()
			if projection := f.expectAlarms("p0 STOP deviation_trend asked")[0].Projection; *projection.ExceedanceLayer != layer ||
				projection.SlopeMMPerLayer != 0.005 {
				t.Errorf(
					"the projection is %+v, and crosses at layer %d; expected %d",
					projection,
					*projection.ExceedanceLayer,
					layer,
				)
			}
		}
		f.reportWarp(f.Agent, "p0", 1, 90)
		requireCrossingLayer(100)
		f.reportWarp(f.Agent, "p0", 91, 600)
		requireCrossingLayer(600) // a fit that already exceeds the tolerance crosses at the current layer
		status := f.Viewer.MustCall[watchapi.WatchStatus](
			"watch_status",
			bustest.Args{"printer": "p0", "signals": true},
		).Prints[0]
		warpSignal := status.Signals[0]
		if status.Level != watchapi.LevelStop || len(status.Signals) != 5 || len(warpSignal.Points) > 256 ||
			warpSignal.Points[len(warpSignal.Points)-1] != (watchapi.LayerValue{600, 3}) ||
			*warpSignal.Tolerance != 0.5 ||
			warpSignal.Projection[1] != (watchapi.LayerValue{1000, 5}) ||
			len(warpSignal.Marks) != 2 ||
			warpSignal.Marks[1].LayerNumber != 86 {
			t.Errorf("%+v", status)
		}
		if page := f.Viewer.MustCall[watchapi.WatchStatus](
			"watch_status",
			bustest.Args{"limit": 1},
		); len(page.Prints) != 1 ||
			!page.HasMore {
			t.Errorf("%+v", page)
		}
	})
}

func TestInvalidReportsAreRejectedWithoutEffect(t *testing.T) {
	runWithFixture(t, "", 1, func(f *fixture) {
		f.reportWarp(f.Agent, "p0", 10, 10)
		f.Agent.ExpectError(errcode.InvalidInput, "watch_report", newWarpMeasurement("p0", 9))
		f.Agent.ExpectError(errcode.NotFound, "watch_report", newWarpMeasurement("nobody", 11))
		f.Agent.ExpectError(errcode.NotFound, "alarm_ack", watchapi.AlarmRef{AlarmID: "nothing"})
		m := newWarpMeasurement("p0", 1)
		m.Signal = "a\x1b[2J"
		f.Agent.ExpectError(errcode.InvalidInput, "watch_report", m)
		for i := 1; i < maxSeriesPerSource; i++ {
			m.Signal = fmt.Sprint("corner ", i)
			f.Agent.MustRun[watchapi.ReportResult]("watch_report", m)
		}
		m.Signal = "one too many"
		f.Agent.ExpectError(errcode.TooLarge, "watch_report", m)

		gauge := f.Connect(bus.UserGauge)
		for layer := range 10 {
			watchapi.Measurements.Publish(gauge, watchapi.Measurement{
				PrinterID:   "p0",
				Signal:      "warp",
				LayerNumber: layer,
				ValueMM:     1,
			})
		}
		f.expectAlarms()

		f.updatePrinter("p0", func(m *fakePrinter) { m.Print = printer.Print{ID: "next"} })
		f.advanceClock(time.Second)
		f.reportWarp(f.Agent, "p0", 1, 1)
	})
}

func TestReadingDoesNotAllocate(t *testing.T) {
	s := &service{printers: map[string]*watchedPrinter{}, records: map[string]*watchedPrinter{}, stallTimeoutS: 600}
	change := &telemetry.Change{StatusChanged: true}
	change.Status = printer.Status{ID: "p0", Print: printer.Print{ID: "print"}, State: printer.StatePrinting}
	change.Sample = printer.TelemetrySample{
		NozzleC:       220,
		NozzleTargetC: 220,
		BedC:          60,
		BedTargetC:    60,
		HasPower:      true,
		LayerNumber:   3,
	}
	s.handleTelemetry(change)
	change.StatusChanged = false
	allocationCount := testing.AllocsPerRun(1000, func() {
		change.Sample.TimestampMS += 1000
		change.Sample.FilePosition++
		s.handleTelemetry(change)
	})
	if allocationCount != 0 || !s.printers["p0"].Machine.Nozzle.IsHolding() {
		t.Errorf("%g allocations per reading, expected 0", allocationCount)
	}
}
