package moonraker_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/connectortest"
	"github.com/printherd/printherd/connectors/moonraker/sim"
	"github.com/printherd/printherd/connectors/simulator"
)

const (
	daySeconds     = 24 * 60 * 60
	sampleNozzleC  = 220
	standbyNozzleC = 180
)

// connectMidPrint marks t as parallel, and connects to a printer that has faults active and is printing in real time.
// It returns the fixture and the simulator.
func connectMidPrint(t *testing.T, faults ...simulator.Fault) (*connectortest.Fixture, *sim.Printer) {
	t.Parallel()
	f, simPrinter := newFixture(t, sim.Options{})
	for _, fault := range faults {
		f.Machine.InjectFault(fault)
	}
	f.Connect()
	f.Machine.BeginMidPrint(simulator.NewSampleJob("external.gcode", 20_000), 3)
	f.WaitForState(printer.StatePrinting)
	return f, simPrinter
}

func requirePrintingAtTarget(f *connectortest.Fixture) {
	f.T.Helper()
	f.WaitUntil("the pause to end", func() bool { return f.Machine.State().Phase != simulator.Paused })
	state := f.Machine.State()
	if state.Phase != simulator.Printing || state.Nozzle.TargetC != sampleNozzleC ||
		state.Nozzle.Celsius < sampleNozzleC-5 {
		f.T.Fatalf("expected a running print at %d °C: %+v", sampleNozzleC, state)
	}
}

func waitForReheat(f *connectortest.Fixture) {
	f.T.Helper()
	f.WaitUntil("the nozzle to reheat", func() bool { return f.Machine.State().Nozzle.Celsius > sampleNozzleC-1 })
}

func waitForIdleTimeout(f *connectortest.Fixture, expectedS float64) {
	f.T.Helper()
	f.WaitForReport("the idle timeout", func(s connectortest.Observation) bool {
		return s.PauseTimeoutS == expectedS && f.Machine.State().IdleTimeoutS == expectedS
	})
}

func TestPrintResumesAfterEightHourPause(t *testing.T) {
	for name, test := range map[string]struct {
		faults        []simulator.Fault
		pausedNozzleC float64
	}{
		"Mainsail":  {nil, 0},
		"K1":        {[]simulator.Fault{simulator.K1Macros}, 140},
		"no macros": {[]simulator.Fault{simulator.NoMacros}, standbyNozzleC},
	} {
		for origin, resume := range map[string]func(*connectortest.Fixture){
			"farm":    func(f *connectortest.Fixture) { f.RequireNoError(f.SendSimpleCommand(printer.CommandResume)) },
			"printer": func(f *connectortest.Fixture) { f.Machine.Resume() },
		} {
			t.Run(name+", resumed by the "+origin, func(t *testing.T) {
				f, _ := connectMidPrint(t, test.faults...)
				originalS := f.Latest().PauseTimeoutS
				f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
				f.Machine.InjectFault(simulator.LongPause)
				state := f.Machine.State()
				if !state.IsHomed || state.Bed.TargetC != 60 || state.Nozzle.TargetC != test.pausedNozzleC {
					t.Fatalf("after 8 hours: %+v", state)
				}
				waitForIdleTimeout(f, max(originalS, daySeconds))
				f.Machine.SetSpeed(1000)
				resume(f)
				if test.pausedNozzleC == standbyNozzleC && origin == "printer" {
					waitForReheat(f)
				}
				requirePrintingAtTarget(f)
				waitForIdleTimeout(f, originalS)
			})
		}
	}
}

func TestIdleTimeoutIsRestoredWhenPauseEnds(t *testing.T) {
	for name, endPause := range map[string]func(*connectortest.Fixture){
		"cancel":                func(f *connectortest.Fixture) { f.RequireNoError(f.SendSimpleCommand(printer.CommandCancel)) },
		"safe stop":             func(f *connectortest.Fixture) { f.StopSafely() },
		"cancel at the printer": func(f *connectortest.Fixture) { f.Machine.Cancel() },
		"resume during a restart": func(f *connectortest.Fixture) {
			f.Disconnect()
			f.Machine.Resume()
			f.CreateConnector(newFastDriver())
			f.Connect()
		},
		"resume after a restart": func(f *connectortest.Fixture) {
			f.Disconnect()
			f.CreateConnector(newFastDriver())
			f.Connect()
			waitForIdleTimeout(f, daySeconds)
			f.RequireNoError(f.SendSimpleCommand(printer.CommandResume))
		},
	} {
		for fork, faults := range map[string][]simulator.Fault{"stock": nil, "no live timeout": {simulator.K1Macros}} {
			t.Run(name+", "+fork, func(t *testing.T) {
				f, simPrinter := connectMidPrint(t, faults...)
				f.Machine.SetIdleTimeout(900)
				simPrinter.Respond("// idle_timeout: Timeout set to 900.00 s")
				waitForIdleTimeout(f, 900)
				f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
				waitForIdleTimeout(f, daySeconds)
				endPause(f)
				waitForIdleTimeout(f, 900)
			})
		}
	}
}

