package e2e

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/testenv"
)

// BenchmarkTwoWorkers slices a batch with one worker process and then with two, each pinned to its own core.
func BenchmarkTwoWorkers(b *testing.B) {
	const batchSize = 12
	testenv.RequireProgram(b, "prusa-slicer")
	if runtime.NumCPU() < 2 {
		b.Skip("requires two cores")
	}
	f := serveFarm(b, nil, fmt.Sprintf("bus: {listen: %q}\n", findFreeAddress(b)), formatOnlyFlagExcept(bus.UserWorker))
	credentialPath := f.issueCredential("worker", "", "")
	modelFileID := f.uploadFile("cylinder.stl", sample.EncodeSTL(mesh.NewCylinder(50, 40, 200)))
	type sliceResult struct {
		ID     string `json:"slice_id"`
		State  string `json:"state"`
		Cached bool   `json:"cached"`
		FileID string `json:"file_id"`
	}
	filamentCost := 0
	measureBatch := func(workerCount int) time.Duration {
		for core := range workerCount {
			defer startProcess(
				b,
				"taskset",
				"-c",
				fmt.Sprint(core),
				buildBinary(b),
				"serve",
				"--credential",
				credentialPath,
				"--data",
				b.TempDir(),
			).kill()
		}
		bustest.WaitUntil(
			b,
			"the workers have joined",
			func() bool { return strings.Count(f.scrapeMetrics(), `service="worker"} 1`) == workerCount },
		)
		var startTime time.Time
		var requestedSlices []sliceResult
		for i := -1; i < batchSize; i++ {
			// filamentCost changes the cache key but not the work, so no slice is served from the cache. The first
			// slice is a warm-up.
			filamentCost++
			args := bustest.Args{
				"model":     modelFileID,
				"overrides": bustest.Args{"filament_cost": filamentCost},
				"wait_s":    0,
			}
			if i < 0 {
				args["wait_s"] = 50
			}
			requestedSlices = append(requestedSlices, f.mustRun[sliceResult]("slice", args))
			if i < 0 {
				startTime = time.Now()
			}
		}
		for _, result := range requestedSlices {
			for result.State == "queued" || result.State == "slicing" {
				result = f.mustCall[sliceResult]("slice_get", bustest.Args{"slice_id": result.ID, "wait_s": 20})
			}
			if result.FileID == "" || result.Cached {
				b.Fatalf("not sliced: %+v", result)
			}
		}
		return time.Since(startTime)
	}
	var oneWorkerDuration, twoWorkerDuration time.Duration
	for b.Loop() {
		oneWorkerDuration += measureBatch(1)
		twoWorkerDuration += measureBatch(2)
	}
	b.ReportMetric(oneWorkerDuration.Seconds()/float64(b.N), "one-s")
	b.ReportMetric(100*twoWorkerDuration.Seconds()/oneWorkerDuration.Seconds(), "two-%")
}
