package detector

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
)

// The seeds of these tests were not used to choose the rule's constants.

func TestSeriesFalsePositiveRate(t *testing.T) {
	const printsPerClass = 1000
	classes := listHealthyClasses()
	watchCount := 0
	stopCount := 0
	for i, c := range classes {
		r := rand.New(rand.NewPCG(3027, uint64(i)))
		for range printsPerClass {
			points, _ := c.generatePrint(r)
			watchLayer, stopLayer := findFirstAlarms(points)
			watchCount += min(watchLayer, 1)
			stopCount += min(stopLayer, 1)
		}
	}
	printCount := printsPerClass * len(classes)
	t.Logf("of %d healthy prints: STOP on %d, WATCH on %d", printCount, stopCount, watchCount)
	if stopCount*1000 > printCount || watchCount*100 > printCount {
		t.Error("expected STOP on at most 0.1% and WATCH on at most 1%")
	}
}

// measureLeads simulates printCount prints of class c and returns, sorted, the number of layers by which STOP preceded
// each true crossing.
func measureLeads(t *testing.T, c printClass, printCount int) []int {
	r := rand.New(rand.NewPCG(3028, uint64(len(c.name))))
	var leadLayers []int
	for range printCount {
		points, crossingLayer := c.generatePrint(r)
		_, stopLayer := findFirstAlarms(points)
		if stopLayer == 0 || crossingLayer == 0 {
			t.Fatalf("%s: crossing at layer %d, STOP at layer %d", c.name, crossingLayer, stopLayer)
		}
		leadLayers = append(leadLayers, crossingLayer-stopLayer)
	}
	slices.Sort(leadLayers)
	return leadLayers
}

func TestSeriesStopsGradualFaultsBeforeCrossing(t *testing.T) {
	const printCount = 500
	for _, c := range listGradualClasses() {
		leadLayers := measureLeads(t, c, printCount)
		lateCount, _ := slices.BinarySearch(leadLayers, 1)
		t.Logf(
			"%s: %.1f%% stopped before crossing, median lead %d layers",
			c.name,
			100-100*float64(lateCount)/printCount,
			leadLayers[printCount/2],
		)
		if lateCount*10 > printCount {
			t.Errorf("%s: expected at least 90%%", c.name)
		}
	}
}

func TestSeriesStepDetectionDelay(t *testing.T) {
	const printCount = 500
	delayLayers := -measureLeads(
		t,
		printClass{"step", 0.035, 0.6, 0.01, newStepGenerator(1.1, 2)},
		printCount,
	)[printCount/2]
	t.Logf("median delay %d layers", delayLayers)
	if delayLayers > 5 {
		t.Error("expected at most 5")
	}
}

func TestSeriesWithoutNoise(t *testing.T) {
	computeRamp := func(layer int) float64 { return 0.005 * float64(layer) }
	for name, c := range map[string]struct {
		computeValue                              func(layer int) float64
		layerInterval, lastLayer, totalLayerCount int
		expected                                  Level
	}{
		"a ramp well short of the tolerance":  {computeRamp, 1, 70, 600, OK},
		"a ramp nearing it":                   {computeRamp, 1, 80, 600, Watch},
		"a ramp about to cross":               {computeRamp, 1, 90, 600, Stop},
		"the same, measured every five":       {computeRamp, 5, 100, 600, Stop},
		"the same, downwards":                 {func(l int) float64 { return -computeRamp(l) }, 1, 90, 600, Stop},
		"a print that ends before it crosses": {computeRamp, 1, 92, 92, OK},
		"three consecutive outliers":          {func(l int) float64 { return float64(l / 50 * 9) }, 1, 52, 600, OK},
		"over the tolerance from the start":   {func(int) float64 { return 0.6 }, 1, 5, 600, Stop},
		"a transient fault": {
			func(l int) float64 { return float64(1 - min(l/20, 1)) },
			1,
			40,
			600,
			OK,
		},
	} {
		s := Series{Tolerance: 0.5}
		for layer := c.layerInterval; layer <= c.lastLayer; layer += c.layerInterval {
			if _, err := s.Add(Point{layer, c.computeValue(layer)}, c.totalLayerCount-layer); err != nil {
				t.Fatal(err)
			}
		}
		if s.Level != c.expected {
			t.Errorf("%s: %v, expected %v", name, s.Level, c.expected)
		}
	}
}

func TestSeriesCountsEachLayerOnce(t *testing.T) {
	s := Series{Tolerance: 0.5}
	for range 20 {
		if level, err := s.Add(Point{7, 3}, -1); level != OK || err != nil {
			t.Fatalf("repeated layer: actual %v, %v; expected OK", level, err)
		}
	}
	if _, err := s.Add(Point{6, 0}, -1); !errors.Is(err, ErrLayerOrder) || len(s.RecentPoints) != 1 {
		t.Errorf("earlier layer: error %v, points %v; expected ErrLayerOrder and one point", err, s.RecentPoints)
	}
}
