package ui

import (
	"fmt"
	"html/template"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/textformat"
	"github.com/printherd/printherd/services/web/viewmodel"
)

// actionButton is a button that calls an operation.
type actionButton struct{ Operation, Label, Arguments, Confirmation, Class string }

func (w *wall) parseTemplates() (*template.Template, error) {
	return template.New("").Funcs(w.buildFuncMap()).ParseFS(embeddedFiles, "templates/*.html")
}

func (w *wall) buildFuncMap() template.FuncMap {
	glossary := textformat.NewGlossary(buildControlNames())
	return template.FuncMap{
		"buildAssetURL":    w.buildAssetURL,
		"formatDuration":   textformat.FormatDuration,
		"formatCount":      textformat.FormatCount,
		"toPercent":        textformat.ToPercent,
		"renderChart":      renderSignalChart,
		"renderIcon":       renderIcon,
		"renderTime":       renderTime,
		"selectColorClass": selectColorClass,
		"selectStateIcon":  selectStateIcon,
		"join":             strings.Join,
		"summarizeList":    textformat.JoinTruncated,
		"encodeArguments":  encodeArguments,
		"describePauses":   printer.DescribePauses,
		"list":             func(items ...string) []string { return items },
		"formatCode":       func(code any) string { return strings.ReplaceAll(fmt.Sprint(code), "_", " ") },
		"rewriteMessage":   func(message any) string { return glossary.ReplaceTerms(fmt.Sprint(message)) },
		"dereference":      func(number *float64) float64 { return *number },
		"subtract":         func(a, b int) int { return a - b },
		"newButton": func(operation, label string, pairs ...any) (actionButton, error) {
			args, err := encodeArguments(pairs...)
			return actionButton{Operation: operation, Label: label, Arguments: args}, err
		},
		"withConfirmation": func(question string, a actionButton) actionButton { a.Confirmation = question; return a },
		"withClass":        func(class string, a actionButton) actionButton { a.Class = class; return a },
	}
}

// encodeArguments returns pairs, which alternates names and values, as a JSON object.
func encodeArguments(pairs ...any) (string, error) {
	object := map[string]any{}
	for i := 0; i+1 < len(pairs); i += 2 {
		object[fmt.Sprint(pairs[i])] = pairs[i+1]
	}
	encoded, err := wire.Marshal(object)
	return string(encoded), err
}

func renderIcon(name string) template.HTML {
	return template.HTML(
		`<svg class="icon" aria-hidden="true"><use href="#i-` + template.HTMLEscapeString(name) + `"/></svg>`,
	)
}

// renderTime returns a time element that live.js formats in the browser's time zone. format is "clock", "date",
// "exact", "relative" or "deadline", which is "clock" on the current day and "date" otherwise.
func renderTime(format string, t time.Time) template.HTML {
	if t.IsZero() {
		return ""
	}
	return template.HTML(
		fmt.Sprintf(
			`<time datetime="%s" data-as="%s">%s</time>`,
			t.UTC().Format(time.RFC3339),
			template.HTMLEscapeString(format),
			textformat.FormatTime(t),
		),
	)
}

// selectColorClass returns the CSS color class of a display state, alarm level, job state, attempt state or decision.
func selectColorClass(state any) string {
	switch fmt.Sprint(state) {
	case "printing", "preparing", "uploading", "staged", "starting", "ending":
		return "busy"
	case "ready", "done", "allowed", "approved", "OK":
		return "good"
	case "finished", "occupied", "unchecked", "printed":
		return "plate"
	case "paused", "unconfirmed", "unknown", "ended_unseen", "held", "pending", "offline", "read-only", "WATCH":
		return "warn"
	case "error", "failed", "denied", "off", "blocked", "STOP":
		return "bad"
	}
	return "quiet"
}

func selectStateIcon(state viewmodel.DisplayState) string {
	switch state {
	case viewmodel.Preparing, viewmodel.Starting:
		return "heat"
	case viewmodel.ReadOnly:
		return "WATCH"
	case viewmodel.Blocked:
		return "STOP"
	case viewmodel.Failed:
		return "error"
	case viewmodel.Unconfirmed, viewmodel.Unchecked:
		return "question"
	case viewmodel.Occupied, viewmodel.Ending:
		return "finished"
	default:
		return string(state)
	}
}
