package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/httpclient"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/internal/demo"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	bambusim "github.com/printherd/printherd/connectors/bambu/sim"
	klippersim "github.com/printherd/printherd/connectors/moonraker/sim"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/storage/apitoken"
)

const buildDirVariable = "TEST_BUILD_DIRECTORY"

// mainPackage is the directory of the printherd command.
const mainPackage = "../.."

// simulatedPrinter is a running simulated printer of any family.
type simulatedPrinter struct {
	*simulator.Machine
	entry config.Printer
	close func()
}

type simulatorSet []simulatedPrinter

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "printherd-build-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	_ = os.Setenv(buildDirVariable, dir)
	m.Run()
}

// buildBinary builds printherd without cgo, as a release does, on the first call, and returns its path.
func buildBinary(t testing.TB) string {
	t.Helper()
	path := filepath.Join(os.Getenv(buildDirVariable), "printherd")
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	if _, err := os.Stat(path); err != nil {
		buildCommand := exec.Command("go", "build", "-o", path, mainPackage)
		buildCommand.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := buildCommand.CombinedOutput(); err != nil {
			t.Fatalf("build: %v\n%s", err, output)
		}
	}
	return path
}

// syncBuffer is a buffer that is safe for concurrent use.
type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (s *syncBuffer) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buffer.Write(p)
}

func (s *syncBuffer) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buffer.String()
}

// process is a program that runs until the test ends.
type process struct {
	*exec.Cmd
	output syncBuffer
	exited chan struct{}
}

func startProcess(t testing.TB, program string, args ...string) *process {
	t.Helper()
	return startProcessIn(t, "", program, args...)
}

func startProcessIn(t testing.TB, dir, program string, args ...string) *process {
	t.Helper()
	p := &process{Cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.Dir, p.Stdout, p.Stderr = dir, &p.output, &p.output
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = p.Wait()
	}()
	t.Cleanup(func() {
		p.kill()
		if strings.Contains(p.output.String(), bus.AsyncErrorMessage) || t.Failed() {
			t.Errorf("output of %v:\n%s", args, p.output.String())
		}
	})
	return p
}

// waitForOutput waits until the output of the process contains text.
func (p *process) waitForOutput(t testing.TB, text string) {
	t.Helper()
	bustest.WaitUntil(t, "the process prints "+text, func() bool { return strings.Contains(p.output.String(), text) })
}

// kill sends SIGKILL and waits for the process to exit.
func (p *process) kill() {
	_ = p.Process.Kill()
	<-p.exited
}

// servedFarm is a subprocess of the built binary that serves a data directory.
type servedFarm struct {
	t       testing.TB
	dataDir string
	workDir string
	args    []string
	process *process
	url     string
	// operator and agent are HTTP clients of the farm, with the token of each role.
	operator, agent *httpclient.Client
}

// serveFarm runs `printherd serve` on printers, with extraConfig appended to the configuration and flags to the
// arguments, and returns the farm.
func serveFarm(t testing.TB, printers simulatorSet, extraConfig string, flags ...string) *servedFarm {
	t.Helper()
	return runFarm(t, append([]string{"serve", "--config", writeFarmConfig(t, printers, extraConfig)}, flags...)...)
}

// writeFarmConfig writes a configuration of printers followed by extraConfig, and returns its path.
func writeFarmConfig(t testing.TB, printers simulatorSet, extraConfig string) string {
	t.Helper()
	var entries []config.Printer
	for _, printer := range printers {
		entries = append(entries, printer.entry)
	}
	text, err := config.EncodePrinters(entries)
	if err != nil {
		t.Fatal(err)
	}
	return writeTempFile(t, "printherd.yaml", append(text, extraConfig...))
}

// runFarm runs args, a serve or demo command, on a new data directory and a free port, and returns the farm.
func runFarm(t testing.TB, args ...string) *servedFarm {
	t.Helper()
	f := newFarm(t, args...)
	f.start()
	return f
}

// newFarm returns a farm for the command line args. It has not been started, and its data directory does not exist yet.
func newFarm(t testing.TB, args ...string) *servedFarm {
	t.Helper()
	f := &servedFarm{t: t, dataDir: filepath.Join(t.TempDir(), "data")}
	f.args = append([]string{buildBinary(t)}, append(args, "--data", f.dataDir, "--listen", "127.0.0.1:0")...)
	return f
}

