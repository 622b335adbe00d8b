package notify

import (
	"context"
	"slices"
	"time"

	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/notifier"
)

// sendHeartbeat requests heartbeatURL, the external liveness monitor, only if the watch service is healthy and every
// STOP has been delivered.
func (s *service) sendHeartbeat(ctx context.Context, heartbeatURL config.Secret) {
	problem := s.fetchWatchHealth(ctx).Problem
	if problem == "" && s.hasUndeliveredStop(time.Now()) {
		problem = "no channel has delivered a STOP"
	}
	if problem != "" {
		s.conn.Log.Warn("heartbeat withheld", "reason", problem)
		return
	}
	err := notifier.Ping(ctx, heartbeatURL)
	if err != nil && ctx.Err() == nil {
		s.conn.Log.Warn("heartbeat request failed", "error", err)
	}
}

// hasUndeliveredStop reports whether an unacknowledged STOP, or its latest reminder, has reached no channel. It does
// not wait for an outbox, which may be blocked in a send.
func (s *service) hasUndeliveredStop(now time.Time) bool {
	notifications, _ := s.listNotices(now)
	return slices.ContainsFunc(notifications, func(n notification) bool {
		return n.Message.IsUrgent &&
			!slices.ContainsFunc(s.outboxes, func(o *outbox) bool { return o.hasDelivered(n.Message.ID) })
	})
}

// publishDeliveredIDs makes the ids of the delivered urgent messages available to hasDelivered.
func (o *outbox) publishDeliveredIDs() {
	deliveredIDs := map[string]bool{}
	for id, d := range o.deliveries {
		if d.SendCount > 0 && d.failureCount == 0 && d.Notice.Message.IsUrgent {
			deliveredIDs[id] = true
		}
	}
	o.deliveredIDs.Store(&deliveredIDs)
}

func (o *outbox) hasDelivered(messageID string) bool {
	deliveredIDs := o.deliveredIDs.Load()
	return deliveredIDs != nil && (*deliveredIDs)[messageID]
}
