package store

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
)

const (
	// fenceKey is the key of the fence write. The write is a delete marker, so that no reader interprets it as a value.
	fenceKey = "_fence"
	// headerWriter carries the Lease.Holder of a write-behind store's writer.
	headerWriter = "Printherd-Writer"
)

// FenceOptions configure a FencedStore or a Mirror.
type FenceOptions struct {
	// TTL is how long a value is kept after its last write. Zero keeps it indefinitely.
	TTL time.Duration
	// WriteBehind is for a service that continues with its in-memory state when a write fails. A write is then canceled
	// with its context, and an unknown outcome is an ordinary error. By default a write ignores cancellation, and an
	// unknown outcome ends the lease with ErrStale.
	WriteBehind bool
}

// FencedStore is a bucket with one writer, the holder of a Lease. Each write is conditional on the sequence number of
// the previous one, so the store rejects a writer that has been replaced, whose lease then ends with ErrStale. It is
// safe for concurrent use.
type FencedStore[T any] struct {
	store   *Store[T]
	lease   *Lease
	options FenceOptions
	// hasFence is false if the disk was full when the store was opened.
	hasFence bool
	// writeLock is a channel so that waiting for it ends with the context.
	writeLock    chan struct{}
	lastSequence atomic.Uint64
}

// OpenFenced returns the bucket's store for the holder of lease, configured by options. It creates the bucket if
// necessary, and excludes the previous writer with a fence write. On a full disk, the store opens without the fence
// write; whichever of the two writers writes first then excludes the other.
func (b Bucket[T]) OpenFenced(ctx context.Context, lease *Lease, options FenceOptions) (*FencedStore[T], error) {
	store, err := b.Open(ctx, lease.conn, options.TTL)
	if err != nil {
		return nil, err
	}
	s := &FencedStore[T]{
		store:     store,
		lease:     lease,
		options:   options,
		writeLock: make(chan struct{}, 1),
	}
	sequence, err := Append(ctx, lease.conn, store.newDeleteMessage(fenceKey))
	s.hasFence = err == nil
	if errors.Is(WrapError("write "+string(b), err), ErrDiskFull) {
		sequence, err = s.readLastSequence(ctx)
	}
	if err != nil {
		return nil, WrapError("write "+string(b), err)
	}
	s.lastSequence.Store(sequence)
	return s, nil
}

// Get returns the stored value at key.
func (s *FencedStore[T]) Get(ctx context.Context, key string) (value T, found bool, err error) {
	return s.store.Get(ctx, key)
}

// LoadAll returns every stored value by its key. No Put or Delete may be in flight.
func (s *FencedStore[T]) LoadAll(ctx context.Context) (map[string]T, error) {
	return s.LoadAllAs[T](ctx)
}

// LoadAllAs is LoadAll that decodes only the fields of Part.
func (s *FencedStore[T]) LoadAllAs[Part any](ctx context.Context) (map[string]Part, error) {
	bucket := s.store.KV.Bucket()
	watcher, err := watchAll(ctx, s.store.conn, s.store.KV)
	if err != nil {
		return nil, WrapError("read "+bucket, err)
	}
	defer func() { _ = watcher.Stop() }()
	values := map[string]Part{}
	// A lagging replica signals the end of its stored values too early, so the read continues to this writer's last
	// write.
	for revision := uint64(0); !s.hasFence || revision < s.lastSequence.Load(); {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case entry, isOpen := <-watcher.Updates():
			switch {
			case !isOpen:
				return nil, errcode.Errorf(
					errcode.Unavailable,
					"the watcher of store %s closed during the read; retry the call",
					bucket,
				)
			case entry != nil:
				revision = entry.Revision()
				if err := applyEntry(values, entry); err != nil {
					return nil, WrapError("decode "+bucket+"/"+entry.Key(), err)
				}
			case !s.hasFence:
				return values, s.checkReadIsComplete(revision)
			}
		}
	}
	return values, nil
}

// checkReadIsComplete returns ErrStale if a read without a fence ended at a revision before the stream's last write.
// It accepts any read of a store whose last write may have expired, or whose service must run on a failing disk.
func (s *FencedStore[T]) checkReadIsComplete(revision uint64) error {
	lastSequence := s.lastSequence.Load()
	if revision >= lastSequence || s.options.TTL > 0 || s.options.WriteBehind {
		return nil
	}
	return fmt.Errorf(
		"the read of store %s ended at revision %d of %d: %w",
		s.store.KV.Bucket(),
		revision,
		lastSequence,
		ErrStale,
	)
}

func applyEntry[T any](values map[string]T, entry jetstream.KeyValueEntry) error {
	if entry.Operation() != jetstream.KeyValuePut {
		delete(values, entry.Key())
		return nil
	}
	var value T
	err := wire.Unmarshal(entry.Value(), &value)
	values[entry.Key()] = value
	return err
}

