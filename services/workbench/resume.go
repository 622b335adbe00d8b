package workbench

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/geometry/meshedit"
)

type resumeInput struct {
	PrinterID   string  `json:"printer,omitempty" maxlen:"64" doc:"Uses its running or last print."`
	FileID      string  `json:"file_id,omitempty" maxlen:"64" doc:"The sliced file, instead of printer."`
	PlateNumber int     `json:"plate,omitempty" min:"1" max:"1000"`
	Model       string  `json:"model,omitempty" maxlen:"200" doc:"Its model, posed as printed; known if it was sliced here."`
	FailedLayer int     `json:"failed_layer,omitempty" min:"1" max:"100000" doc:"The first failed layer."`
	HeightMM    float64 `json:"measured_height_mm,omitempty" min:"0.01" max:"5000" doc:"Of the good part, instead of failed_layer."`
}

// recoveryInput is a call of a recovery tool, with the arguments that can be derived from the print.
type recoveryInput struct {
	Tool             string             `json:"tool"`
	Arguments        map[string]float64 `json:"arguments"`
	MissingArguments []string           `json:"ask_the_user_for"`
}

type resumePlan struct {
	FirstLayer          int             `json:"resume_layer" doc:"First missing or failed layer, from 1."`
	TotalLayerCount     int             `json:"total_layers"`
	GoodHeightMM        float64         `json:"good_height_mm"`
	RemainingLayerCount int             `json:"remaining_layers"`
	Remainder           *meshPiece      `json:"remainder,omitempty" doc:"The missing top, resting on its cut face."`
	SectionMM2          float64         `json:"section_area_mm2,omitempty"`
	Recovery            []recoveryInput `json:"recovery_tools"`
	Notes               []string        `json:"notes"`
}

func (s *service) declareResumeOperation() operation.Operation {
	return s.declareExclusiveOperation(operation.Spec{
		Name:       "resume_plan",
		Idempotent: true,
		Description: "After a failed or shifted layer: the missing top as a model to print and glue on, and " +
			"arguments for the tools that evaluate its usability and the recovery cost. Starts no print.",
	}, func(in resumeInput) string {
		return fmt.Sprintf("Work out what is left of the print %.20q?", cmp.Or(in.PrinterID, in.FileID))
	}, s.planResume)
}

// failedPrint is the print that a resume plan applies to.
type failedPrint struct {
	file   printer.File
	plate  printer.SlicedPlate
	layers []printer.Layer
	// startedLayerCount is the number of layers that were started. It is len(layers) unless a printer reports fewer.
	startedLayerCount int
}

func (s *service) findPrint(ctx context.Context, in resumeInput) (failed failedPrint, err error) {
	if in.PrinterID == "" && in.FileID == "" {
		return failed, newInvalidInputError(
			"printer and file_id are both empty; expected printer or file_id; for a model without a print, use " +
				"mesh_cut",
		)
	}
	ref := libraryapi.PlateRef{FileID: in.FileID, PlateNumber: in.PlateNumber}
	target := fleetapi.PrinterDetail{}
	if in.FileID == "" {
		target, err = fleetapi.PrinterStatusOp.Call(
			ctx,
			operation.BusClient{Conn: s.conn},
			printer.Ref{PrinterID: in.PrinterID},
		)
		if err != nil {
			return failed, err
		}
		ref = (libraryapi.PlateRef{FileID: target.Print.FileID, PlateNumber: target.Print.PlateNumber})
		if ref.FileID == "" {
			return failed, newInvalidInputError(
				"printer: %s has no running or last print that the queue started; find the file with history_list, "+
					"or add it with file_add, and specify file_id",
				in.PrinterID,
			)
		}
	}
	failed.file, err = libraryapi.DescribeFile.Request(ctx, s.conn, ref.FileID)
	if err != nil {
		return failed, fmt.Errorf("file_id: %w", err)
	}
	plates := failed.file.Plates
	i := slices.IndexFunc(
		plates,
		func(p printer.SlicedPlate) bool {
			return p.Number == ref.PlateNumber || (ref.PlateNumber == 0 && len(plates) == 1)
		},
	)
	if i < 0 {
		return failed, newInvalidInputError(
			"file_id: %q has %d sliced plates; expected a sliced file, with plate if it has several",
			failed.file.Name,
			len(plates),
		)
	}
	failed.plate = plates[i]
	failed.layers, err = libraryapi.GetLayers.Request(ctx, s.conn, libraryapi.PlateRef{
		FileID:      failed.file.ID,
		PlateNumber: failed.plate.Number,
	})
	failed.startedLayerCount = countStartedLayers(target, len(failed.layers))
	return failed, err
}

