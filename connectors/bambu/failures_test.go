package bambu_test

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/bambu/sim"
	"github.com/printherd/printherd/connectors/connectortest"
	"github.com/printherd/printherd/connectors/simulator"
)

// Each numbered test of this package reproduces a failure that other Bambu Lab clients encountered in production.
// docs/bambu.md lists them.

func TestFailure01SlowStartIsNeitherFinishedNorResent(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{Model: "H2D Pro"})
	f.BeginPrint("first", 5)
	f.Machine.Finish()
	f.WaitForOutcome(printer.PrintFinished)
	f.Machine.InjectFault(simulator.SlowStart)
	f.RequireNoError(f.Upload("second", 5))
	f.RequireNoError(f.Start("second"))
	f.RequireErrorCode(errcode.Refused, f.Start("second"))
	f.RequireNoError(f.SendCommand(printer.Command{Kind: printer.CommandGCode, GCode: "M107"}))
	f.Connect()
	f.Disconnect()
	f.CreateConnector(bambu.NewDriver())
	f.Connect()
	for _, observation := range f.History() {
		if observation.Job.Name == "second" {
			t.Fatalf("the stale FINISH state was attributed to the new job: %+v", observation.Job)
		}
	}
	f.Machine.ClearFault(simulator.SlowStart)
	f.WaitForReport(
		"the print",
		func(s connectortest.Observation) bool { return s.State.IsBusy() && s.Job.Name == "second" },
	)
	f.RequireStartCount(2)
}

func TestFailure02StateIsRecheckedAfterUpload(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{Model: "A1 mini"})
	f.ReconnectWithShortTimeouts()
	f.RequireNoError(f.Upload("ours", 5))
	f.Machine.InjectFault(simulator.Unresponsive) // the connector's last report remains idle
	f.RequireNoError(f.Machine.StartAtMachine(simulator.NewSampleJob("theirs", 50)))
	f.RequireErrorCode(errcode.Refused, f.Start("ours"))
	f.RequireStartCount(1)
	if !f.Machine.State().IsActive() {
		t.Fatal("the external print was aborted")
	}
}

func TestFailure03UnacknowledgedStartIsNotReplayed(t *testing.T) {
	f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.ReconnectWithShortTimeouts()
	f.RequireNoError(f.Upload("ours", 5))
	f.Machine.InjectFault(simulator.LostReply)
	f.Machine.InjectFault(simulator.NeverStarts)
	f.RequireErrorCode(errcode.OutcomeUnknown, f.Start("ours"))
	f.Machine.ClearFault(simulator.LostReply)
	f.Connect()
	f.RequireNoError(f.SendCommand(printer.Command{Kind: printer.CommandGCode, GCode: "M107"}))
	f.RequireStartCount(1)
	if len(simPrinter.Requests()) != 2 {
		t.Fatal(simPrinter.Requests())
	}
}

// sendUnacknowledgedCommands sends two commands concurrently through f, and expects OutcomeUnknown for both.
func sendUnacknowledgedCommands(f *connectortest.Fixture) {
	var senderGroup sync.WaitGroup
	for range 2 {
		senderGroup.Go(func() {
			if err := f.SendCommand(
				printer.Command{Kind: printer.CommandGCode, GCode: "M107"},
			); errcode.CodeOf(
				err,
			) != errcode.OutcomeUnknown {
				f.T.Errorf("expected OutcomeUnknown for a command without a reply, actual %v", err)
			}
		})
	}
	senderGroup.Wait()
}

func TestFailure04ConnectionIsKeptWhileFileIsRead(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{Model: "P1P"})
	f.ReconnectWithShortTimeouts()
	f.Machine.InjectFault(simulator.SlowStart)
	f.RequireNoError(f.Upload("ours", 5))
	f.RequireNoError(f.Start("ours"))
	f.Machine.InjectFault(simulator.DroppedCommands)
	sendUnacknowledgedCommands(f)
	f.Machine.ClearFault(simulator.SlowStart)
	f.WaitForState(printer.StatePreparing)
}

