package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/cmd/printherd/internal/cli"
	"github.com/printherd/printherd/cmd/printherd/internal/output"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/storage/apitoken"
	"github.com/printherd/printherd/internal/testenv"
	"github.com/printherd/printherd/services/broker"
)

// runCLI runs the binary with args and without a terminal, and returns its combined output and its exit status.
func runCLI(t *testing.T, args ...string) (string, int) {
	t.Helper()
	command := exec.Command(buildBinary(t), args...)
	output, _ := command.CombinedOutput()
	return string(output), command.ProcessState.ExitCode()
}

func TestCLIJobLifecycle(t *testing.T) {
	t.Parallel()
	const name = "clip\x1b[2J\a\nforged"
	target := startSimulator(t, "bay-1", "P1S", 10)
	f := serveFarm(t, simulatorSet{target}, "")
	f.waitForState("bay-1", printer.StateIdle)
	expectCommand := func(role access.Role, expectedStatus int, expectedText string, args ...string) string {
		t.Helper()
		output, actualStatus := runCLI(
			t,
			append(args, "--url", f.url, "--token-file", apitoken.GetTokenPath(f.dataDir, string(role)))...)
		// CSV quotes the newline
		hasInjectedLine := strings.Contains(output, "\nforged") && !slices.Contains(args, "--csv")
		if actualStatus != expectedStatus || !strings.Contains(output, expectedText) ||
			strings.ContainsAny(output, "\x1b\a") ||
			hasInjectedLine {
			t.Fatalf(
				"%q as %s: expected %d and %q, actual %d:\n%s",
				args,
				role,
				expectedStatus,
				expectedText,
				actualStatus,
				output,
			)
		}
		return output
	}
	const operator, agent, viewer = access.RoleOperator, access.RoleAgent, access.RoleViewer
	filePath := writeTempFile(t, "clip.gcode.3mf", sample.Print{Duration: time.Hour}.EncodeBambu())
	expectCommand(viewer, cli.ExitNeedsOperator, "Check plate", "status", "--check")
	expectCommand(viewer, cli.ExitNotPermitted, `"code": "forbidden"`, "clear", "bay-1", "--json")
	expectCommand(
		agent,
		cli.ExitAwaitsApproval,
		"printherd approve",
		"submit",
		filePath,
		"--name",
		name,
		"-n",
		"2",
		"--parts-per-plate",
		"2",
	)
	requestID := strings.Fields(expectCommand(operator, 0, "agent asks", "approve"))[0]
	expectCommand(agent, cli.ExitNotPermitted, "its own request", "approve", requestID)
	expectCommand(operator, 0, "Approved", "approve", requestID)
	expectCommand(viewer, 0, "0/2", "queue")
	expectCommand(viewer, 0, "cleared with `printherd clear`", "queue")
	expectCommand(viewer, 0, "cleared with plate_clear", "queue", "--json")
	expectCommand(operator, 1, "`printherd queue` returns the ids", "queue", "--hold", "missing")
	expectCommand(viewer, 0, "1 job, 0 late", "plan")
	expectCommand(operator, 0, "is clear", "clear", "bay-1")
	f.waitForState("bay-1", printer.StatePrinting)
	expectCommand(viewer, 0, "Printing", "status", "--check")
	expectCommand(operator, 1, "unknown printer", "pause", "missing", "bay-1")
	f.waitForState("bay-1", printer.StatePaused)
	expectCommand(operator, 0, "bay-1", "resume", "bay-1")
	f.waitForState("bay-1", printer.StatePrinting)
	expectCommand(operator, 0, "bay-1", "cancel", "bay-1")
	bustest.WaitUntil(
		t,
		"the plate needs clearing",
		func() bool { return strings.Contains(f.mustRunCLI("status"), "Clear plate") },
	)
	expectCommand(operator, 0, "2 good parts", "clear", "bay-1", "--good", "2")
	expectCommand(viewer, 0, "2/2", "history")
	expectCommand(viewer, 0, ",bay-1,", "history", "--csv")
	expectCommand(viewer, 0, `"alarms": [`, "alarms", "--json")
	expectCommand(viewer, 0, f.url+"/sign-in/", "login")

	const csvText = "Aufträge\r\n\r\nFile;Qty;Name\r\nclip.gcode.3mf;3;Gehäuse\r\n"
	utf16CSV, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(csvText))
	windows1252CSV, _ := charmap.Windows1252.NewEncoder().Bytes([]byte(csvText))
	for _, encodedCSV := range [][]byte{[]byte(csvText), []byte("\uFEFF" + csvText), utf16CSV} {
		expectCommand(operator, 0, "Gehäuse", "import", "--hold", writeTempFile(t, "jobs.csv", encodedCSV))
	}
	expectCommand(operator, 1, "--encoding", "import", writeTempFile(t, "jobs.csv", windows1252CSV))
	expectCommand(
		operator,
		0,
		"Gehäuse",
		"import",
		"--hold",
		"--encoding",
		"windows-1252",
		writeTempFile(t, "jobs.csv", windows1252CSV),
	)
	f.process.kill()
	expectCommand(viewer, cli.ExitUnreachable, "no farm responds", "status")
}

