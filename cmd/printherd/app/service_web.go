package app

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"strings"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/internal/storage/apitoken"
	"github.com/printherd/printherd/mcpgateway"
	"github.com/printherd/printherd/services/web"
	"github.com/printherd/printherd/services/web/session"
)

func (o WebOptions) getScheme() string {
	if o.TLSCert != "" {
		return "https"
	}
	return "http"
}

// CreateSignInLink returns a single-use URL that signs a browser in with the operator token of the data directory.
func (f *Farm) CreateSignInLink(ctx context.Context) (string, error) {
	token, err := os.ReadFile(apitoken.GetTokenPath(f.options.DataDir, string(access.RoleOperator)))
	if err != nil {
		return "", err
	}
	conn, err := f.Connect(bus.UserWeb)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	sessions, err := session.Open(ctx, conn)
	if err != nil {
		return "", err
	}
	link, err := sessions.CreateLink(ctx, f.PublicURL(), strings.TrimSpace(string(token)))
	return link.URL, err
}

func (f *Farm) runWeb(ctx context.Context, conn *bus.Conn) error {
	listener := f.listener
	if f.options.Web.TLSCert != "" {
		certificate, err := tls.LoadX509KeyPair(f.options.Web.TLSCert, f.options.Web.TLSKey)
		if err != nil {
			return fmt.Errorf(
				"--tls-cert and --tls-key: cannot load %s and %s: %w",
				f.options.Web.TLSCert,
				f.options.Web.TLSKey,
				err,
			)
		}
		listener = tls.NewListener(listener, &tls.Config{
			Certificates: []tls.Certificate{certificate},
			NextProtos:   []string{"h2", "http/1.1"},
		})
	}
	gatewayConn, err := f.Connect(bus.UserMCP)
	if err != nil {
		return err
	}
	defer gatewayConn.Close()
	gateway, err := mcpgateway.NewOnBus(ctx, gatewayConn, &f.telemetry, mcpgateway.Options{
		Version: Version(),
		Tools:   f.options.Web.Tools,
		Log:     gatewayConn.Log,
	})
	if err != nil {
		return err
	}
	return web.Run(ctx, conn, &f.telemetry, web.Options{
		Listener:         listener,
		PublicURL:        f.PublicURL(),
		AllowedHosts:     f.options.Web.AllowedHosts,
		MCP:              gateway.NewHandler(ctx),
		RequiredServices: f.enabledServices,
	})
}
