package packing

import (
	"math"
	"slices"

	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/slicing/profile"
)

// occupancyGrid is a rasterized bed. Each cell holds the column of the nearest occupied cell at or to the left of it,
// or -1, so one lookup gives whether a span is free and otherwise the shift that clears it.
type occupancyGrid struct {
	width, height   int
	nearestOccupied []int16
	toCells         mesh.Transform
	// marginCells is the clearance around excluded areas and edges, in cells.
	marginCells float64
}

func transformOutline(outline [][2]float64, t mesh.Transform) (points []mesh.Vec, box mesh.Box) {
	box = mesh.NewEmptyBox()
	for _, p := range outline {
		v := t.Apply(mesh.Vec{X: p[0], Y: p[1]})
		points, box = append(points, v), box.Union(mesh.Box{Min: v, Max: v})
	}
	return points, box
}

// Extent returns the bounding box of outline.
func Extent(outline [][2]float64) mesh.Box {
	_, box := transformOutline(outline, mesh.Identity())
	return box
}

// newOccupancyGrid returns a grid for bed, with cells of size cellMM and a margin of marginMM. It treats the bed's
// outline as convex, and marks the bounding box of its excluded area as occupied.
func newOccupancyGrid(bed profile.Bed, cellMM, marginMM float64) *occupancyGrid {
	toCells := mesh.NewTranslation(Extent(bed.Outline).Min.Scale(-1)).Then(mesh.NewScaling(1 / cellMM))
	outline, box := transformOutline(bed.Outline, toCells)
	marginCells := marginMM / cellMM
	grid := &occupancyGrid{
		width:       int(box.Max.X + cellEpsilon),
		height:      int(box.Max.Y + cellEpsilon),
		toCells:     toCells,
		marginCells: marginCells,
	}
	grid.nearestOccupied = slices.Repeat([]int16{-1}, grid.width*grid.height)
	for y := range grid.height {
		low := float64(y) - marginCells + cellEpsilon
		high := float64(y+1) + marginCells - cellEpsilon
		left0, right0 := mesh.FindXRange(low, low, outline...)
		left1, right1 := mesh.FindXRange(high, high, outline...)
		grid.occupySpan(span{y, 0, int(math.Ceil(max(left0, left1)+marginCells-cellEpsilon)) - 1})
		grid.occupySpan(span{y, int(math.Floor(min(right0, right1) - marginCells + cellEpsilon)), grid.width})
	}
	if len(bed.Excluded) > 0 {
		grid.excludeBox(Extent(bed.Excluded))
	}
	return grid
}

// excludeBox marks box, in bed coordinates and extended by the margin, as occupied.
func (g *occupancyGrid) excludeBox(box mesh.Box) {
	low := g.toCells.Apply(box.Min)
	high := g.toCells.Apply(box.Max)
	padding := g.marginCells - cellEpsilon
	for y := max(0, int(math.Floor(low.Y-padding))); y < g.height && float64(y) < high.Y+padding; y++ {
		g.occupySpan(span{y, int(math.Floor(low.X - padding)), int(math.Ceil(high.X+padding)) - 1})
	}
}

func (g *occupancyGrid) clone() *occupancyGrid {
	copied := *g
	copied.nearestOccupied = slices.Clone(g.nearestOccupied)
	return &copied
}

func (g *occupancyGrid) occupySpan(s span) {
	if s.y < 0 || s.y >= g.height || s.x1 < max(0, s.x0) {
		return
	}
	row := g.nearestOccupied[s.y*g.width:][:g.width]
	for x := max(0, s.x0); x < g.width && (x <= s.x1 || int(row[x]) < s.x1); x++ {
		row[x] = int16(min(x, s.x1))
	}
}

// cellPosition is the grid position of a footprint's minimum corner.
type cellPosition struct{ x, y int }

// findFreePosition returns the first position at or after from, in row-major order, where shapeFootprint fits.
func (g *occupancyGrid) findFreePosition(
	shapeFootprint *footprint,
	from cellPosition,
) (position cellPosition, found bool) {
	lastCollisionIndex := 0 // the span that last collided is the most likely to collide again
	for position = from; position.y+shapeFootprint.height <= g.height; position = (cellPosition{0, position.y + 1}) {
		for position.x+shapeFootprint.width <= g.width {
			shift := 0
			for range shapeFootprint.spans {
				shift = g.measureOverlap(shapeFootprint.spans[lastCollisionIndex], position)
				if shift > 0 {
					break
				}
				lastCollisionIndex++
				if lastCollisionIndex == len(shapeFootprint.spans) {
					lastCollisionIndex = 0
				}
			}
			if shift <= 0 {
				return position, true
			}
			position.x += shift
		}
	}
	return position, false
}

// measureOverlap returns the number of cells that s, placed at position, must shift right to clear a collision.
func (g *occupancyGrid) measureOverlap(s span, position cellPosition) int {
	return int(g.nearestOccupied[(position.y+s.y)*g.width+position.x+s.x1]) - (position.x + s.x0) + 1
}

func (g *occupancyGrid) isFree(shapeFootprint *footprint, position cellPosition) bool {
	return position.x >= 0 && position.y >= 0 && position.x+shapeFootprint.width <= g.width &&
		position.y+shapeFootprint.height <= g.height &&
		!slices.ContainsFunc(
			shapeFootprint.spans,
			func(cellSpan span) bool { return g.measureOverlap(cellSpan, position) > 0 },
		)
}

// FindUsableVolume returns the box of maximum base area that is at least marginMM from the bed's edge and excluded
// area.
func FindUsableVolume(bed profile.Bed, marginMM float64) mesh.Vec {
	cellMM := chooseCellSize(bed)
	grid := newOccupancyGrid(bed, cellMM, marginMM)
	volume := mesh.Vec{Z: bed.HeightMM}
	for x := range grid.width {
		for front := range grid.height {
			// Start a rectangle only at a row that is wider than the previous row.
			countFreeCells := func(y int) int { return x - int(grid.nearestOccupied[y*grid.width+x]) }
			if front > 0 && countFreeCells(front-1) >= countFreeCells(front) {
				continue
			}
			for y, width := front, countFreeCells(front); y < grid.height && width > 0; y++ {
				width = min(width, countFreeCells(y))
				if size := (mesh.Vec{
					X: float64(width) * cellMM,
					Y: float64(y-front+1) * cellMM,
					Z: volume.Z,
				}); size.X*size.Y > volume.X*volume.Y {
					volume = size
				}
			}
		}
	}
	return volume
}

// chooseCellSize returns a cell size in mm that limits the grid of bed to 1,600 cells per axis.
func chooseCellSize(bed profile.Bed) float64 {
	size := Extent(bed.Outline).Size()
	return 0.25 * math.Ceil(max(size.X, size.Y, 1)/400)
}
