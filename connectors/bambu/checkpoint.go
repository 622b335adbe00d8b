package bambu

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
)

// checkpointInterval is the interval at which a running print's checkpoint is stored.
const checkpointInterval = 10 * time.Minute

// checkpoint is the last report of a running print. It is persisted across connections and process restarts, because a
// printer that has lost power boots to IDLE with no record of its print.
type checkpoint struct {
	Name       string        `json:"name"`
	State      printer.State `json:"state"`
	ReportedAt time.Time     `json:"at"`
	// RemainingMinutes is 0 if unknown.
	RemainingMinutes int `json:"remaining_minutes"`
}

func formatCheckpointKey(serial string) string { return "checkpoint_" + serial }

func (c checkpoint) exists() bool { return c.State != "" }

// estimateEarliestFinish returns the earliest time at which the print can finish. It accounts for the rounding of
// RemainingMinutes, and for a change to the maximum speed, 166%.
func (c checkpoint) estimateEarliestFinish() time.Time {
	const maxMinutes = 365 * 24 * 60 // clamps the value from a malformed report
	minutes := min(max(c.RemainingMinutes-1, 0), maxMinutes)
	return c.ReportedAt.Add(time.Duration(minutes) * time.Minute / 166 * 100)
}

func (t *stateTracker) updateCheckpoint(now time.Time) {
	t.checkpoint = checkpoint{Name: t.job.Name, State: t.phase, ReportedAt: now}
	// in earlier states, the estimate belongs to the previous print
	if t.gcodeState == "RUNNING" || t.gcodeState == "PAUSE" {
		t.checkpoint.RemainingMinutes = t.remainingMinutes
	}
}

// reconcileCheckpoint handles a connection whose first report is IDLE although a print was running before it. It makes
// resolveOutcome wait for an error code, and sets isInterrupted if the print cannot have finished by now.
func (t *stateTracker) reconcileCheckpoint(now time.Time) {
	previous := t.checkpoint
	if t.job.Name != "" && t.job.Name != previous.Name {
		t.checkpoint = checkpoint{}
		return
	}
	t.job.Name, t.outcomeDeadline = previous.Name, now.Add(t.cancelCodeTimeout)
	t.isInterrupted = now.Before(previous.estimateEarliestFinish())
}

func (c checkpoint) formatInterruptionMessage() string {
	return fmt.Sprintf(
		"The printer lost power or restarted in mid print: it came back idle, and the print still needed %d "+
			"minutes at its last report.",
		c.RemainingMinutes,
	)
}

// updateStoredCheckpoint retains latest for the next connection. It stores latest in a separate goroutine if the print
// or its state has changed, or checkpointInterval has elapsed.
func (s *session) updateStoredCheckpoint(latest checkpoint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checkpoint = latest
	stored := s.storedCheckpoint
	if latest.Name == stored.Name && latest.State == stored.State &&
		latest.ReportedAt.Sub(stored.ReportedAt) < checkpointInterval {
		return
	}
	s.storedCheckpoint = latest
	s.pendingSaves.Go(connectors.WrapWithRecovery(s.ctx, func() {
		if err := s.saveCheckpoint(s.ctx); err != nil && s.ctx.Err() == nil {
			s.deps.Log.Warn("could not store the print's checkpoint", "job", latest.Name, "error", err)
		}
	}))
}

// saveCheckpoint writes the current p.checkpoint, so the order of concurrent calls does not matter.
func (p *Printer) saveCheckpoint(ctx context.Context) error {
	p.saveMu.Lock()
	defer p.saveMu.Unlock()
	p.mu.Lock()
	encoded, _ := json.Marshal(p.checkpoint) // cannot fail for these field types
	p.mu.Unlock()
	return p.deps.SaveState(ctx, formatCheckpointKey(p.config.Serial), string(encoded))
}