func TestFailure06IDsAreUniqueAndFit31Bits(t *testing.T) {
	f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.Machine.InjectFault(simulator.NeverStarts)
	ids := map[int]bool{}
	for i := range 20 {
		f.RequireNoError(f.Start("ours" + strconv.Itoa(i)))
		request := gjson.Get(simPrinter.Requests()[i], "print")
		id, _ := strconv.Atoi(request.Get("subtask_id").Str)
		if sequence := request.Get("sequence_id").
			Int(); id < 1 || id > math.MaxInt32 || ids[id] || sequence < 30_000 ||
			sequence > math.MaxInt32 {
			t.Fatal(request)
		}
		ids[id] = true
	}
}

func TestFailure14RemovedFileDoesNotStartAtPowerOn(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.Machine.InjectFault(simulator.LeftoverFile)
	f.BeginPrint("ours", 5)
	f.Machine.PowerCycle()
	if firstReport := f.Connect(); !firstReport.State.IsBusy() || firstReport.CanStage {
		t.Fatalf("expected the leftover file to print and CanStage to be false, actual %+v", firstReport)
	}
	f.RequireNoError(f.FileTransfer().Remove(t.Context(), "ours"))
	f.Machine.PowerCycle()
	if firstReport := f.Connect(); firstReport.State != printer.StateIdle {
		t.Fatalf("expected idle after the power cycle, actual %+v", firstReport)
	}
}

func TestFailure16ReportTimeoutAppliesDespitePings(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.ReconnectWithShortTimeouts()
	f.Machine.InjectFault(simulator.Unresponsive)
	f.ConnectAsync()
	if actual := f.WaitForFailure(); actual.ConnectionState != printer.ConnectionUnresponsive {
		t.Fatal(actual)
	}
}

func TestFailure17TwoReplyTimeoutsCauseReconnect(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.ReconnectWithShortTimeouts()
	f.Machine.InjectFault(simulator.DroppedCommands)
	sendUnacknowledgedCommands(f)
	if actual := f.WaitForFailure(); !strings.Contains(actual.Message, "responds to no command") {
		t.Fatal(actual)
	}
}

func TestFailure18DeveloperModeOffIsReportedAsReadOnly(t *testing.T) {
	for _, model := range []string{"P1S", "X1C"} { // reported by an HMS entry and by a bit of fun, respectively
		t.Run(model, func(t *testing.T) {
			f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{Model: model})
			f.Machine.InjectFault(simulator.DeveloperModeOff)
			observation := f.WaitForReport(
				"read-only",
				func(s connectortest.Observation) bool { return s.ConnectionState == printer.ConnectionReadOnly },
			)
			if observation.State != printer.StateIdle || !strings.Contains(observation.Message, "Developer Mode") {
				t.Fatalf("%+v", observation)
			}
			f.RequireErrorCode(errcode.Refused, f.Start("ours"))
			// sent despite the read-only state, and refused by the printer
			f.RequireErrorCode(errcode.Refused, f.SendSimpleCommand(printer.CommandEmergencyStop))
			f.Machine.ClearFault(simulator.DeveloperModeOff)
			f.WaitForReport(
				"control",
				func(s connectortest.Observation) bool { return s.ConnectionState == printer.ConnectionOK },
			)
		})
	}
}

