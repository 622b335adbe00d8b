package detector

import "math"

// Klipper's verify_heater shuts a printer down once 120 °C·s have accumulated more than 5 °C below the target, or
// when a heat-up gains less than 2 °C in 20 s (60 s for a bed). A shutdown loses the print, so these thresholds
// trigger before Klipper's, and do not trigger for deviations that it tolerates.
const (
	// FirmwareBandC is the deviation below the target that the firmware tolerates.
	FirmwareBandC = 5.0

	maxGapS            = 15.0  // maximum gap between readings; the heater's behavior in a longer gap is unknown
	maxResumeGapS      = 300.0 // maximum gap between readings after which HasReachedTarget remains valid
	targetToleranceC   = 2.0   // maximum distance from the target that counts as reaching it
	settlingTimeS      = 30.0  // time after reaching the target during which overshoot is not evaluated
	clearDelayS        = 120.0
	idleSensorTimeoutS = 30.0   // duration of implausible readings, with the heater off, that raises a finding
	coolingTimeoutS    = 600.0  // a heater without a sufficient decrease within coolingTimeoutS has stopped cooling
	baselineWarmupS    = 300.0  // steady running time required to establish a HeaterBaseline
	baselineWindowS    = 3600.0 // averaging window of the HeaterBaseline

	sagAllowanceC      = 2.5
	sagWatchCS         = 45.0
	sustainedSagCS     = 240.0
	deficitStopCS      = 30.0 // accumulated deficit, in °C·s, that raises Stop: a quarter of Klipper's limit
	overheatAllowanceC = 10.0
	overheatStopCS     = 60.0
	runawayRiseC       = 15.0
	jitterWatchC       = 2.0
	minOscillationC    = 2.0
	minPlausibleC      = -15.0
	maxPlausibleC      = 600.0
)

// HeaterReading is one reading of a heater. A TargetC of zero means off or absent.
type HeaterReading struct {
	C, TargetC float64
}

// heaterProfile holds the parameters that differ between a nozzle and a bed.
type heaterProfile struct {
	minGainC, gainWindowS float64 // a heat-up must gain minGainC within gainWindowS
	// maxStdDevC caps the baseline's standard deviation. Many beds use on/off control; nozzles do not.
	maxStdDevC float64
	// maxAboveAmbientC is how far above ambient the unpowered heater can remain. A nozzle may be parked over a hot bed.
	maxAboveAmbientC float64
	// coolingBudgetCS is the maximum °C·s above ambient for cooling by minGainC: several times what the slowest real
	// heater needs.
	coolingBudgetCS float64
	// underheatTimeoutS is how long a print may continue while the heater is far below its target and does not gain
	// minGainC.
	underheatTimeoutS float64
	// minStuckOnC is the minimum equilibrium temperature of a heater that is stuck on. A lower constant reading is
	// treated as stale.
	minStuckOnC float64

	sagCode, overheatCode, erraticCode, slowHeatCode, sensorCode Code
}

func newNozzleProfile() *heaterProfile {
	return &heaterProfile{
		2,
		15,
		1,
		50,
		6000,
		30,
		250,
		NozzleSag,
		NozzleOverheat,
		NozzleErratic,
		NozzleSlowHeat,
		NozzleSensor,
	}
}

func newBedProfile() *heaterProfile {
	return &heaterProfile{2, 50, 3, 20, 15000, 300, 115, BedSag, BedOverheat, BedErratic, BedSlowHeat, BedSensor}
}

// HeaterBaseline is the temperature variance of a healthy heater. It persists across prints.
type HeaterBaseline struct {
	Variance  float64 `json:"variance"` // in °C²
	ObservedS float64 `json:"seen_s"`
}

// ComputeStdDevC returns the standard deviation of the heater's normal oscillation.
func (h HeaterBaseline) ComputeStdDevC() float64 { return math.Sqrt(h.Variance) }

// IsEstablished reports whether ObservedS is long enough for Variance to be reliable.
func (h HeaterBaseline) IsEstablished() bool { return h.ObservedS >= baselineWarmupS }

// approachState tracks a heater that is approaching a new target.
type approachState struct {
	ElapsedS   float64 `json:"since_s"`
	ReferenceC float64 `json:"from_c"` // the reading when the heater last moved minGainC toward its target
	SinceGainS float64 `json:"gain_s"` // the seconds elapsed since the last change of minGainC
	DeficitCS  float64 `json:"debt_cs"`
	PeakC      float64 `json:"peak_c"`
	MinC       float64 `json:"low_c"`
}

