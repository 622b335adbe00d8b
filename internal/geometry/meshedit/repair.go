package meshedit

import (
	"cmp"
	"math"
	"slices"

	"github.com/printherd/printherd/internal/geometry/mesh"
)

// RepairCounts summarizes the changes that Repair made.
type RepairCounts struct {
	WeldedVertexCount    int `json:"vertices_welded"`
	RemovedTriangleCount int `json:"triangles_removed" doc:"Degenerate, duplicate or isolated."`
	FlippedTriangleCount int `json:"triangles_flipped"`
	FilledHoleCount      int `json:"holes_filled"`
	// WidestHoleMM is the width of the widest hole. It distinguishes a crack from a missing face, for which a planar
	// cap may be wrong.
	WidestHoleMM float64 `json:"widest_hole_mm"`
}

// Repair returns a repaired copy of input and the counts of the repairs. It closes cracks up to weldMM wide, removes
// defective triangles, unifies the winding and fills holes. A valid solid is returned unchanged, including its
// cavities.
func Repair(input *mesh.Mesh, weldMM float64) (*mesh.Mesh, RepairCounts) {
	m, repairs := buildSubmesh(input, input.Triangles), RepairCounts{}
	if !m.CountEdges().IsSolid() {
		repairs.WeldedVertexCount = weldOpenEdges(m, weldMM)
		removeDuplicateTriangles(m)
	}
	repairs.RemovedTriangleCount = len(input.Triangles) - len(m.Triangles)
	originalTriangles := slices.Clone(m.Triangles)
	unifyWinding(m)
	for _, loop := range chainLoops(findUnmatchedEdges(m)) {
		var normal mesh.Vec
		origin := m.Vertices[loop[0]].Vec()
		for i, vertex := range loop {
			from := m.Vertices[vertex].Vec().Sub(origin)
			normal = normal.Add(from.Cross(m.Vertices[loop[(i+1)%len(loop)]].Vec().Sub(origin)))
			repairs.WidestHoleMM = max(repairs.WidestHoleMM, from.Len())
		}
		m.Triangles = projectLoop(m, loop, normal).triangulate(m.Triangles)
		repairs.FilledHoleCount++
	}
	shouldKeep := orientShellsOutward(m)
	var keptTriangles []mesh.Triangle
	for i, t := range m.Triangles {
		if shouldKeep[i] {
			keptTriangles = append(keptTriangles, t)
		}
		if i < len(originalTriangles) && !shouldKeep[i] {
			repairs.RemovedTriangleCount++
		} else if i < len(originalTriangles) && t != originalTriangles[i] {
			repairs.FlippedTriangleCount++
		}
	}
	return buildSubmesh(m, keptTriangles), repairs
}

// edgeUse is one triangle's directed use of an edge.
type edgeUse struct {
	edge       edge // the edge with its lower vertex index first
	triangle   uint32
	isDownward bool
}

// forEachEdge calls visit with the uses of every edge of m.
func forEachEdge(m *mesh.Mesh, visit func([]edgeUse)) {
	edgeUses := make([]edgeUse, 0, 3*len(m.Triangles))
	for i, t := range m.Triangles {
		for k := range 3 {
			if a, b := t[k], t[(k+1)%3]; !t.IsDegenerate() {
				edgeUses = append(edgeUses, edgeUse{edge{min(a, b), max(a, b)}, uint32(i), a > b})
			}
		}
	}
	slices.SortFunc(edgeUses, func(a, b edgeUse) int {
		return cmp.Compare(uint64(a.edge[0])<<32|uint64(a.edge[1]), uint64(b.edge[0])<<32|uint64(b.edge[1]))
	})
	for len(edgeUses) > 0 {
		n := 1
		for n < len(edgeUses) && edgeUses[n].edge == edgeUses[0].edge {
			n++
		}
		visit(edgeUses[:n])
		edgeUses = edgeUses[n:]
	}
}

