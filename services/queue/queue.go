// Package queue stores the jobs and the plate records, and is the only service that starts prints.
//
// A dispatch is a sequence of durable steps: claim, upload, recheck, record the intent, send once, and confirm from the
// printer's reported state. After a crash it resumes at the same step. A start that stays unconfirmed has an unknown
// outcome until the printer or an operator resolves it, and is never retried automatically.
//
// The pure packages under internal define the state transitions of plates, attempts and jobs. One lock guards all
// state, and each change that a restart would not reproduce is stored before it is applied in memory. Calls to printers
// run outside the lock.
package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/workhours"
	"github.com/printherd/printherd/services/queue/internal/match"
)

// Options configure the queue.
type Options struct {
	config.Queue
	MachineCostPerHour float64
	// HistoryRetention is how long closed attempts and ended jobs are retained; zero means indefinitely.
	HistoryRetention time.Duration
}

const tickInterval = 2 * time.Second

type queue struct {
	Options
	conn         *bus.Conn
	policy       access.Policy
	calendar     workhours.Calendar
	printerCache *telemetry.PrinterCache
	stores       stores
	metrics      metrics

	inbox struct {
		sync.Mutex
		changes []telemetry.Change
		// drained is closed when the lock method applies the pending printer changes. It is nil unless a reader is
		// waiting for them to be applied.
		drained chan struct{}
	}
	dispatchSignal, changeSignal, sliceSignal chan struct{}

	mu sync.Mutex
	// printersByKey is indexed by printer ID, or for a detached record by detachedKeyPrefix and its ID.
	printersByKey                            map[string]*printerState
	printersByMachineID, printersByStoredKey map[string]*printerState
	// publishedPlates is the content of queueapi.Plates.
	publishedPlates map[string]queueapi.PlateSummary
	// reportedMachineIDs is the MachineID in each printer id's latest status.
	reportedMachineIDs map[string]string
	alarms             alarmState
	// rankedPrinters are the present printers, those with the fewest spools first, so that the most constrained printer
	// selects a job first.
	rankedPrinters []*printerState
	jobs           map[string]*jobState
	// openJobs is sorted by descending urgency.
	openJobs []*jobState
	// endedJobs is sorted oldest first.
	endedJobs []*jobState
	// blankKeys are the keys of the job store that contain no job.
	blankKeys []string
	matcher   match.Matcher
	// dirtyPrinters are the printers that need a dispatch pass.
	dirtyPrinters map[*printerState]bool
	// jobsToOffer are the jobs that an idle printer may be able to claim.
	jobsToOffer       map[*jobState]bool
	activeUploadCount int
	// hardwareIndexes maps each distinct hardware to its match.Target.HardwareIndex.
	hardwareIndexes map[match.Hardware]int
	staffedCache    struct {
		workhours.Spans
		computedAt time.Time
	}
	lastObservation observationRecord
	// activeSlices contains the slice tasks in progress.
	activeSlices       map[sliceKey]bool
	isRefreshingPauses bool
}

// Run runs the queue with options on the telemetry of source until ctx is done. It does not start while another
// dispatcher holds the lease, and returns store.ErrStale if its in-memory state may be stale relative to the store.
func Run(ctx context.Context, conn *bus.Conn, source *telemetry.Source, options Options) error {
	return store.RunAsLeader(ctx, conn, func(ctx context.Context, lease *store.Lease) error {
		q, err := openQueue(ctx, conn, source, options, lease)
		if err != nil {
			return err
		}
		return operation.Serve(ctx, conn, q.declareOperations()...)
	})
}

// openQueue loads the stores under lease, and returns a queue that dispatches with options to the printers of source
// until conn closes.
func openQueue(
	ctx context.Context,
	conn *bus.Conn,
	source *telemetry.Source,
	options Options,
	lease *store.Lease,
) (_ *queue, err error) {
	if options.MaxUploads == 0 {
		options.MaxUploads = 32
	}
	q := &queue{
		Options:             options,
		conn:                conn,
		dispatchSignal:      make(chan struct{}, 1),
		changeSignal:        make(chan struct{}, 1),
		sliceSignal:         make(chan struct{}, 1),
		printersByKey:       map[string]*printerState{},
		jobs:                map[string]*jobState{},
		dirtyPrinters:       map[*printerState]bool{},
		jobsToOffer:         map[*jobState]bool{},
		hardwareIndexes:     map[match.Hardware]int{},
		printersByMachineID: map[string]*printerState{},
		printersByStoredKey: map[string]*printerState{},
		reportedMachineIDs:  map[string]string{},
		activeSlices:        map[sliceKey]bool{},
	}
	q.alarms.initialize()
	q.calendar, err = options.ParseCalendar()
	if err != nil {
		return nil, err
	}
	q.policy, err = bus.RetryWhileUnavailable(
		ctx,
		func() (access.Policy, error) { return brokerapi.GetPolicy.Request(ctx, conn, wire.None{}) },
	)
	if err != nil {
		return nil, err
	}
	q.registerMetrics()
	if err := q.loadState(ctx, lease); err != nil {
		return nil, err
	}
	q.printerCache, err = source.WatchPrinters(ctx, conn, q.enqueuePrinterChange)
	if err != nil {
		return nil, err
	}
	if err := q.subscribeToAlarms(ctx); err != nil {
		return nil, err
	}
	if err := q.registerHandlers(); err != nil {
		return nil, err
	}
	conn.Go(q.runDispatchLoop)
	conn.Go(q.publishChanges)
	for range maxConcurrentSlices {
		conn.Go(q.sliceModels)
	}
	conn.Go(q.runJobExpiryLoop)
	defer q.lock(ctx)()
	for _, jobEntry := range q.openJobs {
		q.startPauseRefresh(jobEntry)
	}
	return q, nil
}

