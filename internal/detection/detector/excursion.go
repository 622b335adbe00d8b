package detector

import "math"

const (
	excursionThresholdC = 10.0 // at this distance from the target, any controller is saturated fully off or fully on
	maxExcursionStepC   = 10.0 // a larger step is another tool's reading, or follows a gap in the readings

	// A chamber sensor is rarely located in the warmest air, so a lower reading is clamped to minAmbientC.
	minAmbientC     = 40.0
	defaultAmbientC = 60.0
	maxAmbientC     = 120.0 // a higher reading indicates a faulty chamber sensor
)

// heaterEnvironment is the printer state in which a heater is evaluated.
type heaterEnvironment struct {
	phase Phase
	// hasProgressed is true if the print's progress has changed since the previous reading.
	hasProgressed  bool
	chamberC       float64 // 0 if unknown
	hasLiveSensors bool
}

// estimateAmbientC returns the temperature that an unpowered heater is expected to cool toward.
func (e heaterEnvironment) estimateAmbientC() float64 {
	if e.chamberC == 0 {
		return defaultAmbientC
	}
	return max(e.chamberC, minAmbientC)
}

// excursionState tracks a heater that is more than excursionThresholdC from its target and must therefore be moving
// toward it. It needs no history, and persists through short gaps and through target changes that keep Direction, since
// these do not change the expected behavior.
type excursionState struct {
	Direction  float64 `json:"side"` // 1 above the target, -1 below it, 0 without an excursion
	ElapsedS   float64 `json:"since_s"`
	ReferenceC float64 `json:"from_c"` // the reading when the heater last moved sufficiently toward its target
	// BudgetUsed is the used fraction of the time allowed for the next sufficient temperature change toward the target.
	BudgetUsed float64 `json:"spent"`
}

// isTooHot reports whether the heater's reading is both more than excursionThresholdC above its target and more than
// profile.maxAboveAmbientC above the ambient temperature of environment.
func (h *Heater) isTooHot(profile *heaterProfile, environment heaterEnvironment) bool {
	return h.C > h.TargetC+excursionThresholdC && h.C > environment.estimateAmbientC()+profile.maxAboveAmbientC
}

// IsUncontrolled reports whether the heater is switched off, is too hot, and has not cooled within its cooling budget.
func (h *Heater) IsUncontrolled() bool {
	return h.TargetC <= 0 && h.Excursion.Direction > 0 && h.Excursion.BudgetUsed >= 1
}

func (h *Heater) evaluateExcursion(profile *heaterProfile, environment heaterEnvironment, dt, stepC float64) Finding {
	excursion, direction := &h.Excursion, 0.0
	switch {
	case h.isTooHot(profile, environment):
		direction = 1
	case h.TargetC > 0 && h.C < h.TargetC-excursionThresholdC:
		direction = -1
	default:
		excursion.Direction = 0
		return Finding{}
	}
	if direction != excursion.Direction || dt < 0 || dt >= maxResumeGapS || math.Abs(stepC) > maxExcursionStepC {
		*excursion, dt = excursionState{Direction: direction, ReferenceC: h.C}, 0
	}
	dt = min(dt, maxGapS)
	excursion.ElapsedS += dt
	// Thermal inertia continues the previous trend briefly after the power changes.
	isInThermalLag := excursion.ElapsedS < 2*profile.gainWindowS
	if progressC := direction * (excursion.ReferenceC - h.C); progressC >= profile.minGainC ||
		(isInThermalLag && progressC < 0) {
		excursion.ReferenceC, excursion.BudgetUsed = h.C, 0
	}
	switch {
	case isInThermalLag:
	case direction > 0:
		// A printer host that is disconnected from its microcontroller reports the heaters as off, with their last
		// readings.
		if h.TargetC > 0 || stepC != 0 || (environment.hasLiveSensors && h.C >= profile.minStuckOnC) {
			excursion.BudgetUsed += (h.C - environment.estimateAmbientC()) * dt / profile.coolingBudgetCS
		}
		if excursion.BudgetUsed >= 1 {
			return Finding{Stop, profile.overheatCode}
		}
	case environment.phase == Printing:
		// A print that is waiting for the heater is not damaged by the temperature deviation.
		excursion.BudgetUsed += dt / profile.underheatTimeoutS
		if excursion.BudgetUsed >= 1 && environment.hasProgressed {
			return Finding{Stop, profile.sagCode}
		}
	}
	return Finding{}
}
