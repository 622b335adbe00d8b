package notify

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/notifier"
)

func newChannelConfig(kind string) config.Notify {
	return config.Notify{
		DigestAt:  "off",
		Heartbeat: &config.Heartbeat{},
		Channels:  []config.Channel{{Name: "phone", Kind: kind}},
	}
}

// takeMessages returns and clears the messages that channel has received.
func (f *fixture) takeMessages(channel string) (messages []notifier.Message) {
	f.withLock(func() { messages, f.receivedMessages[channel] = f.receivedMessages[channel], nil })
	return messages
}

func TestRemindersBackOffAndAreGrouped(t *testing.T) {
	runWithFixture(t, newChannelConfig("webhook"), func(f *fixture) {
		f.updateAlarm("a", setStopLevel)
		f.expectMessages(time.Minute, "phone", "STOP on a: Sag")
		f.updateAlarm(
			"b",
			func(a *watchapi.Alarm) { setStopLevel(a); a.IsHazard, a.Shutdown = true, watchapi.ShutdownConfirmed },
		)
		f.expectMessages(time.Minute, "phone", "STOP on b: Sag")
		const title = "Unanswered: STOP on b: Sag, and 1 more"
		ids := map[string]bool{}
		for _, minutes := range []time.Duration{9, 10, 20, 40, 60} {
			f.expectMessages(minutes*time.Minute-2*time.Minute, "phone")
			reminder := f.expectMessages(2*time.Minute, "phone", title)[0]
			if !reminder.IsUrgent || len(reminder.Group) != 2 || !strings.Contains(reminder.Body, "STOP on a") ||
				ids[reminder.ID] {
				t.Fatalf("the reminder is %+v", reminder)
			}
			ids[reminder.ID] = true
			f.service.Restart()
		}
		f.updateAlarm("b", setAcknowledged)
		f.expectMessages(time.Hour, "phone", "Unanswered: STOP on a: Sag")
	})
}

func TestRoutineMessagesCannotExhaustQuota(t *testing.T) {
	runWithFixture(t, newChannelConfig("ntfy"), func(f *fixture) {
		f.updateAlarm("unanswered", setStopLevel)
		for i := range 3 * dailyMessageLimit {
			f.updateAlarm(fmt.Sprint(i), keepWatchLevel)
			time.Sleep(20 * time.Second)
		}
		time.Sleep(overLimitInterval)
		messages := f.takeMessages("phone")
		if len(messages) > dailyMessageLimit+6 ||
			!strings.Contains(messages[len(messages)-1].Title+messages[len(messages)-2].Title, " more") {
			t.Errorf("%d messages were sent, ending with %+v", len(messages), messages[len(messages)-2:])
		}
		f.updateAlarm("new", setStopLevel)
		f.expectMessages(time.Second, "phone", "STOP on new: Sag")
	})
}

func TestSimultaneousStopsAreGrouped(t *testing.T) {
	runWithFixture(t, newChannelConfig("ntfy"), func(f *fixture) {
		for i := range 100 {
			f.updateAlarm(fmt.Sprint(i), setStopLevel)
			time.Sleep(300 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		if messages := f.takeMessages("phone"); len(messages) > burstLimit+5 {
			t.Errorf("%d messages were sent", len(messages))
		}
		f.takeMessages("beat")
		f.expectMessages(time.Minute, "beat", "") // a heartbeat is sent only if every STOP was delivered
	})
}

func TestStopBypassesRateLimitOfRoutineMessage(t *testing.T) {
	runWithFixture(t, newChannelConfig("webhook"), func(f *fixture) {
		f.withLock(func() { f.failureStatusByChannel["phone"] = http.StatusTooManyRequests })
		f.Agent.ExpectApprovalRequest("alarm_ack", wire.None{})
		f.expectMessages(30*time.Second, "phone")
		f.withLock(func() { f.failureStatusByChannel["phone"] = 0 })
		f.updateAlarm("a", setStopLevel)
		f.expectMessages(time.Second, "phone", "STOP on a: Sag")

		f.withLock(func() { f.failureStatusByChannel["phone"] = http.StatusTooManyRequests })
		f.updateAlarm("b", setStopLevel)
		f.expectMessages(5*time.Minute, "beat")
	})
}

func TestHeartbeatIsWithheldForUndeliveredStop(t *testing.T) {
	runWithFixture(t, config.Notify{Heartbeat: &config.Heartbeat{}}, func(f *fixture) {
		f.expectMessages(90*time.Second, "beat", "")
		f.updateAlarm("a", setStopLevel)
		f.expectMessages(5*time.Minute, "beat")
		f.updateAlarm("a", setAcknowledged)
		f.expectMessages(time.Minute, "beat", "")
	})
}

func TestEscalationIsSentImmediately(t *testing.T) {
	runWithFixture(t, newChannelConfig("webhook"), func(f *fixture) {
		f.updateAlarm(
			"a",
			func(a *watchapi.Alarm) { setStopLevel(a); a.IsHazard, a.Shutdown = true, watchapi.ShutdownPending },
		)
		f.expectMessages(30*time.Second, "phone", "STOP on a: Sag")
		f.updateAlarm("a", func(a *watchapi.Alarm) {
			a.Shutdown = watchapi.ShutdownFailed
			a.EscalatedAt = time.Now()
		})
		if message := f.expectMessages(time.Second, "phone", "STOP on a: Sag")[0]; !strings.Contains(
			message.Body,
			"CUT THE PRINTER'S POWER",
		) {
			t.Errorf("the body is %q", message.Body)
		}
	})
}

func TestDeadlineOnAnotherDayHasDate(t *testing.T) {
	now := time.Date(2027, 1, 9, 15, 0, 0, 0, time.UTC)
	for timeout, expected := range map[time.Duration]string{
		10 * time.Minute:       "Resume it by 15:10, or",
		12 * time.Hour:         "Resume it by 03:00 on 10 Jan 2027, or",
		99999999 * time.Second: "Resume it by 00:46 on 12 Mar 2030, or",
	} {
		alarm := watchapi.Alarm{
			Level:          watchapi.LevelStop,
			LevelReachedAt: now,
			Pause:          watchapi.PauseConfirmed,
			ResumeBy:       now.Add(timeout),
		}
		if actual := (messageFormatter{zone: time.UTC}).formatAlarmStatus(
			alarm,
			now,
		); !strings.Contains(
			actual,
			expected,
		) {
			t.Errorf("the text is %q, expected it to contain %q", actual, expected)
		}
	}
}
