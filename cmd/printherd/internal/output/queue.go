package output

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
	"github.com/printherd/printherd/internal/textformat"
)

// PrintJobs prints jobs with their waiting reasons. totalCount includes the jobs beyond the limit.
func (renderer Renderer) PrintJobs(jobs []queueapi.Job, totalCount int) {
	if len(jobs) == 0 {
		renderer.PrintLinef("No jobs.")
		return
	}
	table := terminal.NewTable("JOB", "NAME", "ORDER", "STATE", "GOOD", "UNDER WAY", "DUE")
	for _, job := range jobs {
		color := map[queueapi.JobState]terminal.Color{
			queueapi.JobHeld:      terminal.Yellow,
			queueapi.JobDone:      terminal.Green,
			queueapi.JobCancelled: terminal.Faint,
		}[job.State]
		table.AddRow(
			color,
			job.JobID,
			job.Name,
			job.Order,
			string(job.State),
			fmt.Sprintf("%d/%d", job.GoodPartCount, job.CopyCount),
			strconv.Itoa(job.InProgressPartCount),
			textformat.FormatTime(job.Due),
		)
	}
	lines := table.RenderLines(renderer.Out, 0)
	fmt.Fprintln(renderer.Out, lines[0])
	for i, job := range jobs {
		fmt.Fprintln(renderer.Out, lines[i+1])
		for _, note := range renderer.listJobNotes(job) {
			fmt.Fprintln(renderer.Out, terminal.Faint.Apply(renderer.Out, "    "+terminal.SanitizeLine(note)))
		}
	}
	renderer.printOmittedCount(totalCount - len(jobs))
}

// PrintPlan prints the forecast of each job in plan.
func (renderer Renderer) PrintPlan(plan queueapi.QueuePlan) {
	table := terminal.NewTable("JOB", "NAME", "PRINTED BY", "DUE", "NOTE")
	for _, job := range plan.Jobs {
		color := terminal.Plain
		note := renderer.ReplaceTerms(job.BlockReason)
		if job.IsLate {
			color, note = terminal.Red, "LATE "+note
		} else if note != "" {
			color = terminal.Yellow
		}
		if job.BlockReason == "" {
			note += printer.DescribePauses(job.Pauses)
		}
		table.AddRow(
			color,
			job.JobID,
			job.Name,
			cmp.Or(textformat.FormatTime(job.FinishAt), "blocked"),
			textformat.FormatTime(job.Due),
			note,
		)
	}
	if len(plan.Jobs) > 0 {
		table.Print(renderer.Out)
	}
	renderer.printOmittedCount(plan.TotalCount - len(plan.Jobs))
	renderer.PrintLinef("%s, %d late.", textformat.FormatCount(plan.TotalCount, "job"), plan.LateCount)
	if !plan.FinishAt.IsZero() {
		renderer.PrintLinef("All that can be planned is printed by %s.", textformat.FormatTime(plan.FinishAt))
	}
}

// PrintHistory prints the attempts in history, followed by the totals of the entire period.
func (renderer Renderer) PrintHistory(history historyapi.History) {
	table := terminal.NewTable("STARTED", "PRINTER", "NAME", "ORDER", "RESULT", "GOOD", "TIME", "FILAMENT")
	for _, a := range history.Attempts {
		var goodPartsText, duration, grams string
		if a.GoodPartCount != nil {
			goodPartsText = fmt.Sprintf("%d/%d", *a.GoodPartCount, a.PartCount)
		}
		if a.DurationS != nil {
			duration = textformat.FormatDuration(*a.DurationS)
		}
		if a.FilamentG != nil {
			grams = fmt.Sprintf("%.0f g", *a.FilamentG)
		}
		table.AddRow(
			map[queueapi.AttemptState]terminal.Color{queueapi.AttemptFailed: terminal.Red}[a.State],
			textformat.FormatTime(a.StartedAt),
			a.PrinterID,
			a.Name,
			a.Order,
			string(a.State),
			goodPartsText,
			duration,
			grams,
		)
	}
	if len(history.Attempts) > 0 {
		table.Print(renderer.Out)
	}
	if history.NextUntil != "" {
		renderer.PrintLinef("There are more; raise --limit.")
	}
	yield := ""
	if history.Yield != nil {
		yield = fmt.Sprintf(" (%d%% yield)", textformat.ToPercent(*history.Yield))
	}
	renderer.PrintLinef(
		"%s, %s%s, %.1f print hours, %.0f g, cost %.2f.",
		textformat.FormatCount(history.PrintCount, "print"),
		textformat.FormatCount(history.GoodPartCount, "good part"),
		yield,
		history.PrintHours,
		history.FilamentG,
		history.Cost,
	)
}

// PrintQueuedJob confirms the submission of job. If plateCount exceeds 1, it also prints the selected plate.
func (renderer Renderer) PrintQueuedJob(job queueapi.Job, plateCount int) {
	renderer.PrintLinef(
		"Queued %s of %s as job %s.",
		textformat.FormatCount(job.CopyCount, "part"),
		job.Name,
		job.JobID,
	)
	if plateCount > 1 {
		renderer.PrintLinef(
			"The file has %d plates, and this job prints only plate %d. Queue each of the others with --plate.",
			plateCount,
			job.PlateNumber,
		)
	}
	for _, note := range renderer.listJobNotes(job) {
		renderer.PrintLinef("%s", note)
	}
}

// listJobNotes returns the pauses, the warning and the waiting reason of job.
func (renderer Renderer) listJobNotes(job queueapi.Job) (notes []string) {
	for _, text := range []string{printer.DescribePauses(job.Pauses), job.Warning, job.WaitingReason} {
		if text != "" {
			notes = append(notes, renderer.ReplaceTerms(text))
		}
	}
	return notes
}

// PrintSlice prints the estimates of a finished slice and the command that submits it.
func (renderer Renderer) PrintSlice(slice slicerapi.Slice) {
	renderer.PrintLinef(
		"%s, %s, %.1f g, by %s.",
		textformat.FormatCount(slice.LayerCount, "layer"),
		textformat.FormatDuration(slice.EstimatedSeconds),
		slice.FilamentG,
		slice.Engine,
	)
	for _, note := range slice.Notes {
		renderer.PrintLinef("%s", renderer.ReplaceTerms(note))
	}
	if slice.FileID != "" {
		renderer.PrintLinef(
			"To print it: printherd submit %s --copies %d --parts-per-plate %[2]d",
			slice.FileID,
			slice.CopyCount,
		)
	}
}