func TestFailure19WrongSerialAndChangedCertificateGetNoAccessCode(t *testing.T) {
	f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	requireCertificateRejected := func(substring string) {
		t.Helper()
		f.ConnectAsync()
		if actual := f.WaitForFailure(); actual.ConnectionState != printer.ConnectionCertificateChanged ||
			!strings.Contains(actual.Message, substring) {
			t.Fatal(actual)
		}
		f.RequireErrorCode(errcode.Refused, f.Upload("ours", 1))
	}
	f.Disconnect()
	bambu.GetConfig(f.Entry).CertSHA256 = ""
	f.CreateConnector(bambu.NewDriver())
	f.Connect() // pins the certificate
	f.Disconnect()
	f.CreateConnector(bambu.NewDriver())
	f.Machine.InjectFault(simulator.CertificateChanged)
	requireCertificateRejected("set cert_sha256: ")
	_, fingerprint, _ := strings.Cut(f.WaitForFailure().Message, "cert_sha256: ")
	bambu.GetConfig(f.Entry).CertSHA256 = fingerprint[:64]
	f.CreateConnector(bambu.NewDriver())
	f.Connect() // succeeds with the fingerprint from the error message
	f.Disconnect()

	bambu.GetConfig(f.Entry).Serial = "01P00A000000009"
	f.CreateConnector(bambu.NewDriver())
	requireCertificateRejected(bambu.GetConfig(simPrinter.Config()).Serial)

	untrustedCertificate, err := sim.NewCertificate("another authority")
	f.RequireNoError(err)
	f.Entry = simPrinter.Config()
	bambu.GetConfig(f.Entry).CertSHA256, bambu.GetConfig(f.Entry).CAFile = "", connectortest.SavePEM(
		t,
		"CERTIFICATE",
		untrustedCertificate.Certificate[0],
	)
	f.CreateConnector(bambu.NewDriver())
	requireCertificateRejected("ca_file")
	if commands := f.Machine.Commands(); len(commands) > 0 {
		t.Fatal(commands)
	}
}

func TestFailure20OnlyTLS12AndResumedDataConnections(t *testing.T) {
	// the P2S refuses a TLS 1.3 ClientHello, and a data connection without session resumption
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{Model: "P2S"})
	f.BeginPrint("ours", 5)
	f.RequireNoError(f.Printer.(connectors.Storage).CheckStorage(t.Context()))
}

func TestFailure21UploadIsVerifiedBySizeAfterFTP426(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{Model: "P2S"})
	f.Machine.InjectFault(simulator.UploadErrorResponse)
	f.RequireNoError(f.Upload("whole", 5))
	f.Machine.InjectFault(simulator.TruncatedUpload)
	f.RequireErrorCode(errcode.Refused, f.Upload("cut", 5))
	if files := f.Machine.ListFiles(); !slices.Equal(files, []string{"whole.gcode.3mf"}) {
		t.Fatal(files)
	}
}

func TestFailure22SlowUploadSucceedsAndStalledUploadTimesOut(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	bambu.SetTransferTimeouts(f.Printer, connectors.TransferTimeouts{
		StallTimeout:    3 * time.Second,
		ResponseTimeout: connectortest.WaitTimeout,
	})
	f.Machine.InjectFault(simulator.SlowUpload)
	// the upload takes four seconds
	f.RequireNoError(f.FileTransfer().Upload(t.Context(), connectortest.NewFile("slow", make([]byte, 300_000))))
	f.Machine.InjectFault(simulator.StalledUpload)
	err := f.FileTransfer().Upload(t.Context(), connectortest.NewFile("stalled", make([]byte, 32<<20)))
	if files := f.Machine.ListFiles(); err == nil || !strings.Contains(err.Error(), "transfer stalled") ||
		len(files) != 1 {
		t.Fatal(err, files)
	}
}

