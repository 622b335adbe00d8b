package ui

import (
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/services/web/viewmodel"
)

// Templates are parsed on the first page request, so only this test detects an invalid one before a release.
func TestTemplatesParseAndEscape(t *testing.T) {
	templates, err := (&wall{getAssets: loadAssets}).parseTemplates()
	if err != nil {
		t.Fatal(err)
	}
	for _, parsedTemplate := range templates.Templates() {
		// Most templates fail on nil data, but only after escaping and after all templates that they call are resolved.
		if templateErr, ok := errors.AsType[*template.Error](parsedTemplate.Execute(io.Discard, nil)); ok {
			t.Errorf("%s: %v", parsedTemplate.Name(), templateErr)
		}
	}
}

func TestAlarmCardsAreLimitedAndExcessIsCounted(t *testing.T) {
	var snapshot viewmodel.FarmSnapshot
	for i := range 1000 {
		id := fmt.Sprint("bay-", i)
		snapshot.Alarms = append(snapshot.Alarms, watchapi.Alarm{
			ID:        id,
			PrinterID: id,
			Level:     watchapi.LevelStop,
			Pause:     watchapi.PauseAwaitingApproval,
			RequestID: id,
		})
		snapshot.Requests = append(snapshot.Requests, brokerapi.ApprovalRequest{RequestID: id, PrinterID: id})
		snapshot.LateJobs = append(snapshot.LateJobs, "lid")
	}
	html := renderToString("attention", buildAttentionPanel(snapshot, nil))
	for text, expected := range map[string]int{
		`id="alarm-`:          maxAlarmCards,
		"997 more alarms":     1,
		"The other 950 are":   1,
		`id="request-`:        0,
		"1000 jobs will miss": 1,
		"lid and 990 more":    1,
	} {
		if actual := strings.Count(html, text); actual != expected {
			t.Errorf("%q: actual %d occurrences, expected %d", text, actual, expected)
		}
	}
	for i := range snapshot.Alarms[:999] {
		snapshot.Alarms[i].AckedAt = time.Now()
	}
	if cards := buildAttentionPanel(
		snapshot,
		nil,
	).Alarms; len(cards) != maxAlarmCards || cards[0].ID != "bay-0" ||
		cards[maxAlarmCards-1].ID != "bay-999" {
		t.Errorf("expected the unacknowledged alarm among the %d cards", len(cards))
	}
	lastPrinter := &viewmodel.Printer{}
	lastPrinter.ID = "bay-999"
	if panel := buildAttentionPanel(
		snapshot,
		lastPrinter,
	); len(panel.Alarms) != 1 ||
		panel.Alarms[0].ID != lastPrinter.ID {
		t.Errorf("expected only the last printer's alarm, actual %+v", panel.Alarms)
	}
}

func renderToString(name string, data any) string {
	w := &wall{getAssets: loadAssets}
	w.getTemplates = w.parseTemplates
	return string(w.renderTemplate(name, data))
}

func TestPlanMarksLateRunWhenJobIsOnAnotherPage(t *testing.T) {
	now := time.Now()
	plan := queueapi.QueuePlan{
		Runs: []queueapi.PlannedRun{
			{
				PrinterID: "bay-2",
				JobID:     "far-down",
				Name:      "lid",
				StartAt:   now,
				EndAt:     now.Add(6 * time.Hour),
				IsLate:    true,
			},
		},
		RunsTruncatedAt: now.Add(time.Hour),
	}
	html := renderToString("plan", page{Data: buildTimeline(plan, []string{"bay-1", "bay-2"}, now, 24)})
	for text, expected := range map[string]int{
		`<div class="lane">`:             2,
		`width="25.00%" class="run bad"`: 1,
		"too many runs":                  1,
	} {
		if actual := strings.Count(html, text); actual != expected {
			t.Errorf("%q: actual %d occurrences, expected %d", text, actual, expected)
		}
	}
}

func TestRackPageOmitsDefaultCountForUncertainParts(t *testing.T) {
	for _, c := range []struct {
		state               queueapi.AttemptState
		stopAlarm, expected string
	}{
		{queueapi.AttemptFinished, "", "4"},
		{queueapi.AttemptFailed, "", "0"},
		{queueapi.AttemptUnobserved, "", ""},
		{queueapi.AttemptFinished, "layer_shift", ""},
	} {
		p := &viewmodel.Printer{QueueStatus: queueapi.PrinterQueueStatus{
			PlateState:     queueapi.PlateOccupied,
			CurrentAttempt: &queueapi.Attempt{JobID: "lids", State: c.state, StopAlarmCode: c.stopAlarm, PartCount: 4},
		}}
		p.State = printer.StateIdle
		if html := renderToString("rack-now", p); !strings.Contains(html, `required value="`+c.expected+`"`) {
			t.Errorf("state %s, STOP alarm %q: expected count %q:\n%s", c.state, c.stopAlarm, c.expected, html)
		}
	}
}

func TestPaginationReturnsEachRowOnce(t *testing.T) {
	allRows := make([]int, 2*rowsPerPage+1)
	for i := range allRows {
		allRows[i] = i
	}
	var visitedRows []int
	for pageURL := "/labels?only=a%26b&offset=-3"; pageURL != ""; {
		r := httptest.NewRequest(http.MethodGet, pageURL, nil)
		rows, p := paginate(r, "offset", allRows)
		if r.FormValue("only") != "a&b" || (p.PreviousURL == "") != (len(visitedRows) == 0) {
			t.Fatalf("%s: %+v", pageURL, p)
		}
		visitedRows = append(visitedRows, rows...)
		pageURL = p.NextURL
	}
	if !slices.Equal(visitedRows, allRows) {
		t.Errorf("expected each row once, actual %v", visitedRows)
	}
	if rows, p := paginate(
		httptest.NewRequest(http.MethodGet, "/queue?offset=900", nil),
		"offset",
		allRows,
	); len(rows) != 0 ||
		p.PreviousURL != "/queue?offset=101" {
		t.Errorf("offset beyond the last row: %v %+v", rows, p)
	}
}

func TestReadOnlyPrinterNeedsAttention(t *testing.T) {
	for state, expectedLabel := range map[printer.State]string{
		printer.StatePrinting: "Printing, read-only",
		printer.StateIdle:     "Read-only",
	} {
		snapshot := viewmodel.FarmSnapshot{Printers: []viewmodel.Printer{{
			QueueStatus: queueapi.PrinterQueueStatus{PlateState: queueapi.PlateClear},
			Level:       watchapi.LevelOK,
		}}}
		p := &snapshot.Printers[0]
		p.ID = "bay-3"
		p.State = state
		p.ConnectionState = printer.ConnectionReadOnly
		p.Message = "Developer Mode is off"
		for _, printerFilter := range []*viewmodel.Printer{nil, p} {
			if html := renderToString(
				"attention",
				buildAttentionPanel(snapshot, printerFilter),
			); !strings.Contains(html, "cannot be paused") || !strings.Contains(html, p.Message) ||
				strings.Contains(html, " hidden") {
				t.Errorf("%s: %s", state, html)
			}
		}
		if html := renderToString(
			"tile",
			newTile(p, true),
		); !strings.Contains(html, `flagged warn" data-kind="help"`) ||
			p.Label() != expectedLabel {
			t.Errorf("%s: %s", p.Label(), html)
		}
	}
}
