package watch

import (
	"math"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/internal/detection/detector"
)

const (
	// maxChartPoints limits the points in the track of a printer's own signal, which is only charted.
	maxChartPoints = 64
	// maxSeriesPoints limits the points in the track of a measured series, which is also used for a linear fit.
	maxSeriesPoints = 200
)

// track is a signal over layers in bounded memory. It keeps the value of greatest magnitude in each span of layers, and
// doubles the span when it is full.
type track struct {
	SpanShift uint8        `json:"shift,omitempty"` // a span is 1<<SpanShift layers
	Points    [][2]float32 `json:"points,omitempty"`
}

func (t *track) addPoint(layer int, value float64) { t.addPointWithLimit(maxChartPoints, layer, value) }

func (t *track) addPointWithLimit(maxPoints, layer int, value float64) {
	point := [2]float32{float32(layer), float32(math.Round(value*1e4) / 1e4)}
	for !t.tryMergePoint(point) {
		if len(t.Points) < maxPoints {
			t.Points = append(t.Points, point)
			return
		}
		t.doubleSpan()
	}
}

// tryMergePoint merges point into the last span, and returns false if point starts a new span. A point of an earlier
// layer is dropped.
func (t *track) tryMergePoint(point [2]float32) bool {
	n := len(t.Points)
	if n == 0 || int(point[0])>>t.SpanShift > int(t.Points[n-1][0])>>t.SpanShift {
		return false
	}
	if last := &t.Points[n-1]; point[0] >= last[0] && max(point[1], -point[1]) > max(last[1], -last[1]) {
		*last = point
	}
	return true
}

func (t *track) doubleSpan() {
	points := t.Points
	t.SpanShift, t.Points = t.SpanShift+1, points[:0]
	for _, point := range points {
		if !t.tryMergePoint(point) {
			t.Points = append(t.Points, point)
		}
	}
}

func (t *track) addError(layer int, heater *detector.Heater) {
	if layer > 0 && heater.HasReachedTarget && heater.TargetC > 0 {
		t.addPoint(layer, heater.C-heater.TargetC)
	}
}

func (t *track) toLayerValues() []watchapi.LayerValue {
	layerValues := make([]watchapi.LayerValue, len(t.Points))
	for i, p := range t.Points {
		layerValues[i] = watchapi.LayerValue{float64(p[0]), math.Round(float64(p[1])*1e4) / 1e4}
	}
	return layerValues
}
