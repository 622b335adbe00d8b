package bus

import (
	"context"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/printherd/printherd/bus/wire"
)

// Topic is a subject on which values of T are broadcast.
type Topic[T any] string

// WithToken returns t with its first wildcard replaced by token, which must not be unvalidated user input.
func (t Topic[T]) WithToken(token string) Topic[T] {
	return Topic[T](strings.Replace(string(t), "*", token, 1))
}

// Publish broadcasts value. Topics are best effort: value is lost if the bus is unreachable.
func (t Topic[T]) Publish(conn *Conn, value T) {
	data, err := wire.Marshal(value)
	if err != nil {
		conn.Log.Error("failed to encode a topic message", "subject", string(t), "error", err)
		return
	}
	if err := conn.NATS.Publish(string(t), data); err != nil {
		conn.Log.Debug("failed to publish a topic message", "subject", string(t), "error", err)
	}
}

// Subscribe calls receive with each value, one at a time and in order, until ctx ends or conn closes.
func (t Topic[T]) Subscribe(ctx context.Context, conn *Conn, receive func(T)) error {
	sub, err := conn.NATS.Subscribe(string(t), func(msg *nats.Msg) {
		var value T
		if err := wire.Unmarshal(msg.Data, &value); err != nil {
			conn.Log.Warn("ignored a malformed topic message", "subject", msg.Subject, "error", err)
			return
		}
		conn.runInline(func() { receive(value) })
	})
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", t, err)
	}
	context.AfterFunc(ctx, func() { _ = sub.Unsubscribe() })
	return nil
}

// Progress is the completion state of a long-running call.
type Progress struct {
	Fraction float64 `json:"fraction"`
	Message  string  `json:"message,omitempty"`
}

// ProgressReports carries the progress of one call. The wildcard is the id in HeaderProgress.
const ProgressReports Topic[Progress] = "progress.*"

type progressKey struct{}

// WithProgress returns a context whose calls report their progress to receive, until ctx ends.
func WithProgress(ctx context.Context, conn *Conn, receive func(Progress)) (context.Context, error) {
	id := wire.NewID()
	return context.WithValue(ctx, progressKey{}, id), ProgressReports.WithToken(id).Subscribe(ctx, conn, receive)
}

// ReportProgress publishes fraction and message as the progress of the operation in ctx, if its caller requested
// progress.
func ReportProgress(ctx context.Context, fraction float64, message string) {
	id, isRequested := ctx.Value(progressKey{}).(string)
	if req, isInRequest := ctx.Value(requestKey{}).(requestInfo); isRequested && isInRequest {
		ProgressReports.WithToken(id).Publish(req.conn, Progress{fraction, message})
	}
}
