package atmost

import "context"

// Go queues fn to run on a goroutine of the limiter, and returns. It blocks
// only while the queue is full; see [MaxWaiting].
//
// If Go returns an error, fn never runs. Otherwise it runs, unless ctx ends
// first or the task is dropped, which [OnDrop] reports. For work that must
// outlive a request, pass [context.WithoutCancel] of the request's context.
//
// A task may pass its own context to Go. The new task then follows the context
// that the parent's caller gave, so neither the parent's [Timeout] nor the end
// of the parent, or of its Group, Map or Stream, cancels it.
//
// Nobody receives the result, so a panic in fn crashes the program, as it would
// in a go statement.
func (l *Limiter) Go(ctx context.Context, fn func(context.Context), opts ...TaskOption) error {
	t, err := l.newTask(callGo, opts)
	if fn == nil {
		err = nilFunction("Go")
	}
	return l.submit(&ticket{job: goJob(fn), ctx: ctx, record: t}, outlives, err)
}

type goJob func(context.Context)

func (fn goJob) run(ctx *taskContext) error {
	fn(ctx)
	return nil
}

func (goJob) settle(error) {}

// work runs granted tasks until there are none. Ending one and picking up the
// next take a single round of the lock.
func (l *Limiter) work() {
	l.mu.Lock()
	l.starting = false
	h := l.newHolder()
	inTask := false
	// One deferred call per worker, not per record: a task that does not return
	// takes its worker with it, and unlock starts another.
	defer func() {
		if inTask {
			l.aborted(h, recover())
		}
	}()
	for l.hasWork() {
		if l.crowded() {
			if l.starting {
				break
			}
			l.standBy()
			continue
		}
		var w *window
		if l.granted.len > 0 {
			h.ticket = l.granted.pop()
		} else {
			w = l.pickExpress(h)
			w.countReader(1)
		}
		l.unlock()
		inTask = true
		o := outcomeOf(h.execute(w))
		inTask = false
		h.record.endTimeout()
		l.mu.Lock()
		w.countReader(-1)
		l.reviewExpress(h, &o)
		l.finish(h, &o)
	}
	l.recycleHolder(h)
	l.unlock()
}

// execute runs h's job and then, while they succeed, those that it can take
// from w, which may be nil. It returns the error of the last.
func (h *holder) execute(w *window) error {
	ctx := h.workerContext()
	for {
		j := h.job
		if err := j.run(ctx); err != nil || w == nil {
			return err
		}
		// A Yield by this job has closed the window, and from here on does nothing.
		ctx = h.nextContext()
		if w.ctx.Err() != nil || !w.take(&h.ticket) {
			return nil
		}
		j.settle(nil)
	}
}

// aborted ends a worker's task that panicked or called runtime.Goexit.
func (l *Limiter) aborted(h *holder, recovered any) {
	if _, unheard := h.job.(goJob); unheard && recovered != nil {
		// The slot stays taken, or Wait could return and the program exit with
		// success before it has crashed.
		panic(recovered)
	}
	o := outcomeOfAbort(recovered)
	l.lock()
	defer l.unlock()
	l.finish(h, &o)
}
