// Package ui is the wall, the farm's browser interface. It contains no farm logic: pages render operation results and
// the live farm snapshot, and buttons call the HTTP API like any other client.
//
// GET requests do not modify the farm, no resource is loaded from another origin, and no script or style is inline.
// Live fragments are rendered once for all open pages, and a browser that stops reading does not delay the others.
package ui

import (
	"context"
	"embed"
	"html/template"
	"net/http"
	"sync"

	"github.com/klauspost/compress/gzhttp"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/services/web/session"
	"github.com/printherd/printherd/services/web/theme"
	"github.com/printherd/printherd/services/web/viewmodel"
)

//go:embed templates static
var embeddedFiles embed.FS

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Options holds the wall's dependencies.
type Options struct {
	Conn     *bus.Conn
	Farm     *viewmodel.Farm
	Sessions *session.Store
	Themes   *theme.Store
	// PublicURL is the base URL of the links on labels.
	PublicURL string
}

type wall struct {
	Options
	// Templates and assets load on first use, because most farms run for hours without a page request.
	getTemplates func() (*template.Template, error)
	getAssets    func() assetBundle
	viewCache    *viewCache
}

// New returns the wall's handler, which is valid until options.Conn closes.
func New(options Options) (http.Handler, error) {
	w := &wall{Options: options, getAssets: sync.OnceValue(loadAssets)}
	w.getTemplates = sync.OnceValues(w.parseTemplates)
	w.viewCache = &viewCache{farm: w.Farm, renderTemplate: w.renderTemplate, views: map[string]*liveView{}}
	w.Conn.Go(w.viewCache.runUpdateLoop)

	mux := http.NewServeMux()
	for pattern, buildPage := range map[string]func(*http.Request) (page, error){
		"/{$}":            w.buildFarmPage,
		"/tv":             w.buildTVPage,
		"/printers/{id}":  w.buildPrinterPage,
		"/rack/{id}":      w.buildRackPage,
		"/labels":         w.buildLabelsPage,
		"/approvals/{id}": w.buildApprovalPage,
		"/queue":          w.buildQueuePage,
		"/jobs/{id}":      w.buildJobPage,
		"/plan":           w.buildPlanPage,
		"/history":        w.buildHistoryPage,
		"/night":          w.buildNightPage,
		"/log":            w.buildLogPage,
		"/settings":       w.buildSettingsPage,
	} {
		mux.Handle("GET "+pattern, gzhttp.GzipHandler(w.requireSignIn(w.newPageHandler(buildPage))))
	}
	for pattern, handle := range map[string]func(http.ResponseWriter, *http.Request) error{
		"/live":                 w.serveEventStream,
		"/themes/{name}":        w.serveThemeCSS,
		"/printers/{id}/camera": w.serveCameraImage,
		"/alarms/{id}/picture":  w.serveAlarmImage,
		"/files/{id}/thumbnail": w.serveThumbnail,
	} {
		mux.Handle("GET "+pattern, w.requireSignIn(handle))
	}
	mux.Handle("GET /history.csv", gzhttp.GzipHandler(w.requireSignIn(w.serveHistoryCSV)))
	mux.Handle("GET /static/{name}", gzhttp.GzipHandler(http.HandlerFunc(w.serveAsset)))
	mux.HandleFunc("GET "+session.LinkPath+"{secret}", w.serveSignInLinkPage)
	mux.HandleFunc("POST /sign-in", w.handleSignIn)
	mux.HandleFunc("POST /sign-out", w.handleSignOut)
	mux.HandleFunc("GET /", func(out http.ResponseWriter, r *http.Request) {
		w.serveError(out, r, errcode.Errorf(errcode.NotFound, "Page %.64q does not exist.", r.URL.Path))
	})
	return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		header := out.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		mux.ServeHTTP(out, r)
	}), nil
}

// callRead calls op with input as the caller who requested the page, and returns its output.
func (w *wall) callRead[In, Out any](ctx context.Context, op operation.ReadOp[In, Out], input In) (Out, error) {
	return op.Call(ctx, operation.BusClient{Conn: w.Conn, Caller: access.CallerFromContext(ctx)}, input)
}

// section is the result for one part of a page. An error in one section does not prevent the others from rendering.
type section[T any] struct {
	Value T
	Err   error
}

func (w *wall) readSection[In, Out any](ctx context.Context, op operation.ReadOp[In, Out], input In) section[Out] {
	value, err := w.callRead(ctx, op, input)
	return section[Out]{value, err}
}
