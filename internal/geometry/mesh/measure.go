package mesh

import "slices"

// EdgeCounts counts the defective edges of a welded mesh, by kind of defect.
type EdgeCounts struct {
	// OpenCount is the number of edges that belong to exactly one triangle.
	OpenCount int
	// NonManifoldCount is the number of edges that belong to more than two triangles, as where two bodies touch.
	NonManifoldCount int
	// UnpairedCount is the number of edges that belong to an odd number of triangles, so it includes the open edges.
	UnpairedCount int
	// FlippedCount is the number of edges that join triangles with opposite winding.
	FlippedCount int
}

// IsWatertight reports whether the surface has no hole.
func (e EdgeCounts) IsWatertight() bool { return e.UnpairedCount == 0 }

// IsSolid reports whether the surface is closed and consistently wound, so that its volume is defined.
func (e EdgeCounts) IsSolid() bool { return e.UnpairedCount == 0 && e.FlippedCount == 0 }

// Add returns the sum of e and f, the counts of two meshes.
func (e EdgeCounts) Add(f EdgeCounts) EdgeCounts {
	return EdgeCounts{
		e.OpenCount + f.OpenCount,
		e.NonManifoldCount + f.NonManifoldCount,
		e.UnpairedCount + f.UnpairedCount,
		e.FlippedCount + f.FlippedCount,
	}
}

// CountEdges returns the number of edges of m in each class. Degenerate triangles are skipped.
func (m *Mesh) CountEdges() EdgeCounts {
	// A counting sort groups the edges by their lower vertex. An entry is the
	// higher vertex, doubled, plus one if the edge runs downward.
	ends := make([]uint32, len(m.Vertices)+1)
	for _, t := range m.Triangles {
		if !t.IsDegenerate() {
			ends[min(t[0], t[1])+1]++
			ends[min(t[1], t[2])+1]++
			ends[min(t[2], t[0])+1]++
		}
	}
	for i := range m.Vertices {
		ends[i+1] += ends[i]
	}
	entries := make([]uint32, ends[len(m.Vertices)])
	insertEdge := func(from, to uint32) {
		low, entry := from, to<<1
		if to < from {
			low, entry = to, from<<1|1
		}
		entries[ends[low]] = entry
		ends[low]++
	}
	for _, t := range m.Triangles {
		if !t.IsDegenerate() {
			insertEdge(t[0], t[1])
			insertEdge(t[1], t[2])
			insertEdge(t[2], t[0])
		}
	}
	var edges EdgeCounts
	start := uint32(0)
	for _, end := range ends[:len(m.Vertices)] {
		edges.addVertexEntries(entries[start:end])
		start = end
	}
	return edges
}

// IsDegenerate reports whether two of the triangle's vertex indices are equal.
func (t Triangle) IsDegenerate() bool { return t[0] == t[1] || t[1] == t[2] || t[2] == t[0] }

// addVertexEntries adds the edge entries of one lower vertex to the counts.
func (e *EdgeCounts) addVertexEntries(entries []uint32) {
	slices.Sort(entries)
	for len(entries) > 0 {
		useCount, downwardCount := 0, 0
		for ; useCount < len(entries) && entries[useCount]>>1 == entries[0]>>1; useCount++ {
			downwardCount += int(entries[useCount] & 1)
		}
		entries = entries[useCount:]
		if useCount == 1 {
			e.OpenCount++
		} else if useCount > 2 {
			e.NonManifoldCount++
		}
		if useCount%2 == 1 {
			e.UnpairedCount++
		} else if downwardCount*2 != useCount {
			e.FlippedCount++
		}
	}
}

// Volume returns the signed volume in mm³, which is negative for an inverted mesh. It is exact only for a solid;
// overlapping bodies are counted twice.
func (m *Mesh) Volume() float64 {
	sum := 0.0
	for _, t := range m.Triangles {
		a, b, c := m.TriangleVertices(t)
		sum += a.Dot(b.Sub(a).Cross(c.Sub(a)))
	}
	return sum / 6
}

// Area returns the surface area in mm².
func (m *Mesh) Area() float64 {
	sum := 0.0
	for _, t := range m.Triangles {
		a, b, c := m.TriangleVertices(t)
		sum += b.Sub(a).Cross(c.Sub(a)).Len()
	}
	return sum / 2
}
