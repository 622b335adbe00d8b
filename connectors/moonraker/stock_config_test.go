package moonraker_test

import (
	"bytes"
	"image/jpeg"
	"slices"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/connectortest"
	"github.com/printherd/printherd/connectors/moonraker/sim"
	"github.com/printherd/printherd/connectors/simulator"
)

func requireMoveError(t *testing.T, job connectors.Job) {
	t.Helper()
	if job.Outcome != printer.PrintFailed || !strings.HasPrefix(job.Message, "Move out of range") {
		t.Fatalf("job = %+v, expected a failure with Klipper's error", job)
	}
}

func TestGCodeErrorUnderCancelMacroFailsPrint(t *testing.T) {
	f, _ := connectMidPrint(t)
	f.Machine.InjectFault(simulator.GCodeError)
	requireMoveError(t, f.WaitForOutcome(printer.PrintFailed).Job)
	requireMoveError(t, f.Connect().Job)
}

func TestGCodeErrorMissedDuringOutageFailsPrint(t *testing.T) {
	for name, isReset := range map[string]bool{"cancelled": false, "standby after a restart": true} {
		t.Run(name, func(t *testing.T) {
			f, _ := connectMidPrint(t)
			f.Disconnect()
			f.Machine.InjectFault(simulator.GCodeError)
			if isReset {
				f.Machine.Reset()
			}
			requireMoveError(t, f.Connect().Job)
		})
	}
}

func TestCancelAfterUnrelatedErrorStaysCancelledAcrossReconnect(t *testing.T) {
	f, simPrinter := connectMidPrint(t)
	simPrinter.Respond("!! Unknown fan")
	position := f.Latest().FilePosition
	for range 5 {
		f.Machine.SetSpeed(1) // makes the simulator send an update
		position = f.WaitForReport(
			"progress",
			func(s connectortest.Observation) bool { return s.FilePosition > position },
		).FilePosition
	}
	f.Machine.Cancel()
	f.WaitForOutcome(printer.PrintCancelled)
	f.WaitUntil("the cause to be saved", func() bool { return f.LoadState("cancel_cause") != "" })
	job := f.Connect().Job
	if job.Outcome != printer.PrintCancelled {
		t.Fatalf("job after a reconnect = %+v", job)
	}
}

func TestFarmCancelAfterErrorStaysCancelled(t *testing.T) {
	f, simPrinter := connectMidPrint(t, simulator.Stall)
	simPrinter.Respond("!! Unknown fan")
	f.RequireNoError(f.SendSimpleCommand(printer.CommandCancel))
	f.WaitForOutcome(printer.PrintCancelled)
}

func TestStartResetsSpeedAndFlow(t *testing.T) {
	f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.Machine.SetSpeedPercent(150)
	f.BeginPrint("part", 5)
	hasFlowReset := slices.ContainsFunc(simPrinter.ListScripts(), func(script string) bool {
		return strings.Contains(script, "M221 S100")
	})
	speedPercent := f.Machine.State().SpeedPercent
	if speedPercent != 100 || !hasFlowReset {
		t.Fatalf("speed = %d%% after %q", speedPercent, simPrinter.ListScripts())
	}
}

func TestPauseLimitIsLiveIdleTimeout(t *testing.T) {
	for name, faults := range map[string][]simulator.Fault{"stock": nil, "no live timeout": {simulator.K1Macros}} {
		t.Run(name, func(t *testing.T) {
			f, simPrinter := connectMidPrint(t, faults...)
			f.Disconnect()
			f.Machine.SetIdleTimeout(7200)
			simPrinter.Respond("// idle_timeout: Timeout set to 7200.00 s")
			actual := f.Connect().PauseTimeoutS
			if actual != 7200 {
				t.Fatalf("PauseTimeoutS = %v, expected 7200", actual)
			}
		})
	}
}

func TestHeaterShutdownIsHazard(t *testing.T) {
	for fault, expected := range map[simulator.Fault]printer.FaultKind{
		simulator.SensorOpen: printer.FaultHeaterSensor, simulator.MaxTemp: printer.FaultOverheat,
	} {
		t.Run(string(fault), func(t *testing.T) {
			f, _ := connectMidPrint(t)
			f.Machine.InjectFault(fault)
			f.WaitForReport("both faults", func(s connectortest.Observation) bool {
				return len(s.Faults) == 2 && s.Faults[0].Kind == printer.FaultShutdown && s.Faults[1].Kind == expected
			})
			f.RequireNoError(f.SendSimpleCommand(printer.CommandRestart))
			actual := f.WaitForState(printer.StateIdle)
			if len(actual.Faults) > 0 {
				t.Fatalf("faults after a restart = %+v", actual.Faults)
			}
		})
	}
}

func TestIdentityDistinguishesHostsAndInstances(t *testing.T) {
	t.Parallel()
	fetchIdentity := func(hostSerial, instanceID string) string {
		f, _ := newFixture(t, sim.Options{HostSerial: hostSerial, InstanceID: instanceID})
		return f.Connect().Identity
	}
	original := fetchIdentity("host1", "instance1")
	if original == "" || original != fetchIdentity("host1", "instance1") {
		t.Errorf("identity %q is not stable", original)
	}
	if original == fetchIdentity("host2", "instance1") || original == fetchIdentity("host1", "instance2") {
		t.Error("a cloned card or a second instance has the same identity")
	}
	actual := fetchIdentity("0000", "instance1")
	if actual != "" {
		t.Errorf("identity without a serial number = %q, expected none", actual)
	}
}

func TestSnapshotAppliesWebcamRotation(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{WebcamRotation: 90})
	frame, err := f.Printer.(connectors.Camera).TakeSnapshot(t.Context())
	f.RequireNoError(err)
	size, err := jpeg.DecodeConfig(bytes.NewReader(frame.Data))
	if err != nil || size.Width != 180 || size.Height != 320 {
		t.Fatalf("size = %d by %d, expected 180 by 320: %v", size.Width, size.Height, err)
	}
}
