package notify

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/internal/notifier"
	"github.com/printherd/printherd/internal/retry"
)

// dailyMessageLimit and burstLimit reserve capacity for the next STOP on a service with a message quota. They are
// derived from the quota of ntfy.sh: 250 messages per day, with a burst of 60 and then one every 5 s.
const (
	// maxReminderInterval caps the exponential backoff that starts at repeat_every.
	maxReminderInterval = time.Hour
	// dailyMessageLimit is the number of messages in 24 hours after which a channel sends only new STOPs immediately.
	dailyMessageLimit = 100
	// overLimitInterval is the minimum interval, once over dailyMessageLimit, between reminders, and separately between
	// non-urgent messages.
	overLimitInterval = time.Hour
	// burstLimit is the number of messages in a minute after which a channel sends at most one per burstInterval.
	burstLimit    = 10
	burstInterval = 10 * time.Second
	// maxSingleMessages is the maximum number of due messages of one priority that are still sent individually.
	maxSingleMessages = 5
	maxGroupLines     = 20
)

// sendHistory holds a channel's send times of the last 24 hours.
type sendHistory struct {
	sendTimes      []time.Time
	lastReminderAt time.Time
	lastRoutineAt  time.Time
}

func (h *sendHistory) recordSend(firstDelivery *delivery, now time.Time) {
	h.sendTimes = append(h.sendTimes[len(h.sendTimes)-h.countSendsSince(now.Add(-24*time.Hour)):], now)
	if firstDelivery.SendCount > 0 {
		h.lastReminderAt = now
	} else if !firstDelivery.Notice.Message.IsUrgent {
		h.lastRoutineAt = now
	}
}

func (h *sendHistory) countSendsSince(since time.Time) int {
	index, _ := slices.BinarySearchFunc(h.sendTimes, since, time.Time.Compare)
	return len(h.sendTimes) - index
}

func (h *sendHistory) isOverDailyLimit(now time.Time) bool {
	return h.countSendsSince(now.Add(-24*time.Hour)) >= dailyMessageLimit
}

func (h *sendHistory) isBursting(now time.Time) bool {
	return h.countSendsSince(now.Add(-time.Minute)) >= burstLimit
}

// backlog holds a channel's due deliveries, by priority.
type backlog struct {
	newStops, digests, routineMessages []*delivery
	// unacknowledgedStops holds the STOPs that were already sent. A reminder lists all of them.
	unacknowledgedStops []*delivery
	// dueReminders is the subset of unacknowledgedStops whose reminder interval has elapsed.
	dueReminders []*delivery
}

func (o *outbox) collectBacklog(now time.Time) (pending backlog) {
	for _, d := range o.deliveries {
		switch message := d.Notice.Message; {
		case !d.isDue:
		case d.SendCount == 0 && message.IsUrgent:
			pending.newStops = append(pending.newStops, d)
		case d.SendCount == 0 && message.Kind == kindDigest:
			pending.digests = append(pending.digests, d)
		case d.SendCount == 0:
			pending.routineMessages = append(pending.routineMessages, d)
		case d.Notice.ShouldRepeat:
			pending.unacknowledgedStops = append(pending.unacknowledgedStops, d)
			if o.isReminderDue(d, now) {
				pending.dueReminders = append(pending.dueReminders, d)
			}
		}
	}
	return pending
}

func (b backlog) countWaitingDeliveries() int {
	return len(b.newStops) + len(b.digests) + len(b.routineMessages) + len(b.dueReminders)
}

// isReminderDue reports whether d's reminder interval has elapsed. The interval starts at repeatInterval and doubles
// with each reminder, up to maxReminderInterval.
func (o *outbox) isReminderDue(d *delivery, now time.Time) bool {
	interval := retry.ComputeDelay(o.repeatInterval, max(o.repeatInterval, maxReminderInterval), d.SendCount)
	return now.Sub(d.SentAt) >= interval
}

