// Package web is the farm's only HTTP listener. It serves the wall, the HTTP API, /mcp, slicer uploads, /metrics and
// /healthz. It authenticates callers and contains no farm logic.
package web

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/metricsapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/api/webapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/services/web/session"
	"github.com/printherd/printherd/services/web/theme"
	"github.com/printherd/printherd/services/web/ui"
	"github.com/printherd/printherd/services/web/viewmodel"
)

// Options configure the web service.
type Options struct {
	Listener net.Listener
	// PublicURL is the base URL of links. Its host name is accepted in addition to AllowedHosts.
	PublicURL string
	// AllowedHosts lists additional host names of the farm, such as a proxy's.
	AllowedHosts []string
	// MCP serves /mcp.
	MCP http.Handler
	// RequiredServices must be ready before /healthz returns 200.
	RequiredServices []bus.User
}

type service struct {
	Options
	conn     *bus.Conn
	uploads  jetstream.ObjectStore
	sessions *session.Store
	farm     *viewmodel.Farm
	limits   requestLimits
}

// Run runs the web service with options on the telemetry of source until ctx is done.
func Run(ctx context.Context, conn *bus.Conn, source *telemetry.Source, options Options) error {
	uploads, err := libraryapi.OpenUploads(ctx, conn)
	if err != nil {
		return err
	}
	s := &service{Options: options, conn: conn, uploads: uploads, limits: newRequestLimits()}
	s.sessions, err = session.Open(ctx, conn)
	if err != nil {
		return err
	}
	s.farm, err = viewmodel.NewFarm(ctx, conn, source)
	if err != nil {
		return err
	}
	themes, err := theme.Open(ctx, conn)
	if err != nil {
		return err
	}
	uiHandler, err := ui.New(ui.Options{
		Conn:      conn,
		Farm:      s.farm,
		Sessions:  s.sessions,
		Themes:    themes,
		PublicURL: options.PublicURL,
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	server := &http.Server{
		Handler:           s.buildRouter(uiHandler),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ErrorLog:          slog.NewLogLogger(conn.Log.Handler(), slog.LevelWarn),
	}
	serveResult := make(chan error, 1)
	go func() {
		err := server.Serve(options.Listener)
		stop(err)
		serveResult <- err
	}()
	err = operation.Serve(ctx, conn, themes.DeclareOperations()...)
	_ = server.Close()
	if serveErr := <-serveResult; !errors.Is(serveErr, http.ErrServerClosed) {
		return serveErr
	}
	return err
}

func (s *service) buildRouter(uiHandler http.Handler) http.Handler {
	checkedMux := http.NewServeMux()
	// These routes reject cookies: a browser is never an MCP client, and must not create sessions that outlive its
	// browser session.
	checkedMux.Handle("/mcp", withAuthentication(s.sessions.AuthenticateBearer, s.MCP.ServeHTTP))
	checkedMux.Handle(
		"POST "+webapi.SessionsPath,
		withAuthentication(s.sessions.AuthenticateBearer, s.handleSignInLink),
	)
	checkedMux.Handle(
		"DELETE "+webapi.SessionsPath,
		withAuthentication(s.sessions.AuthenticateBearer, s.handleSignOutAll),
	)
	checkedMux.Handle(
		"GET "+webapi.OverviewPath,
		withAuthentication(s.sessions.AuthenticateRequest, s.limits.limitReads(s.handleOverview)),
	)
	checkedMux.Handle(
		"GET /metrics",
		withAuthentication(s.sessions.AuthenticateRequest, s.limits.limitReads(s.handleMetrics)),
	)
	checkedMux.Handle(
		"GET /api/v1",
		withAuthentication(s.sessions.AuthenticateRequest, s.limits.limitReads(s.handleCatalog)),
	)
	checkedMux.Handle("/api/v1/{operation}", withAuthentication(s.sessions.AuthenticateRequest, s.handleCall))
	checkedMux.Handle("PUT /api/v1/files/{name}", withAuthentication(s.sessions.AuthenticateRequest, s.handleUpload))
	for _, base := range []string{"", "/to/{target}"} {
		checkedMux.Handle(
			"GET "+base+"/api/version",
			withAuthentication(s.authenticateSlicer, s.handleOctoPrintVersion),
		)
		checkedMux.Handle(
			"POST "+base+"/api/files/local",
			withAuthentication(s.authenticateSlicer, s.handleOctoPrintUpload),
		)
	}
	checkedMux.Handle("/", uiHandler)

	// These routes skip the Host check: they expose no data or include their own secret, and clients use host names
	// that are not configured.
	publicMux := http.NewServeMux()
	publicMux.HandleFunc("GET /healthz", s.handleHealth)
	publicMux.HandleFunc("GET "+watchapi.CameraFramePath+"{secret}", s.handleCameraFrame)
	publicMux.Handle("/", s.checkHostAndOrigin(checkedMux))
	return publicMux
}

func (s *service) handleHealth(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	readyServices, _ := brokerapi.ListReadyServices.Request(ctx, s.conn, wire.None{})
	var missingServices []string
	for _, service := range s.RequiredServices {
		if !slices.Contains(readyServices, service) {
			missingServices = append(missingServices, string(service))
		}
	}
	if len(missingServices) > 0 {
		writeError(
			w,
			errcode.Errorf(errcode.Unavailable, "services are not ready: %s", strings.Join(missingServices, ", ")),
		)
		return
	}
	writeResponse(w, wire.RawJSON(`{"status":"ready"}`), nil)
}

func (s *service) handleMetrics(w http.ResponseWriter, r *http.Request) {
	text, err := metricsapi.Scrape.Request(r.Context(), s.conn, wire.None{})
	if err != nil {
		writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = w.Write(text)
}

func (s *service) handleCameraFrame(w http.ResponseWriter, r *http.Request) {
	frame, err := watchapi.GetCameraFrame.Request(r.Context(), s.conn, r.PathValue("secret"))
	if err != nil {
		writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", frame.MIMEType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(frame.Data)
}
