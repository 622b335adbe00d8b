package packing

import (
	"bytes"
	"math"

	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
)

// cellEpsilon is the fraction of a cell that a shape may overlap without occupying it, so that rounding adds no cells.
const cellEpsilon = 1e-3

// span is the cells from x0 to x1 of row y.
type span struct{ y, x0, x1 int }

// footprint is the set of cells that a shape's projection onto the bed touches.
type footprint struct {
	spans         []span
	width, height int
	cellCount     int
	// angle is the rotation in degrees, and toGrid maps the shape's coordinates to the grid's, in mm.
	angle  float64
	toGrid mesh.Transform
}

// bitmap collects covered cells.
type bitmap struct {
	width, height int
	cells         []byte
}

func newBitmap(width, height float64) *bitmap {
	result := &bitmap{
		width:  max(1, int(math.Ceil(width-cellEpsilon))),
		height: max(1, int(math.Ceil(height-cellEpsilon))),
	}
	result.cells = make([]byte, result.width*result.height)
	return result
}

// findCellRange returns the cells, out of count, that the interval from low to high touches.
func findCellRange(low, high float64, count int) (first, last int) {
	first = min(max(0, int(low+cellEpsilon)), count-1)
	return first, min(max(first, int(math.Ceil(high-cellEpsilon))-1), count-1)
}

// rasterizeOutline marks the cells that a convex outline touches.
func (bi *bitmap) rasterizeOutline(outline ...mesh.Vec) {
	low, high := outline[0].Y, outline[0].Y
	for _, p := range outline[1:] {
		low, high = min(low, p.Y), max(high, p.Y)
	}
	first, last := findCellRange(low, high, bi.height)
	for y := first; y <= last; y++ {
		if left, right := mesh.FindXRange(min(high, float64(y)), max(low, float64(y+1)), outline...); left <= right {
			x0, x1 := findCellRange(left, right, bi.width)
			bi.markSpan(span{y, x0, x1})
		}
	}
}

func (bi *bitmap) markSpan(s span) {
	row := bi.cells[s.y*bi.width:][s.x0 : s.x1+1]
	if from := bytes.IndexByte(row, 0); from >= 0 {
		for x := from; x < len(row); x++ {
			row[x] = 1
		}
	}
}

func (bi *bitmap) toFootprint() *footprint {
	result := &footprint{width: bi.width, height: bi.height}
	for y := range bi.height {
		row := bi.cells[y*bi.width:][:bi.width]
		for x := 0; ; {
			skipCount := bytes.IndexByte(row[x:], 1)
			if skipCount < 0 {
				break
			}
			x += skipCount
			length := bytes.IndexByte(row[x:], 0)
			if length < 0 {
				length = bi.width - x
			}
			result.spans = append(result.spans, span{y, x, x + length - 1})
			result.cellCount += length
			x += length
		}
	}
	return result
}

func computeFootprint(parts []threemf.Part, box mesh.Box, cellMM float64) *footprint {
	raster := newBitmap(box.Size().X/cellMM, box.Size().Y/cellMM)
	toGrid := mesh.NewTranslation(mesh.Vec{X: -box.Min.X, Y: -box.Min.Y})
	for _, part := range parts {
		toCells := part.Transform.Then(toGrid).Then(mesh.NewScaling(1 / cellMM))
		points := make([]mesh.Vec, len(part.Mesh.Vertices))
		for i, p := range part.Mesh.Vertices {
			points[i] = toCells.Apply(p.Vec())
		}
		for _, t := range part.Mesh.Triangles {
			raster.rasterizeOutline(points[t[0]], points[t[1]], points[t[2]])
		}
	}
	result := raster.toFootprint()
	result.toGrid = toGrid
	return result
}

func (s span) transformCorners(t mesh.Transform) [4]mesh.Vec {
	x0 := float64(s.x0)
	x1 := float64(s.x1 + 1)
	y := float64(s.y)
	return [4]mesh.Vec{
		t.Apply(mesh.Vec{X: x0, Y: y}),
		t.Apply(mesh.Vec{X: x1, Y: y}),
		t.Apply(mesh.Vec{X: x1, Y: y + 1}),
		t.Apply(mesh.Vec{X: x0, Y: y + 1}),
	}
}

func (f *footprint) computeBounds(t mesh.Transform) mesh.Box {
	box := mesh.NewEmptyBox()
	for _, cellSpan := range f.spans {
		for _, p := range cellSpan.transformCorners(t) {
			box = box.Union(mesh.Box{Min: p, Max: p})
		}
	}
	return box
}

func newRotation(degrees float64) mesh.Transform {
	t := mesh.NewRotationZ(degrees * math.Pi / 180)
	if math.Mod(degrees, 90) == 0 {
		t.X, t.Y = mesh.Vec{
			X: math.Round(t.X.X),
			Y: math.Round(t.X.Y),
		}, mesh.Vec{
			X: math.Round(t.Y.X),
			Y: math.Round(t.Y.Y),
		}
	}
	return t
}

// rotate returns f rotated by degrees, with cells of size cellMM. It transforms the cells instead of the triangles, so
// its cost is independent of the triangle count.
func (f *footprint) rotate(degrees, cellMM float64) *footprint {
	rotation := newRotation(degrees)
	box := f.computeBounds(rotation)
	raster := newBitmap(box.Size().X, box.Size().Y)
	toCells := rotation.Then(mesh.NewTranslation(box.Min.Scale(-1)))
	for _, cellSpan := range f.spans {
		corners := cellSpan.transformCorners(toCells)
		if math.Mod(degrees, 90) == 0 { // without this case, a horizontal edge would also touch the next row
			center := corners[0].Add(corners[2]).Scale(0.5)
			for i, p := range corners {
				corners[i] = p.Add(center.Sub(p).Scale(1e-9))
			}
		}
		raster.rasterizeOutline(corners[:]...)
	}
	rotated := raster.toFootprint()
	rotated.angle, rotated.toGrid = degrees, f.toGrid.Then(rotation).Then(mesh.NewTranslation(box.Min.Scale(-cellMM)))
	return rotated
}

// findAlignmentAngle returns the rotation, in integer degrees, that minimizes the shape's bounding box.
func (f *footprint) findAlignmentAngle() (bestAngle float64) {
	minArea := math.Inf(1)
	for degrees := 0.0; degrees < 90; degrees++ {
		if size := f.computeBounds(newRotation(degrees)).Size(); size.X*size.Y < minArea*0.999 {
			bestAngle, minArea = degrees, size.X*size.Y
		}
	}
	return bestAngle
}

// dilate returns the cells that have a point within radius of the shape. They may lie outside its bounds.
func (f *footprint) dilate(radius float64) []span {
	paddingCells := int(math.Ceil(radius - cellEpsilon))
	if paddingCells <= 0 {
		return f.spans
	}
	raster := newBitmap(float64(f.width+2*paddingCells), float64(f.height+2*paddingCells))
	for dy := -paddingCells; dy <= paddingCells; dy++ {
		rowDistance := float64(max(0, dy-1, -dy-1))
		dx := int(math.Ceil(math.Sqrt(radius*radius-rowDistance*rowDistance) - cellEpsilon))
		for _, cellSpan := range f.spans {
			raster.markSpan(span{
				cellSpan.y + dy + paddingCells,
				cellSpan.x0 - dx + paddingCells,
				cellSpan.x1 + dx + paddingCells,
			})
		}
	}
	spans := raster.toFootprint().spans
	for i, cellSpan := range spans {
		spans[i] = span{cellSpan.y - paddingCells, cellSpan.x0 - paddingCells, cellSpan.x1 - paddingCells}
	}
	return spans
}
