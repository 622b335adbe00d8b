package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/storage/auditlog"
	"github.com/printherd/printherd/services/broker"
)

// listStoredIDs returns the prefixed id of every job, sliced file and history row.
func (f *servedFarm) listStoredIDs() (ids []string) {
	for _, job := range f.mustCall[queueapi.JobList](
		"job_list",
		queueapi.JobListInput{State: "all", Limit: 1000},
	).Jobs {
		ids = append(ids, "job "+job.JobID)
	}
	for _, row := range f.mustCall[historyapi.History](
		"history_list",
		historyapi.HistoryInput{Since: "2020-01-01", Limit: 10_000},
	).Attempts {
		ids = append(ids, "row "+row.ID)
	}
	for _, file := range f.mustCall[struct {
		Files []struct {
			ID string `json:"file_id"`
		} `json:"files"`
	}]("file_list", bustest.Args{"limit": 100, "kind": "sliced"}).Files {
		ids = append(ids, "file "+file.ID)
	}
	return ids
}

// terminate sends SIGTERM and requires exit status 0.
func (f *servedFarm) terminate() {
	f.t.Helper()
	_ = f.process.Process.Signal(syscall.SIGTERM)
	if status := f.waitForExit(); status != 0 {
		f.t.Fatalf("expected exit status 0 after SIGTERM, actual %d", status)
	}
}

// cloneWithNewDataDir returns an unstarted farm with the same arguments and a new data directory.
func (f *servedFarm) cloneWithNewDataDir() *servedFarm {
	clone := &servedFarm{t: f.t, dataDir: filepath.Join(f.t.TempDir(), "data"), args: slices.Clone(f.args)}
	clone.args[slices.Index(f.args, f.dataDir)] = clone.dataDir
	return clone
}

func TestBackupUnderLoadRestoresAllDataWithoutStartingJobs(t *testing.T) {
	t.Parallel()
	printers := simulatorSet{
		startSimulator(t, "bay-1", "", 1),
		startSimulator(t, "bay-2", "", 1),
		startSimulator(t, "bay-3", "", 1),
	}
	// The policy requires no job authorization on these printers, so only the hold prevents a restored job from
	// starting.
	policyPath := writeTempFile(
		t,
		"policy.json",
		[]byte(`{"printers": {"bay-1": {"start": "allow"}, "bay-2": {"start": "allow"}}}`),
	)
	f := serveFarm(t, printers, "", "--policy", policyPath)
	f.waitForPrinters(printers)
	largeFileID := f.uploadFile(
		"large.gcode",
		append(sample.Print{}.EncodeKlipper(), strings.Repeat("; filling\n", 2_000_000)...),
	)
	longJobID := f.submitJob(f.uploadFile("part.gcode", sample.Print{}.EncodeKlipper()), 10_000)
	if _, err := f.agent.Send(t.Context(), operation.Call{
		Operation: "job_cancel",
		Args:      wire.RawJSON(`{"job_id":"` + longJobID + `"}`),
	}); err != nil {
		t.Fatal(err)
	}

	loadCtx, stopLoad := context.WithCancel(t.Context())
	var loadGroup sync.WaitGroup
	loadGroup.Go(func() {
		for loadCtx.Err() == nil {
			f.runOperatorPass(printers)
			time.Sleep(time.Millisecond)
		}
	})
	loadGroup.Go(func() {
		for n := 0; loadCtx.Err() == nil && n < 90; n++ {
			f.submitJob(f.uploadFile("more.gcode", sample.Print{Name: fmt.Sprint(n)}.EncodeKlipper()), 1)
			time.Sleep(30 * time.Millisecond)
		}
	})
	bustest.WaitUntil(t, "more than 12 prints have started", func() bool { return printers.countStarts() > 12 })
	idsBefore, backupDir := f.listStoredIDs(), t.TempDir()
	f.mustRunCLI("backup", backupDir)
	stopLoad()
	loadGroup.Wait()
	f.terminate()
	backupPaths, _ := filepath.Glob(filepath.Join(backupDir, "*"))
	if info, err := os.Stat(backupPaths[0]); err != nil || len(backupPaths) != 1 || info.Mode().Perm() != 0o600 {
		t.Fatalf("expected one private file, actual %v (%v)", backupPaths, err)
	}
	for _, printer := range printers {
		printer.Finish()
	}
	startCount := printers.countStarts()

	restoredFarm := f.cloneWithNewDataDir()
	restoredFarm.mustRunCLI("restore", backupPaths[0])
	restoredFarm.start()
	restoredFarm.waitForPrinters(printers)
	idsAfter := restoredFarm.listStoredIDs()
	for _, id := range idsBefore {
		if !slices.Contains(idsAfter, id) {
			t.Errorf("%s is missing after the restore", id)
		}
	}
	for _, id := range idsAfter {
		if fileID, isFile := strings.CutPrefix(id, "file "); isFile {
			restoredFarm.mustCall[wire.RawJSON]("file_inspect", bustest.Args{"file_id": fileID})
		}
	}
	for _, job := range restoredFarm.mustCall[queueapi.JobList]("job_list", queueapi.JobListInput{Limit: 1000}).Jobs {
		if job.ReleasedBy != "" || !slices.Contains(idsAfter, "file "+job.FileID) ||
			(job.InProgressPartCount == 0 && job.State != queueapi.JobHeld) {
			t.Errorf("a restored job is released, has no file or is not held: %+v", job)
		}
	}
	if pendingApprovals := restoredFarm.mustCall[brokerapi.ApprovalList](
		"approval_list",
		wire.None{},
	); len(
		pendingApprovals.Requests,
	) > 0 {
		t.Errorf("expected no restored approval request, actual %+v", pendingApprovals)
	}
	if _, _, err := auditlog.Verify(
		broker.LogPath(restoredFarm.dataDir),
	); err != nil ||
		restoredFarm.operator.Token != f.operator.Token {
		t.Errorf("the log or the tokens were not restored intact: %v", err)
	}
	for i, printerStatus := range restoredFarm.mustCall[queueapi.QueueStatus]("queue_status", wire.None{}).Printers {
		if printerStatus.PlateState == queueapi.PlateClear {
			t.Errorf("%s has a clear plate after the restore", printerStatus.PrinterID)
		}
		bustest.WaitUntil(t, "the plate can be cleared", func() bool {
			// A start command that was in flight when the original farm stopped may have taken effect since.
			printers[i].Finish()
			printers[i].RemovePart()
			// The connector's record is backed up after the queue's record, and may show that the print did start.
			if errcode.CodeOf(
				restoredFarm.tryCall(
					"start_settle",
					bustest.Args{"printer": printerStatus.PrinterID, "started": false},
				),
			) == errcode.Conflict {
				_ = restoredFarm.tryCall(
					"start_settle",
					bustest.Args{"printer": printerStatus.PrinterID, "started": true},
				)
			}
			clearErr := restoredFarm.tryCall("plate_clear", queueapi.PlateClearInput{
				PrinterID:     printerStatus.PrinterID,
				GoodPartCount: new(0),
			})
			if clearErr != nil {
				t.Log(clearErr)
			}
			return clearErr == nil
		})
	}
	// The new job has the lowest priority, so any dispatchable restored job would have started before the new job is
	// done.
	restoredFarm.operateUntilJobDone(
		printers,
		restoredFarm.mustRun[queueapi.Job](
			"job_submit",
			queueapi.JobSubmitInput{FileID: largeFileID, Priority: -1},
		).JobID,
	)
	printers.checkStartCount(t, startCount+1)
}

