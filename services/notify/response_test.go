package notify

import (
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
)

func TestNotificationDescribesResponse(t *testing.T) {
	now := time.Date(2026, 1, 5, 3, 0, 0, 0, time.UTC)
	for expected, alarm := range map[string]watchapi.Alarm{
		"":                                     {Level: watchapi.LevelWatch},
		"The watch has not paused the printer": {Level: watchapi.LevelStop},
		"The print is paused":                  {Pause: watchapi.PauseConfirmed},
		"The print is still running: the watch asks to pause. Open the link to approve that": {Pause: watchapi.PauseAwaitingApproval},
		"The print is still running: the pause was refused":                                  {Pause: watchapi.PauseRefused},
		"The print is paused. Resume it by 04:00, or the printer's idle timeout will ruin it": {
			Pause: watchapi.PauseConfirmed, ResumeBy: now.Add(time.Hour),
		},
		"The print is paused. The printer's idle timeout passed at 02:00, so the print may be lost": {
			Pause: watchapi.PauseConfirmed, ResumeBy: now.Add(-time.Hour),
		},
		"The printer has not been stopped: switching it off was declined, so it may still be heating": {
			IsHazard: true, Shutdown: watchapi.ShutdownRefused,
		},
		"The printer reports no print, and its heaters switched off. It is out of service": {
			IsHazard: true, Shutdown: watchapi.ShutdownConfirmed,
		},
	} {
		if actual := strings.Join(
			messageFormatter{zone: time.UTC}.describeResponse(alarm, now),
			". ",
		); actual != expected {
			t.Errorf("expected %q, actual %q", expected, actual)
		}
	}
}
