package operation

import (
	"context"
	"errors"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
)

// Registration reports that a service is ready, and lists its operations.
type Registration struct {
	Operations []Spec `json:"operations"`
}

// Register, Heartbeat, Invoke and BrokerStarted are the subjects between the broker and a service. Each wildcard is the
// service's user.
const (
	// Register sends a service's Registration to the broker.
	Register bus.Endpoint[Registration, wire.None] = "register.*"
	// Heartbeat renews a registration. After errcode.NotFound the service must send Register again.
	Heartbeat bus.Endpoint[wire.None, wire.None] = "heartbeat.*"
	// Invoke delivers the broker's calls to a service.
	Invoke bus.Endpoint[Invocation, wire.RawJSON] = "invoke.*"
	// BrokerStarted signals services to register immediately.
	BrokerStarted bus.Topic[wire.None] = "event.broker_started"
)

// HeartbeatInterval is the interval between a service's heartbeats.
const HeartbeatInterval = 5 * time.Second

// Serve registers the service as ready, serves operations and the service's metrics, and returns nil when ctx is done.
// Every service must call Serve after its initialization, even if it has no operations.
func Serve(ctx context.Context, conn *bus.Conn, operations ...Operation) error {
	var registration Registration
	byName := map[string]Operation{}
	for _, operation := range operations {
		registration.Operations = append(registration.Operations, operation.Spec)
		byName[operation.Spec.Name] = operation
	}
	user := string(conn.User)
	brokerStarted := make(chan struct{}, 1)
	err := errors.Join(
		Invoke.WithToken(user).Handle(conn, func(ctx context.Context, call Invocation) (wire.RawJSON, error) {
			operation, found := byName[call.Operation]
			if !found {
				return nil, errcode.Errorf(
					errcode.NotFound,
					"service %s does not implement the operation %s",
					user,
					call.Operation,
				)
			}
			return operation.Invoke(ctx, call)
		}),
		conn.ServeMetrics(),
		BrokerStarted.Subscribe(ctx, conn, func(wire.None) { concurrent.SignalNonBlocking(brokerStarted) }),
	)
	if err != nil {
		return err
	}
	ticker := time.NewTicker(HeartbeatInterval)
	defer ticker.Stop()
	for isRegistered := false; ; {
		if isRegistered {
			_, err = requestBroker(ctx, conn, Heartbeat, wire.None{})
		}
		if !isRegistered || err != nil {
			_, err = bus.RetryWhileUnavailable(
				ctx,
				func() (wire.None, error) { return requestBroker(ctx, conn, Register, registration) },
			)
		}
		if code := errcode.CodeOf(err); code == errcode.InvalidInput || code == errcode.Conflict {
			return err
		}
		isRegistered = err == nil
		select {
		case <-ctx.Done():
			return nil
		case <-brokerStarted:
		case <-ticker.C:
		}
	}
}

// requestBroker sends request to the broker's endpoint, and returns the response. It uses a short timeout, because a
// broker that stopped with the request in flight never responds.
func requestBroker[Request any](
	ctx context.Context,
	conn *bus.Conn,
	endpoint bus.Endpoint[Request, wire.None],
	request Request,
) (wire.None, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return endpoint.WithToken(string(conn.User)).Request(ctx, conn, request)
}
