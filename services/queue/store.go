package queue

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/services/queue/internal/job"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

const (
	writeTimeout        = 20 * time.Second
	observationInterval = 30 * time.Second
	defaultCostPerKG    = 20
	observationKey      = "farm"
)

type stores struct {
	plateRecords *store.FencedStore[plate.Record]
	jobs         *store.FencedStore[job.Job]
	plates       *store.FencedStore[queueapi.PlateSummary]
	usage        *store.Store[queueapi.UsageLog]
	observations *store.Store[observationRecord]
}

// observationRecord is the last time at which the queue was known to observe the farm, so that after a restart it can
// compute how long each plate was unobserved.
type observationRecord struct {
	ObservedAt time.Time `json:"at"`
	// UnobservedSince is indexed by plate.Record.ID.
	UnobservedSince map[string]time.Time `json:"unobserved,omitempty"`
}

func (q *queue) openStores(ctx context.Context) (err error) {
	q.stores.observations, err = store.Bucket[observationRecord](queueapi.LastObservedBucket).Open(ctx, q.conn, 0)
	if err != nil {
		return err
	}
	q.stores.usage, err = queueapi.UsageLogs.Open(ctx, q.conn, 0)
	if err != nil {
		return err
	}
	_, err = q.conn.JS.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name:     historyapi.HistoryStream,
		Subjects: []string{string(historyapi.HistoryRows)},
		MaxAge:   q.HistoryRetention,
		Replicas: q.conn.ReplicaCount,
	})
	return store.WrapError("open the history", err)
}

// loadFenced opens bucket under lease, which fences its previous writer, and returns the store and every value by its
// key.
func loadFenced[T any](
	ctx context.Context,
	lease *store.Lease,
	bucket store.Bucket[T],
) (*store.FencedStore[T], map[string]T, error) {
	store, err := bucket.OpenFenced(ctx, lease, store.FenceOptions{})
	if err != nil {
		return nil, nil, err
	}
	values, err := store.LoadAll(ctx)
	return store, values, err
}

func (q *queue) loadState(ctx context.Context, lease *store.Lease) error {
	err := q.openStores(ctx)
	if err != nil {
		return err
	}
	// Fence the plate records first: starting a print requires a write to them, so after this call no earlier
	// dispatcher can start a print.
	var records map[string]plate.Record
	q.stores.plateRecords, records, err = loadFenced(
		ctx,
		lease,
		store.Bucket[plate.Record](queueapi.PlateRecordsBucket),
	)
	if err != nil {
		return err
	}
	q.stores.plates, q.publishedPlates, err = loadFenced(ctx, lease, queueapi.Plates)
	if err != nil {
		return err
	}
	var jobs map[string]job.Job
	q.stores.jobs, jobs, err = loadFenced(ctx, lease, store.Bucket[job.Job](queueapi.JobsBucket))
	if err != nil {
		return err
	}
	q.lastObservation, _, err = q.stores.observations.Get(ctx, observationKey)
	if err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for key, storedJob := range jobs {
		switch jobEntry := (&jobState{Job: &storedJob, key: key, attemptPrinters: map[*printerState]bool{}}); {
		case jobEntry.ID == "":
			q.blankKeys = append(q.blankKeys, key)
		case jobEntry.IsOpen():
			q.jobs[jobEntry.ID], q.openJobs = jobEntry, append(q.openJobs, jobEntry)
			jobEntry.lacksPauseData = jobEntry.HasVariantWithoutPauseData()
		default:
			q.jobs[jobEntry.ID], q.endedJobs = jobEntry, append(q.endedJobs, jobEntry)
		}
	}
	slices.SortFunc(q.openJobs, compareJobUrgency)
	slices.SortFunc(q.endedJobs, compareJobAge)
	q.loadRecords(ctx, records)
	q.publishLoadedRecords(ctx)
	return nil
}

func compareJobUrgency(a, b *jobState) int { return job.CompareUrgency(a.Job, b.Job) }

func compareJobAge(a, b *jobState) int {
	return cmp.Or(a.ChangedAt.Compare(b.ChangedAt), strings.Compare(a.ID, b.ID))
}

// selectJobList returns the list for the current state of jobEntry, and that list's comparison function.
func (q *queue) selectJobList(jobEntry *jobState) (*[]*jobState, func(a, b *jobState) int) {
	if jobEntry.IsOpen() {
		return &q.openJobs, compareJobUrgency
	}
	return &q.endedJobs, compareJobAge
}

func (q *queue) insertIntoJobList(jobEntry *jobState) {
	jobList, compare := q.selectJobList(jobEntry)
	i, _ := slices.BinarySearchFunc(*jobList, jobEntry, compare)
	*jobList = slices.Insert(*jobList, i, jobEntry)
}

func (q *queue) removeFromJobList(jobEntry *jobState) {
	jobList, compare := q.selectJobList(jobEntry)
	if i, isListed := slices.BinarySearchFunc(*jobList, jobEntry, compare); isListed {
		*jobList = slices.Delete(*jobList, i, i+1)
	}
}

// newWriteContext returns a context with writeTimeout that is detached from the cancellation of ctx, which could
// interrupt a write.
func newWriteContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
}

