package workbench

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/geometry/packing"
	"github.com/printherd/printherd/internal/slicing/engines"
	"github.com/printherd/printherd/services/workbench/internal/orientation"
	"github.com/printherd/printherd/services/workbench/internal/render"
)

const (
	defaultSpacingMM = 6
	// bedMarginMM is the minimum distance between a part and the edge of the bed. It also lets the slicer snap the
	// arranged plate to its own grid.
	bedMarginMM = 1
	maxPlates   = 100
)

func (s *service) declareLayoutOperations() []operation.Operation {
	return []operation.Operation{
		s.declareExclusiveOperation(
			operation.Spec{
				Name:       "project_orient",
				Idempotent: true,
				Description: "Rank each object's resting poses by support, overhang, bed contact and height, and " +
					"use the best. Ignores mechanical loads.",
			},
			func(in orientInput) string { return fmt.Sprintf("Orient the objects of the project %q?", in.ProjectID) },
			s.orientObjects,
		),
		s.declareExclusiveOperation(
			operation.Spec{
				Name: "project_arrange", Idempotent: true,
				Description: "Pack all copies by their outlines onto as few plates as possible.",
			},
			func(in arrangeInput) string { return fmt.Sprintf("Arrange the project %q?", in.ProjectID) },
			s.arrangeProject,
		),
	}
}

type orientInput struct {
	projectRef
	ObjectID     int     `json:"object,omitempty" min:"1" doc:"Default all."`
	SelectedRank *int    `json:"use,omitempty" min:"0" max:"4" doc:"The rank to use: default 1; 0 only ranks."`
	OverhangDeg  float64 `json:"overhang_deg" default:"45" min:"10" max:"80" doc:"From the vertical."`
	IncludeImage bool    `json:"picture,omitempty"`
}

type poseView struct {
	Up          [3]float64 `json:"up" doc:"The direction of the model that points up."`
	SupportMM3  float64    `json:"support_mm3" doc:"The volume that supports would fill."`
	OverhangMM2 float64    `json:"overhang_mm2"`
	ContactMM2  float64    `json:"bed_contact_mm2"`
	HeightMM    float64    `json:"height_mm"`
}

func newPoseView(p orientation.Pose) poseView {
	return poseView{
		toRoundedArray(p.Up),
		roundToThousandths(p.SupportMM3),
		roundToThousandths(p.OverhangMM2),
		roundToThousandths(p.ContactMM2),
		roundToThousandths(p.HeightMM),
	}
}

type ranking struct {
	ObjectID     int        `json:"object"`
	OriginalPose poseView   `json:"as_drawn"`
	Poses        []poseView `json:"poses" doc:"Best first."`
	SelectedRank int        `json:"used" doc:"The applied rank, or 0 if unchanged."`
}

type orientOutput struct {
	Objects []ranking   `json:"objects"`
	Notes   []string    `json:"notes"`
	Image   *wire.Image `json:"image,omitempty"`
}

