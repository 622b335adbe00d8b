package detector

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Point is a value at a layer.
type Point struct {
	LayerNumber int     `json:"layer"`
	Value       float64 `json:"value"`
}

// ErrLayerOrder is returned for a measurement of a layer below the last one.
var ErrLayerOrder = errors.New("layer numbers must not decrease")

// seriesWindowPoints is the number of most recent points that the rules evaluate.
const seriesWindowPoints = 120

// Series evaluates a measured deviation, such as a lifting corner, against its tolerance. A linear fit of all points,
// extrapolated to the last layer, stops most healthy prints. These rules extrapolate only over a short horizon, only
// from near the tolerance, and only for an increase that is significant relative to the noise.
type Series struct {
	Tolerance    float64 `json:"tolerance"`
	Level        Level   `json:"level"`
	RecentPoints []Point `json:"recent"`
}

// Add records the measurement p and returns the updated Level. A second value for a layer replaces the first.
// remainingLayerCount is negative if the layer count of the print is unknown.
func (s *Series) Add(p Point, remainingLayerCount int) (Level, error) {
	if n := len(s.RecentPoints); n > 0 {
		switch lastLayer := s.RecentPoints[n-1].LayerNumber; {
		case p.LayerNumber < lastLayer:
			return s.Level, fmt.Errorf("layer %d follows layer %d: %w", p.LayerNumber, lastLayer, ErrLayerOrder)
		case p.LayerNumber == lastLayer:
			s.RecentPoints = s.RecentPoints[:n-1]
		case n == seriesWindowPoints:
			s.RecentPoints = s.RecentPoints[1:]
		}
	}
	s.RecentPoints = append(s.RecentPoints, p)
	// No rule can trigger unless one of the three latest readings has reached watchGate.
	isAboveGate := func(p Point) bool { return math.Abs(p.Value)/s.Tolerance >= watchGate }
	if s.Level == OK && !slices.ContainsFunc(s.RecentPoints[max(0, len(s.RecentPoints)-3):], isAboveGate) {
		return OK, nil
	}

	var buffer [seriesWindowPoints]Point
	points := buffer[:len(s.RecentPoints)]
	for i, p := range s.RecentPoints {
		points[i] = Point{p.LayerNumber, math.Abs(p.Value) / s.Tolerance}
	}
	horizonLayers := math.Inf(1)
	if remainingLayerCount >= 0 {
		horizonLayers = float64(remainingLayerCount)
	}
	level := evaluateSeries(points, horizonLayers)
	if level > s.Level ||
		(level == OK && len(points) >= 9 && computeCentroid(points[len(points)-9:]).value < clearFraction) {
		s.Level = level
	}
	return s.Level, nil
}

// clearFraction, watchGate and stopGate are fractions of the tolerance: a series returns to OK below clearFraction, and
// must reach watchGate or stopGate before a projection raises that level.
const (
	clearFraction = 0.55
	watchGate     = 0.75
	stopGate      = 0.83
	// stopRunLength is the number of consecutive points above the tolerance that raises Stop. A camera or gauge can
	// produce several consecutive outliers.
	stopRunLength = 5
)

// projectionRule defines when an increase raises a finding.
type projectionRule struct {
	gate          float64 // the value that the series must have reached
	horizonLayers float64 // the number of layers within which the series must be projected to exceed the tolerance
}

func evaluateSeries(points []Point, remainingLayerCount float64) Level {
	// The rule must hold for two consecutive points, so that no single reading triggers it.
	isCrossingProjected := func(rule projectionRule) bool {
		rule.horizonLayers = min(rule.horizonLayers, remainingLayerCount)
		return isRising(points, rule) && isRising(points[:len(points)-1], rule)
	}
	switch cumulativeExcess := computeCumulativeExcess(points); {
	case hasRunAboveTolerance(points, stopRunLength) || cumulativeExcess >= 1.5 ||
		isCrossingProjected(projectionRule{gate: stopGate, horizonLayers: 25}):
		return Stop
	case hasRunAboveTolerance(points, stopRunLength-1) || cumulativeExcess > 1.25 ||
		isCrossingProjected(projectionRule{gate: watchGate, horizonLayers: 60}):
		return Watch
	}
	return OK
}

