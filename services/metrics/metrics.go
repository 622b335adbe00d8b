// Package metrics serves Prometheus scrapes for the farm. It derives printer metrics from telemetry, and gathers the
// registry of every process on any host.
package metrics

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/metricsapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
)

// gatherTimeout limits the wait for one process's metrics, so that an unresponsive service does not fail the scrape
// that reports it as down.
const gatherTimeout = 3 * time.Second

type service struct {
	conn         *bus.Conn
	printerCache *telemetry.PrinterCache
	processes    processRegistry
}

// Run runs the metrics service on the telemetry of source until ctx is done.
func Run(ctx context.Context, conn *bus.Conn, source *telemetry.Source) error {
	return store.RunAsLeader(ctx, conn, func(ctx context.Context, _ *store.Lease) error {
		return runService(ctx, conn, source)
	})
}

func runService(ctx context.Context, conn *bus.Conn, source *telemetry.Source) (err error) {
	s := &service{conn: conn, processes: processRegistry{lastSeenAt: map[bus.Process]time.Time{}}}
	conn.Metrics.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	if err := bus.ProcessAnnouncements.Subscribe(ctx, conn, s.processes.addProcess); err != nil {
		return err
	}
	bus.ProcessDiscovery.Publish(conn, wire.None{})
	s.printerCache, err = source.WatchPrinters(ctx, conn, nil)
	if err != nil {
		return err
	}
	if err := metricsapi.Scrape.Handle(conn, s.handleScrape); err != nil {
		return err
	}
	return operation.Serve(ctx, conn)
}

// scrapeResult is the response of one process to a scrape.
type scrapeResult struct {
	bus.Process
	families []*dto.MetricFamily
	err      error
}

func (s *service) handleScrape(ctx context.Context, _ wire.None) ([]byte, error) {
	// Request announcements for the next scrape, in case a process started while this service was disconnected.
	defer bus.ProcessDiscovery.Publish(s.conn, wire.None{})
	processes := s.processes.listProcesses()
	results := make([]scrapeResult, len(processes))
	var requestGroup sync.WaitGroup
	for i, process := range processes {
		requestGroup.Go(func() { results[i] = s.gatherProcess(ctx, process) })
	}
	var text bytes.Buffer
	err := writeFamilies(&text, buildPrinterFamilies(s.printerCache.Printers(), time.Now()))
	requestGroup.Wait()
	if err != nil {
		return nil, err
	}
	families, err := s.mergeResults(results).Gather()
	if err != nil {
		s.conn.Log.Warn("some metrics were omitted from a scrape", "error", err)
	}
	err = writeFamilies(&text, families)
	return text.Bytes(), err
}

func (s *service) gatherProcess(ctx context.Context, process bus.Process) scrapeResult {
	ctx, cancel := context.WithTimeout(ctx, gatherTimeout)
	defer cancel()
	text, err := bus.GatherFrom.WithToken(string(process.User)).WithToken(process.ID).Request(ctx, s.conn, wire.None{})
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, parseErr := parser.TextToMetricFamilies(strings.NewReader(text))
	return scrapeResult{process, slices.Collect(maps.Values(families)), errors.Join(err, parseErr)}
}

// mergeResults combines results. It adds a process label to the series of a service that may have several processes.
func (s *service) mergeResults(results []scrapeResult) prometheus.Gatherers {
	upGauge := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "printherd_service_up",
		Help: "Whether a process of a service responded to this scrape.",
	}, []string{"service", "process"})
	registry := prometheus.NewRegistry()
	registry.MustRegister(upGauge)
	gatherers := prometheus.Gatherers{registry}
	for name, result := range s.processes.assignNames(results) {
		gauge := upGauge.WithLabelValues(string(result.User), name)
		if result.err != nil {
			continue
		}
		gauge.Set(1)
		for _, family := range result.families {
			for _, metric := range family.Metric {
				if allowsMultipleProcesses(result.User) {
					metric.Label = append(metric.Label, newLabel("process", name))
				}
			}
		}
		gatherers = append(
			gatherers,
			prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return result.families, nil }),
		)
	}
	return gatherers
}

func writeFamilies(text *bytes.Buffer, families []*dto.MetricFamily) error {
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(text, family); err != nil {
			return err
		}
	}
	return nil
}

func newLabel(name, value string) *dto.LabelPair { return &dto.LabelPair{Name: &name, Value: &value} }
