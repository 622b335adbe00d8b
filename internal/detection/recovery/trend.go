package recovery

import (
	"fmt"
	"slices"
)

// Deviations is the input for extrapolating a measured deviation.
type Deviations struct {
	LayerNumbers    []int     `json:"layer_numbers" items:"3,10000" min:"0" max:"100000" doc:"The layers measured, strictly increasing."`
	DeviationsMM    []float64 `json:"deviations_mm" items:"3,10000" min:"0" max:"50" doc:"The deviation at each, in mm."`
	ToleranceMM     float64   `json:"tolerance_mm" min:"0.01" max:"50" doc:"The deviation at which the part is scrap, in mm."`
	TotalLayerCount int       `json:"total_layers" min:"1" max:"100000" doc:"The print's layer count."`
	WatchFraction   float64   `json:"watch_fraction" min:"0.1" max:"0.99" default:"0.5" doc:"The fraction of the tolerance that raises WATCH."`
	TotalTimeH      *float64  `json:"total_print_time_h,omitempty" nullable:"true" min:"0.01" max:"1000" doc:"Total print time, in hours."`
	TotalFilamentG  *float64  `json:"total_filament_g,omitempty" nullable:"true" min:"0.1" max:"1e5" doc:"Total filament, in g."`
}

// Trend is the result of Deviations.ComputeTrend.
type Trend struct {
	AlertLevel            string   `json:"alert_level" enum:"OK,WATCH,STOP"`
	SlopeMMPerLayer       float64  `json:"trend_slope_mm_per_layer"`
	RSquared              float64  `json:"trend_r_squared"`
	CurrentLayer          int      `json:"current_layer"`
	CurrentMM             float64  `json:"current_deviation_mm"`
	ProjectedFinalMM      float64  `json:"projected_final_deviation_mm"`
	ExceedanceLayer       *int     `json:"projected_exceedance_layer" doc:"null if not within this print."`
	LayersUntilExceedance *int     `json:"layers_until_exceedance"`
	RemainingFraction     float64  `json:"remaining_fraction_of_print"`
	TimeSavedH            *float64 `json:"time_saved_if_stopped_now_h"`
	FilamentSavedG        *float64 `json:"filament_saved_if_stopped_now_g"`
}

// ComputeTrend extrapolates a least-squares line to the last layer. It is intended for a single evaluation: if repeated
// at every layer, it returns STOP for most healthy prints.
func (d Deviations) ComputeTrend() (Trend, error) {
	if err := d.validate(); err != nil {
		return Trend{}, err
	}
	intercept, slope, rSquared := d.fitLine()
	layer := d.LayerNumbers[len(d.LayerNumbers)-1]
	currentMM := d.DeviationsMM[len(d.DeviationsMM)-1]
	projectedMM := max(0, intercept+slope*float64(d.TotalLayerCount))
	remainingFraction := float64(d.TotalLayerCount-layer) / float64(d.TotalLayerCount)
	trend := Trend{
		AlertLevel:        "OK",
		SlopeMMPerLayer:   roundToDecimals(slope, 6),
		RSquared:          roundToDecimals(rSquared, 3),
		CurrentLayer:      layer,
		CurrentMM:         roundToDecimals(currentMM, 4),
		ProjectedFinalMM:  roundToDecimals(projectedMM, 4),
		RemainingFraction: roundToDecimals(remainingFraction, 4),
		TimeSavedH:        scaleOptional(d.TotalTimeH, remainingFraction),
		FilamentSavedG:    scaleOptional(d.TotalFilamentG, remainingFraction),
	}
	switch maxDeviationMM := max(currentMM, projectedMM); {
	case isAtLeast(maxDeviationMM, d.ToleranceMM):
		// A STOP verdict always includes a layer number: the current layer, unless the fitted line reaches the
		// tolerance later.
		crossingLayer := layer
		if !isAtLeast(currentMM, d.ToleranceMM) && slope > 0 {
			crossingLayer = int(
				min(
					max(ceilWithTolerance((d.ToleranceMM-intercept)/slope), float64(layer)),
					float64(d.TotalLayerCount),
				),
			)
		}
		trend.AlertLevel = "STOP"
		trend.ExceedanceLayer = &crossingLayer
		trend.LayersUntilExceedance = new(crossingLayer - layer)
	case isAtLeast(maxDeviationMM, d.WatchFraction*d.ToleranceMM):
		trend.AlertLevel = "WATCH"
	}
	return trend, nil
}

func (d Deviations) validate() error {
	if len(d.LayerNumbers) != len(d.DeviationsMM) || len(d.LayerNumbers) < 3 {
		return fmt.Errorf(
			"layer_numbers has %d items and deviations_mm has %d; expected one deviation for each of at least 3 layers",
			len(d.LayerNumbers),
			len(d.DeviationsMM),
		)
	}
	for i := 1; i < len(d.LayerNumbers); i++ {
		if d.LayerNumbers[i] <= d.LayerNumbers[i-1] {
			return fmt.Errorf(
				"layer_numbers[%d] (%d) must be greater than the previous layer (%d)",
				i,
				d.LayerNumbers[i],
				d.LayerNumbers[i-1],
			)
		}
	}
	if lastLayer := d.LayerNumbers[len(d.LayerNumbers)-1]; lastLayer > d.TotalLayerCount {
		return fmt.Errorf(
			"the last element of layer_numbers (%d) must be at most total_layers (%d)",
			lastLayer,
			d.TotalLayerCount,
		)
	}
	return nil
}

func (d Deviations) fitLine() (intercept, slope, rSquared float64) {
	// Compare the values directly, because the floating-point mean of identical values may differ from them.
	minMM := slices.Min(d.DeviationsMM)
	maxMM := slices.Max(d.DeviationsMM)
	if minMM == maxMM {
		return minMM, 0, 1
	}
	// Values are normalized to a span of 1, so that the squares of tiny deviations do not underflow.
	span, n := maxMM-minMM, float64(len(d.DeviationsMM))
	var meanX, meanY, sxx, sxy, syy float64
	for i, layer := range d.LayerNumbers {
		meanX += float64(layer)
		meanY += (d.DeviationsMM[i] - minMM) / span
	}
	meanX, meanY = meanX/n, meanY/n
	for i, layer := range d.LayerNumbers {
		x := float64(layer) - meanX
		y := (d.DeviationsMM[i]-minMM)/span - meanY
		sxx, sxy, syy = sxx+x*x, sxy+x*y, syy+y*y
	}
	slope = sxy / sxx * span
	return minMM + meanY*span - slope*meanX, slope, sxy * sxy / (sxx * syy)
}

func scaleOptional(total *float64, fraction float64) *float64 {
	if total == nil {
		return nil
	}
	return new(roundToDecimals(*total*fraction, 3))
}
