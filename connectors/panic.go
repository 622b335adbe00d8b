package connectors

import (
	"context"
	"runtime/debug"
)

// PanicHandler receives the value and the stack trace of a recovered panic. It must not block.
type PanicHandler func(value any, stack []byte)

type panicHandlerKey struct{}

// WithPanicHandler returns a context under which RecoverPanic and WrapWithRecovery report to handler. The supervisor
// sets a handler on the context of every call into a connector.
func WithPanicHandler(ctx context.Context, handler PanicHandler) context.Context {
	return context.WithValue(ctx, panicHandlerKey{}, handler)
}

// RecoverPanic must be deferred directly. It passes a panic to the handler of ctx, which takes the printer
// offline, cancels ctx and replaces the connector. If ctx has no handler, the panic continues.
//
// Deferred calls run in reverse order, so defer it after any cleanup that takes a lock or waits for a
// goroutine: that cleanup can block on a lock that the panicking code still holds.
func RecoverPanic(ctx context.Context) {
	handler, hasHandler := ctx.Value(panicHandlerKey{}).(PanicHandler)
	if !hasHandler {
		return
	}
	value := recover()
	if value != nil {
		handler(value, debug.Stack())
	}
}

// WrapWithRecovery returns task wrapped with RecoverPanic. A connector uses it for each goroutine and timer callback
// that it starts, with a ctx derived from the supervisor's: tasks.Go(connectors.WrapWithRecovery(ctx, task)).
func WrapWithRecovery(ctx context.Context, task func()) func() {
	return func() {
		defer RecoverPanic(ctx)
		task()
	}
}
