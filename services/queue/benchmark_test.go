package queue

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/services/queue/internal/job"
)

// newLargeFarm returns a fixture with 1,000 printers of five models with uncleared plates, 10,000 jobs of 500 files,
// and a year of history.
func newLargeFarm(b *testing.B) *fixture {
	materials := []string{"PLA", "PETG", "ABS"}
	colors := []string{"#000000", "#FFFFFF", "#D32F2F", "#1565C0", "#00AE42", "#FDD835", "#808080"}
	var printers []printer.Status
	for i := range 1000 {
		p := newKlipperStatus(fmt.Sprintf("p%04d", i))
		p.CanStage = false
		p.Model = fmt.Sprint("model ", i%5)
		p.Filaments[0].Material = materials[i%3]
		p.Filaments[0].Color = colors[i%7]
		printers = append(printers, p)
	}
	f := startFixture(b, Options{StaffedHours: []string{"mon-sat 08:00-18:00"}}, printers...)
	js, now := f.Connect(bus.UserQueue).JS, time.Now()
	publishAsync := func(subject string, value any) {
		data, err := wire.Marshal(value)
		requireNoError(b, err)
		_, err = js.PublishAsync(subject, data)
		if js.PublishAsyncPending() > 1000 {
			<-js.PublishAsyncComplete()
		}
		requireNoError(b, err)
	}
	for i := range 10_000 {
		file, _ := describeFile(b.Context(), materials[i%500%3])
		file.ID = job.ComputeDigest(i % 500)
		file.Plates[0].EstimatedSeconds = float64(1800 + i%500*60)
		v, _ := job.NewVariant(file, 0)
		j := job.Job{
			ID:            wire.NewID(),
			Name:          fmt.Sprint("part ", i),
			FileID:        file.ID,
			Variants:      []job.Variant{v},
			Color:         colors[i%7],
			CopyCount:     1 + i%3,
			PartsPerPlate: 1,
			Due:           now.Add(time.Duration(i%300) * time.Hour),
			SubmittedBy:   "operator",
			SubmittedAt:   now,
		}
		j.Authorization = &token.SignedJobAuthorization{
			Authorization: j.BuildAuthorization(),
			AuthorizedBy:  "operator",
			AuthorizedAt:  now,
			Signature:     make([]byte, 64),
		}
		publishAsync("$KV."+queueapi.JobsBucket+"."+j.ID, j)
	}
	// Only the last 8 days are read, so the remainder of the year has one row per hour.
	for age := 365 * 24 * time.Hour; age > 0; age -= 24 * time.Hour / 1000 {
		if age > 8*24*time.Hour {
			age -= time.Hour
		}
		closedAt := now.Add(-age)
		printerID := printers[int(age.Seconds())%1000].ID
		publishAsync(string(historyapi.HistoryRows.WithToken(printerID)), queueapi.Attempt{
			ID:            wire.NewID(),
			JobID:         wire.NewID(),
			Name:          "part",
			PrinterID:     printerID,
			FileID:        job.ComputeDigest(0),
			State:         queueapi.AttemptFinished,
			PartCount:     1,
			GoodPartCount: new(1),
			Slots:         []printer.SlotAssignment{{FilamentNumber: 1, Slot: "1", Material: "PLA", Color: "#000000"}},
			StartedAt:     closedAt.Add(-time.Hour),
			EndedAt:       closedAt,
			ClosedAt:      closedAt,
			ClosedBy:      "operator",
			DurationS:     new(3600.0),
			FilamentG:     new(20.0),
			Cost:          new(1.0),
		})
	}
	<-js.PublishAsyncComplete()
	return f
}

func measureHeapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkLargeFarm measures the queue's read operations. The metric locked-ms/op is how long each read blocks
// dispatch.
func BenchmarkLargeFarm(b *testing.B) {
	f := newLargeFarm(b)
	heapBytesBefore := measureHeapBytes()
	f.service.Restart()
	f.waitUntil("the queue has every printer", func() bool { return len(f.getStatus().Printers) == 1000 })
	q, ctx, caller := f.queue, b.Context(), access.Caller{}
	for _, benchmark := range []struct {
		name string
		call func()
	}{
		{"queue_plan", func() { _, _ = q.getPlan(ctx, caller, queueapi.QueuePlanInput{Limit: 50}) }},
		{"night_plan", func() { _, _ = q.planNight(ctx, caller, wire.None{}) }},
		{"summary", func() { _, _ = q.buildSummary(ctx, time.Now().Add(-14*time.Hour)) }},
		{
			"history_list",
			func() { f.Viewer.MustCall[historyapi.History]("history_list", historyapi.HistoryInput{Limit: 50}) },
		},
		{"job_list", func() { _, _ = q.listJobs(ctx, caller, queueapi.JobListInput{State: "open", Limit: 1000}) }},
		{"queue_status", func() { _, _ = q.getStatus(ctx, caller, queueapi.QueueStatusInput{}) }},
		{"filament_needs", func() { _, _ = q.listFilamentRequirements(ctx, wire.None{}) }},
		{"metrics", func() { _, _ = q.conn.Metrics.Gather() }},
	} {
		b.Run(benchmark.name, func(b *testing.B) {
			b.ReportAllocs()
			var lockedDuration time.Duration
			for b.Loop() {
				lockedDuration += measureMaxLockWait(q, benchmark.call)
			}
			b.ReportMetric(lockedDuration.Seconds()*1000/float64(b.N), "locked-ms/op")
		})
	}
	b.Logf("the jobs use %.1f MB", (measureHeapBytes()-heapBytesBefore)/1e6)
}

func measureMaxLockWait(q *queue, call func()) (maxWait time.Duration) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		call()
	}()
	for {
		startTime := time.Now()
		q.mu.Lock()
		maxWait = max(maxWait, time.Since(startTime))
		q.mu.Unlock()
		select {
		case <-done:
			return maxWait
		case <-time.After(200 * time.Microsecond):
		}
	}
}