// commitRecord stores next, and only then makes it the current record of p.
func (q *queue) commitRecord(ctx context.Context, p *printerState, next plate.Record) error {
	if !p.isUnsaved && reflect.DeepEqual(p.record, next) {
		return nil
	}
	ctx, cancel := newWriteContext(ctx)
	defer cancel()
	if err := q.storeRecord(ctx, p, next); err != nil {
		q.conn.Log.Error(
			"failed to save a plate record; dispatch to its printer is suspended",
			"printer",
			p.ID,
			"error",
			err,
		)
		return err
	}
	q.applyRecord(p, next)
	return nil
}

// applyRecord makes next the current record of p. Without commitRecord, use it only for a change that a restart would
// reproduce.
func (q *queue) applyRecord(p *printerState, next plate.Record) {
	previousUnstartedCounts := map[*jobState]int{}
	for _, a := range p.record.ListAttempts() {
		if jobEntry := q.jobs[a.JobID]; jobEntry != nil {
			previousUnstartedCounts[jobEntry] = jobEntry.countUnstartedParts()
		}
	}
	q.updateJobCounters(p, -1)
	p.record = next
	q.updateJobCounters(p, 1)
	for jobEntry, previousCount := range previousUnstartedCounts {
		if jobEntry.countUnstartedParts() > previousCount {
			q.markPrintersDirty(jobEntry)
		}
	}
	concurrent.SignalNonBlocking(q.changeSignal)
}

// saveJob stores updatedJob, a new or changed job, and only then makes it the current one. It returns the job's entry.
func (q *queue) saveJob(ctx context.Context, updatedJob job.Job) (*jobState, error) {
	ctx, cancel := newWriteContext(ctx)
	defer cancel()
	updatedJob.ChangedAt = time.Now().UTC()
	jobEntry, exists := q.jobs[updatedJob.ID]
	if !exists {
		jobEntry = q.newJobState()
	}
	if err := q.stores.jobs.Put(ctx, jobEntry.key, updatedJob); err != nil {
		return nil, err
	}
	q.jobs[updatedJob.ID] = jobEntry
	if exists {
		q.removeFromJobList(jobEntry)
	}
	printers := slices.Collect(maps.Keys(jobEntry.attemptPrinters))
	for _, p := range printers {
		q.updateJobCounters(p, -1)
	}
	jobEntry.SetJob(&updatedJob)
	jobEntry.lacksPauseData = jobEntry.HasVariantWithoutPauseData()
	for _, p := range printers {
		q.updateJobCounters(p, 1)
	}
	q.insertIntoJobList(jobEntry)
	q.startPauseRefresh(jobEntry)
	jobEntry.notifyWaiters()
	q.markPrintersDirty(jobEntry)
	concurrent.SignalNonBlocking(q.changeSignal)
	return jobEntry, nil
}

// flushClosedAttempts moves the closed attempts of p.record to their jobs and the history. Each step is idempotent.
func (q *queue) flushClosedAttempts(ctx context.Context, p *printerState) error {
	if len(p.record.ClosedAttempts) == 0 {
		return nil
	}
	ctx, cancel := newWriteContext(ctx)
	defer cancel()
	for _, a := range p.record.ClosedAttempts {
		a.Cost = q.computeCost(a.Attempt)
		if jobEntry := q.jobs[a.JobID]; jobEntry != nil && jobEntry.LastCountedNumbers[a.CounterID()] < a.Number {
			if _, err := q.saveJob(ctx, jobEntry.CountAttempt(a)); err != nil {
				return err
			}
		}
		row, err := wire.Marshal(a.Attempt)
		if err == nil {
			_, err = store.Append(ctx, q.conn, &nats.Msg{
				Subject: string(historyapi.HistoryRows.WithToken(a.PrinterID)),
				Data:    row,
			})
		}
		if err != nil {
			return store.WrapError("write attempt "+a.ID+" to the history", err)
		}
		q.metrics.recordClosedAttempt(a.Attempt)
	}
	next := p.record
	next.ClosedAttempts = nil
	return q.commitRecord(ctx, p, next)
}

func (q *queue) computeCost(a queueapi.Attempt) *float64 {
	if a.DurationS == nil || a.FilamentG == nil {
		return nil
	}
	return new(*a.FilamentG/1000*cmp.Or(q.FilamentCostPerKG, defaultCostPerKG) + *a.DurationS/3600*q.MachineCostPerHour)
}

// saveObservation stores an observationRecord, at most once per observationInterval. It must be called before a plate
// is stored as clear, and then periodically.
func (q *queue) saveObservation(ctx context.Context, now time.Time) error {
	if now.Sub(q.lastObservation.ObservedAt).Abs() < observationInterval {
		return nil
	}
	observation := observationRecord{ObservedAt: now, UnobservedSince: map[string]time.Time{}}
	for _, p := range q.printersByKey {
		if !p.unobservedSince.IsZero() && p.record.Plate == queueapi.PlateClear {
			observation.UnobservedSince[p.record.ID] = p.unobservedSince
		}
	}
	ctx, cancel := newWriteContext(ctx)
	defer cancel()
	if err := q.stores.observations.Put(ctx, observationKey, observation); err != nil {
		return err
	}
	q.lastObservation = observation
	return nil
}
