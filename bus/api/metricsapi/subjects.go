package metricsapi

import (
	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/wire"
)

// Scrape responds with the metrics of all services in the Prometheus text format.
const Scrape bus.Endpoint[wire.None, []byte] = "metrics.scrape"
