package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"

	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/testenv"
)

// processUsage is the total CPU time and the peak memory of several runs of a program, including startup.
type processUsage struct{ cpuS, peakMB float64 }

func (u *processUsage) measureRun(b *testing.B, expected string, command ...string) {
	// A child inherits the peak RSS of its parent, so release memory and reset this process's peak first.
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		b.Logf("peak memory may be overstated: %v", err)
	}
	cmd := exec.Command(command[0], command[1:]...)
	if out, err := cmd.Output(); err != nil || !strings.Contains(string(out), expected) {
		b.Fatalf("%s: %v: expected %q in %s", command[0], err, expected, out)
	}
	u.cpuS += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	u.peakMB = max(u.peakMB, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
}

func writeBenchFile(b *testing.B, name string, write func(io.Writer) error) (path string, megabytes float64) {
	file, err := os.Create(filepath.Join(b.TempDir(), name))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	out := bufio.NewWriter(file)
	err = errors.Join(write(out), out.Flush())
	sizeBytes, seekErr := file.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, seekErr); err != nil {
		b.Fatal(err)
	}
	return file.Name(), float64(sizeBytes) / 1e6
}

// writeMillionTriangleTorus writes a watertight torus with an outer diameter of 100 mm as STL.
func writeMillionTriangleTorus(w io.Writer) error {
	const majorSegments, minorSegments = 1000, 500
	computeVertex := func(i, j int) mesh.Point {
		sinA, cosA := math.Sincos(2 * math.Pi * float64(i%majorSegments) / majorSegments)
		sinB, cosB := math.Sincos(2 * math.Pi * float64(j%minorSegments) / minorSegments)
		return mesh.Vec{X: (35 + 15*cosB) * cosA, Y: (35 + 15*cosB) * sinA, Z: 15 * sinB}.Point()
	}
	builder := mesh.NewBuilder(2 * majorSegments * minorSegments)
	for i := range majorSegments {
		for j := range minorSegments {
			builder.Add(computeVertex(i, j), computeVertex(i+1, j), computeVertex(i+1, j+1))
			builder.Add(computeVertex(i, j), computeVertex(i+1, j+1), computeVertex(i, j+1))
		}
	}
	return builder.Mesh().WriteSTL(w)
}

// BenchmarkInspect compares the built binary with PrusaSlicer, each as a subprocess.
func BenchmarkInspect(b *testing.B) {
	program := filepath.Join(b.TempDir(), "printherd")
	if out, err := exec.Command("go", "build", "-o", program, mainPackage).CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	b.Run("mesh", func(b *testing.B) {
		slicer := testenv.RequireProgram(b, "prusa-slicer")
		path, _ := writeBenchFile(b, "ring.stl", writeMillionTriangleTorus)
		var printherdUsage, slicerUsage processUsage
		for b.Loop() {
			printherdUsage.measureRun(b, `"watertight":true`, program, "inspect", "--json", path)
			slicerUsage.measureRun(b, "number_of_facets = 1000000", slicer, "--info", path)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(printherdUsage.cpuS/float64(b.N), "cpu-s")
		b.ReportMetric(slicerUsage.cpuS/float64(b.N), "slicer-cpu-s")
		b.ReportMetric(printherdUsage.cpuS/slicerUsage.cpuS, "cpu-ratio")
		b.ReportMetric(printherdUsage.peakMB, "peak-MB")
		b.ReportMetric(slicerUsage.peakMB, "slicer-peak-MB")
	})
	b.Run("gcode", func(b *testing.B) {
		model, _ := writeBenchFile(b, "cylinder.stl", mesh.NewCylinder(40, 30, 200).WriteSTL)
		gcodePath := filepath.Join(b.TempDir(), "cylinder.gcode")
		new(
			processUsage,
		).measureRun(
			b,
			"exported",
			testenv.RequireProgram(b, "prusa-slicer"),
			"--export-gcode",
			"--fill-pattern",
			"gyroid",
			"--output",
			gcodePath,
			model,
		)
		text, err := os.ReadFile(gcodePath)
		if err != nil {
			b.Fatal(err)
		}
		copyCount := 300e6/len(text) + 1
		path, megabytes := writeBenchFile(b, "long.gcode", func(w io.Writer) (err error) {
			for i := 0; i < copyCount && err == nil; i++ {
				_, err = w.Write(text)
			}
			return err
		})
		var printherdUsage processUsage
		for b.Loop() {
			printherdUsage.measureRun(
				b,
				fmt.Sprintf(`"layers":%d,`, copyCount*strings.Count(string(text), ";LAYER_CHANGE\n")),
				program,
				"inspect",
				"--json",
				path,
			)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(megabytes*float64(b.N)/printherdUsage.cpuS, "MB/cpu-s")
		b.ReportMetric(printherdUsage.peakMB, "peak-MB")
	})
}
