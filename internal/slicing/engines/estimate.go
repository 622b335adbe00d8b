package engines

import (
	"cmp"
	"math"

	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/slicing/profile"
)

// Estimate is the layer count, duration and filament weight of a print.
type Estimate struct {
	LayerCount int
	Seconds    float64
	Grams      float64
}

// EstimateFromGeometry returns an estimate for printing layout with recipe, based on volume and area, for a farm with
// no slicer. It ignores supports.
func EstimateFromGeometry(layout Layout, recipe profile.Recipe) Estimate {
	const (
		// Acceleration, travel and cooling keep the mean flow well below the flow at the wall speed.
		flowEfficiency        = 0.6
		layerOverheadSeconds  = 1.5
		defaultSpeed          = 60
		defaultFlow           = 12
		defaultLayerHeightMM  = 0.2
		defaultDensity        = 1.24
		defaultLineWidthRatio = 1.125 // in nozzle diameters
	)
	getNumber := recipe.Settings.GetNumber
	volumeMM3, areaMM2, _ := measureSolids(layout.Items)
	layerHeightMM := cmp.Or(getNumber("layer_height"), defaultLayerHeightMM)
	lineWidthMM := cmp.Or(getNumber("line_width"), defaultLineWidthRatio*recipe.NozzleMM)
	shellVolume := min(volumeMM3, areaMM2*max(1, getNumber("wall_loops"))*lineWidthMM)
	extrudedVolume := shellVolume + (volumeMM3-shellVolume)*getNumber("sparse_infill_density")/100
	flow := min(
		cmp.Or(getNumber("filament_max_volumetric_speed"), defaultFlow),
		cmp.Or(getNumber("inner_wall_speed"), defaultSpeed)*lineWidthMM*layerHeightMM,
	)
	heightAboveFirstLayer := threemf.ComputeBounds(threemf.ListSolids(layout.Items)).
		Size().
		Z - cmp.Or(
		getNumber("initial_layer_print_height"),
		layerHeightMM,
	)
	layerCount := 1 + max(0, math.Round(heightAboveFirstLayer/layerHeightMM))
	return Estimate{
		LayerCount: int(layerCount),
		Seconds:    math.Round(extrudedVolume/(flow*flowEfficiency) + layerCount*layerOverheadSeconds),
		Grams:      math.Round(extrudedVolume*cmp.Or(getNumber("filament_density"), defaultDensity)/10) / 100,
	}
}
