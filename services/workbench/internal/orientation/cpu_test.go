//go:build unix

package orientation

import (
	"bytes"
	"syscall"
	"testing"
	"time"

	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/geometry/mesh/meshtest"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/testenv"
)

func readCPUTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkCPU compares the user and system time to read and rank a million triangles.
func BenchmarkCPU(b *testing.B) {
	m := meshtest.Subdivide(meshtest.Read(b, testenv.RequireCorpusPath(b, "files", "mesh", "death-star.stl")), 4)
	_, tweakerCPUTime := runTweaker(b, meshtest.Write(b, m))
	stl := sample.EncodeSTL(m)
	initialCPUTime := readCPUTime(b)
	for b.Loop() {
		parsed, err := mesh.ReadBinarySTL(bytes.NewReader(stl), int64(len(stl)))
		if err != nil {
			b.Fatal(err)
		}
		mustRank(b, parsed, 0)
	}
	cpuSeconds := (readCPUTime(b) - initialCPUTime).Seconds() / float64(b.N)
	b.ReportMetric(cpuSeconds, "cpu-s")
	b.ReportMetric(tweakerCPUTime.Seconds(), "tweaker-cpu-s")
	b.ReportMetric(cpuSeconds/tweakerCPUTime.Seconds(), "of-tweaker")
}
