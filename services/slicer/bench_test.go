package slicer

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/slicing/profile"
	"github.com/printherd/printherd/internal/slicing/slicersettings"
	"github.com/printherd/printherd/internal/testenv"
)

func computeMeanMilliseconds(total time.Duration, count int) float64 {
	return total.Seconds() * 1000 / float64(count)
}

// BenchmarkSlice times PrusaSlicer run directly, the same slice as a call through the broker with every write synced,
// and that call repeated from the cache.
func BenchmarkSlice(b *testing.B) {
	for _, model := range []struct {
		name string
		mesh *mesh.Mesh
	}{{"small", sample.NewModel("sample:cube-20")}, {"large", mesh.NewCylinder(80, 60, 300)}} {
		b.Run(model.name, func(b *testing.B) {
			f := newPrusaFixture(b)
			recipe, _, err := profile.ProfileSet{Catalog: slicersettings.Load()}.Resolve(profile.Request{})
			if err != nil {
				b.Fatal(err)
			}
			id := f.addFile(sample.EncodeSTL(model.mesh))
			if err := os.WriteFile(
				filepath.Join(f.directory, "plate.stl"),
				sample.EncodeSTL(model.mesh),
				0o600,
			); err != nil {
				b.Fatal(err)
			}
			if err := os.WriteFile(
				filepath.Join(f.directory, profile.PrusaFile),
				[]byte(recipe.Files[profile.PrusaFile]),
				0o600,
			); err != nil {
				b.Fatal(err)
			}
			f.mustSlice(bustest.Args{"model": "sample:x-mark"}) // warm-up: the worker caches its slicer's version
			var slicerTime, serviceTime, cachedTime time.Duration
			measureTime := func(total *time.Duration, work func()) {
				startedAt := time.Now()
				work()
				*total += time.Since(startedAt)
			}
			for iteration := 1; b.Loop(); iteration++ {
				cmd := exec.Command(
					testenv.RequireProgram(b, "prusa-slicer"),
					"--export-gcode",
					"--load",
					profile.PrusaFile,
					"--center",
					"110,110",
					"--output",
					"out.gcode",
					"plate.stl",
				)
				cmd.Dir = f.directory
				measureTime(&slicerTime, func() { err = cmd.Run() })
				// filament_cost changes the cache key and the file, but not the slicing time.
				args := bustest.Args{"model": id, "overrides": bustest.Args{"filament_cost": iteration}}
				var first, second slicerapi.Slice
				measureTime(&serviceTime, func() { first = f.mustSlice(args) })
				measureTime(&cachedTime, func() { second = f.mustSlice(args) })
				if err != nil || first.IsCached || first.State != slicerapi.SliceDone || !second.IsCached {
					b.Fatal(err, first, second)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(computeMeanMilliseconds(slicerTime, b.N), "slicer-ms")
			b.ReportMetric(computeMeanMilliseconds(serviceTime-slicerTime, b.N), "extra-ms")
			b.ReportMetric(100*(serviceTime-slicerTime).Seconds()/slicerTime.Seconds(), "extra-%")
			b.ReportMetric(computeMeanMilliseconds(cachedTime, b.N), "cached-ms")
		})
	}
}