// countStartedLayers returns the layer that target reports only if its print was observed until now or until its end,
// and otherwise layerCount. An offline printer may have continued, and a restarted one reports no layer.
func countStartedLayers(target fleetapi.PrinterDetail, layerCount int) int {
	isRunning := target.Print.IsRunning()
	isEndObserved := !target.Print.EndedAt.IsZero() && target.Print.Outcome != printer.PrintFinished
	switch {
	case target.State == printer.StateOffline:
	case target.LayerNumber > 0 && (isRunning || isEndObserved):
		return min(target.LayerNumber, layerCount)
	case isRunning && (target.State == printer.StatePreparing || target.TotalLayerCount > 0):
		return 0
	}
	return layerCount
}

// countGoodLayers returns the number of layers below the fault, which in.HeightMM or else in.FailedLayer locates.
func (failed failedPrint) countGoodLayers(in resumeInput) (int, error) {
	// A caliper measurement of a rough top surface is slightly too high.
	const measurementToleranceMM = 0.5
	layers := failed.layers
	if len(layers) == 0 ||
		!slices.IsSortedFunc(layers, func(a, b printer.Layer) int { return cmp.Compare(a.ZMM, b.ZMM) }) {
		return 0, newInvalidInputError(
			"file_id: %q has no layer markers, or prints its objects sequentially; use mesh_cut at the measured height",
			failed.file.Name,
		)
	}
	goodLayerCount, reachedMM := in.FailedLayer-1, 0.0
	if failed.startedLayerCount > 0 {
		reachedMM = layers[failed.startedLayerCount-1].ZMM
	}
	if in.HeightMM > 0 {
		nearest := slices.MinFunc(layers, func(a, b printer.Layer) int {
			return cmp.Compare(math.Abs(a.ZMM-in.HeightMM), math.Abs(b.ZMM-in.HeightMM))
		})
		goodLayerCount = slices.Index(layers, nearest) + 1
		if in.HeightMM <= reachedMM+measurementToleranceMM {
			goodLayerCount = min(goodLayerCount, failed.startedLayerCount)
		}
	}
	switch {
	case goodLayerCount >= len(layers):
		return 0, newInvalidInputError(
			"failed_layer (%d) or measured_height_mm (%g) is out of range: the print has %d layers and a height of "+
				"%g mm",
			in.FailedLayer,
			in.HeightMM,
			len(layers),
			layers[len(layers)-1].ZMM,
		)
	case goodLayerCount > failed.startedLayerCount:
		return 0, newInvalidInputError(
			"failed_layer or measured_height_mm exceeds the printed height: %s reached layer %d, at %g mm; for an "+
				"earlier print, specify its file_id",
			in.PrinterID,
			failed.startedLayerCount,
			roundToThousandths(reachedMM),
		)
	case goodLayerCount == 0:
		return 0, newInvalidInputError(
			"failed_layer: 1 leaves no good layer to resume from; clear the plate and reprint the file",
		)
	}
	return goodLayerCount, nil
}

