package supervisor_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/moonraker"
	"github.com/printherd/printherd/connectors/supervisor"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/internal/config"
)

// fakeMachine is a printer whose reports and panics a test controls.
type fakeMachine struct {
	mu     sync.Mutex
	report connectors.Report
	// panicMethod names the connector method that panics at its next call.
	panicMethod string
	// changed signals Serve to send a new report.
	changed        chan struct{}
	connectorCount atomic.Int32
	startCount     atomic.Int32
}

func newFakeMachine(identity string) *fakeMachine {
	machine := &fakeMachine{changed: make(chan struct{}, 1)}
	machine.report.State = printer.StateIdle
	machine.report.ConnectionState = printer.ConnectionOK
	machine.report.Identity = identity
	return machine
}

func (m *fakeMachine) updateAndSignal(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit()
	concurrent.SignalNonBlocking(m.changed)
}

// fakeConnector is the connector of a fakeMachine. It deliberately keeps its lock held when it panics.
type fakeConnector struct {
	machine *fakeMachine
	mu      sync.Mutex
}

func (c *fakeConnector) panicIfInjected(method string) {
	c.mu.Lock()
	c.machine.mu.Lock()
	shouldPanic := c.machine.panicMethod == method
	if shouldPanic {
		c.machine.panicMethod = ""
	}
	c.machine.mu.Unlock()
	if shouldPanic {
		concurrent.SignalNonBlocking(c.machine.changed) // so that Serve blocks on the lock
		panic("injected panic in " + method)
	}
	c.mu.Unlock()
}

func (c *fakeConnector) Describe() printer.DeviceState {
	c.panicIfInjected("Describe")
	return printer.DeviceState{}
}

func (c *fakeConnector) Serve(ctx context.Context, observer connectors.Observer) error {
	for ctx.Err() == nil {
		c.panicIfInjected("Serve")
		var tasks sync.WaitGroup
		tasks.Go(connectors.WrapWithRecovery(ctx, func() { c.panicIfInjected("goroutine") }))
		tasks.Wait()
		c.machine.mu.Lock()
		report := c.machine.report
		c.machine.mu.Unlock()
		observer(&report, printer.TelemetrySample{})
		select {
		case <-ctx.Done():
		case <-c.machine.changed:
		}
	}
	c.panicIfInjected("cleanup")
	return ctx.Err()
}

func (c *fakeConnector) Upload(_ context.Context, file connectors.File) error {
	c.panicIfInjected("Upload")
	_, err := io.Copy(io.Discard, file.Content)
	return err
}

func (c *fakeConnector) Start(_ context.Context, name string, _ printer.Command) error {
	c.machine.startCount.Add(1)
	c.panicIfInjected("Start")
	c.machine.updateAndSignal(func() {
		c.machine.report.State = printer.StatePrinting
		c.machine.report.Job.Name = name + ".gcode"
	})
	return nil
}

func (c *fakeConnector) Remove(context.Context, string) error {
	c.panicIfInjected("Remove")
	return nil
}

func (c *fakeConnector) Control(context.Context, printer.Command) error {
	c.panicIfInjected("Control")
	return nil
}

func (c *fakeConnector) TakeSnapshot(context.Context) (wire.Image, error) {
	c.panicIfInjected("Snapshot")
	return wire.Image{}, nil
}

// unusedFakeURL is a second address of the last machine of startFakeFarm, which no initial entry has.
const unusedFakeURL = "http://unused.invalid"

// startFakeFarm runs a supervisor with one printer for each of machines, named fake0, fake1 and so on. It returns the
// farm and the printers.
func startFakeFarm(t *testing.T, machines ...*fakeMachine) (*farm, []*testPrinter) {
	f := newFarm(t)
	f.service.Stop()
	var entries []config.Printer
	var printers []*testPrinter
	machinesByURL := map[string]*fakeMachine{}
	for i, machine := range machines {
		id := fmt.Sprint("fake", i)
		entry := newFakeEntry(id, "http://"+id+".invalid")
		machinesByURL[entry.Address()], machinesByURL[unusedFakeURL] = machine, machine
		entries = append(entries, entry)
		printers = append(printers, &testPrinter{farm: f, entry: entry, fileID: f.printers[1].fileID})
	}
	newConnector := func(entry config.Printer, _ connectors.Dependencies) (connectors.Printer, error) {
		machinesByURL[entry.Address()].connectorCount.Add(1)
		return &fakeConnector{machine: machinesByURL[entry.Address()]}, nil
	}
	f.service = f.base.Run(bus.UserConnectors, func(ctx context.Context, conn *bus.Conn) error {
		f.supervisorConn.Store(conn)
		// The farm's own logger fails the test on any panic, including an injected one.
		conn.Log = slog.New(slog.DiscardHandler)
		drivers := connectors.Drivers{{Kind: "fake", New: newConnector}}
		return supervisor.Run(ctx, conn, supervisor.Options{Drivers: drivers, Printers: entries, Reloads: f.reloads})
	})
	for _, p := range printers {
		p.waitForState(printer.StateIdle)
	}
	return f, printers
}

// startFakePrint uploads and starts the attempt attemptID on a fakeMachine.
func (p *testPrinter) startFakePrint(attemptID string) {
	p.farm.Helper()
	p.sendCommand("", p.signCommand(printer.CommandUpload, attemptID))
	p.sendCommand("", p.signCommand(printer.CommandStart, attemptID))
	p.waitUntil("the print begins", func(actual printer.Printer) bool { return actual.Print.ID == attemptID })
}

// newFakeEntry returns the configuration entry of the fake printer id at url. It uses Moonraker's settings, since a
// fake printer too has a URL and no serial.
func newFakeEntry(id, url string) config.Printer {
	return config.Printer{ID: id, Kind: "fake", Connection: &moonraker.Config{URL: url}}
}
