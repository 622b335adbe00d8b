package detector

import "slices"

const (
	driftSkippedLayers = 5 // number of initial layers to skip: they print slowly, hot and without the fan
	driftWindowLayers  = 20
	// powerMargin is the increase in a nozzle heater's duty cycle that raises a finding.
	powerMargin = 0.25
	// layerTimeMargin is the increase in the ratio of actual to estimated time that raises a finding.
	layerTimeMargin = 0.75
)

// Drift compares a per-layer value with its baseline from early in the same print. Geometry also affects such values,
// so Level never exceeds Watch.
type Drift struct {
	Level        Level     `json:"level"`
	LayerCount   int       `json:"layers"`
	Baseline     float64   `json:"baseline"`
	RecentValues []float64 `json:"recent"`
}

// HasBaseline reports whether Baseline has been computed.
func (d *Drift) HasBaseline() bool { return d.LayerCount >= driftSkippedLayers+driftWindowLayers }

// Add records one layer's value. Level becomes Watch when 90% of RecentValues are at least margin above Baseline, and
// returns to OK when their median is less than margin/2 above it.
func (d *Drift) Add(value, margin float64) Level {
	if len(d.RecentValues) == driftWindowLayers {
		d.RecentValues = slices.Delete(d.RecentValues, 0, 1)
	}
	d.RecentValues = append(slices.Grow(d.RecentValues, driftWindowLayers-len(d.RecentValues)), value)
	d.LayerCount++
	if !d.HasBaseline() {
		return OK
	}
	var buffer [driftWindowLayers]float64
	sorted := buffer[:copy(buffer[:], d.RecentValues)]
	medianValue := computeMedian(sorted)
	switch {
	case d.LayerCount == driftSkippedLayers+driftWindowLayers:
		d.Baseline = medianValue
	case sorted[driftWindowLayers/10] >= d.Baseline+margin:
		d.Level = Watch
	case medianValue < d.Baseline+margin/2:
		d.Level = OK
	}
	return d.Level
}

// HeaterPower tracks the duty cycle of a nozzle's heater per layer. A loose cartridge, a missing sock or a failing wire
// increases the duty cycle at the same temperature.
type HeaterPower struct {
	Drift            Drift   `json:"drift"`
	TargetC          float64 `json:"target_c"`
	BaselineFanSpeed float64 `json:"fan"` // mean part fan speed while the baseline was learned
	TimestampS       float64 `json:"at_s"`
	DurationS        float64 `json:"for_s"`
	DutyIntegralS    float64 `json:"duty_s"`
	FanIntegralS     float64 `json:"fan_s"`
}

// Observe adds a reading to the current layer if nozzle is holding its target. dutyCycle and fanSpeed range from 0 to
// 1.
func (p *HeaterPower) Observe(nozzle *Heater, dutyCycle, fanSpeed float64) {
	dt := nozzle.TimestampS - p.TimestampS
	p.TimestampS = nozzle.TimestampS
	if !nozzle.IsHolding() || dt <= 0 || dt > maxGapS {
		return
	}
	if nozzle.TargetC != p.TargetC {
		*p = HeaterPower{TargetC: nozzle.TargetC, TimestampS: p.TimestampS}
	}
	p.DurationS += dt
	p.DutyIntegralS += dutyCycle * dt
	p.FanIntegralS += fanSpeed * dt
}

// EndLayer evaluates the completed layer and returns its mean duty cycle. ok is false if the nozzle never held its
// target during the layer.
func (p *HeaterPower) EndLayer() (dutyCycle float64, ok bool) {
	if p.DurationS == 0 {
		return 0, false
	}
	dutyCycle = p.DutyIntegralS / p.DurationS
	fanSpeed := p.FanIntegralS / p.DurationS
	p.DurationS, p.DutyIntegralS, p.FanIntegralS = 0, 0, 0
	if !p.Drift.HasBaseline() {
		p.BaselineFanSpeed += (fanSpeed - p.BaselineFanSpeed) / 5
	}
	// A fan speed above BaselineFanSpeed explains higher power, so such a layer is skipped.
	if !p.Drift.HasBaseline() || fanSpeed <= p.BaselineFanSpeed+0.15 {
		p.Drift.Add(dutyCycle, powerMargin)
	}
	return dutyCycle, true
}

// LayerTime compares actual layer durations with the slicer's estimates.
type LayerTime struct {
	Drift      Drift   `json:"drift"`
	ActualS    float64 `json:"took_s"`
	EstimatedS float64 `json:"estimated_s"`
}

// EndLayer evaluates a layer that was printed without interruption. It returns actualS/estimatedS; ok is false if the
// layer is too short to measure.
func (l *LayerTime) EndLayer(actualS, estimatedS float64) (ratio float64, ok bool) {
	if estimatedS < 5 {
		return 0, false
	}
	l.ActualS += actualS
	l.EstimatedS += estimatedS
	ratio = actualS / estimatedS
	// Slow layers in a print that is on schedule overall indicate only estimation error.
	if !l.Drift.HasBaseline() || l.Drift.Level > OK || l.ActualS > 1.1*l.EstimatedS {
		l.Drift.Add(ratio, layerTimeMargin)
	}
	return ratio, true
}

// GetThreshold returns the duty cycle above which a layer counts as drifted. It is valid only if hasBaseline is true.
func (p *HeaterPower) GetThreshold() (dutyCycle float64, hasBaseline bool) {
	return p.Drift.Baseline + powerMargin, p.Drift.HasBaseline()
}

// GetThreshold returns the ratio above which a layer counts as slow. It is valid only if hasBaseline is true.
func (l *LayerTime) GetThreshold() (ratio float64, hasBaseline bool) {
	return l.Drift.Baseline + layerTimeMargin, l.Drift.HasBaseline()
}
