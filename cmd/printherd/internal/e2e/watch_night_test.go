package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/app"
	bambusim "github.com/printherd/printherd/connectors/bambu/sim"
	klippersim "github.com/printherd/printherd/connectors/moonraker/sim"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/connectors/supervisor"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/services/fleet"
	"github.com/printherd/printherd/services/watch"
)

// watchedFarm runs simulators with prints in progress against the real connectors, broker and watch service. Printers
// with an even index run Klipper, and the others are Bambu Lab.
type watchedFarm struct {
	*bustest.Farm
	machines []*simulator.Machine
	watch    *bustest.Service
}

func formatPrinterID(i int) string { return fmt.Sprintf("p%03d", i) }

func startWatchedFarm(t testing.TB, printerCount int, speed float64, settings config.Watch) *watchedFarm {
	f := &watchedFarm{}
	options := supervisor.Options{Drivers: app.NewDrivers()}
	for i := range printerCount {
		if i%2 == 0 {
			p, err := klippersim.New(klippersim.Options{ID: formatPrinterID(i), Speed: speed, Seed: i})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(p.Close)
			f.machines, options.Printers = append(f.machines, p.Machine), append(options.Printers, p.Config())
		} else {
			p, err := bambusim.New(bambusim.Options{ID: formatPrinterID(i), Model: "X1C", Speed: speed, Seed: i})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(p.Close)
			f.machines, options.Printers = append(f.machines, p.Machine), append(options.Printers, p.Config())
		}
		f.machines[i].BeginMidPrint(simulator.NewSampleJob("part.gcode", 1000), 10)
	}
	f.Farm = bustest.Start(t, bustest.Options{Policy: `{"watch_may_pause": true}`})
	f.Run(
		bus.UserConnectors,
		func(ctx context.Context, conn *bus.Conn) error { return supervisor.Run(ctx, conn, options) },
	)
	f.Run(bus.UserFleet, func(ctx context.Context, conn *bus.Conn) error {
		return fleet.Run(ctx, conn, new(telemetry.Source))
	})
	f.watch = f.Run(bus.UserWatch, func(ctx context.Context, conn *bus.Conn) error {
		return watch.Run(ctx, conn, new(telemetry.Source), settings)
	})
	bustest.WaitUntil(t, "every print is watched", func() bool {
		return len(
			f.Viewer.MustCall[watchapi.WatchStatus](
				"watch_status",
				watchapi.WatchStatusInput{Offset: printerCount - 1},
			).Prints,
		) == 1
	})
	return f
}

// reportOverTolerance reports a measurement of signal above the tolerance for each of layers, on the printer at
// printerIndex. The fifth measurement of a signal raises the STOP.
func (f *watchedFarm) reportOverTolerance(printerIndex int, signal string, layers ...int) {
	for _, layer := range layers {
		f.Operator.MustRun[watchapi.ReportResult]("watch_report", watchapi.Measurement{
			PrinterID:   formatPrinterID(printerIndex),
			Signal:      signal,
			LayerNumber: layer,
			ValueMM:     0.8,
			ToleranceMM: 0.5,
		})
	}
}