func (s *service) planResume(ctx context.Context, _ access.Caller, in resumeInput) (out resumePlan, err error) {
	if (in.FailedLayer == 0) == (in.HeightMM == 0) {
		return out, newInvalidInputError(
			"expected exactly one of failed_layer and measured_height_mm; actual %d and %g",
			in.FailedLayer,
			in.HeightMM,
		)
	}
	failed, err := s.findPrint(ctx, in)
	if err != nil {
		return out, err
	}
	goodLayerCount, err := failed.countGoodLayers(in)
	if err != nil {
		return out, err
	}
	plate, layers := failed.plate, failed.layers
	topMM := layers[len(layers)-1].ZMM
	out = resumePlan{
		FirstLayer:          goodLayerCount + 1,
		TotalLayerCount:     len(layers),
		GoodHeightMM:        roundToThousandths(layers[goodLayerCount-1].ZMM),
		RemainingLayerCount: len(layers) - goodLayerCount,
	}
	strengthInput := recoveryInput{
		"layer_shift_strength_check",
		map[string]float64{},
		[]string{"shift_mm", "axial_force_N", "bending_moment_Nmm", "interlayer_strength_factor"},
	}
	remainingVolumeFraction, err := s.cutRemainder(
		ctx,
		in.Model,
		failed.file.Origin,
		topMM,
		&out,
		strengthInput.Arguments,
	)
	if err != nil {
		return out, err
	}
	if len(plate.Filaments) > 0 {
		if filament, found := s.getKnowledge().
			FindFilament(plate.Filaments[0].Material); found &&
			filament.TensileMPa > 0 {
			strengthInput.Arguments["tensile_strength_MPa"] = filament.TensileMPa
			out.Notes = append(
				out.Notes,
				"tensile_strength_MPa is a cautious figure for "+filament.Name+"; the spool's datasheet outranks it.",
			)
		}
	}
	savingsInput := buildSavingsInput(plate, layers, goodLayerCount, remainingVolumeFraction)
	strengthInput.requireArguments("section_width_mm", "section_depth_mm", "tensile_strength_MPa")
	savingsInput.requireArguments("restart_time_h", "recovery_time_h", "restart_filament_g", "recovery_filament_g")
	out.Recovery = []recoveryInput{strengthInput, savingsInput, {
		"check_recovery_feasibility",
		map[string]float64{
			"remaining_layers": float64(out.RemainingLayerCount),
			"layer_height_mm":  roundToThousandths((topMM - out.GoodHeightMM) / float64(out.RemainingLayerCount)),
		},
		[]string{"correction_mm", "max_correction_per_layer_mm"},
	}}
	return out, nil
}

func (r *recoveryInput) requireArguments(names ...string) {
	for _, name := range names {
		if r.Arguments[name] == 0 {
			delete(r.Arguments, name)
			r.MissingArguments = append(r.MissingArguments, name)
		}
	}
}

// buildSavingsInput returns the input of expected_recovery_savings for a restart after goodLayerCount layers. It
// prorates the total time of plate by the times of layers, and the filament by remainingVolumeFraction if it is
// nonzero.
func buildSavingsInput(
	plate printer.SlicedPlate,
	layers []printer.Layer,
	goodLayerCount int,
	remainingVolumeFraction float64,
) recoveryInput {
	var elapsedSeconds, totalSeconds, grams float64
	for i, layer := range layers {
		totalSeconds += layer.DurationS
		if i < goodLayerCount {
			elapsedSeconds = totalSeconds
		}
	}
	remainingTimeFraction := 1 - float64(goodLayerCount)/float64(len(layers))
	if totalSeconds > 0 {
		remainingTimeFraction = 1 - elapsedSeconds/totalSeconds
	}
	for _, filamentUsage := range plate.Filaments {
		grams += filamentUsage.Grams
	}
	hours := plate.EstimatedSeconds / 3600
	return recoveryInput{"expected_recovery_savings", map[string]float64{
		"restart_time_h":      roundToThousandths(hours),
		"recovery_time_h":     roundToThousandths(hours * remainingTimeFraction),
		"restart_filament_g":  roundToThousandths(grams),
		"recovery_filament_g": roundToThousandths(grams * cmp.Or(remainingVolumeFraction, remainingTimeFraction)),
	}, []string{"intervention_time_h", "success_probability"}}
}

