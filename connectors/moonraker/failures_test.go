package moonraker_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/connectortest"
	"github.com/printherd/printherd/connectors/moonraker"
	"github.com/printherd/printherd/connectors/moonraker/sim"
	"github.com/printherd/printherd/connectors/simulator"
)

// Each numbered test reproduces a failure that other Moonraker clients had in production. docs/moonraker.md lists them.

func TestFailure01HeatWaitBlocksCancelButNotEmergencyStop(t *testing.T) {
	f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.RequireNoError(f.Upload("part", 5))
	f.Machine.InjectFault(simulator.HeatWait)
	f.RequireNoError(f.Start("part"))
	f.WaitForState(printer.StatePreparing)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cancelResult := make(chan error, 1)
	go func() { cancelResult <- f.Printer.Control(ctx, printer.Command{Kind: printer.CommandCancel}) }()
	f.WaitUntil("the cancel to arrive", func() bool { return simPrinter.CountCalls("printer.print.cancel") == 1 })
	cancel()
	f.RequireErrorCode(errcode.OutcomeUnknown, <-cancelResult)
	if !f.Machine.State().IsActive() {
		t.Fatal("the cancel did not wait")
	}
	f.RequireNoError(f.SendSimpleCommand(printer.CommandEmergencyStop))
	f.WaitForOutcome(printer.PrintFailed)
}

func TestFailure02ResubscribesAfterShutdownAndRestart(t *testing.T) {
	f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.BeginPrint("part", 50)
	f.Machine.InjectFault(simulator.KlippyShutdown)
	actual := f.WaitForOutcome(printer.PrintFailed)
	if actual.State != printer.StateError || actual.Faults[0].Kind != printer.FaultShutdown ||
		!strings.Contains(actual.Job.Message, "not heating") ||
		slices.ContainsFunc(
			f.History(),
			func(s connectortest.Observation) bool { return s.State == printer.StatePaused },
		) {
		t.Fatalf("expected a failed print and no pause after a shutdown, actual %+v", actual)
	}
	f.RequireErrorCode(errcode.Refused, f.Start("part"))
	f.RequireNoError(f.SendSimpleCommand(printer.CommandRestart))
	f.WaitForState(printer.StateIdle)
	f.BeginPrint("next", 50)
	if callCount := simPrinter.CountCalls("printer.objects.subscribe"); callCount != 2 {
		t.Fatalf("%d subscriptions, expected 2", callCount)
	}
}

func TestFailure03FalsePauseCannotResumeAndCanBeCancelled(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.BeginPrint("part", 50)
	f.Machine.InjectFault(simulator.FalsePause)
	f.WaitForReport("the fault", func(s connectortest.Observation) bool {
		return len(s.Faults) == 1 && s.Faults[0].Code == "file_stopped"
	})
	f.RequireErrorCode(errcode.Refused, f.SendSimpleCommand(printer.CommandResume))
	f.RequireNoError(f.SendSimpleCommand(printer.CommandCancel))
	if actual := f.WaitForOutcome(printer.PrintFailed); actual.State != printer.StateIdle {
		t.Fatalf("expected idle after the cancel, actual %+v", actual)
	}
}

func TestFailure04StalePauseFlagIsClearedBeforeStartAndPause(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.Machine.InjectFault(simulator.StalePauseFlag)
	f.BeginPrint("part", 50)
	if f.Machine.HasFault(simulator.StalePauseFlag) {
		t.Fatal("the print started with a stale pause flag")
	}
	f.Machine.InjectFault(simulator.StalePauseFlag)
	f.Connect()
	f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
	f.WaitForState(printer.StatePaused)
}

func TestFailure05IdleTimeoutIsReportedAndBlocksResume(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.RequireNoError(f.Upload("part", 5))
	f.RequireNoError(f.Start("part"))
	// a print paused during warm-up has a cold nozzle, but can be resumed
	for _, isTimedOut := range []bool{false, true} {
		f.WaitForState(printer.StatePreparing)
		f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
		if actual := f.WaitForState(printer.StatePaused); actual.PauseTimeoutS != daySeconds {
			t.Fatal(actual.PauseTimeoutS)
		}
		if isTimedOut {
			f.Machine.InjectFault(simulator.IdleTimeout)
		}
		if err := f.SendSimpleCommand(printer.CommandResume); (errcode.CodeOf(err) == errcode.Refused) != isTimedOut {
			t.Fatal(isTimedOut, err)
		}
	}
}

func TestFailure06UploadIsVerifiedAfterHTTP504(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.Machine.InjectFault(simulator.UploadErrorResponse)
	f.RequireNoError(f.Upload("complete", 5))
	f.Machine.InjectFault(simulator.TruncatedUpload)
	f.RequireErrorCode(errcode.Refused, f.Upload("truncated", 5))
	if files := f.Machine.ListFiles(); !slices.Equal(files, []string{"complete.gcode"}) {
		t.Fatal(files)
	}
}

