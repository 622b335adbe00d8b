package natsserver

import (
	"context"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/credential"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
)

// Leaf is a site's own NATS server. It stores nothing, opens no port, and keeps one connection to the hub.
type Leaf struct {
	server       *server.Server
	log          *slog.Logger
	hubAddresses string
}

// StartLeaf starts and returns the server of site, which dials the hub until the hub responds, and redials after a
// disconnection.
func StartLeaf(site credential.Credential, log *slog.Logger) (*Leaf, error) {
	tlsConfig, err := site.NewTLSConfig()
	if err != nil {
		return nil, err
	}
	remote := &server.RemoteLeafOpts{
		TLS:              true,
		TLSConfig:        tlsConfig,
		TLSTimeout:       handshakeTimeoutSeconds,
		DialTimeout:      handshakeTimeoutSeconds * time.Second,
		FirstInfoTimeout: handshakeTimeoutSeconds * time.Second,
	}
	for _, address := range site.Servers {
		hubURL, err := url.Parse(address)
		if err != nil {
			return nil, err
		}
		hubURL.User = url.UserPassword(string(site.User), site.Password)
		remote.URLs = append(remote.URLs, hubURL)
	}
	// The server name has a random suffix: two leaf nodes with the same name would disconnect each other repeatedly,
	// before the lease could reject the second.
	options := newServerOptions(string(site.User) + "-" + wire.NewID())
	options.LeafNode = server.LeafNodeOpts{Remotes: []*server.RemoteLeafOpts{remote}, ReconnectInterval: time.Second}
	// The first failed attempt is logged, and then one per minute.
	options.ConnectErrorReports = 60
	options.ReconnectErrorReports = 60
	natsServer, err := startServer(options, &serverLog{log: log.With("service", "nats")})
	return &Leaf{server: natsServer, log: log, hubAddresses: strings.Join(site.Servers, ", ")}, err
}

// IsConnected reports whether the hub's JetStream API is currently reachable through the leaf connection.
func (l *Leaf) IsConnected() bool {
	return l.server.GlobalAccount().SubscriptionInterest("$JS." + bus.HubDomain + ".API.INFO")
}

// Connect waits for the leaf connection, and returns a bus connection as the site's connectors, the only user that the
// hub permits.
func (l *Leaf) Connect(ctx context.Context) (*bus.Conn, error) {
	return bus.RetryWhileUnavailable(ctx, func() (*bus.Conn, error) {
		if !l.IsConnected() {
			return nil, errcode.Errorf(
				errcode.Unavailable,
				"no connection to hub %s; verify the address, that the hub is running, and that it issued this "+
					"credential",
				l.hubAddresses,
			)
		}
		return bus.Connect(bus.ConnectOptions{
			User:    bus.UserConnectors,
			Domain:  bus.HubDomain,
			Log:     l.log,
			Options: []nats.Option{nats.InProcessServer(l.server)},
		})
	})
}

// Close stops the server.
func (l *Leaf) Close() { stopServer(l.server) }