// selectBatch returns the deliveries of pending to send at now as one message, or none.
func (o *outbox) selectBatch(pending backlog, now time.Time) []*delivery {
	isBursting := o.history.isBursting(now)
	isOverDailyLimit := o.history.isOverDailyLimit(now)
	if isBursting && o.history.countSendsSince(now.Add(-burstInterval)) > 0 {
		return nil
	}
	selectReadyDeliveries := func(deliveries []*delivery) []*delivery {
		readyDeliveries := sortByPriority(filterReadyDeliveries(deliveries, now))
		shouldGroup := len(deliveries) > maxSingleMessages || isBursting || isOverDailyLimit
		if len(readyDeliveries) > 0 && shouldGroup && o.isOperatorChannel() {
			return sortByPriority(deliveries)
		}
		return readyDeliveries[:min(len(readyDeliveries), 1)]
	}
	// Nothing else uses the channel's rate limit while a new STOP waits for its retry.
	if len(pending.newStops) > 0 {
		return selectReadyDeliveries(pending.newStops)
	}
	isAllowed := func(lastSentAt time.Time) bool {
		return !isOverDailyLimit ||
			now.Sub(lastSentAt) >= overLimitInterval
	}
	switch {
	case len(filterReadyDeliveries(pending.dueReminders, now)) > 0 && isAllowed(o.history.lastReminderAt):
		return sortByPriority(pending.unacknowledgedStops)
	case now.Before(o.rateLimitedUntil):
		return nil
	case len(filterReadyDeliveries(pending.digests, now)) > 0:
		return selectReadyDeliveries(pending.digests)
	case isAllowed(o.history.lastRoutineAt):
		return selectReadyDeliveries(pending.routineMessages)
	}
	return nil
}

// isOperatorChannel reports whether operators read the channel. It is false for a webhook, whose receiver expects one
// message per new alarm and has no quota.
func (o *outbox) isOperatorChannel() bool { return !strings.EqualFold(o.settings.Kind, "webhook") }

func filterReadyDeliveries(deliveries []*delivery, now time.Time) []*delivery {
	return slices.DeleteFunc(slices.Clone(deliveries), func(d *delivery) bool { return now.Before(d.retryAt) })
}

// sortByPriority sorts deliveries in place, hazards first and then oldest first, and returns them.
func sortByPriority(deliveries []*delivery) []*delivery {
	slices.SortFunc(deliveries, func(a, b *delivery) int {
		if a.Notice.IsHazard != b.Notice.IsHazard {
			if a.Notice.IsHazard {
				return -1
			}
			return 1
		}
		return cmp.Or(a.Notice.Since.Compare(b.Notice.Since), strings.Compare(a.Notice.Message.ID, b.Notice.Message.ID))
	})
	return deliveries
}

// composeMessage returns the message for batch, whose deliveries are either all new or all reminders.
func (f messageFormatter) composeMessage(batch []*delivery) notifier.Message {
	message := batch[0].Notice.Message
	isReminder := batch[0].SendCount > 0
	if len(batch) > 1 {
		message = f.composeGroup(batch)
	} else if isReminder {
		message.ID = fmt.Sprintf("%s-%d", message.ID, batch[0].SendCount)
	}
	if isReminder {
		message.Title = "Unanswered: " + message.Title
	}
	return message
}

func (f messageFormatter) composeGroup(batch []*delivery) notifier.Message {
	group := batch[0].Notice.Message
	group.Title = fmt.Sprintf("%s, and %d more", group.Title, len(batch)-1)
	group.Link = f.publicURL
	var lines []string
	idHash := sha256.New()
	for _, d := range batch {
		message := d.Notice.Message
		fmt.Fprintln(idHash, message.ID, d.SendCount)
		group.Group = append(group.Group, message.Data)
		if len(lines) < maxGroupLines {
			firstLine, _, _ := strings.Cut(message.Body, "\n")
			lines = append(lines, message.Title+". "+firstLine)
		}
	}
	if len(batch) > maxGroupLines {
		lines = append(lines, fmt.Sprintf("%d more are on the wall.", len(batch)-maxGroupLines))
	}
	group.ID = fmt.Sprintf("group-%.12x", idHash.Sum(nil))
	group.Body = strings.Join(lines, "\n")
	return group
}
