// Package engines places a model on a bed and runs a slicer on it.
//
// A slicer never reads the user's original file, which may contain scripts and G-code. It receives re-exported geometry
// under a fixed name and one flattened profile, and runs without a shell, in a private directory, with time and memory
// limits. Slicers exit with status 0 for many failures, so their output is accepted only after it has been parsed and
// verified.
package engines

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/printherd/printherd/internal/fileformat/fileinfo"
	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/geometry/packing"
	"github.com/printherd/printherd/internal/slicing/profile"
)

// ErrModel means that the model cannot be sliced with the requested options.
var ErrModel = errors.New("the model cannot be sliced")

func newModelError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrModel, fmt.Sprintf(format, args...))
}

// SliceOptions holds every input of a slice except the model and the engine.
type SliceOptions struct {
	Recipe profile.Recipe `json:"recipe"`
	// PlateNumber selects one of a project's plates; 0 selects the first non-empty plate.
	PlateNumber int `json:"plate"`
	CopyCount   int `json:"copies"`
	// Scale is 0 if the caller omitted it, in which case a model that is probably in inches is rejected.
	Scale float64 `json:"scale"`
	// Steps are the temperature changes of a temperature tower, for plain G-code only.
	Steps []TemperatureStep `json:"steps,omitempty"`
}

// Layout is a model positioned on the bed.
type Layout struct {
	Items []threemf.Item
	// Notes describe for the caller what was changed or omitted.
	Notes []string
}

func (l *Layout) addNote(format string, args ...any) {
	l.Notes = append(l.Notes, fmt.Sprintf(format, args...))
}

func (l Layout) hasCutouts() bool {
	return slices.ContainsFunc(l.Items, func(item threemf.Item) bool { return len(item.Cutouts) > 0 })
}

// TransformItems returns the items transformed by t, with their negative parts and without their helpers.
func TransformItems(items []threemf.Item, t mesh.Transform) []threemf.Item {
	transformParts := func(parts []threemf.Part) []threemf.Part {
		parts = slices.Clone(parts)
		for i := range parts {
			parts[i].Transform = parts[i].Transform.Then(t)
		}
		return parts
	}
	transformed := make([]threemf.Item, len(items))
	for i, item := range items {
		transformed[i] = threemf.Item{Parts: transformParts(item.Parts), Cutouts: transformParts(item.Cutouts)}
	}
	return transformed
}

// PlaceModel returns the layout of model according to options: scaled, dropped onto the bed, and with its copies
// centered there.
func PlaceModel(ctx context.Context, model *threemf.Model, options SliceOptions) (Layout, error) {
	var layout Layout
	items, err := layout.selectPlate(model, options.PlateNumber)
	if err != nil {
		return layout, err
	}
	if len(model.IgnoredFeatures) > 0 {
		layout.addNote(
			"Only the geometry was sliced, in one filament, without %s.",
			strings.Join(model.IgnoredFeatures, "; "),
		)
	}
	if options.Scale != 0 {
		items = TransformItems(items, mesh.NewScaling(options.Scale))
	}
	box := threemf.ComputeBounds(threemf.ListSolids(items))
	if err := checkSize(items, box.Size(), options, model.Unit); err != nil {
		return layout, err
	}
	bed := options.Recipe.Bed
	if model.Project == nil && !isWithinDistance(packing.Extent(bed.Outline), box, 0) {
		layout.addNote(
			"The model lay off the bed, at X %.0f Y %.0f, and was moved onto it.",
			box.Center().X,
			box.Center().Y,
		)
	}
	if model.Project != nil && box.Min.Z < -0.05 {
		layout.addNote("The model was sunk %.2f mm into the bed, and was lifted so that all of it prints.", -box.Min.Z)
	}
	items = dropToBed(items)
	if height := threemf.ComputeBounds(threemf.ListSolids(items)).Size().Z; height > bed.HeightMM {
		return layout, newModelError(
			"the model is %.1f mm tall, and the build volume of %s is %g mm tall; reorient the model, set scale to "+
				"%s or less, or choose a larger printer or machine",
			height,
			options.Recipe.MachineName,
			bed.HeightMM,
			formatScaleHint(bed.HeightMM/height, options),
		)
	}
	layout.Items, err = layout.arrangeCopies(ctx, items, options)
	return layout, err
}

// formatScaleHint returns the scale argument, rounded down, that makes the model factor times its size at
// options.Scale.
func formatScaleHint(factor float64, options SliceOptions) string {
	if options.Scale != 0 {
		factor *= options.Scale
	}
	step := math.Pow(10, math.Floor(math.Log10(factor))-1)
	return fmt.Sprintf("%.2g", math.Floor(factor/step)*step)
}

