package engine

import (
	"context"
	"runtime/pprof"
	"time"
)

// A runner stands for whoever executes a task: a worker, or the owner of a Slot.
// It serves one task after another.
type runner struct {
	engine        *Engine
	task          Task    // zero for a plain Slot
	record        *record // nil for a plain job
	contexts      contexts
	interruptible context.Context // of the record's interrupt, which only the lock makes readable
	timeout       *timeout        // of the attempt
	carried       []*Context      // in place of all else; see Caller.Carry
	absence       absence
	lenders       []*Context // tasks around a Slot's that lend until it is over; innermost first

	tenure tenure
	queued *record    // on which its owner is blocked, or nil
	wake   chan error // see record.wake
	next   *runner    // among the spare ones
}

// await makes the owner of r's runner, if it has one, the goroutine that is blocked
// on r. It returns the channel for that.
func (r *record) await() chan error {
	w := r.runner
	if w == nil {
		return nil
	}
	if w.wake == nil {
		w.wake = make(chan error, 2) // errProlonged may come first
	}
	w.queued, w.record, w.task.Ctx, r.wake = r, nil, r.task.Ctx, w.wake
	return w.wake
}

// take gives w a task that has started, and its record or nil. The lock is held.
func (w *runner) take(t *Task, r *record) {
	if w.task, w.record = *t, r; r != nil {
		w.interruptible = r.rare.interrupt.ctx
	}
}

// begin returns the context of the attempt that is about to execute, given that
// of its task, and starts its timeout.
func (w *runner) begin(ctx context.Context) context.Context {
	inner := w.interruptible
	switch {
	case w.task.timeout > 0:
		if inner == nil {
			inner = ctx
		}
		both := &struct {
			scope   Scope
			timeout timeout
		}{timeout: timeout{parent: inner, deadline: time.Now().Add(w.task.timeout)}}
		both.scope, w.timeout = Scope{Context: &both.timeout, Outer: ctx}, &both.timeout
		return &both.scope
	case inner != nil:
		return &Scope{Context: inner, Outer: ctx}
	}
	return ctx
}

// stopTimeout may be called before the lock is taken, to keep that short.
func (w *runner) stopTimeout() {
	if w.timeout != nil {
		w.timeout.stop()
		w.timeout = nil
	}
}

// end makes the attempt's context that of no task.
func (w *runner) end() {
	w.stopTimeout()
	w.contexts.end()
	w.interruptible = nil
	if w.absence != (absence{}) || w.record != nil && w.record.place.Away() { // by a goroutine or a Slot that the task left behind
		w.endAbsence()
	}
}

// execute runs a worker's job and then, while they succeed, those that it can
// take from c, which may be nil. It returns the error of the last.
func (w *runner) execute(c *cursor) error {
	ctx := w.context()
	for {
		job := w.task.Job
		if err := job.Run(ctx); err != nil || c == nil {
			return err
		}
		// A Yield by this job has closed the cursor, and from here on does nothing.
		timed := w.timeout != nil
		if timed {
			w.contexts.end()
			w.stopTimeout()
		} else {
			ctx = w.contexts.next()
		}
		if c.ctx.Err() != nil || !c.take(&w.task) {
			return nil
		}
		if job.Settle(nil); timed {
			ctx = w.context()
		}
	}
}

// context returns that for a worker's next attempt.
func (w *runner) context() *Context {
	if ctx := w.begin(w.task.Ctx); !w.contexts.boundTo(ctx) {
		w.contexts.bind(ctx, w)
		w.contexts.binding.reusable = canCompare(ctx)
		pprof.SetGoroutineLabels(w.task.Ctx) // or it would keep those of an earlier task
	}
	return w.contexts.next()
}

// abort ends a worker's task that panicked or called runtime.Goexit.
func (w *runner) abort(recovered any) {
	if w.task.Flags&Detached != 0 && recovered != nil {
		// The slot stays taken, or Wait could return and the program exit with
		// success before it has crashed.
		panic(recovered)
	}
	e := w.engine
	o := e.errors.Aborted(recovered)
	st := e.lock()
	defer e.unlock()
	st.finish(w, &o)
}

// needRecord returns the record of w's task, making one for a plain job. ctx is
// the task's. The lock is held.
func (w *runner) needRecord(ctx context.Context) *record {
	if w.record == nil {
		t := w.task
		if t.Job == nil {
			t.Ctx = ctx
		}
		w.record = newRecord(&w.engine.state, &t, &Defaults)
		if t.Job == nil {
			w.record.runner = w
		}
		w.record.accepted = true
		w.engine.state.sched.Adopt(&w.record.place)
	}
	return w.record
}
