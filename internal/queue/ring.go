package queue

// A Ring is a first-in, first-out queue of values.
type Ring[T any] struct {
	buf       []T
	head, len int
}

const smallestRing = 16

// Len returns the number of values.
func (r *Ring[T]) Len() int { return r.len }

// Push adds v at the back.
func (r *Ring[T]) Push(v T) { *r.Add() = v }

// Add adds a zero value at the back, and returns it.
func (r *Ring[T]) Add() *T {
	if r.len == len(r.buf) {
		r.resize(max(smallestRing, 2*r.len))
	}
	r.len++
	return r.Last()
}

// First returns the oldest value. The ring must not be empty.
func (r *Ring[T]) First() *T { return &r.buf[r.head] }

// Last returns the newest value. The ring must not be empty.
func (r *Ring[T]) Last() *T { return r.At(r.len - 1) }

// At returns the value that has i before it.
func (r *Ring[T]) At(i int) *T {
	i += r.head
	if i >= len(r.buf) {
		i -= len(r.buf)
	}
	return &r.buf[i]
}

// Drop removes the oldest value. The ring must not be empty.
func (r *Ring[T]) Drop() {
	var zero T
	r.buf[r.head] = zero
	r.len--
	if r.head++; r.head == len(r.buf) {
		r.head = 0
	}
	if len(r.buf) > keptSize && r.len < len(r.buf)/16 {
		r.resize(max(keptSize, 2*r.len))
	}
}

func (r *Ring[T]) resize(size int) {
	buf := make([]T, size)
	n := copy(buf[:r.len], r.buf[r.head:])
	copy(buf[n:r.len], r.buf)
	r.buf, r.head = buf, 0
}
