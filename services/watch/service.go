// Package watch monitors prints. It evaluates every reading of every printer, maintains the alarms, and responds to a
// STOP through the broker until the printer's state confirms the response: a pause or, for a hazard, the end of the
// print and of the heating.
//
// An alarm is stored, together with the detectors' state, before it is published, so a restart neither loses nor
// repeats it. A pause never waits for the disk. Otherwise detector state is stored only at periodic checkpoints: a
// crash loses a few minutes of evidence, and never causes a false alarm.
package watch

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/detection/detector"
)

// farmStoreKey is the store key of the farm-wide alarms. No printer id contains a dot, and no generated id is "alarms".
const farmStoreKey = "farm.alarms"

type service struct {
	conn           *bus.Conn
	store          *store.FencedStore[wire.RawJSON]
	snapshots      *store.Store[wire.Image]
	metrics        *metrics
	scorer         *frameScorer // nil without Obico
	stallTimeoutS  float64
	offlineTimeout time.Duration
	startedAt      time.Time
	saveSignal     chan struct{}

	fetchGroup singleflight.Group
	saveMu     sync.Mutex // held during a write, so that records reach the store in order

	mu             sync.Mutex
	records        map[string]*watchedPrinter // keyed by store key
	printers       map[string]*watchedPrinter // keyed by printer id
	machines       map[string]*watchedPrinter // keyed by machine id
	farmRecord     *watchedPrinter
	pendingPublish map[*watchedPrinter]bool // records with alarm changes to store and publish
	tickedAt       time.Time
	lastReportAt   time.Time
	saveErr        error
}

// Run runs the watch service with settings on the telemetry of telemetrySource until ctx is done.
func Run(ctx context.Context, conn *bus.Conn, telemetrySource *telemetry.Source, settings config.Watch) error {
	return store.RunAsLeader(ctx, conn, func(ctx context.Context, lease *store.Lease) error {
		return runAsLeader(ctx, conn, telemetrySource, lease, settings)
	})
}

func runAsLeader(
	ctx context.Context,
	conn *bus.Conn,
	telemetrySource *telemetry.Source,
	lease *store.Lease,
	settings config.Watch,
) error {
	s, err := openService(ctx, conn, telemetrySource, lease, settings)
	if err != nil {
		return err
	}
	if _, err := telemetrySource.WatchPrinters(ctx, conn, s.handleTelemetry); err != nil {
		return err
	}
	err = errors.Join(
		s.registerHandlers(),
		brokerapi.Approvals.Subscribe(ctx, conn, s.handleDecision),
		watchapi.Measurements.Subscribe(ctx, conn, func(m watchapi.Measurement) {
			if _, err := s.addMeasurement(measurementSource{Name: string(bus.UserGauge)}, m); err != nil {
				s.metrics.rejectedMeasurementCounter.Inc()
				conn.Log.Warn("rejected a measurement", "printer", m.PrinterID, "error", err)
			}
		}),
	)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var loopGroup sync.WaitGroup
	loopGroup.Go(func() { concurrent.RunPeriodically(ctx, time.Second, s.handleTick) })
	loopGroup.Go(func() { s.runSaveLoop(ctx) })
	loopGroup.Go(func() {
		concurrent.RunPeriodically(ctx, requestCheckInterval, func() { s.withdrawOrphanRequests(ctx) })
	})
	if s.scorer != nil {
		loopGroup.Go(func() { s.runScoringLoop(ctx) })
	}
	err = operation.Serve(ctx, conn, s.declareOperations()...)
	cancel()
	loopGroup.Wait()
	s.saveAtExit(context.WithoutCancel(ctx))
	return err
}

