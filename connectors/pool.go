package connectors

import "sync"

// Pool is a typed sync.Pool for values that are needed only while one message is decoded, so that the process allocates
// a few of them instead of one per printer or per message.
type Pool[T any] struct{ values sync.Pool }

// Get returns a pooled T, which is not reset, or a new one.
func (p *Pool[T]) Get() *T {
	if value, ok := p.values.Get().(*T); ok {
		return value
	}
	return new(T)
}

// Put returns value to the pool.
func (p *Pool[T]) Put(value *T) { p.values.Put(value) }
