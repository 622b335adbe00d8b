package connectortest

import (
	"bytes"
	"context"
	"errors"
	"image/jpeg"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
)

func listCases() []testCase {
	return []testCase{
		{name: "reports the declared capabilities", run: checkDeclaredCapabilities},
		{name: "rejects undeclared commands", run: checkUndeclaredCommands},
		{name: "declares its settings", run: checkConfigSchema},
		{name: "prints a file layer by layer", run: checkLayerProgress, needsFileTransfer: true},
		{name: "pauses, resumes and cancels", run: checkPauseResumeCancel},
		{name: "reports a print controlled at the machine", run: checkExternalPrint},
		{name: "rejects a start while busy", run: checkStartWhileBusy, needsFileTransfer: true},
		{name: "rejects commands in the wrong state", run: checkCommandsInWrongState},
		{name: "never retries a start", run: checkStartIsNotRetried, needsFileTransfer: true},
		{name: "reports the state after an outage", run: checkStateAfterOutage},
		{name: "rejects a corrupted upload", run: checkCorruptedUpload, needsFileTransfer: true},
		{name: "aborts a stalled upload", run: checkStalledUpload, needsFileTransfer: true},
		{
			name:              "accepts a complete file despite an error response",
			run:               checkUploadWithErrorResponse,
			needsFileTransfer: true,
		},
		{
			name:     "enforces the temperature limits",
			run:      checkTemperatureLimits,
			commands: []printer.CommandKind{printer.CommandTemperature},
		},
		{
			name:     "sends only allowed G-code",
			run:      checkGCodeAllowList,
			commands: []printer.CommandKind{printer.CommandGCode},
		},
		{name: "sets the speed", run: checkSpeedOverride, commands: []printer.CommandKind{printer.CommandSpeed}},
		{name: "skips an object", run: checkSkipObject, commands: []printer.CommandKind{printer.CommandSkipObject}},
		{
			name:     "loads and unloads filament",
			run:      checkLoadAndUnload,
			commands: []printer.CommandKind{printer.CommandLoadFilament, printer.CommandUnloadFilament},
		},
		{name: "does not resume cold and unhomed", run: checkColdResume},
		{
			name:     "performs an emergency stop",
			run:      checkEmergencyStop,
			commands: []printer.CommandKind{printer.CommandEmergencyStop},
		},
		{name: "stops a print safely", run: checkSafeStopWhilePrinting},
		{name: "stops a paused print safely", run: checkSafeStopWhilePaused},
		{name: "stops an idle printer safely", run: checkSafeStopWhileIdle},
		{name: "reports a runout", run: checkRunout, faults: []printer.FaultKind{printer.FaultRunout}},
		{name: "reports a jam", run: checkJam, faults: []printer.FaultKind{printer.FaultJam}},
		{name: "accepts a report with an invalid field", run: checkInvalidField},
		{name: "classifies connection failures", run: checkFailureClassification},
		{name: "sends nothing while it is not connected", run: checkCommandsWhileOffline},
	}
}

// Run runs each case for which the driver declares the capabilities, and skips the others. newFixture returns a
// connector, not yet connected, for a new idle simulator that runs in real time, has one spool and requires any
// credential.
func Run(t *testing.T, newFixture func(testing.TB) *Fixture) {
	for _, test := range listCases() {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			if missing := test.findMissingCapability(f.driver.Capabilities); missing != "" {
				t.Skipf("the driver does not declare %s", missing)
			}
			if firstReport := f.Connect(); firstReport.State != printer.StateIdle ||
				firstReport.ConnectionState != printer.ConnectionOK ||
				firstReport.NozzleMM != 0.4 ||
				math.Abs(firstReport.NozzleC-24) > 1 {
				t.Fatalf("the first report is not the complete state of an idle printer: %+v", firstReport)
			}
			test.run(f)
		})
	}
}

