package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/internal/retry"
)

// MaxMessageBytes is the maximum size of one message. Files are transferred through object stores instead.
const MaxMessageBytes = 8 << 20

// Conn is one service's connection, under that service's own user.
type Conn struct {
	User User
	NATS *nats.Conn
	JS   jetstream.JetStream
	Log  *slog.Logger
	// Metrics is this service's registry. Once the service is registered, its collectors appear in the farm's scrape,
	// whichever process runs the service.
	Metrics *prometheus.Registry
	// ReplicaCount is the replica count to request when creating a stream.
	ReplicaCount int
	// Name distinguishes this process from others of its user in the metrics. It defaults to the host name.
	Name string

	isInProcess bool
	// storePrefix is prepended to a bucket's subjects, to route from a leaf node into the hub's domain.
	storePrefix string

	ctx    context.Context
	cancel context.CancelFunc
	mu     sync.Mutex
	tasks  sync.WaitGroup
}

// ConnectOptions holds the address of the bus and the user to connect as.
type ConnectOptions struct {
	URL          string
	User         User
	Password     string
	ReplicaCount int
	// Domain is the JetStream domain of the hub, needed from behind a leaf node.
	Domain  string
	Log     *slog.Logger
	Options []nats.Option
}

// Connect returns a bus connection as options.User. After the first successful connection, the client reconnects
// indefinitely.
func Connect(options ConnectOptions) (*Conn, error) {
	conn := &Conn{
		User:         options.User,
		Log:          options.Log.With("service", string(options.User)),
		Metrics:      prometheus.NewRegistry(),
		ReplicaCount: max(1, options.ReplicaCount),
	}
	errorCounter := prometheus.NewCounter(prometheus.CounterOpts{
		Name:        "printherd_bus_errors_total",
		Help:        "Messages that the bus rejected for missing permissions or dropped for a slow consumer.",
		ConstLabels: prometheus.Labels{"service": string(options.User)},
	})
	reconnectCounter := prometheus.NewCounter(prometheus.CounterOpts{
		Name:        "printherd_bus_reconnects_total",
		Help:        "Reconnections of a service to the bus.",
		ConstLabels: prometheus.Labels{"service": string(options.User)},
	})
	conn.Metrics.MustRegister(errorCounter, reconnectCounter)
	conn.Name, _ = os.Hostname()
	natsOptions := append([]nats.Option{
		nats.Name(string(options.User)),
		nats.UserInfo(string(options.User), options.Password),
		nats.CustomInboxPrefix(options.User.Inbox()),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		// A command buffered during an outage would reach a printer long after its caller timed out.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(5 * time.Second),
		nats.ReconnectHandler(func(*nats.Conn) { reconnectCounter.Inc() }),
		nats.ErrorHandler(func(natsConn *nats.Conn, _ *nats.Subscription, err error) {
			// These consumer errors occur during any outage, and the store's watcher recovers from them.
			if errors.Is(err, nats.ErrConsumerNotActive) ||
				strings.Contains(err.Error(), "recreating ordered consumer") {
				return
			}
			// The permission to respond to a request is valid only on the connection that received the request.
			if natsConn.Stats().Reconnects > 0 && strings.Contains(err.Error(), `Publish to "`+inboxRoot) {
				conn.Log.Warn("response dropped during a bus reconnection")
				return
			}
			errorCounter.Inc()
			conn.Log.Error(AsyncErrorMessage, "error", err)
		}),
	}, options.Options...)
	var err error
	conn.NATS, err = nats.Connect(options.URL, natsOptions...)
	if err != nil {
		return nil, fmt.Errorf("connect to the bus as %s: %w", options.User, err)
	}
	conn.isInProcess = conn.NATS.Opts.InProcessServer != nil && options.Domain == ""
	if options.Domain == "" {
		conn.JS, err = jetstream.New(conn.NATS)
	} else {
		conn.storePrefix = "$JS." + options.Domain + ".API."
		conn.JS, err = jetstream.NewWithDomain(conn.NATS, options.Domain)
	}
	if err != nil {
		conn.NATS.Close()
		return nil, fmt.Errorf("create the JetStream context for user %s: %w", options.User, err)
	}
	conn.ctx, conn.cancel = context.WithCancel(context.Background())
	return conn, nil
}

// IsInProcess reports whether the stores are on a server in this process.
func (c *Conn) IsInProcess() bool { return c.isInProcess }

// StorePrefix returns the prefix of a bucket's subjects, which is empty except behind a leaf node.
func (c *Conn) StorePrefix() string { return c.storePrefix }

// Context returns a context that Close cancels.
func (c *Conn) Context() context.Context { return c.ctx }

// AsyncErrorMessage is logged when the bus rejects or drops a message. Tests fail on it.
const AsyncErrorMessage = "bus message rejected or dropped"

// Go runs task in a goroutine that Close cancels and waits for. After Close, Go returns false and does not run task.
func (c *Conn) Go(task func(ctx context.Context)) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.tasks.Go(func() { task(c.ctx) })
	return true
}

// Close cancels the running handlers, waits for them and closes the connection.
func (c *Conn) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.tasks.Wait()
	c.NATS.Close()
}

// runInline runs task on the caller's goroutine, and makes Close wait for it.
func (c *Conn) runInline(task func()) {
	c.mu.Lock()
	if c.ctx.Err() != nil {
		c.mu.Unlock()
		return
	}
	c.tasks.Add(1)
	c.mu.Unlock()
	defer c.tasks.Done()
	task()
}

// RetryWhileUnavailable repeats attempt while it fails with errcode.Unavailable, and returns its result. Use it for
// reads at startup, when the other service may not be running yet, and never for commands.
func RetryWhileUnavailable[T any](ctx context.Context, attempt func() (T, error)) (T, error) {
	for delays := retry.NewBackoff(5*time.Millisecond, time.Second); ; {
		value, err := attempt()
		if errcode.CodeOf(err) != errcode.Unavailable {
			return value, err
		}
		select {
		case <-ctx.Done():
			return value, errors.Join(err, ctx.Err())
		case <-time.After(delays.NextBackOff()):
		}
	}
}