// cutRemainder cuts model, or else the model of origin, at out.GoodHeightMM and adds the section's size to
// sectionArguments. The model's height must match topMM. It returns the fraction of the volume above the cut, or 0 if
// no model is available.
func (s *service) cutRemainder(
	ctx context.Context,
	model string,
	origin *printer.SliceOrigin,
	topMM float64,
	out *resumePlan,
	sectionArguments map[string]float64,
) (float64, error) {
	if model != "" {
		origin = &printer.SliceOrigin{Model: model}
	} else if origin == nil {
		out.Notes = append(
			out.Notes,
			"The file was sliced elsewhere. For the missing top and the section's size, add its model with "+
				"file_add and give it as model.",
		)
		return 0, nil
	}
	input, err := s.loadMesh(ctx, origin.Model, origin.PlateNumber)
	var halves meshedit.Halves
	if err == nil {
		input.Mesh = input.CloneWithTransform(input.AlignToOrigin(mesh.NewScaling(cmp.Or(origin.Scale, 1))))
		halves, err = input.cutAsPrinted(out.GoodHeightMM, topMM)
	}
	if err != nil && model == "" { // the rest of the plan is still valid
		out.Notes = append(out.Notes, "The missing top could not be made: "+err.Error())
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	savedPiece, err := s.savePiece(
		ctx,
		fmt.Sprintf("%s-from-layer-%d", input.name, out.FirstLayer),
		halves.Above.CloneWithTransform(halves.Above.AlignToOrigin(mesh.Identity())),
	)
	out.Remainder, out.SectionMM2 = &savedPiece, roundToThousandths(halves.AreaMM2())
	if len(halves.Islands) > 0 {
		largestIsland := halves.Islands[0]
		width := min(largestIsland.SizeMM[0], largestIsland.SizeMM[1])
		sectionArguments["section_width_mm"], sectionArguments["section_depth_mm"] = roundToThousandths(
			width,
		), roundToThousandths(
			largestIsland.AreaMM2/width,
		)
		out.Notes = append(
			out.Notes,
			"The section is taken as a solid rectangle of the same area, shifted across its narrow side. Thin "+
				"walls and sparse infill are weaker than that.",
		)
	}
	if len(halves.Islands) > 1 {
		out.Notes = append(
			out.Notes,
			fmt.Sprintf(
				"The plate has %d separate sections at that height, and the largest was taken. Give another's size "+
					"if the load runs through it.",
				len(halves.Islands),
			),
		)
	}
	if origin.CopyCount > 1 {
		out.Notes = append(out.Notes, fmt.Sprintf("The remainder is of one copy; the plate had %d.", origin.CopyCount))
	}
	return halves.Above.Volume() / input.Volume(), err
}

func (input loadedMesh) cutAsPrinted(atMM, topMM float64) (meshedit.Halves, error) {
	const heightToleranceMM = 0.5
	if height := input.Bounds(mesh.Identity()).Size().Z; math.Abs(height-topMM) > heightToleranceMM {
		return meshedit.Halves{}, errcode.Errorf(
			codeInvalidModel,
			"model: height %.4g mm differs from the print height of %.4g mm, so the model was rotated, scaled or "+
				"printed on a raft; expected the model in its printed pose and scale",
			height,
			topMM,
		)
	}
	if err := input.requireSolid(); err != nil {
		return meshedit.Halves{}, err
	}
	halves, err := meshedit.Cut(input.Mesh, meshedit.Plane{Normal: mesh.Vec{Z: 1}, Offset: atMM})
	if err != nil {
		return halves, errcode.Errorf(codeInvalidModel, "model: mesh %q has no geometry above %g mm", input.name, atMM)
	}
	return halves, nil
}
