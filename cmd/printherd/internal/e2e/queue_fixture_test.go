package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/cmd/printherd/internal/demo"
	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/connectors/supervisor"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/services/fleet"
	"github.com/printherd/printherd/services/history"
	"github.com/printherd/printherd/services/inventory"
	"github.com/printherd/printherd/services/library"
	"github.com/printherd/printherd/services/queue"
)

// fastSpeed is a simulator speed at which a sample print takes well under a second.
const fastSpeed = 200

// queueFixture runs the services that a dispatch involves. A test can restart each of them.
type queueFixture struct {
	*bustest.Farm
	t                                     testing.TB
	connectors, library, queue, inventory *bustest.Service
	// entries is the printer list with which the connector supervisor starts.
	entries []config.Printer
	reloads chan []config.Printer
}

func startQueueFixture(
	t testing.TB,
	policy string,
	settings config.Config,
	printers ...simulatedPrinter,
) *queueFixture {
	f := &queueFixture{Farm: bustest.Start(t, bustest.Options{Policy: policy}), t: t}
	for _, printer := range printers {
		settings.Printers = append(settings.Printers, printer.entry)
	}
	f.entries = settings.Printers
	f.reloads = make(chan []config.Printer)
	if _, err := libraryapi.OpenUploads(context.Background(), f.Web); err != nil {
		t.Fatal(err)
	}
	f.library = f.Run(
		bus.UserLibrary,
		func(ctx context.Context, conn *bus.Conn) error { return library.Run(ctx, conn, library.Options{}) },
	)
	f.connectors = f.Run(bus.UserConnectors, func(ctx context.Context, conn *bus.Conn) error {
		return supervisor.Run(ctx, conn, supervisor.Options{
			Drivers:  app.NewDrivers(),
			Printers: f.entries,
			Reloads:  f.reloads,
		})
	})
	f.queue = f.Run(bus.UserQueue, func(ctx context.Context, conn *bus.Conn) error {
		return queue.Run(ctx, conn, new(telemetry.Source), queue.Options{Queue: settings.Queue})
	})
	f.inventory = f.Run(bus.UserInventory, func(ctx context.Context, conn *bus.Conn) error {
		return inventory.Run(ctx, conn, new(telemetry.Source), settings.Inventory)
	})
	f.Run(bus.UserFleet, func(ctx context.Context, conn *bus.Conn) error {
		return fleet.Run(ctx, conn, new(telemetry.Source))
	})
	f.Run(bus.UserHistory, func(ctx context.Context, conn *bus.Conn) error {
		return history.Run(ctx, conn, new(telemetry.Source))
	})
	for _, target := range printers {
		if target.IsReachable() && !target.HasFault(simulator.Unresponsive) {
			f.waitUntil(
				target.entry.ID+" is online",
				func() bool { return f.getPrinter(target).State != printer.StateOffline },
			)
		}
	}
	return f
}

func (f *queueFixture) waitUntil(description string, isDone func() bool) {
	f.t.Helper()
	bustest.WaitUntil(f.t, description, isDone)
}

func (f *queueFixture) getPrinter(target simulatedPrinter) fleetapi.PrinterDetail {
	return f.Viewer.MustCall[fleetapi.PrinterDetail]("printer_status", printer.Ref{PrinterID: target.entry.ID})
}

func (f *queueFixture) getQueueStatus(printer simulatedPrinter) queueapi.PrinterQueueStatus {
	for _, status := range f.Viewer.MustCall[queueapi.QueueStatus]("queue_status", nil).Printers {
		if status.PrinterID == printer.entry.ID {
			return status
		}
	}
	return queueapi.PrinterQueueStatus{}
}

// addSampleFile stores samplePrint in the file format of printer, and returns the file id.
func (f *queueFixture) addSampleFile(printer simulatedPrinter, samplePrint sample.Print) string {
	f.t.Helper()
	if samplePrint.Duration == 0 {
		samplePrint.Duration = time.Minute
		samplePrint.LayerCount = 5
	}
	name := samplePrint.Name + ".gcode"
	encode := samplePrint.EncodeKlipper
	if printer.entry.Kind == bambu.Kind {
		name, encode = name+".3mf", samplePrint.EncodeBambu
	}
	id, err := demo.AddFile(context.Background(), f.Web, strings.TrimPrefix(name, "."), encode())
	if err != nil {
		f.t.Fatal(err)
	}
	return id
}

func (f *queueFixture) submitJob(input queueapi.JobSubmitInput) string {
	f.t.Helper()
	return f.Operator.MustRun[queueapi.Job]("job_submit", input).JobID
}

func (f *queueFixture) getJob(id string) queueapi.JobDetail {
	f.t.Helper()
	return f.Viewer.MustCall[queueapi.JobDetail]("job_get", queueapi.JobRef{JobID: id})
}

func (f *queueFixture) waitForJobState(id string, state queueapi.JobState) {
	f.t.Helper()
	f.waitUntil(fmt.Sprint("the job is ", state), func() bool { return f.getJob(id).State == state })
}

func (f *queueFixture) waitForWaitingReason(id, expectedText string) {
	f.t.Helper()
	f.waitUntil(
		"the job's waiting reason contains "+expectedText,
		func() bool { return strings.Contains(f.getJob(id).WaitingReason, expectedText) },
	)
}

func (f *queueFixture) waitForAttemptState(printer simulatedPrinter, state queueapi.AttemptState) {
	f.t.Helper()
	f.waitUntil(fmt.Sprint(printer.entry.ID, "'s attempt is ", state), func() bool {
		onPlate := f.getQueueStatus(printer).CurrentAttempt
		return onPlate != nil && onPlate.State == state
	})
}

// clearPlate removes the part from printer, calls plate_clear, with goodPartCounts[0] if it is given, and returns the
// result.
func (f *queueFixture) clearPlate(printer simulatedPrinter, goodPartCounts ...int) queueapi.PlateClearResult {
	f.t.Helper()
	printer.RemovePart()
	input := queueapi.PlateClearInput{PrinterID: printer.entry.ID}
	if len(goodPartCounts) > 0 {
		input.GoodPartCount = &goodPartCounts[0]
	}
	return f.Operator.MustRun[queueapi.PlateClearResult]("plate_clear", input)
}

// checkStarts checks in the simulator's own record that no start command from the farm to printer was unsafe or
// repeated, and returns the recorded commands. It also checks that there are expectedCount of them, unless
// expectedCount is negative.
func checkStarts(t testing.TB, printer simulatedPrinter, expectedCount int) []simulator.StartRecord {
	t.Helper()
	var farmStarts []simulator.StartRecord
	startedFiles := map[string]bool{}
	for _, start := range printer.Starts() {
		if start.IsLocal {
			continue
		}
		if start.WasPlateOccupied || start.WasBusy || startedFiles[start.FileName] {
			t.Errorf("%s received a start on an occupied plate, while busy, or twice: %+v", printer.entry.ID, start)
		}
		startedFiles[start.FileName] = true
		farmStarts = append(farmStarts, start)
	}
	if expectedCount >= 0 && len(farmStarts) != expectedCount {
		t.Errorf(
			"%s received %d starts, expected %d: %+v",
			printer.entry.ID,
			len(farmStarts),
			expectedCount,
			farmStarts,
		)
	}
	return farmStarts
}

// runForEachFamily runs test on a Bambu and on a Klipper printer.
func runForEachFamily(t *testing.T, test func(t *testing.T, model string)) {
	t.Parallel()
	for name, model := range map[string]string{"bambu": "P1S", "klipper": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, model)
		})
	}
}
