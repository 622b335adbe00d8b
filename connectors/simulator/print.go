package simulator

import (
	"math"
	"slices"
	"time"
)

// slowStartDelay is the delay of the SlowStart fault. It is real time at any machine speed, so that a test controls
// when the delay ends.
const slowStartDelay = 200 * time.Second

// Start handles a start command for job that was received over the network. The command is recorded even if it is
// rejected, and the faults NeverStarts and SlowStart apply to it.
func (m *Machine) Start(job *Job) (err error) {
	m.updateState(func() {
		switch isBusy := m.recordStart(job, false); {
		case isBusy:
			err = ErrBusy
		case m.hasFault(NeverStarts):
		case m.hasFault(SlowStart):
			m.delayedJob, m.delayedAt = job, time.Now()
		default:
			m.beginPrint(job)
		}
	})
	return err
}

// StartAtMachine simulates an operator who starts job from the printer's screen.
func (m *Machine) StartAtMachine(job *Job) (err error) {
	m.updateState(func() {
		if m.recordStart(job, true) {
			err = ErrBusy
			return
		}
		m.beginPrint(job)
	})
	return err
}

// BeginMidPrint sets the machine to the beginning of layer of job, with its heaters at their targets.
func (m *Machine) BeginMidPrint(job *Job, layer int) {
	m.updateState(func() {
		m.beginPrint(job)
		m.nozzle.celsius, m.bed.celsius = job.NozzleC, job.BedC
		m.state.Phase = Printing
		m.advancePrint(float64(layer-1)*job.computeLayerSeconds() + 1e-6)
	})
}

func (m *Machine) recordStart(job *Job, isLocal bool) (isBusy bool) {
	isBusy = m.state.IsActive() || m.delayedJob != nil
	start := StartRecord{
		FileName:         job.Name,
		ReceivedAt:       time.Now(),
		WasPlateOccupied: m.state.WasPlateOccupied,
		WasBusy:          isBusy,
		IsLocal:          isLocal,
	}
	for _, slot := range m.resolveSlots(job) {
		filament := Filament{Slot: slot}
		if i := slices.IndexFunc(m.state.Filaments, func(f Filament) bool { return f.Slot == slot }); i >= 0 {
			filament = m.state.Filaments[i]
		}
		start.Filaments = append(start.Filaments, filament)
	}
	m.starts = append(m.starts, start)
	return isBusy
}

// resolveSlots returns job.Slots or, if that is empty, the first loaded slot.
func (m *Machine) resolveSlots(job *Job) []int {
	if len(job.Slots) == 0 && len(m.state.Filaments) > 0 {
		return []int{m.state.Filaments[0].Slot}
	}
	return job.Slots
}

func (m *Machine) beginPrint(job *Job) {
	s := &m.state
	s.Job = job
	s.Phase = Heating
	s.Outcome = ""
	s.Cause = ""
	s.LayerNumber = 0
	s.FilePosition = 0
	s.ElapsedS = 0
	s.SkippedObjects = nil
	s.IsHomed = true
	s.WasPlateOccupied = true
	s.ReheatsOnResume = false
	s.IsReheating = false
	s.PrintCount++
	if slots := m.resolveSlots(job); len(slots) > 0 {
		s.ActiveSlot = slots[0]
	}
	m.nozzle.targetC, m.bed.targetC = job.NozzleC, job.BedC
}

// Cancel ends the print as cancelled.
func (m *Machine) Cancel() { m.stopPrint(Cancelled) }

// Fail ends the print as failed.
func (m *Machine) Fail() { m.stopPrint(Failed) }

// Finish ends the print as if its last layer had just been printed.
func (m *Machine) Finish() {
	m.updateState(func() {
		if m.state.IsActive() {
			m.advancePrint(m.state.Job.DurationS)
		}
	})
}

func (m *Machine) stopPrint(outcome Outcome) {
	m.updateState(func() {
		m.delayedJob = nil
		if m.state.IsActive() {
			m.endPrint(outcome, "")
		}
	})
}

func (m *Machine) endPrint(outcome Outcome, cause Fault) {
	m.state.Phase = Idle
	m.state.Outcome = outcome
	m.state.Cause = cause
	m.state.ActiveSlot = -1
	m.state.ReheatsOnResume = false
	m.state.IsReheating = false
	m.nozzle.targetC, m.bed.targetC = 0, 0
}

// advance simulates the time from advancedAt to now.
func (m *Machine) advance() {
	now := time.Now()
	remainingSeconds := now.Sub(m.advancedAt).Seconds() * m.speed
	m.advancedAt = now
	if m.delayedJob != nil && (!m.hasFault(SlowStart) || now.Sub(m.delayedAt) >= slowStartDelay) {
		m.beginPrint(m.delayedJob)
		m.delayedJob, remainingSeconds = nil, 0
	}
	for remainingSeconds > 0 {
		stepSeconds := remainingSeconds
		if (m.state.Phase == Heating && !m.hasFault(HeatWait)) || m.state.IsReheating {
			stepSeconds = min(remainingSeconds, 1) // printing can begin within the interval
		}
		remainingSeconds -= stepSeconds
		m.simulateStep(stepSeconds)
	}
}

func (m *Machine) simulateStep(seconds float64) {
	m.clockS += seconds
	powerFactor := 1.0
	if m.hasFault(SlowHeatUp) {
		powerFactor = 0.02
	}
	if m.hasFault(StuckHeater) && !m.state.IsOff {
		m.nozzle.advanceAtFullPower(seconds)
	} else {
		m.nozzle.advance(seconds, powerFactor)
	}
	m.bed.advance(seconds, 1)
	switch m.state.Phase {
	case Heating:
		if m.nozzle.isAtTarget() && m.bed.isAtTarget() && !m.hasFault(HeatWait) {
			m.state.Phase = Printing
			m.advancePrint(0)
		}
	case Printing:
		if !m.hasFault(Stall) {
			m.advancePrint(seconds * float64(m.state.SpeedPercent) / 100)
		}
	case Paused:
		if m.state.IsReheating && m.nozzle.isAtTarget() {
			m.resumeWithoutMacro()
		}
	case Idle:
	}
}

// advancePrint adds seconds to the job's progress. All layers have the same duration.
func (m *Machine) advancePrint(seconds float64) {
	s, job := &m.state, m.state.Job
	s.ElapsedS = min(s.ElapsedS+seconds, job.DurationS)
	completedLayers, layerFraction := math.Modf(s.ElapsedS / job.computeLayerSeconds())
	if s.ElapsedS >= job.DurationS || int(completedLayers) >= len(job.LayerOffsets) {
		s.LayerNumber, s.FilePosition = len(job.LayerOffsets), job.SizeBytes
		m.endPrint(Finished, "")
		return
	}
	s.LayerNumber = int(completedLayers) + 1
	startOffset := job.LayerOffsets[s.LayerNumber-1]
	endOffset := job.SizeBytes
	if s.LayerNumber < len(job.LayerOffsets) {
		endOffset = job.LayerOffsets[s.LayerNumber]
	}
	s.FilePosition = startOffset + int64(layerFraction*float64(endOffset-startOffset))
}
