package slicer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/slicing/profile"
)

// record is the stored state of a slice.
type record struct {
	slicerapi.Slice
	RunID    string              `json:"run_id"`
	FileName string              `json:"file_name"`
	QueuedAt time.Time           `json:"queued_at"`
	Origin   printer.SliceOrigin `json:"origin"`
}

// sliceStore holds the state of every slice. Progress is kept only in memory, and every other change is persisted.
type sliceStore struct {
	conn              *bus.Conn
	records           *store.FencedStore[record]
	resultCounter     *prometheus.CounterVec
	durationHistogram prometheus.Histogram

	mu         sync.Mutex
	activeByID map[string]*activeSlice
}

type activeSlice struct {
	record
	changed chan struct{} // closed and replaced at each change
}

func (a *activeSlice) notifyWaiters() {
	close(a.changed)
	a.changed = make(chan struct{})
}

func openSliceStore(ctx context.Context, conn *bus.Conn, lease *store.Lease) (*sliceStore, error) {
	recordStore, err := store.Bucket[record](
		slicerapi.SlicesBucket,
	).OpenFenced(ctx, lease, store.FenceOptions{TTL: recordTTL})
	if err != nil {
		return nil, err
	}
	s := &sliceStore{conn: conn, records: recordStore, activeByID: map[string]*activeSlice{},
		resultCounter: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "printherd_slices_total",
			Help: "Ended slices, by result.",
		}, []string{"result"}),
		durationHistogram: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "printherd_slice_duration_seconds",
			Help:    "Time from accepting a slice to storing its file.",
			Buckets: prometheus.ExponentialBuckets(0.25, 2.5, 10),
		}),
	}
	for _, result := range []string{
		slicerapi.SliceDone,
		slicerapi.SliceFailed,
		slicerapi.SliceCancelled,
		"cached",
		"rough",
	} {
		s.resultCounter.WithLabelValues(result)
	}
	conn.Metrics.MustRegister(s.resultCounter, s.durationHistogram, prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "printherd_slices_open", Help: "Slices that are queued or running."},
		func() float64 {
			s.mu.Lock()
			defer s.mu.Unlock()
			return float64(len(s.activeByID))
		}))
	records, err := recordStore.LoadAll(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, storedRecord := range records {
		if !storedRecord.HasEnded() {
			s.activeByID[id] = &activeSlice{storedRecord, make(chan struct{})}
		}
	}
	return s, err
}

// submitSlice queues task for the workers of dialect and stores newRecord, unless an identical slice is in progress, or
// is done and its file is still in the library. It returns isCached true in the latter case.
func (s *sliceStore) submitSlice(
	ctx context.Context,
	newRecord record,
	dialect profile.Dialect,
	task slicerapi.SliceTask,
) (isCached bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.activeByID[newRecord.SliceID] != nil {
		return false, nil
	}
	previous, found, err := s.records.Get(ctx, newRecord.SliceID)
	if err != nil {
		return false, err
	}
	if found && previous.State == slicerapi.SliceDone {
		if _, err := libraryapi.DescribeFile.Request(
			ctx,
			s.conn,
			previous.FileID,
		); errcode.CodeOf(
			err,
		) != errcode.NotFound {
			s.resultCounter.WithLabelValues("cached").Inc()
			return true, err
		}
	}
	newRecord.RunID = wire.NewID()
	newRecord.State = slicerapi.SliceQueued
	newRecord.QueuedAt = time.Now().UTC()
	task.SliceRun = slicerapi.SliceRun{SliceID: newRecord.SliceID, RunID: newRecord.RunID}
	data, err := wire.Marshal(task)
	if err != nil {
		return false, err
	}
	// Publish the task first: a worker discards a task without a record, but a record without a task would stay queued
	// indefinitely.
	if _, err := s.conn.JS.Publish(ctx, slicerapi.FormatTaskSubject(string(dialect)), data); err != nil {
		if apiErr, ok := errors.AsType[*jetstream.APIError](
			err,
		); ok &&
			apiErr.Description == "maximum messages exceeded" {
			return false, errcode.Errorf(
				errcode.RateLimited,
				"the limit of %d queued slices is reached; retry later, or add a worker",
				maxWaitingSlices,
			)
		}
		return false, store.WrapError("queue slice "+newRecord.SliceID, err)
	}
	if err := s.records.Put(ctx, newRecord.SliceID, newRecord); err != nil {
		return false, err
	}
	s.activeByID[newRecord.SliceID] = &activeSlice{newRecord, make(chan struct{})}
	return false, nil
}

