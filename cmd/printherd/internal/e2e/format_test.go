package e2e

import (
	"archive/zip"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/storage/auditlog"
	"github.com/printherd/printherd/services/broker"
)

// format1DataDir and format1Backup hold the same farm in data format 1. Every later release must open both, so they are
// never regenerated.
const (
	format1DataDir = "testdata/format1-directory.zip"
	format1Backup  = "testdata/format1-backup.zip"
)

// writeFormatFixtures generates a format's fixtures: go test ./cmd/printherd/internal/e2e -run Format1 -args freeze
func writeFormatFixtures(t *testing.T) {
	printers := simulatorSet{startSimulator(t, "bay-1", "", 1)}
	f := serveFarm(t, printers, "")
	f.waitForPrinters(printers)
	fileID := f.uploadFile("bracket.gcode", sample.Print{LayerCount: 3}.EncodeKlipper())
	f.operateUntilJobDone(
		printers,
		f.mustRun[queueapi.Job](
			"job_submit",
			queueapi.JobSubmitInput{FileID: fileID, CopyCount: 2, Name: "finished"},
		).JobID,
	)
	f.mustRun[queueapi.Job]("job_submit", queueapi.JobSubmitInput{FileID: fileID, CopyCount: 3, Name: "open"})
	bustest.WaitUntil(t, "a part of the open job is on the plate", func() bool {
		printers[0].Finish()
		onPlate := f.mustCall[queueapi.QueueStatus]("queue_status", wire.None{}).Printers[0].CurrentAttempt
		return onPlate != nil && onPlate.State == queueapi.AttemptFinished
	})
	f.terminate()
	// Secrets must not be committed, and a farm generates missing keys and tokens.
	removeSecrets := func(patterns ...string) {
		for _, pattern := range patterns {
			secretPaths, _ := filepath.Glob(filepath.Join(f.dataDir, pattern))
			for _, path := range secretPaths {
				_ = os.Remove(path)
			}
		}
	}
	removeSecrets("*.token", "tokens.json", "signing.key")
	if err := errors.Join(
		os.WriteFile(filepath.Join(f.dataDir, "bus.key"), make([]byte, 32), 0o600),
		os.MkdirAll("testdata", 0o755),
	); err != nil {
		t.Fatal(err)
	}
	f.mustRunCLI("backup", format1Backup)
	file, err := os.Create(format1DataDir)
	if err != nil {
		t.Fatal(err)
	}
	archive := zip.NewWriter(file)
	if err := errors.Join(archive.AddFS(os.DirFS(f.dataDir)), archive.Close(), file.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestFormat1DataOpens(t *testing.T) {
	t.Parallel()
	if slices.Contains(flag.Args(), "freeze") {
		writeFormatFixtures(t)
	}
	archive, err := zip.OpenReader(format1DataDir)
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	for releasedBy, populateDataDir := range map[string]func(f *servedFarm){
		"operator": func(f *servedFarm) { err = os.CopyFS(f.dataDir, archive) },
		"":         func(f *servedFarm) { f.mustRunCLI("restore", format1Backup) },
	} {
		f := &servedFarm{t: t, dataDir: filepath.Join(t.TempDir(), "data")}
		f.args = []string{buildBinary(t), "serve", "--data", f.dataDir, "--listen", "127.0.0.1:0"}
		populateDataDir(f)
		if err != nil {
			t.Fatal(err)
		}
		f.start()
		jobs := f.mustCall[queueapi.JobList]("job_list", queueapi.JobListInput{State: "all"}).Jobs
		if len(jobs) != 2 || jobs[0].Name != "open" || jobs[0].InProgressPartCount != 1 ||
			jobs[0].ReleasedBy != releasedBy ||
			jobs[1].GoodPartCount != 2 {
			t.Fatalf("jobs: %+v", jobs)
		}
		if history := f.mustCall[historyapi.History](
			"history_list",
			historyapi.HistoryInput{Since: "2020-01-01", Until: "2200-01-01"},
		); history.GoodPartCount != 2 {
			t.Errorf("history: %+v", history)
		}
		if file := f.mustCall[wire.RawJSON](
			"file_inspect",
			bustest.Args{"file_id": jobs[0].FileID},
		); !strings.Contains(
			string(file),
			"bracket.gcode",
		) {
			t.Errorf("file: %s", file)
		}
		if lineCount, _, err := auditlog.Verify(broker.LogPath(f.dataDir)); err != nil || lineCount < 10 {
			t.Errorf("the log has %d lines: %v", lineCount, err)
		}
	}
}
