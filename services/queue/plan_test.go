package queue

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
)

func TestPlanDistinguishesPrinterClassesAndMarksLateRuns(t *testing.T) {
	t.Parallel()
	petgPrinter := newKlipperStatus("c")
	groupedPrinter := newKlipperStatus("d")
	petgPrinter.Filaments[0].Material = "PETG"
	groupedPrinter.Groups = []string{"shelf"}
	f := startFixture(t, Options{}, newKlipperStatus("a"), newKlipperStatus("b"), petgPrinter, groupedPrinter)
	overdueJob := f.submitJob(queueapi.JobSubmitInput{
		FileID:    "PLA",
		Name:      "overdue",
		CopyCount: 2,
		Printers:  []string{"b"},
		Due:       "2020-03-05",
	})
	f.submitJob(queueapi.JobSubmitInput{FileID: "PETG", Name: "petg", CopyCount: 2})
	f.submitJob(queueapi.JobSubmitInput{FileID: "PLA", Name: "anywhere", CopyCount: 2})
	f.clearPlate("b")
	f.waitForCommand(printer.CommandStart, 1)
	formatRuns := func(printers ...string) string {
		var lines []string
		for _, run := range f.Viewer.MustCall[queueapi.QueuePlan](
			"queue_plan",
			queueapi.QueuePlanInput{HorizonHours: 24, Printers: printers},
		).Runs {
			lines = append(lines, fmt.Sprint(run.PrinterID, " ", run.Name, " ", run.IsLate))
		}
		slices.Sort(lines)
		return strings.Join(lines, ", ")
	}
	if actual := formatRuns(); actual != "a anywhere false, b overdue true, b overdue true, c petg false, c petg "+
		"false, d anywhere false" ||
		overdueJob.PlateNumber != 1 {
		t.Errorf("%s; plate %d", actual, overdueJob.PlateNumber)
	}
	if actual := formatRuns("shelf", "a"); actual != "a anywhere false, d anywhere false" {
		t.Error(actual)
	}
	f.Viewer.ExpectError(
		errcode.NotFound,
		"queue_plan",
		queueapi.QueuePlanInput{HorizonHours: 24, Printers: []string{"e"}},
	)
	f.Viewer.MustCall[queueapi.QueuePlan]("queue_plan", queueapi.QueuePlanInput{
		HorizonHours: 24,
		Printers:     []string{"SHELF"},
	})
}

func TestOversizedPlanReportsTruncationTime(t *testing.T) {
	t.Parallel()
	var printers []printer.Status
	for i := range 50 {
		p := newKlipperStatus(fmt.Sprint("p", i))
		p.CanStage = false
		printers = append(printers, p)
	}
	f := startFixture(t, Options{}, printers...)
	f.submitJob(queueapi.JobSubmitInput{FileID: "PLA", Name: strings.Repeat("🧱", 200), CopyCount: 100_000})
	farmPlan := f.Viewer.MustCall[queueapi.QueuePlan]("queue_plan", queueapi.QueuePlanInput{HorizonHours: 336})
	if len(farmPlan.Runs) < 1000 || farmPlan.RunsTruncatedAt.Before(farmPlan.Runs[len(farmPlan.Runs)-1].StartAt) {
		t.Errorf(
			"expected at least 1000 runs before the truncation time, actual %d runs, truncated at %v",
			len(farmPlan.Runs),
			farmPlan.RunsTruncatedAt,
		)
	}
	if printerPlan := f.Viewer.MustCall[queueapi.QueuePlan](
		"queue_plan",
		queueapi.QueuePlanInput{HorizonHours: 336, Printers: []string{"p7"}},
	); len(printerPlan.Runs) < 300 ||
		!printerPlan.RunsTruncatedAt.IsZero() {
		t.Errorf(
			"expected at least 300 runs without truncation, actual %d runs, truncated at %v",
			len(printerPlan.Runs),
			printerPlan.RunsTruncatedAt,
		)
	}
}

func TestUnplannedJobIsLateOnlyIfImmediateStartMissesDueDate(t *testing.T) {
	t.Parallel()
	f := startFixture(t, Options{}, newKlipperStatus("a"), newKlipperStatus("b"))
	// A plate takes one hour, and the turnaround takes five minutes.
	for name, test := range map[string]struct {
		in    queueapi.JobSubmitInput
		dueIn time.Duration
	}{
		"held":              {queueapi.JobSubmitInput{FileID: "PLA", Hold: true}, 60 * 24 * time.Hour},
		"no filament":       {queueapi.JobSubmitInput{FileID: "ABS"}, 90 * time.Minute},
		"on both":           {queueapi.JobSubmitInput{FileID: "PLA", Hold: true, CopyCount: 4}, 3 * time.Hour},
		"late: held":        {queueapi.JobSubmitInput{FileID: "PLA", Hold: true}, 30 * time.Minute},
		"late: no filament": {queueapi.JobSubmitInput{FileID: "ABS", CopyCount: 5}, 3 * time.Hour},
		"late: on one": {
			queueapi.JobSubmitInput{FileID: "PLA", Hold: true, CopyCount: 4, Printers: []string{"a"}},
			3 * time.Hour,
		},
	} {
		test.in.Name = name
		test.in.Due = time.Now().Add(test.dueIn).Format(time.RFC3339)
		f.submitJob(test.in)
	}
	plan := f.Viewer.MustCall[queueapi.QueuePlan]("queue_plan", nil)
	for _, j := range plan.Jobs {
		if j.IsLate != strings.HasPrefix(j.Name, "late") || j.BlockReason == "" {
			t.Errorf("%+v", j)
		}
	}
	if plan.TotalCount != 6 || plan.LateCount != 3 {
		t.Errorf("expected 3 of 6 late jobs, actual %d of %d", plan.LateCount, plan.TotalCount)
	}
}
