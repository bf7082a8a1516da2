package atmost

import (
	"context"
	"sync/atomic"
)

// A Result is what a task returned, or the reason it did not run.
type Result[T any] struct {
	Value T
	Err   error
}

// A Future is the result of a task that may not have ended yet.
type Future[T any] struct {
	cell[T]
	err   error
	ended atomic.Bool // value and err are final
	fn    func(context.Context) (T, error)
	l     *Limiter

	// Guarded by the limiter's lock.
	done    chan struct{} // made only if someone blocks
	tallies *tallyLink
}

// Submit queues fn like [Limiter.Go], and returns its future result. If the task
// is refused or dropped, or panics, that is the future's error.
func Submit[T any](ctx context.Context, l *Limiter, fn func(context.Context) (T, error), opts ...TaskOption) *Future[T] {
	f := &Future[T]{fn: fn, l: l}
	t, err := l.newTask(callSubmit, opts)
	if fn == nil {
		err = nilFunction("Submit")
	}
	_ = l.submit(&ticket{job: f, ctx: ctx, record: t}, 0, err) // the future reports it
	return f
}

func (f *Future[T]) run(ctx *taskContext) (err error) {
	f.value, err = f.fn(ctx)
	return err
}

func (f *Future[T]) settle(err error) {
	f.err, f.fn = err, nil
	f.ended.Store(true)
	if f.done != nil {
		close(f.done)
	}
	for ; f.tallies != nil; f.tallies = f.tallies.next {
		f.tallies.count(err)
	}
}

// Done returns a channel that is closed once the result is there.
func (f *Future[T]) Done() <-chan struct{} {
	f.l.mu.Lock()
	defer f.l.mu.Unlock()
	if f.done == nil {
		f.done = make(chan struct{})
		if f.ended.Load() {
			close(f.done)
		}
	}
	return f.done
}

// Wait returns the result, or ctx's error if ctx ends first. That leaves the
// task alone: it follows the context that it was submitted with.
//
// A task that waits for a future of its own limiter must do so inside [Yield].
func (f *Future[T]) Wait(ctx context.Context) (T, error) {
	if !f.ended.Load() {
		select {
		case <-f.Done():
		case <-ctx.Done():
			if !f.ended.Load() {
				var zero T
				return zero, cancellation(ctx)
			}
		}
	}
	return f.value, f.err
}

// All waits for the futures and returns their values in order. It returns as
// soon as one fails, wherever that stands, or ctx ends; the other tasks go on.
// If one has panicked by then, that is the error.
//
// A task that waits for futures of its own limiter must do so inside [Yield].
func All[T any](ctx context.Context, fs []*Future[T]) ([]T, error) {
	if err := await(ctx, fs, true); err != nil {
		for _, f := range fs {
			if f.ended.Load() && isPanic(f.err) {
				return nil, f.err
			}
		}
		return nil, err
	}
	values := make([]T, len(fs))
	for i, f := range fs {
		values[i] = f.value
	}
	return values, nil
}

// AllSettled waits for the futures and returns their results in order. If ctx
// ends first, its error is the result of those that are not done.
//
// A task that waits for futures of its own limiter must do so inside [Yield].
func AllSettled[T any](ctx context.Context, fs []*Future[T]) []Result[T] {
	err := await(ctx, fs, false)
	results := make([]Result[T], len(fs))
	for i, f := range fs {
		if f.ended.Load() {
			results[i] = Result[T]{f.value, f.err}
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

type tallyLink struct {
	*tally
	next *tallyLink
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
	t.left.Store(1)
	for _, f := range fs {
		if !f.notify(t) && failFast && f.err != nil {
			t.count(f.err)
			break
		}
	}
	t.count(nil)
	select {
	case err := <-t.verdict:
		return err
	case <-ctx.Done():
		if t.over.Swap(true) {
			return <-t.verdict
		}
		return cancellation(ctx)
	}
}

// notify has f count in t when it ends, or reports false if it already has ended.
func (f *Future[T]) notify(t *tally) bool {
	if f.ended.Load() {
		return false
	}
	f.l.mu.Lock()
	defer f.l.mu.Unlock()
	if f.ended.Load() {
		return false
	}
	for f.tallies != nil && f.tallies.over.Load() {
		f.tallies = f.tallies.next // left by a wait that gave up
	}
	t.left.Add(1)
	f.tallies = &tallyLink{t, f.tallies}
	return true
}
