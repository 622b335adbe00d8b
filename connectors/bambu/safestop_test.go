package bambu_test

import (
	"slices"
	"testing"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/bambu/sim"
	"github.com/printherd/printherd/connectors/connectortest"
	"github.com/printherd/printherd/connectors/simulator"
)

func TestStopCommandsSwitchEveryHeaterOff(t *testing.T) {
	for _, kind := range []printer.CommandKind{printer.CommandSafeStop, printer.CommandEmergencyStop} {
		t.Run(string(kind), func(t *testing.T) {
			f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{Model: "H2D"})
			f.BeginPrint("ours", 50)
			simPrinter.SetOtherHeaters(sim.OtherHeaters{LeftNozzleC: 180, ChamberC: 60, IsDrying: true})
			f.WaitForReport("the other heaters", func(s connectortest.Observation) bool { return s.OtherHeatersOn })
			f.RequireNoError(f.SendSimpleCommand(kind))
			f.WaitForReport(
				"a safe printer",
				func(s connectortest.Observation) bool { return !s.State.IsBusy() && !s.IsHeating() },
			)
			f.RequireNoError(f.SendSimpleCommand(kind))
			if actual := simPrinter.OtherHeaters(); actual != (sim.OtherHeaters{}) {
				t.Errorf("after %s: %+v", kind, actual)
			}
			if observation := f.Latest(); observation.Job.Outcome != printer.PrintCancelled ||
				observation.Identity != bambu.GetConfig(f.Entry).Serial {
				t.Errorf("after %s: job %+v, identity %q", kind, observation.Job, observation.Identity)
			}
		})
	}
}

func TestSafeStopOnIdlePrinterSendsNoStop(t *testing.T) {
	f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{Model: "H2D"})
	for _, settings := range []sim.OtherHeaters{{LeftNozzleC: 180}, {ChamberC: 60}, {IsDrying: true}} {
		f.Machine.SetBed(60)
		simPrinter.SetOtherHeaters(settings)
		f.WaitForReport("the other heater", func(s connectortest.Observation) bool { return s.OtherHeatersOn })
		f.RequireNoError(f.SendSimpleCommand(printer.CommandSafeStop))
		f.WaitForReport("no target", func(s connectortest.Observation) bool { return !s.IsHeating() })
	}
	if commands := f.Machine.Commands(); slices.Contains(commands, "cancel") {
		t.Fatalf("an idle printer received %q", commands)
	}
}

func TestSafeStopCancelsSlowStart(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.Machine.InjectFault(simulator.SlowStart)
	f.RequireNoError(f.Upload("ours", 5))
	f.RequireNoError(f.Start("ours"))
	f.RequireNoError(f.SendSimpleCommand(printer.CommandSafeStop))
	f.WaitUntil("the stop", func() bool { return slices.Contains(f.Machine.Commands(), "M140 S0") })
	f.Machine.ClearFault(simulator.SlowStart)
	if f.Machine.State().IsActive() {
		t.Fatal("the print began after the safe stop")
	}
}

func TestHazardsAreReportedOnIdlePrinter(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	for fault, expected := range map[simulator.Fault]printer.FaultKind{
		simulator.Smoke: printer.FaultSmoke, simulator.HeaterDamaged: printer.FaultDisconnectPower,
	} {
		f.Machine.InjectFault(fault)
		f.WaitForReport(
			string(fault),
			func(s connectortest.Observation) bool { return len(s.Faults) == 1 && s.Faults[0].Kind == expected },
		)
		f.Machine.ClearFault(fault)
	}
}