func TestBackupAndRestoreRejectDataLoss(t *testing.T) {
	t.Parallel()
	f := serveFarm(t, nil, "")
	f.terminate()
	backupPath := filepath.Join(t.TempDir(), "farm.zip")
	f.mustRunCLI("backup", backupPath)
	expectFailure := func(expectedMessage string, args ...string) {
		t.Helper()
		startProcess(t, buildBinary(t), args...).requireFailure(t, expectedMessage)
	}
	expectFailure("exists; expected a new file", "backup", backupPath, "--data", f.dataDir)
	unmountedDir := filepath.Join(t.TempDir(), "backups")
	for _, destination := range []string{
		unmountedDir,
		unmountedDir + string(filepath.Separator),
		filepath.Join(unmountedDir, "farm.zip"),
	} {
		expectFailure("does not exist, so no backup was written", "backup", destination, "--data", f.dataDir)
		if paths.Exists(unmountedDir) {
			t.Fatalf("a backup to %s created %s", destination, unmountedDir)
		}
	}
	expectFailure("cannot read the bus key", "backup", t.TempDir(), "--data", t.TempDir())
	expectFailure("is not empty", "restore", backupPath, "--data", f.dataDir)

	archive, err := os.ReadFile(backupPath)
	if err != nil {
		t.Fatal(err)
	}
	corruptedArchive := slices.Clone(archive)
	targetDir := filepath.Join(t.TempDir(), "new")
	corruptedArchive[strings.Index(string(archive), "files/bus.key")+30] ^= 1
	expectFailure("is corrupt", "restore", writeTempFile(t, "flipped.zip", corruptedArchive), "--data", targetDir)
	expectFailure(
		"cannot be read as a backup",
		"restore",
		writeTempFile(t, "short.zip", archive[:len(archive)/2]),
		"--data",
		targetDir,
	)
	if _, err := os.Stat(targetDir); err == nil {
		t.Error("a rejected restore created the data directory")
	}
	expectFailure("incomplete restore", "serve", "--data", filepath.Dir(writeTempFile(t, "restoring", nil)))

	newerFormatDir := filepath.Dir(writeTempFile(t, "format", []byte("2\n")))
	expectFailure("install a newer printherd", "serve", "--data", newerFormatDir)
	if entries, _ := os.ReadDir(newerFormatDir); len(entries) != 1 {
		t.Errorf("a data directory of a newer format was modified: %v", entries)
	}
}
