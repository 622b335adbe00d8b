// Package schedule selects the job for a free printer, and forecasts the entire queue by repeating that selection.
//
// A printer whose print ends outside staffed hours is idle until the next shift, so staffed time is the limiting
// resource. Short prints therefore run during the shift, and the longest is reserved for the shift's last start. Times
// are Unix seconds.
package schedule

import "github.com/printherd/printherd/internal/workhours"

// WindowSize is the number of runnable jobs, in priority and deadline order, that are scored for a printer. It limits
// the cost of a selection, and how many positions a job can advance.
const WindowSize = 96

const secondsPerHour = 3600

// Option is a job that a printer could start now.
type Option struct {
	Priority int
	// DueAt is workhours.Unbounded for a job without a due date.
	DueAt int64
	// PrintSeconds is one plate's time on this printer.
	PrintSeconds int64
	// SubmittedAt determines the Deadline of a job without a due date, which prevents its starvation.
	SubmittedAt int64
}

// defaultDeadlineSeconds is the time after SubmittedAt at which a job without a due date is as urgent as one that is
// due.
const defaultDeadlineSeconds = 7 * 24 * secondsPerHour

// Deadline is the sort key among jobs of equal priority.
func (o Option) Deadline() int64 {
	if o.DueAt == workhours.Unbounded {
		return o.SubmittedAt + defaultDeadlineSeconds
	}
	return o.DueAt
}

// Choose returns the index of the option to start now, given the shifts in staffedSpans. options must be non-empty, and
// sorted by descending priority and then by Deadline.
func Choose(options []Option, now int64, staffedSpans workhours.Spans) int {
	shift := staffedSpans.FindNext(now)
	if shift.End == workhours.Unbounded {
		return 0
	}
	remainingShiftSeconds := shift.End - now
	if shift.Start > now {
		remainingShiftSeconds = 0
	}
	nextShiftStart := staffedSpans.FindNext(now + remainingShiftSeconds).Start
	bestIndex, bestScore := 0, 0.0
	for i, option := range options {
		if option.Priority != options[0].Priority {
			break
		}
		if score := computeScore(option, now, remainingShiftSeconds, nextShiftStart); i == 0 || score > bestScore {
			bestIndex, bestScore = i, score
		}
	}
	return bestIndex
}

// The weights of computeScore, fitted on the simulated farm of simulation_test.go.
const (
	// dayHourCost is the score that a print that ends within the shift loses per hour, so that shorter prints run
	// first.
	dayHourCost = 0.05
	// A print that ends after the shift gains nightHourGain for each hour until the next shift, and loses shiftHourCost
	// for each staffed hour that it occupies. Its score is offset by typicalNightHours, so that it is deferred while
	// another print fits in the remaining shift.
	nightHourGain     = 0.8
	shiftHourCost     = 0.4
	typicalNightHours = 15

	// deadlineTodayGain applies to a job that must start before the next shift to meet its deadline, and outweighs
	// dayHourCost, nightHourGain and shiftHourCost. overdueGain applies to a job that is already certain to be late.
	// Any other job gains up to dueSoonGain, which is halved at a slack of dueSoonHours.
	deadlineTodayGain = 30
	overdueGain       = 5
	dueSoonGain       = 3
	dueSoonHours      = 40
)

func computeScore(option Option, now, remainingShiftSeconds, nextShiftStart int64) float64 {
	score := -dayHourCost * toHours(option.PrintSeconds)
	if option.PrintSeconds > remainingShiftSeconds {
		score = nightHourGain*(toHours(min(option.PrintSeconds, nextShiftStart-now+
			secondsPerHour))-typicalNightHours) - shiftHourCost*toHours(
			remainingShiftSeconds,
		)
	}
	switch slackHours := toHours(option.Deadline() - option.PrintSeconds - nextShiftStart); {
	case option.Deadline() < now+option.PrintSeconds && option.DueAt != workhours.Unbounded:
		return score + overdueGain
	case slackHours < 0:
		return score + deadlineTodayGain
	default:
		return score + dueSoonGain/(1+slackHours/dueSoonHours)
	}
}

func toHours(seconds int64) float64 { return float64(seconds) / secondsPerHour }

// ShouldReserve reports whether a printer should stay free instead of starting option. No plate is cleared during a gap
// in staffedSpans longer than maxNightSeconds, so once countFreePrinters returns at most a quarter of printerCount,
// those printers are reserved for urgent orders that may arrive before the next shift. Only a job with a priority of at
// most 0 and more than marginSeconds of slack is deferred.
func ShouldReserve(
	option Option,
	now int64,
	staffedSpans workhours.Spans,
	countFreePrinters func() int,
	printerCount int,
) bool {
	const maxNightSeconds, marginSeconds = 16 * secondsPerHour, 4 * secondsPerHour
	nextShiftStart := staffedSpans.FindNext(now).Start
	canWait := option.DueAt != workhours.Unbounded && option.DueAt-option.PrintSeconds-nextShiftStart > marginSeconds
	return canWait && option.Priority <= 0 && nextShiftStart-now > maxNightSeconds &&
		4*countFreePrinters() <= printerCount
}