func TestFailure07HistoryIsUsedOnlyWithoutLiveState(t *testing.T) {
	f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.BeginPrint("part", 50)
	initialCallCount := simPrinter.CountCalls("server.history.list")
	if firstReport := f.Connect(); firstReport.State != printer.StatePrinting ||
		simPrinter.CountCalls("server.history.list") != initialCallCount {
		t.Fatalf("expected printing without a history query, actual %+v", firstReport)
	}
	f.Disconnect()
	f.Machine.Finish()
	f.Machine.Reset()
	if firstReport := f.Connect(); firstReport.Job != (connectors.Job{Name: "part.gcode", Outcome: printer.PrintFinished}) {
		t.Fatalf("expected part.gcode finished, actual %+v", firstReport.Job)
	}
}

func TestFailure08RefusedKeyIsNotOffline(t *testing.T) {
	t.Parallel()
	f, _ := newFixture(t, sim.Options{})
	moonraker.GetConfig(f.Entry).APIKey = "wrong"
	f.CreateConnector(newFastDriver())
	f.ConnectAsync()
	if actual := f.WaitForFailure(); actual.ConnectionState != printer.ConnectionLoginRefused ||
		!strings.Contains(actual.Message, "api_key") {
		t.Fatal(actual)
	}
	if err := f.Upload("part", 5); err == nil || !strings.Contains(err.Error(), "api_key") {
		t.Fatal(err)
	}
}

func TestFailure09OneSocketIsKeptWhileKlippyIsDown(t *testing.T) {
	f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.Machine.BeginMidPrint(simulator.NewSampleJob("external.gcode", 50), 3)
	f.WaitForState(printer.StatePrinting)
	f.Machine.InjectFault(simulator.KlippyRestart)
	f.WaitForOutcome(printer.PrintFailed)
	f.WaitUntil("some polls", func() bool { return simPrinter.CountCalls("server.info") > 4 })
	f.Machine.ClearFault(simulator.KlippyRestart)
	f.WaitForState(printer.StateIdle)
	if _, acceptedCount := f.Network.CountConnections(); acceptedCount != 1 {
		t.Fatalf("%d sockets, expected 1", acceptedCount)
	}
}

func TestFailure10MetadataIsOptionalAndRequestedOnce(t *testing.T) {
	f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	job := simulator.NewSampleJob("external.gcode", 50)
	for layer := 1; layer <= 20; layer++ {
		f.Machine.BeginMidPrint(job, layer)
		f.Machine.SetSpeedPercent(100 + layer) // each status change triggers a poll
		f.WaitForReport(
			"the layer",
			func(s connectortest.Observation) bool { return s.LayerNumber == layer && s.SpeedPercent == 100+layer },
		)
	}
	f.WaitUntil("the metadata request", func() bool { return simPrinter.CountCalls("server.files.metadata") > 0 })
	if callCount := simPrinter.CountCalls("server.files.metadata"); callCount != 1 || f.Latest().RemainingS == 0 {
		t.Fatal(callCount, f.Latest().RemainingS)
	}
}

func TestCorruptedUploadWithSuccessResponseIsDetected(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.Machine.InjectFault(simulator.SwappedUpload)
	f.RequireErrorCode(errcode.Refused, f.Upload("part", 5))
	if files := f.Machine.ListFiles(); len(files) > 0 {
		t.Fatal(files)
	}
}

func TestUploadsToOneHostAreOneSecondApart(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.Disconnect()
	f.Entry.Simulated = false
	f.CreateConnector(newFastDriver())
	f.Machine.InjectFault(simulator.SlowUpload)
	startTime := time.Now()
	var uploadGroup sync.WaitGroup
	for _, name := range []string{"one", "two"} {
		uploadGroup.Go(func() {
			if err := f.Upload(name, 20); err != nil {
				t.Error(err)
			}
		})
	}
	uploadGroup.Wait()
	if time.Since(startTime) < time.Second {
		t.Fatal("two uploads began in one second")
	}
}

func TestStalledUploadTimesOut(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	moonraker.SetTransferTimeouts(f.Printer, connectors.TransferTimeouts{
		StallTimeout:    time.Second,
		ResponseTimeout: time.Second,
	})
	f.Machine.InjectFault(simulator.StalledUpload)
	if err := f.Upload("part", 5); err == nil || !strings.Contains(err.Error(), "transfer stalled") {
		t.Fatal(err)
	}
}

func TestExternalPrintReportsLayers(t *testing.T) {
	for _, variant := range []sim.Variant{"", sim.Elegoo, sim.Creality} {
		t.Run(string(variant), func(t *testing.T) {
			f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{Variant: variant})
			const name = "shop/a b#1;würfel%.gcode"
			f.Machine.StoreFile(name, connectortest.GenerateGCode(40))
			f.Machine.BeginMidPrint(simulator.ParseJob(name, connectortest.GenerateGCode(40)), 17)
			f.WaitForReport("the layer", func(s connectortest.Observation) bool {
				return s.LayerNumber == 17 && s.TotalLayerCount == 40 && s.FilePosition > 0
			})
		})
	}
}

