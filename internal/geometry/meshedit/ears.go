package meshedit

import (
	"math"

	"github.com/printherd/printherd/internal/geometry/mesh"
)

// sliverMM is the height under which a triangle is a sliver.
const sliverMM = 1e-4

// bounds is a box in the plane.
type bounds struct{ minX, maxX, minY, maxY float64 }

func (b bounds) union(o bounds) bounds {
	return bounds{min(b.minX, o.minX), max(b.maxX, o.maxX), min(b.minY, o.minY), max(b.maxY, o.maxY)}
}

func (b bounds) intersects(o bounds) bool {
	return b.minX <= o.maxX && b.maxX >= o.minX && b.minY <= o.maxY && b.maxY >= o.minY
}

// computeMaxCross returns the maximum cross product of p, q and any point of the box.
func (b bounds) computeMaxCross(p, q corner) float64 {
	farthest := corner{x: b.minX, y: b.minY}
	if q.y < p.y {
		farthest.x = b.maxX
	}
	if q.x > p.x {
		farthest.y = b.maxY
	}
	return computeCross(p, q, farthest)
}

// earCandidate is a corner queued for the ear test. It becomes stale when a neighbor is removed.
type earCandidate struct{ corner, version int }

// earClipper holds the state of an ear-clipping triangulation.
type earClipper struct {
	ring                    ring
	previous, next, version []int
	// boxes is a bounding volume hierarchy over the remaining corners: node i has the children 2i and 2i+1, and corner
	// i is node len(ring)+i. Adjacent corners are spatially close, so it needs no sorting.
	boxes []bounds
	// pending holds the candidates that are tested first. A candidate that fails the ear test is tested again as a
	// sliver when pending is empty.
	pending, slivers []earCandidate
}

func newEarClipper(r ring) *earClipper {
	n := len(r)
	c := &earClipper{
		ring:     r,
		previous: make([]int, n),
		next:     make([]int, n),
		version:  make([]int, n),
		boxes:    make([]bounds, 2*n),
	}
	for i, p := range r {
		c.previous[i] = (i + n - 1) % n
		c.next[i] = (i + 1) % n
		c.boxes[n+i] = bounds{p.x, p.x, p.y, p.y}
	}
	for node := n - 1; node > 0; node-- {
		c.updateNodeBounds(node)
	}
	return c
}

func (c *earClipper) updateNodeBounds(node int) {
	c.boxes[node] = c.boxes[2*node].union(c.boxes[2*node+1])
}

func (c *earClipper) getTriangle(i int) (previous, current, next corner) {
	return c.ring[c.previous[i]], c.ring[i], c.ring[c.next[i]]
}

// isEar reports whether corner i is convex by more than tolerance, with no other corner within tolerance of its
// triangle.
func (c *earClipper) isEar(i int, tolerance float64) bool {
	p, q, r := c.getTriangle(i)
	minCross := tolerance * computeDistance(p, r)
	if computeCross(p, q, r) <= minCross {
		return false
	}
	searchBounds := bounds{
		min(p.x, q.x, r.x) - tolerance,
		max(p.x, q.x, r.x) + tolerance,
		min(p.y, q.y, r.y) - tolerance,
		max(p.y, q.y, r.y) + tolerance,
	}
	var isBlocked func(node int) bool
	isBlocked = func(node int) bool {
		box := c.boxes[node]
		if !box.intersects(searchBounds) || box.computeMaxCross(p, q) < 0 || box.computeMaxCross(q, r) < 0 ||
			box.computeMaxCross(r, p) < -minCross {
			return false
		}
		if node < len(c.ring) {
			return isBlocked(2*node) || isBlocked(2*node+1)
		}
		vertex := c.ring[node-len(c.ring)].vertex
		return vertex != p.vertex && vertex != q.vertex && vertex != r.vertex
	}
	return !isBlocked(1)
}

// enqueueCandidate appends corner i to the queue, so that ears are removed evenly along the outline and stay small.
func (c *earClipper) enqueueCandidate(i int) {
	c.version[i]++
	c.pending = append(c.pending, earCandidate{i, c.version[i]})
}

func (c *earClipper) findNextEar() (ear int, found bool) {
	for len(c.pending) > 0 {
		t := c.pending[0]
		c.pending = c.pending[1:]
		if t.version != c.version[t.corner] {
			continue
		}
		if c.isEar(t.corner, sliverMM) {
			return t.corner, true
		}
		c.slivers = append(c.slivers, t)
	}
	for len(c.slivers) > 0 {
		t := c.slivers[0]
		c.slivers = c.slivers[1:]
		if t.version == c.version[t.corner] && c.isEar(t.corner, 0) {
			return t.corner, true
		}
	}
	return 0, false
}

// searchAllCorners tests every remaining corner, starting at startIndex. If none is an ear, it returns the corner with
// the smallest triangle.
func (c *earClipper) searchAllCorners(startIndex int) (bestIndex int, isEar bool) {
	minArea := math.Inf(1)
	bestIndex = startIndex
	for i, hasMore := startIndex, true; hasMore; i, hasMore = c.next[i], c.next[i] != startIndex {
		if area := math.Abs(computeCross(c.getTriangle(i))); area < minArea {
			bestIndex, minArea = i, area
		}
		c.enqueueCandidate(i)
	}
	if ear, found := c.findNextEar(); found {
		return ear, true
	}
	return bestIndex, false
}

// removeCorner unlinks corner i. In a simple outline, only its neighbors can become ears as a result.
func (c *earClipper) removeCorner(i int) {
	previous := c.previous[i]
	next := c.next[i]
	leaf := len(c.ring) + i
	c.next[previous], c.previous[next] = next, previous
	c.version[i]++
	c.enqueueCandidate(previous)
	c.enqueueCandidate(next)
	c.boxes[leaf] = bounds{math.Inf(1), math.Inf(-1), math.Inf(1), math.Inf(-1)}
	for node := leaf / 2; node > 0; node /= 2 {
		c.updateNodeBounds(node)
	}
}

// triangulate returns triangles with an ear-clipping triangulation of r appended. Collinear corners are kept, because
// the adjacent walls use them.
func (r ring) triangulate(triangles []mesh.Triangle) []mesh.Triangle {
	// A self-intersecting outline may have no ear. After maxFailedSearches the remaining corners are clipped in order,
	// which bounds the time.
	const maxFailedSearches = 50
	c := newEarClipper(r)
	for current, remainingCount, failedSearchCount := 0, len(r), 0; remainingCount >= 3; remainingCount-- {
		if remainingCount > 3 && failedSearchCount < maxFailedSearches {
			ear, found := c.findNextEar()
			if !found {
				ear, found = c.searchAllCorners(current)
				if !found {
					failedSearchCount++
				}
			}
			current = ear
		}
		p, q, r := c.getTriangle(current)
		if t := (mesh.Triangle{p.vertex, q.vertex, r.vertex}); !t.IsDegenerate() {
			triangles = append(triangles, t)
		}
		c.removeCorner(current)
		current = c.next[c.next[current]]
	}
	return triangles
}
