package mesh

import (
	"math"
	"math/bits"
	"math/rand/v2"
)

// Builder builds an indexed mesh from unindexed triangles, merging identical points into one vertex.
type Builder struct {
	mesh Mesh
	// table is an open-addressed set of vertex indices plus one. On a million
	// triangles it takes a fraction of the time and memory of a map.
	table []uint32
	seed  uint64 // random, so that a crafted file cannot force hash collisions
}

// NewBuilder returns a builder with capacity for triangleCount triangles.
func NewBuilder(triangleCount int) *Builder {
	return &Builder{
		mesh:  Mesh{Vertices: make([]Point, 0, triangleCount/2+8), Triangles: make([]Triangle, 0, triangleCount)},
		table: make([]uint32, 1<<bits.Len(uint(triangleCount+16))),
		seed:  rand.Uint64(),
	}
}

// Add adds the triangle p, q, r, which is counter-clockwise as seen from outside.
func (b *Builder) Add(p, q, r Point) {
	b.mesh.Triangles = append(b.mesh.Triangles, Triangle{b.internVertex(p), b.internVertex(q), b.internVertex(r)})
}

// Mesh returns the indexed mesh. The builder must not be used afterwards.
func (b *Builder) Mesh() *Mesh {
	m := b.mesh
	return &m
}

func (b *Builder) internVertex(p Point) uint32 {
	slot := b.findSlot(p)
	if *slot != 0 {
		return *slot - 1
	}
	b.mesh.Vertices = append(b.mesh.Vertices, p)
	count := uint32(len(b.mesh.Vertices))
	*slot = count
	if int(count)*2 > len(b.table) {
		b.table = make([]uint32, len(b.table)*2)
		for i, existing := range b.mesh.Vertices {
			*b.findSlot(existing) = uint32(i + 1)
		}
	}
	return count - 1
}

// findSlot returns the table slot that holds p, or the empty slot in which to insert it.
func (b *Builder) findSlot(p Point) *uint32 {
	xy := uint64(toCoordinateBits(p[0]))<<32 | uint64(toCoordinateBits(p[1]))
	hi, lo := bits.Mul64(xy^b.seed, uint64(toCoordinateBits(p[2]))^bits.RotateLeft64(b.seed, 32))
	hi, lo = bits.Mul64(hi^lo, 0x9E3779B97F4A7C15)
	mask := uint64(len(b.table) - 1)
	for i := hi ^ lo; ; i++ {
		if slot := &b.table[i&mask]; *slot == 0 || b.mesh.Vertices[*slot-1] == p {
			return slot
		}
	}
}

// toCoordinateBits returns the bits of v. It maps -0 to 0 so that equal values hash equally.
func toCoordinateBits(v float32) uint32 {
	if v == 0 {
		return 0
	}
	return math.Float32bits(v)
}

// WeldVertices returns a copy with one vertex for each distinct point that a triangle uses.
func (m *Mesh) WeldVertices() *Mesh {
	b := NewBuilder(len(m.Triangles))
	for _, t := range m.Triangles {
		b.Add(m.Vertices[t[0]], m.Vertices[t[1]], m.Vertices[t[2]])
	}
	return b.Mesh()
}
