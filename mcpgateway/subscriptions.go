package mcpgateway

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
)

const (
	// notificationDelay coalesces a burst of changes into one notification. It is also the retry delay when a client's
	// queue is full.
	notificationDelay = 250 * time.Millisecond
	// maxSubscriptions limits the URIs in one listener's pendingByURI. It is enough for the alarms and every printer of
	// the largest farm.
	maxSubscriptions = 10_000
)

// subscriptions delivers resources/updated, which mcp-go acknowledges but does not send. A notification contains only
// the URI, and the client reads the resource through the broker.
type subscriptions struct {
	trigger chan struct{}
	// printersRequested signals startWatching to call watchPrinters, so that a gateway without printer subscriptions
	// decodes no telemetry.
	printersRequested chan struct{}

	mu sync.Mutex
	// listeners is keyed by session ID, or by the subscriptions/listen request of a client that has no session.
	listeners map[any]*listener
}

type listener struct {
	sendNotification func(params map[string]any) error
	// pendingByURI maps each subscribed URI to whether it has changed since the last notification.
	pendingByURI map[string]bool
}

func (g *Gateway) newSubscriptions(hooks *server.Hooks) *subscriptions {
	s := &subscriptions{
		trigger:           make(chan struct{}, 1),
		printersRequested: make(chan struct{}, 1),
		listeners:         map[any]*listener{},
	}
	hooks.AddAfterSubscribe(func(ctx context.Context, _ any, request *mcp.SubscribeRequest, _ *mcp.EmptyResult) {
		sessionID := getSessionID(ctx)
		s.addSubscriptions(sessionID, func(params map[string]any) error {
			return g.server.SendNotificationToSpecificClient(sessionID, mcp.MethodNotificationResourceUpdated, params)
		}, request.Params.URI)
	})
	hooks.AddAfterUnsubscribe(func(ctx context.Context, _ any, request *mcp.UnsubscribeRequest, _ *mcp.EmptyResult) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if l := s.listeners[getSessionID(ctx)]; l != nil {
			delete(l.pendingByURI, request.Params.URI)
		}
	})
	hooks.AddOnUnregisterSession(
		func(_ context.Context, session server.ClientSession) { s.removeListener(session.SessionID()) },
	)
	hooks.AddBeforeSubscriptionsListen(func(ctx context.Context, id any, request *mcp.SubscriptionsListenRequest) {
		session := server.ClientSessionFromContext(ctx)
		if session == nil {
			return // mcp-go rejects the request
		}
		// The server's send methods omit _meta, which identifies the subscription.
		s.addSubscriptions(request, func(params map[string]any) error {
			notification := mcp.Notification{
				Method: mcp.MethodNotificationResourceUpdated,
				Params: mcp.NotificationParams{
					Meta: map[string]any{mcp.MetaKeySubscriptionID: id}, AdditionalFields: params,
				},
			}
			select {
			case session.NotificationChannel() <- mcp.JSONRPCNotification{
				JSONRPC:      mcp.JSONRPC_VERSION,
				Notification: notification,
			}:
				return nil
			default:
				return server.ErrNotificationChannelBlocked
			}
		}, request.Params.Notifications.ResourceSubscriptions...)
		context.AfterFunc(ctx, func() { s.removeListener(request) })
	})
	hooks.AddAfterSubscriptionsListen(
		func(_ context.Context, _ any, request *mcp.SubscriptionsListenRequest, _ *mcp.SubscriptionsListenResult) {
			s.removeListener(request)
		},
	)
	return s
}

func getSessionID(ctx context.Context) string {
	if session := server.ClientSessionFromContext(ctx); session != nil {
		return session.SessionID()
	}
	return ""
}

// addSubscriptions subscribes the listener key, which is notified through sendNotification, to uris. It ignores static
// resources.
func (s *subscriptions) addSubscriptions(key any, sendNotification func(map[string]any) error, uris ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, uri := range uris {
		if id, isPrinter := strings.CutPrefix(uri, printersURI); isPrinter && wire.IsValidName(id) {
			concurrent.SignalNonBlocking(s.printersRequested)
		} else if uri != alarmsURI {
			continue
		}
		if s.listeners[key] == nil {
			s.listeners[key] = &listener{sendNotification, map[string]bool{}}
		}
		if pendingByURI := s.listeners[key].pendingByURI; len(pendingByURI) < maxSubscriptions && !pendingByURI[uri] {
			pendingByURI[uri] = false
		}
	}
}

func (s *subscriptions) removeListener(key any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.listeners, key)
}

func (s *subscriptions) markChanged(uri string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.listeners {
		if _, subscribed := l.pendingByURI[uri]; subscribed {
			l.pendingByURI[uri] = true
			concurrent.SignalNonBlocking(s.trigger)
		}
	}
}

// deliverNotifications never blocks: a notification that does not fit in its client's queue remains pending.
func (s *subscriptions) deliverNotifications() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.listeners, func(_ any, l *listener) (isClosed bool) {
		for uri, isPending := range l.pendingByURI {
			if !isPending {
				continue
			}
			if err := l.sendNotification(map[string]any{"uri": uri}); errors.Is(err, server.ErrSessionNotFound) {
				return true
			} else if err != nil {
				concurrent.SignalNonBlocking(s.trigger)
				break
			}
			l.pendingByURI[uri] = false
		}
		return false
	})
}

// startWatching watches for alarm changes, and for printer changes from source, until conn closes.
func (s *subscriptions) startWatching(ctx context.Context, conn *bus.Conn, source *telemetry.Source) error {
	conn.Go(func(ctx context.Context) { runDebounced(ctx, s.trigger, notificationDelay, s.deliverNotifications) })
	conn.Go(func(ctx context.Context) {
		select {
		case <-ctx.Done():
		case <-s.printersRequested:
			if err := s.watchPrinters(ctx, conn, source); err != nil && ctx.Err() == nil {
				conn.Log.Error("failed to watch printers for resource subscriptions", "error", err)
			}
		}
	})
	return watchapi.Alarms.Subscribe(ctx, conn, func(watchapi.Alarm) { s.markChanged(alarmsURI) })
}

// watchPrinters marks a printer as changed when source reports a change of its status, layer or plate state. It ignores
// temperatures, which change every second.
func (s *subscriptions) watchPrinters(ctx context.Context, conn *bus.Conn, source *telemetry.Source) error {
	previousByID := map[string]printer.Printer{}
	if _, err := source.WatchPrinters(ctx, conn, func(change *telemetry.Change) {
		previous := previousByID[change.ID]
		if change.IsRemoved || change.Sample.LayerNumber != previous.Sample.LayerNumber ||
			(change.StatusChanged && !reflect.DeepEqual(change.Status, previous.Status)) {
			previousByID[change.ID] = change.Printer
			s.markChanged(printersURI + change.ID)
		}
	}); err != nil {
		return err
	}
	return queueapi.Plates.Watch(
		ctx,
		conn,
		func(id string, _ *queueapi.PlateSummary) { s.markChanged(printersURI + id) },
	)
}

// runDebounced calls callback once, delay after a signal on trigger, for each burst of signals, until ctx is done.
func runDebounced(ctx context.Context, trigger <-chan struct{}, delay time.Duration, callback func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-trigger:
		}
		select {
		case <-ctx.Done():
		case <-time.After(delay):
			callback()
		}
	}
}
