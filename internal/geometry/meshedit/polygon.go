package meshedit

import (
	"cmp"
	"math"
	"slices"

	"github.com/printherd/printherd/internal/geometry/mesh"
)

// corner is a mesh vertex projected onto a plane.
type corner struct {
	x, y   float64
	vertex uint32
}

// ring is a closed outline: counter-clockwise around material, clockwise around a hole.
type ring []corner

// computeCross returns twice the signed area of the triangle a, b, c.
func computeCross(a, b, c corner) float64 { return (b.x-a.x)*(c.y-a.y) - (b.y-a.y)*(c.x-a.x) }

func computeDistance(a, b corner) float64 {
	return math.Sqrt((a.x-b.x)*(a.x-b.x) + (a.y-b.y)*(a.y-b.y))
}

func compareX(a, b corner) int { return cmp.Compare(a.x, b.x) }

func (r ring) computeArea() (sum float64) {
	for i := 2; i < len(r); i++ {
		sum += computeCross(r[0], r[i-1], r[i]) / 2
	}
	return sum
}

// findCrossing returns the X at which the edge from a to b crosses the Y of p.
func findCrossing(a, b, p corner) (x float64, isCrossing bool) {
	if (a.y > p.y) == (b.y > p.y) {
		return 0, false
	}
	return a.x + (p.y-a.y)/(b.y-a.y)*(b.x-a.x), true
}

func (r ring) contains(p corner) (isInside bool) {
	for i, a := range r {
		if x, isCrossing := findCrossing(a, r[(i+1)%len(r)], p); isCrossing && x > p.x {
			isInside = !isInside
		}
	}
	return isInside
}

// region is an outline with its holes.
type region struct {
	outer ring
	holes []ring
	// grossArea is the area inside outer.
	grossArea float64
}

// groupRegions returns rings grouped into regions, with each hole assigned to the smallest outline that contains it. A
// hole that no outline contains becomes a separate region.
func groupRegions(rings []ring) []region {
	var result, orphanHoles []region
	for _, r := range rings {
		if area := r.computeArea(); area >= 0 {
			result = append(result, region{outer: r, grossArea: area})
		}
	}
	slices.SortStableFunc(result, func(a, b region) int { return cmp.Compare(a.grossArea, b.grossArea) })
	for _, r := range rings {
		area := r.computeArea()
		if area >= 0 {
			continue
		}
		if i := slices.IndexFunc(
			result,
			func(g region) bool { return g.grossArea > -area && g.outer.contains(r[0]) },
		); i >= 0 {
			result[i].holes = append(result[i].holes, r)
		} else {
			orphanHoles = append(orphanHoles, region{outer: r, grossArea: area})
		}
	}
	return append(result, orphanHoles...)
}

// triangulateRings returns triangles that use each edge of rings once, in its own direction. This also holds for
// intersecting rings, so a filled opening is always closed.
func triangulateRings(rings []ring) (triangles []mesh.Triangle) {
	for _, g := range groupRegions(rings) {
		slices.SortStableFunc(
			g.holes,
			func(a, b ring) int { return compareX(slices.MaxFunc(b, compareX), slices.MaxFunc(a, compareX)) },
		)
		outline := slices.Clone(g.outer)
		for _, hole := range g.holes {
			outline = outline.bridgeHole(hole)
		}
		if g.grossArea < 0 {
			for i := range outline {
				outline[i].x = -outline[i].x
			}
		}
		triangles = outline.triangulate(triangles)
	}
	return triangles
}

