package notify

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/notifier"
	"github.com/printherd/printherd/internal/retry"
)

const (
	// sentRetention is how long a sent message is retained after its cause disappears, which can be transient while a
	// service restarts.
	sentRetention        = 30 * time.Minute
	unconfirmedRetention = 48 * time.Hour
	// maxWritesPerPass limits the store writes in one pass, so that a burst of routine messages cannot delay a STOP
	// notification for long.
	maxWritesPerPass  = 8
	outboxTTL         = 30 * 24 * time.Hour
	watchStartTimeout = 10 * time.Second
	snapshotTimeout   = 5 * time.Second
	storeTimeout      = 2 * time.Second
)

// delivery is the state of one notice on one channel.
type delivery struct {
	Notice    notification `json:"notice"`
	SentAt    time.Time    `json:"sent_at,omitzero"`
	SendCount int          `json:"sends"`

	// lastActiveAt is when the notice was last listed, and isDue is whether it then applied to this channel.
	lastActiveAt time.Time
	isDue        bool
	isStored     bool
	failureCount int
	retryAt      time.Time
}

// outbox holds one channel's deliveries. Each has its own goroutine, so a failing channel blocks no other.
type outbox struct {
	*service
	settings   config.Channel
	channel    *notifier.Channel
	wakeSignal chan struct{}
	deliveries map[string]*delivery // keyed by message ID
	history    sendHistory
	// rateLimitedUntil is the end of the service's Retry-After period. A STOP is attempted regardless.
	rateLimitedUntil time.Time
	deliveredIDs     atomic.Pointer[map[string]bool]
	waitingCount     atomic.Int64
}

func (o *outbox) formatKey(id string) string { return o.settings.Label() + "." + id }

func (o *outbox) restoreDeliveries(storedDeliveries map[string]delivery, now time.Time) {
	for key, d := range storedDeliveries {
		if id, isOwnKey := strings.CutPrefix(key, o.formatKey("")); isOwnKey {
			d.lastActiveAt, d.isStored = now, true
			o.deliveries[id] = &d
		}
	}
}

func (o *outbox) runSendLoop(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for ctx.Err() == nil {
		// The farm state is read before every batch, so that a STOP preempts queued routine messages.
		batch := o.prepareNextBatch(ctx, time.Now())
		if len(batch) > 0 {
			o.sendBatch(ctx, batch)
			continue
		}
		select {
		case <-ctx.Done():
		case <-o.wakeSignal:
		case <-ticker.C:
		}
	}
}

// prepareNextBatch updates the deliveries from the farm state, and returns those to send now as one message.
func (o *outbox) prepareNextBatch(ctx context.Context, now time.Time) []*delivery {
	notifications, hasLoadedAlarms := o.listNotices(now)
	for _, d := range o.deliveries {
		// If the watch service has not responded within watchStartTimeout, a stored alarm that was never sent is
		// assumed to be active.
		isOrphan := !hasLoadedAlarms && d.SendCount == 0 && d.Notice.AlarmID != "" &&
			now.Sub(o.startedAt) > watchStartTimeout
		d.isDue = isOrphan && d.Notice.shouldSend(o.settings, o.schedule, now)
	}
	for _, n := range notifications {
		d := o.deliveries[n.Message.ID]
		isDue := n.shouldSend(o.settings, o.schedule, now)
		if d == nil && isDue {
			d = &delivery{}
			o.deliveries[n.Message.ID] = d
		}
		if d != nil {
			d.Notice, d.lastActiveAt, d.isDue = n, now, isDue
		}
	}
	o.syncStore(ctx, hasLoadedAlarms, now)
	o.publishDeliveredIDs()
	pending := o.collectBacklog(now)
	o.waitingCount.Store(int64(pending.countWaitingDeliveries()))
	return o.selectBatch(pending, now)
}

