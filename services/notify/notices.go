package notify

import (
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/notifier"
	"github.com/printherd/printherd/internal/textformat"
)

// The values of notifier.Message.Kind, as listed in a channel's `only` setting.
const (
	kindStop     = "stop"
	kindWatch    = "watch"
	kindApproval = "approval"
	kindDigest   = "digest"
)

const (
	// stopNoticeDelay is how long a STOP's message is delayed, so that it can include the result of the pause or
	// shutdown, and the approval URL.
	stopNoticeDelay = 3 * time.Second
	// approvalNoticeDelay is the minimum age of an approval request before its notification is sent, which avoids
	// notifying an operator who is already reviewing the request.
	approvalNoticeDelay = 5 * time.Second
	// clearedStopTTL is how long after a STOP alarm clears its unsent notification is still sent.
	clearedStopTTL = time.Hour
	// unhealthyNoticeDelay is how long the watch service must be unhealthy before a notification is sent. The delay
	// allows for a service restart.
	unhealthyNoticeDelay = 2 * time.Minute
)

// notification is a notification that is currently due, independent of any channel.
type notification struct {
	Message notifier.Message `json:"message"`
	Since   time.Time        `json:"since"`
	// ShouldRepeat is set if reminders must be sent until an operator acknowledges the alarm.
	ShouldRepeat bool `json:"repeats,omitempty"`
	IsHazard     bool `json:"hazard,omitempty"`
	// AlarmID identifies the alarm whose snapshot is attached.
	AlarmID string `json:"alarm,omitempty"`
}

// farmState is the latest state received from the other services.
type farmState struct {
	alarms   []alarmNotification
	requests []brokerapi.ApprovalRequest
	// hasLoadedAlarms is false until the watch service's first response.
	hasLoadedAlarms bool
	health          watchapi.WatchHealth
	unhealthySince  time.Time
	// isPrinting is true if prints may be running. refreshState updates it only while the watch service is unhealthy.
	isPrinting bool
	digest     *notification
}

// messageFormatter formats messages with the farm's public URL and time zone.
type messageFormatter struct {
	publicURL string
	zone      *time.Location
}

// alarmNotification is an alarm's notice with the interval in which it may be sent. A zero bound is open.
type alarmNotification struct {
	notification
	notBefore, expiresAt time.Time
}

// buildAlarmNotices returns the notices for the unacknowledged alarms. It runs once per refresh, for all channels and
// outbox passes.
func (f messageFormatter) buildAlarmNotices(
	alarms []watchapi.Alarm,
	now time.Time,
) (notifications []alarmNotification) {
	for _, a := range alarms {
		if !a.AckedAt.IsZero() || (!a.IsActive() && a.Level != watchapi.LevelStop) {
			continue
		}
		n := alarmNotification{notification: f.newAlarmNotice(a, now)}
		if a.Pause == watchapi.PausePending || a.Shutdown == watchapi.ShutdownPending {
			n.notBefore = a.LevelReachedAt.Add(stopNoticeDelay)
		}
		if !a.IsActive() {
			n.expiresAt = a.ClearedAt.Add(clearedStopTTL)
		}
		notifications = append(notifications, n)
	}
	return notifications
}

// listNotices returns the notices that are due at now, formatted by formatter. Each outbox filters out those that it
// has already sent.
func (f farmState) listNotices(formatter messageFormatter, now time.Time) []notification {
	var notifications []notification
	for _, a := range f.alarms {
		if !now.Before(a.notBefore) && (a.expiresAt.IsZero() || now.Before(a.expiresAt)) {
			notifications = append(notifications, a.notification)
		}
	}
	for _, r := range f.requests {
		// A STOP alarm's message already includes its approval request.
		if r.AlarmID == "" && now.Sub(r.CreatedAt) >= approvalNoticeDelay &&
			(r.ExpiresAt.IsZero() || now.Before(r.ExpiresAt)) {
			notifications = append(notifications, formatter.newApprovalNotice(r))
		}
	}
	if f.health.Problem != "" && !f.health.HasAlarm && now.Sub(f.unhealthySince) >= unhealthyNoticeDelay {
		notifications = append(notifications, notification{Since: f.unhealthySince, Message: notifier.Message{
			ID:       fmt.Sprintf("unwell-%d", f.unhealthySince.Unix()),
			Kind:     kindStop,
			IsUrgent: f.isPrinting,
			Link:     formatter.publicURL,
			Title:    "The night watch is not working",
			Body:     "Prints may be going unwatched: " + f.health.Problem + ".",
		}})
	}
	if f.digest != nil {
		notifications = append(notifications, *f.digest)
	}
	return notifications
}

