package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
)

// Bucket names a durable key-value store of T. A key is one or more subject tokens, joined by dots.
type Bucket[T any] string

// Stream returns the bucket's stream name, for a permission.Set.
func (b Bucket[T]) Stream() string { return "KV_" + string(b) }

// Open returns the bucket's store for its owner, and creates the bucket if necessary. A value expires ttl after its
// last write; a ttl of zero disables expiry.
func (b Bucket[T]) Open(ctx context.Context, conn *bus.Conn, ttl time.Duration) (*Store[T], error) {
	kv, err := RetryRequest(ctx, conn, func(ctx context.Context) (jetstream.KeyValue, error) {
		return conn.JS.CreateOrUpdateKeyValue(ctx, jetstream.KeyValueConfig{
			Bucket:   string(b),
			TTL:      ttl,
			Replicas: conn.ReplicaCount,
		})
	})
	if err != nil {
		return nil, WrapError("open the store "+string(b), err)
	}
	return &Store[T]{KV: kv, conn: conn}, nil
}

// Watch calls receive with every stored value and then with each change, in order, until conn closes; value is nil for
// a deleted key. It waits for the owner to create the bucket, and returns once the stored values are delivered. After
// an outage of the store it may deliver every stored value again.
func (b Bucket[T]) Watch(ctx context.Context, conn *bus.Conn, receive func(key string, value *T)) error {
	kv, err := bus.RetryWhileUnavailable(ctx, func() (jetstream.KeyValue, error) {
		kv, err := conn.JS.KeyValue(ctx, string(b))
		if err != nil {
			return nil, errcode.Errorf(errcode.Unavailable, "the store %s does not exist yet: %v", b, err)
		}
		return kv, nil
	})
	if err != nil {
		return err
	}
	watcher, err := watchAll(conn.Context(), conn, kv)
	if err != nil {
		return WrapError("watch the store "+string(b), err)
	}
	if err := deliverEntries(ctx, string(b), watcher, receive); err != nil {
		return err
	}
	conn.Go(func(ctx context.Context) {
		for {
			if watcher != nil {
				err = deliverEntries(ctx, string(b), watcher, receive)
			}
			if err == nil {
				continue
			}
			if watcher != nil {
				_ = watcher.Stop()
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Second):
			}
			conn.Log.Warn("store watcher failed; reloading all values", "store", string(b), "error", err)
			watcher, err = watchAll(ctx, conn, kv)
		}
	})
	return nil
}

// deliverEntries passes each entry of watcher to receive, up to the marker that ends the stored values of bucket. A
// deleted key has a nil value.
func deliverEntries[T any](
	ctx context.Context,
	bucket string,
	watcher jetstream.KeyWatcher,
	receive func(string, *T),
) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case entry, isOpen := <-watcher.Updates():
			switch {
			case !isOpen:
				return errcode.Errorf(errcode.Unavailable, "the watcher of store %s closed during the read", bucket)
			case entry == nil:
				return nil
			case entry.Operation() != jetstream.KeyValuePut:
				receive(entry.Key(), nil)
			default:
				value := new(T)
				if err := wire.Unmarshal(entry.Value(), value); err != nil {
					return WrapError("decode "+entry.Bucket()+"/"+entry.Key(), err)
				}
				receive(entry.Key(), value)
			}
		}
	}
}

// Store is an open Bucket. Its methods retry during a cluster election or a short disconnection.
type Store[T any] struct {
	KV   jetstream.KeyValue
	conn *bus.Conn
}

// Get returns the value at key. A key that is absent or malformed is not found.
func (s *Store[T]) Get(ctx context.Context, key string) (value T, found bool, err error) {
	value, revision, err := s.GetWithRevision(ctx, key)
	return value, revision > 0, err
}

// GetWithRevision is Get with the value's revision, for CompareAndSwap. revision is 0 if key has no value.
func (s *Store[T]) GetWithRevision(ctx context.Context, key string) (value T, revision uint64, err error) {
	entry, err := RetryRequest(
		ctx,
		s.conn,
		func(ctx context.Context) (jetstream.KeyValueEntry, error) { return s.KV.Get(ctx, key) },
	)
	if errors.Is(err, jetstream.ErrKeyNotFound) || errors.Is(err, jetstream.ErrInvalidKey) {
		return value, 0, nil
	}
	if err == nil {
		err = wire.Unmarshal(entry.Value(), &value)
	}
	if err != nil {
		return value, 0, WrapError("read "+s.KV.Bucket(), err)
	}
	return value, entry.Revision(), nil
}

func (s *Store[T]) formatSubject(key string) string {
	return s.conn.StorePrefix() + "$KV." + s.KV.Bucket() + "." + key
}

// newPutMessage returns the message that writes value under key. It replaces the client library's Put, which cannot set
// a message id.
func (s *Store[T]) newPutMessage(key string, value T) (*nats.Msg, error) {
	data, err := wire.Marshal(value)
	return &nats.Msg{
		Subject: s.formatSubject(key),
		Data:    data,
	}, WrapError(
		"write "+s.KV.Bucket(),
		cmp.Or(validateKey(key), err),
	)
}