// holdState tracks a heater that has reached its target. An error is the reading minus the target.
type holdState struct {
	DurationS     float64 `json:"for_s"`
	FastMeanC     float64 `json:"fast_c"` // mean error over about 10 s
	SlowMeanC     float64 `json:"slow_c"` // mean error over about a minute
	StepC         float64 `json:"step_c"` // the difference between the last two readings
	JitterC       float64 `json:"jitter_c"`
	UpperVariance float64 `json:"over"`  // recent variance above SlowMeanC
	LowerVariance float64 `json:"under"` // recent variance below SlowMeanC
	SagCS         float64 `json:"sag_cs"`
	DeficitCS     float64 `json:"debt_cs"`
	OverheatCS    float64 `json:"hot_cs"`
}

// Heater evaluates one heater. One fault often has several symptoms, so it latches a single finding, which only a more
// severe one replaces. The finding clears after clearDelayS of healthy readings or when the heater is switched off; an
// overheat clears only once the heater has also cooled.
type Heater struct {
	Finding  Finding        `json:"finding"`
	Baseline HeaterBaseline `json:"habit"`

	TimestampS       float64        `json:"at_s"`
	C                float64        `json:"c"`
	TargetC          float64        `json:"target_c"`
	HasReachedTarget bool           `json:"arrived"`
	Approach         approachState  `json:"approach"`
	Hold             holdState      `json:"hold"`
	Excursion        excursionState `json:"stray"`
	ImplausibleS     float64        `json:"absurd_s"`
	HealthyS         float64        `json:"healthy_s"`
	// HasSensor is set by the first plausible reading above 0 °C.
	HasSensor bool `json:"has_sensor,omitempty"`
}

// Reset clears all state except Baseline and HasSensor, so that evaluation restarts at the next reading.
func (h *Heater) Reset() { *h = Heater{Baseline: h.Baseline, HasSensor: h.HasSensor} }

// IsHolding reports whether the heater has been at its target for at least settlingTimeS.
func (h *Heater) IsHolding() bool { return h.HasReachedTarget && h.Hold.DurationS >= settlingTimeS }

// isApproachingTarget reports whether a print may be waiting for the heater. It is false once cooling has stopped for
// coolingTimeoutS: the ambient temperature then keeps the heater above its target.
func (h *Heater) isApproachingTarget() bool {
	return !h.HasReachedTarget && (h.C < h.TargetC || h.Approach.SinceGainS < coolingTimeoutS)
}

func (h *Heater) observeReading(
	profile *heaterProfile,
	timestampS float64,
	reading HeaterReading,
	environment heaterEnvironment,
) {
	if math.IsNaN(reading.C+reading.TargetC) || math.IsInf(reading.C+reading.TargetC, 0) {
		return
	}
	dt, stepC := timestampS-h.TimestampS, reading.C-h.C
	isNewApproach := reading.TargetC != h.TargetC || dt < 0 || dt > maxGapS
	isResumed := reading.TargetC == h.TargetC && dt > 0 && dt < maxResumeGapS
	h.TimestampS = timestampS
	h.C = reading.C
	h.TargetC = reading.TargetC
	isPlausible := reading.C >= minPlausibleC && reading.C <= maxPlausibleC
	var excursionFinding Finding
	if isPlausible {
		excursionFinding = h.evaluateExcursion(profile, environment, dt, stepC)
		h.HasSensor = h.HasSensor || reading.C > 0
	}
	if isNewApproach {
		h.beginApproach(reading.C, h.HasReachedTarget && isResumed)
		dt, stepC = 0, 0
	}
	if reading.TargetC <= 0 {
		h.evaluateSwitchedOff(profile, environment, excursionFinding, dt)
		return
	}
	if !isPlausible {
		h.ImplausibleS += dt
		if h.ImplausibleS >= 2 {
			h.latchFinding(Finding{Stop, profile.sensorCode}, dt)
		}
		return
	}
	h.ImplausibleS = 0

	errorC := reading.C - reading.TargetC
	hasCrossedTarget := errorC*(errorC-stepC) < 0
	if !h.HasReachedTarget && (math.Abs(errorC) <= targetToleranceC || hasCrossedTarget) {
		h.HasReachedTarget = true
	}
	// A weak heater can plateau slightly below its target. The reading cannot get closer, so the rules of holdState
	// apply from that temperature.
	if !h.HasReachedTarget && math.Abs(errorC) <= FirmwareBandC && h.Approach.SinceGainS > 2*profile.gainWindowS {
		h.HasReachedTarget = true
	}
	var currentFinding Finding
	if h.HasReachedTarget {
		currentFinding = h.evaluateHold(profile, dt, stepC, environment.phase == Paused)
	} else {
		currentFinding = h.evaluateApproach(profile, dt)
	}
	// A heater within FirmwareBandC of the chamber temperature is heated by the chamber.
	if excursionFinding.isMoreSevere(currentFinding) ||
		(currentFinding.Code == profile.overheatCode && h.C <= environment.chamberC+FirmwareBandC) {
		currentFinding = excursionFinding
	}
	h.latchFinding(currentFinding, dt)
}