func (q *queue) registerHandlers() error {
	return errors.Join(
		queueapi.ListJobsUsingFile.Handle(q.conn, q.listJobsUsingFile),
		queueapi.SummarizeQueue.Handle(q.conn, q.buildSummary),
		queueapi.GetQueueStatus.Handle(q.conn, func(ctx context.Context, _ wire.None) (queueapi.QueueState, error) {
			return q.getState(ctx, nil)
		}),
		queueapi.GetQueueTimezone.Handle(q.conn, func(context.Context, wire.None) (string, error) {
			return q.calendar.Location.String(), nil
		}),
		queueapi.ListPlateAttempts.Handle(q.conn, q.listPlateAttempts),
		queueapi.GetFilamentRequirements.Handle(q.conn, q.listFilamentRequirements),
	)
}

func (q *queue) enqueuePrinterChange(change *telemetry.Change) {
	if change.StatusChanged {
		q.inbox.Lock()
		defer q.inbox.Unlock()
		q.inbox.changes = append(q.inbox.changes, *change)
		concurrent.SignalNonBlocking(q.dispatchSignal)
	}
}

// lock acquires the lock and applies the pending printer changes, so that no decision uses a state older than one that
// the caller may have observed. It returns the unlock function.
func (q *queue) lock(ctx context.Context) func() {
	q.mu.Lock()
	q.inbox.Lock()
	changes := q.inbox.changes
	q.inbox.changes = nil
	if q.inbox.drained != nil {
		close(q.inbox.drained)
		q.inbox.drained = nil
	}
	q.inbox.Unlock()
	for _, change := range changes {
		q.applyPrinterChange(ctx, change)
	}
	return func() {
		if len(q.dirtyPrinters)+len(q.jobsToOffer) > 0 {
			concurrent.SignalNonBlocking(q.dispatchSignal)
		}
		q.mu.Unlock()
	}
}

// lockForRead is lock for a caller that must not write to the store. It waits for the dispatcher to apply the
// pending printer changes instead of applying them. It returns the unlock function.
func (q *queue) lockForRead(ctx context.Context) func() {
	q.inbox.Lock()
	if len(q.inbox.changes) > 0 && q.inbox.drained == nil {
		q.inbox.drained = make(chan struct{})
	}
	drained := q.inbox.drained
	q.inbox.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-ctx.Done():
		}
	}
	q.mu.Lock()
	return q.mu.Unlock
}

func (q *queue) runDispatchLoop(ctx context.Context) {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-q.dispatchSignal:
		case <-ticker.C:
			q.handleTick(ctx)
		}
		// Process one printer per lock acquisition, so that a call never waits for a pass over the entire farm.
		unlock := q.lock(ctx)
		if p := q.popDirtyPrinter(); p != nil {
			q.advancePrinter(ctx, p)
		} else {
			q.offerNextJob()
		}
		unlock()
	}
}

func (q *queue) offerNextJob() {
	for jobEntry := range q.jobsToOffer {
		q.offerJob(jobEntry)
		return
	}
}

// popDirtyPrinter removes and returns a dirty printer, or nil. It prefers ready printers, and then uses compareRank.
func (q *queue) popDirtyPrinter() (next *printerState) {
	for p := range q.dirtyPrinters {
		if next == nil || (p.isReady() && !next.isReady()) ||
			(p.isReady() == next.isReady() && compareRank(p, next) < 0) {
			next = p
		}
	}
	delete(q.dirtyPrinters, next)
	return next
}

func (q *queue) publishChanges(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-q.changeSignal:
			queueapi.QueueChanged.Publish(q.conn, wire.None{})
		}
		select {
		case <-ctx.Done():
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// getStaffedSpans returns the staffed hours of the next three years, which it caches for 12 hours.
func (q *queue) getStaffedSpans(now time.Time) workhours.Spans {
	if now.Sub(q.staffedCache.computedAt).Abs() > 12*time.Hour {
		q.staffedCache.Spans = q.calendar.ListSpans(now, 3*365)
		q.staffedCache.computedAt = now
	}
	return q.staffedCache.Spans
}
