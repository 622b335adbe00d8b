package output

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/api/webapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
	"github.com/printherd/printherd/internal/textformat"
)

// RenderStatusLines returns the items in overview that require operator action, followed by the printer table,
// truncated to columnCount.
func (renderer Renderer) RenderStatusLines(overview webapi.Overview, columnCount int) (lines []string) {
	appendLine := func(color terminal.Color, format string, args ...any) {
		lines = append(
			lines,
			color.Apply(
				renderer.Out,
				terminal.Truncate(terminal.SanitizeLine(fmt.Sprintf(format, args...)), columnCount),
			),
		)
	}
	table := terminal.NewTable("PRINTER", "MODEL", "STATE", "PROGRESS", "LEFT", "NOTE")
	countByState := map[printer.State]int{}
	printersByLockReason := map[string][]string{}
	for _, p := range overview.Printers {
		color := terminal.Plain
		label := p.Label
		progress := ""
		remainingTime := ""
		countByState[p.State]++
		if p.State.IsBusy() {
			progress = terminal.RenderProgressBar(p.Progress, 10)
		}
		if p.LockReason != "" {
			printersByLockReason[p.LockReason] = append(printersByLockReason[p.LockReason], p.ID)
		}
		if p.RemainingS > 0 {
			remainingTime = textformat.FormatDuration(p.RemainingS)
		}
		switch {
		case p.Level != watchapi.LevelOK:
			color = getLevelColor(p.Level)
			label = label + ", " + string(p.Level)
		case p.NeedsOperator:
			color = terminal.Yellow
		case p.State == printer.StateIdle:
			color = terminal.Green
		}
		table.AddRow(color, p.ID, p.Model, label, progress, remainingTime, renderer.ReplaceTerms(p.Note))
	}
	pausedSuffix := ""
	if countByState[printer.StatePaused] > 0 {
		pausedSuffix = fmt.Sprintf(", %d paused", countByState[printer.StatePaused])
	}
	appendLine(
		terminal.Plain,
		"%d of %s printing%s, %s waiting",
		countByState[printer.StatePrinting]+countByState[printer.StatePreparing],
		textformat.FormatCount(
			len(overview.Printers),
			"printer",
		),
		pausedSuffix,
		textformat.FormatCount(overview.WaitingJobCount, "job"),
	)
	for _, service := range overview.UnresponsiveServices {
		appendLine(terminal.Red, "SILENT   the %s service is not answering, so this picture is incomplete", service)
	}
	for _, alarm := range overview.Alarms {
		appendLine(getLevelColor(alarm.Level), "%-8s %s: %s", alarm.Level, alarm.PrinterID, alarm.Message)
		// The response has its own line, so that truncating a long message cannot remove it.
		response := cmp.Or(describeResponse(alarm), alarm.Evidence)
		if response != "" {
			appendLine(getLevelColor(alarm.Level), "%-8s %s", "", response)
		}
	}
	for _, lockReason := range slices.Sorted(maps.Keys(printersByLockReason)) {
		appendLine(
			terminal.Yellow,
			"LOCKED   %s cannot be paused or started: %s",
			textformat.JoinTruncated(printersByLockReason[lockReason]),
			lockReason,
		)
	}
	for _, request := range overview.Requests {
		appendLine(
			terminal.Yellow,
			"APPROVE  %s asks: %s (printherd approve %s)",
			request.Caller,
			request.Question,
			request.RequestID,
		)
	}
	if len(overview.LateJobs) > 0 {
		appendLine(terminal.Yellow, "LATE     %s", textformat.JoinTruncated(overview.LateJobs))
	}
	if len(overview.Printers) == 0 {
		return append(lines, "Add a printer with `printherd printer add`.")
	}
	return slices.Concat(lines, []string{""}, table.RenderLines(renderer.Out, columnCount))
}

// describeResponse returns a sentence on the shutdown, the pause and the resume deadline of an active alarm, or "".
func describeResponse(alarm watchapi.Alarm) string {
	clauses := []string{alarm.Shutdown.Describe(), alarm.Pause.Describe()}
	if !alarm.ResumeBy.IsZero() {
		clauses = append(clauses, "resume by "+textformat.FormatTime(alarm.ResumeBy))
	}
	text := strings.Join(slices.DeleteFunc(clauses, func(clause string) bool { return clause == "" }), "; ")
	if text == "" || !alarm.IsActive() {
		return ""
	}
	return textformat.Capitalize(text) + "."
}

func getLevelColor(level watchapi.AlarmLevel) terminal.Color {
	if level == watchapi.LevelStop {
		return terminal.Red
	}
	return terminal.Yellow
}

// PrintAlarms prints the alarms in alarmList with their next steps.
func (renderer Renderer) PrintAlarms(alarmList watchapi.AlarmList) {
	if len(alarmList.Alarms) == 0 {
		renderer.PrintLinef("No alarms.")
		return
	}
	table := terminal.NewTable("ID", "LEVEL", "PRINTER", "RAISED", "STATE", "MESSAGE")
	for _, a := range alarmList.Alarms {
		color := getLevelColor(a.Level)
		state := "new"
		printers := a.PrinterID
		if !a.IsActive() {
			color, state = terminal.Faint, "cleared"
		} else if a.AckedBy != "" {
			state = "seen by " + a.AckedBy
		}
		if len(a.PrinterIDs) > 1 {
			printers += fmt.Sprintf(" +%d", len(a.PrinterIDs)-1)
		}
		message := strings.TrimSuffix(a.Message, ".")
		if a.Evidence != "" {
			message += " (" + a.Evidence + ")"
		}
		message = strings.TrimSpace(message + ". " + describeResponse(a))
		table.AddRow(
			color,
			a.ID,
			string(a.Level),
			printers,
			textformat.FormatTime(a.RaisedAt),
			state,
			message+" "+renderer.ReplaceTerms(a.NextStep),
		)
	}
	table.Print(renderer.Out)
	if alarmList.HasMore {
		renderer.PrintLinef("There are more; narrow the list with --printer.")
	}
}

// PrintApprovalRequest prints the question, the details and the calls of request.
func (renderer Renderer) PrintApprovalRequest(request brokerapi.ApprovalRequest) {
	renderer.PrintLinef("%s  %s asks: %s", request.RequestID, request.Caller, request.Question)
	for _, detail := range request.Details {
		renderer.PrintLinef("    %s", detail)
	}
	for _, call := range request.Calls {
		renderer.PrintLinef("    Sends: %s", call)
	}
}
