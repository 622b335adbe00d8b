// Package recovery implements five calculations for a failing print.
//
// Each input type has one method that computes its result. Inputs must be within the ranges that their tags declare;
// the methods validate the constraints between several inputs. Verdicts use unrounded values, an exact tie passes, and
// no result is NaN, infinite or negative zero.
package recovery

import (
	"fmt"
	"math"
)

const relativeEpsilon = 1e-9

// isAtLeast reports whether a >= b, within relativeEpsilon for floating-point error.
func isAtLeast(a, b float64) bool { return a >= b-relativeEpsilon*math.Abs(b) }

// ceilWithTolerance returns x rounded up, within relativeEpsilon: 2.1/0.3 evaluates to slightly more than 7.
func ceilWithTolerance(x float64) float64 { return math.Ceil(x - relativeEpsilon*max(1, math.Abs(x))) }

func roundToDecimals(x float64, decimals int) float64 {
	scale := math.Pow10(decimals)
	if rounded := math.Round(x*scale) / scale; rounded != 0 {
		return rounded
	}
	return 0
}

// Container is the input for checking that a cylindrical container still has the required capacity.
type Container struct {
	OuterRadiusMM   float64 `json:"outer_radius_mm" min:"1" max:"500" doc:"Outer radius, not diameter, in mm."`
	WallThicknessMM float64 `json:"wall_thickness_mm" min:"0.4" max:"50" doc:"In mm; less than the radius."`
	HeightMM        float64 `json:"height_mm" min:"1" max:"1000" doc:"Overall height, in mm."`
	BaseThicknessMM float64 `json:"base_thickness_mm" min:"0.2" max:"100" doc:"In mm; less than the height."`
	MinCapacityML   float64 `json:"min_capacity_mL" min:"0" max:"1e6" doc:"The volume required, in mL."`
}

// Capacity is the result of Container.ComputeCapacity.
type Capacity struct {
	EstimatedML      float64 `json:"estimated_capacity_mL"`
	MarginML         float64 `json:"margin_mL"`
	MeetsRequirement bool    `json:"meets_requirement"`
}

// ComputeCapacity returns the capacity of c, modeled as an ideal cylinder that is filled to the rim.
func (c Container) ComputeCapacity() (Capacity, error) {
	if c.WallThicknessMM >= c.OuterRadiusMM {
		return Capacity{}, fmt.Errorf(
			"wall_thickness_mm (%g) must be less than outer_radius_mm (%g)",
			c.WallThicknessMM,
			c.OuterRadiusMM,
		)
	}
	if c.BaseThicknessMM >= c.HeightMM {
		return Capacity{}, fmt.Errorf(
			"base_thickness_mm (%g) must be less than height_mm (%g)",
			c.BaseThicknessMM,
			c.HeightMM,
		)
	}
	innerRadiusMM := c.OuterRadiusMM - c.WallThicknessMM
	volumeML := math.Pi * innerRadiusMM * innerRadiusMM * (c.HeightMM - c.BaseThicknessMM) / 1000
	return Capacity{
		roundToDecimals(volumeML, 3),
		roundToDecimals(volumeML-c.MinCapacityML, 3),
		isAtLeast(volumeML, c.MinCapacityML),
	}, nil
}

// Correction is the input for checking that enough layers remain to complete a lateral correction.
type Correction struct {
	CorrectionMM        float64 `json:"correction_mm" min:"0" max:"50" doc:"The contour error to correct, in mm."`
	MaxPerLayerMM       float64 `json:"max_correction_per_layer_mm" min:"0.01" max:"2" doc:"The maximum correction per layer, in mm."`
	RemainingLayerCount int     `json:"remaining_layers" min:"0" max:"100000" doc:"Remaining layers."`
	LayerHeightMM       float64 `json:"layer_height_mm" min:"0.04" max:"1" doc:"In mm."`
}

// Feasibility is the result of Correction.ComputeFeasibility.
type Feasibility struct {
	RequiredLayerCount int     `json:"required_layers"`
	TransitionHeightMM float64 `json:"transition_height_mm"`
	SpareLayerCount    int     `json:"spare_layers"`
	IsFeasible         bool    `json:"feasible"`
}

// ComputeFeasibility returns the feasibility of c, including the number of layers that it requires.
func (c Correction) ComputeFeasibility() Feasibility {
	requiredLayerCount := int(ceilWithTolerance(c.CorrectionMM / c.MaxPerLayerMM))
	return Feasibility{
		requiredLayerCount,
		roundToDecimals(float64(requiredLayerCount)*c.LayerHeightMM, 3),
		c.RemainingLayerCount - requiredLayerCount,
		requiredLayerCount <= c.RemainingLayerCount,
	}
}

// Attempt is the input for comparing the cost of a recovery attempt with that of a restart.
type Attempt struct {
	RestartTimeH       float64 `json:"restart_time_h" min:"0.01" max:"1000" doc:"Time to reprint from the start, in hours."`
	RecoveryTimeH      float64 `json:"recovery_time_h" min:"0" max:"1000" doc:"Time to finish by recovery, in hours."`
	InterventionTimeH  float64 `json:"intervention_time_h" min:"0" max:"100" doc:"Recovery setup time, in hours."`
	RestartFilamentG   float64 `json:"restart_filament_g" min:"0.1" max:"1e5" doc:"To reprint, in g."`
	RecoveryFilamentG  float64 `json:"recovery_filament_g" min:"0" max:"1e5" doc:"To finish by recovery, in g."`
	SuccessProbability float64 `json:"success_probability" min:"0" max:"1" doc:"A fraction, not a percentage."`
}

// Savings is the result of Attempt.ComputeSavings.
type Savings struct {
	ExpectedTimeH        float64 `json:"expected_recovery_time_h"`
	TimeSavingsH         float64 `json:"expected_time_savings_h"`
	ExpectedFilamentG    float64 `json:"expected_recovery_filament_g"`
	FilamentSavingsG     float64 `json:"expected_filament_savings_g"`
	BreakevenProbability float64 `json:"breakeven_probability_time" doc:"Above 1, recovery cannot save time."`
}

// ComputeSavings returns the savings of a, based on the expected cost of one attempt, followed by a restart if it
// fails.
func (a Attempt) ComputeSavings() Savings {
	failureProbability := 1 - a.SuccessProbability
	attemptHours := a.InterventionTimeH + a.RecoveryTimeH
	expectedHours := attemptHours + failureProbability*a.RestartTimeH
	expectedGrams := a.RecoveryFilamentG + failureProbability*a.RestartFilamentG
	return Savings{
		roundToDecimals(expectedHours, 3),
		roundToDecimals(a.RestartTimeH-expectedHours, 3),
		roundToDecimals(expectedGrams, 3),
		roundToDecimals(a.RestartFilamentG-expectedGrams, 3),
		roundToDecimals(attemptHours/a.RestartTimeH, 3),
	}
}