func (s *service) orientObjects(
	ctx context.Context,
	caller access.Caller,
	in orientInput,
) (out orientOutput, err error) {
	p, err := s.findProject(ctx, caller, in.ProjectID)
	if err == nil {
		err = p.requireObjects()
	}
	if err == nil && in.ObjectID != 0 {
		_, err = p.findObject(in.ObjectID)
	}
	if err != nil {
		return out, err
	}
	resolved, err := slicerapi.ResolveSetup.Request(ctx, s.conn, p.Settings)
	if err != nil {
		return out, err
	}
	selectedRank := 1
	models := s.newModelCache()
	tiles := []render.Tile{}
	if in.SelectedRank != nil {
		selectedRank = *in.SelectedRank
	}
	for i, o := range p.Objects {
		if in.ObjectID != 0 && o.ID != in.ObjectID {
			continue
		}
		o.Up = [3]float64{0, 0, 1}
		items, err := models.loadOrientedItems(ctx, o)
		if err != nil {
			return out, err
		}
		m := threemf.Merge(threemf.ListSolids(items))
		poses, originalPose, err := orientation.Rank(ctx, m, orientation.Options{
			OverhangDegrees: in.OverhangDeg,
			PoseCount:       4,
			MaxHeightMM:     resolved.HeightMM,
		})
		if err != nil {
			return out, err
		}
		if len(poses) < max(selectedRank, 1) {
			return out, errcode.Errorf(
				codeInvalidModel,
				"object %d has %d poses within the %g mm height of %s; split the model with mesh_split",
				o.ID,
				len(poses),
				resolved.HeightMM,
				resolved.Machine,
			)
		}
		objectRanking := ranking{ObjectID: o.ID, OriginalPose: newPoseView(originalPose), SelectedRank: selectedRank}
		for rank, pose := range poses {
			objectRanking.Poses = append(objectRanking.Poses, newPoseView(pose))
			if in.IncludeImage && len(tiles) < render.MaxTiles &&
				(in.ObjectID != 0 || len(p.Objects) == 1 || rank == max(selectedRank-1, 0)) {
				tiles = append(tiles, render.Tile{
					Caption: fmt.Sprintf(
						"object %d, pose %d: %.0f mm3 of support",
						o.ID,
						rank+1,
						pose.SupportMM3,
					),
					OverhangDegrees: in.OverhangDeg,
					Groups: [][]threemf.Part{
						{{Mesh: m, Transform: m.AlignToOrigin(mesh.NewRotationToZ(pose.Up))}},
					},
				})
			}
		}
		out.Objects = append(out.Objects, objectRanking)
		if selectedRank == 0 {
			continue
		}
		pose := poses[selectedRank-1]
		if up := [3]float64{pose.Up.X, pose.Up.Y, pose.Up.Z}; up != p.Objects[i].Up {
			p.Objects[i].Up, p.Objects[i].SizeMM, p.Plates = up, toRoundedArray(
				m.Bounds(mesh.NewRotationToZ(pose.Up)).Size(),
			), nil
		}
		out.Notes = append(out.Notes, buildPoseNotes(o.ID, pose)...)
	}
	if in.IncludeImage {
		out.Image = renderImage(tiles)
		out.Notes = append(
			out.Notes,
			"The picture looks from a little below: green lies on the bed, and red needs support.",
		)
	}
	return out, s.saveProject(ctx, p)
}

func buildPoseNotes(objectID int, pose orientation.Pose) (notes []string) {
	const negligibleMM2 = 10
	if pose.OverhangMM2 > negligibleMM2 {
		notes = append(
			notes,
			fmt.Sprintf(
				"Object %d has overhangs. Unless they are short bridges, set the override enable_support with "+
					"project_set.",
				objectID,
			),
		)
	}
	if pose.IsUnstable() {
		notes = append(
			notes,
			fmt.Sprintf(
				"Object %d stands on only %.1f mm². Set the override brim_width with project_set.",
				objectID,
				pose.ContactMM2,
			),
		)
	}
	return notes
}

type arrangeInput struct {
	projectRef
	SpacingMM    float64              `json:"spacing_mm" default:"6" min:"1" max:"50" doc:"Between parts or their brims."`
	Rotation     packing.RotationMode `json:"rotation" default:"any" enum:"any,quarter,none"`
	IncludeImage bool                 `json:"picture,omitempty"`
}

type arrangeOutput struct {
	Machine    string      `json:"machine"`
	Plates     []plateView `json:"plates"`
	PrintCount int         `json:"prints" doc:"Plates to print, with their repeats."`
	Image      *wire.Image `json:"image,omitempty"`
}