func TestCancelWithoutMacroTurnsHeatersOff(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{Variant: sim.Elegoo})
	f.BeginPrint("part", 50)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandCancel))
	if actual := f.Machine.Commands(); !slices.Equal(
		actual,
		[]string{"upload", "start", "cancel", "TURN_OFF_HEATERS"},
	) {
		t.Fatal(actual)
	}
}

func TestStandbyBeforeCompleteIsStillFinished(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{Variant: sim.Rinkhals})
	f.BeginPrint("part", 50)
	f.Machine.Finish()
	f.WaitForOutcome(printer.PrintFinished)
}

func TestSnapmakerHeadsAreMappedBeforeStart(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{
		Variant:   sim.Snapmaker,
		Filaments: []simulator.Filament{{Slot: 2, Material: "PETG", Color: "#00FF00"}},
	})
	if actual := f.Latest().Filaments; len(actual) != 1 ||
		actual[0] != (printer.Filament{Slot: "3", Material: "PETG", Color: "#00FF00"}) {
		t.Fatal(actual)
	}
	f.RequireNoError(f.Upload("part", 5))
	f.RequireErrorCode(
		errcode.Refused,
		f.Start("part", printer.SlotAssignment{FilamentNumber: 1, Slot: "3", Material: "PLA"}),
	)
	f.RequireNoError(f.Start("part", printer.SlotAssignment{FilamentNumber: 1, Slot: "3", Material: "PETG"}))
	expected := []string{
		"upload",
		"SET_PRINT_EXTRUDER_MAP CONFIG_EXTRUDER=0 MAP_EXTRUDER=2",
		"SET_PRINT_USED_EXTRUDERS EXTRUDERS=2",
		"start",
	}
	if actual := f.Machine.Commands(); !slices.Equal(actual, expected) {
		t.Fatal(actual)
	}
}

func TestEjectReturnsAfterLastMove(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.RequireNoError(f.SendCommand(printer.Command{Kind: printer.CommandEject, GCode: "EJECT_PART"}))
	if actual := f.Machine.Commands(); !slices.Equal(actual, []string{"EJECT_PART", "M400"}) {
		t.Fatal(actual)
	}
}

func TestConnectsThroughTLSProxyWithPathPrefix(t *testing.T) {
	t.Parallel()
	f, _ := newFixture(t, sim.Options{})
	targetURL, _ := url.Parse(moonraker.GetConfig(f.Entry).URL)
	proxy := httptest.NewUnstartedServer(http.StripPrefix("/voron", httputil.NewSingleHostReverseProxy(targetURL)))
	proxy.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	moonraker.GetConfig(f.Entry).URL = proxy.URL + "/voron"
	f.CreateConnector(newFastDriver())
	f.ConnectAsync()
	if actual := f.WaitForFailure(); actual.ConnectionState != printer.ConnectionCertificateChanged {
		t.Fatal(actual)
	}
	moonraker.GetConfig(f.Entry).CAFile = connectortest.SavePEM(t, "CERTIFICATE", proxy.Certificate().Raw)
	f.CreateConnector(newFastDriver())
	f.Connect()
	f.BeginPrint("part", 5)
}

func TestSnapshotRejectsRedirectsAndHTML(t *testing.T) {
	f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	cameraServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/page" {
			w.Header().Set("Content-Type", "image/jpeg")
			_, _ = io.WriteString(w, "<html>not an image")
			return
		}
		http.Redirect(w, request, moonraker.GetConfig(simPrinter.Config()).URL+"/webcam/", http.StatusFound)
	}))
	t.Cleanup(cameraServer.Close)
	for _, path := range []string{"/page", "/moved"} {
		f.Disconnect()
		moonraker.GetConfig(f.Entry).CameraURL = cameraServer.URL + path
		f.CreateConnector(newFastDriver())
		f.Connect()
		_, err := f.Printer.(connectors.Camera).TakeSnapshot(t.Context())
		f.RequireErrorCode(errcode.Unavailable, err)
	}
}

func TestFirstReportWaitsForKlippyAfterMoonrakerRestart(t *testing.T) {
	t.Parallel()
	f, simPrinter := newFixture(t, sim.Options{})
	f.Machine.InjectFault(simulator.KlippyRestart)
	f.ConnectAsync()
	f.WaitUntil("some polls", func() bool { return simPrinter.CountCalls("server.info") > 2 })
	if actual := f.History(); len(actual) > 0 {
		t.Fatalf("expected no report while Klippy may still be printing, actual %+v", actual[0])
	}
	f.ReconnectWithShortTimeouts()
	if f.Latest().State != printer.StateError || !strings.Contains(f.Latest().Message, "Klipper is not running") {
		t.Fatalf("expected StateError because Klipper is not running, actual %+v", f.Latest())
	}
	f.Machine.ClearFault(simulator.KlippyRestart)
	f.WaitForState(printer.StateIdle)
}
