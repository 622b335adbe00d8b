// Package bustest runs a farm for tests from the real components: the embedded bus, each service's permissions, and the
// broker. It opens no port, so it also runs inside a synctest bubble. A message that the bus rejects fails the test.
package bustest

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/retry"
	"github.com/printherd/printherd/services/broker"
)

// Options configure a Farm.
type Options struct {
	// Policy is the text of a policy file; empty selects the defaults.
	Policy     string
	Extensions []string
	// DataDir defaults to a new temporary directory.
	DataDir string
	// LogRetention is passed to the broker.
	LogRetention time.Duration
	// ExpectRefusals prevents a message that the bus rejects from failing the test, for tests of the bus permissions.
	ExpectRefusals bool
}

// Farm is a bus with a broker.
type Farm struct {
	T       testing.TB
	DataDir string
	Hub     *natsserver.Hub
	Log     *slog.Logger
	Broker  *Service
	// Web is a connection with the web service's permissions. Operator, Agent and Viewer send their calls on Web.
	Web *bus.Conn
	// Operator, Agent and Viewer call operations in those roles.
	Operator, Agent, Viewer Caller
}

// Start returns a running farm, configured by options, that stops when the test ends.
func Start(t testing.TB, options Options) *Farm {
	t.Helper()
	policy := broker.DefaultPolicy()
	if options.Policy != "" {
		var err error
		policy, _, err = broker.ParsePolicy([]byte(options.Policy))
		if err != nil {
			t.Fatal(err)
		}
	}
	if options.DataDir == "" {
		options.DataDir = t.TempDir()
	}
	output := &testOutput{t: t, expectRefusals: options.ExpectRefusals}
	t.Cleanup(func() { output.hasEnded.Store(true) })
	farm := &Farm{
		T:       t,
		DataDir: options.DataDir,
		Log:     slog.New(slog.NewTextHandler(output, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	var err error
	farm.Hub, err = natsserver.Start(natsserver.Options{
		DataDir:    farm.DataDir,
		Extensions: options.Extensions,
		Log:        farm.Log,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(farm.Hub.Close)
	farm.Web = farm.Connect(bus.UserWeb)
	farm.Operator, farm.Agent, farm.Viewer = farm.NewCaller(
		"operator",
		access.RoleOperator,
	), farm.NewCaller(
		"agent",
		access.RoleAgent,
	), farm.NewCaller(
		"viewer",
		access.RoleViewer,
	)
	farm.Broker = farm.Run(bus.UserBroker, func(ctx context.Context, conn *bus.Conn) error {
		return broker.Run(ctx, conn, broker.Options{
			DataDir:      farm.DataDir,
			Policy:       policy,
			PublicURL:    "http://farm.test",
			LogRetention: options.LogRetention,
		})
	})
	return farm
}

// Connect returns a bus connection as user, which closes when the test ends.
func (f *Farm) Connect(user bus.User) *bus.Conn {
	f.T.Helper()
	conn, err := f.Hub.Connect(user)
	if err != nil {
		f.T.Fatal(err)
	}
	f.T.Cleanup(conn.Close)
	return conn
}

// Service is a handle with which a test stops and restarts a service that Farm.Run started.
type Service struct {
	farm *Farm
	user bus.User
	run  func(context.Context, *bus.Conn) error
	stop func()
}

// Run calls run on a connection as user, and returns the service once it is ready. The service stops when the test
// ends.
func (f *Farm) Run(user bus.User, run func(context.Context, *bus.Conn) error) *Service {
	f.T.Helper()
	service := &Service{farm: f, user: user, run: run}
	f.T.Cleanup(service.Stop)
	service.Start()
	return service
}

// Stop stops the service, if it is running, and waits until its run function has returned.
func (s *Service) Stop() {
	if s.stop != nil {
		s.stop()
	}
}

// Restart stops the service and starts it on the same stores.
func (s *Service) Restart() {
	s.Stop()
	s.Start()
}

// Start starts a stopped service and waits until it is ready.
func (s *Service) Start() {
	t := s.farm.T
	t.Helper()
	conn, err := s.farm.Hub.Connect(s.user)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	var hasFailed atomic.Bool
	group.Go(func() {
		if err := s.run(ctx, conn); err != nil && ctx.Err() == nil {
			t.Errorf("%s: %v", s.user, err)
			hasFailed.Store(true)
		}
	})
	s.stop = sync.OnceFunc(func() {
		cancel()
		group.Wait()
		conn.Close()
	})
	probe, err := s.farm.Hub.Connect(bus.UserMetrics)
	if err != nil {
		t.Fatal(err)
	}
	defer probe.Close()
	WaitUntil(t, string(s.user)+" is ready", func() bool {
		if hasFailed.Load() {
			t.FailNow()
		}
		// After a restart the broker still lists the service, so also send a request to the service.
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err := bus.Gather.WithToken(string(s.user)).Request(ctx, probe, wire.None{})
		readyServices, _ := brokerapi.ListReadyServices.Request(ctx, probe, wire.None{})
		return err == nil && slices.Contains(readyServices, s.user)
	})
}

// WaitUntil polls condition until it is true. After a minute, it fails the test with description.
func WaitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for delays := retry.NewBackoff(time.Millisecond, 50*time.Millisecond); !condition(); {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
		time.Sleep(delays.NextBackOff())
	}
}

type testOutput struct {
	t              testing.TB
	expectRefusals bool
	hasEnded       atomic.Bool
}

func (o *testOutput) Write(line []byte) (int, error) {
	switch text := strings.TrimSpace(string(line)); {
	case o.hasEnded.Load():
	case strings.Contains(text, "panicked"), strings.Contains(text, bus.AsyncErrorMessage) && !o.expectRefusals:
		o.t.Error(text)
	default:
		o.t.Log(text)
	}
	return len(line), nil
}
