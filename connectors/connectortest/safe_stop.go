package connectortest

import "github.com/printherd/printherd/bus/printer"

// StopSafely sends a safe stop, and waits until both the machine and its reports show no print and no heating.
func (f *Fixture) StopSafely() Observation {
	f.T.Helper()
	f.RequireNoError(f.SendSimpleCommand(printer.CommandSafeStop))
	f.WaitUntil("the machine to stop", func() bool {
		machine := f.Machine.State()
		return !machine.IsActive() && machine.Nozzle.TargetC == 0 && machine.Bed.TargetC == 0
	})
	return f.WaitForReport(
		"no print and no heating",
		func(s Observation) bool { return !s.State.IsBusy() && !s.IsHeating() },
	)
}

func checkSafeStopWhilePrinting(f *Fixture) {
	f.BeginPrint("part-ph1", 50)
	f.StopSafely()
	f.WaitForOutcome(printer.PrintCancelled)
	f.StopSafely() // a safe stop is idempotent
}

func checkSafeStopWhilePaused(f *Fixture) {
	f.BeginPrint("part-ph1", 50)
	f.Machine.Pause()
	f.WaitForState(printer.StatePaused)
	f.StopSafely()
	f.WaitForOutcome(printer.PrintCancelled)
}

func checkSafeStopWhileIdle(f *Fixture) {
	f.Machine.SetNozzle(250)
	f.Machine.SetBed(90)
	f.WaitForReport("the targets", func(s Observation) bool { return s.NozzleTargetC == 250 && s.BedTargetC == 90 })
	actual := f.StopSafely()
	if actual.State != printer.StateIdle {
		f.T.Fatalf("state after a safe stop = %s, expected idle", actual.State)
	}
}