// evaluateSwitchedOff sets the finding of a heater with no target, using the codes of profile. It checks for a failed
// sensor only if environment has live sensors. excursionFinding is the result of evaluateExcursion, and dt is the time
// step in seconds.
func (h *Heater) evaluateSwitchedOff(
	profile *heaterProfile,
	environment heaterEnvironment,
	excursionFinding Finding,
	dt float64,
) {
	// A sensor that has only ever read far below zero is not installed.
	isSensorFailed := environment.hasLiveSensors && (h.C > maxPlausibleC || (h.C < minPlausibleC && h.HasSensor))
	if !isSensorFailed {
		h.ImplausibleS = 0
		if h.Finding.Code != profile.overheatCode || !h.isTooHot(profile, environment) {
			h.Finding = excursionFinding
		}
		return
	}
	h.ImplausibleS += dt
	switch {
	case h.Finding.IsHazard():
	case h.ImplausibleS >= idleSensorTimeoutS:
		h.Finding = Finding{Stop, profile.sensorCode}
	default:
		h.Finding = Finding{}
	}
}

func (h *Heater) beginApproach(startC float64, hasReachedTarget bool) {
	h.HasReachedTarget = hasReachedTarget
	h.Hold = holdState{}
	h.Approach = approachState{ReferenceC: startC, PeakC: startC, MinC: startC}
}

func (h *Heater) latchFinding(currentFinding Finding, dt float64) {
	if currentFinding.isMoreSevere(h.Finding) {
		h.Finding = currentFinding
	}
	if currentFinding.Level > OK || math.Abs(h.C-h.TargetC) > FirmwareBandC {
		h.HealthyS = 0
	} else {
		h.HealthyS += dt
		if h.HealthyS >= clearDelayS {
			h.Finding = Finding{}
		}
	}
}

func (h *Heater) evaluateApproach(profile *heaterProfile, dt float64) Finding {
	approach := &h.Approach
	approach.ElapsedS += dt
	approach.SinceGainS += dt
	if h.C > h.TargetC {
		if h.C <= approach.ReferenceC-profile.minGainC {
			approach.ReferenceC, approach.SinceGainS = h.C, 0
		}
		// Residual heat in the block continues to raise the reading after the power is cut.
		if approach.ElapsedS < settlingTimeS || h.C < approach.MinC {
			approach.MinC = h.C
		}
		if h.C-approach.MinC >= runawayRiseC && h.C-h.TargetC > overheatAllowanceC {
			return Finding{Stop, profile.overheatCode}
		}
		return Finding{}
	}
	deficitC := h.TargetC - h.C - FirmwareBandC
	approach.DeficitCS += max(0, deficitC) * dt
	approach.PeakC = max(approach.PeakC, h.C)
	// A heater that was cooling when it was switched on initially continues to cool.
	if approach.ElapsedS < profile.gainWindowS/2 && h.C < approach.ReferenceC {
		approach.ReferenceC = h.C
	}
	if h.C >= approach.ReferenceC+profile.minGainC {
		approach.ReferenceC = h.C
		approach.SinceGainS = 0
		approach.DeficitCS = 0
	}
	isStuck := approach.SinceGainS >= profile.gainWindowS && approach.DeficitCS >= 2*deficitStopCS
	isFalling := approach.PeakC-h.C >= FirmwareBandC && approach.SinceGainS >= profile.gainWindowS*2/3 &&
		h.C < approach.ReferenceC
	if deficitC > 0 && (isStuck || isFalling) {
		return Finding{Watch, profile.slowHeatCode}
	}
	return Finding{}
}