func TestStandbyEndsAfterResumeDuringRestart(t *testing.T) {
	f, _ := connectMidPrint(t, simulator.NoMacros)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
	f.Machine.InjectFault(simulator.LongPause)
	f.Disconnect()
	f.Machine.Resume()
	f.Machine.SetSpeed(100)
	f.CreateConnector(newFastDriver())
	f.Connect()
	waitForReheat(f)
	requirePrintingAtTarget(f)
}

func TestStandbyNeverReheatsStoppedPrinter(t *testing.T) {
	f, _ := connectMidPrint(t, simulator.NoMacros)
	originalS := f.Latest().PauseTimeoutS
	f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
	f.StopSafely()
	waitForIdleTimeout(f, originalS) // the poller restores the idle timeout after the nozzle target
	if actual := f.Machine.State().Nozzle.TargetC; actual != 0 {
		t.Fatalf("the nozzle's target is %g, expected 0", actual)
	}
}

func TestPauseAtPrinterCausesNoGCode(t *testing.T) {
	f, simPrinter := connectMidPrint(t)
	f.Machine.SetIdleTimeout(daySeconds)
	f.Machine.Pause()
	f.WaitForReport("the pause", func(s connectortest.Observation) bool {
		return s.State == printer.StatePaused && s.PauseTimeoutS == daySeconds
	})
	f.Machine.Cancel()
	f.WaitForOutcome(printer.PrintCancelled)
	f.Connect()
	scripts := simPrinter.ListScripts()
	if len(scripts) > 0 {
		t.Fatalf("scripts without a command: %q", scripts)
	}
}

func TestResumeAfterK1PauseAtPrinterReheats(t *testing.T) {
	f, _ := connectMidPrint(t, simulator.K1Macros)
	f.Machine.Pause()
	f.Machine.InjectFault(simulator.LongPause)
	f.WaitForState(printer.StatePaused)
	f.Machine.SetSpeed(1000)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandResume))
	requirePrintingAtTarget(f)
}

func TestRepeatedResumeDuringReheatRunsMacroOnce(t *testing.T) {
	f, simPrinter := connectMidPrint(t)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
	f.Machine.InjectFault(simulator.LongPause)
	firstResult := sendAsync(f, simPrinter, printer.CommandResume, 2)
	secondResult := sendAsync(f, simPrinter, printer.CommandResume, 1)
	f.Machine.SetSpeed(1000)
	f.RequireNoError(errors.Join(<-firstResult, <-secondResult))
	actual := countCommands(f, "resume")
	if actual != 1 {
		t.Fatalf("RESUME ran %d times, expected 1", actual)
	}
}

func TestAbortedResumeIsRefusedWithMacroMessage(t *testing.T) {
	f, _ := connectMidPrint(t, simulator.ResumeAbort)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
	err := f.SendSimpleCommand(printer.CommandResume)
	f.RequireErrorCode(errcode.Refused, err)
	state := f.Machine.State()
	if !strings.Contains(err.Error(), `"runout" detects no filament`) || state.Nozzle.TargetC != 0 ||
		!state.ReheatsOnResume {
		t.Fatalf("error = %v, machine = %+v", err, state)
	}
	f.Machine.Cancel()
	f.WaitForOutcome(printer.PrintCancelled)
}

func TestPauseDuringTimelapseFrameWaitsForItsEnd(t *testing.T) {
	f, _ := connectMidPrint(t)
	f.Machine.InjectFault(simulator.TimelapseFrame)
	f.Machine.SetSpeedPercent(90)
	f.WaitForReport(
		"an update from inside the frame",
		func(s connectortest.Observation) bool { return s.SpeedPercent == 90 },
	)
	result := make(chan error, 1)
	go func() { result <- f.SendSimpleCommand(printer.CommandPause) }()
	f.Machine.SetSpeedPercent(80)
	f.WaitForReport("another update", func(s connectortest.Observation) bool { return s.SpeedPercent == 80 })
	if slices.ContainsFunc(
		f.History(),
		func(s connectortest.Observation) bool { return s.State == printer.StatePaused || s.Stage != "" },
	) {
		t.Fatal("the frame was reported")
	}
	f.Machine.ClearFault(simulator.TimelapseFrame)
	f.RequireNoError(<-result)
	state := f.Machine.State()
	if state.Phase != simulator.Paused || state.Cause != "" || countCommands(f, "pause") != 1 {
		t.Fatalf("after %q: %+v", f.Machine.Commands(), state)
	}
}

