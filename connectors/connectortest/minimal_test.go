package connectortest

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
)

// minimalConfig is the config.Connection of a family with one setting.
type minimalConfig struct {
	Host string `yaml:"host"`
}

func (c *minimalConfig) Normalize() error                      { return nil }
func (c *minimalConfig) Resolve(string) error                  { return nil }
func (c *minimalConfig) Address() string                       { return c.Host }
func (c *minimalConfig) VerifiedSerial() string                { return "" }
func (c *minimalConfig) GetUniqueSetting() (key, value string) { return "host", c.Host }
func (c *minimalConfig) ListSecrets() []config.SecretSetting   { return nil }

// minimalPrinter polls a machine in memory. It has no file transfer, optional command or sensor.
type minimalPrinter struct {
	machine     *simulator.Machine
	isConnected atomic.Bool
}

func (p *minimalPrinter) Describe() printer.DeviceState {
	return printer.DeviceState{NoFileTransfer: true}
}

func (p *minimalPrinter) readState() (*connectors.Report, printer.TelemetrySample) {
	state := p.machine.State()
	report := &connectors.Report{DeviceState: p.Describe()}
	report.ConnectionState = printer.ConnectionOK
	report.NozzleMM = 0.4
	report.State = map[simulator.Phase]printer.State{
		simulator.Idle: printer.StateIdle, simulator.Heating: printer.StatePreparing,
		simulator.Printing: printer.StatePrinting, simulator.Paused: printer.StatePaused,
	}[state.Phase]
	if state.Job != nil {
		report.Job = connectors.Job{Name: state.Job.Name, Outcome: printer.PrintOutcome(state.Outcome)}
	}
	return report, printer.TelemetrySample{
		LayerNumber:   state.LayerNumber,
		NozzleC:       state.Nozzle.Celsius,
		NozzleTargetC: state.Nozzle.TargetC,
		BedTargetC:    state.Bed.TargetC,
	}
}

func (p *minimalPrinter) Serve(ctx context.Context, observer connectors.Observer) error {
	defer p.isConnected.Store(false)
	bootCount := p.machine.State().BootCount
	for {
		switch {
		case !p.machine.IsReachable() || p.machine.State().BootCount != bootCount:
			return connectors.NewConnectionError(printer.ConnectionUnreachable, "Check the network.")
		case p.machine.HasFault(simulator.LoginRefused):
			return connectors.NewConnectionError(printer.ConnectionLoginRefused, "Check the login.")
		case p.machine.HasFault(simulator.Unresponsive):
			return connectors.NewConnectionError(printer.ConnectionUnresponsive, "Restart the printer.")
		}
		p.isConnected.Store(true)
		observer(p.readState())
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (p *minimalPrinter) Control(_ context.Context, command printer.Command) error {
	report, sample := p.readState()
	if !p.isConnected.Load() {
		report.State = printer.StateOffline
	}
	if err := command.ValidateFor(report.DeviceState); err != nil {
		return err
	}
	if command.Kind == printer.CommandResume && sample.NozzleTargetC == 0 {
		return errcode.Errorf(errcode.Refused, "the nozzle is off")
	}
	p.machine.RecordCommand(string(command.Kind))
	switch command.Kind {
	case printer.CommandPause:
		p.machine.Pause()
	case printer.CommandResume:
		p.machine.Resume()
	default:
		p.machine.Cancel()
		p.machine.SetNozzle(0)
		p.machine.SetBed(0)
	}
	return nil
}

func newMinimalFixture(t testing.TB) *Fixture {
	machine := simulator.New(simulator.Options{})
	f := &Fixture{
		T: t, Machine: machine, ShortenTimeouts: func(connectors.Printer) {},
		Entry: config.Printer{ID: "bay-1", Kind: "minimal", Connection: &minimalConfig{Host: "printer.invalid"}},
	}
	f.CreateConnector(connectors.Driver{
		Kind:         "minimal",
		ConfigSchema: []config.Setting{{Key: "host"}},
		DecodeConfig: config.DecodeStrict[minimalConfig],
		Capabilities: printer.Capabilities{NoFileTransfer: true},
		New: func(config.Printer, connectors.Dependencies) (connectors.Printer, error) {
			return &minimalPrinter{machine: machine}, nil
		},
	})
	return f
}

func TestMinimalFamilyPassesContract(t *testing.T) { Run(t, newMinimalFixture) }

func TestMinimalFamilySkipsOnlyOptionalCases(t *testing.T) {
	expected := []string{
		"prints a file layer by layer",
		"rejects a start while busy",
		"never retries a start",
		"rejects a corrupted upload",
		"aborts a stalled upload",
		"accepts a complete file despite an error response",
		"enforces the temperature limits",
		"sends only allowed G-code",
		"sets the speed",
		"skips an object",
		"loads and unloads filament",
		"performs an emergency stop",
		"reports a runout",
		"reports a jam",
	}
	var actual []string
	for _, test := range listCases() {
		if test.findMissingCapability(newMinimalFixture(t).driver.Capabilities) != "" {
			actual = append(actual, test.name)
		}
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("skipped %q, expected %q", actual, expected)
	}
}
