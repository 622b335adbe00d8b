package orientation

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/printherd/printherd/internal/geometry/mesh"
)

const flatFaceCount, hullFaceCount, hullProbeCount = 30, 130, 600

// listCandidateDirections returns the candidate up directions. Flat faces are taken from m and not from decimatedMesh,
// because they must be exact.
func listCandidateDirections(m, decimatedMesh *mesh.Mesh) []mesh.Vec {
	directions := []mesh.Vec{{Z: 1}, {Z: -1}, {X: 1}, {X: -1}, {Y: 1}, {Y: -1}}
	for _, normal := range findLargestNormals(m, flatFaceCount) {
		directions = appendDistinctDirection(directions, normal.Scale(-1), 0.05)
	}
	limit := len(directions) + hullFaceCount
	for _, normal := range findLargestNormals(buildConvexHull(findExtremeVertices(decimatedMesh)), 4*hullFaceCount) {
		if len(directions) < limit {
			directions = appendDistinctDirection(directions, normal.Scale(-1), 2)
		}
	}
	return directions
}

func appendDistinctDirection(directions []mesh.Vec, up mesh.Vec, minAngleDegrees float64) []mesh.Vec {
	minCosine := math.Cos(minAngleDegrees * math.Pi / 180)
	if slices.ContainsFunc(directions, func(other mesh.Vec) bool { return other.Dot(up) > minCosine }) {
		return directions
	}
	return append(directions, up)
}

// findLargestNormals returns up to count face normals of m with the largest total area.
func findLargestNormals(m *mesh.Mesh, count int) []mesh.Vec {
	sums := map[uint32]mesh.Vec{}
	quantize := func(v float64) uint32 { return uint32(v*200 + 200.5) }
	for _, t := range m.Triangles {
		a, b, c := m.TriangleVertices(t)
		n := b.Sub(a).Cross(c.Sub(a))
		u := n.Normalize()
		key := quantize(u.X)<<20 | quantize(u.Y)<<10 | quantize(u.Z)
		sums[key] = sums[key].Add(n)
	}
	normals := slices.SortedFunc(maps.Values(sums), func(a, b mesh.Vec) int {
		return cmp.Or(
			cmp.Compare(b.Dot(b), a.Dot(a)),
			cmp.Compare(a.Z, b.Z),
			cmp.Compare(a.Y, b.Y),
			cmp.Compare(a.X, b.X),
		)
	})
	normals = normals[:min(len(normals), count)]
	for i, n := range normals {
		normals[i] = n.Normalize()
	}
	return normals
}

// decimateMesh returns m with the vertices in each cell of a grid merged, or m itself if it has at most
// coarseTriangleCount triangles.
func decimateMesh(m *mesh.Mesh) *mesh.Mesh {
	if len(m.Triangles) <= coarseTriangleCount {
		return m
	}
	box := m.Bounds(mesh.Identity())
	cellSize := max(math.Sqrt(3*m.Area()/coarseTriangleCount), box.Size().Len()/1000, 1e-9)
	vertexIndexByCell := map[uint32]uint32{}
	mergedIndexes := make([]uint32, len(m.Vertices))
	out := &mesh.Mesh{}
	for i, p := range m.Vertices {
		v := p.Vec().Sub(box.Min).Scale(1 / cellSize)
		key := uint32(v.X)<<20 | uint32(v.Y)<<10 | uint32(v.Z)
		vertexIndex, found := vertexIndexByCell[key]
		if !found {
			// Use an original vertex and not a mean, so that flat faces stay flat.
			vertexIndex = uint32(len(out.Vertices))
			out.Vertices = append(out.Vertices, p)
			vertexIndexByCell[key] = vertexIndex
		}
		mergedIndexes[i] = vertexIndex
	}
	for _, t := range m.Triangles {
		t = (mesh.Triangle{mergedIndexes[t[0]], mergedIndexes[t[1]], mergedIndexes[t[2]]})
		if !t.IsDegenerate() {
			out.Triangles = append(out.Triangles, t)
		}
	}
	return out
}

// findExtremeVertices returns the extreme vertices of m along hullProbeCount directions that are uniformly distributed
// over the sphere.
func findExtremeVertices(m *mesh.Mesh) (points []mesh.Point) {
	for i := range hullProbeCount {
		z := 1 - (2*float64(i)+1)/hullProbeCount
		sin, cos := math.Sincos(float64(i) * math.Pi * (3 - math.Sqrt(5)))
		direction := mesh.Vec{X: cos * math.Sqrt(1-z*z), Y: sin * math.Sqrt(1-z*z), Z: z}
		if p := findFarthestPoint(m.Vertices, direction.Dot); !slices.Contains(points, p) {
			points = append(points, p)
		}
	}
	return points
}

func findFarthestPoint(points []mesh.Point, measureDistance func(mesh.Vec) float64) (best mesh.Point) {
	maxValue := math.Inf(-1)
	for _, p := range points {
		if r := measureDistance(p.Vec()); r > maxValue {
			best, maxValue = p, r
		}
	}
	return best
}

// buildConvexHull returns the convex hull of points. It adds them incrementally, starting from a double-sided triangle.
func buildConvexHull(points []mesh.Point) *mesh.Mesh {
	a := points[0].Vec()
	b := findFarthestPoint(points, func(p mesh.Vec) float64 { return p.Sub(a).Len() }).Vec()
	c := findFarthestPoint(points, func(p mesh.Vec) float64 { return p.Sub(a).Cross(b.Sub(a)).Len() }).Vec()
	d := findFarthestPoint(points, func(p mesh.Vec) float64 { return math.Abs(p.Sub(a).Dot(b.Sub(a).Cross(c.Sub(a)))) })
	h := &mesh.Mesh{
		Vertices:  append([]mesh.Point{a.Point(), b.Point(), c.Point(), d}, points...),
		Triangles: []mesh.Triangle{{0, 1, 2}, {0, 2, 1}},
	}
	tolerance := 1e-6 * b.Sub(a).Len()
	// Rounding can produce an inconsistent horizon, and the triangle limit bounds the resulting growth.
	for i := 3; i < len(h.Vertices) && len(h.Triangles) < 8*hullProbeCount; i++ {
		var visibleEdges [][2]uint32
		h.Triangles = slices.DeleteFunc(h.Triangles, func(t mesh.Triangle) bool {
			p, q, r := h.TriangleVertices(t)
			isVisible := q.Sub(p).Cross(r.Sub(p)).Normalize().Dot(h.Vertices[i].Vec().Sub(p)) > tolerance
			if isVisible {
				visibleEdges = append(visibleEdges, [2]uint32{t[0], t[1]}, [2]uint32{t[1], t[2]}, [2]uint32{t[2], t[0]})
			}
			return isVisible
		})
		for _, e := range visibleEdges {
			if !slices.Contains(visibleEdges, [2]uint32{e[1], e[0]}) {
				h.Triangles = append(h.Triangles, mesh.Triangle{e[0], e[1], uint32(i)})
			}
		}
	}
	return h
}
