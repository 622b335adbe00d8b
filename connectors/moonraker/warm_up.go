package moonraker

import (
	"math"

	"github.com/printherd/printherd/bus/printer"
)

// isInWarmUp reports whether the print has not extruded yet. Klipper computes print_duration by subtraction, so after a
// pause a zero value can have a rounding error.
func (tracker *stateTracker) isInWarmUp() bool {
	return math.Abs(tracker.printSeconds) < 1e-3 && tracker.layerNumber <= 1
}

// isPausedByM25 reports whether the file stopped itself in its warm-up. RESUME and CANCEL_PRINT ignore such a pause.
func (tracker *stateTracker) isPausedByM25() bool {
	return tracker.phase == printer.StatePaused && !tracker.hasPauseFlag && tracker.isInWarmUp() &&
		!tracker.isFalsePause
}

// isReadError reports whether a file that stopped without the pause flag reached an undecodable byte, as opposed to
// M25. In the warm-up the only evidence of a read error is that the file stopped at the end of a block and has set no
// heater.
func (tracker *stateTracker) isReadError() bool {
	const blockBytes, maxLineBytes = 8192, 256
	isAtBlockEnd := (tracker.filePosition+maxLineBytes)%blockBytes <= maxLineBytes
	return !tracker.isInWarmUp() || (isAtBlockEnd && tracker.readTargets() == tracker.idleTargets)
}

// heaterTargets holds the target temperatures of the active nozzle and the bed.
type heaterTargets struct{ nozzleC, bedC float64 }

func (tracker *stateTracker) readTargets() heaterTargets {
	return heaterTargets{nozzleC: tracker.getActiveNozzle().targetC, bedC: tracker.findHeater("heater_bed").targetC}
}
