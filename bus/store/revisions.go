package store

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
)

// Entry is a stored value and its revision, for CompareAndSwap.
type Entry[T any] struct {
	Value    T
	Revision uint64
}

// LoadAllWithRevisions returns every stored value by key.
func (s *Store[T]) LoadAllWithRevisions(ctx context.Context) (map[string]Entry[T], error) {
	watcher, err := watchAll(ctx, s.conn, s.KV, jetstream.IgnoreDeletes())
	if err != nil {
		return nil, WrapError("read "+s.KV.Bucket(), err)
	}
	defer func() { _ = watcher.Stop() }()
	values := map[string]Entry[T]{}
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case entry, isOpen := <-watcher.Updates():
			if !isOpen {
				return nil, errcode.Errorf(
					errcode.Unavailable,
					"the watcher of store %s closed during the read; retry the call",
					s.KV.Bucket(),
				)
			}
			if entry == nil { // a nil entry marks the end of the stored values
				return values, nil
			}
			decoded := Entry[T]{Revision: entry.Revision()}
			if err := wire.Unmarshal(entry.Value(), &decoded.Value); err != nil {
				return nil, WrapError("decode "+entry.Bucket()+"/"+entry.Key(), err)
			}
			values[entry.Key()] = decoded
		}
	}
}
