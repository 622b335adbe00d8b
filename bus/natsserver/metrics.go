package natsserver

import (
	"github.com/nats-io/nats-server/v2/server"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/printherd/printherd/internal/storage/datadir"
)

// uncheckedCollector is a collector whose set of series may change between scrapes.
type uncheckedCollector func(chan<- prometheus.Metric)

func (uncheckedCollector) Describe(chan<- *prometheus.Desc) {}

func (collect uncheckedCollector) Collect(out chan<- prometheus.Metric) { collect(out) }

// Metrics reports on the data directory's disk, and on the server if it is the embedded one.
func (h *Hub) Metrics() prometheus.Collector {
	return uncheckedCollector(func(out chan<- prometheus.Metric) {
		emitMetric := func(kind prometheus.ValueType, name, help string, value int64) {
			out <- prometheus.MustNewConstMetric(
				prometheus.NewDesc("printherd_"+name, help, nil, nil),
				kind,
				float64(value),
			)
		}
		const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
		if freeBytes, err := datadir.GetFreeBytes(h.options.DataDir); err == nil {
			emitMetric(gauge, "disk_free_bytes", "Free space on the disk that holds the data directory.", freeBytes)
		}
		if h.server == nil {
			return
		}
		var writable int64
		if !h.log.writeFailed.Load() && h.server.JetStreamEnabled() {
			writable = 1
		}
		emitMetric(
			gauge,
			"bus_stores_healthy",
			"0 from a failed write until the stores are reopened.",
			writable,
		)
		emitMetric(
			gauge,
			"bus_store_bytes",
			"Size of the stores, including files.",
			int64(h.server.GlobalAccount().JetStreamUsage().Store),
		)
		emitMetric(gauge, "bus_connections", "Services and other programs on the bus.", int64(h.server.NumClients()))
		emitMetric(
			gauge,
			"bus_sites_configured",
			"Sites that are listed under bus.sites.",
			int64(len(h.options.Bus.Sites)),
		)
		emitMetric(gauge, "bus_sites_connected", "Sites that are connected.", int64(h.server.NumLeafNodes()))
		emitMetric(
			counter,
			"bus_slow_consumers_total",
			"Connections detected as slow consumers.",
			h.server.NumSlowConsumers(),
		)
		if totals, err := h.server.AccountStatz(&server.AccountStatzOptions{
			Accounts:      []string{server.DEFAULT_GLOBAL_ACCOUNT},
			IncludeUnused: true,
		}); err == nil && len(totals.Accounts) == 1 {
			emitMetric(
				counter,
				"bus_messages_total",
				"Messages that the bus received.",
				totals.Accounts[0].Received.Msgs,
			)
			emitMetric(
				counter,
				"bus_received_bytes_total",
				"Bytes that the bus received.",
				totals.Accounts[0].Received.Bytes,
			)
		}
	})
}
