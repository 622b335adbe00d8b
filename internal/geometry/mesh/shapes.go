package mesh

import "math"

// NewPrism returns outline extruded from Z 0 to height. outline is counter-clockwise, and must be star-shaped about the
// origin.
func NewPrism(outline [][2]float64, height float64) *Mesh {
	b := NewBuilder(4 * len(outline))
	toPoint := func(xy [2]float64, z float64) Point { return Vec{xy[0], xy[1], z}.Point() }
	for i, p := range outline {
		q := outline[(i+1)%len(outline)]
		b.Add(Point{}, toPoint(q, 0), toPoint(p, 0))
		b.Add(toPoint([2]float64{}, height), toPoint(p, height), toPoint(q, height))
		b.Add(toPoint(p, 0), toPoint(q, 0), toPoint(q, height))
		b.Add(toPoint(p, 0), toPoint(q, height), toPoint(p, height))
	}
	return b.Mesh()
}

// NewCuboid returns a box of twelve triangles, with the dimensions size and one corner at the origin.
func NewCuboid(size Vec) *Mesh {
	m := &Mesh{Triangles: []Triangle{
		{0, 2, 3}, {0, 3, 1}, {4, 5, 7}, {4, 7, 6}, {0, 1, 5}, {0, 5, 4},
		{2, 6, 7}, {2, 7, 3}, {0, 4, 6}, {0, 6, 2}, {1, 3, 7}, {1, 7, 5},
	}}
	for i := range 8 {
		m.Vertices = append(m.Vertices, Vec{
			size.X * float64(i&1),
			size.Y * float64(i>>1&1),
			size.Z * float64(i>>2),
		}.Point())
	}
	return m
}

// NewCylinder returns a prism of sideCount sides with the given diameter and height, whose base is centered on the
// origin.
func NewCylinder(diameter, height float64, sideCount int) *Mesh {
	outline := make([][2]float64, sideCount)
	for i := range outline {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / float64(sideCount))
		outline[i] = [2]float64{cos * diameter / 2, sin * diameter / 2}
	}
	return NewPrism(outline, height)
}
