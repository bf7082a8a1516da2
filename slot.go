package atmost

import (
	"context"
	"errors"
)

// Do waits for a slot, runs fn on the calling goroutine, and returns its error.
// If ctx ends first, fn never runs. A panic in fn frees the slot and continues.
//
// A task that calls Do on its own limiter must do so inside [Yield].
func (l *Limiter) Do(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) error {
	if fn == nil {
		return nilFunction("Do")
	}
	s, err := l.acquire(ctx, callDo, opts)
	for s.holder != nil {
		s, err = s.run(fn)
	}
	return err
}

// run makes one attempt of Do, and returns the slot for the next if there is one.
func (s Slot) run(fn func(context.Context) error) (Slot, error) {
	returned := false
	defer func() {
		if returned {
			return
		}
		recovered := recover()
		o := outcomeOfAbort(recovered)
		s.release(&o)
		if recovered != nil {
			panic(recovered)
		}
	}()
	o := outcomeOf(fn(s.bind()))
	returned = true
	return s.retry(&o, nil)
}

// A Slot is the right to execute, as a task has. It must be given back with
// [Slot.Release] or [Slot.Done]. Only the first of those calls counts, on any
// copy and from any goroutine. The zero Slot holds nothing.
type Slot struct {
	holder     *holder
	generation uint64
	ctx        context.Context
}

// Acquire waits for a slot, for work that does not fit in one function.
// Prefer [Limiter.Do], which cannot forget to release it.
//
// A task that calls Acquire on its own limiter must do so inside [Yield].
func (l *Limiter) Acquire(ctx context.Context, opts ...TaskOption) (Slot, error) {
	return l.acquire(ctx, callAcquire, opts)
}

// acquire returns the zero Slot and a nil error to a Unique joiner whose leader
// succeeded.
func (l *Limiter) acquire(ctx context.Context, c call, opts []TaskOption) (Slot, error) {
	plain := (len(opts) == 0 || len(opts) == 1 && opts[0].kind == optNoWait) && ctx != nil && ctx.Err() == nil
	if !l.mu.TryLock() { // Lock, inlined
		l.mu.lockSlowly()
	}
	h := l.newHolder()
	// No slot is free while there is an express, so the books are up to date.
	if plain && l.slotIsFree() && l.yielded == 0 && !l.closed {
		l.takeSlots(&l.unkeyed, 1)
		l.countStart(&l.unkeyed)
		l.mu.Unlock()
		return Slot{h, h.generation, ctx}, nil
	}
	return h.queue(ctx, c, opts)
}

// queue is the rest of acquire, which has taken the lock.
func (h *holder) queue(ctx context.Context, c call, opts []TaskOption) (Slot, error) {
	l := h.l
	t, err := l.newTask(c, opts)
	answer, err := l.enter(&ticket{ctx: ctx, record: t}, 0, err, h)
	l.unlock()
	if answer == nil {
		return Slot{}, err
	}
	return h.await(ctx, answer)
}

// await blocks until the task that h has in line starts or ends.
func (h *holder) await(ctx context.Context, answer chan error) (Slot, error) {
	var err error
	select {
	case err = <-answer:
	case <-ctx.Done():
		l := h.l
		l.lock()
		if len(answer) == 0 { // otherwise the answer came first, and stands
			l.cancelled(h.queued)
			l.admit()
			l.openDoor(0)
		}
		l.unlock()
		err = <-answer
	}
	if !errors.Is(err, errStarted) {
		return Slot{}, err
	}
	if t := h.record; t != nil {
		if t.startTimeout(); t.scope != nil {
			ctx = t.scope
		}
	}
	return Slot{h, h.generation, ctx}, nil
}

// Context returns the context that a task would be given: it carries the
// slot's [Timeout], and works with [Yield] until the slot is released.
func (s Slot) Context() context.Context {
	h := s.holder
	if h == nil {
		return context.Background()
	}
	h.l.mu.Lock()
	defer h.l.mu.Unlock()
	if h.generation != s.generation {
		return &newBinding(s.ctx, h).first[0] // of no live task
	}
	if c := h.current.Load(); c != nil {
		return c
	}
	return s.bind()
}

// bind makes the slot's context. Nobody else may be using the slot.
func (s Slot) bind() *taskContext {
	ctx := s.ctx
	if t := s.holder.record; t != nil {
		ctx = t.ctx
	}
	s.holder.bind(ctx)
	return s.holder.nextContext()
}

// Release gives the slot back. It is Done(nil).
func (s Slot) Release() {
	h := s.holder
	if h == nil {
		return
	}
	l := h.l
	if !l.mu.TryLock() { // Lock, inlined
		l.mu.lockSlowly()
	}
	// A bare slot that nobody waits for has nothing to settle and admits nothing.
	if h.generation == s.generation && h.record == nil && h.binding == nil && l.ready.len == 0 {
		h.generation++
		l.freeSlots(&l.unkeyed, 1)
		l.countStop(&l.unkeyed)
		l.totals.Succeeded++
		l.recycleHolder(h)
		if !l.untidy || l.running > 0 {
			l.mu.Unlock()
			return
		}
	} else {
		l.catchUp()
		s.end(&outcome{})
	}
	l.unlock()
}

// Done gives the slot back with the outcome of the work. The error counts in
// [Stats] and reaches [Observe], and [Throttled] has its effect.
func (s Slot) Done(err error) {
	o := outcomeOf(err)
	o.last = true
	s.release(&o)
}

func (s Slot) release(o *outcome) {
	if h := s.holder; h != nil {
		h.l.lock()
		defer h.l.unlock()
		s.end(o)
	}
}

// end finishes the slot's attempt, unless that has been done. It reports
// whether the task goes on.
func (s Slot) end(o *outcome) (again bool) {
	h := s.holder
	if h.generation != s.generation {
		return false
	}
	h.generation++
	if again = h.l.finish(h, o); !again {
		h.l.recycleHolder(h)
	}
	return again
}

// Retry gives the slot back like [Slot.Done]. Then, if a task with
// Retry(retries) would get another attempt, it waits for that and returns the
// new slot. Otherwise it returns the zero Slot and err, or the error that ended
// the wait.
func (s Slot) Retry(err error, retries int) (Slot, error) {
	o := outcomeOf(err)
	return s.retry(&o, &retries)
}

func (s Slot) retry(o *outcome, retries *int) (Slot, error) {
	h := s.holder
	if h == nil {
		return Slot{}, o.err
	}
	l := h.l
	l.lock()
	if retries != nil && o.err != nil && h.generation == s.generation {
		if h.record == nil {
			t := newRecord(&defaultSpec)
			t.ownAttempt()
			t.ticket, t.holder, t.tries = ticket{ctx: s.ctx, depth: h.depth, record: t}, h, 1
			h.record = t
			l.register(t)
		}
		h.record.retries = *retries
	}
	if !s.end(o) {
		l.unlock()
		return Slot{}, o.err
	}
	ctx, answer := h.record.ctx, h.answer
	l.unlock()
	return h.await(ctx, answer)
}