func (s *service) arrangeProject(
	ctx context.Context,
	caller access.Caller,
	in arrangeInput,
) (out arrangeOutput, err error) {
	p, err := s.findProject(ctx, caller, in.ProjectID)
	if err != nil {
		return out, err
	}
	resolved, err := slicerapi.ResolveSetup.Request(ctx, s.conn, p.Settings)
	if err != nil {
		return out, err
	}
	p.SpacingMM = in.SpacingMM
	p.RotationMode = in.Rotation
	p.Plates = nil
	itemsByObject, err := s.packPlates(ctx, p, resolved)
	if err != nil {
		return out, err
	}
	out.Machine, out.Plates = resolved.Machine, p.buildPlateViews()
	var tiles []render.Tile
	for i, plate := range p.Plates {
		out.PrintCount += plate.RepeatCount
		tile := render.Tile{
			Caption: fmt.Sprintf("plate %d: %d parts, printed %d x", i+1, len(plate.Placements), plate.RepeatCount),
			Bed:     toBed(resolved),
		}
		tile.Groups = make([][]threemf.Part, len(p.Objects))
		for _, objectPlacement := range plate.Placements {
			groupIndex := slices.IndexFunc(p.Objects, func(o object) bool { return o.ID == objectPlacement.ObjectID })
			tile.Groups[groupIndex] = append(
				tile.Groups[groupIndex],
				threemf.ListSolids(
					engines.TransformItems(itemsByObject[objectPlacement.ObjectID], objectPlacement.buildTransform()),
				)...)
		}
		tiles = append(tiles, tile)
	}
	if in.IncludeImage {
		out.Image = renderImage(tiles)
	}
	return out, s.saveProject(ctx, p)
}

// packPlates returns the oriented items of each object. It packs p.Plates for the setup resolved, unless the existing
// plates are still valid.
func (s *service) packPlates(
	ctx context.Context,
	p *project,
	resolved slicerapi.ResolvedSetup,
) (itemsByObject map[int][]threemf.Item, err error) {
	if err := p.requireObjects(); err != nil {
		return nil, err
	}
	itemsByObject = map[int][]threemf.Item{}
	models := s.newModelCache()
	pieces := []packing.Piece{}
	newTooLargeError := func(o object) error {
		bedSize := packing.Extent(resolved.BedOutline).Size()
		return errcode.Errorf(
			codeInvalidModel,
			"object %d is %v mm, and does not fit %s, which is %v mm; use project_orient, a larger printer, "+
				"mesh_scale or mesh_split",
			o.ID,
			o.SizeMM,
			resolved.Machine,
			[3]float64{bedSize.X, bedSize.Y, resolved.HeightMM},
		)
	}
	for _, o := range p.Objects {
		if o.SizeMM[2] > resolved.HeightMM {
			return nil, newTooLargeError(o)
		}
		itemsByObject[o.ID], err = models.loadOrientedItems(ctx, o)
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, packing.Piece{Parts: threemf.ListSolids(itemsByObject[o.ID]), CopyCount: o.CopyCount})
	}
	bedKey := fmt.Sprint(resolved.BedOutline, resolved.BedExcluded, resolved.BrimMM, resolved.BorderMM)
	if len(p.Plates) > 0 && (p.PackingKey == "" || p.PackingKey == bedKey) {
		return itemsByObject, nil
	}
	plates, err := packing.Arrange(ctx, pieces, packing.Options{
		Bed:          toBed(resolved),
		SpacingMM:    p.SpacingMM + 2*resolved.BrimMM,
		MarginMM:     bedMarginMM + resolved.BorderMM,
		RotationMode: p.RotationMode,
	})
	if tooLargeErr, ok := errors.AsType[packing.TooLargeError](err); ok {
		return nil, newTooLargeError(p.Objects[tooLargeErr.PieceIndex])
	} else if err != nil {
		return nil, err
	}
	if len(plates) > maxPlates {
		return nil, errcode.Errorf(
			errcode.TooLarge,
			"project %q needs %d different plates, which exceeds the limit of %d; split the project",
			p.Name, len(plates),
			maxPlates,
		)
	}
	p.Plates, p.PackingKey = nil, bedKey
	for _, packedPlate := range plates {
		newPlate := plate{RepeatCount: packedPlate.RepeatCount}
		for _, packedPlacement := range packedPlate.Placements {
			newPlate.Placements = append(newPlate.Placements, placement{
				p.Objects[packedPlacement.PieceIndex].ID,
				packedPlacement.RotationDegrees,
				packedPlacement.Transform.Origin.X,
				packedPlacement.Transform.Origin.Y,
			})
		}
		p.Plates = append(p.Plates, newPlate)
	}
	return itemsByObject, nil
}