func hasRunAboveTolerance(points []Point, runLength int) bool {
	return len(points) >= runLength &&
		!slices.ContainsFunc(points[len(points)-runLength:], func(p Point) bool { return p.Value < 1 })
}

// computeCumulativeExcess returns the CUSUM of points above 0.9 of the tolerance. Each point's contribution is capped
// to limit the effect of outliers.
func computeCumulativeExcess(points []Point) float64 {
	sum := 0.0
	for _, p := range points {
		sum = min(max(0, sum+min(max(p.Value-0.9, -0.5), 0.25)), 2)
	}
	return sum
}

// isRising reports whether points satisfy rule. It splits the latest points into groupCount equal groups and caps the
// slope at twice the minimum slope between their centroids: a step or a saturating curve has a flat segment, so it
// projects no increase. Short groups detect a fast increase early; long groups detect a slow increase despite the
// noise.
func isRising(points []Point, rule projectionRule) bool {
	const (
		groupCount, latestPointCount = 4, 5
		riseStdErrors                = 7    // standard errors by which the series must have risen
		levelStdErrors               = 3    // standard errors subtracted from the current value of the series
		levelSlack                   = 0.15 // margin by which the reduced value may be below rule.gate
	)
	if len(points) < 3*groupCount || computeCentroid(points[len(points)-latestPointCount:]).value < rule.gate {
		return false
	}
	noise := estimateNoise(points)
	for _, groupSize := range [...]int{3, 5, 8, 13, 21, 30} {
		if len(points) < groupCount*groupSize {
			break
		}
		tail := points[len(points)-groupCount*groupSize:]
		first := computeCentroid(tail[:groupSize])
		previous, last, minSlope := first, first, math.Inf(1)
		for i := groupSize; i < len(tail); i += groupSize {
			previous, last = last, computeCentroid(tail[i:i+groupSize])
			minSlope = min(minSlope, (last.value-previous.value)/(last.layer-previous.layer))
		}
		if last.value-previous.value > 2*(previous.value-first.value) {
			continue // a step change, possibly from outliers; the threshold rules evaluate it
		}
		rise := last.value - first.value
		slope := min(rise/(last.layer-first.layer), 2*minSlope)
		currentValue := last.value + slope*(float64(tail[len(tail)-1].LayerNumber)-last.layer)
		// Adjacent errors are correlated, so the effective sample size is less than groupSize.
		stdError := noise / math.Sqrt(1+float64(groupSize-1)/4)
		if slope > 0 && rise > riseStdErrors*stdError &&
			currentValue-levelStdErrors*stdError >= rule.gate-levelSlack && currentValue+slope*rule.horizonLayers >= 1 {
			return true
		}
	}
	return false
}

type centroid struct{ layer, value float64 }

// computeCentroid returns the mean layer and the interquartile mean of the values of group.
func computeCentroid(group []Point) centroid {
	var buffer [seriesWindowPoints]float64
	values, layerSum := buffer[:len(group)], 0
	for i, p := range group {
		values[i] = p.Value
		layerSum += p.LayerNumber
	}
	slices.Sort(values)
	trimCount, sum := (len(values)+3)/4, 0.0
	values = values[trimCount : len(values)-trimCount]
	for _, v := range values {
		sum += v
	}
	return centroid{float64(layerSum) / float64(len(group)), sum / float64(len(values))}
}

// estimateNoise returns the standard deviation of the measurement error in points, estimated from each point's residual
// to the line between the points lag before and after it. This cancels a trend, and the median is robust to steps and
// outliers.
func estimateNoise(points []Point) float64 {
	var buffer [seriesWindowPoints]float64
	residuals, lag := buffer[:0], min(4, (len(points)+3)/6)
	for i := lag; i+lag < len(points); i++ {
		previous := points[i-lag]
		p := points[i]
		next := points[i+lag]
		fraction := float64(p.LayerNumber-previous.LayerNumber) / float64(next.LayerNumber-previous.LayerNumber)
		residuals = append(residuals, math.Abs(p.Value-previous.Value-fraction*(next.Value-previous.Value)))
	}
	const medianResidualPerSigma = 0.6745 * 1.2247
	return computeMedian(residuals) / medianResidualPerSigma
}
