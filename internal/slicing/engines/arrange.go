package engines

import (
	"context"
	"errors"
	"math"

	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/geometry/packing"
	"github.com/printherd/printherd/internal/slicing/profile"
)

const gapMM = 6

// isWithinDistance reports whether the XY projections of a and b are less than distance apart on both axes.
func isWithinDistance(a, b mesh.Box, distance float64) bool {
	return a.Min.X-distance < b.Max.X && b.Min.X < a.Max.X+distance && a.Min.Y-distance < b.Max.Y &&
		b.Min.Y < a.Max.Y+distance
}

// GetBrimWidthMM returns how far a recipe's brim extends beyond a part.
func GetBrimWidthMM(recipe profile.Recipe) float64 {
	if kind := recipe.Settings["brim_type"]; kind == "no_brim" || kind == "auto_brim" {
		return 0
	}
	return recipe.Settings.GetNumber("brim_width")
}

// ComputeBorderMM returns the maximum distance by which a recipe's brim, supports, raft and skirt extend beyond the
// parts.
func ComputeBorderMM(recipe profile.Recipe) float64 {
	// Supports are generated on a coarse grid, and their first layer is expanded, as a raft's is.
	const supportMM = 6
	getNumber := recipe.Settings.GetNumber
	borderMM := GetBrimWidthMM(recipe)
	if getNumber("enable_support") > 0 || getNumber("raft_layers") > 0 {
		borderMM = max(borderMM, supportMM)
	}
	if skirtLoops := getNumber("skirt_loops"); skirtLoops > 0 {
		borderMM += getNumber("skirt_distance") + 2*skirtLoops*recipe.NozzleMM
	}
	return borderMM
}

// packFirstPlate returns placements for as many of copyCount copies of parts as fit on bed, with room for a brim of
// brimMM and a margin of borderMM. A single copy is rotated only by 0° or 90°.
func packFirstPlate(
	ctx context.Context,
	parts []threemf.Part,
	copyCount int,
	brimMM, borderMM float64,
	bed profile.Bed,
) ([]packing.Placement, error) {
	options := packing.Options{
		Bed:          bed,
		SpacingMM:    gapMM + 2*brimMM,
		MarginMM:     borderMM,
		RotationMode: packing.RotateAny,
	}
	if copyCount == 1 {
		options.RotationMode = packing.RotateQuarter
	}
	plates, err := packing.Arrange(ctx, []packing.Piece{{Parts: parts, CopyCount: copyCount}}, options)
	if _, isTooLarge := errors.AsType[packing.TooLargeError](err); isTooLarge {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return plates[0].Placements, nil
}

// arrangeCopies returns the copies of items that options requests, placed around the center of the bed and rotated if
// necessary.
func (l *Layout) arrangeCopies(
	ctx context.Context,
	items []threemf.Item,
	options SliceOptions,
) ([]threemf.Item, error) {
	brimMM := GetBrimWidthMM(options.Recipe)
	borderMM := ComputeBorderMM(options.Recipe)
	placements, err := packFirstPlate(
		ctx,
		threemf.ListSolids(items),
		options.CopyCount,
		brimMM,
		borderMM,
		options.Recipe.Bed,
	)
	if err == nil && len(placements) < options.CopyCount && borderMM > brimMM {
		// borderMM is an upper bound for supports and a skirt. verifyBounds checks their actual extent in the output.
		placements, err = packFirstPlate(
			ctx,
			threemf.ListSolids(items),
			options.CopyCount,
			brimMM,
			brimMM,
			options.Recipe.Bed,
		)
	}
	switch {
	case err != nil:
		return nil, err
	case len(placements) == 0:
		return nil, newTooLargeError(ctx, threemf.ListSolids(items), options)
	case len(placements) < options.CopyCount:
		return nil, newModelError(
			"%d copies do not fit the bed of %s, whose capacity is %d; reduce copies to that value, and repeat the "+
				"plate with job_submit's copies",
			options.CopyCount,
			options.Recipe.MachineName,
			len(placements),
		)
	case placements[0].RotationDegrees != 0:
		l.addNote("The model was turned by %g° to fit the bed.", placements[0].RotationDegrees)
	}
	var placedItems []threemf.Item
	for _, placement := range placements {
		placedItems = append(placedItems, TransformItems(items, placement.Transform)...)
	}
	return placedItems, nil
}

// newTooLargeError returns an error that suggests a smaller brim_width or a scale with which parts fit the bed of
// options.Recipe.
func newTooLargeError(ctx context.Context, parts []threemf.Part, options SliceOptions) error {
	bed := options.Recipe.Bed
	machineName := options.Recipe.MachineName
	size := threemf.ComputeBounds(parts).Size()
	canFit := func(parts []threemf.Part) bool {
		placements, _ := packFirstPlate(ctx, parts, 1, 0, 0, bed) // packFirstPlate fails only if ctx is done
		return len(placements) > 0
	}
	if brimMM := GetBrimWidthMM(options.Recipe); brimMM > 0 && canFit(parts) {
		return newModelError("the brim of %g mm extends beyond the bed of %s; lower brim_width", brimMM, machineName)
	}
	bedSize := packing.Extent(bed.Outline).Size()
	boundingCuboid := mesh.NewCuboid(size)
	scaleFactor := math.Min(1, max(bedSize.X, bedSize.Y)/max(size.X, size.Y))
	for ctx.Err() == nil && scaleFactor > 1e-9 &&
		!canFit([]threemf.Part{{Mesh: boundingCuboid, Transform: mesh.NewScaling(scaleFactor)}}) {
		scaleFactor *= 0.98
	}
	return newModelError(
		"the footprint of %.1f x %.1f mm exceeds the %g x %g mm bed of %s; set scale to %s or less, or choose a "+
			"larger printer or machine",
		size.X,
		size.Y,
		bedSize.X,
		bedSize.Y,
		machineName,
		formatScaleHint(scaleFactor*0.999, options),
	)
}
