package supervisor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/retry"
)

// panicBackoffReset is how long a connector must run for the backoff after its panic to restart at minReconnectDelay.
const panicBackoffReset = 5 * time.Minute

// createConnector creates a connector instance, sets it as the printer's current instance, and returns the result of
// its Describe method.
func (p *managedPrinter) createConnector() (printer.DeviceState, error) {
	var description printer.DeviceState
	instance, err := newConnectorInstance(func() (connectors.Printer, error) {
		connector, err := p.driver.New(p.config, p.newConnectorDependencies())
		if err == nil {
			description = connector.Describe()
		}
		return connector, err
	}, p.logPanic)
	if err == nil {
		p.printer.current.Store(instance)
	}
	return description, err
}

func (p *managedPrinter) newConnectorDependencies() connectors.Dependencies {
	return connectors.Dependencies{
		Log: p.supervisor.conn.Log.With("printer", p.config.ID),
		LoadState: func(key string) string {
			p.mu.Lock()
			defer p.mu.Unlock()
			return p.record.ConnectorState[key]
		},
		SaveState: func(ctx context.Context, key, value string) error {
			return p.updateRecord(ctx, func(r record) record {
				state := map[string]string{}
				maps.Copy(state, r.ConnectorState)
				state[key], r.ConnectorState = value, state
				return r
			})
		},
	}
}

func (p *managedPrinter) logPanic(value any, stack []byte) {
	p.supervisor.panicCounter.WithLabelValues(p.config.Kind).Inc()
	p.supervisor.conn.Log.Error("a connector panicked; its printer is offline until the connector is restarted",
		"printer", p.config.ID, "panic", value, "stack", string(stack))
}

// startConnectLoop connects the current instance, and replaces it after a panic, with a delay that grows with
// panicCount. p.mu must be held.
//
// After a panic the goroutine can be blocked in the connector indefinitely, so p.tasks stops waiting for it.
func (p *managedPrinter) startConnectLoop(panicCount int) {
	if p.ctx.Err() != nil {
		return
	}
	instance := p.printer.current.Load()
	startedAt := time.Now()
	p.tasks.Add(1)
	markDone := sync.OnceFunc(p.tasks.Done)
	context.AfterFunc(instance.lifetimeCtx, func() {
		defer markDone()
		if time.Since(startedAt) > panicBackoffReset {
			panicCount = 0
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.spawnTask(func() { p.restartConnector(panicCount + 1) })
	})
	go func() {
		defer markDone()
		p.runConnectLoop(instance)
	}()
}

// restartConnector marks the printer offline and creates a new instance after a delay that doubles with panicCount, up
// to maxReconnectDelay.
func (p *managedPrinter) restartConnector(panicCount int) {
	p.disconnect(connectors.NewConnectionError(
		printer.ConnectionUnreachable,
		"The printer's connector had an internal error and is being restarted. The farm's log contains the stack "+
			"trace for a bug report.",
	))
	if !sleepWithJitter(p.ctx, retry.ComputeDelay(minReconnectDelay, maxReconnectDelay, panicCount)) {
		return
	}
	// On an error the failed instance stays current, so startConnectLoop schedules the next restart.
	if _, err := p.createConnector(); err != nil {
		p.supervisor.conn.Log.Error("could not restart a connector", "printer", p.config.ID, "error", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.startConnectLoop(panicCount)
}

// runConnectLoop reconnects instance until p.ctx is done or instance panics.
func (p *managedPrinter) runConnectLoop(instance *connectorInstance) {
	backoff := retry.NewBackoff(minReconnectDelay, maxReconnectDelay)
	for !instance.hasFailed() {
		connectedAt := time.Now()
		err := instance.serve(p.ctx, p.handleReport)
		if p.ctx.Err() != nil || instance.hasFailed() {
			return
		}
		connectionState, wasConnected := p.disconnect(cmp.Or(err, errors.New("the connection closed")))
		if connectionState == printer.ConnectionLoginRefused ||
			connectionState == printer.ConnectionCertificateChanged {
			backoff = retry.NewBackoff(maxReconnectDelay, maxReconnectDelay)
		} else if wasConnected &&
			time.Since(connectedAt) > minReconnectDelay {
			backoff = retry.NewBackoff(minReconnectDelay, maxReconnectDelay)
		}
		if !sleepWithJitter(p.ctx, backoff.NextBackOff()) {
			return
		}
	}
}

// sleepWithJitter sleeps between delay/2 and delay, and returns false if ctx ends first. The jitter prevents
// simultaneous reconnections after an access point outage.
func sleepWithJitter(ctx context.Context, delay time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(delay/2 + rand.N(delay/2)):
		return true
	}
}
