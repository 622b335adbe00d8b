package moonraker_test

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors/connectortest"
	"github.com/printherd/printherd/connectors/moonraker/sim"
	"github.com/printherd/printherd/connectors/simulator"
)

func countCommands(f *connectortest.Fixture, command string) int {
	return len(slices.DeleteFunc(f.Machine.Commands(), func(actual string) bool { return actual != command }))
}

func countGCodeRequests(simPrinter *sim.Printer) int {
	return simPrinter.CountCalls("printer.gcode.script") + simPrinter.CountCalls("printer.print.pause") +
		simPrinter.CountCalls("printer.print.resume") + simPrinter.CountCalls("printer.print.cancel")
}

// sendAsync sends a command of kind through f, and returns a channel for its error once requestCount more G-code
// requests have reached simPrinter.
func sendAsync(
	f *connectortest.Fixture,
	simPrinter *sim.Printer,
	kind printer.CommandKind,
	requestCount int,
) <-chan error {
	f.T.Helper()
	expected := countGCodeRequests(simPrinter) + requestCount
	result := make(chan error, 1)
	go func() { result <- f.SendSimpleCommand(kind) }()
	f.WaitUntil("the requests to arrive", func() bool { return countGCodeRequests(simPrinter) >= expected })
	return result
}

// startInHeatWait starts a print on f that holds the G-code lock until HeatWait is cleared.
func startInHeatWait(f *connectortest.Fixture) {
	f.T.Helper()
	f.RequireNoError(f.Upload("part", 5))
	f.Machine.InjectFault(simulator.HeatWait)
	f.RequireNoError(f.Start("part"))
	f.WaitForState(printer.StatePreparing)
}

func TestSafeStopOnIdlePrinterRunsNoCancelMacro(t *testing.T) {
	f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	simPrinter.SetChamber(60)
	f.WaitForReport("the chamber heater", func(s connectortest.Observation) bool { return s.OtherHeatersOn })
	f.StopSafely()
	actual := f.Machine.Commands()
	if !slices.Equal(actual, []string{"TURN_OFF_HEATERS"}) {
		t.Fatalf("commands = %q", actual)
	}
}

func TestSafeStopEndsPrintThatCancelCannot(t *testing.T) {
	for _, fault := range []simulator.Fault{simulator.CancelMacroError, simulator.FalsePause} {
		t.Run(string(fault), func(t *testing.T) {
			f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
			f.BeginPrint("part", 50)
			f.Machine.InjectFault(fault)
			f.StopSafely()
			firstCommand := f.Machine.Commands()[2]
			if firstCommand != "TURN_OFF_HEATERS" {
				t.Fatalf("first command = %q, expected TURN_OFF_HEATERS", firstCommand)
			}
		})
	}
}

func TestSafeStopInShutdownSucceedsAndShowsNoTargets(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.BeginPrint("part", 50)
	f.Machine.InjectFault(simulator.KlippyShutdown)
	f.StopSafely()
	f.WaitForState(printer.StateError)
	f.StopSafely()
}

func TestRepeatIsSentWhenFirstCommandWasLost(t *testing.T) {
	for kind, requestCount := range map[printer.CommandKind]int{
		printer.CommandPause:    1,
		printer.CommandCancel:   1,
		printer.CommandSafeStop: 3,
	} {
		t.Run(string(kind), func(t *testing.T) {
			f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
			f.BeginPrint("part", 50)
			f.Machine.InjectFault(simulator.DroppedCommands)
			lostResult := sendAsync(f, simPrinter, kind, requestCount)
			f.Machine.ClearFault(simulator.DroppedCommands)
			f.RequireNoError(f.SendSimpleCommand(kind))
			f.RequireErrorCode(errcode.OutcomeUnknown, <-lostResult)
			if f.Machine.State().Phase == simulator.Printing {
				t.Fatal("the print is still running")
			}
		})
	}
}

func TestRepeatBehindGCodeLockRunsMacroOnce(t *testing.T) {
	for _, test := range []struct {
		kind         printer.CommandKind
		macro        string
		requestCount int
	}{
		{printer.CommandPause, "pause", 1},
		{printer.CommandCancel, "cancel", 1},
		{printer.CommandSafeStop, "cancel", 3},
	} {
		for scenario, isRestarted := range map[string]bool{"same connection": false, "after a restart": true} {
			t.Run(string(test.kind)+" "+scenario, func(t *testing.T) {
				f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
				startInHeatWait(f)
				firstResult := sendAsync(f, simPrinter, test.kind, test.requestCount)
				if isRestarted {
					f.Disconnect()
					f.RequireErrorCode(errcode.OutcomeUnknown, <-firstResult)
					f.CreateConnector(newFastDriver())
					f.Connect()
				}
				secondResult := sendAsync(f, simPrinter, test.kind, 1)
				thirdResult := sendAsync(f, simPrinter, test.kind, 1)
				f.Machine.ClearFault(simulator.HeatWait)
				f.RequireNoError(<-secondResult)
				f.RequireNoError(<-thirdResult)
				actual := countCommands(f, test.macro)
				if actual != 1 {
					t.Fatalf("%s ran %d times, expected 1", test.macro, actual)
				}
			})
		}
	}
}

func TestSafeStopDoesNotResetPrintThatStartedAfterIt(t *testing.T) {
	f, _ := connectMidPrint(t)
	var hasStarted atomic.Bool
	f.Machine.OnChange(func() {
		if countCommands(f, "TURN_OFF_HEATERS") == 2 && hasStarted.CompareAndSwap(false, true) {
			f.Machine.BeginMidPrint(simulator.NewSampleJob("next.gcode", 50), 1)
		}
	})
	f.RequireNoError(f.SendSimpleCommand(printer.CommandSafeStop))
	if !f.Machine.State().IsActive() {
		t.Fatalf("the next print was ended by %q", f.Machine.Commands())
	}
}
