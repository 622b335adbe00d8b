// Package detector implements the fault detection rules of the watch service. The live service and replay run the same
// code.
//
// Every detector is deterministic: its result depends only on its input readings, and the caller supplies the time in
// seconds. Each detector is a plain value whose zero value is ready to use and whose JSON encoding restores it exactly.
// The detectors that process every reading never allocate.
package detector

import (
	"math"
	"slices"
)

// Level is the severity of a finding. Levels are ordered.
type Level uint8

// The values of Level: OK needs no action, Watch needs an inspection, and Stop justifies a pause.
const (
	OK Level = iota
	Watch
	Stop
)

func (l Level) String() string {
	return [...]string{"OK", "WATCH", "STOP"}[min(l, Stop)]
}

// Code identifies a kind of finding. Codes are public and never change.
type Code string

// The values of Code that this package's detectors raise.
const (
	NozzleSag      Code = "nozzle_sag"
	NozzleOverheat Code = "nozzle_overheat"
	NozzleErratic  Code = "nozzle_erratic"
	NozzleSlowHeat Code = "nozzle_slow_heatup"
	NozzleSensor   Code = "nozzle_sensor"
	BedSag         Code = "bed_sag"
	BedOverheat    Code = "bed_overheat"
	BedErratic     Code = "bed_erratic"
	BedSlowHeat    Code = "bed_slow_heatup"
	BedSensor      Code = "bed_sensor"
	Stalled        Code = "progress_stalled"
	PowerTrend     Code = "heater_power_trend"
	LayerTimeTrend Code = "layer_time_trend"
	Deviation      Code = "deviation_trend"
	CameraFailure  Code = "camera_failure"
)

// Finding is a detector's current result. The zero value means healthy.
type Finding struct {
	Level Level `json:"level,omitempty"`
	Code  Code  `json:"code,omitempty"`
}

// IsHazard reports whether the finding is a safety hazard: an overheat or a failed sensor.
func (f Finding) IsHazard() bool {
	return f.Code == NozzleOverheat || f.Code == BedOverheat || f.Code == NozzleSensor || f.Code == BedSensor
}

// isMoreSevere reports whether f is more severe than other. A hazard is more severe than any other STOP.
func (f Finding) isMoreSevere(other Finding) bool {
	return f.Level > other.Level || (f.IsHazard() && !other.IsHazard())
}

// updateMovingAverage advances the exponential moving average mean, with time constant tau, by dt toward value. The
// result is independent of the sampling rate.
func updateMovingAverage(mean, value, dt, tau float64) float64 {
	return mean + (value-mean)*(1-math.Exp(-dt/tau))
}

// computeMedian sorts values in place and returns their median.
func computeMedian(values []float64) float64 {
	slices.Sort(values)
	n := len(values)
	return (values[(n-1)/2] + values[n/2]) / 2
}
