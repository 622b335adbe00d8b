package packing_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/geometry/mesh/meshtest"
	"github.com/printherd/printherd/internal/geometry/meshedit"
	"github.com/printherd/printherd/internal/geometry/packing"
	"github.com/printherd/printherd/internal/geometry/packing/packingtest"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/slicing/profile"
)

func newSquareBed(side float64) profile.Bed {
	return profile.Bed{Outline: [][2]float64{{0, 0}, {side, 0}, {side, side}, {0, side}}, HeightMM: side}
}

func newCircleOutline(radius float64) (outline [][2]float64) {
	for i := range 36 {
		sin, cos := math.Sincos(float64(i) * math.Pi / 18)
		outline = append(outline, [2]float64{radius * cos, radius * sin})
	}
	return outline
}

func newPiece(m *mesh.Mesh, copyCount int) packing.Piece {
	return packing.Piece{Parts: []threemf.Part{{Mesh: m, Transform: mesh.Identity()}}, CopyCount: copyCount}
}

func extrudeOutline(outline ...[2]float64) *mesh.Mesh {
	return meshedit.Extrude([][][2]float64{outline}, 5)
}

func mustArrange(t *testing.T, options packing.Options, pieces ...packing.Piece) []packing.Plate {
	t.Helper()
	plates, err := packing.Arrange(t.Context(), pieces, options)
	if err != nil {
		t.Fatal(err)
	}
	return plates
}

func checkPlate(t *testing.T, options packing.Options, plate packing.Plate, pieces ...packing.Piece) {
	t.Helper()
	var items []threemf.Item
	for _, placement := range plate.Placements {
		items = append(items, threemf.Item{Parts: []threemf.Part{{
			Mesh:      pieces[placement.PieceIndex].Parts[0].Mesh,
			Transform: placement.Transform,
		}}})
	}
	outlines := packingtest.ProjectItems(items)
	if gap := packingtest.MeasureMinGap(outlines); gap < options.SpacingMM-0.01 {
		t.Fatalf("two parts are %g mm apart, under %g", gap, options.SpacingMM)
	}
	for i, item := range items {
		if bed := options.Bed; bed.Excluded != nil && packingtest.MeasureMinGap([]packingtest.Outline{
			outlines[i],
			packingtest.NewBoxOutline(packing.Extent(bed.Excluded)),
		}) < options.MarginMM-0.01 {
			t.Fatal("a part is in the excluded area")
		}
		for _, p := range threemf.Merge(item.Parts).Vertices {
			for k, a := range options.Bed.Outline {
				b := options.Bed.Outline[(k+1)%len(options.Bed.Outline)]
				if inward := (mesh.Vec{X: a[1] - b[1], Y: b[0] - a[0]}).Normalize(); p.Vec().
					Sub(mesh.Vec{X: a[0], Y: a[1]}).
					Dot(inward) <
					options.MarginMM-0.01 {
					t.Fatalf("the corner %v is off the bed", p)
				}
			}
		}
	}
}

func TestArrangeRespectsSpacingAndBedBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for iteration := range 12 {
		options := packing.Options{
			Bed:       newSquareBed(120),
			SpacingMM: 1 + 6*random.Float64(),
			MarginMM:  3 * random.Float64(),
			RotationMode: []packing.RotationMode{
				packing.RotateAny,
				packing.RotateQuarter,
				packing.RotateNone,
			}[iteration%3],
		}
		options.Bed.Excluded = [][2]float64{{0, 0}, {18, 0}, {18, 28}, {0, 28}}
		if iteration%2 == 0 {
			options.Bed.Outline = newCircleOutline(70)
		}
		var pieces []packing.Piece
		for range 1 + random.IntN(3) {
			outline := make([][2]float64, 5+random.IntN(5))
			for i := range outline {
				sin, cos := math.Sincos(2 * math.Pi * float64(i) / float64(len(outline)))
				radius := 3 + 20*random.Float64()
				outline[i] = [2]float64{radius*cos - 300, radius*sin + 77}
			}
			pieces = append(pieces, newPiece(extrudeOutline(outline...), 1+random.IntN(25)))
		}
		placedCounts := make([]int, len(pieces))
		for _, plate := range mustArrange(t, options, pieces...) {
			checkPlate(t, options, plate, pieces...)
			for _, placement := range plate.Placements {
				placedCounts[placement.PieceIndex] += plate.RepeatCount
			}
		}
		for i, p := range pieces {
			if placedCounts[i] != p.CopyCount {
				t.Fatalf("%d of %d copies were placed", placedCounts[i], p.CopyCount)
			}
		}
	}
}

