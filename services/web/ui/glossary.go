package ui

import (
	"encoding/json"
	"fmt"

	"github.com/printherd/printherd/internal/textformat"
)

// buildControlNames returns a map from each operation that a message may recommend to the name of the equivalent UI
// control.
func buildControlNames() map[string]string {
	return map[string]string{
		"plate_clear":             "the Clear button",
		"start_settle":            "the buttons on the Farm page",
		"attempt_close":           "the Close button on the job's page",
		"alarm_ack":               "the Acknowledge button",
		"job_release":             "the Release button",
		"job_cancel":              "the Cancel button",
		"job_edit":                "the form on the job's page",
		"job_list":                "the Queue page",
		"printer_list":            "the Farm page",
		"printer_status":          "the printer's page",
		"printer_service":         "the button on the printer's page",
		"printer_set_filament":    "the form on the printer's page",
		"printer_set_temperature": "the form on the printer's page",
	}
}

// buildGlossaryScript returns JavaScript that defines the same glossary, for messages in API responses.
func buildGlossaryScript() []byte {
	terms, _ := json.Marshal(buildControlNames()) // strings always encode
	return fmt.Appendf(
		nil,
		"const glossary = new Map(Object.entries(%s)), glossaryToken = new RegExp(%q, \"g\");\n",
		terms,
		textformat.GlossaryTokenPattern,
	)
}