func (l *Layout) selectPlate(model *threemf.Model, plateNumber int) ([]threemf.Item, error) {
	var plateNumbers []int
	for _, item := range model.Items {
		plateNumbers = append(plateNumbers, item.PlateNumber)
	}
	slices.Sort(plateNumbers)
	plateNumbers = slices.Compact(plateNumbers)
	if plateNumber == 0 {
		plateNumber = plateNumbers[0]
		if len(plateNumbers) > 1 {
			l.addNote(
				"This is plate %d of the project's plates %v; slice the others with the plate argument.",
				plateNumber,
				plateNumbers,
			)
		}
	}
	if !slices.Contains(plateNumbers, plateNumber) {
		return nil, newModelError("plate %d is empty; the plates with objects are %v", plateNumber, plateNumbers)
	}
	return slices.DeleteFunc(
		slices.Clone(model.Items),
		func(item threemf.Item) bool { return item.PlateNumber != plateNumber },
	), nil
}

func checkSize(items []threemf.Item, size mesh.Vec, options SliceOptions, unit string) error {
	volume, _, triangleCount := measureSolids(items)
	sizeText := fmt.Sprintf("%.4g x %.4g x %.4g mm", size.X, size.Y, size.Z)
	isTiny := options.Scale == 0 && (unit == "" || unit == "millimeter") && fileinfo.IsLikelyInchScale(size, volume)
	switch {
	case min(size.X, size.Y, size.Z) == 0:
		return newModelError("the model is flat (%s) and has no volume; add thickness to the model", sizeText)
	case isTiny && max(size.X, size.Y, size.Z) < 0.4:
		return newModelError(
			"the model size is %s, so the unit may be meters; set scale to 1000 for meters, or 25.4 for inches",
			sizeText,
		)
	case isTiny:
		return newModelError(
			"the model size is %s, so the unit is probably inches; set scale to 25.4 for a size of %.4g x %.4g x "+
				"%.4g mm, or to 1 to slice it unscaled",
			sizeText,
			size.X*25.4,
			size.Y*25.4,
			size.Z*25.4,
		)
	case size.Z < options.Recipe.Settings.GetNumber("initial_layer_print_height")/2:
		return newModelError(
			"the model size is %s, less than half of initial_layer_print_height in Z; increase scale",
			sizeText,
		)
	case triangleCount*options.CopyCount > mesh.MaxTriangles || len(items)*options.CopyCount > threemf.MaxInstances:
		return newModelError(
			"%d copies would exceed the limit of 20 million triangles or 200,000 objects; reduce copies",
			options.CopyCount,
		)
	}
	return nil
}

// measureSolids returns the totals of the solid parts of items. The area is exact only for uniformly scaled parts.
func measureSolids(items []threemf.Item) (volume, area float64, triangleCount int) {
	measurementCache := map[*mesh.Mesh][2]float64{}
	for _, part := range threemf.ListSolids(items) {
		measurement, isCached := measurementCache[part.Mesh]
		if !isCached {
			measurement = [2]float64{math.Abs(part.Mesh.Volume()), part.Mesh.Area()}
			measurementCache[part.Mesh] = measurement
		}
		volumeScale := math.Abs(part.Transform.Determinant())
		volume += measurement[0] * volumeScale
		area += measurement[1] * math.Pow(volumeScale, 2.0/3)
		triangleCount += len(part.Mesh.Triangles)
	}
	return volume, area, triangleCount
}

// dropToBed returns items, each moved down onto the bed. An item that touches another may be part of an assembly, and
// keeps its relative position.
func dropToBed(items []threemf.Item) []threemf.Item {
	const contactToleranceMM, maxComparedItems = 0.05, 2000
	boxes := make([]mesh.Box, len(items))
	minZ := math.Inf(1)
	for i, item := range items {
		boxes[i] = threemf.ComputeBounds(item.Parts)
		minZ = min(minZ, boxes[i].Min.Z)
	}
	var droppedItems []threemf.Item
	for i, box := range boxes {
		isSupportedBy := func(other mesh.Box) bool {
			return other != box && other.Min.Z <= box.Min.Z+contactToleranceMM &&
				other.Max.Z >= box.Min.Z-contactToleranceMM &&
				isWithinDistance(other, box, contactToleranceMM)
		}
		dropMM := minZ
		if len(items) <= maxComparedItems && !slices.ContainsFunc(boxes, isSupportedBy) {
			dropMM = box.Min.Z
		}
		droppedItems = append(droppedItems, TransformItems(items[i:i+1], mesh.NewTranslation(mesh.Vec{Z: -dropMM}))...)
	}
	return droppedItems
}
