package engine

import (
	"context"
	"runtime"
)

// A Slot is the right of the calling program to execute one attempt.
// The zero Slot holds nothing.
type Slot struct {
	runner     *runner
	generation uint64
	ctx        context.Context // of the attempt
}

// Acquire waits for a slot. o is nil for no options, and invalid is the misuse,
// if any, that the caller found. A Unique joiner whose leader succeeded gets the
// zero Slot and a nil error.
func (e *Engine) Acquire(ctx context.Context, o *Options, invalid error) (Slot, error) {
	plain := (o == nil || o.onlyForWaiting()) && invalid == nil && ctx != nil && ctx.Err() == nil
	st := &e.state
	var w *runner
	if plain && !st.tracked {
		kept, generation, ok := st.permits.take()
		if w = kept; ok {
			return Slot{w, generation, ctx}, nil
		}
	}
	if e.mu.Lock(); w == nil {
		w = st.workers.runner(e)
	}
	// Counts that are behind never show a slot as free that is not.
	if plain && !st.sched.Free() {
		st.permits.revokeAll(st) // not catchUp: only unlock forgets the time that it reads
	}
	if plain && st.sched.StartsPlain() && !st.tracked && !st.closed && st.workers.offered == 0 {
		st.sched.CountPlain(0, 1)
		st.totals.Started++
		st.permits.issue(st, w)
		e.mu.Unlock()
		return Slot{w, w.tenure.generation(), ctx}, nil
	}
	t := Task{Ctx: ctx}
	if o != nil {
		t.timeout = o.Timeout
	}
	if wake, err := st.enter(&t, o, invalid, w); wake != nil {
		return w.wait(ctx)
	} else if w.record == nil {
		st.workers.recycle(w)
		e.unlock()
		return Slot{}, err
	}
	e.unlock()
	return Slot{w, w.tenure.generation(), w.begin(t.Ctx)}, nil
}

// wait releases the lock, and blocks until the task that w has queued starts or
// ends. caller is the context that the task was submitted with.
func (w *runner) wait(caller context.Context) (Slot, error) {
	e, ctx := w.engine, w.task.Ctx
	e.state.dispatch()
	answered, brief := w.queued == nil, w.queued != nil && w.queued.isBrief()
	e.leave()
	err := errProlonged
	if answered || brief && !taskOf(caller).live() {
		err = <-w.wake
	}
	if err == errProlonged { //nolint:errorlint // it is never wrapped
		err = w.block(caller, ctx, brief)
	}
	if w.record == nil {
		repay(w.lenders)
		return Slot{}, err
	}
	return Slot{w, w.tenure.generation(), w.begin(ctx)}, nil
}

// block is the rest of a wait that may be long. ctx is the task's. With late, its
// caller has put off lending its slots.
func (w *runner) block(caller, ctx context.Context, late bool) error {
	e := w.engine
	waiter := Waiter{Engine: e, Ctx: caller, Target: Target{runner: w}}
	if late {
		waiter.Begin()
	}
	err, done := errProlonged, ctx.Done()
	for woken := false; err == errProlonged; { //nolint:errorlint // it is never wrapped
		if err, woken, _ = Block(&waiter, w.wake, done); !woken {
			st := e.lock()
			if w.queued != nil { // otherwise the answer came first, and stands
				st.cancelled(w.queued)
			}
			e.unlock()
			err, done = errProlonged, nil
		}
	}
	waiter.caller.resume(w)
	return err
}

// Do makes the attempts of fn, the first in s.
func (s Slot) Do(fn func(context.Context) error) (err error) {
	for s.runner != nil {
		s, err = s.attempt(fn)
	}
	return err
}

// attempt returns the slot for the next attempt, if there is one.
func (s Slot) attempt(fn func(context.Context) error) (Slot, error) {
	errs, returned := s.runner.engine.errors, false
	defer func() {
		if returned {
			return
		}
		recovered := recover()
		_, _ = s.end(new(errs.Aborted(recovered)), nil)
		if recovered != nil {
			panic(recovered)
		}
	}()
	var err error
	running.With(s.runner, func() { err = fn(s.bind(false)) })
	if s.runner.contexts.end(); err == nil && s.runner.engine.state.permits.giveBack(s) {
		returned = true
		return Slot{}, nil
	}
	o := read(errs, err)
	returned = true
	return s.end(&o, nil)
}

// Context is atmost.Slot.Context.
func (s Slot) Context() context.Context {
	w := s.runner
	if w == nil {
		return context.Background()
	}
	w.engine.mu.Lock()
	defer w.engine.mu.Unlock()
	if w.revoke(&w.engine.state); w.tenure.generation() != s.generation {
		return &newBinding(s.ctx, w).first[0] // of no live task
	}
	if c := w.contexts.current.Load(); c != nil {
		return c
	}
	return s.bind(true)
}

// bind makes the slot's context. Nobody else may be using the slot.
func (s Slot) bind(bare bool) *Context {
	s.runner.contexts.bind(s.ctx, s.runner)
	s.runner.contexts.binding.ofSlot = bare
	return s.runner.contexts.next()
}

// Done is atmost.Slot.Done.
func (s Slot) Done(err error) {
	if s.runner == nil || err == nil && s.runner.engine.state.permits.giveBack(s) {
		return
	}
	var o Outcome
	if err != nil {
		o = s.runner.engine.errors.Returned(err)
		o.last = true
	}
	_, _ = s.end(&o, nil)
}

// Retry is atmost.Slot.Retry.
func (s Slot) Retry(err error, retries int) (Slot, error) {
	if s.runner == nil {
		return Slot{}, err
	}
	return s.end(new(read(s.runner.engine.errors, err)), &retries)
}

// end finishes the slot's attempt, unless that has been done. If the task goes
// on, it waits for the next. retries, if not nil, replaces the task's own number.
func (s Slot) end(o *Outcome, retries *int) (Slot, error) {
	w, e := s.runner, s.runner.engine
	if w.tenure.generation() != s.generation { // as for a deferred Release, which should not revoke the permits
		return Slot{}, o.Err
	}
	st := e.lock()
	if w.tenure.generation() != s.generation {
		e.unlock()
		return Slot{}, o.Err
	}
	w.tenure.word.Add(generationStep)
	if retries != nil && o.Err != nil {
		w.needRecord(s.ctx).own().retry.Retries = *retries
	}
	// If callers come back for a slot as fast as they get one, each waits behind all
	// others for good. Giving way to the one that gets this slot empties the queue.
	next := st.brief.tasks.First()
	givesWay := next != nil && next.runner != nil
	if st.finish(w, o) {
		return w.wait(s.ctx)
	}
	lenders := w.lenders
	w.lenders = nil
	st.workers.recycle(w)
	if lenders == nil {
		e.unlockLast()
	} else {
		e.unlock()
		repay(lenders)
	}
	if givesWay {
		runtime.Gosched()
	}
	return Slot{}, o.Err
}
