package queue

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/services/history"
)

// fixture runs the queue, history and broker services, with fakes for the connectors, library and watch services. It
// produces event orderings that are rare with the real services.
type fixture struct {
	*bustest.Farm
	service        *bustest.Service
	queue          *queue
	connectorsConn *bus.Conn

	mu            sync.Mutex
	frameSequence uint64
	printers      []printer.Status
	commands      []printer.Command
	// commandHandler returns the connector's response to a command. If it is nil, each command succeeds and no print is
	// reported.
	commandHandler func(printer.Command) error
	alarms         []watchapi.Alarm
}

func newKlipperStatus(id string) printer.Status {
	return printer.Status{
		ID:              id,
		State:           printer.StateIdle,
		ConnectionState: printer.ConnectionOK,
		Formats:         printer.NewFormatSet(printer.FormatGCode),
		GCodeFlavor:     printer.FlavorKlipper,
		CanStage:        true,
		Commands:        []printer.CommandKind{printer.CommandEject},
		Filaments:       []printer.Filament{{Slot: "1", Material: "PLA", Color: "#000000"}},
	}
}

// describeFile returns a file description that uses id as its material.
func describeFile(_ context.Context, id string) (printer.File, error) {
	if strings.HasPrefix(id, pauseFilePrefix) {
		return describePauseFile(id)
	}
	if id == modelFileID {
		return printer.File{ID: id, Name: "part.stl", SizeMM: [3]float64{10, 10, 10}}, nil
	}
	usage := printer.FilamentUsage{FilamentNumber: 1, Material: id, Grams: 20}
	if id == "unnamed" {
		usage.Material = ""
	}
	return printer.File{
		ID:     id,
		Name:   "part.gcode",
		Format: printer.FormatGCode,
		Plates: []printer.SlicedPlate{{Number: 1, EstimatedSeconds: 3600, Filaments: []printer.FilamentUsage{usage}}},
	}, nil
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startFixture(t testing.TB, options Options, printers ...printer.Status) *fixture {
	f := &fixture{Farm: bustest.Start(t, bustest.Options{}), printers: printers}
	f.connectorsConn = f.Connect(bus.UserConnectors)
	requireNoError(t, libraryapi.DescribeFile.Handle(f.Connect(bus.UserLibrary), describeFile))
	requireNoError(t, token.Commands.Handle(f.connectorsConn, f.handleCommand))
	requireNoError(
		t,
		token.IsCommandInFlight.Handle(
			f.connectorsConn,
			func(context.Context, string) (bool, error) { return true, nil },
		),
	)
	requireNoError(
		t,
		telemetry.Resync.Subscribe(t.Context(), f.connectorsConn, func(wire.None) { f.updatePrinters(func() {}) }),
	)
	f.connectorsConn.Go(func(ctx context.Context) {
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			f.withLock(func() { f.publishFrame(telemetry.Frame{}) })
		}
	})
	f.Run(bus.UserHistory, func(ctx context.Context, conn *bus.Conn) error {
		return history.Run(ctx, conn, new(telemetry.Source))
	})
	f.service = f.Run(bus.UserQueue, func(ctx context.Context, conn *bus.Conn) error {
		q, err := openQueue(ctx, conn, new(telemetry.Source), options, bustest.AcquireLease(t, conn))
		if err != nil {
			return err
		}
		f.withLock(func() { f.queue = q })
		return operation.Serve(ctx, conn, q.declareOperations()...)
	})
	f.waitUntil("the queue has every printer", func() bool { return len(f.getStatus().Printers) == len(printers) })
	return f
}

func (f *fixture) startWatch() {
	requireNoError(
		f.T,
		watchapi.ListPrinterAlarms.Handle(
			f.Connect(bus.UserWatch),
			func(context.Context, string) (alarmList watchapi.AlarmList, _ error) {
				f.withLock(func() { alarmList.Alarms = f.alarms })
				return alarmList, nil
			},
		),
	)
}

func (f *fixture) withLock(action func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	action()
}

func (f *fixture) publishFrame(frame telemetry.Frame) {
	f.frameSequence++
	frame.Site, frame.Seq = "main", f.frameSequence
	telemetry.Frames.Publish(f.connectorsConn, frame)
}

// updatePrinters calls change with the lock held, and publishes the status of every printer.
func (f *fixture) updatePrinters(change func()) {
	f.withLock(func() {
		change()
		frame := telemetry.Frame{PrinterIDs: &[]string{}}
		for _, status := range f.printers {
			frame.Updates, *frame.PrinterIDs = append(
				frame.Updates,
				telemetry.Update{ID: status.ID, Status: &status},
			), append(
				*frame.PrinterIDs,
				status.ID,
			)
		}
		f.publishFrame(frame)
	})
}

func (f *fixture) handleCommand(
	_ context.Context,
	signedCommand token.SignedCommand,
) (result printer.CommandResult, _ error) {
	var handler func(printer.Command) error
	f.withLock(func() {
		f.commands = append(f.commands, signedCommand.Command)
		handler = f.commandHandler
	})
	if handler == nil {
		return result, nil
	}
	return result, handler(signedCommand.Command)
}

// failCommands makes each command of kind fail with code.
func (f *fixture) failCommands(kind printer.CommandKind, code errcode.Code) {
	f.withLock(func() {
		f.commandHandler = func(command printer.Command) error {
			if command.Kind != kind {
				return nil
			}
			return errcode.Errorf(code, "injected connector error %s", code)
		}
	})
}

func (f *fixture) listSentCommands(kind printer.CommandKind) (commands []printer.Command) {
	f.withLock(func() {
		commands = slices.DeleteFunc(slices.Clone(f.commands), func(c printer.Command) bool { return c.Kind != kind })
	})
	return commands
}

// waitForCommand returns the command of kind at ordinal, counting from 1.
func (f *fixture) waitForCommand(kind printer.CommandKind, ordinal int) printer.Command {
	f.T.Helper()
	f.waitUntil(
		"the connector receives the command "+string(kind),
		func() bool { return len(f.listSentCommands(kind)) >= ordinal },
	)
	return f.listSentCommands(kind)[ordinal-1]
}

func (f *fixture) waitUntil(description string, condition func() bool) {
	f.T.Helper()
	bustest.WaitUntil(f.T, description, condition)
}

func (f *fixture) getStatus() queueapi.QueueStatus {
	return f.Viewer.MustCall[queueapi.QueueStatus]("queue_status", nil)
}

func (f *fixture) submitJob(in queueapi.JobSubmitInput) queueapi.Job {
	f.T.Helper()
	return f.Operator.MustRun[queueapi.Job]("job_submit", in)
}

func (f *fixture) clearPlate(printerID string) queueapi.PlateClearResult {
	f.T.Helper()
	return f.Operator.MustRun[queueapi.PlateClearResult]("plate_clear", queueapi.PlateClearInput{PrinterID: printerID})
}

// finishPrint makes the first printer report that the print begun by the command start has finished.
func (f *fixture) finishPrint(start printer.Command) {
	f.T.Helper()
	f.updatePrinters(func() {
		f.printers[0].Print = printer.Print{
			ID:        start.AttemptID,
			StartedAt: time.Now().Add(-time.Hour),
			EndedAt:   time.Now(),
			Outcome:   printer.PrintFinished,
		}
	})
	f.waitUntil(
		"the queue has observed the print",
		func() bool { return f.getStatus().Printers[0].PrintID == start.AttemptID },
	)
}
