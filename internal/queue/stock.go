package queue

// A Stock keeps a few hundred unused values. The nil Stock keeps none.
type Stock[T any] struct{ items []*T }

const stockSize = 256

// Get returns a value as it was put, or a zero one.
func (s *Stock[T]) Get() *T {
	if s == nil || len(s.items) == 0 {
		return new(T)
	}
	last := len(s.items) - 1
	v := s.items[last]
	s.items[last], s.items = nil, s.items[:last]
	return v
}

// Put may keep v.
func (s *Stock[T]) Put(v *T) {
	if s != nil && len(s.items) < stockSize {
		s.items = append(s.items, v)
	}
}
