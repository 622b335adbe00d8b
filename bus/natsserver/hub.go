// Package natsserver runs the embedded NATS server that holds a farm's stores, and provides the ways to connect to it:
// in process, by a Unix socket, by TLS with a credential, and as a site's leaf node. An existing cluster can replace
// the embedded server.
//
// Every password, and the certificate authority of the hub, are derived from bus.key in the data directory.
package natsserver

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/storage/datadir"
)

// maxStoreBytes is the server's JetStreamMaxStore, and is effectively unlimited. The default, a fraction of the free
// space at startup, could fall below the stored size.
const maxStoreBytes = 1 << 50

// Options configure a Hub.
type Options struct {
	DataDir string
	// Extensions are the names of other programs that may connect.
	Extensions []string
	Bus        config.Bus
	// IsRestoring accepts a data directory with a restore in progress. The caller must then sync the directory.
	IsRestoring bool
	Log         *slog.Logger
}

// Hub is a locked data directory with its running server.
type Hub struct {
	options Options
	// server is nil where a cluster holds the stores.
	server  *server.Server
	log     *serverLog
	key     []byte
	closers []func()
}

// Start locks options.DataDir, starts the server on it and returns the hub. It opens only the ports that options.Bus
// names.
func Start(options Options) (_ *Hub, err error) {
	// NATS has no lock of its own, and a second server would corrupt the stores.
	unlock, err := datadir.Lock(options.DataDir)
	if err != nil {
		return nil, err
	}
	hub := &Hub{options: options, log: &serverLog{log: options.Log.With("service", "nats")}, closers: []func(){unlock}}
	defer func() {
		if err != nil {
			hub.Close()
		}
	}()
	if !options.IsRestoring && datadir.IsRestoreIncomplete(options.DataDir) {
		return nil, fmt.Errorf(
			"data directory %s contains an incomplete restore; delete its contents, then retry the restore",
			options.DataDir,
		)
	}
	hub.key, err = datadir.LoadOrCreateKey(getKeyFilePath(options.DataDir))
	if err != nil {
		return nil, err
	}
	if err := options.recordCluster(); err != nil || len(options.Bus.Servers) > 0 {
		return hub, err
	}
	serverOptions := newServerOptions("printherd")
	serverOptions.Users = options.listUsers(hub.key)
	serverOptions.JetStream = true
	serverOptions.JetStreamDomain = bus.HubDomain
	serverOptions.StoreDir = options.DataDir
	serverOptions.JetStreamMaxMemory = 256 << 20
	serverOptions.JetStreamMaxStore = maxStoreBytes
	// By default, NATS acknowledges a write up to two minutes before syncing it to disk.
	serverOptions.SyncAlways = !options.IsRestoring
	if err := hub.openPorts(serverOptions); err != nil {
		return nil, err
	}
	hub.server, err = startServer(serverOptions, hub.log)
	if err != nil {
		return nil, err
	}
	hub.closers = append(hub.closers, func() { stopServer(hub.server) })
	return hub, nil
}

func newServerOptions(name string) *server.Options {
	// An unresponsive connection that stays open is detected within a minute.
	return &server.Options{
		ServerName:   name,
		DontListen:   true,
		NoSigs:       true,
		MaxPayload:   bus.MaxMessageBytes,
		PingInterval: 15 * time.Second,
	}
}

func startServer(options *server.Options, log *serverLog) (*server.Server, error) {
	natsServer, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("create the NATS server: %w", err)
	}
	natsServer.SetLogger(log, false, false)
	natsServer.Start()
	if fatal := log.fatal.Load(); fatal != nil {
		err = fmt.Errorf("start the bus: NATS server %s: %s", options.ServerName, *fatal)
	} else if !natsServer.ReadyForConnections(time.Minute) {
		err = fmt.Errorf("startup of NATS server %s exceeded the timeout of 1 minute", options.ServerName)
	}
	if err != nil {
		stopServer(natsServer)
		return nil, err
	}
	return natsServer, nil
}

func stopServer(natsServer *server.Server) {
	natsServer.Shutdown()
	natsServer.WaitForShutdown()
}

// Connect returns a bus connection as user, for use within this process.
func (h *Hub) Connect(user bus.User) (*bus.Conn, error) {
	if h.server == nil {
		return connectToCluster(h.options.DataDir, h.key, user, h.options.Log)
	}
	return bus.Connect(bus.ConnectOptions{
		User:     user,
		Password: derivePassword(h.key, user),
		Log:      h.options.Log,
		Options:  []nats.Option{nats.InProcessServer(h.server)},
	})
}

// Close stops the server and unlocks the data directory.
func (h *Hub) Close() {
	for _, closer := range slices.Backward(h.closers) {
		closer()
	}
	h.closers = nil
}
