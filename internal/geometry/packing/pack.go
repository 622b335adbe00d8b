// Package packing arranges parts on beds by their actual outlines.
//
// An outline is the set of grid cells that a part's projection onto the bed touches, so parts are never closer than the
// spacing, outside the bed, or in its excluded area. The result is deterministic.
package packing

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/slicing/profile"
)

// RotationMode selects the allowed rotations about Z.
type RotationMode string

// The values of RotationMode.
const (
	RotateNone    RotationMode = "none"
	RotateQuarter RotationMode = "quarter"
	RotateAny     RotationMode = "any"
)

// Piece is one object to place, with its number of copies.
type Piece struct {
	Parts     []threemf.Part
	CopyCount int
}

// Options holds the bed and the packing constraints.
type Options struct {
	Bed profile.Bed
	// SpacingMM is the minimum distance between parts. MarginMM is the minimum distance to the bed's edge and excluded
	// area.
	SpacingMM, MarginMM float64
	RotationMode        RotationMode
}

// Placement is one copy on a plate.
type Placement struct {
	PieceIndex      int
	RotationDegrees float64
	// Transform maps the piece to its position on the bed, and does not change Z.
	Transform mesh.Transform
}

// Plate is one layout, to be printed RepeatCount times.
type Plate struct {
	Placements  []Placement
	RepeatCount int
}

// TooLargeError identifies a piece that does not fit an empty bed.
type TooLargeError struct{ PieceIndex int }

func (e TooLargeError) Error() string {
	return fmt.Sprintf("piece %d does not fit the bed", e.PieceIndex+1)
}

// shape is a piece with its lazily computed footprints.
type shape struct {
	pieceIndex, remainingCount int
	unrotated                  *footprint
	getAlignmentAngle          func() float64
	rotations                  map[float64]*footprint
}

type placedShape struct {
	shape     *shape
	footprint *footprint
	position  cellPosition
}

// strategy is one way to fill a plate: the candidate angles and the scoring of positions.
type strategy struct {
	angles []float64
	// isAxisAligned makes the angles relative to the rotation that minimizes the piece's bounding box.
	isAxisAligned bool
	// heightWeight is the fraction of a footprint's height that is added to its Y when positions are compared.
	heightWeight float64
	// keepOutArea is an additional area that is left empty. Excluding the strip beside the bed's excluded area keeps
	// rows aligned, which can fit more parts.
	keepOutArea mesh.Box
}

type packer struct {
	Options
	cellMM      float64
	emptyGrid   *occupancyGrid
	shapes      []*shape
	paddedSpans map[*footprint][]span
}

