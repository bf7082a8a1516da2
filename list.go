package atmost

// A list is a doubly linked list whose links live inside its items, so that
// adding allocates nothing and removing needs no search.
type list[T any] struct {
	front, back *link[T]
	len         int
}

// A link is in at most one list at a time.
type link[T any] struct {
	prev, next *link[T]
	item       *T
}

func (s *list[T]) push(k *link[T], item *T) {
	k.item, k.prev = item, s.back
	if s.back != nil {
		s.back.next = k
	} else {
		s.front = k
	}
	s.back = k
	s.len++
}

func (s *list[T]) remove(k *link[T]) {
	if k.prev != nil {
		k.prev.next = k.next
	} else {
		s.front = k.next
	}
	if k.next != nil {
		k.next.prev = k.prev
	} else {
		s.back = k.prev
	}
	*k = link[T]{}
	s.len--
}

// first returns the oldest item, or nil.
func (s *list[T]) first() *T {
	if s.front == nil {
		return nil
	}
	return s.front.item
}

// all yields the items in order. The loop may remove the item it was given.
func (s *list[T]) all(yield func(*T) bool) {
	for k := s.front; k != nil; {
		next := k.next
		if !yield(k.item) {
			return
		}
		k = next
	}
}
