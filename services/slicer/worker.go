package slicer

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/fileformat/fileinfo"
	"github.com/printherd/printherd/internal/retry"
	"github.com/printherd/printherd/internal/slicing/engines"
	"github.com/printherd/printherd/internal/slicing/profile"
)

const (
	defaultTimeoutS   = 1800
	defaultMemoryMB   = 4096
	heartbeatInterval = 500 * time.Millisecond
	// maxDeliveries limits the deliveries of one task, so that a task that crashes its worker is not redelivered
	// indefinitely.
	maxDeliveries = 5
)

// worker consumes and runs the slice tasks of one slicer engine.
type worker struct {
	conn        *bus.Conn
	engine      engines.Engine
	getIdentity func() slicerapi.Engine
	outputStore jetstream.ObjectStore
}

// RunWorker runs a worker with cfg, which slices with the engines installed on this host, until ctx is done. Without an
// engine it consumes no tasks.
func RunWorker(ctx context.Context, conn *bus.Conn, cfg config.Slicer) error {
	outputStore, err := openOutputStore(ctx, conn)
	if err != nil {
		return err
	}
	var workerGroup sync.WaitGroup
	defer workerGroup.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	workerGroup.Go(engines.RemoveStaleDirectories)
	for dialect, program := range map[profile.Dialect]string{
		profile.Prusa: cfg.PrusaSlicer,
		profile.Orca:  cfg.OrcaSlicer,
	} {
		path, found := engines.FindExecutable(dialect, program)
		if !found || program == config.EngineOff {
			continue
		}
		w := &worker{conn: conn, outputStore: outputStore, engine: engines.Engine{
			Dialect: dialect, Path: path, Timeout: time.Duration(cmp.Or(cfg.TimeoutS, defaultTimeoutS)) * time.Second,
			MemoryBytes: uint64(cmp.Or(cfg.MemoryMB, defaultMemoryMB)) << 20,
		}}
		w.getIdentity = sync.OnceValue(func() slicerapi.Engine { return w.identifyEngine(ctx) })
		err := slicerapi.FindEngine.WithToken(string(dialect)).
			Handle(conn, func(context.Context, wire.None) (slicerapi.Engine, error) { return w.getIdentity(), nil })
		if err != nil {
			return err
		}
		for range cmp.Or(cfg.Concurrency, 1) {
			workerGroup.Go(func() { w.consumeTasks(ctx) })
		}
	}
	return operation.Serve(ctx, conn)
}

func openOutputStore(ctx context.Context, conn *bus.Conn) (jetstream.ObjectStore, error) {
	outputStore, err := conn.JS.CreateOrUpdateObjectStore(ctx, jetstream.ObjectStoreConfig{
		Bucket:   slicerapi.SliceOutputStore,
		TTL:      24 * time.Hour,
		Replicas: conn.ReplicaCount,
	})
	return outputStore, store.WrapError("open the store for sliced files", err)
}

func (w *worker) identifyEngine(ctx context.Context) slicerapi.Engine {
	engine := slicerapi.Engine{Name: filepath.Base(w.engine.Path), Version: "unknown"}
	if directory, removeDirectory, err := engines.NewWorkDirectory(); err == nil {
		defer removeDirectory()
		engine.Name, engine.Version = w.engine.DetectVersion(ctx, directory)
	}
	return engine
}

func (w *worker) consumeTasks(ctx context.Context) {
	var consumer jetstream.Consumer
	backoff := retry.NewBackoff(10*time.Millisecond, 250*time.Millisecond)
	for ctx.Err() == nil {
		var msg jetstream.Msg
		var err error
		// The slicer service creates the consumer, and may start after this worker.
		if consumer == nil {
			consumer, err = w.conn.JS.Consumer(ctx, slicerapi.SliceStream, string(w.engine.Dialect))
		}
		if err == nil {
			backoff.Reset()
			pollCtx, cancel := context.WithTimeout(ctx, 15*time.Second)
			msg, err = consumer.Next(jetstream.FetchContext(pollCtx))
			cancel()
		}
		if err == nil {
			w.handleTask(ctx, msg)
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(backoff.NextBackOff()):
		}
	}
}

var errCancelled = errors.New("the slice was cancelled")

