package atmost

import (
	"context"
	"math"
	"runtime"
	"sync/atomic"
	"time"
)

// While a batch is first in line and nothing but the limit holds it back, the
// outcome of admit is known in advance: every slot that is or falls free goes to
// the batch's next job. The limiter then puts off the bookkeeping. That batch is
// its express:
//
//   - A free slot stays free until a worker comes for it.
//   - A worker whose job succeeds keeps its slot, and takes the next job from a
//     window without the lock.
//
// Only follow and the workers may act on these stale books. Everything else
// takes the lock with lock, which brings them up to date first, so the shortcut
// cannot be observed.

// A window is a stretch of the express that workers may help themselves to.
type window struct {
	parts   []part // nil for a sweep; all but the first are of large chunks, from their start
	size    int64
	first   int // index of a sweep's first item here
	ctx     context.Context
	opened  instant // 0 if it is too small to be worth timing
	readers int     // workers that hold it; under the lock
	fresh   int     // jobs taken with a free slot, not with that of an ended one; under the lock

	_     [64]byte // the fields above stay in cache while workers fight over taken
	taken atomic.Int64
	_     [56]byte
}

type part struct {
	jobs  []job
	chunk *chunk
}

// take moves the next job into tk, which is otherwise the express's ticket.
func (w *window) take(tk *ticket) bool {
	i := w.taken.Add(1) - 1
	switch {
	case i >= w.size:
		return false
	case w.parts == nil:
		tk.index = w.first + int(i)
	default:
		jobs := w.parts[0].jobs
		if beyond := i - int64(len(jobs)); beyond >= 0 {
			jobs, i = w.parts[1+beyond/largeChunk].jobs, beyond%largeChunk
		}
		tk.job, jobs[i] = jobs[i], nil
	}
	return true
}

// lock takes the lock, and ends the express if there is one.
func (l *Limiter) lock() {
	l.mu.Lock()
	l.catchUp()
}

func (l *Limiter) catchUp() {
	if l.express != nil {
		l.endExpress()
	}
}

// endExpress does all that admit would have done by now.
func (l *Limiter) endExpress() {
	t := l.express
	l.closeWindow()
	// These jobs had their slots before any cancellation; see reviewExpress.
	for l.express != nil && l.used < l.limit {
		l.admitFirst(t)
	}
	l.express = nil
	l.admit()
}

// reviewExpress starts or ends the express before a worker frees a slot.
func (l *Limiter) reviewExpress(h *holder, o *outcome) {
	plain := o.err == nil && h.record == nil && !h.yielded
	if t := l.express; t != nil {
		if !plain || t.ctx.Err() != nil {
			l.endExpress()
		}
		return
	}
	t := l.unkeyed.tasks.first()
	if plain && t != nil && t.ahead.len > 0 && !l.gated && l.ready.len == 1 && l.unkeyed.place.in == &l.ready &&
		(!t.ahead.sweep || l.unkeyed.tasks.len == 1) && t.ctx.Err() == nil {
		l.express = t
	}
}

// workersLag reports whether tasks like tk start faster than workers pick them
// up, so that tk had better begin an express.
func (l *Limiter) workersLag(tk *ticket) bool {
	return l.granted.len >= 16 && l.granted.last().record == nil && canCompare(tk.ctx) && tk.alike(l.granted.last())
}

// pickExpress gives a free slot and the express's next job to h. It returns the
// window that h may go on with, if any.
func (l *Limiter) pickExpress(h *holder) *window {
	t := l.express
	h.ticket = t.ticket
	if w := l.window; w != nil && w.take(&h.ticket) {
		w.fresh++
		l.takeSlots(t.lane, 1)
		l.countStart(t.lane)
		return w
	}
	l.closeWindow()
	l.admitFirst(t)
	h.ticket = l.granted.pop()
	l.admit()
	if l.express != nil {
		l.openWindow()
	}
	return l.window
}

func (l *Limiter) openWindow() {
	t := l.express
	// Each worker comes to the lock once a window, so more of them need a larger one.
	size := min(t.ahead.len, max(largeChunk, 16*l.used))
	if l.door.len > 0 {
		size = min(size, l.doorSlack()) // producers hear of room only when it closes
	}
	if size < 2 {
		return
	}
	w := &window{first: t.index - t.ahead.len, ctx: t.ctx}
	if s, ok := t.ctx.(*scope); ok {
		w.ctx = s.Context // one call fewer for each job
	}
	if !t.ahead.sweep {
		covered := 0
		for c := t.ahead.front; covered < size && (covered == 0 || cap(c.jobs) == largeChunk); c = c.next {
			w.parts = append(w.parts, part{c.jobs[c.head:], c})
			covered += len(c.jobs) - c.head
		}
		size = min(size, covered)
	}
	if w.size = int64(size); size >= briskSample {
		w.opened = l.now()
	}
	l.window = w
}

// countReader adds 1 or -1 to the workers that hold w, which may be nil.
func (w *window) countReader(n int) {
	if w == nil {
		return
	}
	if w.readers += n; w.readers == max(n, 0) { // the first or the last
		for _, p := range w.parts {
			p.chunk.windows += n
			p.chunk.recycleIfSpent()
		}
	}
}

// closeWindow books the jobs that were taken through the window.
func (l *Limiter) closeWindow() {
	w, t := l.window, l.express
	if w == nil {
		return
	}
	l.window = nil
	taken := int(min(w.taken.Swap(math.MaxInt64/2), w.size))
	l.skipAhead(t, taken)
	if w.opened != 0 {
		l.brisk = isBrisk(int64(taken), l.now()-w.opened)
	}
	// Each of the others took over the slot of a job that had succeeded.
	relayed := taken - w.fresh
	l.totals.Started += int64(relayed)
	l.totals.Succeeded += int64(relayed)
	if t.group != nil {
		t.group.unsettled -= relayed
	}
}

// Jobs are brisk if they take less time than moving a cache line between cores
// does. One worker then gets through them faster than two.
const (
	briskJob    = 100 * time.Nanosecond
	briskSample = 16 // jobs
)

func isBrisk(jobs int64, took time.Duration) bool {
	return jobs >= briskSample && took < time.Duration(jobs)*briskJob
}

// crowded reports whether another worker is going through brisk jobs.
func (l *Limiter) crowded() bool {
	w := l.window
	return l.brisk && w != nil && l.granted.len == 0 && w.taken.Load() < w.size
}

// standBy stands in for the starting worker until jobs stop being brisk, which
// it sees within microseconds if one of them blocks.
func (l *Limiter) standBy() {
	l.starting = true
	for l.crowded() {
		before, since := l.progress(), time.Now()
		l.unlock()
		// The count ends the loop in a synctest bubble, where time stands still.
		for i := 0; i < 100 && time.Since(since) < 10*time.Microsecond; i++ {
			runtime.Gosched()
		}
		l.mu.Lock()
		l.brisk = isBrisk(l.progress()-before, time.Since(since))
	}
	l.starting = false
}

// progress counts the tasks started so far, booked or not.
func (l *Limiter) progress() int64 {
	n := l.totals.Started
	if w := l.window; w != nil {
		n += min(w.taken.Load(), w.size) - int64(w.fresh)
	}
	return n
}
