package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/internal/demo"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/testenv"
	"github.com/printherd/printherd/services/slicer"
	"github.com/printherd/printherd/services/watch"
)

func TestCopiesCountGoodPartsAcrossFamilies(t *testing.T) {
	t.Parallel()
	bambu := startSimulator(t, "bambu", "P1S", fastSpeed)
	klipper := startSimulator(t, "klipper", "", fastSpeed)
	f := startQueueFixture(t, "", config.Config{}, bambu, klipper)
	input := queueapi.JobSubmitInput{
		FileID:             f.addSampleFile(bambu, sample.Print{}),
		AlternativeFileIDs: []string{f.addSampleFile(klipper, sample.Print{})},
		Name:               "=HYPERLINK(1);@x",
		CopyCount:          8,
		PartsPerPlate:      4,
		IdempotencyKey:     "order 17",
	}
	jobID := f.submitJob(input)
	if repeatedJobID := f.submitJob(input); repeatedJobID != jobID {
		t.Errorf("one idempotency key created the jobs %s and %s", jobID, repeatedJobID)
	}
	input.CopyCount++
	f.Operator.ExpectError(errcode.Conflict, "job_submit", input)
	f.Operator.ExpectError(errcode.Conflict, "file_delete", bustest.Args{"file_id": input.AlternativeFileIDs[0]})
	f.clearPlate(bambu)
	f.clearPlate(klipper)
	if detail := f.Agent.MustCall[queueapi.JobDetail](
		"job_wait",
		queueapi.JobRef{JobID: jobID},
	); detail.State != queueapi.JobPrinted ||
		detail.InProgressPartCount != 8 {
		t.Fatalf("%+v", detail)
	}
	f.Operator.ExpectError(
		errcode.InvalidInput,
		"plate_clear",
		queueapi.PlateClearInput{PrinterID: "bambu", GoodPartCount: new(5)},
	)
	f.clearPlate(klipper, 3)
	f.clearPlate(bambu)
	f.waitForAttemptState(klipper, queueapi.AttemptFinished)
	f.clearPlate(klipper)
	history := f.Viewer.MustCall[historyapi.History]("history_list", historyapi.HistoryInput{AsCSV: true, Limit: 2})
	if job := f.getJob(
		jobID,
	); job.State != queueapi.JobDone || job.GoodPartCount != 11 || history.PrintCount != 3 ||
		*history.Yield != 11.0/12 ||
		history.FilamentG != 1.5 {
		t.Errorf("job %+v, history %+v", job, history)
	}
	if strings.Count(history.CSV, ",'=HYPERLINK(1);'@x,") != 2 {
		t.Errorf("a cell could become a formula:\n%s", history.CSV)
	}
	if secondPage := f.Viewer.MustCall[historyapi.History](
		"history_list",
		historyapi.HistoryInput{Until: history.NextUntil},
	); len(secondPage.Attempts) != 1 ||
		*secondPage.Attempts[0].GoodPartCount != 3 {
		t.Errorf("the second page: %+v", secondPage.Attempts)
	}
	timeline := fmt.Sprint(
		f.Viewer.MustCall[historyapi.Timeline]("printer_timeline", printer.Ref{PrinterID: "klipper"}),
	)
	if !strings.Contains(timeline, "dispatch_start, approved by operator") ||
		!strings.Contains(timeline, "3 of 4 parts good") {
		t.Error(timeline)
	}
}

