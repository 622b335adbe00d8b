package detector

import "math"

// Phase is the printer's activity, reduced to the cases that the detection rules distinguish.
type Phase uint8

// The values of Phase. Preparing a print counts as Idle: heaters are evaluated, progress is not.
const (
	Idle Phase = iota
	Printing
	Paused
)

// DefaultStallTimeoutS is how long progress may remain unchanged before it raises a finding.
const DefaultStallTimeoutS = 600.0

// Reading is one report of a printer.
type Reading struct {
	TimestampS  float64
	Phase       Phase
	Nozzle, Bed HeaterReading
	ToolIndex   int     // index of the tool that Nozzle belongs to
	ChamberC    float64 // 0 if there is no sensor
	// HasLiveSensors is set when the firmware is known to be running, so that an unchanged temperature is a valid
	// measurement.
	HasLiveSensors bool
	// Progress is any number that changes while the print advances.
	Progress int64
}

// Machine runs the rules that evaluate every reading of one printer.
type Machine struct {
	Nozzle    Heater `json:"nozzle"`
	Bed       Heater `json:"bed"`
	Stall     Stall  `json:"stall"`
	ToolIndex int    `json:"tool"`
}

// Findings holds a machine's findings. It is comparable, so a caller can detect a change cheaply.
type Findings struct {
	Nozzle   Finding `json:"nozzle"`
	Bed      Finding `json:"bed"`
	Progress Finding `json:"progress"`
}

// Observe processes the next reading and returns the current findings. Progress that is unchanged for stallTimeoutS
// raises a finding.
func (m *Machine) Observe(reading Reading, stallTimeoutS float64) Findings {
	environment := heaterEnvironment{
		phase:          reading.Phase,
		hasProgressed:  reading.Progress != m.Stall.Progress,
		hasLiveSensors: reading.HasLiveSensors,
	}
	if reading.ChamberC > 0 && reading.ChamberC <= maxAmbientC {
		environment.chamberC = reading.ChamberC
	}
	// A newly selected tool may still be approaching the same target. A tool within targetToleranceC inherits the
	// evaluation state, since tool changes may be less than settlingTimeS apart.
	if reading.ToolIndex != m.ToolIndex && math.Abs(reading.Nozzle.C-reading.Nozzle.TargetC) > targetToleranceC {
		m.Nozzle.beginApproach(reading.Nozzle.C, false)
		m.Nozzle.C = reading.Nozzle.C
	}
	m.ToolIndex = reading.ToolIndex
	m.Nozzle.observeReading(newNozzleProfile(), reading.TimestampS, reading.Nozzle, environment)
	m.Bed.observeReading(newBedProfile(), reading.TimestampS, reading.Bed, environment)
	isWaitingForHeater := m.Nozzle.isApproachingTarget() || (reading.Bed.TargetC > 0 && m.Bed.isApproachingTarget())
	m.Stall.observeReading(reading, isWaitingForHeater)
	findings := Findings{Nozzle: m.Nozzle.Finding, Bed: m.Bed.Finding}
	if m.Stall.StalledS >= stallTimeoutS {
		findings.Progress = Finding{Watch, Stalled}
	}
	return findings
}

// ResetForNewPrint clears the per-print state. It keeps the heaters' baselines, and the complete state of a heater that
// has a hazard.
func (m *Machine) ResetForNewPrint() {
	m.Stall = Stall{}
	for _, heater := range []*Heater{&m.Nozzle, &m.Bed} {
		if !heater.Finding.IsHazard() {
			heater.Reset()
		}
	}
}

// Stall measures how long progress has been unchanged in the Printing phase. Time without readings, or waiting for a
// heater, is excluded.
type Stall struct {
	TimestampS float64 `json:"at_s"`
	Progress   int64   `json:"progress"`
	StalledS   float64 `json:"still_s"`
}

// maxStallGapS is the longest gap between readings that counts toward StalledS. It exceeds the heaters' maxGapS,
// because a printer whose state is unchanged may report infrequently.
const maxStallGapS = 120

func (s *Stall) observeReading(r Reading, isWaitingForHeater bool) {
	dt := r.TimestampS - s.TimestampS
	switch {
	case r.Phase != Printing || r.Progress != s.Progress:
		s.StalledS = 0
	case !isWaitingForHeater && dt > 0 && dt <= maxStallGapS:
		s.StalledS += dt
	}
	s.TimestampS, s.Progress = r.TimestampS, r.Progress
}
