package notify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/notifyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/notifier"
)

const (
	digestWindow = 14 * time.Hour
	// maxDigestDelay is how long after its scheduled time a digest is still sent.
	maxDigestDelay  = 4 * time.Hour
	maxDigestAlarms = 200
	maxDigestLines  = 15
)

// getDueDigest returns the day's digest while it is due, and otherwise nil. It reuses cachedNotice if that is the same
// digest.
func (s *service) getDueDigest(ctx context.Context, cachedNotice *notification, now time.Time) *notification {
	localTime := now.In(s.schedule.Location)
	dueAt := time.Date(
		localTime.Year(),
		localTime.Month(),
		localTime.Day(),
		0,
		s.schedule.DigestMinute,
		0,
		0,
		s.schedule.Location,
	)
	if now.Before(dueAt) {
		dueAt = dueAt.AddDate(0, 0, -1)
	}
	switch {
	case s.schedule.DigestMinute < 0 || now.Sub(dueAt) > maxDigestDelay:
		return nil
	case cachedNotice != nil && cachedNotice.Since.Equal(dueAt):
		return cachedNotice
	}
	digest := s.buildDigest(ctx, dueAt.Add(-digestWindow))
	// The unresponsive services may still be starting.
	if len(digest.UnresponsiveServices) > 0 && now.Sub(s.startedAt) < time.Minute {
		return nil
	}
	title, body, _ := strings.Cut(digest.Text, "\n")
	return &notification{Since: dueAt, Message: notifier.Message{
		ID:    "digest-" + dueAt.Format(time.DateOnly),
		Kind:  kindDigest,
		Title: title,
		Body:  body,
		Link:  s.formatter.publicURL,
		Data:  encodeJSON(digest),
	}}
}

// buildDigest returns the digest of the available data for the period that starts at since, and lists in
// UnresponsiveServices the services that did not respond. The requests are concurrent, since no new alarm is processed
// while the scheduled digest is being built.
func (s *service) buildDigest(ctx context.Context, since time.Time) notifyapi.Digest {
	var (
		requestGroup                            sync.WaitGroup
		queueSummary                            queueapi.QueueSummary
		approvals                               brokerapi.ApprovalList
		alarms                                  watchapi.AlarmList
		printers                                []fleetapi.PrinterSummary
		queueErr, brokerErr, watchErr, fleetErr error
	)
	requestGroup.Go(func() { queueSummary, queueErr = requestWithTimeout(ctx, s.conn, queueapi.SummarizeQueue, since) })
	requestGroup.Go(func() {
		approvals, brokerErr = requestWithTimeout(ctx, s.conn, brokerapi.ListPendingRequests, wire.None{})
	})
	requestGroup.Go(func() { alarms, watchErr = requestWithTimeout(ctx, s.conn, watchapi.ListAlarmsSince, since) })
	requestGroup.Go(func() { printers, fleetErr = s.listPrinters(ctx) })
	requestGroup.Wait()

	d := notifyapi.Digest{Since: since.Truncate(time.Second)}
	recordResult := func(service bus.User, err error) bool {
		if err != nil {
			d.UnresponsiveServices = append(d.UnresponsiveServices, string(service))
		}
		return err == nil
	}
	if recordResult(bus.UserQueue, queueErr) {
		d.Queue = &queueSummary
	}
	if recordResult(bus.UserBroker, brokerErr) {
		d.PendingApprovalCount = len(approvals.Requests)
	}
	recordResult(bus.UserWatch, watchErr)
	for _, a := range alarms.Alarms[:min(len(alarms.Alarms), maxDigestAlarms)] {
		d.Alarms = append(d.Alarms, notifyapi.DigestAlarm{
			ID:        a.ID,
			PrinterID: a.PrinterID,
			Level:     a.Level,
			Message:   a.Message,
			Timestamp: a.LevelReachedAt,
			IsActive:  a.IsActive(),
		})
	}
	recordResult(bus.UserFleet, fleetErr)
	for _, p := range printers {
		switch p.State {
		case printer.StatePreparing, printer.StatePrinting:
			d.PrintingCount++
		case printer.StatePaused:
			d.PausedPrinters = append(d.PausedPrinters, p.ID)
		case printer.StateOffline:
			d.OfflinePrinters = append(d.OfflinePrinters, p.ID)
		case printer.StateError:
			d.ErrorPrinters = append(d.ErrorPrinters, p.ID)
		case printer.StateIdle:
		}
	}
	d.Text = s.formatter.formatDigest(d, len(alarms.Alarms))
	return d
}

// formatDigest returns the counts of d on the first line, followed by the items that need an operator. alarmCount is
// the total number of alarms, of which at most maxDigestLines are listed.
func (f messageFormatter) formatDigest(d notifyapi.Digest, alarmCount int) string {
	var counts, lines []string
	addCount := func(n int, label string) {
		if n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, label))
		}
	}
	addList := func(label string, names []string) {
		if len(names) > 0 {
			lines = append(lines, fmt.Sprintf("%s (%d): %s", label, len(names), formatNameList(names)))
		}
	}
	addList("No answer, so left out", d.UnresponsiveServices)
	addList("Paused", d.PausedPrinters)
	addList("In error", d.ErrorPrinters)
	addList("Offline", d.OfflinePrinters)
	if q := d.Queue; q != nil {
		addCount(q.FinishedCount, "finished")
		addCount(q.FailedCount, "failed")
		addCount(q.CancelledCount, "cancelled")
		addCount(q.UnknownCount, "ended unseen")
		addList("Jobs at risk", q.LateJobs)
		addList("Held printers", q.HeldPrinters)
		addList("Plates to clear", q.PlatesToClear)
		if q.WaitingJobCount > 0 {
			lines = append(lines, fmt.Sprintf("Jobs waiting: %d", q.WaitingJobCount))
		}
	}
	addCount(len(d.PausedPrinters), "paused")
	if !slices.Contains(d.UnresponsiveServices, string(bus.UserFleet)) {
		counts = append(counts, fmt.Sprintf("%d printing", d.PrintingCount))
	}
	if d.PendingApprovalCount > 0 {
		lines = append(lines, fmt.Sprintf("Approvals waiting: %d", d.PendingApprovalCount))
	}
	lines = append(lines, fmt.Sprintf("Alarms: %d", alarmCount))
	for _, a := range d.Alarms[:min(len(d.Alarms), maxDigestLines)] {
		state := "cleared"
		if a.IsActive {
			state = "stands"
		}
		lines = append(
			lines,
			fmt.Sprintf("%s %s on %s: %s (%s)", f.formatTimeOfDay(a.Timestamp), a.Level, a.PrinterID, a.Message, state),
		)
	}
	if alarmCount > maxDigestLines {
		lines = append(lines, fmt.Sprintf("and %d more", alarmCount-maxDigestLines))
	}
	return fmt.Sprintf(
		"Since %s: %s\n%s",
		d.Since.In(f.zone).Format("Mon 15:04"),
		cmp.Or(strings.Join(counts, ", "), "nothing is known"),
		strings.Join(lines, "\n"),
	)
}