func TestRecommendedCommandsMatchOperations(t *testing.T) {
	t.Parallel()
	catalog, err := serveFarm(t, nil, "").operator.FetchCatalog(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for operationName, command := range output.MapOperationsToCommands() {
		if !slices.ContainsFunc(
			catalog.Operations,
			func(spec operation.Spec) bool { return spec.Name == operationName },
		) {
			t.Errorf("%s is not in the catalog", operationName)
		}
		if kongCtx, err := kong.Trace(
			cli.NewParser(),
			append(strings.Fields(command), "ARGUMENT"),
		); err != nil ||
			kongCtx.Selected() == nil ||
			(kongCtx.Error != nil && !strings.Contains(kongCtx.Error.Error(), "ARGUMENT")) {
			t.Errorf("printherd %s: %v %v", command, err, kongCtx.Error)
		}
	}
}

func TestStatusWatchPrintsChangesAcrossFarmRestart(t *testing.T) {
	t.Parallel()
	target := startSimulator(t, "bay-1", "", 1)
	f := serveFarm(t, simulatorSet{target}, "")
	f.args[len(f.args)-1] = strings.TrimPrefix(f.url, "http://")
	f.waitForState("bay-1", printer.StateIdle)
	startStatusWatch := func(flags ...string) *process {
		return startProcess(t, buildBinary(t), append([]string{
			"status",
			"--watch",
			"--url",
			f.url,
			"--token-file",
			apitoken.GetTokenPath(f.dataDir, "viewer"),
		}, flags...)...)
	}
	textWatcher := startStatusWatch()
	jsonWatcher := startStatusWatch("--json", "bay-1")
	waitForOutputs := func(expectedText, expectedJSON string) {
		t.Helper()
		textWatcher.waitForOutput(t, expectedText)
		jsonWatcher.waitForOutput(t, expectedJSON)
	}
	waitForOutputs("Check plate", `"state":"idle"`)
	f.process.kill()
	waitForOutputs("no farm responds", `"code":"unavailable"`)
	target.BeginMidPrint(simulator.NewSampleJob("part.gcode", 1000), 10)
	f.start()
	waitForOutputs("1 of 1 printer printing", `"state":"printing"`)
	for _, p := range []*process{textWatcher, jsonWatcher} {
		_ = p.Process.Signal(os.Interrupt)
		<-p.exited
		if !p.ProcessState.Success() || strings.Contains(p.output.String(), "\x1b") {
			t.Errorf("%v:\n%q", p.ProcessState, p.output.String())
		}
	}
	previousLine := ""
	for line := range strings.Lines(jsonWatcher.output.String()) {
		if line == previousLine || !json.Valid([]byte(line)) {
			t.Errorf("line is a duplicate or is not JSON: %s", line)
		}
		previousLine = line
	}
}

func TestSlicePrintsSubmitCommand(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "prusa-slicer")
	f := serveFarm(t, simulatorSet{startSimulator(t, "bay-1", "", 1)}, "")
	f.waitForState("bay-1", printer.StateIdle)
	output := f.mustRunCLI(
		"slice",
		"sample:cube-20",
		"--printer",
		"bay-1",
		"--copies",
		"2",
		"--set",
		"layer_height=0.25",
		"--set",
		"initial_layer_print_height=0.25",
	)
	_, command, _ := strings.Cut(output, "To print it: printherd ")
	if !strings.HasPrefix(output, "80 layers, ") || command == "" {
		t.Fatal(output)
	}
	if output := f.mustRunCLI(strings.Fields(command)...); !strings.HasPrefix(output, "Queued 2 parts of ") {
		t.Error(output)
	}
	output, status := runCLI(
		t,
		"slice",
		"sample:cube-20",
		"--set",
		"wall_lops=4",
		"--data",
		f.dataDir,
		"--token-file",
		apitoken.GetTokenPath(f.dataDir, "agent"),
	)
	if status != 1 || !strings.Contains(output, "wall_loops") {
		t.Errorf("a misspelt setting: %d %s", status, output)
	}
}

