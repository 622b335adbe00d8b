// Package supervisor is the connectors service. It maintains a connection to each configured printer, publishes their
// reports, and is the only path for commands.
//
// A command is sent to a printer only with a token that the broker signed for exactly that call, and only after the
// token is stored as used. An attempt's start is sent at most once, for any number of valid tokens. Printers share no
// blocking resource, so an unresponsive printer delays no other.
//
// A record belongs to a physical machine, not to a printer id: assign.go matches configuration entries to records. A
// panic in a connector takes only its printer offline: see guard.go.
//
// A supervisor rejects a printer that another running supervisor has leased. If two still manage the same printer, as
// after a network partition, each token is consumed by only one of them, and a start requires a write to the printer's
// record, which fails for the supervisor with the stale revision.
package supervisor

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"maps"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/connectorsapi"
	"github.com/printherd/printherd/bus/api/inventoryapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/config"
)

// Options configure the supervisor.
type Options struct {
	// Site distinguishes this supervisor from others on the same bus. It is "main" by default.
	Site     string
	Drivers  connectors.Drivers
	Printers []config.Printer
	// Reloads, which may be nil, carries each new printer list. Unchanged printers keep their connections.
	Reloads <-chan []config.Printer
}

type supervisor struct {
	Options
	conn           *bus.Conn
	lease          *store.Lease
	publicKey      ed25519.PublicKey
	usedTokens     *usedTokenStore
	records        *store.Store[record]
	publisher      *publisher
	requests       chan *nats.Msg
	inFlightTokens sync.Map // the tokens of the commands in flight
	commandCounter *prometheus.CounterVec
	uploadDuration prometheus.Histogram
	uploadedBytes  prometheus.Counter
	panicCounter   *prometheus.CounterVec
	// identifyRequests is signalled when a managedPrinter sets its unidentifiedReport.
	identifyRequests chan struct{}

	mu       sync.RWMutex
	printers map[string]*managedPrinter
	// printersByMachine and loadedFilaments are indexed by machine id.
	printersByMachine map[string]*managedPrinter
	loadedFilaments   map[string]*inventoryapi.FilamentRecord
}

// Run supervises the printers of options.Site, and serves them on conn until ctx is done.
func Run(ctx context.Context, conn *bus.Conn, options Options) error {
	options.Site = cmp.Or(options.Site, "main")
	conn.Name = options.Site
	return store.RunLeased(ctx, conn, func(ctx context.Context, lease *store.Lease) error {
		return runSupervisor(ctx, conn, options, lease)
	})
}

func runSupervisor(ctx context.Context, conn *bus.Conn, options Options, lease *store.Lease) (err error) {
	s := &supervisor{
		Options:           options,
		conn:              conn,
		lease:             lease,
		requests:          make(chan *nats.Msg, 8192),
		identifyRequests:  make(chan struct{}, 1),
		printers:          map[string]*managedPrinter{},
		printersByMachine: map[string]*managedPrinter{},
		loadedFilaments:   map[string]*inventoryapi.FilamentRecord{},
	}
	s.publisher = newPublisher(conn, options.Site, s.iteratePrinters)
	s.registerMetrics()
	s.usedTokens, err = openUsedTokenStore(ctx, conn)
	if err != nil {
		return err
	}
	s.records, err = store.Bucket[record](connectorsapi.PrinterRecordsBucket).Open(ctx, conn, 0)
	if err != nil {
		return err
	}
	s.publicKey, err = bus.RetryWhileUnavailable(
		ctx,
		func() ([]byte, error) { return brokerapi.GetPublicKey.Request(ctx, conn, wire.None{}) },
	)
	if err != nil {
		return err
	}
	if err := s.watchLoadedFilaments(ctx); err != nil {
		return err
	}
	defer func() { stopPrinters(s.listPrinters()) }()
	if err := s.configure(ctx, options.Printers); err != nil {
		return err
	}
	if err := telemetry.Resync.Subscribe(ctx, conn, func(wire.None) { s.publisher.requestResync() }); err != nil {
		return err
	}
	conn.Go(s.publisher.run)
	conn.Go(s.routeRequests)
	ctx, cancel := context.WithCancel(ctx)
	var reloadTask sync.WaitGroup
	defer reloadTask.Wait()
	defer cancel()
	reloadTask.Go(func() { s.runReloadLoop(ctx) })
	return operation.Serve(ctx, conn)
}

