package app

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/printherd/printherd/internal/concurrent"
)

const (
	burstGCPercent        = 50
	idleGCPercent         = 10
	minReleaseBytes       = 2 << 20
	memoryReleaseInterval = 5 * time.Second
)

// runMemoryReleaseLoop returns unused heap memory to the operating system until ctx is done. It does nothing if GOGC is
// set.
//
// The garbage collector runs after the heap grows by burstGCPercent, which suits a burst of work. An idle farm
// allocates too little to need that headroom, so releaseIdleMemory also runs every memoryReleaseInterval, which bounds
// its cost. BenchmarkIdleMemory compares the two strategies.
func runMemoryReleaseLoop(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	debug.SetGCPercent(burstGCPercent)
	concurrent.RunPeriodically(ctx, memoryReleaseInterval, releaseIdleMemory)
}

// releaseIdleMemory calls debug.FreeOSMemory if the heap exceeds its live size by idleGCPercent and minReleaseBytes.
func releaseIdleMemory() {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	liveBytes := samples[0].Value.Uint64()
	retainedBytes := samples[1].Value.Uint64() + samples[2].Value.Uint64()
	if retainedBytes > liveBytes+max(liveBytes*idleGCPercent/100, minReleaseBytes) {
		debug.FreeOSMemory()
	}
}
