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
	heap   []node[T]
	len    int
}

// A node repeats its place's rank, so that a walk through a large heap does not
// miss the cache at every comparison.
type node[T any] struct {
	rank
	place *place[T]
}

// fanOut is the number of children of a node.
const fanOut = 4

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
	q.heap = append(q.heap, node[T]{})
	q.sift(node[T]{p.rank, p}, len(q.heap)-1)
}

// first returns the item that ranks first, or nil.
func (q *line[T]) first() *T {
	p := q.sorted.first()
	if len(q.heap) > 0 && (p == nil || q.heap[0].before(p.rank)) {
		p = q.heap[0].place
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
	q.heap[n] = node[T]{}
	q.heap = q.heap[:n]
	if last.place != p {
		q.sift(last, p.index)
	}
	if cap(q.heap) > keptRing && n < cap(q.heap)/16 {
		q.heap = append(make([]node[T], 0, 2*n), q.heap...)
	}
}

// sift puts n where it belongs in the heap, starting from the hole at i.
func (q *line[T]) sift(n node[T], i int) {
	h := q.heap
	moveHoleTo := func(j int) {
		h[i] = h[j]
		h[i].place.index = i
		i = j
	}
	for i > 0 && n.before(h[(i-1)/fanOut].rank) {
		moveHoleTo((i - 1) / fanOut)
	}
	for first := fanOut*i + 1; first < len(h); first = fanOut*i + 1 {
		best := first
		for child := first + 1; child < min(first+fanOut, len(h)); child++ {
			if h[child].before(h[best].rank) {
				best = child
			}
		}
		if !h[best].before(n.rank) {
			break
		}
		moveHoleTo(best)
	}
	h[i], n.place.index = n, i
}
