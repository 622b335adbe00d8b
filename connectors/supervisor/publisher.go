package supervisor

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/internal/concurrent"
)

const (
	sampleInterval = time.Second
	// minFrameInterval is the minimum time between frames, which batches a burst of changes into one frame. The first
	// change of a burst is not delayed.
	minFrameInterval = 10 * time.Millisecond
	// maxUpdatesPerFrame limits the updates in one frame, so that the frame fits the buffers that the codec and the bus
	// reuse.
	maxUpdatesPerFrame = 32
)

// publisher batches telemetry, since waking every subscriber for every report would cost more than decoding it.
type publisher struct {
	conn           *bus.Conn
	site           string
	printers       iter.Seq[*managedPrinter]
	wakeSignal     chan struct{}
	sequenceNumber uint64

	mu              sync.Mutex
	queuedUpdates   []telemetry.Update
	isResyncPending bool
}

func newPublisher(conn *bus.Conn, site string, printers iter.Seq[*managedPrinter]) *publisher {
	return &publisher{conn: conn, site: site, printers: printers, wakeSignal: make(chan struct{}, 1)}
}

// enqueueAndSignal enqueues update and signals p.wakeSignal. It is called with the managedPrinter's lock held, which
// keeps each printer's updates in order.
func (p *publisher) enqueueAndSignal(update telemetry.Update) {
	p.enqueue(update)
	concurrent.SignalNonBlocking(p.wakeSignal)
}

func (p *publisher) enqueue(update telemetry.Update) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queuedUpdates = append(p.queuedUpdates, update)
}

func (p *publisher) requestResync() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isResyncPending = true
	concurrent.SignalNonBlocking(p.wakeSignal)
}

func (p *publisher) run(ctx context.Context) {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	var spareBuffer []telemetry.Update
	for {
		isTick := false
		select {
		case <-ctx.Done():
			return
		case <-p.wakeSignal:
		case <-ticker.C:
			isTick = true
		}
		p.mu.Lock()
		isResync := p.isResyncPending
		p.isResyncPending = false
		p.mu.Unlock()
		var printerIDs *[]string
		if isResync || isTick {
			printerIDs = p.collectUpdates(isResync)
		}
		p.mu.Lock()
		updates := p.queuedUpdates
		p.queuedUpdates = spareBuffer[:0]
		p.mu.Unlock()

		for batch := range slices.Chunk(updates, maxUpdatesPerFrame) {
			p.publishFrame(telemetry.Frame{Updates: batch})
		}
		if isResync || (isTick && len(updates) == 0) {
			p.publishFrame(telemetry.Frame{PrinterIDs: printerIDs})
		}
		clear(updates)
		spareBuffer = updates
		time.Sleep(minFrameInterval)
	}
}

// collectUpdates queues the unpublished samples. If isResync is set, it queues every printer's complete state and
// returns their ids.
func (p *publisher) collectUpdates(isResync bool) *[]string {
	printerIDs := []string{}
	for managed := range p.printers {
		managed.mu.Lock()
		if isResync {
			printerIDs = append(printerIDs, managed.config.ID)
			p.enqueue(telemetry.Update{ID: managed.config.ID, Status: managed.status, Sample: managed.sample})
		} else if managed.isSampleUnpublished {
			p.enqueue(telemetry.Update{ID: managed.config.ID, Sample: managed.sample})
		}
		managed.isSampleUnpublished = false
		managed.mu.Unlock()
	}
	if !isResync {
		return nil
	}
	return &printerIDs
}

func (p *publisher) publishFrame(frame telemetry.Frame) {
	p.sequenceNumber++
	frame.Site, frame.Seq = p.site, p.sequenceNumber
	telemetry.Frames.Publish(p.conn, frame)
}
