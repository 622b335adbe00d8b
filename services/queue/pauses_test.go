package queue

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/services/queue/internal/job"
)

// pauseFilePrefix begins the id of a PLA file. The seconds of its pauses follow, separated by commas.
const pauseFilePrefix = "pauses:"

// describePauseFile returns a file whose pauses are at layers 3, 4 and so on. id lists their times in seconds,
// comma-separated, after pauseFilePrefix.
func describePauseFile(id string) (printer.File, error) {
	plate := printer.SlicedPlate{Number: 1, EstimatedSeconds: 20 * 3600}
	for text := range strings.SplitSeq(strings.TrimPrefix(id, pauseFilePrefix), ",") {
		seconds, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return printer.File{}, err
		}
		plate.Pauses = append(plate.Pauses, printer.ScheduledPause{
			LayerNumber:  3 + len(plate.Pauses),
			AfterSeconds: seconds,
		})
	}
	return printer.File{
		ID:     id,
		Name:   "magnets.gcode",
		Format: printer.FormatGCode,
		Plates: []printer.SlicedPlate{plate},
	}, nil
}

// startStaffedFixture returns a running fixture with one clear printer and one daily shift of 4 hours, which begins at
// shiftStart.
func startStaffedFixture(t *testing.T) (f *fixture, shiftStart time.Time) {
	shiftStart = time.Now().UTC().Add(4 * time.Hour).Truncate(time.Minute)
	shift := shiftStart.Format("15:04") + "-" + shiftStart.Add(4*time.Hour).Format("15:04")
	f = startFixture(
		t,
		Options{Queue: config.Queue{Timezone: "UTC", StaffedHours: []string{shift}}},
		newKlipperStatus("p1"),
	)
	f.clearPlate("p1")
	return f, shiftStart
}

func (f *fixture) getJob(id string) queueapi.JobDetail {
	return f.Viewer.MustCall[queueapi.JobDetail]("job_get", queueapi.JobRef{JobID: id})
}

func TestJobStartsOnlyWhenPauseIsStaffed(t *testing.T) {
	t.Parallel()
	f, shiftStart := startStaffedFixture(t)
	unstaffedJob := f.submitJob(queueapi.JobSubmitInput{FileID: pauseFilePrefix + "3600", Priority: 5})
	requireContains(t, unstaffedJob.WaitingReason, "it pauses at layer 3, which must fall in staffed hours")
	plan := f.Viewer.MustCall[queueapi.QueuePlan]("queue_plan", queueapi.QueuePlanInput{HorizonHours: 48})
	if len(unstaffedJob.Pauses) != 1 || len(plan.Jobs[0].Pauses) != 1 || len(plan.Runs) != 1 {
		t.Fatalf("expected one pause and one run, actual %+v and %+v", unstaffedJob, plan)
	}
	// The margin for a pause after one hour is 3 minutes.
	expected := queueapi.PlannedPause{LayerNumber: 3, PauseAt: shiftStart.Add(3 * time.Minute)}
	if actual := plan.Runs[0].Pauses[0]; actual.LayerNumber != expected.LayerNumber ||
		!actual.PauseAt.Equal(expected.PauseAt) {
		t.Errorf("expected the pause %+v, actual %+v", expected, actual)
	}
	requireContains(t, unstaffedJob.WaitingReason, plan.Runs[0].StartAt.Format("Mon 2 Jan 15:04"))

	staffedJob := f.submitJob(queueapi.JobSubmitInput{FileID: pauseFilePrefix + "21600"})
	if actual := f.waitForCommand(printer.CommandUpload, 1).FileID; actual != staffedJob.FileID {
		t.Errorf("expected the upload of %s, actual %s", staffedJob.FileID, actual)
	}
	f.waitForCommand(printer.CommandStart, 1)
}

func TestWaitingJobStartsWhenWindowOpens(t *testing.T) {
	t.Parallel()
	f, shiftStart := startStaffedFixture(t)
	// With the margin of 1/20, this pause allows the print to start in about a second.
	seconds := (int(time.Until(shiftStart).Seconds()) - 1) * 20 / 19
	f.submitJob(queueapi.JobSubmitInput{FileID: fmt.Sprint(pauseFilePrefix, seconds)})
	f.waitForCommand(printer.CommandStart, 1)
}

func TestUnschedulablePausesAreReportedAndCanBeAllowed(t *testing.T) {
	t.Parallel()
	f, _ := startStaffedFixture(t)
	in := queueapi.JobSubmitInput{
		FileID: pauseFilePrefix + "3600,46800",
		Due:    time.Now().Add(time.Hour).Format(time.RFC3339),
	}
	requireContains(t, f.Agent.ExpectApprovalRequest("job_submit", in).Question, "no start time puts every pause")
	job := f.submitJob(in)
	requireContains(t, job.Warning, "layers 3, 4")
	requireContains(t, job.WaitingReason, "allow_unstaffed_pauses")
	forecast := f.Viewer.MustCall[queueapi.QueuePlan]("queue_plan", nil).Jobs[0]
	if forecast.BlockReason != job.WaitingReason || !forecast.IsLate {
		t.Errorf("expected a blocked and late job, actual %+v", forecast)
	}
	f.Operator.MustRun[queueapi.Job]("job_edit", queueapi.JobEditInput{
		JobID:                job.JobID,
		AllowUnstaffedPauses: new(true),
	})
	f.waitForCommand(printer.CommandStart, 1)
}

func TestPauseDoesNotDelayStartWithoutStaffedHours(t *testing.T) {
	t.Parallel()
	f := startFixture(t, Options{}, newKlipperStatus("p1"))
	f.clearPlate("p1")
	f.submitJob(queueapi.JobSubmitInput{FileID: pauseFilePrefix + "3600,46800"})
	f.waitForCommand(printer.CommandStart, 1)
}

func TestLegacyJobLoadsPauseDataBeforeStart(t *testing.T) {
	t.Parallel()
	f, _ := startStaffedFixture(t)
	id := f.submitJob(queueapi.JobSubmitInput{FileID: pauseFilePrefix + "3600"}).JobID
	f.service.Stop()
	store, err := store.Bucket[job.Job](queueapi.JobsBucket).Open(t.Context(), f.Connect(bus.UserQueue), 0)
	requireNoError(t, err)
	jobs, err := store.LoadAll(t.Context())
	requireNoError(t, err)
	for key, storedJob := range jobs {
		storedJob.Variants[0].HasPauseData = false
		storedJob.Variants[0].Plate.Pauses = nil
		requireNoError(t, store.Put(t.Context(), key, storedJob))
	}
	f.service.Start()
	f.waitUntil("the job waits for its pause", func() bool {
		return strings.Contains(f.getJob(id).WaitingReason, "it pauses at layer 3")
	})
	if uploads := f.listSentCommands(printer.CommandUpload); len(uploads) > 0 {
		t.Errorf("expected no upload, actual %v", uploads)
	}
	f.waitUntil("the refresh of pauses ends", func() bool {
		defer f.queue.lock(t.Context())()
		return !f.queue.isRefreshingPauses
	})
}