// weldOpenEdges merges the vertices of open edges of m that are within toleranceMM, and returns the number merged.
// Closed surface is not modified.
func weldOpenEdges(m *mesh.Mesh, toleranceMM float64) (mergedCount int) {
	target := map[uint32]uint32{}
	cells := map[[3]int64][]uint32{}
	findMergeTarget := func(vertex uint32) uint32 {
		p := m.Vertices[vertex].Vec()
		cell := [3]int64{
			int64(math.Floor(p.X / toleranceMM)),
			int64(math.Floor(p.Y / toleranceMM)),
			int64(math.Floor(p.Z / toleranceMM)),
		}
		for i := range int64(27) {
			for _, other := range cells[[3]int64{cell[0] + i%3 - 1, cell[1] + i/3%3 - 1, cell[2] + i/9 - 1}] {
				if m.Vertices[other].Vec().Sub(p).Len() <= toleranceMM {
					mergedCount++
					return other
				}
			}
		}
		cells[cell] = append(cells[cell], vertex)
		return vertex
	}
	forEachEdge(m, func(edgeUses []edgeUse) {
		for _, vertex := range edgeUses[0].edge {
			if _, isMapped := target[vertex]; len(edgeUses)%2 == 1 && !isMapped {
				target[vertex] = findMergeTarget(vertex)
			}
		}
	})
	for i := range m.Triangles {
		for k, vertex := range m.Triangles[i] {
			if to, hasMoved := target[vertex]; hasMoved {
				m.Triangles[i][k] = to
			}
		}
	}
	return mergedCount
}

// removeDuplicateTriangles removes duplicate and degenerate triangles from m. It keeps coincident triangles of opposite
// winding, which occur where two bodies touch.
func removeDuplicateTriangles(m *mesh.Mesh) {
	seen := make(map[mesh.Triangle]bool, len(m.Triangles))
	m.Triangles = slices.DeleteFunc(m.Triangles, func(t mesh.Triangle) bool {
		for t[0] > min(t[1], t[2]) {
			t = mesh.Triangle{t[1], t[2], t[0]}
		}
		isDuplicate := seen[t]
		seen[t] = true
		return isDuplicate || t.IsDegenerate()
	})
}

// forEachPatch calls visit for each set of triangles of m that is connected by edges with exactly two uses. isReversed
// marks those whose winding is opposite to the first of their set.
func forEachPatch(m *mesh.Mesh, visit func(patch []uint32, isReversed []bool)) {
	type adjacency struct {
		to         uint32
		isReversed bool
	}
	adjacencies := make([][3]adjacency, len(m.Triangles))
	degree := make([]uint8, len(m.Triangles))
	forEachEdge(m, func(edgeUses []edgeUse) {
		for i := 0; i < 2 && len(edgeUses) == 2; i++ {
			from := edgeUses[i].triangle
			adjacencies[from][degree[from]] = adjacency{
				edgeUses[1-i].triangle,
				edgeUses[0].isDownward == edgeUses[1].isDownward,
			}
			degree[from]++
		}
	})
	visited := make([]bool, len(m.Triangles))
	isReversed := make([]bool, len(m.Triangles))
	for first := range m.Triangles {
		if visited[first] {
			continue
		}
		patch := []uint32{uint32(first)}
		visited[first] = true
		for i := 0; i < len(patch); i++ {
			for _, neighbor := range adjacencies[patch[i]][:degree[patch[i]]] {
				if !visited[neighbor.to] {
					visited[neighbor.to] = true
					isReversed[neighbor.to] = isReversed[patch[i]] != neighbor.isReversed
					patch = append(patch, neighbor.to)
				}
			}
		}
		visit(patch, isReversed)
	}
}

// unifyWinding sets each patch of m to the winding of the majority of its triangles.
func unifyWinding(m *mesh.Mesh) {
	forEachPatch(m, func(patch []uint32, isReversed []bool) {
		reversedCount := 0
		for _, i := range patch {
			if isReversed[i] {
				reversedCount++
			}
		}
		for _, i := range patch {
			if isReversed[i] == (2*reversedCount <= len(patch)) {
				m.Triangles[i] = reverseWinding(m.Triangles[i])
			}
		}
	})
}