func TestAgentJobRequiresPolicyOrRelease(t *testing.T) {
	t.Parallel()
	allowedPrinter := startSimulator(t, "free", "", fastSpeed)
	restrictedPrinter := startSimulator(t, "guarded", "", fastSpeed)
	f := startQueueFixture(
		t,
		`{"classes": {"queue": "allow"}, "printers": {"free": {"start": "allow"}}}`,
		config.Config{},
		allowedPrinter,
		restrictedPrinter,
	)
	f.clearPlate(allowedPrinter)
	f.clearPlate(restrictedPrinter)
	submitAsAgent := func(samplePrint sample.Print, printer string) string {
		return f.Agent.MustRun[queueapi.Job]("job_submit", queueapi.JobSubmitInput{
			FileID:   f.addSampleFile(allowedPrinter, samplePrint),
			Printers: []string{printer},
		}).JobID
	}
	unreleasedJobID := submitAsAgent(sample.Print{}, "guarded")
	saveConfigJobID := submitAsAgent(sample.Print{EndCode: "SAVE_CONFIG\n"}, "free")
	f.waitForJobState(submitAsAgent(sample.Print{}, "free"), queueapi.JobPrinted)
	f.clearPlate(allowedPrinter)
	f.waitForWaitingReason(unreleasedJobID, "job_release")
	f.waitForWaitingReason(saveConfigJobID, "job_release")
	if request := f.Agent.ExpectApprovalRequest(
		"job_release",
		queueapi.JobRef{JobID: saveConfigJobID},
	); !strings.Contains(
		request.Question,
		"SAVE_CONFIG",
	) {
		t.Error(request.Question)
	}

	staleRequest := f.Agent.ExpectApprovalRequest("job_release", queueapi.JobRef{JobID: unreleasedJobID})
	edit := queueapi.JobEditInput{JobID: unreleasedJobID, CopyCount: new(2)}
	f.Agent.MustRun[queueapi.Job]("job_edit", edit)
	f.Operator.ExpectError(errcode.Conflict, "approve", brokerapi.ApproveInput{
		RequestID: staleRequest.RequestID,
		Approve:   true,
	})
	f.Operator.MustRun[queueapi.Job]("job_release", queueapi.JobRef{JobID: unreleasedJobID})
	f.waitForAttemptState(restrictedPrinter, queueapi.AttemptFinished)
	if editedJob := f.Agent.MustRun[queueapi.Job](
		"job_edit",
		queueapi.JobEditInput{JobRef: edit.JobRef, Priority: new(5)},
	); editedJob.ReleasedBy != "operator" {
		t.Errorf("a new priority dropped the release: %+v", editedJob)
	}
	edit.CopyCount = new(50)
	f.Agent.MustRun[queueapi.Job]("job_edit", edit)
	f.clearPlate(restrictedPrinter)
	f.waitForWaitingReason(unreleasedJobID, "job_release")
	checkStarts(t, restrictedPrinter, 1)
	checkStarts(t, allowedPrinter, 1)
}

func TestCircuitLimitsConcurrentHeating(t *testing.T) {
	t.Parallel()
	a := startSimulator(t, "a", "P1S", 0.01)
	b := startSimulator(t, "b", "P1S", 0.01)
	circuit := config.Circuit{Name: "wall socket", Printers: []string{"a", "b"}, MaxHeatingCount: 1}
	f := startQueueFixture(t, "", config.Config{Queue: config.Queue{Circuits: []config.Circuit{circuit}}}, a, b)
	f.clearPlate(a)
	jobID := f.submitJob(queueapi.JobSubmitInput{FileID: f.addSampleFile(a, newLongPrint()), CopyCount: 2})
	f.waitUntil("a has received a start", func() bool { return len(a.Starts()) == 1 })
	f.clearPlate(b)
	f.waitForWaitingReason(jobID, "wall socket")
	checkStarts(t, b, 0)
	a.SetSpeed(fastSpeed)
	f.waitUntil("b has received a start", func() bool { return len(b.Starts()) == 1 })
}

