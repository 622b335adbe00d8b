package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/storage/datadir"
)

// mountTmpfs mounts a tmpfs of the given size in a new mount namespace, and returns its path under /proc/PID/root.
func mountTmpfs(t *testing.T, size string) string {
	dir := t.TempDir()
	mountArgs := []string{
		"-Urm",
		"sh",
		"-c",
		`mount -t tmpfs -o size="$1" disk "$0" && echo mounted && exec sleep "$2"`,
		dir,
		size,
	}
	if output, err := exec.Command("unshare", append(mountArgs, "0")...).CombinedOutput(); err != nil {
		t.Skipf("cannot create a mount namespace: %v %s", err, output)
	}
	namespaceProcess := startProcess(t, "unshare", append(mountArgs, "3600")...)
	bustest.WaitUntil(
		t,
		"the disk is mounted",
		func() bool { return strings.Contains(namespaceProcess.output.String(), "mounted") },
	)
	return fmt.Sprintf("/proc/%d/root%s", namespaceProcess.Process.Pid, dir)
}

func TestFullDiskRejectsJobsButAllowsPauseAndAlarm(t *testing.T) {
	t.Parallel()
	diskDir := mountTmpfs(t, "80m")
	printers := simulatorSet{startSimulator(t, "bay-1", "", 1), startSimulator(t, "bay-2", "", 1)}
	f := &servedFarm{t: t, dataDir: filepath.Join(diskDir, "data")}
	f.args = []string{
		buildBinary(t),
		"serve",
		"--config",
		writePrintersConfig(t, printers),
		"--data",
		f.dataDir,
		"--listen",
		"127.0.0.1:0",
	}
	f.start()
	f.waitForPrinters(printers)
	requireDiskFullError := func(description string, err error) {
		t.Helper()
		if errcode.CodeOf(err) != errcode.Storage || !strings.Contains(err.Error(), "is full") {
			t.Fatalf("%s: expected a disk-full error, actual %s: %v", description, errcode.CodeOf(err), err)
		}
	}

	// An oversized upload is rejected, and the space that it used is freed.
	oversizedContent := strings.Repeat("; filling\n", 10_000_000)
	_, err := f.operator.Upload(
		t.Context(),
		"huge.gcode",
		strings.NewReader(oversizedContent),
		int64(len(oversizedContent)),
	)
	requireDiskFullError("a file larger than the disk", err)
	bustest.WaitUntil(t, "a file of several chunks fits", func() bool {
		content := string(sample.Print{}.EncodeKlipper()) + oversizedContent[:3_000_000]
		_, err := f.operator.Upload(t.Context(), "fits.gcode", strings.NewReader(content), int64(len(content)))
		return err == nil
	})
	fileID := f.uploadFile("part.gcode", sample.Print{}.EncodeKlipper())
	jobID := f.submitJob(fileID, 4)
	for _, target := range printers {
		f.mustRun[queueapi.PlateClearResult]("plate_clear", queueapi.PlateClearInput{PrinterID: target.entry.ID})
		target.SetSpeed(200)
		f.waitForState(target.entry.ID, printer.StatePrinting)
		target.SetSpeed(1)
	}

	// Another program fills the disk between two checks of the disk monitor, so a store write itself may fail with
	// ENOSPC.
	fillerPath := filepath.Join(diskDir, "filler")
	if err := os.WriteFile(fillerPath, []byte(oversizedContent), 0o600); err == nil {
		t.Fatal("the disk is not full")
	}
	acceptedCount := 0
	for err = nil; err == nil; acceptedCount++ {
		err = f.tryCall("job_submit", queueapi.JobSubmitInput{
			FileID: fileID,
			Hold:   true,
			Name:   strings.Repeat("x", 200),
		})
	}
	requireDiskFullError("a new job", err)
	f.mustRun[wire.RawJSON]("printer_pause", printer.Ref{PrinterID: "bay-1"})
	f.waitForState("bay-1", printer.StatePaused)
	printers[1].InjectFault(simulator.Runout)
	bustest.WaitUntil(t, "the runout raises an alarm", func() bool {
		return strings.Contains(string(f.mustCall[wire.RawJSON]("alarm_list", wire.None{})), `"printer":"bay-2"`)
	})

	var reportResult watchapi.ReportResult
	for layer := 1; layer <= 5; layer++ {
		reportResult = f.mustRun[watchapi.ReportResult]("watch_report", watchapi.Measurement{
			PrinterID:   "bay-1",
			Signal:      "warp",
			LayerNumber: layer,
			ValueMM:     0.8,
			ToleranceMM: 0.5,
		})
	}
	if reportResult.Level != watchapi.LevelStop {
		t.Errorf("five readings over the tolerance gave %+v, expected a STOP", reportResult)
	}
	f.mustRun[watchapi.AlarmAck]("alarm_ack", watchapi.AlarmRef{AlarmID: reportResult.AlarmID})

	if err := os.Remove(fillerPath); err != nil {
		t.Fatal(err)
	}
	printers[1].ClearFault(simulator.Runout)
	for _, printer := range printers {
		printer.Resume()
	}
	f.operateUntilJobDone(printers, jobID)
	printers.checkStartCount(t, 4)
	bustest.WaitUntil(t, "a new job is accepted", func() bool {
		return f.tryCall("job_submit", queueapi.JobSubmitInput{FileID: fileID, Hold: true}) == nil
	})
	f.waitForSeries("printherd_bus_stores_healthy 1")
	f.waitForSeries("printherd_action_log_backlog 0")
	bustest.WaitUntil(
		t,
		"the store watchers have resumed",
		func() bool { return f.getPrinter("bay-1").PlateState == queueapi.PlateClear },
	)
	f.process.kill()
	f.start()
	if heldJobs := f.mustCall[queueapi.JobList](
		"job_list",
		queueapi.JobListInput{State: "held"},
	); heldJobs.TotalCount != acceptedCount {
		t.Errorf("%d held jobs were accepted, and %d are stored", acceptedCount, heldJobs.TotalCount)
	}
	if log := string(
		f.mustCall[wire.RawJSON]("action_log", bustest.Args{"printer": "bay-1", "skip_reads": true}),
	); !strings.Contains(
		log,
		"printer_pause",
	) {
		t.Errorf("the pause was never logged: %s", log)
	}
	checkPauseAfterRestartOnFullDisk(f, printers[0], fillerPath)
}

