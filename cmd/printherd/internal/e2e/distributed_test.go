package e2e

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/testenv"
)

// formatOnlyFlagExcept returns an --only flag with every service except those in excluded.
func formatOnlyFlagExcept(excluded ...bus.User) string {
	var names []string
	for _, user := range app.ListServiceNames() {
		if !slices.Contains(excluded, user) {
			names = append(names, string(user))
		}
	}
	return "--only=" + strings.Join(names, ",")
}

func newDiscardLogger() *slog.Logger { return slog.New(slog.DiscardHandler) }

func findFreeAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func (f *servedFarm) getConfigPath() string { return f.args[3] }

// issueCredential writes a credential for user and returns its path. A non-empty proxyAddress replaces directAddress in
// the credential.
func (f *servedFarm) issueCredential(user, directAddress, proxyAddress string) string {
	path := filepath.Join(f.t.TempDir(), "credential")
	f.mustRunCLI("bus", "credential", user, "--config", f.getConfigPath(), "-o", path)
	text, err := os.ReadFile(path)
	if err != nil {
		f.t.Fatal(err)
	}
	if proxyAddress == "" {
		return path
	}
	return writeTempFile(f.t, "credential", []byte(strings.ReplaceAll(string(text), directAddress, proxyAddress)))
}

// startWithCredential starts and returns a process that serves printers, and shares only the file at credentialPath
// with the hub.
func startWithCredential(t testing.TB, credentialPath string, printers ...simulatedPrinter) *process {
	return startProcess(
		t,
		buildBinary(t),
		"serve",
		"--credential",
		credentialPath,
		"--data",
		t.TempDir(),
		"--config",
		writePrintersConfig(t, printers),
	)
}

func writePrintersConfig(t testing.TB, printers simulatorSet) string {
	var entries []config.Printer
	for _, printer := range printers {
		entries = append(entries, printer.entry)
	}
	text, err := config.EncodePrinters(entries)
	if err != nil {
		t.Fatal(err)
	}
	return writeTempFile(t, "printherd.yaml", text)
}

// requireFailure waits for the process to exit, and requires status 1 and expectedMessage in its output.
func (p *process) requireFailure(t testing.TB, expectedMessage string) {
	t.Helper()
	bustest.WaitUntil(t, "the process exits", func() bool {
		select {
		case <-p.exited:
			return true
		default:
			return false
		}
	})
	if p.ProcessState.ExitCode() != 1 || !strings.Contains(p.output.String(), expectedMessage) {
		t.Fatalf("expected a failure with %q, actual %v:\n%s", expectedMessage, p.ProcessState, p.output.String())
	}
}

func (f *servedFarm) tryCall(operationName string, args any) error {
	_, err := operation.CallByName[wire.RawJSON](context.Background(), f.operator, operationName, args)
	return err
}

func (f *servedFarm) waitForPrinters(printers simulatorSet) {
	f.t.Helper()
	bustest.WaitUntil(f.t, "the queue has every printer, idle", func() bool {
		printerList, _ := operation.CallByName[fleetapi.PrinterList](
			context.Background(),
			f.operator,
			"printer_list",
			fleetapi.PrinterListInput{State: printer.StateIdle},
		)
		status, _ := operation.CallByName[queueapi.QueueStatus](
			context.Background(),
			f.operator,
			"queue_status",
			wire.None{},
		)
		return len(printerList.Printers) == len(printers) && len(status.Printers) == len(printers)
	})
}

func (f *servedFarm) scrapeMetrics() string {
	f.t.Helper()
	text, err := f.operator.Do(context.Background(), http.MethodGet, "/metrics", nil, 0)
	if err != nil {
		f.t.Fatal(err)
	}
	return string(text) + "\n"
}

func (f *servedFarm) waitForSeries(series string) {
	f.t.Helper()
	bustest.WaitUntil(
		f.t,
		"a scrape has "+series,
		func() bool { return strings.Contains(f.scrapeMetrics(), "\n"+series) },
	)
}

func (f *servedFarm) submitJob(fileID string, copyCount int) string {
	f.t.Helper()
	return f.mustRun[queueapi.Job](
		"job_submit",
		queueapi.JobSubmitInput{FileID: fileID, CopyCount: copyCount, Color: "any"},
	).JobID
}

// runOperatorPass finishes each running print on printers immediately, and clears each occupied plate. It ignores call
// errors.
func (f *servedFarm) runOperatorPass(printers simulatorSet) {
	// A request that was in flight through a killed node never gets a response.
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	status, _ := operation.CallByName[queueapi.QueueStatus](ctx, f.operator, "queue_status", wire.None{})
	for _, printerStatus := range status.Printers {
		for _, printer := range printers {
			switch currentAttempt := printerStatus.CurrentAttempt; {
			case printer.entry.ID != printerStatus.PrinterID:
			case currentAttempt != nil && currentAttempt.State == queueapi.AttemptPrinting:
				printer.Finish()
			case printerStatus.PlateState == queueapi.PlateUnknown,
				currentAttempt != nil && currentAttempt.State == queueapi.AttemptFinished:
				printer.RemovePart()
				input := queueapi.PlateClearInput{PrinterID: printerStatus.PrinterID, PrintID: printerStatus.PrintID}
				if currentAttempt != nil && currentAttempt.StopAlarmCode != "" {
					input.GoodPartCount = &currentAttempt.PartCount
				}
				_, _ = operation.CallByName[operation.Outcome](ctx, f.operator, "plate_clear", input)
			}
		}
	}
}