// waitForSlice returns the slice id when it ends or timeout elapses, and reports its progress until then.
func (s *sliceStore) waitForSlice(ctx context.Context, id string, timeout time.Duration) (slicerapi.Slice, error) {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for {
		s.mu.Lock()
		var snapshot activeSlice
		if active := s.activeByID[id]; active != nil {
			snapshot = *active
		}
		s.mu.Unlock()
		if snapshot.changed == nil {
			storedRecord, found, err := s.records.Get(ctx, id)
			if err == nil && !found {
				err = errcode.Errorf(
					errcode.NotFound,
					"slice_id %.70q is unknown; call slice again, which returns immediately if the result is cached",
					id,
				)
			}
			return storedRecord.Slice, err
		}
		bus.ReportProgress(ctx, snapshot.Progress, cmp.Or(snapshot.Step, snapshot.State))
		select {
		case <-snapshot.changed:
		case <-timer.C:
			return snapshot.Slice, nil
		case <-ctx.Done():
			return snapshot.Slice, nil
		}
	}
}

// findActiveSlice returns the active slice of run, or nil if run has ended or was superseded.
func (s *sliceStore) findActiveSlice(run slicerapi.SliceRun) *activeSlice {
	if active := s.activeByID[run.SliceID]; active != nil && active.RunID == run.RunID {
		return active
	}
	return nil
}

func (s *sliceStore) handleProgress(_ context.Context, report slicerapi.SliceProgress) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	active := s.findActiveSlice(report.SliceRun)
	// PrusaSlicer reports steps out of order, so only a greater fraction is applied.
	if active != nil && (active.State == slicerapi.SliceQueued || report.Fraction > active.Progress) {
		active.State = slicerapi.SliceSlicing
		active.Progress = report.Fraction
		active.Step = report.Message
		active.notifyWaiters()
	}
	return active != nil, nil
}

func (s *sliceStore) handleResult(ctx context.Context, result slicerapi.SliceResult) (wire.None, error) {
	s.mu.Lock()
	active := s.findActiveSlice(result.SliceRun)
	var finalRecord record
	if active != nil {
		finalRecord = active.record
	}
	s.mu.Unlock()
	if active == nil {
		return wire.None{}, nil
	}
	finalRecord.Engine, finalRecord.Version, finalRecord.Notes = result.Engine.Name, result.Engine.Version, slices.Concat(
		finalRecord.Notes,
		result.Notes,
	)
	finalRecord.State = slicerapi.SliceFailed
	finalRecord.Error = result.Error
	if result.Error == nil {
		file, err := libraryapi.ImportFile.Request(ctx, s.conn, libraryapi.StagedFile{
			Store:  slicerapi.SliceOutputStore,
			Object: result.Object,
			Name:   finalRecord.FileName,
			Origin: &finalRecord.Origin,
		})
		switch code := errcode.CodeOf(err); {
		case code == errcode.Unavailable || code == errcode.Timeout:
			return wire.None{}, err // the worker retries after this error
		case err != nil:
			finalRecord.Error = errcode.AsError(fmt.Errorf("store the sliced file %q: %w", finalRecord.FileName, err))
		default:
			finalRecord.markDone(file)
		}
	}
	return wire.None{}, s.saveFinalRecord(ctx, finalRecord)
}

func (r *record) markDone(file printer.File) {
	r.State = slicerapi.SliceDone
	r.Progress = 1
	r.FileID = file.ID
	for _, plate := range file.Plates {
		r.LayerCount = plate.LayerCount
		r.EstimatedSeconds = plate.EstimatedSeconds
		for _, filamentUsage := range plate.Filaments {
			r.FilamentG += filamentUsage.Grams
		}
	}
}

// saveFinalRecord persists finalRecord, unless its run has already ended.
func (s *sliceStore) saveFinalRecord(ctx context.Context, finalRecord record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	active := s.findActiveSlice(slicerapi.SliceRun{SliceID: finalRecord.SliceID, RunID: finalRecord.RunID})
	if active == nil {
		return nil
	}
	finalRecord.Step = ""
	if err := s.records.Put(ctx, finalRecord.SliceID, finalRecord); err != nil {
		return err
	}
	s.resultCounter.WithLabelValues(finalRecord.State).Inc()
	if finalRecord.State == slicerapi.SliceDone {
		s.durationHistogram.Observe(time.Since(finalRecord.QueuedAt).Seconds())
	}
	delete(s.activeByID, finalRecord.SliceID)
	active.notifyWaiters()
	return nil
}

// cancelSlice cancels the active slice id and returns its state. The worker detects the cancellation in the response to
// its next progress report.
func (s *sliceStore) cancelSlice(ctx context.Context, id string) (slicerapi.Slice, error) {
	s.mu.Lock()
	var finalRecord record
	if active := s.activeByID[id]; active != nil {
		finalRecord = active.record
	}
	s.mu.Unlock()
	finalRecord.State = slicerapi.SliceCancelled
	if err := s.saveFinalRecord(ctx, finalRecord); err != nil {
		return slicerapi.Slice{}, err
	}
	return s.waitForSlice(ctx, id, 0)
}