func TestPausePrecededByTimelapseFrameIsRetried(t *testing.T) {
	for name, faults := range map[string][]simulator.Fault{"Mainsail": nil, "K1": {simulator.K1Macros}} {
		t.Run(name, func(t *testing.T) {
			f, _ := connectMidPrint(t, append(faults, simulator.FrameBeforePause)...)
			f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
			state := f.Machine.State()
			if state.Phase != simulator.Paused || state.Cause != "" || state.SavedNozzleC != sampleNozzleC {
				t.Fatalf("after %q: %+v", f.Machine.Commands(), state)
			}
		})
	}
}

func TestPauseQueuedBehindAnotherPauseReportsAlreadyPaused(t *testing.T) {
	t.Parallel()
	f, simPrinter := newFixture(t, sim.Options{})
	f.Machine.InjectFault(simulator.K1Macros)
	f.Connect()
	startInHeatWait(f)
	result := sendAsync(f, simPrinter, printer.CommandPause, 1)
	f.Machine.Pause()
	if err := <-result; !errors.Is(err, connectors.ErrAlreadyPaused) {
		t.Fatalf("error = %v, expected ErrAlreadyPaused", err)
	}
	actual := f.Machine.State().SavedNozzleC
	if actual != 215 {
		t.Fatalf("RESUME would reheat to %v °C, expected 215", actual)
	}
}

func TestM25InWarmUpCanBeResumedAndCancelled(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.RequireNoError(f.Upload("part", 5))
	f.RequireNoError(f.Start("part"))
	for _, kind := range []printer.CommandKind{printer.CommandResume, printer.CommandCancel} {
		f.WaitForReport(
			"the warm-up",
			func(s connectortest.Observation) bool { return s.State == printer.StatePreparing && !s.PausedInWarmUp },
		)
		f.Machine.InjectFault(simulator.M25Pause)
		f.WaitForReport(
			"the pause",
			func(s connectortest.Observation) bool { return s.State == printer.StatePaused && s.PausedInWarmUp },
		)
		f.RequireNoError(f.SendSimpleCommand(kind))
	}
	f.WaitForState(printer.StateIdle)
}

func TestPauseStopsHyperlapseThatWouldResumeIt(t *testing.T) {
	f, _ := connectMidPrint(t, simulator.Hyperlapse)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
	actual := f.Machine.Commands()
	if !slices.Equal(actual, []string{"HYPERLAPSE ACTION=STOP", "pause"}) {
		t.Fatalf("commands = %q", actual)
	}
}

func TestResumeDoesNotRestoreTargetThatSecondPauseOverwrote(t *testing.T) {
	f, _ := connectMidPrint(t)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
	f.Machine.RunPauseMacro()
	f.RequireErrorCode(errcode.Refused, f.SendSimpleCommand(printer.CommandResume))
	f.Machine.SetNozzle(sampleNozzleC)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandResume))
	requirePrintingAtTarget(f)
}

func TestLostPauseIsRepeatedWhileFramesAreParked(t *testing.T) {
	f, simPrinter := connectMidPrint(t, simulator.TimelapseParking, simulator.DroppedCommands)
	lostResult := sendAsync(f, simPrinter, printer.CommandPause, 1)
	f.Machine.ClearFault(simulator.DroppedCommands)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
	f.RequireErrorCode(errcode.OutcomeUnknown, <-lostResult)
	f.WaitForState(printer.StatePaused)
}

func TestPauseMacroNeverRunsInsideParkedFrame(t *testing.T) {
	f, simPrinter := connectMidPrint(t, simulator.K1Macros, simulator.TimelapseParking, simulator.FrameBeforePause)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
	state := f.Machine.State()
	if state.Phase != simulator.Paused || state.Cause != "" || countCommands(f, "pause") != 1 {
		t.Fatalf("after %q: %+v", f.Machine.Commands(), state)
	}
	f.WaitUntil("frames to be enabled again", func() bool {
		scripts := simPrinter.ListScripts()
		return strings.HasSuffix(scripts[len(scripts)-1], "VARIABLE=enable VALUE=True")
	})
}
