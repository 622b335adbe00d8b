package store

import (
	"context"
	"maps"
	"sync"
)

// Mirror is a FencedStore with a copy of every value in memory. A service that keeps its own
// indexes, or only a part of each value, uses the FencedStore directly.
// It is safe for concurrent use, but the caller must order the writes to one key and must not modify a value.
type Mirror[T any] struct {
	store *FencedStore[T]

	mu     sync.RWMutex
	values map[string]T
}

// OpenMirror opens the bucket as OpenFenced does with lease and options, and returns a Mirror loaded with its values.
func (b Bucket[T]) OpenMirror(ctx context.Context, lease *Lease, options FenceOptions) (*Mirror[T], error) {
	store, err := b.OpenFenced(ctx, lease, options)
	if err != nil {
		return nil, err
	}
	values, err := store.LoadAll(ctx)
	if err != nil {
		return nil, err
	}
	return &Mirror[T]{store: store, values: values}, nil
}

// Get returns the value at key, from memory.
func (m *Mirror[T]) Get(key string) (value T, found bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	value, found = m.values[key]
	return value, found
}

// Snapshot returns a new map of every value by its key.
func (m *Mirror[T]) Snapshot() map[string]T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return maps.Clone(m.values)
}

// Put stores value at key. The copy in memory changes after a successful write,
// or with FenceOptions.WriteBehind before the write and whatever its result.
func (m *Mirror[T]) Put(ctx context.Context, key string, value T) error {
	if m.store.options.WriteBehind {
		m.set(key, value)
		return m.store.Put(ctx, key, value)
	}
	if err := m.store.Put(ctx, key, value); err != nil {
		return err
	}
	m.set(key, value)
	return nil
}

func (m *Mirror[T]) set(key string, value T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.values[key] = value
}

// Evict removes the values for which isExpired returns true from memory. The stored values expire after
// FenceOptions.TTL.
func (m *Mirror[T]) Evict(isExpired func(T) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.values, func(_ string, value T) bool { return isExpired(value) })
}
