package store

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/wire"
)

const (
	// storeTimeout limits all attempts of one RetryRequest. It exceeds the duration of two cluster elections, which
	// take up to 9 s each.
	storeTimeout = 20 * time.Second
	// initialAttemptTimeout limits the first attempt of RetryRequest. It is short, because a request in flight on a
	// failing node never receives a response.
	initialAttemptTimeout = time.Second
	// codeDuplicateInFlight and codeLastSequenceInFlight mean that a cluster is still replicating an earlier attempt.
	codeDuplicateInFlight    jetstream.ErrorCode = 10158
	codeLastSequenceInFlight jetstream.ErrorCode = 10163
)

// RetryRequest calls request until it returns a non-transient result or storeTimeout elapses. Each attempt that times
// out increases the timeout of the next by half, for slow disks and networks.
func RetryRequest[T any](ctx context.Context, conn *bus.Conn, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	for attemptTimeout := initialAttemptTimeout; ; {
		attemptCtx, cancelAttempt := context.WithTimeout(ctx, attemptTimeout)
		value, err := request(attemptCtx)
		if attemptCtx.Err() != nil {
			attemptTimeout += attemptTimeout / 2
		}
		cancelAttempt()
		// An in-process connection has no network, so only a timeout is transient.
		if !isTransientError(err) || (conn.IsInProcess() && !errors.Is(err, context.DeadlineExceeded)) {
			return value, err
		}
		select {
		case <-ctx.Done():
			return value, err
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// isTransientError reports whether err is a failure to reach a store, and not the store's own response.
func isTransientError(err error) bool {
	if apiErr, isAPIError := errors.AsType[*jetstream.APIError](err); isAPIError {
		return apiErr.ErrorCode == codeDuplicateInFlight || apiErr.ErrorCode == codeLastSequenceInFlight ||
			(apiErr.Code == http.StatusServiceUnavailable && apiErr.ErrorCode == codeClusterUnavailable)
	}
	for _, transientErr := range []error{
		context.DeadlineExceeded,
		nats.ErrTimeout,
		nats.ErrNoResponders,
		jetstream.ErrNoStreamResponse,
		nats.ErrReconnectBufExceeded,
		nats.ErrDisconnected,
	} {
		if errors.Is(err, transientErr) {
			return true
		}
	}
	return false
}

const codeClusterUnavailable jetstream.ErrorCode = 10008

// CreateEphemeralConsumer returns a temporary consumer of stream based on config, which release deletes. It retries,
// because a cluster may assign the consumer to a node that has just failed, and then never responds.
func CreateEphemeralConsumer(
	ctx context.Context,
	conn *bus.Conn,
	stream jetstream.Stream,
	config jetstream.ConsumerConfig,
) (_ jetstream.Consumer, release func(), _ error) {
	config.AckPolicy = jetstream.AckNonePolicy
	config.MemoryStorage = true
	config.InactiveThreshold = time.Minute
	consumer, err := RetryRequest(
		ctx,
		conn,
		func(ctx context.Context) (jetstream.Consumer, error) { return stream.CreateConsumer(ctx, config) },
	)
	return consumer, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), initialAttemptTimeout)
		defer cancel()
		// on failure, the consumer expires after InactiveThreshold
		_ = stream.DeleteConsumer(ctx, consumer.CachedInfo().Name)
	}, err
}

// watchAll returns a watcher of kv with options, created with the retries of CreateEphemeralConsumer. The watcher is
// valid until ctx is done, not only for the attempt that created it.
func watchAll(
	ctx context.Context,
	conn *bus.Conn,
	kv jetstream.KeyValue,
	options ...jetstream.WatchOpt,
) (jetstream.KeyWatcher, error) {
	return RetryRequest(ctx, conn, func(attemptCtx context.Context) (jetstream.KeyWatcher, error) {
		watcherCtx, cancelWatcher := context.WithCancel(ctx)
		stopCancellation := context.AfterFunc(attemptCtx, cancelWatcher)
		watcher, err := kv.WatchAll(watcherCtx, options...)
		if !stopCancellation() {
			return nil, attemptCtx.Err()
		} else if err != nil {
			cancelWatcher()
		}
		return watcher, err
	})
}

// Append writes msg to the stream of its subject, and returns its sequence number. All attempts have the same message
// id, set in msg, by which the stream deduplicates them.
func Append(ctx context.Context, conn *bus.Conn, msg *nats.Msg, options ...jetstream.PublishOpt) (uint64, error) {
	if msg.Header == nil {
		msg.Header = nats.Header{}
	}
	msg.Header.Set(jetstream.MsgIDHeader, wire.NewID())
	options = append(options, jetstream.WithRetryAttempts(0))
	ack, err := RetryRequest(
		ctx,
		conn,
		func(ctx context.Context) (*jetstream.PubAck, error) { return conn.JS.PublishMsg(ctx, msg, options...) },
	)
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// isRevisionConflict reports whether err means that a conditional write failed because of a preceding write.
func isRevisionConflict(err error) bool {
	const codeClusterWrongLastSequence jetstream.ErrorCode = 10164
	apiErr, isAPIError := errors.AsType[*jetstream.APIError](err)
	return isAPIError &&
		(apiErr.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence ||
			apiErr.ErrorCode == codeClusterWrongLastSequence)
}
