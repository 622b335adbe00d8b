package schedule

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/printherd/printherd/internal/workhours"
)

// The simulated farm runs for simulatedSeconds. 40 of its printers have four of the filamentCount filaments loaded, and
// 20 have one. Filaments are ordered, and loaded, in proportion 1, 1/2, ... 1/6.
const (
	simulatedSeconds = 28 * 24 * secondsPerHour
	filamentCount    = 6
)

type order struct {
	Option
	filamentIndex int
}

type simulation struct {
	start           int64
	staffedSpans    workhours.Spans
	loadedFilaments [][]int
	orders          []order
	seed            uint64
}

func sampleFilament(random *rand.Rand) int {
	sample := random.Float64() * (1 + 1.0/2 + 1.0/3 + 1.0/4 + 1.0/5 + 1.0/6)
	for filamentIndex := range filamentCount {
		sample -= 1 / float64(filamentIndex+1)
		if sample < 0 {
			return filamentIndex
		}
	}
	return filamentCount - 1
}

// newSimulation returns a random farm generated from seed, with orders that have uniform arrival times and total
// hoursOrdered in four weeks.
func newSimulation(seed uint64, hoursOrdered float64) simulation {
	monday := time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)
	calendar, _ := workhours.Parse(time.UTC, "mon-sat 08:00-18:00")
	s := simulation{start: monday.Unix(), staffedSpans: calendar.ListSpans(monday, 40), seed: seed}
	random := rand.New(rand.NewPCG(seed, 1))
	// Printers with one filament are first, and so select first, as in the dispatcher.
	for printerIndex := range 60 {
		var loadedIndexes []int
		for len(loadedIndexes) < 1 || (printerIndex >= 20 && len(loadedIndexes) < 4) {
			if filamentIndex := sampleFilament(random); !slices.Contains(loadedIndexes, filamentIndex) {
				loadedIndexes = append(loadedIndexes, filamentIndex)
			}
		}
		s.loadedFilaments = append(s.loadedFilaments, loadedIndexes)
	}
	for hoursOrdered > 0 {
		hours := min(20, max(0.5, 3*math.Exp(0.8*random.NormFloat64())))
		arrivalTime := s.start + random.Int64N(simulatedSeconds)
		s.orders = append(s.orders, order{
			Option{
				SubmittedAt:  arrivalTime,
				DueAt:        arrivalTime + 24*secondsPerHour + random.Int64N(4*24*secondsPerHour),
				PrintSeconds: int64(hours * secondsPerHour),
			},
			sampleFilament(random),
		})
		hoursOrdered -= hours
	}
	slices.SortFunc(s.orders, func(a, b order) int { return cmp.Compare(a.SubmittedAt, b.SubmittedAt) })
	return s
}

