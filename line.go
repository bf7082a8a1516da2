package atmost

// A rank orders a line: deeper first, then higher priority, then lower order.
type rank struct {
	depth    int
	priority int
	order    int64
}

func (a rank) before(b rank) bool {
	if a.depth != b.depth {
		return a.depth > b.depth
	}
	if a.priority != b.priority {
		return a.priority > b.priority
	}
	return a.order < b.order
}

// A line is a priority queue from which any item can be removed. Items that
// arrive in rank order, as most do, cost O(1) in a list. Only those that must
// overtake pay O(log n) in a heap.
type line[T any] struct {
	sorted list[place[T]]
	heap   []*place[T]
	len    int
}

// A place is an item's position in at most one line.
type place[T any] struct {
	rank  // fixed while in a line
	link  link[place[T]]
	index int // in the heap, unless linked
	item  *T
	in    *line[T]
}

func (q *line[T]) push(p *place[T], item *T) {
	p.item, p.in = item, q
	q.len++
	if last := q.sorted.back; last == nil || !p.before(last.item.rank) {
		q.sorted.push(&p.link, p)
		return
	}
	q.heap = append(q.heap, p)
	q.sift(p, len(q.heap)-1)
}

// first returns the item that ranks first, or nil.
func (q *line[T]) first() *T {
	p := q.sorted.first()
	if len(q.heap) > 0 && (p == nil || q.heap[0].before(p.rank)) {
		p = q.heap[0]
	}
	if p == nil {
		return nil
	}
	return p.item
}

// leave takes p out of its line, if it is in one.
func (p *place[T]) leave() {
	q := p.in
	if q == nil {
		return
	}
	p.in = nil
	q.len--
	if p.link.item != nil {
		q.sorted.remove(&p.link)
		return
	}
	n := len(q.heap) - 1
	last := q.heap[n]
	q.heap[n] = nil
	q.heap = q.heap[:n]
	if last != p {
		q.sift(last, p.index)
	}
	if cap(q.heap) > keptRing && n < cap(q.heap)/16 {
		q.heap = append(make([]*place[T], 0, 2*n), q.heap...)
	}
}

// sift puts p where it belongs in the heap, starting from the hole at i.
func (q *line[T]) sift(p *place[T], i int) {
	h := q.heap
	for i > 0 && p.before(h[(i-1)/2].rank) {
		h[i] = h[(i-1)/2]
		h[i].index = i
		i = (i - 1) / 2
	}
	for child := 2*i + 1; child < len(h); child = 2*i + 1 {
		if child+1 < len(h) && h[child+1].before(h[child].rank) {
			child++
		}
		if !h[child].before(p.rank) {
			break
		}
		h[i] = h[child]
		h[i].index = i
		i = child
	}
	h[i], p.index = p, i
}
