package schedule

import "github.com/printherd/printherd/internal/workhours"

const (
	// A pause can occur earlier or later than the slicer estimates, by 1/estimateErrorDivisor of the preceding print
	// time, and by at most maxEstimateErrorSeconds.
	estimateErrorDivisor    = 20
	maxEstimateErrorSeconds = secondsPerHour / 2
	// StartDelaySeconds is the time allowed for the upload, between selecting a job and starting its print.
	StartDelaySeconds = 10 * 60
	// searchHorizonSeconds limits the search of FindEarliestStart to two periods of the weekly staffed hours.
	searchHorizonSeconds = 15 * 24 * secondsPerHour
)

// Interval is a period in which a print needs an operator, in seconds from its start.
type Interval struct{ From, To int64 }

// NewPauseInterval returns the Interval for pauses that are estimated between firstSeconds and lastSeconds.
func NewPauseInterval(firstSeconds, lastSeconds int64) Interval {
	return Interval{
		From: firstSeconds - min(firstSeconds/estimateErrorDivisor, maxEstimateErrorSeconds),
		To:   lastSeconds + min(lastSeconds/estimateErrorDivisor, maxEstimateErrorSeconds) + StartDelaySeconds,
	}
}

// findStartDelay returns 0 if all pauses of a print started at start lie within staffedSpans. Otherwise it returns a
// positive lower bound on the required delay, in seconds.
func findStartDelay(pauses []Interval, start int64, staffedSpans workhours.Spans) int64 {
	for _, pause := range pauses {
		from := start + pause.From
		shift := staffedSpans.FindNext(from)
		if shift.Start > from {
			return shift.Start - from
		}
		if start+pause.To > shift.End {
			return staffedSpans.FindNext(shift.End).Start - from
		}
	}
	return 0
}

// ArePausesStaffed reports whether all pauses of a print started at start lie within staffedSpans.
func ArePausesStaffed(pauses []Interval, start int64, staffedSpans workhours.Spans) bool {
	return findStartDelay(pauses, start, staffedSpans) == 0
}

// FindEarliestStart returns the first time, not before from, at which ArePausesStaffed holds for pauses. It returns
// workhours.Unbounded if staffedSpans allows no such time.
func FindEarliestStart(pauses []Interval, from int64, staffedSpans workhours.Spans) int64 {
	for start := from; start-from < searchHorizonSeconds; {
		delay := findStartDelay(pauses, start, staffedSpans)
		if delay == 0 {
			return start
		}
		start += delay
	}
	return workhours.Unbounded
}
