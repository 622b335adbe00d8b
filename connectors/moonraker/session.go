package moonraker

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/lenientjson"
)

// maxMessageBytes limits the size of a received websocket message. The limit allows for a plate's object polygons or a
// large configuration.
const maxMessageBytes = 8 << 20

// params are the untyped parameters of a JSON-RPC call.
type params map[string]any

// session is one websocket connection. Serve's goroutine merges every message in order, and the poller sends the
// queries.
type session struct {
	*Printer
	conn           *websocket.Conn
	ctx            context.Context
	closeWithCause context.CancelCauseFunc
	observer       connectors.Observer
	taskGroup      sync.WaitGroup
	sendMu         sync.Mutex // keeps the requests on the wire in the order of their ids

	// idleTimeoutMu orders the extension and the restoration of the idle timeout. It is acquired before stateMu.
	idleTimeoutMu          sync.Mutex
	isRestoringIdleTimeout atomic.Bool
	isRestoringNozzle      atomic.Bool

	stateMu      sync.Mutex
	tracker      stateTracker
	lastUpdateAt time.Time // when Klippy's last message was received
	lastID       int64
	pendingCalls map[int64]*rpcCall
	executions   map[printer.CommandKind]*execution
	poller       poller
}

type rpcCall struct {
	id      int64
	method  string
	sendErr error
	// applyResult, if set, receives the result before any later message is read.
	applyResult func(*stateTracker, gjson.Result)
	// done delivers the response, or is closed for errSuperseded.
	done chan gjson.Result
}

// rpcError is Moonraker's error response to a call.
type rpcError struct {
	code    int64
	message string
}

func (e *rpcError) Error() string { return e.message }

func (e *rpcError) isUnauthorized() bool {
	return e.code == 401 ||
		(e.code == -32602 && (strings.Contains(e.message, "Unauthorized") || strings.Contains(e.message, "API Key")))
}

// isRejected reports whether the HTTP or JSON-RPC code indicates an invalid call or a missing Klippy, as opposed to a
// failure during execution.
func (e *rpcError) isRejected() bool {
	return e.code/100 == 4 || e.code == 503 || (e.code >= -32602 && e.code <= -32600)
}

func newLoginRefusedError() error {
	return connectors.NewConnectionError(printer.ConnectionLoginRefused,
		"Moonraker refused the login. Set api_key to the key that its web interface shows under Authorization.")
}

// Serve maintains one websocket, also while Klippy is down, and passes its reports to observer.
func (p *Printer) Serve(ctx context.Context, observer connectors.Observer) error {
	ctx, closeWithCause := context.WithCancelCause(ctx)
	defer closeWithCause(nil)
	conn, err := p.dial(ctx)
	if err != nil {
		return connectors.PreferContextCause(ctx, err)
	}
	s := &session{
		Printer:        p,
		conn:           conn,
		ctx:            ctx,
		closeWithCause: closeWithCause,
		observer:       observer,
		pendingCalls:   map[int64]*rpcCall{},
	}
	s.tracker.review = reviewIdle
	s.withStateLock(func(*stateTracker) { s.startPoller() })
	for s.readMessage() == nil {
	}
	closeWithCause(
		connectors.NewConnectionError(
			printer.ConnectionUnreachable,
			"The connection to Moonraker was lost. Check the printer's power and network.",
		),
	)
	s.withStateLock(func(*stateTracker) { s.poller.timer.Stop() })
	s.taskGroup.Wait()
	p.setSession(nil)
	return context.Cause(ctx)
}