// start launches the binary with f.args, and waits until the farm is ready. It can be called again after a kill.
func (f *servedFarm) start() {
	f.t.Helper()
	_ = os.Remove(paths.GetAddressPath(f.dataDir))
	f.process = startProcessIn(f.t, f.workDir, f.args[0], f.args[1:]...)
	bustest.WaitUntil(f.t, "the farm is ready", func() bool {
		select {
		case <-f.process.exited:
			f.t.Fatal("the farm exited")
		default:
		}
		address, _ := os.ReadFile(paths.GetAddressPath(f.dataDir))
		f.url = string(address)
		_, err := (&httpclient.Client{URL: f.url, HTTP: &http.Client{}}).Do(
			context.Background(),
			http.MethodGet,
			"/healthz",
			nil,
			0,
		)
		return err == nil
	})
	f.operator, f.agent = f.newClient(access.RoleOperator), f.newClient(access.RoleAgent)
}

func (f *servedFarm) newClient(role access.Role) *httpclient.Client {
	token, err := os.ReadFile(apitoken.GetTokenPath(f.dataDir, string(role)))
	if err != nil {
		f.t.Fatal(err)
	}
	return &httpclient.Client{URL: f.url, Token: strings.TrimSpace(string(token)), HTTP: &http.Client{}}
}

// mustRunCLI runs the command line args against the farm as the operator, and returns its combined output.
func (f *servedFarm) mustRunCLI(args ...string) string {
	f.t.Helper()
	command := exec.Command(buildBinary(f.t), args...)
	command.Env = append(
		os.Environ(),
		"PRINTHERD_DATA="+f.dataDir,
		"PRINTHERD_TOKEN_FILE="+apitoken.GetTokenPath(f.dataDir, string(access.RoleOperator)),
	)
	output, err := command.CombinedOutput()
	if err != nil {
		f.t.Fatalf("printherd %v: %v\n%s", args, err, output)
	}
	return string(output)
}

// mustCall calls operationName with args as the operator, and returns its response.
func (f *servedFarm) mustCall[Out any](operationName string, args any) Out {
	f.t.Helper()
	out, err := operation.CallByName[Out](context.Background(), f.operator, operationName, args)
	if err != nil {
		f.t.Fatalf("%s: %v", operationName, err)
	}
	return out
}

// mustRun calls the gated operation operationName with args as the operator, and returns its result.
func (f *servedFarm) mustRun[Out any](operationName string, args any) Out {
	f.t.Helper()
	return mustDecodeResult[Out](f.t, f.mustCall[operation.Outcome](operationName, args))
}

func mustDecodeResult[Out any](t testing.TB, outcome operation.Outcome) (out Out) {
	t.Helper()
	if err := wire.Unmarshal(outcome.Result, &out); err != nil || outcome.Status != operation.StatusDone {
		t.Fatalf("expected a result, actual %+v (%v)", outcome, err)
	}
	return out
}

func (f *servedFarm) uploadFile(name string, content []byte) (fileID string) {
	f.t.Helper()
	var outcome operation.Outcome
	response, err := f.operator.Upload(context.Background(), name, bytes.NewReader(content), int64(len(content)))
	if err != nil || wire.Unmarshal(response, &outcome) != nil {
		f.t.Fatalf("upload %s: %v", name, err)
	}
	return mustDecodeResult[libraryapi.InspectedFile](f.t, outcome).FileID
}

func (f *servedFarm) getPrinter(id string) fleetapi.PrinterDetail {
	f.t.Helper()
	return f.mustCall[fleetapi.PrinterDetail]("printer_status", printer.Ref{PrinterID: id})
}

func (f *servedFarm) waitForState(id string, state printer.State) {
	f.t.Helper()
	bustest.WaitUntil(f.t, fmt.Sprint(id, " is ", state), func() bool { return f.getPrinter(id).State == state })
}

func writeTempFile(t testing.TB, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// startSimulator returns a simulated printer called id that runs at speed. It is the Bambu printer model, or a Klipper
// printer if model is "". spools defaults to green PLA.
func startSimulator(t testing.TB, id, model string, speed float64, spools ...simulator.Filament) simulatedPrinter {
	t.Helper()
	if len(spools) == 0 {
		spools = []simulator.Filament{{Material: "PLA", Color: demo.Green}}
	}
	if model == "" {
		p, err := klippersim.New(klippersim.Options{ID: id, Speed: speed, Filaments: spools})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(p.Close)
		return simulatedPrinter{p.Machine, p.Config(), p.Close}
	}
	p, err := bambusim.New(bambusim.Options{ID: id, Model: model, Speed: speed, Filaments: spools})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return simulatedPrinter{p.Machine, p.Config(), p.Close}
}
