package queue

import (
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/services/queue/internal/job"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

func TestExpiredJobsAreRemovedFromMemoryAndStores(t *testing.T) {
	t.Parallel()
	f := startFixture(t, Options{HistoryRetention: time.Second}, newKlipperStatus("a"))
	f.submitJob(queueapi.JobSubmitInput{FileID: "PLA"})
	f.clearPlate("a")
	f.finishPrint(f.waitForCommand(printer.CommandStart, 1))
	f.clearPlate("a")
	printingJob := f.submitJob(queueapi.JobSubmitInput{FileID: "PLA", Name: "on its plate"})
	f.waitForCommand(printer.CommandStart, 2)
	f.Operator.MustRun[queueapi.Job]("job_cancel", queueapi.JobRef{JobID: printingJob.JobID})
	f.submitJob(queueapi.JobSubmitInput{FileID: "ABS", Name: "open"})
	for range 60 {
		f.Operator.MustRun[queueapi.Job](
			"job_cancel",
			queueapi.JobRef{JobID: f.submitJob(queueapi.JobSubmitInput{FileID: "ABS"}).JobID},
		)
	}
	js := f.Connect(bus.UserQueue).JS
	countMessages := func(name string) uint64 {
		stream, err := js.Stream(t.Context(), name)
		requireNoError(t, err)
		return stream.CachedInfo().State.Msgs
	}
	listAllJobs := func() queueapi.JobList {
		return f.Viewer.MustCall[queueapi.JobList]("job_list", queueapi.JobListInput{State: "all"})
	}
	f.waitUntil("two jobs remain", func() bool {
		return listAllJobs().TotalCount == 2 && countMessages(historyapi.HistoryStream) == 0
	})
	if history := f.Viewer.MustCall[historyapi.History]("history_list", nil); history.PrintCount != 0 {
		t.Errorf("%+v", history)
	}
	countBefore := countMessages(store.Bucket[job.Job](queueapi.JobsBucket).Stream())
	for _, name := range []string{"later", "last"} {
		f.submitJob(queueapi.JobSubmitInput{FileID: "ABS", Name: name})
		f.service.Restart()
	}
	if countAfter := countMessages(store.Bucket[job.Job](queueapi.JobsBucket).Stream()); countAfter != countBefore {
		t.Errorf("expected %d records after reusing blank keys, actual %d", countBefore, countAfter)
	}
	if remainingJobs := listAllJobs().Jobs; len(remainingJobs) != 4 || remainingJobs[0].Name != "open" ||
		remainingJobs[1].Name != "later" ||
		remainingJobs[2].Name != "last" ||
		remainingJobs[3].Name != "on its plate" {
		t.Errorf("%+v", remainingJobs)
	}
}

// A backup reads the plate records first, so a record may still contain an attempt that its job has counted.
func TestRestoreRemovesCountedAttemptFromPlate(t *testing.T) {
	t.Parallel()
	f := startFixture(t, Options{}, newKlipperStatus("a"))
	f.submitJob(queueapi.JobSubmitInput{FileID: "PLA", CopyCount: 2})
	f.clearPlate("a")
	f.finishPrint(f.waitForCommand(printer.CommandStart, 1))
	conn := f.Connect(bus.UserQueue)
	recordStore, err := store.Bucket[plate.Record](queueapi.PlateRecordsBucket).Open(t.Context(), conn, 0)
	requireNoError(t, err)
	backupRecord, _, err := recordStore.Get(t.Context(), "a")
	requireNoError(t, err)
	f.clearPlate("a")
	f.waitForCommand(printer.CommandStart, 2)
	f.service.Stop()
	requireNoError(t, recordStore.Put(t.Context(), "a", backupRecord))
	heldCount, err := PrepareRestoredStores(t.Context(), conn)
	requireNoError(t, err)
	if restoredRecord, _, _ := recordStore.Get(
		t.Context(),
		"a",
	); heldCount != 1 || len(backupRecord.OnPlate) != 1 || len(restoredRecord.OnPlate) != 0 ||
		restoredRecord.Plate != queueapi.PlateUnknown {
		t.Errorf(
			"expected 1 held job and an unknown plate without attempts, actual %d and %+v",
			heldCount,
			restoredRecord,
		)
	}
}

func TestPastDueDateProducesWarning(t *testing.T) {
	t.Parallel()
	f := startFixture(t, Options{}, newKlipperStatus("a"))
	overdueInput := queueapi.JobSubmitInput{FileID: "PLA", Due: "2020-03-05"}
	futureJob := f.submitJob(queueapi.JobSubmitInput{FileID: "PLA", Due: "2999-03-05"})
	edit := queueapi.JobEditInput{JobID: futureJob.JobID, Due: &overdueInput.Due}
	for _, text := range []string{
		f.Agent.ExpectApprovalRequest("job_submit", overdueInput).Question,
		f.Agent.ExpectApprovalRequest("job_edit", edit).Question,
		f.submitJob(overdueInput).Warning,
		f.Operator.MustRun[queueapi.Job]("job_edit", edit).Warning,
	} {
		if !strings.Contains(text, "5 March 2020 23:59, has passed") {
			t.Errorf("expected an overdue warning, actual %q", text)
		}
	}
	if request := f.Agent.ExpectApprovalRequest(
		"job_import",
		queueapi.JobImportInput{CSV: "file,due\npla,2020-03-05\n"},
	); futureJob.Warning != "" ||
		!strings.Contains(request.Question, "has passed") {
		t.Errorf(
			"expected a warning only for the overdue import, actual %q and %q",
			futureJob.Warning,
			request.Question,
		)
	}
}

func TestFileWithoutMaterialRequiresAnyMaterial(t *testing.T) {
	t.Parallel()
	f := startFixture(t, Options{}, newKlipperStatus("a"))
	f.submitJob(queueapi.JobSubmitInput{FileID: "unnamed", CopyCount: 3})
	requirements, err := queueapi.GetFilamentRequirements.Request(
		t.Context(),
		f.Connect(bus.UserInventory),
		wire.None{},
	)
	if expected := (queueapi.FilamentRequirement{
		Material:  "any",
		RequiredG: 60,
		JobCount:  1,
	}); err != nil || len(requirements) != 1 ||
		requirements[0] != expected {
		t.Errorf("%+v, %v", requirements, err)
	}
}

func TestQueueStatusReturnsOnlyRequestedPrinters(t *testing.T) {
	f := startFixture(t, Options{}, newKlipperStatus("a"), newKlipperStatus("b"))
	if actual := f.Viewer.MustCall[queueapi.QueueStatus](
		"queue_status",
		queueapi.QueueStatusInput{Printers: []string{"b"}},
	).Printers; len(actual) != 1 ||
		actual[0].PrinterID != "b" {
		t.Errorf("%+v", actual)
	}
	f.Viewer.ExpectError(errcode.NotFound, "queue_status", queueapi.QueueStatusInput{Printers: []string{"c"}})
}
