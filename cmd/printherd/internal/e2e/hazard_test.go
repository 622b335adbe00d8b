package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/sample"
)

// startLongPrints submits a two-copy job for each of printers, and waits until the first copies are printing.
func (f *servedFarm) startLongPrints(printers simulatorSet) {
	f.t.Helper()
	f.waitForPrinters(printers)
	samplePrint := sample.Print{Duration: 100 * time.Hour, LayerCount: 500}
	for _, target := range printers {
		name := "part.gcode"
		content := samplePrint.EncodeKlipper()
		if target.entry.VerifiedSerial() != "" {
			name, content = "part.gcode.3mf", samplePrint.EncodeBambu()
		}
		job := queueapi.JobSubmitInput{
			FileID:    f.uploadFile(name, content),
			CopyCount: 2,
			Printers:  []string{target.entry.ID},
		}
		f.mustRun[queueapi.Job]("job_submit", job)
		f.mustRun[queueapi.PlateClearResult]("plate_clear", queueapi.PlateClearInput{PrinterID: target.entry.ID})
		f.waitForState(target.entry.ID, printer.StatePrinting)
	}
}

func (f *servedFarm) waitForAlarm(printerID string, isExpected func(watchapi.Alarm) bool) (alarm watchapi.Alarm) {
	f.t.Helper()
	bustest.WaitUntil(f.t, printerID+" has the expected alarm", func() bool {
		alarms := f.mustCall[watchapi.AlarmList]("alarm_list", wire.None{}).Alarms
		index := slices.IndexFunc(
			alarms,
			func(a watchapi.Alarm) bool { return a.PrinterID == printerID && isExpected(a) },
		)
		if index >= 0 {
			alarm = alarms[index]
		}
		return index >= 0
	})
	return alarm
}

func TestOverheatEndsPrintAndHoldsPrinterUnderDefaultPolicy(t *testing.T) {
	if testing.Short() {
		t.Skip("heater detectors have a 30 s grace period")
	}
	t.Parallel()
	printers := simulatorSet{startSimulator(t, "klipper", "", 30), startSimulator(t, "bambu", "P1S", 30)}
	f := serveFarm(t, printers, "")
	f.startLongPrints(printers)
	time.Sleep(2 * time.Second) // Wait until the watch service has a sample at the target temperature.
	for _, printer := range printers {
		printer.InjectFault(simulator.Overheat)
	}
	for _, printer := range printers {
		f.waitForAlarm(printer.entry.ID, func(a watchapi.Alarm) bool {
			return a.Code == "nozzle_overheat" && a.Shutdown == watchapi.ShutdownConfirmed
		})
		if state := printer.State(); state.IsActive() || state.Nozzle.TargetC != 0 || state.Bed.TargetC != 0 {
			t.Fatalf("%s is not safe: %+v", printer.entry.ID, state)
		}
		printer.ClearFault(simulator.Overheat)
		printer.RemovePart()
	}
	f.process.kill()
	f.start()
	f.waitForPrinters(printers)

	for _, target := range printers {
		id := target.entry.ID
		f.mustRun[queueapi.PlateClearResult]("plate_clear", queueapi.PlateClearInput{PrinterID: id})
		alarm := f.waitForAlarm(id, func(a watchapi.Alarm) bool { return a.IsHazard })
		returnArgs := bustest.Args{"printer": id, "in_service": true}
		if err := f.tryCall(
			"printer_service",
			returnArgs,
		); err == nil ||
			!strings.Contains(f.mustRunCLI("status", id), "Out of service") {
			t.Errorf("%s is available during an unacknowledged hazard", id)
		}
		f.mustRun[watchapi.AlarmAck]("alarm_ack", watchapi.AlarmRef{AlarmID: alarm.ID})
		bustest.WaitUntil(t, "the alarm clears", func() bool {
			return len(f.mustCall[watchapi.AlarmList]("alarm_list", watchapi.AlarmListInput{PrinterID: id}).Alarms) == 0
		})
		checkStarts(t, target, 1)
		f.mustRunCLI("service", "--return", id)
		f.waitForState(id, printer.StatePrinting)
		checkStarts(t, target, 2)
	}
}

func TestPowerCycleRaisesPrintFailedWithJobName(t *testing.T) {
	t.Parallel()
	printers := simulatorSet{startSimulator(t, "klipper", "", 30), startSimulator(t, "bambu", "P1S", 30)}
	f := serveFarm(t, printers, "")
	f.startLongPrints(printers)
	for _, printer := range printers {
		printer.PowerCycle()
	}
	for _, printer := range printers {
		f.waitForAlarm(printer.entry.ID, func(a watchapi.Alarm) bool {
			return a.Code == "print_failed" && strings.Contains(a.Evidence, `"part": `)
		})
	}
}

func TestStopAndItsPauseFollowRenamedPrinter(t *testing.T) {
	t.Parallel()
	printers := simulatorSet{startSimulator(t, "klipper", "", 30), startSimulator(t, "bambu", "P1S", 30)}
	f := serveFarm(t, printers, "")
	f.startLongPrints(printers)
	for i := range printers {
		entry := &printers[i].entry
		for layer := 1; layer <= 5; layer++ {
			f.mustRun[watchapi.ReportResult]("watch_report", watchapi.Measurement{
				PrinterID:   entry.ID,
				Signal:      "warp",
				LayerNumber: layer,
				ValueMM:     0.8,
				ToleranceMM: 0.5,
			})
		}
		entry.ID += "-renamed"
	}
	if err := os.Rename(writePrintersConfig(t, printers), f.getConfigPath()); err != nil {
		t.Fatal(err)
	}
	for _, printer := range printers {
		alarm := f.waitForAlarm(
			printer.entry.ID,
			func(a watchapi.Alarm) bool { return a.Pause == watchapi.PauseAwaitingApproval },
		)
		// The printer may still be reconnecting, and the watch service then retries the pause command.
		_ = f.tryCall("approve", brokerapi.ApproveInput{RequestID: alarm.RequestID, Approve: true})
		f.waitForAlarm(
			printer.entry.ID,
			func(a watchapi.Alarm) bool { return a.ID == alarm.ID && a.Pause == watchapi.PauseConfirmed },
		)
	}
	if alarms := f.mustCall[watchapi.AlarmList](
		"alarm_list",
		watchapi.AlarmListInput{Since: time.Unix(1, 0)},
	).Alarms; len(
		alarms,
	) != len(
		printers,
	) {
		t.Errorf("expected one alarm for each printer, actual %+v", alarms)
	}
}
