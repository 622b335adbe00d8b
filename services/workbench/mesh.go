package workbench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/geometry/meshedit"
	"github.com/printherd/printherd/internal/geometry/packing"
)

func (s *service) declareMeshOperations() []operation.Operation {
	return []operation.Operation{
		s.declareExclusiveOperation(
			operation.Spec{
				Name:        "mesh_repair",
				Idempotent:  true,
				Description: "Weld cracks, fix winding and fill holes. Like every mesh tool, it creates new files.",
			},
			func(in repairInput) string { return fmt.Sprintf("Repair the model %.20q?", in.Model) },
			s.repairMesh,
		),
		s.declareExclusiveOperation(
			operation.Spec{
				Name:        "mesh_scale",
				Idempotent:  true,
				Description: "Scale a model uniformly, by a factor or to fit a printer.",
			},
			func(in scaleInput) string { return fmt.Sprintf("Scale the model %.20q?", in.Model) },
			s.scaleMesh,
		),
		s.declareExclusiveOperation(
			operation.Spec{
				Name:        "mesh_cut",
				Idempotent:  true,
				Description: "Cut a model in two with a plane, and cap both pieces.",
			},
			func(in cutInput) string { return fmt.Sprintf("Cut the model %.20q at %g mm?", in.Model, in.AtMM) },
			s.cutMesh,
		),
		s.declareExclusiveOperation(
			operation.Spec{
				Name:        "mesh_split",
				Idempotent:  true,
				Description: "Cut a large model into even, capped pieces that fit a printer. Adds no pins.",
			},
			func(in splitInput) string { return fmt.Sprintf("Split the model %.20q?", in.Model) },
			s.splitMesh,
		),
	}
}

// meshPiece describes a generated mesh that is stored in the library.
type meshPiece struct {
	FileID       string     `json:"file_id" doc:"A model, for slice or a project."`
	SizeMM       [3]float64 `json:"size_mm"`
	VolumeMM3    float64    `json:"volume_mm3"`
	IsWatertight bool       `json:"watertight"`
}

func (s *service) savePiece(ctx context.Context, name string, m *mesh.Mesh) (meshPiece, error) {
	file, err := s.saveFile(ctx, name+".stl", m.WriteSTL)
	return meshPiece{
		file.ID,
		toRoundedArray(m.Bounds(mesh.Identity()).Size()),
		roundToThousandths(m.Volume()),
		m.CountEdges().IsSolid(),
	}, err
}

// loadedMesh is a model merged into one mesh.
type loadedMesh struct {
	*mesh.Mesh
	name  string
	notes []string
}

// loadMesh returns the mesh of plate plateNumber of the model id. A plateNumber of 0 requires a model with a single
// plate.
func (s *service) loadMesh(ctx context.Context, id string, plateNumber int) (loadedMesh, error) {
	model, name, err := s.loadModel(ctx, id)
	if err != nil {
		return loadedMesh{}, err
	}
	items := slices.DeleteFunc(
		slices.Clone(model.Items),
		func(item threemf.Item) bool {
			return item.PlateNumber != cmp.Or(plateNumber, model.Items[0].PlateNumber)
		},
	)
	if len(items) == 0 || (plateNumber == 0 && len(items) < len(model.Items)) {
		return loadedMesh{}, errcode.Errorf(
			codeInvalidModel,
			"model: %q has multiple plates; call project_open and then project_slice, which returns each plate as "+
				"a model",
			name,
		)
	}
	if slices.ContainsFunc(items, func(item threemf.Item) bool { return len(item.Cutouts) > 0 }) {
		return loadedMesh{}, errcode.Errorf(
			codeInvalidModel,
			"model: %q has negative parts, which are unsupported; export an STL from the slicer with the negative "+
				"parts subtracted",
			name,
		)
	}
	input := loadedMesh{Mesh: threemf.Merge(threemf.ListSolids(items)), name: name}
	if len(model.IgnoredFeatures) > 0 {
		input.notes = []string{"Only the geometry was kept, without " + strings.Join(model.IgnoredFeatures, "; ") + "."}
	}
	return input, nil
}

