// Package meshedit cuts, splits, repairs and builds closed meshes.
//
// The pieces of a solid are solids whose volumes sum to the original volume: both sides of a cut get the same cap. No
// function modifies its input mesh.
package meshedit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/printherd/printherd/internal/geometry/mesh"
)

// MaxPieces is the maximum number of pieces that Split returns.
const MaxPieces = 64

// ErrNoIntersection means that the entire model is on one side of the plane.
var ErrNoIntersection = errors.New("the plane does not intersect the model")

// Plane is the set of points p for which p·Normal equals Offset. Normal has length 1, and points toward Halves.Above.
type Plane struct {
	Normal mesh.Vec
	Offset float64
}

// Island is one connected area of a cross-section.
type Island struct {
	AreaMM2 float64
	// SizeMM is the extent in the plane: along X and Y for a horizontal plane.
	SizeMM [2]float64
}

// Halves is the result of Cut: the solids on both sides of the plane.
type Halves struct {
	Below, Above *mesh.Mesh
	// Islands is the cross-section, largest first.
	Islands []Island
}

// AreaMM2 is the area of the cut.
func (h Halves) AreaMM2() (sum float64) {
	for _, island := range h.Islands {
		sum += island.AreaMM2
	}
	return sum
}

// clearanceMM is the preferred minimum distance from the plane to any vertex, so that no two cut points round to the
// same point.
const clearanceMM = 0.002

// Cut cuts the solid m at plane, and returns both halves, capped. A plane through vertices is offset by at most 0.02
// mm, to the side with the smaller cross-section, so that a cut along a flat face leaves no zero-thickness piece.
func Cut(m *mesh.Mesh, plane Plane) (Halves, error) {
	heights := make([]float64, len(m.Vertices))
	for i, p := range m.Vertices {
		heights[i] = p.Vec().Dot(plane.Normal) - plane.Offset
	}
	if len(heights) == 0 || slices.Min(heights) > -clearanceMM || slices.Max(heights) < clearanceMM {
		return Halves{}, ErrNoIntersection
	}
	var bestHalves Halves
	for _, level := range findClearLevels(heights) {
		halves := cutAtLevel(m, heights, level, plane.Normal)
		if len(halves.Below.Triangles) > 0 && len(halves.Above.Triangles) > 0 &&
			(bestHalves.Below == nil || halves.AreaMM2() < bestHalves.AreaMM2()) {
			bestHalves = halves
		}
	}
	if bestHalves.Below == nil {
		return bestHalves, ErrNoIntersection
	}
	return bestHalves, nil
}

// findClearLevels returns the candidate plane offsets for vertices at heights above the plane: 0 if no vertex is near
// the plane, and otherwise the nearest offset on each side that has no vertex nearby.
func findClearLevels(heights []float64) (levels []float64) {
	const stepCount = 10
	nearHeights := slices.DeleteFunc(
		slices.Clone(heights),
		func(h float64) bool { return math.Abs(h) > (stepCount+1)*clearanceMM },
	)
	measureClearance := func(level float64) float64 {
		minDistance := clearanceMM / 2
		for _, h := range nearHeights {
			minDistance = min(minDistance, math.Abs(h-level))
		}
		return minDistance
	}
	if measureClearance(0) == clearanceMM/2 {
		return []float64{0}
	}
	for _, step := range []float64{clearanceMM, -clearanceMM} {
		bestLevel := step
		for i := 2.0; i <= stepCount; i++ {
			if measureClearance(i*step) > measureClearance(bestLevel) {
				bestLevel = i * step
			}
		}
		levels = append(levels, bestLevel)
	}
	return levels
}

