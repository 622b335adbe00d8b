// Package viewmodel is the web service's model of the farm. It is built from telemetry and unlogged endpoints, so
// reading it adds no action log entries. It sends no requests while it has no watchers, and a slow service delays only
// its own part of the snapshot.
package viewmodel

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
)

const (
	// pollInterval bounds the time to recover from a lost broadcast and to detect an unresponsive service.
	pollInterval   = 10 * time.Second
	requestTimeout = 3 * time.Second
)

// Farm caches the latest telemetry, alarms, approval requests and queue state.
type Farm struct {
	// Changed is signaled when any state other than a telemetry sample changes.
	Changed chan struct{}

	conn              *bus.Conn
	printerCache      atomic.Pointer[telemetry.PrinterCache]
	printerCacheReady chan struct{}
	queueChangeCount  atomic.Uint64

	alarms   *cachedSource[watchapi.AlarmList]
	requests *cachedSource[brokerapi.ApprovalList]
	queue    *cachedSource[queueapi.QueueState]
	forecast *cachedSource[queueapi.QueueSummary]
}

// NewFarm returns a Farm that tracks the farm's state, including the printers of telemetrySource, until conn closes.
func NewFarm(ctx context.Context, conn *bus.Conn, telemetrySource *telemetry.Source) (*Farm, error) {
	f := &Farm{Changed: make(chan struct{}, 1), conn: conn, printerCacheReady: make(chan struct{})}
	newEmptyRequest := func() wire.None { return wire.None{} }
	f.alarms = newSource(f, watchapi.ListActiveAlarms, newEmptyRequest, 0)
	f.requests = newSource(f, brokerapi.ListPendingRequests, newEmptyRequest, 0)
	f.queue = newSource(f, queueapi.GetQueueStatus, newEmptyRequest, 0)
	f.forecast = newSource(f, queueapi.SummarizeQueue, time.Now, 5*time.Second)
	// Subscribing blocks until the first frame. Run it in the background, so that a farm without printers does not
	// delay the HTTP listener.
	conn.Go(func(ctx context.Context) {
		defer close(f.printerCacheReady)
		printerCache, err := telemetrySource.WatchPrinters(ctx, conn, func(change *telemetry.Change) {
			if change.StatusChanged {
				concurrent.SignalNonBlocking(f.Changed)
				concurrent.SignalNonBlocking(f.queue.staleSignal)
			}
		})
		if err != nil {
			conn.Log.Error("the wall failed to subscribe to printer telemetry", "error", err)
		}
		f.printerCache.Store(printerCache)
	})
	if err := watchapi.Alarms.Subscribe(
		ctx,
		conn,
		func(watchapi.Alarm) { concurrent.SignalNonBlocking(f.alarms.staleSignal) },
	); err != nil {
		return nil, err
	}
	if err := brokerapi.Approvals.Subscribe(
		ctx,
		conn,
		func(brokerapi.ApprovalEvent) { concurrent.SignalNonBlocking(f.requests.staleSignal) },
	); err != nil {
		return nil, err
	}
	return f, queueapi.QueueChanged.Subscribe(ctx, conn, func(wire.None) {
		f.queueChangeCount.Add(1)
		concurrent.SignalNonBlocking(f.queue.staleSignal)
		concurrent.SignalNonBlocking(f.forecast.staleSignal)
	})
}

// Depth selects the data that a page requires. Each value includes the lower ones and costs more to update.
type Depth int

// The values of Depth.
const (
	// DepthPending includes the alarms and the approval requests.
	DepthPending Depth = iota
	DepthQueue
	DepthForecast
)

// Watch updates the data of depth until the returned stop is called.
func (f *Farm) Watch(depth Depth) (stop func()) {
	demands := []*refreshDemand{&f.alarms.refreshDemand, &f.requests.refreshDemand}
	if depth >= DepthQueue {
		demands = append(demands, &f.queue.refreshDemand)
	}
	if depth >= DepthForecast {
		demands = append(demands, &f.forecast.refreshDemand)
	}
	for _, sourceDemand := range demands {
		if sourceDemand.watcherCount.Add(1) == 1 {
			concurrent.SignalNonBlocking(sourceDemand.staleSignal)
		}
	}
	return func() {
		for _, sourceDemand := range demands {
			sourceDemand.watcherCount.Add(-1)
		}
	}
}

// Refresh requests the data of depth. A forecast is expensive, so it reuses one that is newer than pollInterval.
func (f *Farm) Refresh(ctx context.Context, depth Depth) {
	var requestGroup sync.WaitGroup
	requestGroup.Go(func() { f.alarms.refresh(ctx) })
	requestGroup.Go(func() { f.requests.refresh(ctx) })
	if depth >= DepthQueue {
		requestGroup.Go(func() { f.queue.refresh(ctx) })
	}
	if depth >= DepthForecast && f.forecast.getAge() > pollInterval {
		requestGroup.Go(func() { f.forecast.refresh(ctx) })
	}
	requestGroup.Wait()
	f.waitForPrinterCache(ctx)
}

func (f *Farm) waitForPrinterCache(ctx context.Context) {
	select {
	case <-f.printerCacheReady:
	case <-ctx.Done():
	}
}