func (input loadedMesh) requireSolid() error {
	if edges := input.CountEdges(); !edges.IsSolid() || input.Volume() <= 0 {
		return errcode.Errorf(
			codeInvalidModel,
			"model: mesh %q is not a closed solid (%d open and %d flipped edges), so a cut cannot be capped; use "+
				"mesh_repair first",
			input.name,
			edges.UnpairedCount,
			edges.FlippedCount,
		)
	}
	return nil
}

type repairInput struct {
	modelRef
	WeldMM float64 `json:"weld_mm" default:"0.01" min:"0.0001" max:"1" doc:"The widest crack to close."`
}

type repairOutput struct {
	meshPiece
	meshedit.RepairCounts
	Notes []string `json:"notes"`
}

func (s *service) repairMesh(ctx context.Context, _ access.Caller, in repairInput) (out repairOutput, err error) {
	input, err := s.loadMesh(ctx, in.Model, 0)
	if err != nil {
		return out, err
	}
	m, repairs := meshedit.Repair(input.Mesh, in.WeldMM)
	if len(m.Triangles) == 0 {
		return out, errcode.Errorf(
			codeInvalidModel,
			"model: mesh %q is a surface that encloses no volume; add wall thickness in the modeling program",
			input.name,
		)
	}
	repairs.WidestHoleMM = roundToThousandths(repairs.WidestHoleMM)
	out.RepairCounts, out.Notes = repairs, input.notes
	if repairs.WidestHoleMM > 2 {
		out.Notes = append(
			out.Notes,
			fmt.Sprintf(
				"An opening %.0f mm wide was closed with a lid. Check that it was not meant to be open.",
				repairs.WidestHoleMM,
			),
		)
	}
	out.meshPiece, err = s.savePiece(ctx, input.name+"-repaired", m)
	return out, err
}

// fitTarget specifies the volume that a model must fit.
type fitTarget struct {
	PrinterID string     `json:"printer,omitempty" maxlen:"64"`
	FitMM     [3]float64 `json:"fit_mm,omitzero" min:"5" max:"5000" doc:"X, Y and Z, instead of printer."`
}

// resolveBuildVolume returns target.FitMM, or the largest box that fits on the bed of target.PrinterID with a border
// for a brim.
func (s *service) resolveBuildVolume(ctx context.Context, target fitTarget) (mesh.Vec, error) {
	if (target.PrinterID == "") == (target.FitMM == [3]float64{}) {
		return mesh.Vec{}, newInvalidInputError(
			"expected exactly one of printer and fit_mm; actual %.64q and %v",
			target.PrinterID,
			target.FitMM,
		)
	} else if target.PrinterID == "" {
		return toVec(target.FitMM), nil
	}
	resolved, err := slicerapi.ResolveSetup.Request(ctx, s.conn, slicerapi.SliceSettings{PrinterID: target.PrinterID})
	if err != nil {
		return mesh.Vec{}, err
	}
	const borderMM = 5
	return packing.FindUsableVolume(toBed(resolved), borderMM), nil
}

// computeFitScale returns the greatest factor at which size fits buildVolume, with or without a 90° rotation about Z.
func computeFitScale(size, buildVolume mesh.Vec) float64 {
	return min(
		buildVolume.Z/size.Z,
		max(min(buildVolume.X/size.X, buildVolume.Y/size.Y), min(buildVolume.Y/size.X, buildVolume.X/size.Y)),
	)
}

type scaleInput struct {
	modelRef
	Factor float64 `json:"factor,omitempty" min:"0.001" max:"1000"`
	fitTarget
}

type scaleOutput struct {
	meshPiece
	Factor float64  `json:"factor"`
	Notes  []string `json:"notes"`
}

func (s *service) scaleMesh(ctx context.Context, _ access.Caller, in scaleInput) (out scaleOutput, err error) {
	if (in.Factor == 0) == (in.fitTarget == fitTarget{}) {
		return out, newInvalidInputError(
			"expected exactly one of factor, printer and fit_mm; actual %g, %.64q and %v",
			in.Factor,
			in.PrinterID,
			in.FitMM,
		)
	}
	input, err := s.loadMesh(ctx, in.Model, 0)
	if err != nil {
		return out, err
	}
	out.Factor, out.Notes = in.Factor, input.notes
	if in.Factor == 0 {
		buildVolume, err := s.resolveBuildVolume(ctx, in.fitTarget)
		if err != nil {
			return out, err
		}
		out.Factor = math.Floor(1e5*computeFitScale(input.Bounds(mesh.Identity()).Size(), buildVolume)) / 1e5
		if out.Factor == 0 || out.Factor > 1e5 {
			return out, errcode.Errorf(
				codeInvalidModel,
				"model: scale factor %g to fit %v mm is outside the supported range (0, 1e5]", out.Factor,
				toRoundedArray(buildVolume),
			)
		}
	}
	out.meshPiece, err = s.savePiece(
		ctx,
		fmt.Sprintf("%s-x%g", input.name, out.Factor),
		input.CloneWithTransform(input.AlignToOrigin(mesh.NewScaling(out.Factor))),
	)
	return out, err
}