func TestArrangeAtBedLimits(t *testing.T) {
	options := packing.Options{Bed: newSquareBed(100), SpacingMM: 5, RotationMode: packing.RotateAny}
	for _, size := range []mesh.Vec{{X: 100, Y: 100, Z: 1}, {X: 125, Y: 8, Z: 1}} {
		fullSize := newPiece(mesh.NewCuboid(size), 1)
		checkPlate(t, options, mustArrange(t, options, fullSize)[0], fullSize)
	}
	if plates := mustArrange(
		t,
		options,
		newPiece(mesh.NewCuboid(mesh.Vec{X: 30, Y: 30, Z: 1}), 20),
	); len(plates) != 2 || len(plates[0].Placements) != 9 ||
		plates[0].RepeatCount != 2 {
		t.Errorf("20 blocks, nine to a bed, gave %+v", plates)
	}
	_, err := packing.Arrange(t.Context(), []packing.Piece{
		newPiece(sample.NewModel("sample:cube-20"), 1),
		newPiece(mesh.NewCuboid(mesh.Vec{X: 101, Y: 90, Z: 1}), 1),
	}, options)
	if !errors.Is(err, packing.TooLargeError{PieceIndex: 1}) {
		t.Errorf("actual %v", err)
	}
	bed := newSquareBed(256)
	bed.Excluded = [][2]float64{{0, 0}, {18, 0}, {18, 28}, {0, 28}}
	if volume := packing.FindUsableVolume(bed, 5); volume != (mesh.Vec{X: 228, Y: 246, Z: 256}) {
		t.Errorf("the usable volume is %+v", volume)
	}
}

// compareWithGrid packs one 256 mm plate with copies of each of parts, and returns the ratio of the total copy count to
// that of grids of bounding boxes at the same spacing. If isExact is set, it also runs checkPlate on each plate.
func compareWithGrid(t *testing.T, parts []meshtest.NamedMesh, isExact bool) float64 {
	options := packing.Options{Bed: newSquareBed(256), SpacingMM: 6, RotationMode: packing.RotateAny}
	packedCount := 0
	gridTotal := 0
	for _, part := range parts {
		size := part.Bounds(mesh.Identity()).Size()
		gridCount := int(262/(size.X+6)) * int(262/(size.Y+6))
		plate := mustArrange(t, options, newPiece(part.Mesh, 500))[0]
		if isExact {
			checkPlate(t, options, plate, newPiece(part.Mesh, 0))
		}
		t.Logf("%-32s %3d against %3d", part.Name, len(plate.Placements), gridCount)
		packedCount += len(plate.Placements)
		gridTotal += gridCount
	}
	t.Logf("%d against %d", packedCount, gridTotal)
	return float64(packedCount) / float64(gridTotal)
}

func TestArrangeFitsMoreIrregularPartsThanGrid(t *testing.T) {
	if copyRatio := compareWithGrid(t, []meshtest.NamedMesh{
		{
			Name: "angle bracket",
			Mesh: extrudeOutline([][2]float64{{0, 0}, {60, 0}, {60, 12}, {12, 12}, {12, 45}, {0, 45}}...),
		},
		{Name: "gusset", Mesh: extrudeOutline([][2]float64{{0, 0}, {50, 0}, {0, 35}}...)},
		{
			Name: "tee",
			Mesh: extrudeOutline(
				[][2]float64{{20, 0}, {30, 0}, {30, 35}, {50, 35}, {50, 45}, {0, 45}, {0, 35}, {20, 35}}...),
		},
		{
			Name: "clip",
			Mesh: extrudeOutline(
				[][2]float64{{0, 0}, {45, 0}, {45, 40}, {39, 40}, {39, 6}, {6, 6}, {6, 40}, {0, 40}}...),
		},
		{Name: "cross", Mesh: sample.NewModel("sample:x-mark")},
	}, true); copyRatio < 1.2 {
		t.Errorf("only %.2f times a grid's copies", copyRatio)
	}
}

func TestArrangeMatchesGridOnCorpus(t *testing.T) {
	if copyRatio := compareWithGrid(t, meshtest.LoadCorpus(t, "mesh"), false); copyRatio < 1 {
		t.Errorf("only %.2f times a grid's copies", copyRatio)
	}
}