func TestAutoEjectStopsAtLimitAndMaintenanceBecomesDue(t *testing.T) {
	t.Parallel()
	p := startSimulator(t, "a", "", 1000)
	f := startQueueFixture(t, "", config.Config{Queue: config.Queue{
		Eject:       []config.Eject{{Printers: []string{"a"}, GCode: "G1 Y1 F3000", BelowC: 35, MaxCycles: 1}},
		Maintenance: []config.MaintenanceTask{{Task: "oil", IntervalH: 1e-9}},
	}}, p)
	f.Run(bus.UserWatch, func(ctx context.Context, conn *bus.Conn) error {
		return watch.Run(ctx, conn, new(telemetry.Source), config.Watch{})
	})
	jobID := f.submitJob(queueapi.JobSubmitInput{
		FileID:    f.addSampleFile(p, sample.Print{Duration: 10 * time.Minute}),
		CopyCount: 3,
	})
	f.clearPlate(p)
	f.waitUntil("two have printed", func() bool {
		return len(p.Starts()) == 2 && f.getQueueStatus(p).CurrentAttempt != nil &&
			f.getQueueStatus(p).CurrentAttempt.State == queueapi.AttemptFinished
	})
	f.waitForWaitingReason(jobID, "plate_clear")
	if actual := f.getJob(
		jobID,
	); actual.GoodPartCount != 1 || actual.Attempts[0].ClosedBy != "auto-eject" ||
		!strings.Contains(strings.Join(p.Commands(), "\n"), "G1 Y1") {
		t.Errorf("%+v after %q", actual, p.Commands())
	}
	if dueTasks, status := f.getQueueStatus(
		p,
	).MaintenanceDue, f.Operator.MustRun[queueapi.PrinterQueueStatus](
		"printer_service",
		bustest.Args{"printer": "a", "maintained": "Oil"},
	); len(dueTasks) != 1 ||
		len(status.MaintenanceDue) != 0 {
		t.Errorf("due before: %v, and after: %v", dueTasks, status.MaintenanceDue)
	}
}

func TestModelIsSlicedForAssignedPrinter(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "prusa-slicer")
	klipper := startSimulator(t, "klipper", "", 2000)
	bambu := startSimulator(t, "bambu", "P1S", fastSpeed)
	f := startQueueFixture(t, "", config.Config{}, klipper, bambu)
	f.Run(bus.UserSlicer, func(ctx context.Context, conn *bus.Conn) error {
		return slicer.Run(ctx, conn, new(telemetry.Source), config.Slicer{})
	})
	f.Run(
		bus.UserWorker,
		func(ctx context.Context, conn *bus.Conn) error { return slicer.RunWorker(ctx, conn, config.Slicer{}) },
	)
	cubeFileID := f.Agent.MustRun[libraryapi.InspectedFile](
		"file_add",
		libraryapi.FileAddInput{Path: "sample:cube-20"},
	).FileID
	f.Operator.ExpectError(errcode.InvalidInput, "job_submit", queueapi.JobSubmitInput{FileID: cubeFileID})
	f.clearPlate(klipper)
	f.waitForJobState(f.submitJob(queueapi.JobSubmitInput{FileID: cubeFileID, Material: "pla"}), queueapi.JobPrinted)
	f.clearPlate(klipper)
	f.waitForJobState(
		f.submitJob(queueapi.JobSubmitInput{FileID: "sample:x-mark", Material: "PLA"}),
		queueapi.JobPrinted,
	)
	if jobs := f.Operator.MustRun[queueapi.JobImportResult]("job_import", queueapi.JobImportInput{
		CSV:  "file,material\nsample:cube-20,PLA\n",
		Hold: true,
	}).Jobs; len(jobs) != 1 || jobs[0].Name != "cube-20.stl" {
		t.Errorf("importing a sample returned %+v", jobs)
	}
	for expectedText, input := range map[string]queueapi.JobSubmitInput{
		"does not exist; expected one of": {FileID: "sample:ball", Material: "PLA"},
		"Bambu Studio":                    {FileID: cubeFileID, Material: "PLA", Printers: []string{"bambu"}},
		"PTEG":                            {FileID: cubeFileID, Material: "PTEG"},
		"wall_loops": {
			FileID:    cubeFileID,
			Material:  "PLA",
			Overrides: bustest.Args{"wall_loop": 4},
		},
	} {
		if _, err := f.Operator.TryCall(
			"job_submit",
			input,
		); err == nil ||
			!strings.Contains(err.Error(), expectedText) {
			t.Errorf("%+v: %v does not name %s", input, err, expectedText)
		}
	}
}