func (f *servedFarm) operateUntilJobDone(printers simulatorSet, jobID string) {
	f.t.Helper()
	defer func() {
		if f.t.Failed() {
			status, err := operation.CallByName[wire.RawJSON](
				context.Background(),
				f.operator,
				"queue_status",
				wire.None{},
			)
			f.t.Logf("%d prints were started. The queue: %s %v", printers.countStarts(), status, err)
		}
	}()
	bustest.WaitUntil(f.t, "the job is done", func() bool {
		f.runOperatorPass(printers)
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		job, _ := operation.CallByName[queueapi.Job](ctx, f.operator, "job_get", queueapi.JobRef{JobID: jobID})
		return job.State == queueapi.JobDone
	})
}

func (set simulatorSet) countStarts() (startCount int) {
	for _, printer := range set {
		startCount += len(printer.Starts())
	}
	return startCount
}

// checkStartCount checks in the simulators' own records that exactly copyCount prints started, each safely and once.
func (set simulatorSet) checkStartCount(t testing.TB, copyCount int) {
	t.Helper()
	startedFiles := map[string]bool{}
	for _, printer := range set {
		for _, start := range printer.Starts() {
			if start.WasPlateOccupied || start.WasBusy || startedFiles[start.FileName] {
				t.Errorf("%s received a start that was repeated or unsafe: %+v", printer.entry.ID, start)
			}
			startedFiles[start.FileName] = true
		}
	}
	if len(startedFiles) != copyCount {
		t.Errorf("%d prints were started for %d copies", len(startedFiles), copyCount)
	}
}

// tcpProxy forwards TCP connections to one address, records the client's traffic, and can simulate a partition.
type tcpProxy struct {
	address        string
	isDisconnected atomic.Bool
	mu             sync.Mutex
	conns          []net.Conn
	traffic        syncBuffer
}

func startTCPProxy(t testing.TB, targetAddress string) *tcpProxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	proxy := &tcpProxy{address: listener.Addr().String()}
	var proxyGroup sync.WaitGroup
	proxyGroup.Go(func() {
		for {
			clientConn, err := listener.Accept()
			if err != nil {
				return
			}
			serverConn, err := net.Dial("tcp", targetAddress)
			proxy.mu.Lock()
			proxy.conns = append(proxy.conns, clientConn)
			if err == nil {
				proxy.conns = append(proxy.conns, serverConn)
				proxyGroup.Go(func() { _, _ = io.Copy(io.MultiWriter(serverConn, &proxy.traffic), clientConn) })
				proxyGroup.Go(func() { _, _ = io.Copy(clientConn, serverConn) })
			}
			proxy.mu.Unlock()
			if err != nil || proxy.isDisconnected.Load() {
				proxy.closeConnections()
			}
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		proxy.disconnect()
		proxyGroup.Wait()
	})
	return proxy
}

func (p *tcpProxy) disconnect() {
	p.isDisconnected.Store(true)
	p.closeConnections()
}

func (p *tcpProxy) closeConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns = nil
}