func validateKey(key string) error {
	if slices.Contains(strings.Split(key, "."), "") || strings.ContainsAny(key, "*> \t\r\n") {
		return jetstream.ErrInvalidKey
	}
	return nil
}

func (s *Store[T]) newDeleteMessage(key string) *nats.Msg {
	return &nats.Msg{Subject: s.formatSubject(key), Header: nats.Header{"KV-Operation": {"DEL"}}}
}

// Put writes value at key, durably.
func (s *Store[T]) Put(ctx context.Context, key string, value T) error {
	_, err := s.write(ctx, key, value)
	return err
}

// CompareAndSwap writes value only if key is still at revision, and otherwise fails with errcode.Conflict. It returns
// the new revision.
func (s *Store[T]) CompareAndSwap(ctx context.Context, key string, value T, revision uint64) (uint64, error) {
	return s.write(ctx, key, value, jetstream.WithExpectLastSequencePerSubject(revision))
}

// Create writes value only if key has never had a value or its value has expired, and otherwise fails with
// errcode.Conflict. Exactly one of concurrent calls succeeds.
func (s *Store[T]) Create(ctx context.Context, key string, value T) error {
	_, err := s.CompareAndSwap(ctx, key, value, 0)
	return err
}

func (s *Store[T]) write(ctx context.Context, key string, value T, options ...jetstream.PublishOpt) (uint64, error) {
	msg, err := s.newPutMessage(key, value)
	if err != nil {
		return 0, err
	}
	revision, err := s.append(ctx, msg, options...)
	if isRevisionConflict(err) {
		return 0, errcode.Errorf(errcode.Conflict, "revision conflict in bucket %s for key %s", s.KV.Bucket(), key)
	}
	return revision, WrapError("write "+s.KV.Bucket(), err)
}

// append writes msg with Append, under the condition in options, and returns its revision. A server may test the
// condition before the message id, and then reports a conflict with an earlier attempt of the same write.
func (s *Store[T]) append(ctx context.Context, msg *nats.Msg, options ...jetstream.PublishOpt) (uint64, error) {
	revision, appendErr := Append(ctx, s.conn, msg, options...)
	if !isRevisionConflict(appendErr) {
		return revision, appendErr
	}
	latestMessage, err := RetryRequest(ctx, s.conn, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		stream, err := s.conn.JS.Stream(ctx, "KV_"+s.KV.Bucket())
		if err != nil {
			return nil, err
		}
		return stream.GetLastMsgForSubject(ctx, strings.TrimPrefix(msg.Subject, s.conn.StorePrefix()))
	})
	switch {
	case isTransientError(err):
		return 0, err
	case err == nil && latestMessage.Header.Get(jetstream.MsgIDHeader) == msg.Header.Get(jetstream.MsgIDHeader):
		return latestMessage.Sequence, nil
	}
	return 0, appendErr
}

// Delete removes key, durably. It leaves a delete marker, which must be retained as long as a value: without it, NATS
// may restore the deleted value during crash recovery.
func (s *Store[T]) Delete(ctx context.Context, key string) error {
	_, err := RetryRequest(
		ctx,
		s.conn,
		func(ctx context.Context) (wire.None, error) { return wire.None{}, s.KV.Delete(ctx, key) },
	)
	return WrapError("delete from "+s.KV.Bucket(), err)
}

// LoadAll returns every stored value by its key.
func (s *Store[T]) LoadAll(ctx context.Context) (map[string]T, error) {
	watcher, err := watchAll(ctx, s.conn, s.KV, jetstream.IgnoreDeletes())
	if err != nil {
		return nil, WrapError("read "+s.KV.Bucket(), err)
	}
	defer func() { _ = watcher.Stop() }()
	values := map[string]T{}
	return values, deliverEntries(ctx, s.KV.Bucket(), watcher, func(key string, value *T) { values[key] = *value })
}

// ErrDiskFull is the cause of a WrapError result for lack of disk space.
var ErrDiskFull = errors.New("the disk that holds the data directory is full")

// WrapError returns an errcode.Storage error that names action and the remedy for err. It returns nil if err is nil.
func WrapError(action string, err error) error {
	if err == nil {
		return nil
	}
	// The hub caps the storage limit at the available disk space.
	const limitExceededText = "resource limits exceeded"
	switch cause := err.Error(); {
	case errors.Is(err, ErrDiskFull),
		strings.Contains(cause, limitExceededText),
		strings.Contains(cause, "no space left"):
		return errcode.Errorf(errcode.Storage, "could not %s: %w; free disk space and retry", action, ErrDiskFull)
	case isTransientError(err):
		return errcode.Errorf(
			errcode.Storage,
			"could not %s (%v); check the connection to the bus, and the disk that holds the data directory",
			action,
			err,
		)
	default:
		return errcode.Errorf(
			errcode.Storage,
			"could not %s (%v); check the disk that holds the data directory",
			action,
			err,
		)
	}
}
