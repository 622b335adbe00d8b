// Package packingtest checks layouts by exact geometry, independently of the packer's grid.
package packingtest

import (
	"math"

	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
)

// Outline is a part's projection onto the bed: its upward-facing triangles.
type Outline [][3]mesh.Vec

// ProjectItems returns the outline of each of items.
func ProjectItems(items []threemf.Item) (outlines []Outline) {
	for _, item := range items {
		var outline Outline
		m := threemf.Merge(item.Parts)
		for _, t := range m.Triangles {
			a, b, c := m.TriangleVertices(t)
			a.Z, b.Z, c.Z = 0, 0, 0
			if b.Sub(a).Cross(c.Sub(a)).Z > 1e-6 {
				outline = append(outline, [3]mesh.Vec{a, b, c})
			}
		}
		outlines = append(outlines, outline)
	}
	return outlines
}

// NewBoxOutline returns the outline of a box.
func NewBoxOutline(b mesh.Box) Outline {
	low := mesh.Vec{X: b.Min.X, Y: b.Min.Y}
	high := mesh.Vec{X: b.Max.X, Y: b.Max.Y}
	return Outline{{low, {X: high.X, Y: low.Y}, high}, {low, high, {X: low.X, Y: high.Y}}}
}

// MeasureMinGap returns the minimum distance between any two outlines, which is negative if they overlap.
func MeasureMinGap(outlines []Outline) float64 {
	minDistance := math.Inf(1)
	for i, first := range outlines {
		for _, second := range outlines[:i] {
			for _, a := range first {
				for _, b := range second {
					if distance := max(measureSeparation(a, b), measureSeparation(b, a)); distance <= 0 {
						minDistance = min(minDistance, distance)
					} else if distance < minDistance {
						minDistance = min(minDistance, measureCornerToEdge(a, b), measureCornerToEdge(b, a))
					}
				}
			}
		}
	}
	return minDistance
}

// measureSeparation returns the largest distance by which all of b lies outside one edge of a.
func measureSeparation(a, b [3]mesh.Vec) float64 {
	maxDistance := math.Inf(-1)
	for i, from := range a {
		normal := a[(i+1)%3].Sub(from).Cross(mesh.Vec{Z: 1}).Normalize()
		maxDistance = max(
			maxDistance,
			min(b[0].Sub(from).Dot(normal), b[1].Sub(from).Dot(normal), b[2].Sub(from).Dot(normal)),
		)
	}
	return maxDistance
}

func measureCornerToEdge(a, b [3]mesh.Vec) float64 {
	minDistance := math.Inf(1)
	for _, p := range a {
		for i, from := range b {
			edge := b[(i+1)%3].Sub(from)
			fraction := min(1, max(0, p.Sub(from).Dot(edge)/edge.Dot(edge)))
			minDistance = min(minDistance, p.Sub(from.Add(edge.Scale(fraction))).Len())
		}
	}
	return minDistance
}
