package engine

import (
	"context"

	"github.com/atmost/atmost/internal/batch"
)

// Plain jobs that arrive together wait as a batch: one record, with the others
// ahead of its own job. While a batch is first and only the limit holds it back,
// every slot that is or falls free goes to its next job. The engine then puts off
// the bookkeeping:
//
//   - A free slot stays free until a worker comes for it.
//   - A worker whose job succeeds keeps its slot, and takes the next job from a
//     cursor without the lock.
//
// Only extendBatch and the workers may act on these stale counts. Everything else
// calls catchUp first, so the shortcut cannot be observed.

// A fastPath is the state of that.
type fastPath struct {
	last   *record // the latest task to be queued, if plain jobs may follow it
	record *record // the batch whose bookkeeping is put off, or nil
	cursor *cursor // on that batch, or nil
	spare  *batch.Queue[Job]
}

// A cursor is a stretch of a batch that workers may help themselves to.
type cursor struct {
	ctx   context.Context
	first int // the index of the first job, if they are indexes
	fresh int // jobs taken with a free slot, not with that of an ended one; under the lock
	jobs  batch.Cursor[Job]
}

var chunks batch.Pool[Job]

// take moves the next job into t, which is otherwise the batch's task.
func (c *cursor) take(t *Task) bool {
	n := c.jobs.Take(&t.Job)
	if n >= 0 && c.first >= 0 {
		t.Index = c.first + n
	}
	return n >= 0
}

// alike reports whether two plain tasks could share a record. The context of the
// second must be known to be comparable.
func alike(t, other *Task) bool {
	return t.Group == other.Group && t.depth == other.depth && t.timeout == other.timeout && (t.Flags^other.Flags)&(Detached|Member|Awaitable) == 0 && t.Ctx == other.Ctx
}

// fitsLast reports whether the plain task t can join the latest batch.
func (f *fastPath) fitsLast(t *Task) bool {
	return f.last != nil && t.Index == 0 && alike(t, &f.last.task)
}

// forget is for a record whose own job has left the queue.
func (f *fastPath) forget(r *record) {
	if f.last == r {
		f.last = nil
	}
	if f.record == r {
		f.record = nil
	}
	if r.ahead != nil {
		f.spare, r.ahead = r.ahead, nil // for the room left in its chunk
	}
}

// popAhead returns the first job ahead of r. The caller must count it off.
func (r *record) popAhead() Task {
	t := r.task
	t.depth = r.place.Nesting().Depth
	if r.ahead != nil {
		t.Job = r.ahead.Pop()
	} else {
		t.Index -= r.place.Ahead()
	}
	return t
}

// extendBatch adds a plain job to the latest batch.
func (st *state) extendBatch(t *Task) {
	r := st.fast.last
	if r.ahead == nil {
		if r.ahead, st.fast.spare = st.fast.spare, nil; r.ahead == nil {
			r.ahead = &batch.Queue[Job]{Pool: &chunks}
		}
	}
	r.ahead.Push(r.task.Job)
	r.task.Job = t.Job
	r.place.Append()
	st.backlog.countAhead(r, 1)
}

// skip counts n jobs off those ahead of r.
func (st *state) skip(r *record, n int) {
	r.place.Skip(n)
	st.backlog.countAhead(r, -n)
}

// catchUp tells the scheduler the time, and does the bookkeeping that was put off.
func (st *state) catchUp() {
	if st.sched.NeedsTime() {
		st.now()
	}
	st.permits.revokeAll(st)
	if r := st.fast.record; r != nil {
		st.closeCursor()
		// These jobs had their slots before any cancellation; see Engine.work.
		for st.fast.record != nil && st.sched.Free() {
			st.admit(r)
		}
		st.fast.record = nil
	}
}

// takeFast gives a free slot and the batch's next job to w. It returns the
// cursor that w may go on with, if any.
func (st *state) takeFast(w *runner) *cursor {
	r := st.fast.record
	w.task, w.record = r.task, nil
	if c := st.fast.cursor; c != nil && c.take(&w.task) {
		c.fresh++
		st.sched.CountPlain(0, 1)
		st.totals.Started++
		return c
	}
	st.closeCursor()
	st.admit(r)
	st.workers.pick(w)
	st.dispatch()
	if st.fast.record == nil {
		return nil
	}
	// Each worker comes to the lock once a cursor, so more of them need a longer one.
	n := min(r.place.Ahead(), max(batch.LargeChunk, 16*st.sched.Counts().Running))
	if st.backlog.blocked.Len() > 0 {
		n = min(n, st.backlog.slack()) // producers hear of room only when it closes
	}
	if n < 2 {
		return nil
	}
	c := &cursor{ctx: r.task.Ctx, first: -1}
	if s, ok := c.ctx.(*Scope); ok {
		c.ctx = s.Context // one call fewer for each job
	}
	if r.ahead == nil {
		c.first = r.task.Index - r.place.Ahead()
	}
	c.jobs.Open(r.ahead, n)
	st.fast.cursor = c
	return c
}

// closeCursor counts the jobs that were taken through the cursor.
func (st *state) closeCursor() {
	c, r := st.fast.cursor, st.fast.record
	if c == nil {
		return
	}
	st.fast.cursor = nil
	taken := c.jobs.Close()
	st.skip(r, taken)
	// Each of the others took over the slot of a job that had succeeded.
	relayed := taken - c.fresh
	st.totals.Started += int64(relayed)
	st.totals.Succeeded += int64(relayed)
	if g := r.task.Group; g != nil {
		g.unsettled -= relayed
	}
}
