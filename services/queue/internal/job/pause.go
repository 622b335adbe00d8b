package job

import (
	"slices"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/services/queue/internal/schedule"
)

// ListPauseIntervals returns the periods in which a print of v needs an operator. It returns none if the
// job allows unstaffed pauses.
func (j *Job) ListPauseIntervals(v *Variant) (intervals []schedule.Interval) {
	if j.AllowUnstaffedPauses {
		return nil
	}
	for _, pause := range v.Plate.Pauses {
		lastSeconds := max(pause.AfterSeconds, pause.LastAfterSeconds)
		intervals = append(intervals, schedule.NewPauseInterval(int64(pause.AfterSeconds), int64(lastSeconds)))
	}
	return intervals
}

// ListPauses returns the pauses of the job's first variant.
func (j *Job) ListPauses() []printer.ScheduledPause {
	if len(j.Variants) == 0 {
		return nil
	}
	return j.Variants[0].Plate.Pauses
}

// PlanPauses returns the times of the pauses of v in a print that starts at startAt.
func (v *Variant) PlanPauses(startAt time.Time) (pauses []queueapi.PlannedPause) {
	for _, pause := range v.Plate.Pauses {
		pauseAt := startAt.Add(time.Duration(pause.AfterSeconds) * time.Second)
		pauses = append(pauses, queueapi.PlannedPause{LayerNumber: pause.LayerNumber, PauseAt: pauseAt})
	}
	return pauses
}

// HasVariantWithoutPauseData reports whether an earlier version stored one of the variants.
func (j *Job) HasVariantWithoutPauseData() bool {
	return slices.ContainsFunc(j.Variants, func(v Variant) bool { return !v.HasPauseData })
}