func TestFailure23MappingMatchesLoadedSpools(t *testing.T) {
	loaded := []simulator.Filament{
		{Slot: 2, Material: "PLA", Color: "#FF0000"},
		{Slot: 5, Material: "PETG", Color: "#00FF00"},
		{Slot: simulator.ExternalSlot, Material: "TPU", Color: "#0000FF"},
	}
	f, simPrinter := connectortest.NewConnectedFixture(t, newFixture, sim.Options{Filaments: loaded})
	redAssignment := printer.SlotAssignment{FilamentNumber: 3, Slot: "A3", Material: "PLA", Color: "#FF0000"}
	greenAssignment := printer.SlotAssignment{FilamentNumber: 1, Slot: "B2", Material: "PETG"}
	f.RequireNoError(f.Upload("ours", 5))
	for _, slots := range [][]printer.SlotAssignment{
		nil,
		{redAssignment},
		{{FilamentNumber: 1, Slot: "A3", Color: "#00FF00"}},
		{{FilamentNumber: 1, Slot: "A1"}},
		{{FilamentNumber: 1, Slot: "Ext"}},
	} {
		f.RequireErrorCode(errcode.Refused, f.Start("ours", slots...))
	}
	getMapping := func(i int) string {
		return gjson.Get(simPrinter.Requests()[i], "print.[use_ams,ams_mapping,ams_mapping2]").Raw
	}
	f.RequireNoError(f.Start("ours", redAssignment, greenAssignment))
	f.WaitForState(printer.StatePreparing)
	f.WaitUntil("the start", func() bool { return len(f.Machine.Starts()) == 1 })
	if actual := getMapping(
		0,
	); actual != `[true,[5,-1,2],[{"ams_id":1,"slot_id":1},{"ams_id":255,"slot_id":255},{"ams_id":0,"slot_id":2}]]` ||
		!slices.Equal(f.Machine.Starts()[0].Filaments, []simulator.Filament{loaded[1], loaded[0]}) {
		t.Fatal(actual, f.Machine.Starts())
	}
	f.Machine.Cancel()
	f.Machine.SetActiveSlot(simulator.ExternalSlot)
	f.WaitForReport(
		"the external spool",
		func(s connectortest.Observation) bool { return len(s.Filaments) == 3 && s.State == printer.StateIdle },
	)
	f.RequireNoError(f.Start("outside", printer.SlotAssignment{FilamentNumber: 1, Slot: "Ext", Material: "TPU"}))
	if actual := getMapping(1); actual != `[false,[-1],[{"ams_id":255,"slot_id":0}]]` {
		t.Fatal(actual)
	}
}

func TestRefusedStartReportsFaultAndFailedJob(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.RequireNoError(
		f.FileTransfer().Upload(t.Context(), connectortest.NewFile("ours", bytes.Repeat([]byte("G28\n"), 9))),
	)
	f.RequireNoError(f.Start("ours")) // the printer acknowledges the start even if it cannot read the file
	observation := f.WaitForReport("the refusal", func(s connectortest.Observation) bool { return len(s.Faults) > 0 })
	if observation.State != printer.StateIdle || observation.Faults[0].Kind != printer.FaultStartRefused ||
		observation.Job.Name != "ours" || observation.Job.Outcome != printer.PrintFailed {
		t.Fatalf("expected idle with FaultStartRefused and a failed job, actual %+v", observation)
	}
}

func TestLargeFileObjectsPersistAcrossRestart(t *testing.T) {
	f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{})
	f.BeginPrint("ours", 2000)
	f.Disconnect()
	f.CreateConnector(bambu.NewDriver())
	if firstReport := f.Connect(); !slices.Equal(
		firstReport.Objects,
		[]string{"nuts & bolts #69", "nuts & bolts #84"},
	) {
		t.Fatal(firstReport.Objects)
	}
}

func TestEveryModelPrints(t *testing.T) {
	for _, model := range bambu.ListModels() {
		t.Run(model.Name, func(t *testing.T) {
			f, _ := connectortest.NewConnectedFixture(t, newFixture, sim.Options{Model: model.Name})
			if model.Name == "H2C" {
				f.RequireErrorCode(errcode.Refused, f.Upload("ours", 5))
				return
			}
			f.BeginPrint("ours", 5)
			if f.Latest().Model != model.Name {
				t.Fatal(f.Latest().Model)
			}
		})
	}
}
