package e2e

import (
	"archive/zip"
	"os"
	"testing"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors/simulator"
)

// format1Printing is an archived data directory written by commit c7b38de. The farm was killed with SIGKILL during the
// first of two copies of a job on each of a Klipper and a Bambu printer. Each job has the name of its printer. The
// farm's keys are all zeros, so the stored job authorizations still verify, and its tokens were removed. The archive is
// never regenerated.
const format1Printing = "testdata/format1-printing.zip"

// storedPrint is a print that format1Printing records as in progress.
type storedPrint struct {
	printerID, model, attemptID, extension string
}

func (p storedPrint) newJob() *simulator.Job {
	return simulator.NewSampleJob(p.printerID+printer.AttemptMark+p.attemptID+p.extension, 20)
}

// serveFormat1Printing starts the built binary with printers on a copy of format1Printing, and returns the farm.
func serveFormat1Printing(t *testing.T, printers simulatorSet) *servedFarm {
	t.Helper()
	archive, err := zip.OpenReader(format1Printing)
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	farm := newFarm(t, "serve", "--config", writeFarmConfig(t, printers, ""))
	if err := os.CopyFS(farm.dataDir, archive); err != nil {
		t.Fatal(err)
	}
	farm.start()
	return farm
}

func TestFormat1PrintInProgressContinues(t *testing.T) {
	t.Parallel()
	prints := []storedPrint{
		{printerID: "bambu-1", model: "P1S", attemptID: "xznqzbryxem6", extension: ".gcode.3mf"},
		{printerID: "klipper-1", attemptID: "ql4rlw2ppf5c", extension: ".gcode"},
	}
	var printers simulatorSet
	for _, stored := range prints {
		machine := startSimulator(t, stored.printerID, stored.model, 1)
		machine.BeginMidPrint(stored.newJob(), 5)
		printers = append(printers, machine)
	}
	farm := serveFormat1Printing(t, printers)

	var jobIDs []string
	for i, stored := range prints {
		bustest.WaitUntil(t, stored.printerID+" reports the stored attempt", func() bool {
			status := farm.mustCall[queueapi.QueueStatus]("queue_status", wire.None{})
			if len(status.Printers) != len(prints) {
				return false
			}
			detail := farm.getPrinter(stored.printerID)
			return detail.State == printer.StatePrinting && detail.Print.ID == stored.attemptID
		})
		attempt := farm.mustCall[queueapi.QueueStatus]("queue_status", wire.None{}).Printers[i].CurrentAttempt
		if attempt == nil || attempt.ID != stored.attemptID || attempt.State != queueapi.AttemptPrinting {
			t.Fatalf(
				"%s: the attempt on the plate is %+v, expected %s to be printing",
				stored.printerID,
				attempt,
				stored.attemptID,
			)
		}
		jobIDs = append(jobIDs, attempt.JobID)
	}

	for i, jobID := range jobIDs {
		farm.operateUntilJobDone(printers, jobID)
		job := farm.mustCall[queueapi.JobDetail]("job_get", queueapi.JobRef{JobID: jobID})
		if job.GoodPartCount != 2 || len(job.Attempts) != 2 || job.Attempts[0].ID != prints[i].attemptID {
			t.Errorf("job is %+v, expected two good parts, the first from attempt %s", job, prints[i].attemptID)
		}
		starts := printers[i].Starts()
		if len(starts) != 1 || starts[0].WasPlateOccupied || starts[0].WasBusy {
			t.Errorf("%s: starts are %+v, expected one start on a clear plate", prints[i].printerID, starts)
		}
	}
}
