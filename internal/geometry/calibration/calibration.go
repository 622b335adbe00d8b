// Package calibration builds test prints for a filament.
package calibration

import (
	"math"
	"slices"

	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/geometry/meshedit"
)

// The temperature tower has a base of BaseHeightMM, and one band of BandHeightMM for each temperature.
const (
	BaseHeightMM = 2.0
	BandHeightMM = 10.0
)

func newRectangle(x0, y0, x1, y1 float64) [][2]float64 {
	return [][2]float64{{x0, y0}, {x1, y0}, {x1, y1}, {x0, y1}}
}

func reverseOutline(outline [][2]float64) [][2]float64 {
	slices.Reverse(outline)
	return outline
}

func newCircle(x, y, diameter float64) (outline [][2]float64) {
	const sideCount = 96
	for i := range sideCount {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / sideCount)
		outline = append(outline, [2]float64{x + cos*diameter/2, y + sin*diameter/2})
	}
	return outline
}

// NewTemperatureTower returns a tower with bandCount bands. Each band has a 24 mm bridge, a gap that tests stringing,
// and a 45° overhang.
func NewTemperatureTower(bandCount int) *mesh.Mesh {
	profile := [][2]float64{{-6, 0}, {50, 0}, {50, BaseHeightMM}}
	var windows [][][2]float64
	for band := range bandCount {
		z := BaseHeightMM + float64(band)*BandHeightMM
		profile = append(
			profile,
			[2]float64{40, z},
			[2]float64{40, z + 2},
			[2]float64{47, z + 9},
			[2]float64{47, z + BandHeightMM},
		)
		windows = append(windows, reverseOutline(newRectangle(8, z+1, 32, z+8)))
	}
	profile = append(
		profile,
		[2]float64{0, BaseHeightMM + float64(bandCount)*BandHeightMM},
		[2]float64{0, BaseHeightMM},
		[2]float64{-6, BaseHeightMM},
	)
	m := meshedit.Extrude(append(windows, profile), 12)
	return m.CloneWithTransform(m.AlignToOrigin(mesh.NewRotationToZ(mesh.Vec{Y: 1})))
}

// NewFlowCube returns a cube to print without infill or top layers, so that its wall thickness can be measured.
func NewFlowCube() *mesh.Mesh { return mesh.NewCuboid(mesh.Vec{X: 30, Y: 30, Z: 15}) }

// PegDiameterMM is the diameter of the tolerance gauge's peg.
const PegDiameterMM = 8.0

// ListClearancesMM returns each hole's diameter minus PegDiameterMM, in order from the gauge's chamfered corner.
func ListClearancesMM() []float64 { return []float64{0.1, 0.2, 0.3, 0.4, 0.5, 0.6} }

// NewToleranceGauge returns a strip with one hole for each clearance, and a separate peg.
func NewToleranceGauge() *mesh.Mesh {
	const pitch = 13.0
	length := pitch*float64(len(ListClearancesMM())) + 4
	outlines := [][][2]float64{{{4, 0}, {length, 0}, {length, 16}, {0, 16}, {0, 4}}}
	for i, clearance := range ListClearancesMM() {
		outlines = append(outlines, reverseOutline(newCircle(9+pitch*float64(i), 8, PegDiameterMM+clearance)))
	}
	m := meshedit.Extrude(outlines, 5)
	m.Append(mesh.NewCylinder(PegDiameterMM, 15, 96), mesh.NewTranslation(mesh.Vec{X: length / 2, Y: 28}))
	return m
}