// handleTask acknowledges msg only after its result is persisted or its slice is cancelled.
func (w *worker) handleTask(ctx context.Context, msg jetstream.Msg) {
	var task slicerapi.SliceTask
	var options engines.SliceOptions
	meta, err := msg.Metadata()
	if err := errors.Join(
		err,
		wire.Unmarshal(msg.Data(), &task),
		wire.Unmarshal(task.EngineRequest, &options),
	); err != nil {
		w.conn.Log.Error("dropped a malformed slice task", "error", err)
		_ = msg.Term()
		return
	}
	runCtx, cancel := context.WithCancelCause(ctx)
	reporter := &progressReporter{
		conn:    w.conn,
		msg:     msg,
		report:  slicerapi.SliceProgress{SliceRun: task.SliceRun},
		trigger: make(chan struct{}, 1),
	}
	reporter.sendHeartbeat(runCtx, cancel)
	var reporterGroup sync.WaitGroup
	reporterGroup.Go(func() { reporter.runHeartbeatLoop(runCtx, cancel) })

	result := slicerapi.SliceResult{SliceRun: task.SliceRun, Engine: w.getIdentity(), Object: wire.NewID()}
	if meta.NumDelivered > maxDeliveries {
		err = errcode.Errorf(
			CodeSliceFailed,
			"the task of slice %s exceeded the limit of %d deliveries because the workers that received the task "+
				"stopped; check the worker logs and memory, then retry the slice",
			task.SliceID,
			maxDeliveries,
		)
	} else {
		err = runCtx.Err()
		if err == nil {
			result.Notes, err = w.sliceModel(runCtx, task.ModelID, options, result.Object, reporter.setProgress)
		}
	}
	isStaged := err == nil
	if !isStaged {
		result.Object, result.Error = "", wrapSliceError(err)
	}
	err = runCtx.Err()
	if err == nil {
		finishCtx, cancelRequest := context.WithTimeout(runCtx, operation.CallTimeout)
		_, err = bus.RetryWhileUnavailable(
			finishCtx,
			func() (wire.None, error) { return slicerapi.FinishSlice.Request(finishCtx, w.conn, result) },
		)
		cancelRequest()
	}
	cancel(nil)
	reporterGroup.Wait()
	// A lost acknowledgement only delays redelivery, or redelivers a task that is then discarded.
	if err == nil || errors.Is(context.Cause(runCtx), errCancelled) {
		_ = msg.Ack()
	} else {
		_ = msg.NakWithDelay(time.Second)
	}
	if isStaged {
		_ = w.outputStore.Delete(ctx, result.Object) // on failure, the store's TTL removes the object
	}
}

func (w *worker) sliceModel(
	ctx context.Context,
	model string,
	options engines.SliceOptions,
	objectName string,
	progress engines.ProgressFunc,
) (notes []string, err error) {
	directory, removeDirectory, err := engines.NewWorkDirectory()
	if err != nil {
		return nil, err
	}
	defer removeDirectory()
	layout, err := loadLayout(ctx, w.conn, model, options, directory)
	if err != nil {
		return nil, err
	}
	path, err := w.engine.Slice(ctx, directory, layout, options, progress)
	if err != nil {
		return layout.Notes, err
	}
	file, err := os.Open(path)
	if err != nil {
		return layout.Notes, err
	}
	defer file.Close()
	// The store does not exist after the farm is restored from a backup while this worker runs.
	if _, err := w.conn.JS.ObjectStore(ctx, slicerapi.SliceOutputStore); errors.Is(err, jetstream.ErrBucketNotFound) {
		if _, err := openOutputStore(ctx, w.conn); err != nil {
			return layout.Notes, err
		}
	}
	_, err = store.PutObject(ctx, w.outputStore, objectName, file)
	return layout.Notes, err
}

// progressReporter extends a task's acknowledgement deadline, reports its progress to the slicer service, and detects
// cancellation.
type progressReporter struct {
	conn    *bus.Conn
	msg     jetstream.Msg
	trigger chan struct{}

	mu     sync.Mutex
	report slicerapi.SliceProgress
}

func (p *progressReporter) setProgress(fraction float64, step string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fraction = min(fraction, 0.99)
	if fraction > p.report.Fraction {
		p.report.Progress = bus.Progress{Fraction: fraction, Message: fileinfo.SanitizeText(step)}
		concurrent.SignalNonBlocking(p.trigger)
	}
}

func (p *progressReporter) runHeartbeatLoop(ctx context.Context, cancel context.CancelCauseFunc) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.trigger:
		case <-time.After(heartbeatInterval):
		}
		p.sendHeartbeat(ctx, cancel)
	}
}

// sendHeartbeat calls cancel only if the slicer service responds that the run is not active. It ignores request errors,
// so slicing continues during an outage.
func (p *progressReporter) sendHeartbeat(ctx context.Context, cancel context.CancelCauseFunc) {
	_ = p.msg.InProgress() // after workerAckTimeout, another worker repeats the task and the first result is kept
	p.mu.Lock()
	report := p.report
	p.mu.Unlock()
	ctx, cancelRequest := context.WithTimeout(ctx, workerAckTimeout/2)
	defer cancelRequest()
	if isActive, err := slicerapi.ReportProgress.Request(ctx, p.conn, report); err == nil && !isActive {
		cancel(errCancelled)
	}
}
