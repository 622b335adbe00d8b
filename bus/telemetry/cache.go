package telemetry

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
)

// Frame is a batch of one connector supervisor's telemetry. A supervisor publishes at least one per second.
type Frame struct {
	Site    string   `json:"host"`
	Seq     uint64   `json:"seq"`
	Updates []Update `json:"updates,omitempty"`
	// PrinterIDs, if set, lists all of the supervisor's printers, and ends a sequence of frames with their complete
	// state.
	PrinterIDs *[]string `json:"roster,omitempty"`
}

// Update is one printer's latest TelemetrySample, with its Status if that changed.
type Update struct {
	ID     string                  `json:"id"`
	Status *printer.Status         `json:"s,omitempty"`
	Sample printer.TelemetrySample `json:"r"`
}

// Frames and Resync are the topics between the connector supervisors and each PrinterCache.
const (
	Frames bus.Topic[Frame] = "telemetry.frame"
	// Resync requests the complete state from every supervisor.
	Resync bus.Topic[wire.None] = "telemetry.resync"
)

// supervisorTimeout is the time without a frame after which a supervisor's printers are marked offline.
const supervisorTimeout = 15 * time.Second

// Change is one printer's new state.
type Change struct {
	printer.Printer
	// StatusChanged is false if only Sample is new. It may be true although Status is unchanged.
	StatusChanged bool
	// IsRemoved is true if the printer was removed from the configuration.
	IsRemoved bool
}

// PrinterCache is a continuously updated copy of every printer's state. Changes of status or layer are never coalesced.
// After lost frames it resynchronizes to the latest state.
type PrinterCache struct {
	conn       *bus.Conn
	receive    func(*Change)
	syncSignal chan struct{}

	// Only the run goroutine accesses supervisors and change.
	supervisors map[string]*supervisorState
	change      Change

	mu       sync.RWMutex
	printers map[string]*cacheEntry
}

type supervisorState struct {
	seq        uint64
	lastSeenAt time.Time
	isSynced   bool
}

type cacheEntry struct {
	status *printer.Status // the Status is shared with the other caches of the process
	sample printer.TelemetrySample
	site   string
}

func (e *cacheEntry) toPrinter() printer.Printer {
	return printer.Printer{Status: *e.status, Sample: e.sample}
}

// WatchPrinters returns a PrinterCache that is updated until ctx is done. receive, which may be nil, is called for each
// change, sequentially and in order, starting before WatchPrinters returns; it must not block or retain the pointer.
// WatchPrinters waits up to 2 s for a supervisor's complete state.
func (s *Source) WatchPrinters(ctx context.Context, conn *bus.Conn, receive func(*Change)) (*PrinterCache, error) {
	cache := &PrinterCache{
		conn:        conn,
		receive:     receive,
		syncSignal:  make(chan struct{}, 1),
		supervisors: map[string]*supervisorState{},
		printers:    map[string]*cacheEntry{},
	}
	subscription, err := s.addSubscriber(conn)
	if err != nil {
		return nil, err
	}
	if !conn.Go(func(connCtx context.Context) {
		defer s.removeSubscriber(subscription)
		cache.run(ctx, connCtx, subscription.frames)
	}) {
		s.removeSubscriber(subscription)
	}
	select {
	case <-cache.syncSignal:
	case <-time.After(2 * time.Second):
	case <-ctx.Done():
	}
	return cache, nil
}

// Printer returns the state of the printer with id, or an errcode.NotFound error for the caller's printer argument.
func (c *PrinterCache) Printer(id string) (printer.Printer, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	entry, found := c.printers[id]
	if !found {
		return printer.Printer{}, errcode.Errorf(
			errcode.NotFound,
			"printer: unknown printer %q; expected an id from printer_list",
			id,
		)
	}
	return entry.toPrinter(), nil
}

// Printers returns every printer's state, sorted by id.
func (c *PrinterCache) Printers() []printer.Printer {
	c.mu.RLock()
	defer c.mu.RUnlock()
	printers := make([]printer.Printer, 0, len(c.printers))
	for _, id := range slices.Sorted(maps.Keys(c.printers)) {
		printers = append(printers, c.printers[id].toPrinter())
	}
	return printers
}

func (c *PrinterCache) run(ctx, connCtx context.Context, frames <-chan *Frame) {
	ticker := time.NewTicker(supervisorTimeout / 3)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-connCtx.Done():
			return
		case frame := <-frames:
			c.applyFrame(frame)
		case <-ticker.C:
			c.expireSupervisors()
		}
	}
}

// applyFrame does not modify frame, which is shared with other caches.
func (c *PrinterCache) applyFrame(frame *Frame) {
	supervisor := c.supervisors[frame.Site]
	if supervisor == nil {
		supervisor = &supervisorState{}
		c.supervisors[frame.Site] = supervisor
	}
	hasSequenceGap := frame.Seq != supervisor.seq+1
	supervisor.seq = frame.Seq
	supervisor.lastSeenAt = time.Now()
	for i := range frame.Updates {
		c.applyUpdate(frame.Site, &frame.Updates[i])
	}
	switch {
	case hasSequenceGap:
		supervisor.isSynced = false
		Resync.Publish(c.conn, wire.None{})
	case frame.PrinterIDs != nil:
		supervisor.isSynced = true
		c.removeUnlistedPrinters(frame.Site, *frame.PrinterIDs)
		concurrent.SignalNonBlocking(c.syncSignal)
	case !supervisor.isSynced && len(frame.Updates) == 0:
		Resync.Publish(c.conn, wire.None{})
	}
}

func (c *PrinterCache) applyUpdate(site string, update *Update) {
	entry := c.printers[update.ID]
	if entry == nil && update.Status == nil {
		return
	}
	c.mu.Lock()
	if entry == nil {
		entry = &cacheEntry{}
		c.printers[update.ID] = entry
	}
	entry.sample = update.Sample
	if update.Status != nil {
		entry.status, entry.site = update.Status, site
	}
	c.mu.Unlock()
	c.notifyReceiver(entry, update.Status != nil, false)
}

func (c *PrinterCache) removeUnlistedPrinters(site string, printerIDs []string) {
	printerIDs = slices.Sorted(slices.Values(printerIDs))
	for id, entry := range c.printers {
		if _, isListed := slices.BinarySearch(printerIDs, id); !isListed && entry.site == site {
			c.mu.Lock()
			delete(c.printers, id)
			c.mu.Unlock()
			c.notifyReceiver(entry, true, true)
		}
	}
}

func (c *PrinterCache) notifyReceiver(entry *cacheEntry, statusChanged, isRemoved bool) {
	if c.receive != nil {
		c.change = Change{Printer: entry.toPrinter(), StatusChanged: statusChanged, IsRemoved: isRemoved}
		c.receive(&c.change)
	}
}

func (c *PrinterCache) expireSupervisors() {
	for site, supervisor := range c.supervisors {
		if time.Since(supervisor.lastSeenAt) > supervisorTimeout {
			delete(c.supervisors, site)
			c.markOffline(site, supervisor.lastSeenAt)
		}
	}
}

func (c *PrinterCache) markOffline(site string, since time.Time) {
	for id, entry := range c.printers {
		if entry.site != site || entry.status.State == printer.StateOffline {
			continue
		}
		status := *entry.status
		status.State = printer.StateOffline
		status.ConnectionState = printer.ConnectionUnreachable
		status.StateChangedAt = since
		status.Message = "The connector service of site " + site + " has stopped reporting. Check its process and " +
			"its link to the bus."
		c.applyUpdate(site, &Update{ID: id, Status: &status, Sample: entry.sample})
	}
}