func TestSitePartitionKeepsDataAndRepeatsNoStart(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "prusa-slicer")
	printers := simulatorSet{
		startSimulator(t, "far-1", "", 1),
		startSimulator(t, "far-2", "", 1),
		startSimulator(t, "far-3", "P1S", 1),
	}
	clientAddress := findFreeAddress(t)
	siteAddress := findFreeAddress(t)
	f := serveFarm(
		t,
		nil,
		fmt.Sprintf("bus: {listen: %q, site_listen: %q, sites: [annex]}\n", clientAddress, siteAddress),
		formatOnlyFlagExcept(bus.UserWorker, bus.UserConnectors),
	)
	proxy := startTCPProxy(t, siteAddress)
	siteCredential := f.issueCredential("site-annex", siteAddress, proxy.address)
	workerCredential := f.issueCredential("worker", "", "")
	site := startWithCredential(t, siteCredential, printers...)
	worker := startWithCredential(t, workerCredential)
	startWithCredential(t, workerCredential)
	f.waitForPrinters(printers)
	worker.waitForOutput(t, "joined the hub")
	site.waitForOutput(t, "joined the hub")
	if strings.Contains(site.output.String(), "restarting a service") {
		t.Errorf("a service restarted during the first connection:\n%s", site.output.String())
	}
	bustest.WaitUntil(t, "one scrape covers both workers and the site", func() bool {
		text := f.scrapeMetrics()
		return strings.Count(text, `service="worker"} 1`) == 2 &&
			strings.Contains(text, `printherd_upload_bytes_total{process="annex"}`)
	})
	if output := f.mustRunCLI(
		"doctor",
		"--credential",
		siteCredential,
		"--credential",
		workerCredential,
	); strings.Count(
		output,
		"the clocks agree",
	) != 2 {
		t.Errorf("doctor:\n%s", output)
	}
	startWithCredential(t, siteCredential, printers[0]).requireFailure(t, "the printer far-1 is already run by process")

	sliceResult := f.mustRun[struct {
		FileID string `json:"file_id"`
	}]("slice", bustest.Args{"model": "sample:cube-20", "wait_s": 50})
	if sliceResult.FileID == "" {
		t.Fatal("the workers sliced nothing")
	}
	// The file has several chunks, so that it is fetched through the proxy in several requests.
	paddedContent := append(sample.Print{}.EncodeKlipper(), strings.Repeat("; filling\n", 250_000)...)
	const copyCount = 7
	jobID := f.mustRun[queueapi.Job]("job_submit", queueapi.JobSubmitInput{
		FileID:             f.uploadFile("part.gcode", paddedContent),
		AlternativeFileIDs: []string{f.uploadFile("part.gcode.3mf", sample.Print{}.EncodeBambu())},
		CopyCount:          copyCount,
	}).JobID

	// Disconnect in the worst case: a printer has accepted a start command, and the hub has not received the
	// confirmation.
	var once sync.Once
	printers[0].OnChange(func() {
		if len(printers[0].Starts()) > 0 {
			once.Do(proxy.disconnect)
		}
	})
	bustest.WaitUntil(t, "a print has started", func() bool {
		f.runOperatorPass(printers)
		return proxy.isDisconnected.Load()
	})
	f.waitForSeries("printherd_bus_sites_connected 0")
	printers[0].Finish()
	f.waitForState("far-1", printer.StateOffline)
	site.waitForOutput(t, "disconnected from the hub")
	proxy.isDisconnected.Store(false)
	site.waitForOutput(t, "reconnected to the hub")
	f.operateUntilJobDone(printers, jobID)
	printers.checkStartCount(t, copyCount)

	if traffic := proxy.traffic.String(); strings.Contains(traffic, "telemetry") ||
		strings.Contains(traffic, "site-annex") {
		t.Error("the site connection is not encrypted")
	}
	_ = filepath.WalkDir(f.dataDir, func(path string, _ os.DirEntry, _ error) error {
		if data, _ := os.ReadFile(
			path,
		); strings.Contains(
			string(data),
			bambu.GetConfig(printers[2].entry).AccessCode.Reveal(),
		) {
			t.Errorf("a printer's access code has reached the hub's %s", path)
		}
		return nil
	})
	_ = site.Process.Signal(syscall.SIGTERM)
	<-site.exited
	if !site.ProcessState.Success() {
		t.Errorf("the site did not stop cleanly: %v", site.ProcessState)
	}
	f.process.kill()
	worker.waitForOutput(t, "disconnected from the hub")
}

func TestDuplicateServiceIsRejectedAndKilledServiceIsReplaced(t *testing.T) {
	t.Parallel()
	printers := simulatorSet{startSimulator(t, "bay-1", "", 1)}
	f := serveFarm(t, printers, "", formatOnlyFlagExcept(bus.UserQueue))
	startService := func(serviceName string) *process {
		return startProcess(
			t,
			buildBinary(t),
			"serve",
			"--data",
			f.dataDir,
			"--only",
			serviceName,
			"--config",
			f.getConfigPath(),
		)
	}
	firstQueue := startService("queue")
	f.waitForPrinters(printers)
	jobID := f.submitJob(f.uploadFile("part.gcode", sample.Print{}.EncodeKlipper()), 2)
	startService(
		"queue",
	).requireFailure(t, fmt.Sprint("the queue service is already run by process ", firstQueue.Process.Pid))
	startService("connectors").requireFailure(t, "the printer bay-1 is already run by")
	startService(
		"watch",
	).requireFailure(t, fmt.Sprint("the watch service is already run by process ", f.process.Process.Pid))

	firstQueue.kill()
	startService("queue")
	f.operateUntilJobDone(printers, jobID)
	printers.checkStartCount(t, 2)
}

func TestCredentialOfOtherFarmIsRejected(t *testing.T) {
	t.Parallel()
	farmAddress := findFreeAddress(t)
	otherAddress := findFreeAddress(t)
	serveFarm(t, nil, fmt.Sprintf("bus: {listen: %q}\n", farmAddress))
	otherFarm := serveFarm(t, nil, fmt.Sprintf("bus: {listen: %q}\n", otherAddress))
	startWithCredential(
		t,
		otherFarm.issueCredential("worker", otherAddress, farmAddress),
	).requireFailure(t, "the credential does not match the current bus.key of the farm at")
	output, err := exec.Command(
		buildBinary(t),
		"bus",
		"credential",
		"site-annex",
		"--data",
		otherFarm.dataDir,
		"--config",
		otherFarm.getConfigPath(),
	).
		CombinedOutput()
	if err == nil || !strings.Contains(string(output), "Declare a new site in bus.sites") {
		t.Errorf("expected an error for an unconfigured site, actual %v: %s", err, output)
	}
}
