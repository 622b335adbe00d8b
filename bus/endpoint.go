package bus

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
)

// HeaderError, HeaderTimeout and HeaderProgress are the headers of requests and replies. A reply with HeaderError
// carries the error message as its body.
const (
	HeaderError    = "Printherd-Error"
	HeaderTimeout  = "Printherd-Timeout-Ms"
	HeaderProgress = "Printherd-Progress"
)

const defaultTimeout = 30 * time.Second

// Endpoint is a subject that accepts a Req and responds with a Resp. A Resp of wire.RawJSON is not validated, so a
// caller must validate one that comes from an untrusted service.
type Endpoint[Req, Resp any] string

// WithToken returns e with its first wildcard replaced by token, which must not be unvalidated user input.
func (e Endpoint[Req, Resp]) WithToken(token string) Endpoint[Req, Resp] {
	return Endpoint[Req, Resp](strings.Replace(string(e), "*", token, 1))
}

// Request sends req once and returns the response. It waits until ctx is done, or for defaultTimeout if ctx has no
// deadline. errcode.Unavailable means that no handler received req; errcode.Timeout means that a handler may have
// received req.
func (e Endpoint[Req, Resp]) Request(ctx context.Context, conn *Conn, req Req) (Resp, error) {
	var resp Resp
	deadline, hasDeadline := ctx.Deadline()
	if !hasDeadline {
		var cancel context.CancelFunc
		deadline = time.Now().Add(defaultTimeout)
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	data, err := wire.Marshal(req)
	if err != nil {
		return resp, fmt.Errorf("encode a request to %s: %w", e, err)
	}
	header := nats.Header{HeaderTimeout: {strconv.FormatInt(time.Until(deadline).Milliseconds(), 10)}}
	if id, ok := ctx.Value(progressKey{}).(string); ok {
		header.Set(HeaderProgress, id)
	}
	reply, err := conn.NATS.RequestMsgWithContext(ctx, &nats.Msg{Subject: string(e), Header: header, Data: data})
	switch {
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, nats.ErrReconnectBufExceeded):
		return resp, errcode.Errorf(
			errcode.Unavailable,
			"the service that handles %s is not running or not reachable; check /healthz and retry",
			e,
		)
	case errors.Is(err, nats.ErrMaxPayload):
		return resp, errcode.Errorf(
			errcode.TooLarge,
			"request to %s (%d bytes) exceeds the limit of %d MiB; split the data into smaller requests", e, len(data),
			MaxMessageBytes>>20,
		)
	case err != nil:
		return resp, errcode.Errorf(
			errcode.Timeout,
			"no response from %s (%v); check whether the call took effect before repeating it",
			e,
			err,
		)
	}
	if code := reply.Header.Get(HeaderError); code != "" {
		return resp, &errcode.Error{Code: errcode.Code(code), Message: string(reply.Data)}
	}
	if raw, isRaw := any(&resp).(*wire.RawJSON); isRaw {
		*raw = reply.Data
	} else if err := wire.Unmarshal(reply.Data, &resp); err != nil {
		return resp, fmt.Errorf("decode the response of %s: %w", e, err)
	}
	return resp, nil
}

// Handle serves requests with handler until conn closes. Processes that handle the same endpoint share its requests.
func (e Endpoint[Req, Resp]) Handle(conn *Conn, handler func(context.Context, Req) (Resp, error)) error {
	_, err := conn.NATS.QueueSubscribe(
		string(e),
		string(conn.User),
		func(msg *nats.Msg) { e.ServeRequest(conn, msg, handler) },
	)
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", e, err)
	}
	return nil
}

// ServeRequest runs handler for the request msg in a new goroutine, for callers that make their own subscriptions.
func (e Endpoint[Req, Resp]) ServeRequest(conn *Conn, msg *nats.Msg, handler func(context.Context, Req) (Resp, error)) {
	// The requester chooses the reply subject, and could direct the reply to a subject that only this user may publish
	// to.
	if !strings.HasPrefix(msg.Reply, inboxRoot) {
		conn.Log.Warn("ignored a request whose reply subject is not an inbox", "subject", msg.Subject)
		return
	}
	isStarted := conn.Go(func(ctx context.Context) {
		ctx, cancel := newRequestContext(ctx, conn, msg)
		defer cancel()
		data, err := e.invokeHandler(ctx, conn, msg, handler)
		if err == nil && len(data) > MaxMessageBytes-1024 {
			err = errcode.Errorf(
				errcode.TooLarge,
				"the response exceeds the limit of %d MiB (%d bytes from %s); request a smaller page",
				MaxMessageBytes>>20, len(data), msg.Subject,
			)
		}
		conn.sendReply(msg, data, err)
	})
	if !isStarted {
		conn.sendReply(
			msg,
			nil,
			errcode.Errorf(errcode.Unavailable, "the %s service is shutting down; retry the request", conn.User),
		)
	}
}

func (c *Conn) sendReply(requestMsg *nats.Msg, data []byte, err error) {
	reply := &nats.Msg{Subject: requestMsg.Reply, Data: data}
	if err != nil {
		reply.Header, reply.Data = nats.Header{HeaderError: {string(errcode.CodeOf(err))}}, []byte(err.Error())
	}
	if err := c.NATS.PublishMsg(reply); err != nil {
		c.Log.Debug("failed to send a reply", "subject", requestMsg.Subject, "error", err)
	}
}

func (e Endpoint[Req, Resp]) invokeHandler(
	ctx context.Context,
	conn *Conn,
	msg *nats.Msg,
	handler func(context.Context, Req) (Resp, error),
) (data []byte, err error) {
	// A panic in one handler must not terminate the process that monitors every print.
	defer func() {
		if cause := recover(); cause != nil {
			conn.Log.Error(
				"request handler panicked",
				"subject",
				msg.Subject,
				"panic",
				cause,
				"stack",
				string(debug.Stack()),
			)
			err = errcode.Errorf(
				errcode.Internal,
				"internal error in the %s service; see the service log for the stack trace",
				conn.User,
			)
		}
	}()
	var req Req
	if err := wire.Unmarshal(msg.Data, &req); err != nil {
		return nil, errcode.Errorf(errcode.InvalidInput, "malformed request to %s: %v", msg.Subject, err)
	}
	resp, err := handler(ctx, req)
	if raw, isRaw := any(resp).(wire.RawJSON); err != nil || (isRaw && len(raw) > 0) {
		return raw, err
	}
	return wire.Marshal(resp)
}

type requestKey struct{}

type requestInfo struct {
	conn    *Conn
	subject string
}

func newRequestContext(ctx context.Context, conn *Conn, msg *nats.Msg) (context.Context, context.CancelFunc) {
	ctx = context.WithValue(ctx, requestKey{}, requestInfo{conn, msg.Subject})
	if id := msg.Header.Get(HeaderProgress); id != "" && wire.IsValidName(id) {
		ctx = context.WithValue(ctx, progressKey{}, id)
	}
	timeout := defaultTimeout
	if timeoutMS, err := strconv.ParseInt(msg.Header.Get(HeaderTimeout), 10, 32); err == nil {
		timeout = time.Duration(timeoutMS) * time.Millisecond
	}
	return context.WithTimeout(ctx, timeout)
}

// LastSubjectToken returns the last token of the current request's subject. Where permissions bind that token to a
// user, it authenticates the requester.
func LastSubjectToken(ctx context.Context) string {
	req, _ := ctx.Value(requestKey{}).(requestInfo)
	return req.subject[strings.LastIndexByte(req.subject, '.')+1:]
}