func checkLayerProgress(f *Fixture) {
	f.RequireNoError(f.Upload("part-ph1", 4))
	f.RequireNoError(f.Start("part-ph1"))
	f.WaitForReport("the warm-up", func(s Observation) bool {
		return s.State == printer.StatePreparing && s.NozzleTargetC == 215 && s.BedTargetC == 60
	})
	job := f.Machine.State().Job
	for layer := 1; layer <= 4; layer++ {
		f.Machine.BeginMidPrint(job, layer)
		actual := f.WaitForReport("the next layer", func(s Observation) bool { return s.LayerNumber == layer })
		if actual.State != printer.StatePrinting || actual.TotalLayerCount != 4 || actual.RemainingS <= 0 ||
			actual.RemainingS > 120 {
			f.T.Fatalf("layer %d: expected printing with 4 layers and 0 < RemainingS <= 120, actual %+v", layer, actual)
		}
	}
	f.Machine.Finish()
	if actual := f.WaitForOutcome(
		printer.PrintFinished,
	); actual.State != printer.StateIdle ||
		!strings.Contains(actual.Job.Name, "part-ph1") {
		f.T.Fatalf("expected idle with the job part-ph1 after the print, actual %+v", actual)
	}
	f.RequireStartCount(1)
	f.RequireNoError(f.FileTransfer().Remove(f.T.Context(), "part-ph1"))
	f.RequireNoError(f.FileTransfer().Remove(f.T.Context(), "part-ph1"))
	f.requireNoFiles()
}

func (f *Fixture) requireNoFiles() {
	f.T.Helper()
	if files := f.Machine.ListFiles(); len(files) > 0 {
		f.T.Fatalf("expected no files on the printer, actual %q", files)
	}
}

// requireCommands compares the machine's command log with expected. Without file transfer, BeginPrint sends no upload
// or start command, so neither is expected.
func (f *Fixture) requireCommands(expected ...string) {
	f.T.Helper()
	if f.driver.Capabilities.NoFileTransfer {
		expected = slices.DeleteFunc(
			expected,
			func(command string) bool { return command == "upload" || command == "start" },
		)
	}
	f.WaitUntil("the commands to arrive", func() bool { return len(f.Machine.Commands()) >= len(expected) })
	if actual := f.Machine.Commands(); !slices.Equal(actual, expected) {
		f.T.Fatalf("the machine received %q, expected %q", actual, expected)
	}
}

func checkPauseResumeCancel(f *Fixture) {
	f.BeginPrint("part-ph1", 50)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
	if actual := f.WaitForState(printer.StatePaused); len(actual.Faults) > 0 {
		f.T.Fatalf("expected no fault after a requested pause, actual %+v", actual.Faults)
	}
	f.RequireNoError(f.SendSimpleCommand(printer.CommandResume))
	f.WaitForState(printer.StatePrinting)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandCancel))
	if actual := f.WaitForOutcome(printer.PrintCancelled); actual.State != printer.StateIdle || len(actual.Faults) > 0 {
		f.T.Fatalf("expected idle without faults after a cancel, actual %+v", actual)
	}
	f.requireCommands("upload", "start", "pause", "resume", "cancel")
}

func checkExternalPrint(f *Fixture) {
	for outcome, endPrint := range map[printer.PrintOutcome]func(){
		printer.PrintCancelled: f.Machine.Cancel,
		printer.PrintFailed:    f.Machine.Fail,
	} {
		f.Machine.BeginMidPrint(simulator.NewSampleJob("external.gcode", 80), 30)
		if actual := f.WaitForReport(
			"the external print",
			func(s Observation) bool { return s.State == printer.StatePrinting },
		); actual.LayerNumber != 30 ||
			actual.Job != (connectors.Job{Name: "external.gcode"}) {
			f.T.Fatalf("expected external.gcode at layer 30, actual %+v", actual)
		}
		f.Machine.Pause()
		f.WaitForState(printer.StatePaused)
		endPrint()
		f.WaitForOutcome(outcome)
	}
}

func checkStartWhileBusy(f *Fixture) {
	f.RequireNoError(f.Upload("part-ph1", 5))
	f.Machine.BeginMidPrint(simulator.NewSampleJob("external.gcode", 80), 30)
	f.WaitForState(printer.StatePrinting)
	f.RequireErrorCode(errcode.Refused, f.Start("part-ph1"))
	f.Machine.Pause()
	f.RequireErrorCode(errcode.Refused, f.Start("part-ph1"))
	f.RequireStartCount(0)
}

