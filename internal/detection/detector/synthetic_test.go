package detector

import (
	"math"
	"math/rand/v2"
)

const (
	testLayerCount  = 600
	testToleranceMM = 0.5
	testBaselineMM  = 0.05
)

// printClass is a family of synthetic prints: a true deviation and a measurement error.
type printClass struct {
	name              string
	sigma             float64 // the standard deviation of the measurement error, in mm
	autocorrelation   float64 // correlation of adjacent errors
	outlierRate       float64 // fraction of readings that are outliers
	newDeviationCurve func(r *rand.Rand) func(sinceOnset float64) float64
}

func drawUniform(r *rand.Rand, low, high float64) float64 { return low + (high-low)*r.Float64() }

func newFlatCurve(*rand.Rand) func(float64) float64 { return func(float64) float64 { return 0 } }

func newSaturatingGenerator(low, high float64) func(*rand.Rand) func(float64) float64 {
	return func(r *rand.Rand) func(float64) float64 {
		rise := drawUniform(r, low, high)*testToleranceMM - testBaselineMM
		tau := drawUniform(r, 20, 100)
		return func(n float64) float64 { return rise * (1 - math.Exp(-n/tau)) }
	}
}

func newStepGenerator(low, high float64) func(*rand.Rand) func(float64) float64 {
	return func(r *rand.Rand) func(float64) float64 {
		rise := drawUniform(r, low, high)*testToleranceMM - testBaselineMM
		return func(float64) float64 { return rise }
	}
}

// newRampGenerator returns a generator of power curves with exponent that reach the tolerance between low and high
// layers after the onset.
func newRampGenerator(low, high, exponent float64) func(*rand.Rand) func(float64) float64 {
	return func(r *rand.Rand) func(float64) float64 {
		layerCount := drawUniform(r, low, high)
		return func(n float64) float64 { return (testToleranceMM - testBaselineMM) * math.Pow(n/layerCount, exponent) }
	}
}

func listHealthyClasses() []printClass {
	return []printClass{
		{"quiet", 0.02, 0.6, 0, newFlatCurve},
		{"noisy", 0.05, 0.6, 0, newFlatCurve},
		{"outliers", 0.03, 0.6, 0.03, newFlatCurve},
		{"harmless warp", 0.035, 0.6, 0.01, newSaturatingGenerator(0.3, 0.64)},
		{"harmless step", 0.035, 0.6, 0.01, newStepGenerator(0.3, 0.64)},
	}
}

func listGradualClasses() []printClass {
	return []printClass{
		{"slow ramp", 0.035, 0.6, 0.01, newRampGenerator(150, 350, 1)},
		{"fast ramp", 0.035, 0.6, 0.01, newRampGenerator(30, 90, 1)},
		{"saturating", 0.035, 0.6, 0.01, newSaturatingGenerator(1.2, 2)},
		{"accelerating", 0.035, 0.6, 0.01, newRampGenerator(60, 220, 2)},
	}
}

// generatePrint returns one print's measurements, drawn from r, and the layer at which its true deviation reaches the
// tolerance (0 if it never does).
func (c printClass) generatePrint(r *rand.Rand) (points []Point, crossingLayer int) {
	computeDeviation := c.newDeviationCurve(r)
	onsetLayer := 50 + r.IntN(170)
	noise := r.NormFloat64() * c.sigma
	for layer := 1; layer <= testLayerCount; layer++ {
		value := testBaselineMM
		if layer >= onsetLayer {
			value += computeDeviation(float64(layer - onsetLayer))
		}
		if value >= testToleranceMM && crossingLayer == 0 {
			crossingLayer = layer
		}
		noise = c.autocorrelation*noise + math.Sqrt(1-c.autocorrelation*c.autocorrelation)*c.sigma*r.NormFloat64()
		if r.Float64() < c.outlierRate {
			value += drawUniform(r, 0.3, 1.5)
		}
		points = append(points, Point{layer, max(0, value+noise)})
	}
	return points, crossingLayer
}

// findFirstAlarms returns the layers of the first WATCH and the first STOP that points raise (0 for none).
func findFirstAlarms(points []Point) (watchLayer, stopLayer int) {
	s := Series{Tolerance: testToleranceMM}
	for _, p := range points {
		level, _ := s.Add(p, testLayerCount-p.LayerNumber)
		if level >= Watch && watchLayer == 0 {
			watchLayer = p.LayerNumber
		}
		if level == Stop {
			return watchLayer, p.LayerNumber
		}
	}
	return watchLayer, 0
}
