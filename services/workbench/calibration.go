package workbench

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/internal/geometry/calibration"
	"github.com/printherd/printherd/internal/geometry/mesh"
)

const (
	testTemperature, testFlow = "temperature", "flow"
	bandStepC, maxBands       = 5, 12
)

type calibrationInput struct {
	Test string `json:"test" enum:"temperature,flow,tolerance"`
	setupInput
	FromC float64 `json:"from_c,omitempty" min:"150" max:"350" doc:"The tower's range; default the material's."`
	ToC   float64 `json:"to_c,omitempty" min:"150" max:"350"`
}

type band struct {
	FromMM  float64 `json:"from_mm"`
	NozzleC float64 `json:"nozzle_c"`
}

type calibrationPlanState struct {
	slicePlanState
	Bands []band `json:"bands"`
}

type calibrationPrint struct {
	Model string `json:"model"`
	slicerapi.SliceSummary
	Bands        []band `json:"bands,omitempty"`
	Instructions string `json:"how_to_read"`
}

func (s *service) declareCalibrationOperation() operation.Operation {
	return operation.NewGated(operation.Spec{
		Name:       "calibration_print",
		Class:      access.ClassSlice,
		Idempotent: true,
		Description: "Generate and slice a temperature tower, flow cube or tolerance gauge for job_submit, with " +
			"instructions.",
	}, s.planCalibration, s.runCalibration)
}

func (s *service) planCalibration(
	ctx context.Context,
	_ access.Caller,
	in calibrationInput,
) (plan operation.Plan, planState calibrationPlanState, err error) {
	settings := slicerapi.SliceSettings{SliceSetup: slicerapi.SliceSetup(in.setupInput)}
	resolved, err := slicerapi.ResolveSetup.Request(ctx, s.conn, settings)
	if err != nil {
		return plan, planState, err
	}
	settings.Overrides = map[string]any{"enable_support": false}
	switch {
	case in.Test == testTemperature:
		planState.Bands, err = s.buildTowerBands(in, resolved.Material)
		if err != nil {
			return plan, planState, err
		}
		// The lowest band is the hottest, so the slicer's check of nozzle_temperature covers the upper limit of every
		// band.
		settings.Overrides["nozzle_temperature"] = planState.Bands[0].NozzleC
		settings.Overrides["nozzle_temperature_initial_layer"] = planState.Bands[0].NozzleC
	case in.FromC != 0 || in.ToC != 0:
		return plan, planState, newInvalidInputError(
			"from_c and to_c are valid only for the temperature test, actual test %q",
			in.Test,
		)
	case in.Test == testFlow:
		lineWidthMM := computeLineWidthMM(resolved)
		settings.Overrides = map[string]any{
			"wall_loops":            1,
			"top_shell_layers":      0,
			"sparse_infill_density": 0,
			"outer_wall_line_width": lineWidthMM,
		}
	}
	plan, planState.slicePlanState, err = s.planSlice(ctx, "a "+in.Test+" test", settings)
	for i := 1; i < len(planState.Bands); i++ {
		planState.Steps = append(planState.Steps, slicerapi.NozzleStep{
			AboveMM: planState.Bands[i].FromMM,
			NozzleC: planState.Bands[i].NozzleC,
		})
	}
	return plan, planState, err
}

func computeLineWidthMM(resolved slicerapi.ResolvedSetup) float64 {
	return math.Round(resolved.NozzleMM*112.5) / 100
}

// buildTowerBands returns the bands between in.FromC and in.ToC, which default to a range for material. It orders them
// from hottest to coldest, so that a band that is too cold to extrude does not affect the other bands.
func (s *service) buildTowerBands(in calibrationInput, material string) (bands []band, err error) {
	filament, found := s.getKnowledge().FindFilament(material)
	if !found {
		return nil, newInvalidInputError(
			"filament: the temperature range of %q is unknown, so the tower's bands cannot be bounded",
			material,
		)
	}
	minC := filament.NozzleC[0]
	typicalC := filament.NozzleC[1]
	maxC := filament.NozzleC[2]
	fromC := cmp.Or(in.FromC, min(maxC, typicalC+20))
	toC := cmp.Or(in.ToC, max(minC, typicalC-15))
	if (in.FromC == 0) != (in.ToC == 0) {
		return nil, newInvalidInputError(
			"expected both from_c and to_c, or neither; actual %v and %v",
			in.FromC,
			in.ToC,
		)
	}
	hottestC, coldestC := max(fromC, toC), min(fromC, toC)
	if coldestC < minC || hottestC-coldestC < bandStepC || hottestC-coldestC >= bandStepC*maxBands {
		return nil, newInvalidInputError(
			"from_c and to_c must be %d to %d °C apart, and at least %g °C, below which %s may jam; actual %g and %g",
			bandStepC,
			bandStepC*(maxBands-1),
			minC,
			filament.Name, fromC, toC,
		)
	}
	for nozzleC := hottestC; nozzleC >= coldestC; nozzleC -= bandStepC {
		bands = append(bands, band{calibration.BaseHeightMM + calibration.BandHeightMM*float64(len(bands)), nozzleC})
	}
	return bands, nil
}

func (s *service) runCalibration(
	ctx context.Context,
	_ operation.Grant,
	in calibrationInput,
	planState calibrationPlanState,
) (out calibrationPrint, err error) {
	var model *mesh.Mesh
	out.Bands = planState.Bands
	switch in.Test {
	case testTemperature:
		model = calibration.NewTemperatureTower(len(planState.Bands))
		out.Instructions = "Count the bands from the bottom. Take the hottest with a flat bridge, a clean overhang " +
			"and few strings, and check that it does not snap easily. Keep it as nozzle_temperature with " +
			"profile_save."
	case testFlow:
		model = calibration.NewFlowCube()
		out.Instructions = fmt.Sprintf(
			"Measure the middle of each wall near the top, and take the mean. The new filament_flow_ratio is %g × "+
				"%g mm ÷ that mean. Keep it with profile_save.",
			planState.Resolved.FlowRatio,
			computeLineWidthMM(planState.Resolved),
		)
	default:
		model = calibration.NewToleranceGauge()
		out.Instructions = fmt.Sprintf(
			"From the cut corner on, the holes are %v mm wider than the %g mm peg. Try the peg's top end in each "+
				"from above: the first that takes it gives the clearance of a press fit, and the first that lets "+
				"it fall through that of a loose one.",
			calibration.ListClearancesMM(),
			calibration.PegDiameterMM,
		)
	}
	savedPiece, err := s.savePiece(ctx, in.Test+"-test", model)
	if err != nil {
		return out, err
	}
	out.Model = savedPiece.FileID
	if planState.Resolved.IsBambu && in.Test == testTemperature {
		out.Notes = []string{
			"Temperature steps cannot be added to a Bambu Lab file. Slice the model in Bambu Studio or OrcaSlicer " +
				"with a change at each band, or use its own tower.",
		}
		return out, nil
	}
	out.SliceSummary, err = s.requestSlice(ctx, planState.slicePlanState, out.Model, 10*time.Minute)
	return out, err
}