func checkCommandsInWrongState(f *Fixture) {
	for _, kind := range []printer.CommandKind{printer.CommandPause, printer.CommandResume, printer.CommandCancel} {
		f.RequireErrorCode(errcode.Refused, f.SendSimpleCommand(kind))
	}
	f.RequireErrorCode(errcode.Unsupported, f.SendSimpleCommand("unknown"))
	f.requireCommands()
}

func checkStartIsNotRetried(f *Fixture) {
	f.RequireNoError(f.Upload("part-ph1", 50))
	f.Machine.InjectFault(simulator.DropAfterStart)
	f.RequireErrorCode(errcode.OutcomeUnknown, f.Start("part-ph1"))
	f.WaitForFailure()
	f.Connect()
	f.WaitForReport(
		"the print",
		func(s Observation) bool { return s.State.IsBusy() && strings.Contains(s.Job.Name, "part-ph1") },
	)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandPause)) // a queued retry would be sent before this command
	f.RequireStartCount(1)
}

func checkStateAfterOutage(f *Fixture) {
	f.BeginPrint("part-ph1", 50)
	f.Machine.InjectFault(simulator.LinkDrop)
	f.WaitForFailure()
	f.Machine.BeginMidPrint(f.Machine.State().Job, 20)
	f.Machine.ClearFault(simulator.LinkDrop)
	if firstReport := f.Connect(); firstReport.State != printer.StatePrinting || firstReport.LayerNumber != 20 ||
		!strings.Contains(firstReport.Job.Name, "part-ph1") {
		f.T.Fatalf("first report: expected part-ph1 printing at layer 20, actual %+v", firstReport)
	}
	f.Disconnect()
	f.Machine.Finish()
	if firstReport := f.Connect(); firstReport.Job.Outcome != printer.PrintFinished ||
		!strings.Contains(firstReport.Job.Name, "part-ph1") {
		f.T.Fatalf("first report: expected part-ph1 finished, actual %+v", firstReport)
	}
	f.BeginPrint("part-ph2", 50)
	f.Machine.PowerCycle()
	f.WaitForFailure()
	if firstReport := f.Connect(); firstReport.State != printer.StateIdle || firstReport.Job.Outcome != "" {
		f.T.Fatalf("expected an idle first report without an outcome after a power loss, actual %+v", firstReport)
	}
}

func checkCorruptedUpload(f *Fixture) {
	for _, fault := range []simulator.Fault{simulator.TruncatedUpload, simulator.StorageFull} {
		f.Machine.InjectFault(fault)
		f.RequireErrorCode(errcode.Refused, f.Upload("part-ph1", 50))
		f.requireNoFiles()
		f.Machine.ClearFault(fault)
	}
	file := NewFile("part-ph1", f.PackageGCode(GenerateGCode(50)))
	file.Content = io.MultiReader(file.Content, iotest.ErrReader(errors.New("injected read error: SHA-256 mismatch")))
	f.RequireErrorCode(errcode.Refused, f.FileTransfer().Upload(f.T.Context(), file))
	f.requireNoFiles()
}

func checkStalledUpload(f *Fixture) {
	f.Machine.InjectFault(simulator.StalledUpload)
	ctx, cancel := context.WithCancel(f.T.Context())
	defer cancel()
	uploadResult := make(chan error, 1)
	go func() {
		uploadResult <- f.FileTransfer().Upload(ctx, NewFile("part-ph1", f.PackageGCode(GenerateGCode(5))))
	}()
	f.requireCommands("upload")
	if f.driver.Capabilities.Supports(printer.CommandGCode) { // commands do not wait for the upload
		f.RequireNoError(f.SendCommand(printer.Command{Kind: printer.CommandGCode, GCode: "M107"}))
	}
	cancel()
	f.RequireErrorCode(errcode.Refused, <-uploadResult)
}

func checkUploadWithErrorResponse(f *Fixture) {
	f.Machine.InjectFault(simulator.UploadErrorResponse)
	f.BeginPrint("part-ph1", 5)
	f.requireCommands("upload", "start")
}

