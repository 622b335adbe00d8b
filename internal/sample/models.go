// Package sample generates the models and prints that demos and tests use.
//
// A sample print is well formed and contains gcode.SimulatorMarker. It has no real start code and its timing is
// synthetic, so it must never be sent to a real printer. The same parameters always produce the same bytes.
package sample

import (
	"bytes"

	"github.com/printherd/printherd/internal/geometry/mesh"
)

// Prefix begins the name of a sample model, which is accepted wherever a file id is.
const Prefix = "sample:"

// ListModelNames returns the names of the sample models.
func ListModelNames() []string {
	return []string{
		"sample:cube-20",
		"sample:tower-20x60",
		"sample:plate-60x40x3",
		"sample:cylinder-30x20",
		"sample:x-mark",
	}
}

// NewModel returns a watertight sample model, or nil if name is unknown.
func NewModel(name string) *mesh.Mesh {
	switch name {
	case "sample:cube-20":
		return mesh.NewCuboid(mesh.Vec{X: 20, Y: 20, Z: 20})
	case "sample:tower-20x60":
		return mesh.NewCuboid(mesh.Vec{X: 20, Y: 20, Z: 60})
	case "sample:plate-60x40x3":
		return mesh.NewCuboid(mesh.Vec{X: 60, Y: 40, Z: 3})
	case "sample:cylinder-30x20":
		return mesh.NewCylinder(30, 20, 96)
	case "sample:x-mark":
		return mesh.NewPrism([][2]float64{
			{7, 0},
			{20, 13},
			{13, 20},
			{0, 7},
			{-13, 20},
			{-20, 13},
			{-7, 0},
			{-20, -13},
			{-13, -20},
			{0, -7},
			{13, -20},
			{20, -13},
		}, 4)
	}
	return nil
}

// EncodeSTL returns m as the bytes of a binary STL file.
func EncodeSTL(m *mesh.Mesh) []byte {
	var out bytes.Buffer
	_ = m.WriteSTL(&out) // writes to a bytes.Buffer cannot fail
	return out.Bytes()
}
