package supervisor_test

import (
	"testing"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/connectorsapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
)

func (f *farm) countPanics() (count float64) {
	for _, family := range mustGet(f.supervisorConn.Load().Metrics.Gather()) {
		if family.GetName() == "printherd_connector_panics_total" {
			count += family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	return count
}

func TestConnectorPanicRestartsOnlyThatConnector(t *testing.T) {
	t.Parallel()
	triggers := map[string]func(*testPrinter){
		"Describe":  func(*testPrinter) {},
		"Serve":     func(*testPrinter) {},
		"goroutine": func(*testPrinter) {},
		"Upload": func(p *testPrinter) {
			p.sendCommand(errcode.OutcomeUnknown, p.signCommand(printer.CommandUpload, "attempt2"))
		},
		"Start": func(p *testPrinter) {
			p.sendCommand(errcode.OutcomeUnknown, p.signCommand(printer.CommandStart, "attempt1"))
		},
		"Remove": func(p *testPrinter) { p.sendCommand("", p.signCommand(printer.CommandDiscard, "attempt1")) },
		"Control": func(p *testPrinter) {
			p.sendCommand(errcode.OutcomeUnknown, p.signCommand(printer.CommandSafeStop, ""))
		},
		"Snapshot": func(p *testPrinter) {
			client := p.farm.base.Connect(bus.UserWatch)
			if _, err := connectorsapi.GetSnapshot.WithToken(p.entry.ID).
				Request(p.farm.Context(), client, wire.None{}); err == nil {
				p.farm.Error("expected an error from the snapshot")
			}
		},
	}
	for method, trigger := range triggers {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			faulty := newFakeMachine("")
			healthy := newFakeMachine("")
			if method == "Describe" {
				faulty.panicMethod = method
			}
			f, printers := startFakeFarm(t, faulty, healthy)
			p := printers[0]
			p.sendCommand("", p.signCommand(printer.CommandUpload, "attempt1"))
			if method != "Describe" {
				idleSince := p.getLatest().StateChangedAt
				faulty.updateAndSignal(func() { faulty.panicMethod = method })
				trigger(p)
				p.waitUntil("the printer has reconnected", func(actual printer.Printer) bool {
					return actual.State == printer.StateIdle && actual.StateChangedAt.After(idleSince)
				})
			}
			if faulty.connectorCount.Load() != 2 || healthy.connectorCount.Load() != 1 {
				t.Errorf(
					"connectors created: %d faulty, %d healthy",
					faulty.connectorCount.Load(),
					healthy.connectorCount.Load(),
				)
			}
			if actual := f.countPanics(); actual != 1 {
				t.Errorf("expected 1 counted panic, actual %v", actual)
			}
			if method == "Start" {
				p.sendCommand(errcode.OutcomeUnknown, p.signCommand(printer.CommandStart, "attempt1"))
				if actual := faulty.startCount.Load(); actual != 1 {
					t.Errorf("expected 1 start, actual %d", actual)
				}
			}
			printers[1].startFakePrint("attempt3")
		})
	}
}

func TestStartIsRefusedDuringHazardFault(t *testing.T) {
	t.Parallel()
	machine := newFakeMachine("")
	_, printers := startFakeFarm(t, machine)
	p := printers[0]
	p.sendCommand("", p.signCommand(printer.CommandUpload, "attempt1"))
	machine.updateAndSignal(
		func() { machine.report.Faults = []printer.Fault{{Kind: printer.FaultSmoke, Message: "Smoke"}} },
	)
	bustest.WaitUntil(t, "the fault is published", func() bool { return len(p.getLatest().Faults) == 1 })
	p.sendCommand(errcode.NotStarted, p.signCommand(printer.CommandStart, "attempt1"))
	if actual := machine.startCount.Load(); actual != 0 {
		t.Errorf("expected no start, actual %d", actual)
	}
}
