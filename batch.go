package atmost

import "sync"

// A batch is the plain jobs that stand in line just ahead of a record's own job
// and share its ticket. They cost 16 bytes each, and a Map's items nothing.
type batch struct {
	len         int
	sweep       bool // the jobs are the record's own, for each lower index
	front, back *chunk
	chunked     int // the size of the latest chunk
}

// A chunk is part of a batch. Its jobs never move, because workers read them
// without the lock.
type chunk struct {
	jobs    []job
	head    int // jobs before it have left the batch
	windows int // on it, that a worker holds
	next    *chunk
}

const largeChunk = 512

// largeChunks spares the collector a long queue's steady stream of garbage.
var largeChunks = sync.Pool{New: func() any { return &chunk{jobs: make([]job, 0, largeChunk)} }}

func (b *batch) push(j job) {
	c := b.back
	if c == nil || len(c.jobs) == cap(c.jobs) {
		c = b.grow()
	}
	c.jobs = c.jobs[:len(c.jobs)+1]
	c.jobs[len(c.jobs)-1] = j
	b.len++
}

func (b *batch) grow() *chunk {
	var c *chunk
	if b.chunked < 64 {
		c = &chunk{jobs: make([]job, 0, max(4, 4*b.chunked))}
	} else {
		c = largeChunks.Get().(*chunk)
	}
	b.chunked = cap(c.jobs)
	if b.back == nil {
		b.front = c
	} else {
		b.back.next = c
	}
	b.back = c
	return c
}

// skip removes the first n jobs.
func (b *batch) skip(n int) {
	b.len -= n
	for n > 0 && !b.sweep {
		c := b.front
		here := min(n, len(c.jobs)-c.head)
		n -= here
		if c.head += here; c.head == cap(c.jobs) {
			if b.front, c.next = c.next, nil; b.front == nil {
				b.back = nil
			}
			c.recycleIfSpent()
		}
	}
}

func (c *chunk) recycleIfSpent() {
	if c.head == largeChunk && c.windows == 0 {
		*c = chunk{jobs: c.jobs[:0]}
		largeChunks.Put(c)
	}
}

// alike reports whether a plain ticket could share a record with other, whose
// context is known to be comparable.
func (tk *ticket) alike(other *ticket) bool {
	return tk.group == other.group && tk.depth == other.depth && tk.ctx == other.ctx
}

// takesFollower reports whether enter would do no more with tk than follow.
func (l *Limiter) takesFollower(tk *ticket, t terms) bool {
	return l.last != nil && tk.index == 0 && tk.alike(&l.last.ticket) && (t^l.last.terms)&outlives == 0 &&
		l.hasRoom() && !l.closed && l.yielded == 0 && tk.ctx.Err() == nil
}

// follow adds a plain job to the last record in line, whose ticket is alike.
func (l *Limiter) follow(tk *ticket) {
	t := l.last
	t.ahead.push(t.job)
	t.job = tk.job
	l.waiting++
}

// unfoldSweep is for an accepted Map, whose ticket is that of its last item.
// The other items take no room in the queue.
func (l *Limiter) unfoldSweep(t *task) {
	t.ahead.sweep, t.ahead.len = true, t.index
	t.group.unsettled += t.index
	l.swept += t.index
}

// popAhead returns the ticket of the first job in t's batch, which no longer
// counts as waiting.
func (l *Limiter) popAhead(t *task) ticket {
	tk := t.ticket
	if t.ahead.sweep {
		tk.index -= t.ahead.len
	} else {
		c := t.ahead.front
		tk.job, c.jobs[c.head] = c.jobs[c.head], nil
	}
	l.skipAhead(t, 1)
	return tk
}

func (l *Limiter) skipAhead(t *task, n int) {
	t.ahead.skip(n)
	if t.ahead.sweep {
		l.swept -= n
	} else {
		l.waiting -= n
	}
}

// dropAhead ends the first job in t's batch with err.
func (l *Limiter) dropAhead(t *task, err error) {
	l.totals.Dropped++
	tk := l.popAhead(t)
	tk.settle(&outcome{err: err})
}