// dial returns a websocket connection to the printer. It uses no proxy and follows no redirect, for the same reason as
// sendHTTPRequest.
func (p *Printer) dial(ctx context.Context) (*websocket.Conn, error) {
	p.deps.ReportStep("reach " + p.config.URL)
	dialer := websocket.Dialer{
		NetDialContext: func(dialCtx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(dialCtx, network, address)
			if err == nil {
				context.AfterFunc(ctx, func() { conn.Close() }) // this also aborts a blocked handshake
			}
			return connectors.OptimizeIdleReads(conn), err
		},
		TLSClientConfig: p.newTLSConfig(), HandshakeTimeout: p.timing.connectTimeout,
		ReadBufferSize: 1024, WriteBufferPool: &p.shared.writeBuffers,
	}
	address := p.baseURL.JoinPath("websocket")
	address.Scheme = strings.Replace(address.Scheme, "http", "ws", 1)
	//nolint:bodyclose // the library owns the body
	conn, response, err := dialer.DialContext(
		ctx,
		address.String(),
		p.newAuthHeader(),
	)
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil:
		conn.SetReadLimit(maxMessageBytes)
		return conn, nil
	case isUntrusted:
		return nil, connectors.NewConnectionError(
			printer.ConnectionCertificateChanged,
			"The certificate of %s is not trusted, so the key was not sent. Set ca_file to its certificate authority.",
			p.baseURL.Host,
		)
	case response == nil:
		for errors.Unwrap(err) != nil { // the wrapping errors only repeat the address
			err = errors.Unwrap(err)
		}
		return nil, connectors.NewConnectionError(
			printer.ConnectionUnreachable,
			"Cannot reach %s (%v). Check that the printer is powered on, and that url is its address.",
			p.baseURL.Host,
			err,
		)
	case response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden:
		return nil, newLoginRefusedError()
	}
	return nil, connectors.NewConnectionError(
		printer.ConnectionUnreachable,
		"%s responded with HTTP %d instead of a Moonraker websocket. Check the port in url: it is usually 7125.",
		p.baseURL.Host,
		response.StatusCode,
	)
}