// simulateFarm returns the number of jobs that missed a due date within the four weeks, and the hours printed in that
// period. Unless useScheduler, orders are first-come-first-served.
func (s simulation) simulateFarm(useScheduler bool) (lateCount int, printedHours float64) {
	random := rand.New(rand.NewPCG(s.seed, 2))
	end := s.start + simulatedSeconds
	freeAt := make([]int64, len(s.loadedFilaments))
	var pendingOrders []order
	var options []Option
	var orderIndexes []int
	arrivedCount := 0
	for now := s.start; now < end; {
		for ; arrivedCount < len(s.orders) && s.orders[arrivedCount].SubmittedAt <= now; arrivedCount++ {
			insertIndex := len(pendingOrders)
			if useScheduler {
				insertIndex, _ = slices.BinarySearchFunc(
					pendingOrders,
					s.orders[arrivedCount],
					func(a, b order) int { return cmp.Compare(a.Deadline(), b.Deadline()) },
				)
			}
			pendingOrders = slices.Insert(pendingOrders, insertIndex, s.orders[arrivedCount])
		}
		nextEventTime := end
		countFreePrinters := func() int {
			return len(slices.DeleteFunc(slices.Clone(freeAt), func(timestamp int64) bool { return timestamp > now }))
		}
		if arrivedCount < len(s.orders) {
			nextEventTime = s.orders[arrivedCount].SubmittedAt
		}
		for printerIndex, loadedIndexes := range s.loadedFilaments {
			options, orderIndexes = options[:0], orderIndexes[:0]
			for i := 0; freeAt[printerIndex] <= now && i < len(pendingOrders) && len(options) < WindowSize; i++ {
				if slices.Contains(loadedIndexes, pendingOrders[i].filamentIndex) {
					options = append(options, pendingOrders[i].Option)
					orderIndexes = append(orderIndexes, i)
				}
			}
			if len(options) > 0 {
				chosenIndex := 0
				if useScheduler {
					chosenIndex = Choose(options, now, s.staffedSpans)
				}
				if useScheduler &&
					ShouldReserve(
						options[chosenIndex],
						now,
						s.staffedSpans,
						countFreePrinters,
						len(s.loadedFilaments),
					) {
					nextEventTime = min(nextEventTime, now+secondsPerHour)
					continue
				}
				endTime := now + options[chosenIndex].PrintSeconds
				if due := options[chosenIndex].DueAt; endTime > due && due < end {
					lateCount++
				}
				printedHours += float64(min(endTime, end)-now) / secondsPerHour
				freeAt[printerIndex] = s.staffedSpans.FindNext(endTime).Start + random.Int64N(TurnaroundSeconds+1)
				pendingOrders = slices.Delete(pendingOrders, orderIndexes[chosenIndex], orderIndexes[chosenIndex]+1)
			}
			if freeAt[printerIndex] > now {
				nextEventTime = min(nextEventTime, freeAt[printerIndex])
			}
		}
		now = nextEventTime
	}
	for _, job := range pendingOrders {
		if job.DueAt < end {
			lateCount++
		}
	}
	return lateCount, printedHours
}

type comparison struct{ jobCount, lateCount, baselineLateCount, hours, baselineHours float64 }

// compareWithBaseline returns means over seedCount seeds, starting at firstSeed. load is a fraction of the saturated
// throughput of first-come-first-served.
func compareWithBaseline(firstSeed, seedCount uint64, load float64) (mean comparison) {
	for seed := firstSeed; seed < firstSeed+seedCount; seed++ {
		_, capacityHours := newSimulation(seed, 60*simulatedSeconds/secondsPerHour).simulateFarm(false)
		s := newSimulation(seed, load*capacityHours)
		lateCount, hours := s.simulateFarm(true)
		baselineLateCount, baselineHours := s.simulateFarm(false)
		n := float64(seedCount)
		mean = comparison{
			mean.jobCount + float64(len(s.orders))/n,
			mean.lateCount + float64(lateCount)/n,
			mean.baselineLateCount + float64(baselineLateCount)/n,
			mean.hours + hours/n,
			mean.baselineHours + baselineHours/n,
		}
	}
	return mean
}

// TestAgainstFirstComeFirstServed uses seeds other than 1 to 4, on which the weights were fitted.
func TestAgainstFirstComeFirstServed(t *testing.T) {
	for _, load := range []float64{0.8, 1, 1.2} {
		actual := compareWithBaseline(1001, 20, load)
		t.Logf(
			"load %3.0f%%: %.0f jobs; late %.1f against %.1f; printer-hours %.0f against %.0f (%+.1f%%)",
			100*load,
			actual.jobCount,
			actual.lateCount,
			actual.baselineLateCount,
			actual.hours,
			actual.baselineHours,
			100*(actual.hours/actual.baselineHours-1),
		)
		if load <= 1 && actual.lateCount > actual.baselineLateCount/2 {
			t.Errorf("at %.0f%% load, expected at most half the baseline's late jobs", 100*load)
		}
		if load > 1 && actual.hours < 1.15*actual.baselineHours {
			t.Errorf("at %.0f%% load, expected at least 15%% more printed hours than the baseline", 100*load)
		}
	}
}