func cutAtLevel(m *mesh.Mesh, heights []float64, level float64, normal mesh.Vec) Halves {
	combined := &mesh.Mesh{Vertices: slices.Clone(m.Vertices)}
	cutVertices := map[edge]uint32{}
	splitEdge := func(a, b uint32) uint32 {
		a, b = min(a, b), max(a, b)
		vertex, found := cutVertices[edge{a, b}]
		if !found {
			from, to := m.Vertices[a].Vec(), m.Vertices[b].Vec()
			vertex = uint32(len(combined.Vertices))
			cutVertices[edge{a, b}] = vertex
			combined.Vertices = append(
				combined.Vertices,
				from.Add(to.Sub(from).Scale((level-heights[a])/(heights[b]-heights[a]))).Point(),
			)
		}
		return vertex
	}
	classifyVertex := func(vertex uint32) int {
		if heights[vertex] > level {
			return 1
		}
		return 0
	}
	var sides [2][]mesh.Triangle
	var boundaryEdges []edge // in the winding order of the lower half's cap
	for _, t := range m.Triangles {
		if t.IsDegenerate() {
			continue
		}
		if s := classifyVertex(t[0]); s == classifyVertex(t[1]) && s == classifyVertex(t[2]) {
			sides[s] = append(sides[s], t)
			continue
		}
		for classifyVertex(t[1]) != classifyVertex(t[2]) {
			t = mesh.Triangle{t[1], t[2], t[0]}
		}
		singleVertexSide := classifyVertex(t[0])
		p := splitEdge(t[0], t[1])
		q := splitEdge(t[2], t[0])
		sides[singleVertexSide] = append(sides[singleVertexSide], mesh.Triangle{t[0], p, q})
		sides[1-singleVertexSide] = append(
			sides[1-singleVertexSide],
			mesh.Triangle{p, t[1], t[2]},
			mesh.Triangle{p, t[2], q},
		)
		boundaryEdges = append(boundaryEdges, [2]edge{{q, p}, {p, q}}[singleVertexSide])
	}
	var rings []ring
	for _, loop := range chainLoops(boundaryEdges) {
		rings = append(rings, projectLoop(combined, loop, normal))
	}
	for _, t := range triangulateRings(rings) {
		sides[0], sides[1] = append(sides[0], t), append(sides[1], reverseWinding(t))
	}
	return Halves{
		Below:   buildSubmesh(combined, sides[0]),
		Above:   buildSubmesh(combined, sides[1]),
		Islands: measureIslands(rings),
	}
}

// buildSubmesh returns a welded mesh that consists of triangles, which index the vertices of m.
func buildSubmesh(m *mesh.Mesh, triangles []mesh.Triangle) *mesh.Mesh {
	out := (&mesh.Mesh{Vertices: m.Vertices, Triangles: triangles}).WeldVertices()
	out.Triangles = slices.DeleteFunc(out.Triangles, mesh.Triangle.IsDegenerate)
	return out
}

func measureIslands(rings []ring) (result []Island) {
	for _, g := range groupRegions(rings) {
		box, area := mesh.NewEmptyBox(), g.grossArea
		for _, p := range g.outer {
			box = box.Union(mesh.Box{Min: mesh.Vec{X: p.x, Y: p.y}, Max: mesh.Vec{X: p.x, Y: p.y}})
		}
		for _, hole := range g.holes {
			area += hole.computeArea()
		}
		result = append(result, Island{math.Abs(area), [2]float64{box.Size().X, box.Size().Y}})
	}
	slices.SortStableFunc(result, func(a, b Island) int { return cmp.Compare(b.AreaMM2, a.AreaMM2) })
	return result
}

// Split returns the solid m cut along the axes into equal pieces no larger than maxSize, with X and Y exchanged if that
// needs fewer pieces. The pieces are not translated.
func Split(ctx context.Context, m *mesh.Mesh, maxSize mesh.Vec) ([]*mesh.Mesh, error) {
	// The 0.1 mm allows for the offset that Cut applies to avoid vertices.
	countAxisPieces := func(length, limit float64) float64 {
		if length <= limit {
			return 1
		}
		return math.Ceil(length / (limit - 0.1))
	}
	size := m.Bounds(mesh.Identity()).Size()
	countPieces := func(maxSize mesh.Vec) float64 {
		return countAxisPieces(
			size.X,
			maxSize.X,
		) * countAxisPieces(
			size.Y,
			maxSize.Y,
		) * countAxisPieces(
			size.Z,
			maxSize.Z,
		)
	}
	if rotated := (mesh.Vec{X: maxSize.Y, Y: maxSize.X, Z: maxSize.Z}); countPieces(rotated) < countPieces(maxSize) {
		maxSize = rotated
	}
	if min(maxSize.X, maxSize.Y, maxSize.Z) < 1 || countPieces(maxSize) > MaxPieces {
		return nil, fmt.Errorf(
			"the model is %.4g x %.4g x %.4g mm, which would require more than %d pieces of %.4g x %.4g x %.4g mm",
			size.X,
			size.Y,
			size.Z,
			MaxPieces,
			maxSize.X,
			maxSize.Y,
			maxSize.Z,
		)
	}
	pieces := []*mesh.Mesh{m}
	for _, axis := range []mesh.Vec{{Z: 1}, {X: 1}, {Y: 1}} {
		for i := 0; i < len(pieces) && ctx.Err() == nil; i++ {
			box := pieces[i].Bounds(mesh.Identity())
			length := box.Size().Dot(axis)
			if n := countAxisPieces(length, maxSize.Dot(axis)); n > 1 {
				halves, err := Cut(pieces[i], Plane{axis, box.Min.Dot(axis) + length/n})
				if err != nil {
					return nil, err
				}
				pieces = slices.Replace(pieces, i, i+1, halves.Below, halves.Above)
			}
		}
	}
	return pieces, ctx.Err()
}