// shouldSend reports whether the notice should be sent on channel at now, given the quiet hours of schedule.
func (n notification) shouldSend(channel config.Channel, schedule config.Schedule, now time.Time) bool {
	switch {
	case !channel.AcceptsKind(n.Message.Kind):
		return false
	case channel.EscalationDelay > 0:
		return n.Message.IsUrgent && now.Sub(n.Since) >= channel.EscalationDelay
	}
	// The digest ignores quiet hours, since the operator configured its time.
	return n.Message.IsUrgent || n.Message.Kind == kindDigest || !schedule.IsQuietTime(now)
}

func (f messageFormatter) newAlarmNotice(a watchapi.Alarm, now time.Time) notification {
	subject := a.PrinterID
	link := f.publicURL + "/printers/" + url.PathEscape(a.PrinterID)
	lines := []string{f.formatAlarmStatus(a, now), "Evidence: " + a.Evidence}
	if len(a.PrinterIDs) > 1 {
		subject = fmt.Sprintf("%d printers", len(a.PrinterIDs))
		link = f.publicURL + "/"
		lines = append(lines, "Printers: "+formatNameList(a.PrinterIDs))
	}
	if f.publicURL == "" {
		link = ""
	}
	lines = append(lines, "Next: "+a.NextStep, "Likely cause: "+a.Cause)
	if p := a.Projection; p != nil {
		lines = append(lines, fmt.Sprintf("A straight line reaches %.2f mm by layer %d.", p.FinalMM, p.FinalLayer))
	}
	if savingsText := formatSavings(a); savingsText != "" && a.IsActive() && !a.IsHazard {
		lines = append(lines, "Stopping now saves "+savingsText+".")
	}
	// An alarm on an idle printer is not urgent, except for a thermal runaway.
	isUrgent := a.Level == watchapi.LevelStop && a.IsActive() && (a.PrintID != "" || a.Projection == nil)
	return notification{
		Since:        a.LevelReachedAt,
		ShouldRepeat: isUrgent,
		IsHazard:     a.IsHazard,
		AlarmID:      a.ID,
		Message: notifier.Message{
			ID:    fmt.Sprintf("alarm-%s-%s-%d", a.ID, strings.ToLower(string(a.Level)), a.WorsenedAt().UnixMilli()),
			Kind:  strings.ToLower(string(a.Level)),
			Title: fmt.Sprintf("%s on %s: %s", a.Level, subject, a.Message), Body: strings.Join(lines, "\n"),
			Link: cmp.Or(a.ApproveURL, link), IsUrgent: isUrgent, Data: encodeJSON(a),
		},
	}
}

// formatAlarmStatus returns the first line of a message: the alarm's time, and whether the print is still running.
func (f messageFormatter) formatAlarmStatus(a watchapi.Alarm, now time.Time) string {
	prefix := "At " + f.formatTime(a.LevelReachedAt, now)
	if a.LayerNumber > 0 {
		prefix += fmt.Sprintf(", layer %d", a.LayerNumber)
	}
	if !a.IsActive() {
		return prefix + ". It cleared at " + f.formatTime(a.ClearedAt, now) + "."
	}
	return strings.Join(append([]string{prefix}, f.describeResponse(a, now)...), ". ") + "."
}