func checkPauseAfterRestartOnFullDisk(f *servedFarm, target simulatedPrinter, fillerPath string) {
	fileID := f.uploadFile("part.gcode", sample.Print{}.EncodeKlipper())
	f.mustRun[queueapi.Job]("job_submit", queueapi.JobSubmitInput{FileID: fileID, Printers: []string{target.entry.ID}})
	target.SetSpeed(200)
	f.waitForState(target.entry.ID, printer.StatePrinting)
	target.SetSpeed(1)
	f.process.kill()
	freeBytes, err := datadir.GetFreeBytes(f.dataDir)
	if err != nil || os.WriteFile(fillerPath, make([]byte, freeBytes-1<<20), 0o600) != nil {
		f.t.Fatal("could not fill the disk", err)
	}
	_ = os.Remove(paths.GetAddressPath(f.dataDir))
	f.process = startProcess(f.t, f.args[0], f.args[1:]...)
	bustest.WaitUntil(f.t, "a pause succeeds", func() bool {
		address, _ := os.ReadFile(paths.GetAddressPath(f.dataDir))
		f.operator.URL = string(address)
		return f.tryCall("printer_pause", printer.Ref{PrinterID: target.entry.ID}) == nil
	})
	f.waitForState(target.entry.ID, printer.StatePaused)
	if err := os.Remove(fillerPath); err != nil {
		f.t.Fatal(err)
	}
	bustest.WaitUntil(
		f.t,
		"the queue accepts jobs",
		func() bool { return f.tryCall("job_submit", queueapi.JobSubmitInput{FileID: fileID}) == nil },
	)
}
