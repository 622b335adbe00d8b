package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/sample"
)

// startBambuJob starts a farm with one P1S that has faults injected, and submits a long print to its clear plate. It
// returns the fixture, the printer and the job id.
func startBambuJob(t *testing.T, faults ...simulator.Fault) (f *queueFixture, p simulatedPrinter, jobID string) {
	t.Helper()
	p = startSimulator(t, "a", "P1S", fastSpeed)
	f = startQueueFixture(t, "", config.Config{}, p)
	for _, fault := range faults {
		p.InjectFault(fault)
	}
	jobID = f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(p, newLongPrint())})
	f.clearPlate(p)
	return f, p, jobID
}

func requireFailedAttempt(t *testing.T, f *queueFixture, p simulatedPrinter, jobID, expectedMessage string) {
	t.Helper()
	f.waitForAttemptState(p, queueapi.AttemptFailed)
	attempts := f.getJob(jobID).Attempts
	if len(attempts) != 1 || !strings.Contains(attempts[0].Message, expectedMessage) {
		t.Fatalf("attempts %+v, expected one with %q", attempts, expectedMessage)
	}
	starts := slices.DeleteFunc(p.Commands(), func(command string) bool { return command != "start" })
	if len(starts) != 1 {
		t.Fatalf("%d starts, expected 1", len(starts))
	}
}

func TestRejectedBambuStartFailsAttemptWithCode(t *testing.T) {
	t.Parallel()
	f, p, jobID := startBambuJob(t, simulator.RejectedStart)
	requireFailedAttempt(t, f, p, jobID, "0502_4014")
}

func TestBambuPowerLossFailsAttemptAcrossRestart(t *testing.T) {
	t.Parallel()
	f, p, jobID := startBambuJob(t)
	f.waitUntil("the printer is printing", func() bool { return f.getPrinter(p).State == printer.StatePrinting })
	f.connectors.Stop()
	p.PowerCycle()
	f.connectors.Start()
	requireFailedAttempt(t, f, p, jobID, "lost power")
}

func TestBambuReconnectAfterCancelAddsNoAttempt(t *testing.T) {
	t.Parallel()
	f, p, jobID := startBambuJob(t)
	f.waitForAttemptState(p, queueapi.AttemptPrinting)
	p.Cancel()
	f.waitForAttemptState(p, queueapi.AttemptCancelled)
	attemptID := f.getPrinter(p).Print.ID
	f.Operator.MustRun[queueapi.Job]("job_cancel", queueapi.JobRef{JobID: jobID})
	p.InjectFault(simulator.CancelCodeClears)
	f.clearPlate(p)
	p.InjectFault(simulator.LinkDrop)
	f.waitUntil("the printer is offline", func() bool { return f.getPrinter(p).State == printer.StateOffline })
	p.ClearFault(simulator.LinkDrop)
	f.waitUntil("the printer is idle", func() bool { return f.getPrinter(p).State == printer.StateIdle })
	if actual := f.getPrinter(p).Print; actual.ID != attemptID || actual.Outcome != printer.PrintCancelled {
		t.Fatalf("the print is %+v, expected the cancelled %s", actual, attemptID)
	}
	// The next job starts only if the plate is still clear.
	f.waitForJobState(
		f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(p, sample.Print{})}),
		queueapi.JobPrinted,
	)
	checkStarts(t, p, 2)
}

func TestH2CJobIsRejectedBeforeUpload(t *testing.T) {
	t.Parallel()
	p := startSimulator(t, "a", "H2C", fastSpeed)
	f := startQueueFixture(t, "", config.Config{}, p)
	f.clearPlate(p)
	fileID := f.addSampleFile(p, sample.Print{PrinterModel: "Bambu Lab H2C"})
	errorMessage := f.Operator.ExpectError("preflight_blocked", "job_submit", queueapi.JobSubmitInput{FileID: fileID})
	if !strings.Contains(errorMessage, "nozzle rack") || len(p.Commands()) > 0 {
		t.Fatalf("error %q; the printer received %q", errorMessage, p.Commands())
	}
}