func checkTemperatureLimits(f *Fixture) {
	limits := f.Latest().Limits
	for _, c := range []printer.Command{
		{Kind: printer.CommandTemperature, Heater: printer.HeaterNozzle, TargetC: limits.NozzleMaxC + 1},
		{Kind: printer.CommandTemperature, Heater: printer.HeaterBed, TargetC: limits.BedMaxC + 1},
	} {
		f.RequireErrorCode(errcode.InvalidInput, f.SendCommand(c))
	}
	f.requireCommands()
	f.RequireNoError(f.SendCommand(printer.Command{
		Kind:    printer.CommandTemperature,
		Heater:  printer.HeaterBed,
		TargetC: 70,
	}))
	f.RequireNoError(f.SendCommand(printer.Command{
		Kind:    printer.CommandTemperature,
		Heater:  printer.HeaterNozzle,
		TargetC: 200,
	}))
	f.WaitForReport("the targets", func(s Observation) bool { return s.BedTargetC == 70 && s.NozzleTargetC == 200 })
}

func checkGCodeAllowList(f *Fixture) {
	for _, gcode := range []string{"M104 S400", "M107\nSAVE_CONFIG"} {
		f.RequireErrorCode(
			errcode.InvalidInput,
			f.SendCommand(printer.Command{Kind: printer.CommandGCode, GCode: gcode}),
		)
	}
	f.requireCommands()
	f.BeginPrint("part-ph1", 50)
	f.RequireErrorCode(errcode.Refused, f.SendCommand(printer.Command{Kind: printer.CommandGCode, GCode: "G28"}))
}

func checkSpeedOverride(f *Fixture) {
	f.BeginPrint("part-ph1", 50)
	f.RequireNoError(f.SendCommand(printer.Command{Kind: printer.CommandSpeed, SpeedPercent: 50}))
	f.WaitForReport("the speed", func(s Observation) bool { return s.SpeedPercent == 50 })
}

func checkSkipObject(f *Fixture) {
	f.BeginPrint("part-ph1", 50)
	objects := f.WaitForReport("two objects", func(s Observation) bool { return len(s.Objects) == 2 }).Objects
	f.RequireErrorCode(
		errcode.InvalidInput,
		f.SendCommand(printer.Command{Kind: printer.CommandSkipObject, Object: "x\nM112"}),
	)
	f.RequireNoError(f.SendCommand(printer.Command{Kind: printer.CommandSkipObject, Object: objects[0]}))
	f.WaitForReport("one object", func(s Observation) bool { return slices.Equal(s.Objects, objects[1:]) })
}

func checkLoadAndUnload(f *Fixture) {
	loadCommand := printer.Command{Kind: printer.CommandLoadFilament}
	if filaments := f.Latest().Filaments; len(filaments) > 0 {
		loadCommand.Slot = filaments[0].Slot
	}
	f.RequireNoError(f.SendCommand(loadCommand))
	f.WaitUntil("the filament to feed", func() bool { return f.Machine.State().ActiveSlot == 0 })
	f.WaitForReport(
		"the active filament",
		func(s Observation) bool { return loadCommand.Slot == "" || s.Filaments[0].IsActive },
	)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandUnloadFilament))
	f.WaitUntil("the filament to unload", func() bool { return f.Machine.State().ActiveSlot == -1 })
}

func checkColdResume(f *Fixture) {
	f.BeginPrint("part-ph1", 50)
	f.Machine.Pause()
	f.Machine.InjectFault(simulator.IdleTimeout)
	f.WaitForReport(
		"the heaters to turn off",
		func(s Observation) bool { return s.State == printer.StatePaused && s.NozzleTargetC == 0 },
	)
	f.RequireErrorCode(errcode.Refused, f.SendSimpleCommand(printer.CommandResume))
	f.Machine.RunGCode("G28")
	f.RequireErrorCode(errcode.Refused, f.SendSimpleCommand(printer.CommandResume))
	f.requireCommands("upload", "start", "G28")
}

