package bus

import (
	"bytes"
	"context"
	"errors"

	"github.com/prometheus/common/expfmt"

	"github.com/printherd/printherd/bus/wire"
)

// Process is one running instance of a service. Workers and connectors may have several.
type Process struct {
	User User `json:"user"`
	// ID is regenerated at every start. Name is the site's or host's name, and need not be unique.
	ID   string `json:"id"`
	Name string `json:"name"`
}

// ProcessAnnouncements, ProcessDiscovery and GatherFrom are the subjects by which the metrics service discovers and
// scrapes every process.
const (
	// ProcessAnnouncements is published by each process at startup, and in response to each ProcessDiscovery.
	ProcessAnnouncements Topic[Process]   = "event.present"
	ProcessDiscovery     Topic[wire.None] = "event.roll_call"
	// GatherFrom is Gather for one process. Its wildcards are the user and the process's ID.
	GatherFrom Endpoint[wire.None, string] = "gather.*.*"
)

// ServeMetrics handles Gather and GatherFrom from c.Metrics. operation.Serve calls it.
func (c *Conn) ServeMetrics() error {
	user := string(c.User)
	if err := Gather.WithToken(user).Handle(c, c.gatherMetricsText); err != nil || c.User.IsExtension() {
		return err
	}
	process := Process{User: c.User, ID: wire.NewID(), Name: c.Name}
	defer ProcessAnnouncements.Publish(c, process)
	return errors.Join(
		GatherFrom.WithToken(user).WithToken(process.ID).Handle(c, c.gatherMetricsText),
		ProcessDiscovery.Subscribe(c.ctx, c, func(wire.None) { ProcessAnnouncements.Publish(c, process) }),
	)
}

func (c *Conn) gatherMetricsText(context.Context, wire.None) (string, error) {
	families, err := c.Metrics.Gather()
	var text bytes.Buffer
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			return "", err
		}
	}
	return text.String(), err
}

// Gather responds with a service's metrics in the Prometheus text format.
const Gather Endpoint[wire.None, string] = "gather.*"