func TestSubmitReportsQueuedPlate(t *testing.T) {
	t.Parallel()
	f := serveFarm(t, simulatorSet{startSimulator(t, "bay-1", "P1S", 1)}, "")
	f.waitForState("bay-1", printer.StateIdle)
	onePlateProject := sample.Print{}.EncodeBambu()
	if output := f.mustRunCLI(
		"submit",
		writeTempFile(t, "one.gcode.3mf", onePlateProject),
	); strings.Contains(
		output,
		"--plate",
	) {
		t.Error(output)
	}
	twoPlateProject := addSecondPlate(t, onePlateProject)
	if output := f.mustRunCLI(
		"submit",
		writeTempFile(t, "two.gcode.3mf", twoPlateProject),
		"--name",
		"lids",
	); !strings.Contains(
		output,
		"has 2 plates, and this job prints only plate 1.",
	) {
		t.Error(output)
	}
	if output := f.mustRunCLI(
		"submit",
		f.uploadFile("two.gcode.3mf", twoPlateProject),
		"--plate",
		"2",
	); !strings.Contains(
		output,
		"only plate 2.",
	) {
		t.Error(output)
	}
	if output := f.mustRunCLI(
		"submit",
		f.uploadFile("one.gcode.3mf", onePlateProject),
		"--due",
		"2020-03-05",
	); !strings.Contains(
		output,
		"has passed",
	) {
		t.Errorf("expected a warning about the past due date: %s", output)
	}
}

// addSecondPlate returns a copy of the .gcode.3mf project with plate 1 duplicated as plate 2.
func addSecondPlate(t *testing.T, project []byte) []byte {
	reader, err := zip.NewReader(bytes.NewReader(project), int64(len(project)))
	if err != nil {
		t.Fatal(err)
	}
	var buffer bytes.Buffer
	writer := zip.NewWriter(&buffer)
	for _, file := range reader.File {
		err = errors.Join(err, writer.Copy(file))
		if strings.Contains(file.Name, "plate_1.gcode") {
			duplicate := *file
			duplicate.Name = strings.Replace(file.Name, "plate_1", "plate_2", 1)
			err = errors.Join(err, writer.Copy(&duplicate))
		}
	}
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	return buffer.Bytes()
}