func checkEmergencyStop(f *Fixture) {
	f.BeginPrint("part-ph1", 50)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandEmergencyStop))
	actual := f.WaitForReport(
		"the outcome",
		func(s Observation) bool { return s.Job.Outcome != "" && s.NozzleTargetC == 0 },
	)
	if actual.State.IsBusy() || actual.Job.Outcome == printer.PrintFinished {
		f.T.Fatalf("expected neither busy nor finished after an emergency stop, actual %+v", actual)
	}
}

func checkRunout(f *Fixture) { checkFilamentFault(f, simulator.Runout, printer.FaultRunout) }

func checkJam(f *Fixture) { checkFilamentFault(f, simulator.Jam, printer.FaultJam) }

func checkFilamentFault(f *Fixture, fault simulator.Fault, kind printer.FaultKind) {
	f.BeginPrint("part-ph1", 50)
	f.Machine.InjectFault(fault)
	if actual := f.WaitForState(
		printer.StatePaused,
	); len(actual.Faults) != 1 || actual.Faults[0].Kind != kind ||
		!slices.Contains(actual.DetectableFaults, kind) {
		f.T.Fatalf("fault %s: expected one detectable fault of kind %s, actual %+v", fault, kind, actual)
	}
	f.Machine.ClearFault(fault)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandResume))
	f.WaitForReport(
		"the fault to clear",
		func(s Observation) bool { return s.State == printer.StatePrinting && len(s.Faults) == 0 },
	)
}

func checkInvalidField(f *Fixture) {
	f.Machine.InjectFault(simulator.InvalidField)
	f.Machine.BeginMidPrint(simulator.NewSampleJob("external.gcode", 80), 30)
	f.WaitForReport("the layer", func(s Observation) bool { return s.LayerNumber == 30 })
	if firstReport := f.Connect(); firstReport.LayerNumber != 30 || firstReport.NozzleTargetC != 220 {
		f.T.Fatalf("first report: expected layer 30 and a nozzle target of 220 °C, actual %+v", firstReport)
	}
}

func checkFailureClassification(f *Fixture) {
	for fault, expected := range map[simulator.Fault]printer.ConnectionState{
		simulator.LinkDrop:     printer.ConnectionUnreachable,
		simulator.LoginRefused: printer.ConnectionLoginRefused,
		simulator.Unresponsive: printer.ConnectionUnresponsive,
	} {
		if fault == simulator.Unresponsive { // Unresponsive must be detected on an established connection
			f.ReconnectWithShortTimeouts()
			f.Machine.InjectFault(fault)
		} else {
			f.Machine.InjectFault(fault)
			f.ConnectAsync()
		}
		actual := f.WaitForFailure()
		hasSecret := slices.ContainsFunc(f.Entry.Connection.ListSecrets(), func(secret config.SecretSetting) bool {
			return secret.Value != "" && strings.Contains(actual.Message, secret.Value.Reveal())
		})
		if actual.ConnectionState != expected || actual.Message == "" || hasSecret {
			f.T.Fatalf("%s returned %+v, expected %s with a remedy and no secret", fault, actual, expected)
		}
		f.Machine.ClearFault(fault)
		f.Connect()
	}
}

func checkCommandsWhileOffline(f *Fixture) {
	f.BeginPrint("part-ph1", 50)
	f.Disconnect()
	f.RequireErrorCode(errcode.Refused, f.SendSimpleCommand(printer.CommandCancel))
	if !f.driver.Capabilities.NoFileTransfer {
		f.RequireErrorCode(errcode.Refused, f.Start("part-ph2"))
	}
	f.Connect()
	f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
	f.requireCommands("upload", "start", "pause")
}

// CheckSnapshot checks that the connector of f reports a camera and returns a valid JPEG.
func CheckSnapshot(f *Fixture) {
	f.T.Helper()
	if !f.Connect().HasCamera {
		f.T.Fatal("the printer reports no camera")
	}
	image, err := f.Printer.(connectors.Camera).TakeSnapshot(f.T.Context())
	f.RequireNoError(err)
	if _, err := jpeg.Decode(bytes.NewReader(image.Data)); err != nil || image.MIMEType != "image/jpeg" {
		f.T.Fatalf("expected a JPEG, actual %s: %v", image.MIMEType, err)
	}
}
