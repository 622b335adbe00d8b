package schedule

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/printherd/printherd/internal/workhours"
)

// newDayShifts returns 30 days that are staffed from 08:00 to 18:00. Time 0 is a midnight.
func newDayShifts() (staffedSpans workhours.Spans) {
	for day := range int64(30) {
		staffedSpans = append(staffedSpans, workhours.Span{
			Start: (24*day + 8) * secondsPerHour,
			End:   (24*day + 18) * secondsPerHour,
		})
	}
	return staffedSpans
}

func TestFindEarliestStartAgreesWithExhaustiveSearch(t *testing.T) {
	const stepSeconds = 15 * 60
	staffedSpans := newDayShifts()
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var pauses []Interval
		for range 1 + random.IntN(4) {
			from := stepSeconds * random.Int64N(200)
			pauses = append(pauses, Interval{from, from + stepSeconds*(1+random.Int64N(8))})
		}
		isStaffed := func(start int64) bool {
			return !slices.ContainsFunc(pauses, func(pause Interval) bool {
				timeOfDay := (start + pause.From) % (24 * secondsPerHour)
				return timeOfDay < 8*secondsPerHour || timeOfDay+pause.To-pause.From > 18*secondsPerHour
			})
		}
		from := stepSeconds * random.Int64N(96)
		expected := workhours.Unbounded
		for start := from + 24*secondsPerHour; start >= from; start -= stepSeconds {
			if isStaffed(start) {
				expected = start
			}
		}
		if actual := FindEarliestStart(pauses, from, staffedSpans); actual != expected {
			t.Fatalf("pauses %v from %d: expected %d, actual %d", pauses, from, expected, actual)
		}
	}
}

func TestForecastDelaysJobWithPauseAndSkipsUnschedulableJob(t *testing.T) {
	const unschedulableJob, pausingJob, plainJob = 0, 1, 2
	pauses := map[int][]Interval{
		unschedulableJob: {{0, 11 * secondsPerHour}},
		pausingJob:       {{2 * secondsPerHour, 3 * secondsPerHour}},
	}
	farm := Farm{
		Jobs:      []Job{{Priority: 2, PlateCount: 1}, {Priority: 1, PlateCount: 1}, {PlateCount: 1}},
		Printers:  []Printer{{FreeAt: 17 * secondsPerHour}, {FreeAt: 17 * secondsPerHour}},
		KindCount: 1, ClassCount: 1, StaffedSpans: newDayShifts(),
		CanRun:       func(int, int) bool { return true },
		PrintSeconds: func(int, int) int64 { return 12 * secondsPerHour },
		Pauses:       func(_, jobIndex int) []Interval { return pauses[jobIndex] },
	}
	expected := []Run{
		{plainJob, 0, 17 * secondsPerHour, 29 * secondsPerHour},
		{pausingJob, 1, 30 * secondsPerHour, 42 * secondsPerHour},
	}
	if actual := Forecast(farm); !slices.Equal(actual, expected) {
		t.Errorf("expected %v, actual %v", expected, actual)
	}
}
