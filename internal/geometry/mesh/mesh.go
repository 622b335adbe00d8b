// Package mesh reads, writes, measures and transforms triangle meshes. Lengths are in mm.
//
// A mesh from one of its readers has finite coordinates, indices in range, and one vertex for each distinct point. Time
// and memory are linear in the triangle count.
package mesh

import (
	"errors"
	"fmt"
	"math"
)

// MaxTriangles is the maximum triangle count of one model, counting every instance of every part.
const MaxTriangles = 20_000_000

// maxCoordinate limits the magnitude of a coordinate. It exceeds any build volume, and keeps areas and volumes finite.
const maxCoordinate = 1e9

var (
	// ErrInvalid means that the input is not a well-formed mesh.
	ErrInvalid = errors.New("the mesh cannot be read")
	// ErrEmpty means that the input is well formed but holds no triangle.
	ErrEmpty = errors.New("the model is empty: it has no triangles")
	// ErrLimit means that the input has more than MaxTriangles.
	ErrLimit = errors.New("the model exceeds the limit of 20 million triangles")
)

func newInvalidError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Point is a stored vertex, with the precision of an STL file.
type Point [3]float32

// Triangle holds vertex indices, counter-clockwise as seen from outside.
type Triangle [3]uint32

// Mesh is an indexed triangle mesh.
type Mesh struct {
	Vertices  []Point
	Triangles []Triangle
}

// IsValid reports whether the magnitude of every coordinate is below maxCoordinate.
func (p Point) IsValid() bool {
	return p[0] > -maxCoordinate && p[0] < maxCoordinate && p[1] > -maxCoordinate && p[1] < maxCoordinate &&
		p[2] > -maxCoordinate && p[2] < maxCoordinate
}

// Vec returns p in float64, for arithmetic.
func (p Point) Vec() Vec { return Vec{float64(p[0]), float64(p[1]), float64(p[2])} }

// Vec is a position or a direction.
type Vec struct{ X, Y, Z float64 }

// Point returns v in float32, for storage.
func (v Vec) Point() Point { return Point{float32(v.X), float32(v.Y), float32(v.Z)} }

// Add returns v + w.
func (v Vec) Add(w Vec) Vec { return Vec{v.X + w.X, v.Y + w.Y, v.Z + w.Z} }

// Sub returns v - w.
func (v Vec) Sub(w Vec) Vec { return Vec{v.X - w.X, v.Y - w.Y, v.Z - w.Z} }

// Scale returns v times k.
func (v Vec) Scale(k float64) Vec { return Vec{v.X * k, v.Y * k, v.Z * k} }

// Dot returns the dot product.
func (v Vec) Dot(w Vec) float64 { return v.X*w.X + v.Y*w.Y + v.Z*w.Z }

// Cross returns the cross product.
func (v Vec) Cross(w Vec) Vec { return Vec{v.Y*w.Z - v.Z*w.Y, v.Z*w.X - v.X*w.Z, v.X*w.Y - v.Y*w.X} }

// Len returns the Euclidean length of the vector.
func (v Vec) Len() float64 { return math.Sqrt(v.Dot(v)) }

// Box is an axis-aligned box.
type Box struct{ Min, Max Vec }

// NewEmptyBox returns a box that contains no point, so its union with any box is that box.
func NewEmptyBox() Box {
	inf := math.Inf(1)
	return Box{Min: Vec{inf, inf, inf}, Max: Vec{-inf, -inf, -inf}}
}

// Size returns the extent of the box along each axis.
func (b Box) Size() Vec { return b.Max.Sub(b.Min) }

// Center returns the midpoint of the box.
func (b Box) Center() Vec { return b.Min.Add(b.Max).Scale(0.5) }

// Union returns the smallest box around b and c.
func (b Box) Union(c Box) Box {
	return Box{
		Min: Vec{min(b.Min.X, c.Min.X), min(b.Min.Y, c.Min.Y), min(b.Min.Z, c.Min.Z)},
		Max: Vec{max(b.Max.X, c.Max.X), max(b.Max.Y, c.Max.Y), max(b.Max.Z, c.Max.Z)},
	}
}

// Transform is an affine map, given by the images of the three axes and of the origin.
type Transform struct{ X, Y, Z, Origin Vec }

// Identity returns the identity transform.
func Identity() Transform { return NewScaling(1) }

// NewScaling returns the transform that multiplies every coordinate by k.
func NewScaling(k float64) Transform { return Transform{X: Vec{X: k}, Y: Vec{Y: k}, Z: Vec{Z: k}} }

// NewTranslation returns the transform that translates every point by v.
func NewTranslation(v Vec) Transform {
	t := Identity()
	t.Origin = v
	return t
}

// NewRotationZ returns the counter-clockwise rotation by radians about the Z axis.
func NewRotationZ(radians float64) Transform {
	sin, cos := math.Sincos(radians)
	return Transform{X: Vec{X: cos, Y: sin}, Y: Vec{X: -sin, Y: cos}, Z: Vec{Z: 1}}
}

func (t Transform) applyLinear(v Vec) Vec {
	return t.X.Scale(v.X).Add(t.Y.Scale(v.Y)).Add(t.Z.Scale(v.Z))
}

// Apply returns the image of the point v under t.
func (t Transform) Apply(v Vec) Vec { return t.applyLinear(v).Add(t.Origin) }

// Then returns the composed transform that applies t first and next second.
func (t Transform) Then(next Transform) Transform {
	return Transform{
		X:      next.applyLinear(t.X),
		Y:      next.applyLinear(t.Y),
		Z:      next.applyLinear(t.Z),
		Origin: next.Apply(t.Origin),
	}
}

// Determinant is the factor by which t changes volumes; it is negative for a mirror image.
func (t Transform) Determinant() float64 { return t.X.Dot(t.Y.Cross(t.Z)) }

// TriangleVertices returns the positions of a triangle's three vertices.
func (m *Mesh) TriangleVertices(t Triangle) (a, b, c Vec) {
	return m.Vertices[t[0]].Vec(), m.Vertices[t[1]].Vec(), m.Vertices[t[2]].Vec()
}

// Bounds returns the bounding box of the mesh transformed by t.
func (m *Mesh) Bounds(t Transform) Box {
	box := NewEmptyBox()
	for _, p := range m.Vertices {
		v := t.Apply(p.Vec())
		box = box.Union(Box{v, v})
	}
	return box
}

// Append adds a copy of other, mapped by t. If t is a reflection, the winding is reversed so that the normals still
// point outward.
func (m *Mesh) Append(other *Mesh, t Transform) {
	baseIndex := uint32(len(m.Vertices))
	isMirrored := t.Determinant() < 0
	for _, p := range other.Vertices {
		m.Vertices = append(m.Vertices, t.Apply(p.Vec()).Point())
	}
	for _, tri := range other.Triangles {
		if isMirrored {
			tri[1], tri[2] = tri[2], tri[1]
		}
		m.Triangles = append(m.Triangles, Triangle{tri[0] + baseIndex, tri[1] + baseIndex, tri[2] + baseIndex})
	}
}

// CloneWithTransform returns a copy of the mesh, mapped by t.
func (m *Mesh) CloneWithTransform(t Transform) *Mesh {
	out := &Mesh{Vertices: make([]Point, 0, len(m.Vertices)), Triangles: make([]Triangle, 0, len(m.Triangles))}
	out.Append(m, t)
	return out
}
