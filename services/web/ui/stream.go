package ui

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
)

const (
	// heartbeatInterval is the interval between keep-alive events, and between session checks.
	heartbeatInterval = 3 * time.Second
	// eventWriteTimeout is the write deadline of one event. The connection is closed when it expires.
	eventWriteTimeout = 15 * time.Second
)

// serveEventStream sends the changes of the view that r names as server-sent events. Each event contains elements that
// replace those with the same IDs.
func (w *wall) serveEventStream(out http.ResponseWriter, r *http.Request) error {
	name := r.FormValue("view")
	if kind, id, _ := strings.Cut(name, ":"); !wire.IsValidName(kind) || (id != "" && !wire.IsValidName(id)) {
		return errcode.Errorf(
			errcode.InvalidInput,
			"view: %.64q is invalid; expected the data-view attribute of the page", name,
		)
	}
	version, _ := strconv.ParseInt(r.FormValue("since"), 10, 64)
	changed := make(chan struct{}, 1)
	defer w.viewCache.subscribe(name, changed)()
	out.Header().Set("Content-Type", "text/event-stream")
	out.Header().Set("X-Accel-Buffering", "no")
	controller := http.NewResponseController(out)
	heartbeatTicker := time.NewTicker(heartbeatInterval)
	defer heartbeatTicker.Stop()
	var event bytes.Buffer
	for {
		fragments, currentVersion := w.viewCache.listFragmentsSince(name, version)
		version = currentVersion
		event.Reset()
		fmt.Fprintf(&event, "id: %d\ndata: ", version)
		for _, html := range fragments {
			// A line break in the HTML must not terminate the event.
			event.WriteString(strings.ReplaceAll(strings.ReplaceAll(string(html), "\r", ""), "\n", "\ndata: "))
		}
		event.WriteString("\n\n")
		_ = controller.SetWriteDeadline(time.Now().Add(eventWriteTimeout))
		_, _ = out.Write(event.Bytes())
		if isDelivered := controller.Flush() == nil; !isDelivered {
			return nil
		}
		select {
		case <-r.Context().Done():
			return nil
		case <-changed:
		case <-heartbeatTicker.C:
			if _, err := w.Sessions.AuthenticateRequest(r); errcode.CodeOf(err) != "" {
				return nil
			}
		}
	}
}