// findUnmatchedEdges returns the directed edges that m lacks for every edge to be used equally often in both
// directions.
func findUnmatchedEdges(m *mesh.Mesh) (missing []edge) {
	forEachEdge(m, func(edgeUses []edgeUse) {
		excessCount, e := 0, edgeUses[0].edge
		for _, u := range edgeUses {
			excessCount--
			if u.isDownward {
				excessCount += 2
			}
		}
		if excessCount < 0 {
			excessCount, e = -excessCount, edge{e[1], e[0]}
		}
		missing = append(missing, slices.Repeat([]edge{e}, excessCount)...)
	})
	return missing
}

// orientShellsOutward reverses each inverted shell of m, together with its cavities. It returns which triangles to
// keep: a shell with no volume is discarded.
func orientShellsOutward(m *mesh.Mesh) (shouldKeep []bool) {
	type shell struct {
		mesh.Mesh
		box        mesh.Box
		volume     float64
		shouldFlip bool
	}
	// Triangles that share any edge are one shell, so that a reversed shell is still closed.
	parent := make([]uint32, len(m.Triangles))
	for i := range parent {
		parent[i] = uint32(i)
	}
	findRoot := func(i uint32) uint32 {
		for ; parent[i] != i; i = parent[i] {
			parent[i] = parent[parent[i]]
		}
		return i
	}
	forEachEdge(m, func(edgeUses []edgeUse) {
		for _, u := range edgeUses[1:] {
			parent[findRoot(u.triangle)] = findRoot(edgeUses[0].triangle)
		}
	})
	byRoot := map[uint32]*shell{}
	var shells []*shell
	for i, t := range m.Triangles {
		s := byRoot[findRoot(uint32(i))]
		if s == nil {
			s = &shell{Vertices: m.Vertices, box: mesh.NewEmptyBox()}
			byRoot[findRoot(uint32(i))] = s
			shells = append(shells, s)
		}
		s.Triangles = append(s.Triangles, t)
		for _, vertex := range t {
			s.box = s.box.Union(mesh.Box{Min: m.Vertices[vertex].Vec(), Max: m.Vertices[vertex].Vec()})
		}
	}
	for _, s := range shells {
		s.volume = s.Volume()
	}
	slices.SortStableFunc(shells, func(a, b *shell) int { return cmp.Compare(math.Abs(b.volume), math.Abs(a.volume)) })
	const maxContainers = 256
	for i, s := range shells {
		s.shouldFlip = s.volume < 0
		for _, outer := range shells[:min(i, maxContainers)] {
			if (s.shouldFlip || outer.shouldFlip) && outer.box.Union(s.box) == outer.box &&
				enclosesPoint(&outer.Mesh, m.Vertices[s.Triangles[0][0]].Vec()) {
				s.shouldFlip = outer.shouldFlip
				break
			}
		}
	}
	for _, s := range shells {
		if math.Abs(s.volume) <= 1e-6*s.Area() {
			s.Triangles = nil
		}
	}
	shouldKeep = make([]bool, len(m.Triangles))
	for i, t := range m.Triangles {
		s := byRoot[findRoot(uint32(i))]
		shouldKeep[i] = s.Triangles != nil
		if s.shouldFlip {
			m.Triangles[i] = reverseWinding(t)
		}
	}
	return shouldKeep
}

// enclosesPoint reports whether p is inside the closed surface m. It sums the solid angles of m at p: the sum is 4π
// inside and 0 outside.
func enclosesPoint(m *mesh.Mesh, p mesh.Vec) bool {
	sum := 0.0
	for _, t := range m.Triangles {
		a, b, c := m.TriangleVertices(t)
		a, b, c = a.Sub(p).Normalize(), b.Sub(p).Normalize(), c.Sub(p).Normalize()
		sum += 2 * math.Atan2(a.Dot(b.Cross(c)), 1+a.Dot(b)+b.Dot(c)+c.Dot(a))
	}
	return math.Abs(sum) > 2*math.Pi
}