// bridgeHole returns the outline r with hole spliced in, by a bridge from the hole's rightmost corner to a visible
// outline corner.
func (r ring) bridgeHole(hole ring) ring {
	start := slices.Index(hole, slices.MaxFunc(hole, compareX))
	from := hole[start]
	intersection := corner{x: math.Inf(1), y: hole[start].y}
	to := 0
	for i, a := range r {
		next := (i + 1) % len(r)
		if x, isCrossing := findCrossing(
			a,
			r[next],
			from,
		); isCrossing && a.y < r[next].y && x >= from.x &&
			x < intersection.x {
			intersection.x, to = x, i
			if r[next].x > a.x {
				to = next
			}
		}
	}
	// Of the corners that occlude the edge's endpoint, the one nearest to the ray is visible.
	end, bestSlope := r[to], math.Inf(1)
	for i, p := range r {
		sides := [3]float64{
			computeCross(from, intersection, p),
			computeCross(intersection, end, p),
			computeCross(end, from, p),
		}
		isInside := slices.Min(sides[:]) >= 0 || slices.Max(sides[:]) <= 0
		if !isInside || p.x <= from.x || p.x > max(end.x, intersection.x) || !r.isInInteriorAngle(i, from) {
			continue
		}
		if slope := math.Abs(p.y-from.y) / (p.x - from.x); slope < bestSlope || (slope == bestSlope && p.x < r[to].x) {
			to, bestSlope = i, slope
		}
	}
	return slices.Insert(r, to+1, slices.Concat(hole[start:], hole[:start+1], ring{r[to]})...)
}

// isInInteriorAngle reports whether p lies on the material's side of corner i.
func (r ring) isInInteriorAngle(i int, p corner) bool {
	previous := r[(i+len(r)-1)%len(r)]
	current := r[i]
	following := r[(i+1)%len(r)]
	if computeCross(previous, current, following) > 0 {
		return computeCross(previous, current, p) >= 0 && computeCross(current, following, p) >= 0
	}
	return computeCross(previous, current, p) >= 0 || computeCross(current, following, p) >= 0
}

// edge is a directed pair of vertex indices.
type edge [2]uint32

// chainLoops returns the closed loops that edges form, each of which visits no vertex twice. It discards open chains.
func chainLoops(edges []edge) (closedLoops [][]uint32) {
	outgoing := map[uint32][]uint32{}
	for _, e := range edges {
		outgoing[e[0]] = append(outgoing[e[0]], e[1])
	}
	for _, e := range edges {
		path := []uint32{e[0]}
		pathIndex := map[uint32]int{e[0]: 0}
		for current := e[0]; len(outgoing[current]) > 0; {
			next := outgoing[current][0]
			outgoing[current], current = outgoing[current][1:], next
			i, isVisited := pathIndex[current]
			if !isVisited {
				pathIndex[current] = len(path)
				path = append(path, current)
				continue
			}
			closedLoops = append(closedLoops, slices.Clone(path[i:]))
			for _, vertex := range path[i+1:] {
				delete(pathIndex, vertex)
			}
			path = path[:i+1]
		}
	}
	return closedLoops
}

// projectLoop returns loop, which indexes the vertices of m, projected onto the plane with the given normal.
func projectLoop(m *mesh.Mesh, loop []uint32, normal mesh.Vec) ring {
	rotation := mesh.NewRotationToZ(normal)
	r := make(ring, len(loop))
	for i, vertex := range loop {
		p := rotation.Apply(m.Vertices[vertex].Vec())
		r[i] = corner{p.X, p.Y, vertex}
	}
	return r
}

// Extrude returns the mesh of outlines extruded from Z 0 to height. They are counter-clockwise around material, and
// clockwise around holes.
func Extrude(outlines [][][2]float64, height float64) *mesh.Mesh {
	m := &mesh.Mesh{}
	var rings []ring
	for _, outline := range outlines {
		var r ring
		first := uint32(len(m.Vertices))
		for i, p := range outline {
			current := first + uint32(2*i)
			next := first + uint32(2*((i+1)%len(outline)))
			m.Vertices = append(
				m.Vertices,
				mesh.Vec{X: p[0], Y: p[1]}.Point(),
				mesh.Vec{X: p[0], Y: p[1], Z: height}.Point(),
			)
			m.Triangles = append(
				m.Triangles,
				mesh.Triangle{current, next, next + 1},
				mesh.Triangle{current, next + 1, current + 1},
			)
			r = append(r, corner{p[0], p[1], current})
		}
		rings = append(rings, r)
	}
	for _, t := range triangulateRings(rings) {
		m.Triangles = append(m.Triangles, reverseWinding(t), mesh.Triangle{t[0] + 1, t[1] + 1, t[2] + 1})
	}
	return m
}

func reverseWinding(t mesh.Triangle) mesh.Triangle { return mesh.Triangle{t[0], t[2], t[1]} }
