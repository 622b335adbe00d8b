package ui

import (
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/services/web/viewmodel"
)

func checkCounts(t *testing.T, html string, expectedCounts map[string]int) {
	t.Helper()
	for text, expected := range expectedCounts {
		if actual := strings.Count(html, text); actual != expected {
			t.Errorf("%q: expected %d occurrences, actual %d in:\n%s", text, expected, actual, html)
		}
	}
}

func TestAlarmCardShowsShutdownAndResumeDeadline(t *testing.T) {
	snapshot := viewmodel.FarmSnapshot{
		Printers: make([]viewmodel.Printer, 3),
		Requests: []brokerapi.ApprovalRequest{{RequestID: "request1"}},
	}
	snapshot.Alarms = []watchapi.Alarm{
		{PrinterID: "a", IsHazard: true, Shutdown: watchapi.ShutdownFailed},
		{PrinterID: "b", IsHazard: true, Shutdown: watchapi.ShutdownAwaitingApproval, RequestID: "request1"},
		{PrinterID: "c", Pause: watchapi.PauseConfirmed, ResumeBy: time.Now().Add(time.Hour)},
	}
	for i, alarm := range snapshot.Alarms {
		snapshot.Printers[i].ID = alarm.PrinterID
		snapshot.Printers[i].State = printer.StateIdle
	}
	checkCounts(t, renderToString("attention", buildAttentionPanel(snapshot, nil)), map[string]int{
		"cut its power now": 1, `href="/approvals/request1"`: 1, `id="request-`: 0,
		`data-op="printer_safe_stop"`: 2, "the print is paused": 1, `data-as="deadline"`: 1,
	})
}

func TestHazardAlarmsAreNotCollapsed(t *testing.T) {
	var snapshot viewmodel.FarmSnapshot
	for i := range 6 {
		snapshot.Alarms = append(snapshot.Alarms, watchapi.Alarm{Level: watchapi.LevelStop, IsHazard: i < 5})
	}
	checkCounts(t, renderToString("attention", buildAttentionPanel(snapshot, nil)), map[string]int{"1 more alarm": 1})
}

func TestStopOfRemovedPrinterCanBeAcknowledged(t *testing.T) {
	alarm := watchapi.Alarm{
		ID:        "alarm1",
		PrinterID: "gone",
		Level:     watchapi.LevelStop,
		IsHazard:  true,
		Shutdown:  watchapi.ShutdownPending,
	}
	checkCounts(
		t,
		renderToString("attention", buildAttentionPanel(viewmodel.FarmSnapshot{Alarms: []watchapi.Alarm{alarm}}, nil)),
		map[string]int{
			`data-op="alarm_ack"`:         1,
			"no longer in the farm":       1,
			`href="/printers/gone"`:       0,
			`data-op="printer_safe_stop"`: 0,
		},
	)
}

func TestJobPageShowsPausesAndClosesAbsentAttempt(t *testing.T) {
	job := queueapi.JobDetail{Attempts: []queueapi.Attempt{{ID: "attempt1"}, {ID: "attempt2", IsPrinterAbsent: true}}}
	job.State = queueapi.JobWaiting
	job.Pauses = []printer.ScheduledPause{{LayerNumber: 3}}
	checkCounts(t, renderToString("job", page{Data: job}), map[string]int{
		"at layer 3": 1, "allow_unstaffed_pauses": 1, `data-op="attempt_close"`: 1, "attempt1": 0,
	})
}