// describeResponse returns sentences without final periods: the state of an active alarm's shutdown or pause as the web
// UI and the CLI display it, plus the context that a remote operator needs.
func (f messageFormatter) describeResponse(a watchapi.Alarm, now time.Time) (sentences []string) {
	clause := a.Pause.Describe()
	if a.IsHazard {
		clause = cmp.Or(a.Shutdown, watchapi.ShutdownPending).Describe()
	}
	switch {
	case a.Shutdown == watchapi.ShutdownFailed:
		sentences = []string{"CUT THE PRINTER'S POWER", textformat.Capitalize(clause)}
	case a.Shutdown == watchapi.ShutdownConfirmed:
		sentences = []string{textformat.Capitalize(clause), "It is out of service"}
	case a.Shutdown == watchapi.ShutdownAwaitingApproval, a.Shutdown == watchapi.ShutdownRefused:
		sentences = []string{"The printer has not been stopped: " + clause}
	case a.IsHazard:
		sentences = []string{textformat.Capitalize(clause)}
	case a.Pause == watchapi.PauseAwaitingApproval, a.Pause == watchapi.PausePending, a.Pause == watchapi.PauseRefused:
		sentences = []string{"The print is still running: " + clause}
	case a.Pause == watchapi.PauseConfirmed && !a.ResumeBy.IsZero():
		sentences = []string{textformat.Capitalize(clause), f.describeResumeDeadline(a.ResumeBy, now)}
	case clause != "":
		sentences = []string{textformat.Capitalize(clause)}
	case a.Level == watchapi.LevelStop:
		sentences = []string{"The watch has not paused the printer"}
	}
	if a.HasOpenRequest() {
		sentences = append(sentences, "Open the link to approve that")
	}
	return sentences
}

func (f messageFormatter) describeResumeDeadline(deadline, now time.Time) string {
	if now.After(deadline) {
		return "The printer's idle timeout passed at " + f.formatTime(deadline, now) + ", so the print may be lost"
	}
	return "Resume it by " + f.formatTime(deadline, now) + ", or the printer's idle timeout will ruin it"
}

func formatSavings(a watchapi.Alarm) string {
	var parts []string
	if a.TimeSavedH >= 0.05 {
		parts = append(parts, fmt.Sprintf("%.1f h", a.TimeSavedH))
	}
	if a.FilamentSavedG >= 0.5 {
		parts = append(parts, fmt.Sprintf("%.0f g", a.FilamentSavedG))
	}
	return strings.Join(parts, " and ")
}

func (f messageFormatter) newApprovalNotice(r brokerapi.ApprovalRequest) notification {
	requesterLine := "Asked by " + r.Caller + "."
	if !r.ExpiresAt.IsZero() {
		requesterLine += " It expires at " + f.formatTimeOfDay(r.ExpiresAt) + "."
	}
	return notification{Since: r.CreatedAt, Message: notifier.Message{
		ID: "approval-" + r.RequestID, Kind: kindApproval, Title: "Approve? " + r.Question,
		Body: strings.Join(append([]string{requesterLine}, r.Details...), "\n"), Link: r.URL, Data: encodeJSON(r),
	}}
}

func (f messageFormatter) formatTimeOfDay(t time.Time) string { return t.In(f.zone).Format("15:04") }

// formatTime returns t as a time of day, with the date unless that is the date of now.
func (f messageFormatter) formatTime(t, now time.Time) string {
	date := t.In(f.zone).Format("2 Jan 2006")
	if date == now.In(f.zone).Format("2 Jan 2006") {
		return f.formatTimeOfDay(t)
	}
	return f.formatTimeOfDay(t) + " on " + date
}

// formatNameList returns a comma-separated list of up to maxNames names, followed by the count of the remainder.
func formatNameList(names []string) string {
	const maxNames = 20
	if len(names) > maxNames {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNames], ", "), len(names)-maxNames)
	}
	return strings.Join(names, ", ")
}

// encodeJSON returns value as JSON. value was decoded from the bus, so encoding cannot fail.
func encodeJSON(value any) jsontext.Value {
	data, _ := wire.Marshal(value)
	return data
}