// syncStore stores new deliveries and discards those expired at now; unless hasLoadedAlarms, only unconfirmedRetention
// expires them. Work beyond maxWritesPerPass is deferred to the next pass.
func (o *outbox) syncStore(ctx context.Context, hasLoadedAlarms bool, now time.Time) {
	writeCount := 0
	for id, d := range o.deliveries {
		// Until the watch service has responded, an absent alarm is not known to have cleared.
		inactiveDuration := now.Sub(d.lastActiveAt)
		isExpired := (hasLoadedAlarms && (d.SendCount == 0 || inactiveDuration > sentRetention)) ||
			inactiveDuration > unconfirmedRetention
		switch {
		case writeCount == maxWritesPerPass:
			concurrent.SignalNonBlocking(o.wakeSignal)
			return
		case !d.isDue && isExpired:
			o.discardDelivery(ctx, id)
		case !d.isStored:
			o.persistDelivery(ctx, id, d)
		default:
			continue
		}
		writeCount++
	}
}

// sendBatch sends batch as one message, and records the result for each of its deliveries.
func (o *outbox) sendBatch(ctx context.Context, batch []*delivery) {
	message := o.formatter.composeMessage(batch)
	if alarmID := batch[0].Notice.AlarmID; alarmID != "" {
		message.Image = o.fetchSnapshot(ctx, alarmID)
	}
	err := o.channel.Send(ctx, message)
	switch {
	case err == nil:
		o.recordSuccess(ctx, batch, time.Now())
	case ctx.Err() == nil:
		o.recordFailure(batch, err, time.Now())
	}
}

func (o *outbox) recordSuccess(ctx context.Context, batch []*delivery, now time.Time) {
	o.sendAttemptCounter.WithLabelValues(o.settings.Label(), "sent").Inc()
	if o.isOperatorChannel() {
		o.history.recordSend(batch[0], now)
	}
	for i, d := range batch {
		// A STOP alarm that was only listed in another alarm's reminder keeps its own reminder interval.
		if d.SendCount == 0 || o.isReminderDue(d, now) {
			d.SendCount++
		}
		d.SentAt, d.failureCount, d.isStored = now, 0, false
		if i < maxWritesPerPass { // syncStore stores the remaining deliveries
			o.persistDelivery(ctx, d.Notice.Message.ID, d)
		}
	}
}

func (o *outbox) recordFailure(batch []*delivery, err error, now time.Time) {
	o.sendAttemptCounter.WithLabelValues(o.settings.Label(), "failed").Inc()
	o.conn.Log.Warn("failed to send notification; will retry", "channel", o.settings.Label(), "error", err)
	var retryAfter time.Duration
	if failure, ok := errors.AsType[*notifier.Error](err); ok {
		retryAfter = failure.RetryAfter
	}
	o.rateLimitedUntil = now.Add(retryAfter)
	for _, d := range batch {
		maxDelay := 10 * time.Minute
		if d.Notice.Message.IsUrgent {
			maxDelay = time.Minute
		}
		d.failureCount++
		delay := retry.ComputeDelay(2*time.Second, maxDelay, d.failureCount)
		d.retryAt = now.Add(max(delay, retryAfter))
	}
}

func (o *outbox) fetchSnapshot(ctx context.Context, alarmID string) *notifier.Image {
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	image, err := watchapi.GetAlarmSnapshot.Request(ctx, o.conn, alarmID)
	if err != nil {
		return nil
	}
	return &notifier.Image{MIMEType: image.MIMEType, Data: image.Data}
}

// persistDelivery stores d under id and only logs a failure: a full disk must not block a notification.
func (o *outbox) persistDelivery(ctx context.Context, id string, d *delivery) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	d.isStored = true
	storedCopy := *d
	if storedCopy.SendCount > 0 { // a reminder is formatted again from the current alarm
		storedCopy.Notice = notification{}
	}
	if err := o.store.Put(ctx, o.formatKey(id), storedCopy); err != nil {
		o.conn.Log.Warn("failed to store notification; a restart may repeat it", "error", err)
	}
}

func (o *outbox) discardDelivery(ctx context.Context, id string) {
	delete(o.deliveries, id)
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	// on failure, the stored delivery is discarded again after a restart, or expires
	_ = o.store.Delete(ctx, o.formatKey(id))
}
