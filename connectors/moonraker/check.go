package moonraker

import (
	"errors"
	"fmt"
	"time"
)

// minOvernightTimeoutS is the minimum idle timeout for an overnight pause.
const minOvernightTimeoutS = 12 * 60 * 60

// CheckIdleTimeout returns a warning if the idle timeout is below minOvernightTimeoutS, and so would abort a print
// during an overnight pause that the farm did not send.
func (p *Printer) CheckIdleTimeout() error {
	s, err := p.getSession()
	if err != nil {
		return err
	}
	tracker := s.copyTracker()
	timeoutS := tracker.idleTimeoutS
	if tracker.macros.pauseIdleTimeoutS > 0 {
		timeoutS = tracker.macros.pauseIdleTimeoutS
	}
	if timeoutS >= minOvernightTimeoutS {
		return nil
	}
	return fmt.Errorf(
		"the idle timeout (%s) aborts a print paused by filament runout, by the G-code or at the printer; only a "+
			"pause from printherd extends the timeout to %d hours. Raise timeout in [idle_timeout] to %d",
		formatSeconds(timeoutS),
		extendedIdleTimeoutS/3600,
		minOvernightTimeoutS,
	)
}

// CheckPauseCooling returns a warning if the farm's pause can only lower the nozzle to a standby target.
func (p *Printer) CheckPauseCooling() error {
	s, err := p.getSession()
	if err != nil {
		return err
	}
	tracker := s.copyTracker()
	if tracker.macros.hasIdleState || tracker.features.hasCoolingPause {
		return nil
	}
	return errors.New(
		"the nozzle stays at extrusion temperature during a pause, because resuming at the printer would not " +
			"reheat the nozzle. Include Mainsail's or Fluidd's client.cfg in printer.cfg",
	)
}

func formatSeconds(seconds float64) string {
	if seconds < 2*time.Minute.Seconds() {
		return fmt.Sprintf("%.0f seconds", seconds)
	}
	return fmt.Sprintf("%.0f minutes", seconds/time.Minute.Seconds())
}