type cutInput struct {
	modelRef
	AtMM   float64    `json:"at_mm" min:"0" max:"1e5" doc:"From the model's lowest point along normal."`
	Normal [3]float64 `json:"normal" default:"[0,0,1]" min:"-1000" max:"1000"`
}

type piecesOutput struct {
	Pieces     []meshPiece `json:"pieces" doc:"From low to high. Each keeps its position in the model."`
	CutMM2     float64     `json:"cut_area_mm2,omitempty"`
	ScaleToFit float64     `json:"scale_to_fit,omitempty" doc:"The factor at which it would fit uncut."`
	Notes      []string    `json:"notes"`
}

func (s *service) savePieces(
	ctx context.Context,
	input loadedMesh,
	meshes ...*mesh.Mesh,
) (out piecesOutput, err error) {
	out.Notes = input.notes
	out.Pieces = make([]meshPiece, len(meshes))
	for i := 0; i < len(meshes) && err == nil; i++ {
		out.Pieces[i], err = s.savePiece(ctx, fmt.Sprintf("%s-%d-of-%d", input.name, i+1, len(meshes)), meshes[i])
	}
	return out, err
}

func (s *service) loadSolid(ctx context.Context, id string) (loadedMesh, error) {
	input, err := s.loadMesh(ctx, id, 0)
	if err != nil {
		return input, err
	}
	return input, input.requireSolid()
}

func (s *service) cutMesh(ctx context.Context, _ access.Caller, in cutInput) (piecesOutput, error) {
	if toVec(in.Normal).Len() == 0 {
		return piecesOutput{}, newInvalidInputError(
			"normal: vector is zero; expected a direction, such as [0,0,1] for a horizontal cut",
		)
	}
	input, err := s.loadSolid(ctx, in.Model)
	if err != nil {
		return piecesOutput{}, err
	}
	normal := toVec(in.Normal).Normalize()
	box := input.Bounds(mesh.NewRotationToZ(normal))
	halves, err := meshedit.Cut(input.Mesh, meshedit.Plane{Normal: normal, Offset: box.Min.Z + in.AtMM})
	if errors.Is(err, meshedit.ErrNoIntersection) {
		return piecesOutput{}, newInvalidInputError(
			"at_mm: %v, which extends from 0 to %.4g mm along normal",
			err,
			box.Size().Z,
		)
	}
	out, err := s.savePieces(ctx, input, halves.Below, halves.Above)
	out.CutMM2 = roundToThousandths(halves.AreaMM2())
	return out, err
}

type splitInput struct {
	modelRef
	fitTarget
}

func (s *service) splitMesh(ctx context.Context, _ access.Caller, in splitInput) (piecesOutput, error) {
	buildVolume, err := s.resolveBuildVolume(ctx, in.fitTarget)
	if err != nil {
		return piecesOutput{}, err
	}
	input, err := s.loadSolid(ctx, in.Model)
	if err != nil {
		return piecesOutput{}, err
	}
	meshes, err := meshedit.Split(ctx, input.Mesh, buildVolume)
	if err != nil {
		return piecesOutput{}, errcode.Errorf(
			codeInvalidModel,
			"model: %v; reduce the model size with mesh_scale, or specify a larger printer",
			err,
		)
	}
	out, err := s.savePieces(ctx, input, meshes...)
	out.ScaleToFit = math.Floor(1000*computeFitScale(input.Bounds(mesh.Identity()).Size(), buildVolume)) / 1000
	if len(meshes) == 1 {
		out.Notes = append(out.Notes, "It fits as it is, so nothing was cut.")
	}
	return out, err
}
