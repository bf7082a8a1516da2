package atmost

// A ring is a first-in, first-out queue of values. It holds no pointer per
// element, and its memory follows its length in both directions.
type ring[T any] struct {
	buf       []T
	head, len int
}

const (
	smallestRing = 16
	// keptRing is the size below which a ring does not shrink, so that a queue
	// which swings between empty and short allocates nothing.
	keptRing = 1024
)

func (r *ring[T]) push(v T) {
	if r.len == len(r.buf) {
		r.resize(max(smallestRing, 2*r.len))
	}
	i := r.head + r.len
	if i >= len(r.buf) {
		i -= len(r.buf)
	}
	r.buf[i] = v
	r.len++
}

// first returns the oldest element. The ring must not be empty.
func (r *ring[T]) first() *T { return &r.buf[r.head] }

// last returns the newest element. The ring must not be empty.
func (r *ring[T]) last() *T { return &r.buf[(r.head+r.len-1)%len(r.buf)] }

// pop removes and returns the oldest element. The ring must not be empty.
func (r *ring[T]) pop() T {
	var zero T
	v := r.buf[r.head]
	r.buf[r.head] = zero
	r.len--
	if r.head++; r.head == len(r.buf) {
		r.head = 0
	}
	if len(r.buf) > keptRing && r.len < len(r.buf)/16 {
		r.resize(max(keptRing, 2*r.len))
	}
	return v
}

func (r *ring[T]) resize(size int) {
	buf := make([]T, size)
	n := copy(buf[:r.len], r.buf[r.head:])
	copy(buf[n:r.len], r.buf)
	r.buf, r.head = buf, 0
}