func TestPlanFlagsLateJobsAndNightPlanSuggestsFilamentSwap(t *testing.T) {
	t.Parallel()
	a := startSimulator(t, "a", "", fastSpeed)
	b := startSimulator(t, "b", "", fastSpeed, simulator.Filament{Material: "ABS", Color: demo.Black})
	f := startQueueFixture(t, "", config.Config{}, a, b)
	addFileWithHours := func(samplePrint sample.Print, hourCount time.Duration) string {
		samplePrint.Duration = hourCount * time.Hour
		return f.addSampleFile(a, samplePrint)
	}
	formatDueInHours := func(hourCount time.Duration) string {
		return time.Now().Add(hourCount * time.Hour).Format(time.RFC3339)
	}
	f.submitJob(queueapi.JobSubmitInput{
		FileID:    addFileWithHours(sample.Print{}, 3),
		Name:      "late",
		CopyCount: 2,
		Due:       formatDueInHours(7),
	})
	f.submitJob(queueapi.JobSubmitInput{
		FileID: addFileWithHours(sample.Print{}, 2),
		Name:   "first",
		Due:    formatDueInHours(3),
	})
	f.submitJob(queueapi.JobSubmitInput{FileID: addFileWithHours(sample.Print{Material: "TPU"}, 5), Name: "blocked"})
	plan := f.Viewer.MustCall[queueapi.QueuePlan]("queue_plan", queueapi.QueuePlanInput{HorizonHours: 24})
	if jobs := plan.Jobs; plan.LateCount != 1 || len(plan.Runs) != 3 || jobs[0].Name != "first" || jobs[0].IsLate ||
		!jobs[1].IsLate ||
		time.Until(jobs[1].FinishAt).Round(15*time.Minute) != 8*time.Hour+15*time.Minute ||
		!strings.Contains(jobs[2].BlockReason, "TPU") {
		t.Errorf("%+v", plan)
	}
	nightPlan, _ := f.Viewer.TryCall("night_plan", nil)
	if !strings.Contains(string(nightPlan), `"name":"first"`) ||
		!strings.Contains(string(nightPlan), `{"printer":"b","load":"PLA #00AE42","jobs":2,"hours":8}`) {
		t.Error(string(nightPlan))
	}
	if nextAction := f.clearPlate(a).NextAction; !strings.Contains(nextAction, `"first"`) {
		t.Errorf("the dispatcher deviated from the plan: %s", nextAction)
	}
}

func TestImportParsesSpreadsheetCSVAtomically(t *testing.T) {
	t.Parallel()
	p := startSimulator(t, "a", "", fastSpeed)
	f := startQueueFixture(t, "", config.Config{Queue: config.Queue{Timezone: "UTC"}}, p)
	f.addSampleFile(p, sample.Print{Name: "hook"})
	ambiguousCSV := "file,due\nhook.gcode,2027-03-04\nhook.gcode,03/04/2027\nnone.gcode,\n"
	if errorMessage := f.Operator.ExpectError(
		errcode.InvalidInput,
		"job_import",
		queueapi.JobImportInput{CSV: ambiguousCSV},
	); !strings.Contains(errorMessage, "line 3: due") ||
		!strings.Contains(errorMessage, "line 4: file") {
		t.Error(errorMessage)
	}
	f.Operator.ExpectError(
		errcode.InvalidInput,
		"job_import",
		queueapi.JobImportInput{CSV: "file,copeis\nhook.gcode,30\n"},
	)
	importInput := queueapi.JobImportInput{
		IdempotencyKey: "march",
		CSV: "Orders, March\r\n\r\nFile;Qty;Due Date;Order " +
			"No\r\nHOOK.gcode;2;03/04/2027;A-1\r\n;;;\r\nhook.gcode;1,0;25/04/2027 17:30;A-2\r\n",
	}
	f.Operator.MustRun[queueapi.JobImportResult]("job_import", importInput)
	f.Operator.MustRun[queueapi.JobImportResult]("job_import", importInput)
	var actual []string
	for _, job := range f.Viewer.MustCall[queueapi.JobList]("job_list", nil).Jobs {
		actual = append(
			actual,
			fmt.Sprint(job.Order, " ", job.CopyCount, " ", job.Due.Format(time.DateTime), " ", job.ReleasedBy),
		)
	}
	if expected := []string{
		"A-1 2 2027-04-03 23:59:59 operator",
		"A-2 1 2027-04-25 17:30:00 operator",
	}; !slices.Equal(actual, expected) {
		t.Errorf("actual %q, expected %q", actual, expected)
	}
}

