package atmost

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/atmost/atmost/internal/engine"
)

// A Result is what a task returned, or the reason it did not run.
type Result[T any] struct {
	Value T
	Err   error
}

// A Future is the result of a task that may not have ended yet.
type Future[T any] struct{ job futureJob[T] }

type futureJob[T any] struct {
	engine.Cell[T]
	engine    *engine.Engine
	err       error
	fn        func(context.Context) (T, error)
	listeners atomic.Pointer[listener] // &tooLate once value and err are final
}

// A listener is one of those to tell when a future ends. Nothing is made for a
// future that nobody blocks on.
type listener struct {
	done   chan struct{} // to close, or else
	tally  *tally
	next   *listener
	credit int // listeners that may yet be added before the list is pruned
}

var (
	tooLate     listener
	alreadyDone = func() chan struct{} {
		done := make(chan struct{})
		close(done)
		return done
	}()
)

// Submit queues fn and returns its future result. It blocks only while the
// queue is full. If the task is refused or dropped, or panics, that is the
// future's error.
//
// A task's own context may end when that task does. What it submits and does
// not wait for belongs with [Limiter.Go].
func Submit[T any](ctx context.Context, l *Limiter, fn func(context.Context) (T, error), opts ...TaskOption) *Future[T] {
	f := &Future[T]{futureJob[T]{engine: &l.engine, fn: fn}}
	var sum engine.Options
	o, err := callSubmit.options(&sum, opts, fn == nil)
	_ = l.engine.Submit(&engine.Task{Job: &f.job, Ctx: ctx, Flags: engine.Awaitable}, o, err) // the future reports it
	return f
}

func (j *futureJob[T]) Run(ctx *engine.Context) (err error) {
	j.Value, err = j.fn(ctx)
	return err
}

func (j *futureJob[T]) Settle(err error) {
	j.err, j.fn = err, nil
	for to := j.listeners.Swap(&tooLate); to != nil; to = to.next {
		if to.done != nil {
			close(to.done)
		} else {
			to.tally.count(err)
		}
	}
}

func (f *Future[T]) ended() bool { return f.job.listeners.Load() == &tooLate }

// listen adds to, or reports false if f has ended.
func (f *Future[T]) listen(to *listener) bool {
	for head := f.job.listeners.Load(); head != &tooLate; head = f.job.listeners.Load() {
		if to.next, to.credit = head, 8; head != nil {
			to.credit = head.credit - 1
		}
		if to.credit < 0 {
			to.prune()
		}
		if f.job.listeners.CompareAndSwap(head, to) {
			return true
		}
	}
	return false
}

// prune replaces the listeners after to, which others may be reading, by copies
// of those whose wait has not given up.
func (to *listener) prune() {
	old, last := to.next, to
	for to.next, to.credit = nil, 8; old != nil; old = old.next {
		if old.done != nil || !old.tally.over.Load() {
			last.next = &listener{done: old.done, tally: old.tally}
			last = last.next
			to.credit++
		}
	}
}

// Done returns a channel that is closed once the result is there. A task that
// blocks on it does so inside [Yield], or calls Wait instead.
func (f *Future[T]) Done() <-chan struct{} {
	for to := f.job.listeners.Load(); to != nil; to = to.next {
		if to.done != nil {
			return to.done
		}
	}
	if !f.ended() {
		if to := (&listener{done: make(chan struct{})}); f.listen(to) {
			return to.done
		}
	}
	return alreadyDone
}

// Wait returns the result, or ctx's error if ctx ends first. That leaves the
// task alone: it follows the context that it was submitted with.
func (f *Future[T]) Wait(ctx context.Context) (T, error) {
	if !f.ended() {
		f.job.engine.GiveWay()
	}
	if f.ended() {
		return f.job.Value, f.job.err
	}
	began := time.Now()
	w := engine.Waiter{Engine: f.job.engine, Ctx: ctx, Target: engine.Target{Job: &f.job, CanFail: true}}
	defer w.End()
	if _, ok, err := engine.Block(&w, f.Done(), ctx.Done()); !ok && !f.ended() {
		if err == nil {
			err = f.job.engine.Explain(ctx, began, "a result")
		}
		var zero T
		return zero, err
	}
	return f.job.Value, f.job.err
}

// All waits for the futures and returns their values in order. It returns as
// soon as one fails, wherever that stands, or ctx ends; the other tasks go on.
// If one has panicked by then, that is the error.
func All[T any](ctx context.Context, fs []*Future[T]) ([]T, error) {
	if err := await(ctx, fs, true); err != nil {
		for _, f := range fs {
			if f.ended() && isPanic(f.job.err) {
				return nil, f.job.err
			}
		}
		return nil, err
	}
	values := make([]T, len(fs))
	for i, f := range fs {
		values[i] = f.job.Value
	}
	return values, nil
}

// AllSettled waits for the futures and returns their results in order. If ctx
// ends first, its error is the result of those that are not done.
func AllSettled[T any](ctx context.Context, fs []*Future[T]) []Result[T] {
	err := await(ctx, fs, false)
	results := make([]Result[T], len(fs))
	for i, f := range fs {
		if f.ended() {
			results[i] = Result[T]{f.job.Value, f.job.err}
		} else {
			results[i].Err = err
		}
	}
	return results
}

// A tally wakes one waiter for many futures, which may be of several limiters.
type tally struct {
	left     atomic.Int64
	failFast bool
	verdict  chan error // the first counts
	over     atomic.Bool
}

func (t *tally) count(err error) {
	if !t.failFast {
		err = nil
	}
	// A failure is not counted off, so that success cannot be declared beside it.
	if (err != nil || t.left.Add(-1) == 0) && !t.over.Swap(true) {
		t.verdict <- err
	}
}

// await blocks until all futures have ended, ctx has, or with failFast one has failed.
func await[T any](ctx context.Context, fs []*Future[T], failFast bool) error {
	t := &tally{failFast: failFast, verdict: make(chan error, 1)}
	t.left.Store(int64(len(fs)) + 1)
	for _, f := range fs {
		if t.over.Load() {
			break
		}
		if f.ended() || !f.listen(&listener{tally: t}) {
			t.count(f.job.err)
		}
	}
	if t.count(nil); t.over.Load() {
		return <-t.verdict
	}

	began, caller := time.Now(), engine.CallerOf(ctx)
	if caller != nil {
		defer caller.Resume()
		jobs := map[*engine.Engine][]engine.Job{}
		for _, f := range fs {
			if !f.ended() {
				jobs[f.job.engine] = append(jobs[f.job.engine], &f.job)
			}
		}
		for e, jobs := range jobs {
			caller.Await(e, engine.Target{Jobs: jobs, CanFail: true, FailFast: failFast})
		}
	}
	var err error
	select {
	case err = <-t.verdict:
		return err
	case err = <-caller.Deadlock():
	case <-ctx.Done():
		slowest := max(slices.IndexFunc(fs, func(f *Future[T]) bool { return !f.ended() }), 0)
		err = fs[slowest].job.engine.Explain(ctx, began, "results")
	}
	if t.over.Swap(true) {
		return <-t.verdict
	}
	return err
}
