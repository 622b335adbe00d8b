package ui

import (
	"bytes"
	"html/template"
	"io"
	"net/http"
	"strings"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/services/web/theme"
)

// page is the input of the layout template.
type page struct {
	Title string
	// Name is the template name, and Tab is the active menu entry.
	Name, Tab string
	Data      any
	// LiveView is the view that updates the page. If it is unset, only the menu badge of a signed-in page is updated.
	LiveView viewSnapshot

	Caller  access.Caller
	Theme   string
	Content template.HTML
}

// HasCustomTheme reports whether Theme is a saved theme, which has a separate style sheet.
func (p page) HasCustomTheme() bool {
	return p.Theme != "" && p.Theme != theme.Light && p.Theme != theme.Dark
}

func (w *wall) newPageHandler(
	buildPage func(*http.Request) (page, error),
) func(http.ResponseWriter, *http.Request) error {
	return func(out http.ResponseWriter, r *http.Request) error {
		p, err := buildPage(r)
		if err == nil {
			w.writePage(out, r, http.StatusOK, p)
		}
		return err
	}
}

func (w *wall) writePage(out http.ResponseWriter, r *http.Request, status int, p page) {
	p.Caller = access.CallerFromContext(r.Context())
	if p.Caller.Role != "" && p.LiveView.View == "" {
		p.LiveView = w.viewCache.renderView(viewMenu)
	}
	if themeCookie, err := r.Cookie("printherd_theme"); err == nil && wire.IsValidName(themeCookie.Value) {
		p.Theme = themeCookie.Value
	}
	p.Content = w.renderTemplate(p.Name, p)
	out.Header().Set("Content-Type", "text/html; charset=utf-8")
	out.WriteHeader(status)
	_, _ = io.WriteString(out, "<!doctype html>\n"+string(w.renderTemplate("layout", p)))
}

func (w *wall) renderTemplate(name string, data any) template.HTML {
	var buffer bytes.Buffer
	templates, err := w.getTemplates()
	if err == nil {
		err = templates.ExecuteTemplate(&buffer, name, data)
	}
	if err != nil {
		w.Conn.Log.Error("template execution failed", "template", name, "error", err)
		return `<p class="problem">This could not be drawn. The farm's log says why.</p>`
	}
	return template.HTML(strings.TrimSpace(buffer.String()))
}

func (w *wall) serveError(out http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusServiceUnavailable
	title := "The farm could not answer"
	switch errcode.CodeOf(err) {
	case errcode.NotFound:
		status, title = http.StatusNotFound, "Not found"
	case errcode.InvalidInput:
		status = http.StatusBadRequest
		title = "That did not work"
	case errcode.Forbidden:
		status, title = http.StatusForbidden, "Not allowed"
	default:
	}
	w.writePage(out, r, status, page{Title: title, Name: "error", Data: err.Error()})
}