// Put writes value at key, durably.
func (s *FencedStore[T]) Put(ctx context.Context, key string, value T) error {
	msg, err := s.store.newPutMessage(key, value)
	if err != nil {
		return err
	}
	return s.write(ctx, msg)
}

// Delete removes key durably, and leaves a marker as Store.Delete does.
func (s *FencedStore[T]) Delete(ctx context.Context, key string) error {
	if err := validateKey(key); err != nil {
		return WrapError("delete from "+s.store.KV.Bucket(), err)
	}
	return s.write(ctx, s.store.newDeleteMessage(key))
}

func (s *FencedStore[T]) write(ctx context.Context, msg *nats.Msg) error {
	bucket := s.store.KV.Bucket()
	select {
	case s.writeLock <- struct{}{}:
		defer func() { <-s.writeLock }()
	case <-ctx.Done():
		return WrapError("write "+bucket, ctx.Err())
	}
	var err error
	if s.options.WriteBehind {
		err = s.appendAfterOwnWrites(ctx, msg)
	} else {
		err = s.append(context.WithoutCancel(ctx), msg)
	}
	switch {
	case isRevisionConflict(err):
		s.lease.Resign(fmt.Errorf("another process wrote to store %s: %w", bucket, ErrStale))
		return errcode.Errorf(
			errcode.Conflict,
			"another process has taken over store %s; check whether the call took effect before repeating it",
			bucket,
		)
	case isTransientError(err) && !s.options.WriteBehind:
		s.lease.Resign(fmt.Errorf("a write to store %s received no response: %w", bucket, ErrStale))
		return errcode.Errorf(
			errcode.Timeout,
			"the store %s did not respond (%v); check whether the call took effect before repeating it",
			bucket,
			err,
		)
	default:
		return WrapError("write "+bucket, err)
	}
}

// append stores msg if lastSequence is still the stream's last sequence. The caller holds writeLock.
func (s *FencedStore[T]) append(ctx context.Context, msg *nats.Msg) error {
	sequence, err := s.store.append(ctx, msg, jetstream.WithExpectLastSequence(s.lastSequence.Load()))
	if err == nil {
		s.lastSequence.Store(sequence)
	}
	return err
}

// appendAfterOwnWrites writes msg as append does, but also succeeds if an earlier write of this writer timed out and
// was stored.
func (s *FencedStore[T]) appendAfterOwnWrites(ctx context.Context, msg *nats.Msg) error {
	if msg.Header == nil {
		msg.Header = nats.Header{}
	}
	msg.Header.Set(headerWriter, s.lease.Holder)
	for {
		conflictErr := s.append(ctx, msg)
		if !isRevisionConflict(conflictErr) {
			return conflictErr
		}
		lastStoredWrite, err := s.readLastWrite(ctx)
		if err != nil {
			return err
		}
		if lastStoredWrite.isFromOtherWriter || lastStoredWrite.sequence == s.lastSequence.Load() {
			return conflictErr
		}
		s.lastSequence.Store(lastStoredWrite.sequence)
	}
}

func (s *FencedStore[T]) openStream(ctx context.Context) (jetstream.Stream, error) {
	return s.store.conn.JS.Stream(ctx, Bucket[T](s.store.KV.Bucket()).Stream())
}

func (s *FencedStore[T]) readLastSequence(ctx context.Context) (uint64, error) {
	stream, err := RetryRequest(ctx, s.store.conn, s.openStream)
	if err != nil {
		return 0, err
	}
	return stream.CachedInfo().State.LastSeq, nil
}

type lastWrite struct {
	sequence          uint64
	isFromOtherWriter bool
}

// readLastWrite returns the stream's last write. An expired write is attributed to this writer: had another process
// taken over a TTL ago, the lease renewal would have detected the takeover.
func (s *FencedStore[T]) readLastWrite(ctx context.Context) (lastWrite, error) {
	return RetryRequest(ctx, s.store.conn, func(ctx context.Context) (lastWrite, error) {
		stream, err := s.openStream(ctx)
		if err != nil {
			return lastWrite{}, err
		}
		sequence := stream.CachedInfo().State.LastSeq
		msg, err := stream.GetMsg(ctx, sequence)
		if errors.Is(err, jetstream.ErrMsgNotFound) && s.options.TTL > 0 {
			return lastWrite{sequence: sequence}, nil
		}
		if err != nil {
			return lastWrite{}, err
		}
		return lastWrite{sequence: sequence, isFromOtherWriter: msg.Header.Get(headerWriter) != s.lease.Holder}, nil
	})
}