func openService(
	ctx context.Context,
	conn *bus.Conn,
	telemetrySource *telemetry.Source,
	lease *store.Lease,
	settings config.Watch,
) (*service, error) {
	now := time.Now()
	s := &service{
		conn:           conn,
		stallTimeoutS:  cmp.Or(settings.StallTimeout.Seconds(), detector.DefaultStallTimeoutS),
		offlineTimeout: cmp.Or(settings.OfflineTimeout, defaultOfflineTimeout),
		saveSignal:     make(chan struct{}, 1),
		records:        map[string]*watchedPrinter{},
		printers:       map[string]*watchedPrinter{},
		machines:       map[string]*watchedPrinter{},
		farmRecord:     &watchedPrinter{storeKey: farmStoreKey},
		pendingPublish: map[*watchedPrinter]bool{},
		startedAt:      now,
		tickedAt:       now,
		lastReportAt:   now,
	}
	s.metrics = newMetrics(conn.Metrics, s)
	var err error
	if settings.Obico != nil {
		s.scorer, err = newFrameScorer(*settings.Obico)
		if err != nil {
			return nil, err
		}
	}
	s.snapshots, err = store.Bucket[wire.Image](watchapi.SnapshotsBucket).Open(ctx, conn, clearedAlarmRetention)
	if err != nil {
		return nil, err
	}
	s.store, err = store.Bucket[wire.RawJSON](
		watchapi.WatchBucket,
	).OpenFenced(ctx, lease, store.FenceOptions{WriteBehind: true})
	if err != nil {
		return nil, err
	}
	return s, s.loadRecords(ctx, now)
}

// handleTelemetry applies change to its printer's record. It is called for every reading of every printer.
func (s *service) handleTelemetry(change *telemetry.Change) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.printers[change.ID]
	if change.IsRemoved {
		if p != nil {
			s.detachRecord(p, now)
		}
		return
	}
	if p == nil || !p.isAttached() || p.MachineID != change.MachineID {
		p = s.attachRecord(&change.Status, now)
	}
	if change.State != printer.StateOffline {
		s.lastReportAt = now
	}
	if p.applyTelemetryChange(change, s.stallTimeoutS, now) {
		s.loadFileMetadata(p, now)
		s.evaluateAlarms(p, now)
	}
}

// evaluateAlarms updates p's alarms and applies their effects. The alarms of an offline printer stay active, but its
// measured series are still evaluated and its responses still time out.
func (s *service) evaluateAlarms(p *watchedPrinter, now time.Time) {
	if p.isAttached() && (p.liveState.State != printer.StateOffline || len(p.Print.Series) > 0) {
		p.reconcileAlarms(now)
	} else {
		for _, a := range p.Alarms {
			if a.isOutstanding() {
				a.advanceResponse(p.buildObservation(a), now)
			}
		}
	}
	s.applyAlarmEffects(p, now)
}

// handleTick evaluates the conditions that depend only on elapsed time.
func (s *service) handleTick() {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.records {
		if p.liveState.State == printer.StatePaused || p.hasActiveAlarm() {
			s.evaluateAlarms(p, now)
		}
		if p.isAttached() {
			s.loadFileMetadata(p, now)
		} else {
			s.expireDetachedRecord(p, now)
		}
	}
	reconcileOutages(s.farmRecord, s.printers, s.offlineTimeout, now)
	s.applyAlarmEffects(s.farmRecord, now)
	s.tickedAt = now
}

func (s *service) findPrinter(id string) (*watchedPrinter, error) {
	if p := s.printers[id]; p != nil && p.isAttached() {
		return p, nil
	}
	return nil, errcode.Errorf(errcode.NotFound, "printer: printer %q not found; expected an id from printer_list", id)
}

// checkHealth reports any problem that currently makes the watch service unreliable. The caller holds mu.
func (s *service) checkHealth(now time.Time) watchapi.WatchHealth {
	switch {
	case s.saveErr != nil:
		return watchapi.WatchHealth{Problem: "alarms cannot be stored: " + s.saveErr.Error()}
	case now.Sub(s.tickedAt) > 30*time.Second:
		return watchapi.WatchHealth{Problem: "the watch has not evaluated alarms for 30 s; restart printherd"}
	case now.Sub(s.lastReportAt) > s.offlineTimeout:
		for _, p := range s.printers {
			if p.Print.IsActive && p.removedAt.IsZero() {
				return watchapi.WatchHealth{
					Problem:  "no printer is reporting, and prints were in progress; check this host's network",
					HasAlarm: p.isOfflineDuringPrint(),
				}
			}
		}
	}
	return watchapi.WatchHealth{}
}
