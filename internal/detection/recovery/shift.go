package recovery

import "errors"

// Shift is the input for checking that a part still carries its load after a layer shift.
type Shift struct {
	WidthMM              float64 `json:"section_width_mm" min:"1" max:"500" doc:"The section along the shift, in mm."`
	DepthMM              float64 `json:"section_depth_mm" min:"1" max:"500" doc:"The section across the shift, in mm."`
	ShiftMM              float64 `json:"shift_mm" min:"0" max:"500" doc:"In mm."`
	AxialForceN          float64 `json:"axial_force_N" min:"0" max:"1e5" doc:"Tension across the layers, in N."`
	BendingMomentNmm     float64 `json:"bending_moment_Nmm" min:"0" max:"1e8" doc:"In N mm."`
	TensileStrengthMPa   float64 `json:"tensile_strength_MPa" min:"1" max:"200" doc:"From the datasheet, in MPa."`
	InterlayerFactor     float64 `json:"interlayer_strength_factor" min:"0.05" max:"1" doc:"The fraction of that strength between layers."`
	RequiredSafetyFactor float64 `json:"required_safety_factor" min:"1" max:"20" default:"2" doc:"A ratio, with no unit."`
}

// Strength is the result of Shift.ComputeStrength.
type Strength struct {
	BondedAreaMM2      float64  `json:"bonded_area_mm2"`
	AreaRetained       float64  `json:"area_retained_fraction"`
	PeakStressMPa      *float64 `json:"peak_stress_MPa" doc:"null if the part has separated."`
	AllowableStressMPa float64  `json:"allowable_stress_MPa"`
	SafetyFactor       float64  `json:"safety_factor"`
	IntactSafetyFactor float64  `json:"intact_safety_factor"`
	StrengthRetained   float64  `json:"strength_retained_fraction"`
	MeetsRequirement   bool     `json:"meets_requirement"`
	Note               *string  `json:"note"`
}

// A load below minLoad is treated as zero: dividing by it would overflow.
const minLoad = 1e-100

// ComputeStrength returns the strength of the section, modeled as a solid rectangular beam with a load eccentricity of
// ShiftMM/2.
func (s Shift) ComputeStrength() (Strength, error) {
	if s.AxialForceN < minLoad && s.BendingMomentNmm < minLoad {
		return Strength{}, errors.New(
			"axial_force_N and bending_moment_Nmm are both zero; expected the load that the part must carry",
		)
	}
	allowableStress := s.TensileStrengthMPa * s.InterlayerFactor
	intactStress := s.computeStress(0)
	result := Strength{
		AllowableStressMPa: roundToDecimals(allowableStress, 3),
		IntactSafetyFactor: roundToDecimals(allowableStress/intactStress, 3),
	}
	if s.ShiftMM >= s.WidthMM {
		result.Note = new("The shift is at least the section's width: the part has separated and carries no load.")
		return result, nil
	}
	bondedWidthMM := s.WidthMM - s.ShiftMM
	peakStress := s.computeStress(s.ShiftMM)
	result.BondedAreaMM2, result.AreaRetained = roundToDecimals(
		bondedWidthMM*s.DepthMM,
		3,
	), roundToDecimals(
		bondedWidthMM/s.WidthMM,
		4,
	)
	result.PeakStressMPa, result.StrengthRetained = new(
		roundToDecimals(peakStress, 3),
	), roundToDecimals(
		intactStress/peakStress,
		4,
	)
	result.SafetyFactor, result.MeetsRequirement = roundToDecimals(
		allowableStress/peakStress,
		3,
	), isAtLeast(
		allowableStress/peakStress,
		s.RequiredSafetyFactor,
	)
	return result, nil
}

func (s Shift) computeStress(shiftMM float64) float64 {
	bondedWidthMM := s.WidthMM - shiftMM
	moment := s.BendingMomentNmm + s.AxialForceN*shiftMM/2
	return s.AxialForceN/(bondedWidthMM*s.DepthMM) + 6*moment/(s.DepthMM*bondedWidthMM*bondedWidthMM)
}