// Arrange returns plates that hold all copies of pieces on options.Bed. It fills them sequentially, each with the most
// copies that any strategy fits.
func Arrange(ctx context.Context, pieces []Piece, options Options) (plates []Plate, err error) {
	bed := Extent(options.Bed.Outline)
	p := &packer{Options: options, cellMM: chooseCellSize(options.Bed), paddedSpans: map[*footprint][]span{}}
	p.emptyGrid = newOccupancyGrid(options.Bed, p.cellMM, options.MarginMM)
	for i, piece := range pieces {
		box := threemf.ComputeBounds(piece.Parts)
		if max(box.Size().X, box.Size().Y) > bed.Size().Len() {
			return nil, TooLargeError{i}
		}
		s := &shape{
			pieceIndex:     i,
			remainingCount: piece.CopyCount,
			unrotated:      computeFootprint(piece.Parts, box, p.cellMM),
		}
		s.getAlignmentAngle = sync.OnceValue(s.unrotated.findAlignmentAngle)
		s.rotations = map[float64]*footprint{0: s.unrotated}
		p.shapes = append(p.shapes, s)
	}
	slices.SortStableFunc(
		p.shapes,
		func(a, b *shape) int { return cmp.Compare(b.unrotated.cellCount, a.unrotated.cellCount) },
	)
	for {
		p.shapes = slices.DeleteFunc(p.shapes, func(s *shape) bool { return s.remainingCount <= 0 })
		if len(p.shapes) == 0 {
			return plates, nil
		}
		layout := p.findFullestLayout(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if len(layout) == 0 {
			return nil, TooLargeError{p.shapes[0].pieceIndex}
		}
		plate := Plate{RepeatCount: math.MaxInt}
		usedCounts := map[*shape]int{}
		for _, item := range p.centerLayout(layout) {
			usedCounts[item.shape]++
			to := bed.Min.Add(mesh.Vec{X: float64(item.position.x), Y: float64(item.position.y)}.Scale(p.cellMM))
			plate.Placements = append(plate.Placements, Placement{
				item.shape.pieceIndex,
				item.footprint.angle,
				item.footprint.toGrid.Then(mesh.NewTranslation(to)),
			})
			plate.RepeatCount = min(plate.RepeatCount, item.shape.remainingCount/usedCounts[item.shape])
		}
		for s, count := range usedCounts {
			s.remainingCount -= count * plate.RepeatCount
		}
		plates = append(plates, plate)
	}
}

// listStrategies returns the strategies in order of increasing rotation. The first one that places every copy is used.
func (p *packer) listStrategies() []strategy {
	strategies := p.listFixedAngleStrategies(0)
	if p.RotationMode == RotateNone {
		return strategies
	}
	strategies = append(strategies, p.listFixedAngleStrategies(90)[1:]...)
	addStrategies := func(from float64, isAxisAligned bool) {
		for _, angles := range [][]float64{{from}, {from + 90}, {from, from + 180}, {from + 90, from + 270}} {
			strategies = append(strategies, strategy{angles: angles, isAxisAligned: isAxisAligned, heightWeight: 0.5})
		}
		for _, heightWeight := range []float64{0, 1} {
			strategies = append(strategies, strategy{
				angles:        []float64{from, from + 90, from + 180, from + 270},
				isAxisAligned: isAxisAligned,
				heightWeight:  heightWeight,
			})
		}
	}
	addStrategies(0, false)
	if p.RotationMode == RotateQuarter {
		return strategies
	}
	addStrategies(0, true)
	// Fine angle steps improve the result when a few shapes repeat. With many shapes they only add time and memory.
	const maxShapesForFineSteps = 6
	step := 45.0
	if len(p.shapes) <= maxShapesForFineSteps {
		step = 15
		for from := step; from < 90; from += step {
			addStrategies(from, true)
		}
	}
	var allAngles []float64
	for angle := 0.0; angle < 360; angle += step {
		allAngles = append(allAngles, angle)
	}
	for _, heightWeight := range []float64{0, 0.5, 1} {
		strategies = append(strategies, strategy{angles: allAngles, isAxisAligned: true, heightWeight: heightWeight})
	}
	return strategies
}

// listFixedAngleStrategies returns the strategies that use one angle for every piece.
func (p *packer) listFixedAngleStrategies(angle float64) []strategy {
	strategies := []strategy{{angles: []float64{angle}}}
	if len(p.Bed.Excluded) > 0 {
		bed := Extent(p.Bed.Outline)
		horizontalStrip := Extent(p.Bed.Excluded)
		verticalStrip := Extent(p.Bed.Excluded)
		horizontalStrip.Min.X, horizontalStrip.Max.X = bed.Min.X, bed.Max.X
		verticalStrip.Min.Y, verticalStrip.Max.Y = bed.Min.Y, bed.Max.Y
		strategies = append(
			strategies,
			strategy{angles: []float64{angle}, keepOutArea: horizontalStrip},
			strategy{angles: []float64{angle}, keepOutArea: verticalStrip},
		)
	}
	return strategies
}

func (p *packer) findFullestLayout(ctx context.Context) (bestLayout []placedShape) {
	requestedCount, maxCoveredCellCount := 0, 0
	for _, s := range p.shapes {
		requestedCount += s.remainingCount
	}
	for _, chosenStrategy := range p.listStrategies() {
		layout := p.fillPlate(ctx, p.emptyGrid.clone(), chosenStrategy)
		coveredCellCount := 0
		if len(layout) == requestedCount {
			return p.compactLayout(ctx, layout, chosenStrategy)
		}
		for _, item := range layout {
			coveredCellCount += item.shape.unrotated.cellCount
		}
		if coveredCellCount > maxCoveredCellCount {
			bestLayout, maxCoveredCellCount = layout, coveredCellCount
		}
	}
	return bestLayout
}

func (p *packer) fillPlate(ctx context.Context, grid *occupancyGrid, chosenStrategy strategy) (layout []placedShape) {
	if chosenStrategy.keepOutArea != (mesh.Box{}) {
		grid.excludeBox(chosenStrategy.keepOutArea)
	}
	for _, s := range p.shapes {
		// Cells are never freed, so each footprint's search resumes at its previous position.
		var candidates []placedShape
		for _, angle := range chosenStrategy.angles {
			if chosenStrategy.isAxisAligned {
				angle = math.Mod(angle+s.getAlignmentAngle(), 360)
			}
			if s.rotations[angle] == nil {
				s.rotations[angle] = s.unrotated.rotate(angle, p.cellMM)
			}
			candidates = append(candidates, placedShape{shape: s, footprint: s.rotations[angle]})
		}
		for n := 0; n < s.remainingCount && ctx.Err() == nil; n++ {
			feasiblePlacements := candidates[:0]
			for _, candidate := range candidates {
				if position, found := grid.findFreePosition(candidate.footprint, candidate.position); found {
					feasiblePlacements = append(feasiblePlacements, placedShape{s, candidate.footprint, position})
				}
			}
			candidates = feasiblePlacements
			if len(candidates) == 0 {
				break
			}
			computeRowScore := func(o placedShape) float64 {
				return float64(o.position.y) + chosenStrategy.heightWeight*float64(o.footprint.height)
			}
			bestPlacement := slices.MinFunc(candidates, func(a, b placedShape) int {
				return cmp.Or(cmp.Compare(computeRowScore(a), computeRowScore(b)), a.position.x-b.position.x)
			})
			if p.paddedSpans[bestPlacement.footprint] == nil {
				p.paddedSpans[bestPlacement.footprint] = bestPlacement.footprint.dilate(p.SpacingMM / p.cellMM)
			}
			for _, cellSpan := range p.paddedSpans[bestPlacement.footprint] {
				grid.occupySpan(span{
					cellSpan.y + bestPlacement.position.y,
					cellSpan.x0 + bestPlacement.position.x,
					cellSpan.x1 + bestPlacement.position.x,
				})
			}
			layout = append(layout, bestPlacement)
		}
	}
	return layout
}

func measureLayout(layout []placedShape) (low, high cellPosition) {
	low = cellPosition{math.MaxInt, math.MaxInt}
	for _, item := range layout {
		low = cellPosition{min(low.x, item.position.x), min(low.y, item.position.y)}
		high = cellPosition{
			max(high.x, item.position.x+item.footprint.width),
			max(high.y, item.position.y+item.footprint.height),
		}
	}
	return low, high
}

// compactLayout repacks bestLayout, a partly filled plate, with chosenStrategy on narrower grids. It returns the layout
// with the smallest diagonal, which shortens travel moves.
func (p *packer) compactLayout(ctx context.Context, bestLayout []placedShape, chosenStrategy strategy) []placedShape {
	measureDiagonal := func(layout []placedShape) float64 {
		low, high := measureLayout(layout)
		return math.Hypot(float64(high.x-low.x), float64(high.y-low.y))
	}
	for tenths := 1; tenths <= 8 && len(bestLayout) > 1; tenths++ {
		grid := p.emptyGrid.clone()
		side := p.emptyGrid.width * tenths / 20
		for y := range grid.height {
			grid.occupySpan(span{y, 0, side})
			grid.occupySpan(span{y, grid.width - side, grid.width})
		}
		if layout := p.fillPlate(
			ctx,
			grid,
			chosenStrategy,
		); len(layout) == len(bestLayout) &&
			measureDiagonal(layout) < measureDiagonal(bestLayout) {
			bestLayout = layout
		}
	}
	return bestLayout
}

// centerLayout returns layout moved as far toward the bed's center as the occupied cells allow.
func (p *packer) centerLayout(layout []placedShape) []placedShape {
	low, high := measureLayout(layout)
	dx := (p.emptyGrid.width - low.x - high.x) / 2
	dy := (p.emptyGrid.height - low.y - high.y) / 2
	for _, offset := range []cellPosition{{dx, dy}, {0, dy}, {dx, 0}, {dx / 2, dy / 2}} {
		translatedLayout := slices.Clone(layout)
		for i := range translatedLayout {
			translatedLayout[i].position = cellPosition{
				translatedLayout[i].position.x + offset.x,
				translatedLayout[i].position.y + offset.y,
			}
		}
		if !slices.ContainsFunc(
			translatedLayout,
			func(item placedShape) bool { return !p.emptyGrid.isFree(item.footprint, item.position) },
		) {
			return translatedLayout
		}
	}
	return layout
}
