package output

import (
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/api/webapi"
)

func TestStatusAndAlarmListShowStopResponse(t *testing.T) {
	resumeBy := time.Now().AddDate(0, 0, 2)
	alarms := []watchapi.Alarm{
		{
			PrinterID: "bay-1",
			Level:     watchapi.LevelStop,
			Message:   strings.Repeat("Hot. ", 30),
			Shutdown:  watchapi.ShutdownFailed,
		},
		{
			PrinterID: "bay-2",
			Level:     watchapi.LevelStop,
			Message:   "A clog.",
			Pause:     watchapi.PauseConfirmed,
			ResumeBy:  resumeBy,
		},
	}
	var alarmListOutput strings.Builder
	NewRenderer(&alarmListOutput).PrintAlarms(watchapi.AlarmList{Alarms: alarms})
	status := strings.Join(NewRenderer(&alarmListOutput).RenderStatusLines(webapi.Overview{Alarms: alarms}, 100), "\n")
	for _, output := range []string{alarmListOutput.String(), status} {
		for _, expected := range []string{"cut its power now", "he print is paused", resumeBy.Format("Mon 2 Jan")} {
			if !strings.Contains(output, expected) {
				t.Errorf("expected %q in:\n%s", expected, output)
			}
		}
	}
}