func TestHTTPS(t *testing.T) {
	t.Parallel()
	certificateSource := httptest.NewTLSServer(nil)
	certificateSource.Close()
	key, err := x509.MarshalPKCS8PrivateKey(certificateSource.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certFile := writeTempFile(t, "cert.pem", pem.EncodeToMemory(&pem.Block{
		Type:  "CERTIFICATE",
		Bytes: certificateSource.Certificate().Raw,
	}))
	keyFile := writeTempFile(t, "key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	dataDir := t.TempDir()
	farm := startProcess(
		t,
		buildBinary(t),
		"serve",
		"--data",
		dataDir,
		"--listen",
		"127.0.0.1:0",
		"--tls-cert",
		certFile,
		"--tls-key",
		keyFile,
	)
	bustest.WaitUntil(t, "the farm is ready", func() bool { return strings.Contains(farm.output.String(), "is ready") })
	if output, status := runCLI(
		t,
		"login",
		"--viewer",
		"--data",
		dataDir,
	); status != cli.ExitUnreachable ||
		!strings.Contains(output, "--ca-file") {
		t.Errorf("with an unknown certificate: %d %s", status, output)
	}
	if output, _ := runCLI(
		t,
		"login",
		"--viewer",
		"--data",
		dataDir,
		"--ca-file",
		certFile,
	); !strings.HasPrefix(
		output,
		"https://127.0.0.1",
	) {
		t.Error(output)
	}
}

func TestInitWritesValidFilesWithoutOverwriting(t *testing.T) {
	t.Parallel()
	for flag, expected := range map[string]bool{
		"--watch-may-pause":    true,
		"--no-watch-may-pause": false,
		"--log-level=info":     false,
	} {
		dir := filepath.Join(t.TempDir(), "farm")
		output, _ := runCLI(t, "init", dir, flag)
		policy, warnings, err := broker.LoadPolicy(filepath.Join(dir, "policy.json"))
		if _, loadErr := config.Load(
			filepath.Join(dir, paths.DefaultConfig),
			app.NewDrivers().ListKinds(),
		); err != nil || loadErr != nil || len(warnings) > 0 ||
			policy.WatchMayPause != expected {
			t.Errorf("%s: %+v %v %v %v\n%s", flag, policy, warnings, err, loadErr, output)
		}
		_ = os.Remove(filepath.Join(dir, "policy.json"))
		if output, status := runCLI(t, "init", dir); status != 1 || !strings.Contains(output, "exists") {
			t.Errorf("a second init: %d %s", status, output)
		}
	}
}

func TestStatusShowsUnpausablePrint(t *testing.T) {
	t.Parallel()
	printers := simulatorSet{startSimulator(t, "bay-1", "P1S", 10), startSimulator(t, "bay-2", "P1S", 10)}
	f := serveFarm(t, printers, "")
	f.waitForPrinters(printers)
	f.mustRunCLI("clear", "bay-1", "bay-2")
	f.mustRunCLI(
		"submit",
		writeTempFile(t, "clip.gcode.3mf", sample.Print{Duration: time.Hour}.EncodeBambu()),
		"-n",
		"2",
	)
	f.waitForState("bay-1", printer.StatePrinting)
	f.waitForState("bay-2", printer.StatePrinting)
	f.mustRunCLI("pause", "bay-2")
	printers[0].InjectFault(simulator.DeveloperModeOff)
	bustest.WaitUntil(t, "status shows the read-only printer", func() bool {
		output := f.mustRunCLI("status")
		return strings.Contains(output, "1 of 2 printers printing, 1 paused") &&
			strings.Contains(output, "Printing, read-only")
	})
	if output, status := runCLI(
		t,
		"status",
		"--check",
		"bay-1",
		"--url",
		f.url,
		"--token-file",
		apitoken.GetTokenPath(f.dataDir, "viewer"),
	); status != cli.ExitNeedsOperator ||
		!strings.Contains(output, "bay-1 cannot be paused or started: Developer Mode is off") {
		t.Errorf("status %d: %s", status, output)
	}
}