func TestTenFaultsOnHundredPrintersRaiseTenAlarms(t *testing.T) {
	if testing.Short() {
		t.Skip("heater detectors have a 30 s grace period")
	}
	t.Parallel()
	f := startWatchedFarm(t, 100, 3, config.Watch{StallTimeout: 15 * time.Second, OfflineTimeout: 10 * time.Second})
	var mu sync.Mutex
	raisedAlarms := map[string]string{}
	err := watchapi.Alarms.Subscribe(t.Context(), f.Web, func(a watchapi.Alarm) {
		mu.Lock()
		defer mu.Unlock()
		raisedAlarms[a.ID] = fmt.Sprint(a.Level, " ", a.Code, " on ", max(1, len(a.PrinterIDs)))
	})
	if err != nil {
		t.Fatal(err)
	}
	listActiveAlarms := func() []watchapi.Alarm {
		return f.Viewer.MustCall[watchapi.AlarmList]("alarm_list", wire.None{}).Alarms
	}

	faults := map[int]simulator.Fault{
		0: simulator.NozzleTemperatureDrop, 2: simulator.Stall, 4: simulator.Runout, 6: simulator.KlippyShutdown,
		1: simulator.Overheat, 3: simulator.Spaghetti, 5: simulator.Clog, 7: simulator.LostSteps,
	}
	for i := 88; i < 100; i++ {
		faults[i] = simulator.LinkDrop
	}
	for i, fault := range faults {
		f.machines[i].InjectFault(fault)
	}
	f.reportOverTolerance(8, "warp", 1, 2, 3)
	bustest.WaitUntil(t, "the printers' own faults are alarms", func() bool { return len(listActiveAlarms()) >= 5 })
	f.watch.Restart()
	f.reportOverTolerance(8, "warp", 4, 5)

	expected := []string{
		"STOP deviation_trend on 1",
		"STOP filament_runout on 1",
		"STOP lost_steps on 1",
		"STOP nozzle_clog on 1",
		"STOP nozzle_overheat on 1",
		"STOP nozzle_sag on 1",
		"STOP spaghetti on 1",
		"WATCH print_failed on 1",
		"WATCH printer_silent on 12",
		"WATCH progress_stalled on 1",
	}
	var actual []string
	defer func() { t.Logf("raised: %q", actual) }()
	bustest.WaitUntil(t, "ten alarms, and no other, were ever raised", func() bool {
		mu.Lock()
		defer mu.Unlock()
		actual = slices.Sorted(maps.Values(raisedAlarms))
		return slices.Equal(actual, expected) && f.machines[0].State().Phase == simulator.Paused
	})
	if alarms := listActiveAlarms(); len(alarms) != len(expected) {
		t.Errorf("expected %d active alarms, actual %d", len(expected), len(alarms))
	}
	for i, m := range f.machines {
		pauseCount := len(slices.DeleteFunc(m.Commands(), func(command string) bool { return command != "pause" }))
		if shouldPause := i == 0 || i == 3 || i == 8; pauseCount > 1 || (pauseCount == 1) != shouldPause {
			t.Errorf("%s received %d pause commands", formatPrinterID(i), pauseCount)
		}
	}
}

// BenchmarkReportToPause measures the latency from the watch_report that raises a STOP to the pause at the simulator,
// while 1,000 printers report from this process.
func BenchmarkReportToPause(b *testing.B) {
	f := startWatchedFarm(b, 1000, 1, config.Watch{})
	var latencies []time.Duration
	for b.Loop() {
		i := len(latencies) % len(f.machines)
		signal := fmt.Sprint("warp ", len(latencies))
		machine := f.machines[i]
		pauseTimes := make(chan time.Time, 1)
		// A print stays paused until its printer is used again. Resuming before the printer has reported the pause
		// would make the watch service repeat the pause command.
		if len(latencies) >= len(f.machines) {
			ref := printer.Ref{PrinterID: formatPrinterID(i)}
			machine.SetSpeed(100) // A higher speed shortens the reheating of the nozzle.
			f.Operator.MustRun[printer.CommandResult]("printer_resume", ref)
			machine.SetSpeed(1)
			bustest.WaitUntil(b, "the print is resumed", func() bool {
				return f.Viewer.MustCall[fleetapi.PrinterDetail]("printer_status", ref).State == printer.StatePrinting
			})
		}
		machine.OnChange(func() {
			if machine.State().Phase == simulator.Paused {
				select {
				case pauseTimes <- time.Now():
				default:
				}
			}
		})
		f.reportOverTolerance(i, signal, 1, 2, 3, 4)
		time.Sleep(23 * time.Millisecond) // The delay varies the phase within the one-second telemetry interval.
		startTime := time.Now()
		f.reportOverTolerance(i, signal, 5)
		select {
		case pausedAt := <-pauseTimes:
			latencies = append(latencies, pausedAt.Sub(startTime))
		case <-time.After(time.Minute):
			b.Fatalf("%s was never paused", formatPrinterID(i))
		}
	}
	slices.Sort(latencies)
	for name, quantile := range map[string]float64{"p50-ms": 0.5, "p99-ms": 0.99} {
		b.ReportMetric(latencies[int(quantile*float64(len(latencies)))].Seconds()*1000, name)
	}
	b.ReportMetric(0, "ns/op")
}