func (s *supervisor) registerMetrics() {
	s.commandCounter = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "printherd_printer_commands_total",
		Help: "Commands for printers, by kind and result.",
	}, []string{"kind", "result"})
	s.uploadDuration = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "printherd_upload_duration_seconds",
		Help:    "Duration of completed uploads to printers.",
		Buckets: prometheus.ExponentialBuckets(0.25, 4, 8),
	})
	s.uploadedBytes = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "printherd_upload_bytes_total",
		Help: "Bytes of completed uploads to printers.",
	})
	s.panicCounter = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "printherd_connector_panics_total", Help: "Panics recovered in printer connectors, by printer kind.",
	}, []string{"kind"})
	for _, driver := range s.Drivers {
		s.panicCounter.WithLabelValues(driver.Kind)
	}
	s.conn.Metrics.MustRegister(s.commandCounter, s.uploadDuration, s.uploadedBytes, s.panicCounter)
}

// watchLoadedFilaments loads the stored values before any printer is published, so that the queue never matches against
// a configured filament that an operator replaced.
func (s *supervisor) watchLoadedFilaments(ctx context.Context) error {
	startWatch := func(ctx context.Context) error {
		return inventoryapi.LoadedFilaments.Watch(
			ctx,
			s.conn,
			func(machineID string, loaded *inventoryapi.FilamentRecord) {
				s.mu.Lock()
				s.loadedFilaments[machineID] = loaded
				p := s.printersByMachine[machineID]
				s.mu.Unlock()
				if p != nil {
					p.updateAndPublish(func() { p.inventoryFilaments = loaded })
				}
			},
		)
	}
	if _, err := s.conn.JS.KeyValue(
		ctx,
		string(inventoryapi.LoadedFilaments),
	); !errors.Is(
		err,
		jetstream.ErrBucketNotFound,
	) {
		return startWatch(ctx)
	}
	s.conn.Go(func(ctx context.Context) { _ = startWatch(ctx) })
	return nil
}

func stopPrinters(printers []*managedPrinter) {
	for _, p := range printers {
		p.cancel()
	}
	for _, p := range printers {
		p.waitForShutdown()
	}
}

func (s *supervisor) listPrinters() []*managedPrinter {
	s.mu.RLock()
	defer s.mu.RUnlock()
	printers := make([]*managedPrinter, 0, len(s.printers))
	for _, p := range s.printers {
		printers = append(printers, p)
	}
	return printers
}

// iteratePrinters passes each managedPrinter to yield with s.mu read-locked, so none is replaced during the iteration.
func (s *supervisor) iteratePrinters(yield func(*managedPrinter) bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	maps.Values(s.printers)(yield)
}

// findPrinter returns the managedPrinter that accepts the commands for id. A managedPrinter without an identified
// machine accepts no command: it has no record from which to determine whether an attempt was started.
func (s *supervisor) findPrinter(id string) (*managedPrinter, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	p := s.printers[id]
	switch {
	case p == nil:
		return nil, newRefusedError("%s was removed from the printer list", id)
	case p.machineID == "":
		return nil, newRefusedError("%s is offline, and has not connected since its address was configured", id)
	}
	return p, nil
}

func (s *supervisor) routeRequests(ctx context.Context) {
	snapshotPrefix := string(connectorsapi.GetSnapshot.WithToken(""))
	inFlightPrefix := string(token.IsCommandInFlight.WithToken(""))
	for {
		select {
		case <-ctx.Done():
			return
		case msg := <-s.requests:
			switch {
			case strings.HasPrefix(msg.Subject, snapshotPrefix):
				connectorsapi.GetSnapshot.ServeRequest(s.conn, msg, s.handleSnapshot)
			case strings.HasPrefix(msg.Subject, inFlightPrefix):
				token.IsCommandInFlight.ServeRequest(s.conn, msg, s.isCommandInFlight)
			default:
				token.Commands.ServeRequest(s.conn, msg, s.handleCommand)
			}
		}
	}
}

func (s *supervisor) handleSnapshot(ctx context.Context, _ wire.None) (wire.Image, error) {
	p, err := s.findPrinter(bus.LastSubjectToken(ctx))
	if err != nil {
		return wire.Image{}, err
	}
	return p.printer.takeSnapshot(ctx, p.config.ID)
}
