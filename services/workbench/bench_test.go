package workbench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/storage/safepath"
	"github.com/printherd/printherd/services/library"
	"github.com/printherd/printherd/services/slicer"
)

// BenchmarkWorkbench times each operation at a typical count, and at ten times that count, of triangles, objects,
// copies and saved profiles. No slicer runs, so estimate returns a rough estimate.
func BenchmarkWorkbench(b *testing.B) {
	f := bustest.Start(b, bustest.Options{})
	directory := b.TempDir()
	f.Run(bus.UserLibrary, func(ctx context.Context, conn *bus.Conn) error {
		return library.Run(ctx, conn, library.Options{Paths: safepath.Rules{AllowedDirectories: []string{directory}}})
	})
	f.Run(bus.UserSlicer, func(ctx context.Context, conn *bus.Conn) error {
		return slicer.Run(ctx, conn, new(telemetry.Source), config.Slicer{})
	})
	f.Run(bus.UserWorkbench, Run)
	runOperation := func(operation string, args bustest.Args) projectRef {
		return f.Operator.MustRun[projectRef](operation, args)
	}
	addMesh := func(m *mesh.Mesh) string {
		path := filepath.Join(directory, "model.stl")
		if err := os.WriteFile(path, sample.EncodeSTL(m), 0o600); err != nil {
			b.Fatal(err)
		}
		return f.Operator.MustRun[libraryapi.InspectedFile]("file_add", bustest.Args{"path": path}).FileID
	}
	for _, scaleFactor := range []int{1, 10} {
		cylinder := mesh.NewCylinder(60, 100, 5000*scaleFactor)
		model := addMesh(cylinder)
		cylinder.Triangles = cylinder.Triangles[4:]
		openModel := addMesh(cylinder)
		singleObjectProject := runOperation(
			"project_open",
			bustest.Args{"model": model, "copies": 40 * scaleFactor},
		).ProjectID
		multiObjectProject := runOperation("project_open", bustest.Args{}).ProjectID
		for i := range 10 * scaleFactor {
			runOperation("project_add", bustest.Args{
				"project_id": multiObjectProject,
				"model":      addMesh(mesh.NewCuboid(mesh.Vec{X: 10 + float64(i%37), Y: 10 + float64(i%23), Z: 5})),
				"copies":     4,
			})
		}
		for i := range 90 * scaleFactor {
			runOperation("profile_save", bustest.Args{
				"name":     fmt.Sprint("mine ", i),
				"base":     "standard",
				"settings": bustest.Args{"wall_loops": 4},
			})
		}
		for _, call := range []struct {
			name, operation string
			args            bustest.Args
		}{
			{"open", "project_open", bustest.Args{"model": model}},
			{"set", "project_set", bustest.Args{"project_id": multiObjectProject, "filament": "PETG"}},
			{"orient-triangles", "project_orient", bustest.Args{"project_id": singleObjectProject, "use": 0}},
			{"orient-objects", "project_orient", bustest.Args{"project_id": multiObjectProject, "use": 0}},
			{"arrange-copies", "project_arrange", bustest.Args{"project_id": singleObjectProject}},
			{"arrange-objects", "project_arrange", bustest.Args{"project_id": multiObjectProject}},
			{"slice-objects", "project_slice", bustest.Args{"project_id": multiObjectProject}},
			{"repair", "mesh_repair", bustest.Args{"model": openModel}},
			{"scale", "mesh_scale", bustest.Args{"model": model, "factor": 2}},
			{"cut", "mesh_cut", bustest.Args{"model": model, "at_mm": 40}},
			{"split", "mesh_split", bustest.Args{"model": model, "fit_mm": []int{40, 40, 60}}},
			{"estimate", "estimate", bustest.Args{"model": model, "copies": 4}},
			{
				"profile-save",
				"profile_save",
				bustest.Args{"name": "mine 1", "base": "standard", "settings": bustest.Args{"wall_loops": 5}},
			},
			{"tower", "calibration_print", bustest.Args{"test": "temperature"}},
		} {
			b.Run(fmt.Sprintf("%s/%dx", call.name, scaleFactor), func(b *testing.B) {
				for b.Loop() {
					if _, err := f.Operator.TryCall(call.operation, call.args); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
