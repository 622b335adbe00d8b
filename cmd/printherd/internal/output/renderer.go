// Package output formats operation results for a terminal. It calls no operation, and it sanitizes all text from
// printers, files and agents.
package output

import (
	"fmt"
	"io"

	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
	"github.com/printherd/printherd/internal/textformat"
)

// Renderer writes formatted results to Out.
type Renderer struct {
	Out io.Writer
	textformat.Glossary
}

// NewRenderer returns a Renderer that writes to out, and replaces the operation names in messages with CLI commands.
func NewRenderer(out io.Writer) Renderer {
	terms := MapOperationsToCommands()
	for operation, command := range terms {
		terms[operation] = "`printherd " + command + "`"
	}
	return Renderer{out, textformat.NewGlossary(terms)}
}

// MapOperationsToCommands returns the CLI command for each operation that a message may recommend.
func MapOperationsToCommands() map[string]string {
	commands := map[string]string{
		"printer_list":    "status",
		"printer_pause":   "pause",
		"printer_resume":  "resume",
		"printer_cancel":  "cancel",
		"plate_clear":     "clear",
		"job_submit":      "submit",
		"job_list":        "queue",
		"job_hold":        "queue --hold",
		"job_release":     "queue --release",
		"job_cancel":      "queue --cancel",
		"queue_plan":      "plan",
		"history_list":    "history",
		"alarm_list":      "alarms",
		"alarm_ack":       "alarms --ack",
		"approval_list":   "approve",
		"file_inspect":    "inspect",
		"printer_service": "service --return",
	}
	for _, operation := range []string{
		"printer_status", "printer_set_filament", "printer_set_temperature", "start_settle", "job_edit",
		"attempt_close", "file_add", "file_list", "profile_list", "settings_find", "layer_shift_strength_check",
	} {
		commands[operation] = "call " + operation
	}
	return commands
}

// PrintLinef writes one sanitized line built from format and args.
func (renderer Renderer) PrintLinef(format string, args ...any) {
	fmt.Fprintln(renderer.Out, terminal.SanitizeLine(fmt.Sprintf(format, args...)))
}

func (renderer Renderer) printOmittedCount(omittedCount int) {
	if omittedCount > 0 {
		renderer.PrintLinef("There are %d more; raise --limit.", omittedCount)
	}
}
