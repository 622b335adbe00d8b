// Package slicer converts models to printable files. It has two parts, each with its own bus user.
//
// Run serves the operations, resolves profiles and stores the record of each slice. RunWorker runs the installed
// slicers. There may be many workers, on any host: a worker receives all inputs over the bus, and consumes only tasks
// for which it has an engine.
//
// An accepted slice is in a durable work queue, and is redelivered to another worker if its worker becomes
// unresponsive. A slice ID is a hash of the inputs and the engine version, so a repeated request joins the running
// slice or returns the cached result.
package slicer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/knowledge"
	"github.com/printherd/printherd/internal/slicing/profile"
	"github.com/printherd/printherd/internal/slicing/slicersettings"
)

// The errcode.Code values of a slice that failed or cannot run.
const (
	CodeInvalidModel errcode.Code = "invalid_model"
	CodeSliceFailed  errcode.Code = "slice_failed"
	CodeNoEngine     errcode.Code = "engine_unavailable"
)

const (
	maxWaitingSlices = 1000
	// workerAckTimeout is the time without a heartbeat after which a task is redelivered to another worker.
	workerAckTimeout = 5 * time.Second
	recordTTL        = 90 * 24 * time.Hour
	// engineCacheTTL is how long slices are still queued for an engine that has no connected worker, such as during a
	// restart.
	engineCacheTTL = 10 * time.Minute
)

func listDialects() []profile.Dialect { return []profile.Dialect{profile.Prusa, profile.Orca} }

type service struct {
	conn            *bus.Conn
	config          config.Slicer
	getPrinterCache func() (*telemetry.PrinterCache, error)
	getCatalog      func() *slicersettings.Catalog
	getKnowledge    func() *knowledge.Base
	sliceStore      *sliceStore
	diskProfiles    *profileCache
	savedProfiles   *store.Mirror[profile.SavedProfile]
	// estimateMutex serializes rough estimates, each of which holds a mesh in memory.
	estimateMutex sync.Mutex

	mu             sync.Mutex
	sortedProfiles []profile.SavedProfile // sorted by key; replaced, never modified
	engines        map[profile.Dialect]cachedEngine
}

type cachedEngine struct {
	engine     slicerapi.Engine
	lastSeenAt time.Time
}

// Run serves the slicing, profile and settings operations with cfg, for the printers of source, until ctx is done.
func Run(ctx context.Context, conn *bus.Conn, source *telemetry.Source, cfg config.Slicer) error {
	return store.RunAsLeader(ctx, conn, func(ctx context.Context, lease *store.Lease) error {
		return runService(ctx, conn, source, lease, cfg)
	})
}

func runService(
	ctx context.Context,
	conn *bus.Conn,
	source *telemetry.Source,
	lease *store.Lease,
	cfg config.Slicer,
) error {
	s := &service{
		conn:         conn,
		config:       cfg,
		engines:      map[profile.Dialect]cachedEngine{},
		getCatalog:   sync.OnceValue(slicersettings.Load),
		getKnowledge: sync.OnceValue(knowledge.Load),
		diskProfiles: &profileCache{log: conn.Log, directories: cfg.ProfileDirectories},
	}
	defer s.diskProfiles.evict()
	if err := openQueue(ctx, conn); err != nil {
		return err
	}
	var err error
	s.sliceStore, err = openSliceStore(ctx, conn, lease)
	if err != nil {
		return err
	}
	s.savedProfiles, err = store.Bucket[profile.SavedProfile](
		slicerapi.ProfilesBucket,
	).OpenMirror(ctx, lease, store.FenceOptions{})
	if err != nil {
		return err
	}
	s.sortedProfiles = s.listSavedProfiles()
	// Subscribe on first use, so that a farm that never slices for a named printer avoids decoding all telemetry again.
	s.getPrinterCache = sync.OnceValues(
		func() (*telemetry.PrinterCache, error) { return source.WatchPrinters(ctx, conn, nil) },
	)
	if err := errors.Join(
		slicerapi.ReportProgress.Handle(
			conn,
			s.sliceStore.handleProgress,
		),
		slicerapi.FinishSlice.Handle(conn, s.sliceStore.handleResult),
		slicerapi.CheckSlice.Handle(
			conn,
			s.checkSlice,
		),
		slicerapi.ResolveSetup.Handle(conn, s.resolveSetup),
		slicerapi.RunAuthorizedSlice.Handle(conn, s.runAuthorizedSlice),
	); err != nil {
		return err
	}
	return operation.Serve(
		ctx,
		conn,
		slices.Concat(s.declareSliceOperations(), s.declareProfileOperations(), s.declareSettingsOperations())...)
}

func openQueue(ctx context.Context, conn *bus.Conn) error {
	stream, err := conn.JS.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name:      slicerapi.SliceStream,
		Subjects:  []string{slicerapi.FormatTaskSubject("*")},
		Retention: jetstream.WorkQueuePolicy,
		MaxMsgs:   maxWaitingSlices,
		Discard:   jetstream.DiscardNew,
		Replicas:  conn.ReplicaCount,
	})
	for _, dialect := range listDialects() {
		if err == nil {
			_, err = stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
				Durable:       string(dialect),
				FilterSubject: slicerapi.FormatTaskSubject(string(dialect)),
				AckPolicy:     jetstream.AckExplicitPolicy,
				AckWait:       workerAckTimeout,
			})
		}
	}
	return store.WrapError("open the slicing queue", err)
}

// findEngine returns the slicer for dialect that a worker provides.
func (s *service) findEngine(
	ctx context.Context,
	dialect profile.Dialect,
) (engine slicerapi.Engine, found bool, err error) {
	engine, err = slicerapi.FindEngine.WithToken(string(dialect)).Request(ctx, s.conn, wire.None{})
	s.mu.Lock()
	defer s.mu.Unlock()
	switch cached := s.engines[dialect]; {
	case err == nil:
		s.engines[dialect] = cachedEngine{engine, time.Now()}
		return engine, true, nil
	case time.Since(cached.lastSeenAt) < engineCacheTTL:
		return cached.engine, true, nil
	case errcode.CodeOf(err) == errcode.Unavailable:
		return engine, false, nil
	}
	return engine, false, err
}

// newProfileSet returns the current profiles. The set reads the disk cache at most once.
func (s *service) newProfileSet() profile.ProfileSet {
	s.mu.Lock()
	defer s.mu.Unlock()
	return profile.ProfileSet{
		Catalog:     s.getCatalog(),
		LoadLibrary: sync.OnceValue(s.diskProfiles.loadLibrary),
		Saved:       s.sortedProfiles,
	}
}
