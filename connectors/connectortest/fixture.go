// Package connectortest is the contract test suite that every printer family must pass. It runs a real connector
// against its simulator, and asserts on the simulated machine's command log and state.
package connectortest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
)

// WaitTimeout is the maximum wait for an expected event. It allows for a heavily loaded machine.
const WaitTimeout = 45 * time.Second

// Fixture holds a connector under test and the history of its reports.
type Fixture struct {
	T       testing.TB
	Printer connectors.Printer
	Entry   config.Printer
	// Machine and Network belong to the simulator. They are nil in a fixture without a simulator.
	Machine *simulator.Machine
	Network *simulator.Network
	// PackageGCode converts G-code to the family's print file format.
	PackageGCode func(gcode []byte) []byte
	// ShortenTimeouts reduces the connector's timeouts to a few seconds.
	ShortenTimeouts func(connectors.Printer)

	driver connectors.Driver

	mu          sync.Mutex
	latest      Observation
	history     []Observation
	savedState  map[string]string
	stopServing func() error
	serveDone   chan struct{}
}

// Observation is the connector's complete reported state at one instant.
type Observation struct {
	connectors.Report
	printer.TelemetrySample
}

// CreateConnector creates the fixture's connector with driver. A second call simulates a restart of the farm: only the
// saved state persists.
func (f *Fixture) CreateConnector(driver connectors.Driver) {
	f.T.Helper()
	if f.savedState == nil {
		f.savedState = map[string]string{}
	}
	f.driver = driver
	var err error
	f.Printer, err = driver.New(f.Entry, connectors.Dependencies{
		Log:       slog.New(slog.DiscardHandler),
		LoadState: f.LoadState,
		SaveState: func(_ context.Context, key, value string) error {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.savedState[key] = value
			return nil
		},
	})
	if err != nil {
		f.T.Fatal(err)
	}
}

// LoadState returns the value that the connector saved under key.
func (f *Fixture) LoadState(key string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.savedState[key]
}

// ConnectAsync closes any previous connection and opens a new one, without waiting for a report.
func (f *Fixture) ConnectAsync() {
	f.Disconnect()
	ctx, cancel := context.WithCancel(f.T.Context())
	serveDone := make(chan struct{})
	var err error
	f.mu.Lock()
	f.latest = Observation{}
	f.mu.Unlock()
	go func() {
		defer close(serveDone)
		err = f.Printer.Serve(ctx, f.recordObservation)
	}()
	f.serveDone, f.stopServing = serveDone, func() error {
		cancel()
		<-serveDone
		return err
	}
	f.T.Cleanup(func() {
		cancel()
		<-serveDone
	})
}

// Connect opens a connection, and returns its first report.
func (f *Fixture) Connect() Observation {
	f.T.Helper()
	f.Disconnect()
	firstIndex := len(f.History())
	f.ConnectAsync()
	f.WaitForReport("a first report", func(s Observation) bool { return s.State != "" })
	return f.History()[firstIndex]
}

// NewConnectedFixture marks t as parallel, calls newFixture with options, connects the fixture to its simulator, and
// returns both.
func NewConnectedFixture[Options, Simulator any](
	t *testing.T,
	newFixture func(testing.TB, Options) (*Fixture, Simulator),
	options Options,
) (*Fixture, Simulator) {
	t.Parallel()
	f, sim := newFixture(t, options)
	f.Connect()
	return f, sim
}

// ReconnectWithShortTimeouts reconnects with shortened timeouts, for a test that waits for a timeout to elapse. Other
// tests keep the default timeouts, which a heavily loaded test host does not exceed.
func (f *Fixture) ReconnectWithShortTimeouts() {
	f.T.Helper()
	f.Disconnect()
	f.ShortenTimeouts(f.Printer)
	f.Connect()
}

// Disconnect closes the connection, if there is one.
func (f *Fixture) Disconnect() {
	if f.stopServing != nil {
		_ = f.stopServing() // the ignored error only reports the context's cancellation
	}
}

// WaitForFailure waits for Serve to fail without being cancelled, and returns its error.
func (f *Fixture) WaitForFailure() connectors.ConnectionError {
	f.T.Helper()
	select {
	case <-f.serveDone:
	case <-time.After(WaitTimeout):
		f.T.Fatal("timed out waiting for the connection to fail")
	}
	connectionErr, isClassified := errors.AsType[*connectors.ConnectionError](f.stopServing())
	if !isClassified {
		f.T.Fatalf("the connection failed with %v, expected a ConnectionError", f.stopServing())
	}
	return *connectionErr
}

func (f *Fixture) recordObservation(report *connectors.Report, sample printer.TelemetrySample) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if report != nil {
		f.latest.Report = *report
	}
	f.latest.TelemetrySample = sample
	f.history = append(f.history, f.latest)
}

// Latest returns the latest report of the current connection.
func (f *Fixture) Latest() Observation {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.latest
}

// History returns every report of all connections.
func (f *Fixture) History() []Observation {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.history[:len(f.history):len(f.history)]
}

// WaitUntil polls condition until it is true. After WaitTimeout, it fails the test with description.
func (f *Fixture) WaitUntil(description string, condition func() bool) {
	f.T.Helper()
	for deadline := time.Now().Add(WaitTimeout); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			f.T.Fatalf("timed out waiting for %s; the last report was %+v", description, f.Latest())
		}
	}
}