// readMessage blocks for one message and applies it.
func (s *session) readMessage() error {
	_, reader, err := s.conn.NextReader()
	if err != nil {
		return err
	}
	buffer := s.shared.messageBuffers.Get()
	defer s.shared.messageBuffers.Put(buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(reader); err != nil {
		return err
	}
	// Moonraker sends these unsolicited every second, and they contain no printer state.
	if message := buffer.Bytes(); !bytes.Contains(
		message[:min(len(message), 64)],
		[]byte(`"notify_proc_stat_update"`),
	) {
		s.deps.TraceMessage(false, message)
		s.applyMessage(message)
	}
	return nil
}

// envelope holds the top-level members of a JSON-RPC message.
type envelope struct{ method, params, id gjson.Result }

func parseEnvelope(message gjson.Result) (e envelope) {
	lenientjson.ForEachMember(message, func(key string, value gjson.Result) {
		switch key {
		case "method":
			e.method = value
		case "params":
			e.params = value
		case "id":
			e.id = value
		}
	})
	return e
}

// applyMessage processes one notification or response. It does not retain data.
func (s *session) applyMessage(data []byte) {
	e := parseEnvelope(lenientjson.Parse(data))
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	if s.tracker.applyNotification(e.method.Str, e.params) {
		s.notifyObserver()
		return
	}
	c := s.pendingCalls[e.id.Int()]
	if c == nil {
		return
	}
	delete(s.pendingCalls, c.id)
	if isGCodeMethod(c.method) {
		s.failSupersededCalls(c)
	}
	response := lenientjson.Parse(bytes.Clone(data))
	if result := response.Get("result"); c.applyResult != nil && result.Exists() {
		c.applyResult(&s.tracker, result)
		s.notifyObserver()
	}
	c.done <- response
}

// notifyObserver passes the latest state to the observer. s.stateMu must be held.
func (s *session) notifyObserver() {
	tracker := &s.tracker
	s.lastUpdateAt = time.Now()
	if !tracker.isReportable {
		return
	}
	if tracker.filename != tracker.lastReportedFields.filename ||
		tracker.fileSize != tracker.lastReportedFields.fileSize {
		tracker.layout = s.findLayout(tracker.filename, tracker.fileSize)
	}
	report, sample := tracker.buildReport(s.lastUpdateAt)
	s.observer(report, sample)
	if report != nil || !tracker.isSubscribed || tracker.review == reviewPending ||
		(tracker.phase == printer.StatePrinting && tracker.layerCount == 0 && tracker.layout == nil) {
		s.triggerPoll()
	}
}

// withStateLock calls action with s.stateMu held, so that no message is merged concurrently.
func (s *session) withStateLock(action func(*stateTracker)) {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	action(&s.tracker)
}

// updateAndNotify calls action with s.stateMu held, and then notifies the observer.
func (s *session) updateAndNotify(action func(*stateTracker)) {
	s.withStateLock(func(tracker *stateTracker) {
		action(tracker)
		s.notifyObserver()
	})
}

// writeMessage writes payload to the socket. It closes the socket on an error, since a partial frame may have been
// sent. s.sendMu must be held.
func (s *session) writeMessage(payload []byte) error {
	_ = s.conn.SetWriteDeadline(time.Now().Add(s.timing.queryTimeout)) // the write reports a closed socket
	err := s.conn.WriteMessage(websocket.TextMessage, payload)
	if err != nil {
		s.conn.Close()
	}
	return err
}

var errNotSent = errors.New("the call was cancelled or the connection was closed")

// callMethod calls method once with arguments, and returns the response. It waits until ctx is done or the socket
// closes. applyResult is as in sendRequest.
func (s *session) callMethod(
	ctx context.Context,
	method string,
	arguments params,
	applyResult func(*stateTracker, gjson.Result),
) (gjson.Result, error) {
	return s.waitForResponse(ctx, s.sendRequest(ctx, method, arguments, applyResult))
}

// sendRequest writes a request for method with arguments, and returns the call without waiting. applyResult, if not
// nil, receives the result before any later message is read. The caller must pass the call to waitForResponse or
// releaseCall.
func (s *session) sendRequest(
	ctx context.Context,
	method string,
	arguments params,
	applyResult func(*stateTracker, gjson.Result),
) *rpcCall {
	c := &rpcCall{method: method, applyResult: applyResult, done: make(chan gjson.Result, 1)}
	if ctx.Err() != nil || s.ctx.Err() != nil {
		c.sendErr = errNotSent
		return c
	}
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	s.withStateLock(func(*stateTracker) {
		s.lastID++
		c.id = s.lastID
		s.pendingCalls[c.id] = c
	})
	request := params{"jsonrpc": "2.0", "method": method, "id": c.id}
	if arguments != nil {
		request["params"] = arguments
	}
	payload, err := json.Marshal(request)
	if err == nil {
		s.deps.TraceMessage(true, payload)
		err = s.writeMessage(payload)
	}
	if err != nil {
		c.sendErr = fmt.Errorf("send %s: %w", method, err)
	}
	return c
}

// releaseCall stops waiting for the response to c. A G-code request without a response may still be queued in Klipper.
func (s *session) releaseCall(c *rpcCall) {
	s.withStateLock(func(tracker *stateTracker) {
		if s.pendingCalls[c.id] != nil && isGCodeMethod(c.method) {
			tracker.isGCodeQueueUnknown = true
		}
		delete(s.pendingCalls, c.id)
	})
}

// waitForResponse returns the result of c, and releases it.
func (s *session) waitForResponse(ctx context.Context, c *rpcCall) (gjson.Result, error) {
	defer s.releaseCall(c)
	if c.sendErr != nil {
		return gjson.Result{}, c.sendErr
	}
	select {
	case response, hasResponse := <-c.done:
		if !hasResponse {
			return gjson.Result{}, errSuperseded
		}
		if rpcErr := response.Get("error"); rpcErr.IsObject() {
			return gjson.Result{}, &rpcError{
				rpcErr.Get("code").Int(),
				unwrapErrorMessage(lenientjson.SanitizeText(rpcErr.Get("message").Str)),
			}
		}
		return response.Get("result"), nil
	case <-ctx.Done():
		return gjson.Result{}, ctx.Err()
	case <-s.ctx.Done():
		return gjson.Result{}, context.Cause(s.ctx)
	}
}

// sendQuery passes method, arguments and applyResult to callMethod with queryTimeout, for a request that never waits
// for the G-code lock.
func (s *session) sendQuery(
	ctx context.Context,
	method string,
	arguments params,
	applyResult func(*stateTracker, gjson.Result),
) (gjson.Result, error) {
	queryCtx, cancel := context.WithTimeout(ctx, s.timing.queryTimeout)
	defer cancel()
	result, err := s.callMethod(queryCtx, method, arguments, applyResult)
	if rpcErr, ok := errors.AsType[*rpcError](err); ok && rpcErr.isUnauthorized() {
		err = newLoginRefusedError()
		s.closeWithCause(err)
	} else if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		err = connectors.NewConnectionError(
			printer.ConnectionUnresponsive,
			"Moonraker is connected and does not respond to %s. Its host may be overloaded: restart it if this "+
				"persists.",
			method,
		)
		s.closeWithCause(err)
	}
	return result, err
}