func (h *Heater) evaluateHold(profile *heaterProfile, dt, stepC float64, isPaused bool) Finding {
	hold, errorC := &h.Hold, h.C-h.TargetC
	// Thermal mass smooths a real temperature, even under on/off control. Only a faulty sensor or wire changes the
	// slope of the reading abruptly.
	stepChangeC := min(math.Abs(stepC-hold.StepC)/max(1, dt/2), 4*jitterWatchC)
	hold.StepC = stepC
	hold.DurationS += dt
	if hold.DurationS < settlingTimeS {
		hold.FastMeanC, hold.SlowMeanC = errorC, errorC
		return Finding{}
	}
	hold.JitterC = updateMovingAverage(hold.JitterC, stepChangeC, min(dt, 2), 30)
	hold.FastMeanC = updateMovingAverage(hold.FastMeanC, errorC, dt, 10)
	hold.SlowMeanC = updateMovingAverage(hold.SlowMeanC, errorC, dt, 60)
	baselineStdDevC := min(h.Baseline.ComputeStdDevC(), profile.maxStdDevC)
	// The variance is capped and required on both sides, so that a single dip or overshoot is not classified as
	// oscillation.
	varianceLimit := math.Pow(max(minOscillationC, 2*baselineStdDevC), 2)
	residualC := errorC - hold.SlowMeanC
	hold.UpperVariance = updateMovingAverage(
		hold.UpperVariance,
		min(max(0, residualC)*residualC, 2*varianceLimit),
		dt,
		90,
	)
	hold.LowerVariance = updateMovingAverage(
		hold.LowerVariance,
		min(min(0, residualC)*residualC, 2*varianceLimit),
		dt,
		90,
	)
	isOscillating := hold.UpperVariance+hold.LowerVariance >= varianceLimit &&
		min(hold.UpperVariance, hold.LowerVariance) >= varianceLimit/4 &&
		(h.Baseline.IsEstablished() || profile.maxStdDevC < minOscillationC)

	allowanceC := min(max(sagAllowanceC, 1.5*baselineStdDevC+0.5), FirmwareBandC-0.5)
	hold.SagCS = min(max(0, hold.SagCS+min(-errorC-allowanceC, 15)*dt), 2*sustainedSagCS)
	hold.OverheatCS = min(max(0, hold.OverheatCS+min(errorC-overheatAllowanceC, 15)*dt), 2*overheatStopCS)
	hold.DeficitCS += min(-errorC-FirmwareBandC, 15) * dt
	if errorC >= -FirmwareBandC {
		hold.DeficitCS = 0
	}
	if isPaused { // the operator may open doors and extrude filament manually
		hold.SagCS = 0
		hold.DeficitCS = 0
		hold.UpperVariance = 0
		hold.LowerVariance = 0
	}

	isRecovering := errorC > hold.FastMeanC+0.3
	isDeclining := hold.FastMeanC < hold.SlowMeanC-0.3
	switch {
	case hold.OverheatCS >= overheatStopCS && errorC > overheatAllowanceC && errorC > hold.FastMeanC-0.3:
		return Finding{Stop, profile.overheatCode}
	case hold.DeficitCS >= deficitStopCS && hold.SagCS >= 2*deficitStopCS && !isRecovering,
		hold.SagCS >= sustainedSagCS && hold.FastMeanC <= -FirmwareBandC-0.3 && isDeclining:
		return Finding{Stop, profile.sagCode}
	case hold.JitterC >= jitterWatchC, isOscillating:
		return Finding{Watch, profile.erraticCode}
	case hold.SagCS >= sagWatchCS && errorC < -allowanceC && !isRecovering:
		return Finding{Watch, profile.sagCode}
	}
	if h.Finding.Level == OK && !isPaused && dt > 0 {
		// SlowMeanC absorbs a slow oscillation, but the oscillation still appears as positive error, which a
		// temperature sag never causes.
		varianceSample := max(residualC*residualC, 2*max(0, errorC)*errorC)
		h.Baseline.ObservedS = min(h.Baseline.ObservedS+dt, baselineWindowS)
		h.Baseline.Variance += (varianceSample - h.Baseline.Variance) * dt / h.Baseline.ObservedS
	}
	return Finding{}
}