// WaitForReport waits until the latest report satisfies predicate, and returns it. A timeout fails the test with
// description.
func (f *Fixture) WaitForReport(description string, predicate func(Observation) bool) (latest Observation) {
	f.T.Helper()
	f.WaitUntil(description, func() bool {
		latest = f.Latest()
		return predicate(latest)
	})
	return latest
}

// WaitForState waits until the latest report has state, and returns it.
func (f *Fixture) WaitForState(state printer.State) Observation {
	f.T.Helper()
	return f.WaitForReport(string(state), func(s Observation) bool { return s.State == state })
}

// WaitForOutcome waits for the print to end, and returns that report. It fails the test unless the outcome is expected.
func (f *Fixture) WaitForOutcome(expected printer.PrintOutcome) Observation {
	f.T.Helper()
	latest := f.WaitForReport("an outcome", func(s Observation) bool { return s.Job.Outcome != "" })
	if latest.Job.Outcome != expected {
		f.T.Fatalf("the print ended as %+v, expected %s", latest.Job, expected)
	}
	return latest
}

// GenerateGCode returns a print of layerCount layers, 30 seconds each, that reports no layer numbers to the firmware.
func GenerateGCode(layerCount int) []byte {
	gcode := fmt.Appendf(nil, "; estimated printing time (normal mode) = %ds\n", 30*layerCount)
	gcode = append(
		gcode,
		"EXCLUDE_OBJECT_DEFINE NAME=left\nEXCLUDE_OBJECT_DEFINE NAME=right\nM190 S60\nM109 S215\nG28\nG90\nM83\n"...)
	for layer := 1; layer <= layerCount; layer++ {
		gcode = fmt.Appendf(gcode, ";LAYER_CHANGE\n;Z:%.1f\nG1 Z%.1[1]f F600\n", 0.2*float64(layer))
		for i := range 20 {
			gcode = fmt.Appendf(gcode, "G1 X%d Y%d E0.5 F1800\n", 100+i%2*20, 100+i)
		}
	}
	return append(gcode, "M104 S0\nM140 S0\n"...)
}

// NewFile returns a connectors.File called name for data, as the supervisor builds it.
func NewFile(name string, data []byte) connectors.File {
	return connectors.File{
		Name:      name,
		SHA256:    fmt.Sprintf("%x", sha256.Sum256(data)),
		SizeBytes: int64(len(data)),
		Content:   bytes.NewReader(data),
	}
}

// FileTransfer returns the connector's file transfer. It panics if there is none.
func (f *Fixture) FileTransfer() connectors.FileTransfer { return f.Printer.(connectors.FileTransfer) }

// Upload uploads a print of layerCount layers under name.
func (f *Fixture) Upload(name string, layerCount int) error {
	return f.FileTransfer().Upload(f.T.Context(), NewFile(name, f.PackageGCode(GenerateGCode(layerCount))))
}

// Start starts the uploaded file called name, with the filament assignments in slots.
func (f *Fixture) Start(name string, slots ...printer.SlotAssignment) error {
	return f.FileTransfer().Start(f.T.Context(), name, printer.Command{
		PrinterID:   f.Entry.ID,
		Kind:        printer.CommandStart,
		PlateNumber: 1,
		Slots:       slots,
	})
}

// BeginPrint uploads and starts a print called name with layerCount layers, and waits until it is on its first layer.
// The machine then runs in real time. Without file transfer, the print is started at the machine.
func (f *Fixture) BeginPrint(name string, layerCount int) {
	f.T.Helper()
	job := simulator.NewSampleJob(name, layerCount)
	if !f.driver.Capabilities.NoFileTransfer {
		f.RequireNoError(f.Upload(name, layerCount))
		f.RequireNoError(f.Start(name))
		f.WaitUntil("the start to arrive", func() bool { return f.Machine.State().IsActive() })
		job = f.Machine.State().Job
	}
	f.Machine.BeginMidPrint(job, 1)
	f.WaitForReport(
		"the first layer",
		func(s Observation) bool { return s.State == printer.StatePrinting && s.LayerNumber == 1 },
	)
}

// SendSimpleCommand sends a command of a kind that has no parameters.
func (f *Fixture) SendSimpleCommand(kind printer.CommandKind) error {
	return f.SendCommand(printer.Command{Kind: kind})
}

// SendCommand sends the control command c to the fixture's printer.
func (f *Fixture) SendCommand(c printer.Command) error {
	c.PrinterID = f.Entry.ID
	return f.Printer.Control(f.T.Context(), c)
}

// RequireNoError fails the test if err is not nil.
func (f *Fixture) RequireNoError(err error) {
	f.T.Helper()
	if err != nil {
		f.T.Fatal(err)
	}
}

// RequireErrorCode fails the test unless err has expectedCode.
func (f *Fixture) RequireErrorCode(expectedCode errcode.Code, err error) {
	f.T.Helper()
	if errcode.CodeOf(err) != expectedCode {
		f.T.Fatalf("error code: actual %q (%v), expected %s", errcode.CodeOf(err), err, expectedCode)
	}
}

// RequireStartCount fails the test unless the machine has received exactly expectedCount start commands.
func (f *Fixture) RequireStartCount(expectedCount int) {
	f.T.Helper()
	if starts := f.Machine.Starts(); len(starts) != expectedCount {
		f.T.Fatalf("the machine received %d starts, expected %d: %+v", len(starts), expectedCount, starts)
	}
}

// SavePEM writes der, a certificate or a key, to a temporary PEM file as a block of blockType, and returns the file's
// path.
func SavePEM(t testing.TB, blockType string, der []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.pem")
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der}), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
