// Package meshtest loads the corpus models for tests.
package meshtest

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/printherd/printherd/internal/fileformat/fileinfo"
	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/testenv"
)

// NamedMesh is a mesh with its file's name.
type NamedMesh struct {
	Name string
	*mesh.Mesh
}

// Read returns the first plate of the model file at path as one mesh, or nil if it holds none.
func Read(t testing.TB, path string) *mesh.Mesh {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	model, err := fileinfo.ReadModel(t.Context(), bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil
	}
	var parts []threemf.Part
	for _, item := range model.Items {
		if item.PlateNumber == model.Items[0].PlateNumber {
			parts = append(parts, item.Parts...)
		}
	}
	return threemf.Merge(parts).WeldVertices()
}

// LoadCorpus returns the models in the given corpus directories, scaled so that the longest side is 30 to 120 mm.
func LoadCorpus(t testing.TB, directories ...string) (meshes []NamedMesh) {
	for _, directory := range directories {
		// the pattern is well formed
		paths, _ := filepath.Glob(filepath.Join(testenv.RequireCorpusPath(t, "files", directory), "*.*"))
		for _, path := range paths {
			if m := Read(t, path); m != nil {
				size := m.Bounds(mesh.Identity()).Size()
				longestSideMM := max(size.X, size.Y, size.Z)
				meshes = append(meshes, NamedMesh{
					filepath.Base(path),
					m.CloneWithTransform(
						m.AlignToOrigin(mesh.NewScaling(min(max(longestSideMM, 30), 120) / longestSideMM)),
					),
				})
			}
		}
	}
	return meshes
}

// Write saves m as an STL file in a temporary directory of t, and returns its path.
func Write(t testing.TB, m *mesh.Mesh) string {
	path := filepath.Join(t.TempDir(), "model.stl")
	if err := os.WriteFile(path, sample.EncodeSTL(m), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Subdivide returns m with every triangle split into four, iterationCount times.
func Subdivide(m *mesh.Mesh, iterationCount int) *mesh.Mesh {
	for range iterationCount {
		out := mesh.NewBuilder(4 * len(m.Triangles))
		for _, t := range m.Triangles {
			a, b, c := m.TriangleVertices(t)
			ab := a.Add(b).Scale(0.5).Point()
			bc := b.Add(c).Scale(0.5).Point()
			ca := c.Add(a).Scale(0.5).Point()
			out.Add(a.Point(), ab, ca)
			out.Add(ab, b.Point(), bc)
			out.Add(ca, bc, c.Point())
			out.Add(ab, bc, ca)
		}
		m = out.Mesh()
	}
	return m
}
