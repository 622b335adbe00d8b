package schedule

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/printherd/printherd/internal/workhours"
)

func TestForecastByClassEqualsForecastByPrinter(t *testing.T) {
	const classCount, kindCount = 4, 6
	random, plateCount := rand.New(rand.NewPCG(1, 1)), 0
	farm := Farm{KindCount: kindCount, ClassCount: classCount}
	for day := range int64(100) {
		farm.StaffedSpans = append(
			farm.StaffedSpans,
			workhours.Span{Start: (24*day + 8) * secondsPerHour, End: (24*day + 18) * secondsPerHour},
		)
	}
	for i := range int64(1000) {
		job := Job{DueAt: i * secondsPerHour / 2, PlateCount: 1 + random.IntN(3), Kind: random.IntN(kindCount)}
		farm.Jobs = append(farm.Jobs, job)
		plateCount += job.PlateCount
	}
	for i := range 30 {
		farm.Printers = append(farm.Printers, Printer{
			FreeAt: random.Int64N(12 * secondsPerHour),
			Class:  i % classCount,
		})
	}
	farm.CanRun = func(printerIndex, jobIndex int) bool {
		return (printerIndex%classCount+
			farm.Jobs[jobIndex].Kind)%3 > 0
	}
	farm.PrintSeconds = func(printerIndex, jobIndex int) int64 {
		return int64(1800 + (jobIndex*7919+printerIndex%classCount*600)%(12*secondsPerHour))
	}
	runsByClass := Forecast(farm)
	for i := range farm.Printers {
		farm.Printers[i].Class, farm.ClassCount = i, i+1
	}
	if runsByPrinter := Forecast(farm); len(runsByClass) != plateCount || !slices.Equal(runsByClass, runsByPrinter) {
		t.Errorf(
			"expected equal plans of %d runs, actual %d by class and %d by printer",
			plateCount,
			len(runsByClass),
			len(runsByPrinter),
		)
	}
}