// requestRecorder is an HTTP handler that records every request except GET.
type requestRecorder struct {
	mu               sync.Mutex
	recordedRequests []string
}

func (r *requestRecorder) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if body, _ := io.ReadAll(request.Body); request.Method != http.MethodGet {
		r.recordedRequests = append(r.recordedRequests, request.Method+" "+request.URL.Path+" "+string(body))
	}
	fmt.Fprintf(
		w,
		`[{"id": 7, "remaining_weight": %d, "filament": {"material": "PETG", "color_hex": "c12e1f"}}]`,
		150-100*len(r.recordedRequests),
	)
}

func (r *requestRecorder) listRequests() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.recordedRequests)
}

func TestSpoolmanUsageAndFilamentOrderAreIdempotent(t *testing.T) {
	t.Parallel()
	var spoolman, supplier requestRecorder
	spoolmanServer := httptest.NewServer(&spoolman)
	supplierServer := httptest.NewServer(&supplier)
	defer spoolmanServer.Close()
	defer supplierServer.Close()
	p := startSimulator(t, "a", "", fastSpeed)
	p.entry.Filaments = nil
	f := startQueueFixture(t, `{"classes": {"buy": "ask"}}`, config.Config{Inventory: config.Inventory{
		SpoolmanURL:  spoolmanServer.URL,
		OrderWebhook: config.Address{URL: config.Secret(supplierServer.URL)},
	}}, p)
	jobID := f.submitJob(queueapi.JobSubmitInput{
		FileID:    f.addSampleFile(p, sample.Print{Material: "PETG", Color: demo.Red, Grams: 100}),
		CopyCount: 3,
	})
	f.clearPlate(p)
	f.waitForWaitingReason(jobID, "the filament on a is unknown")
	f.Agent.ExpectApprovalRequest("printer_set_filament", bustest.Args{"printer": "a", "spool_id": 7})
	f.Operator.MustRun[wire.None]("printer_set_filament", bustest.Args{"printer": "a", "spool_id": 7})
	f.waitUntil("the use is reported", func() bool { return len(spoolman.listRequests()) > 0 })
	f.inventory.Restart()
	f.clearPlate(p)
	f.waitForWaitingReason(jobID, "with 50 g left")
	if forecast, _ := f.Viewer.TryCall(
		"filament_forecast",
		nil,
	); !strings.Contains(
		string(forecast),
		`"needed_g":200,"jobs":1,"known_g":50,"unweighed_spools":0,"short_g":150`,
	) {
		t.Error(string(forecast))
	}
	if actual := spoolman.listRequests(); !slices.Equal(
		actual,
		[]string{`PUT /api/v1/spool/7/use {"use_weight":100.00}`},
	) {
		t.Errorf("Spoolman received %q", actual)
	}

	order := bustest.Args{"material": "PETG", "color": "red", "kg": 2, "idempotency_key": "week 9"}
	request := f.Agent.ExpectApprovalRequest("filament_order", order)
	f.Operator.MustRun[wire.None]("approve", brokerapi.ApproveInput{RequestID: request.RequestID, Approve: true})
	f.Operator.ExpectError(errcode.Conflict, "filament_order", order)
	if actual := supplier.listRequests(); len(actual) != 1 ||
		!strings.Contains(actual[0], `"kg":2,"asked_by":"agent","approved_by":"operator"`) {
		t.Errorf("the supplier received %q", actual)
	}
}
