package app

import (
	"runtime"
	"runtime/debug"
	"testing"
)

// BenchmarkIdleMemory models an idle farm with 40 MB live. One operation is one memoryReleaseInterval,
// in which 1 MB is replaced. It reports the mean size of the heap that is not returned to the system.
func BenchmarkIdleMemory(b *testing.B) {
	const objectBytes, liveCount, replacedCount = 1000, 40_000, 1000
	defer debug.SetGCPercent(debug.SetGCPercent(burstGCPercent))
	runVariant := func(name string, endInterval func()) {
		b.Run(name, func(b *testing.B) {
			objects := make([][]byte, liveCount)
			for i := range objects {
				objects[i] = make([]byte, objectBytes)
			}
			debug.FreeOSMemory()
			var stats runtime.MemStats
			var totalBytes uint64
			for b.Loop() {
				for i := range replacedCount {
					objects[i] = make([]byte, objectBytes)
				}
				runtime.ReadMemStats(&stats)
				totalBytes += stats.HeapSys - stats.HeapReleased
				endInterval()
			}
			b.ReportMetric(float64(totalBytes)/float64(b.N)/1e6, "heap-MB")
			runtime.KeepAlive(objects)
		})
	}
	runVariant("plain", func() {})
	runVariant("optimized", releaseIdleMemory)
}
