package queue

import "sync"

// A Pool recycles values. Unlike the containers, it may be shared by goroutines.
// The nil Pool keeps none.
type Pool[T any] struct{ pool sync.Pool }

// Get returns a zero value.
func (p *Pool[T]) Get() *T {
	if p != nil {
		if v, ok := p.pool.Get().(*T); ok {
			return v
		}
	}
	return new(T)
}

// Put clears v and keeps it.
func (p *Pool[T]) Put(v *T) {
	if p != nil {
		var zero T
		*v = zero
		p.pool.Put(v)
	}
}
