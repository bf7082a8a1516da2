package httplimit

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/internal/watchdog"
)

// An attempt is one sending of a request. It must not lead to its heldBody.
type attempt struct {
	slot atmost.Slot
	trip *trip
	task context.Context // the slot's

	// ctx is what the request is sent with. The slot's own context will not do:
	// it may end when the slot is given back, and trailers come after that.
	ctx    watchdog.Context
	unlink func() bool   // from the slot's context, if that can end before the caller's
	stall  time.Duration // 0 for no limit

	released atomic.Bool
	body     io.ReadCloser // of the response, once the caller has that
}

// startAttempt returns the attempt that slot is for, or gives slot back if it came too late.
func startAttempt(caller context.Context, slot atmost.Slot, tr *trip, clock *watchdog.Clock) (*attempt, error) {
	if err := tr.start(); err != nil {
		tr.leave()
		slot.Done(err)
		return nil, err
	}
	task := slot.Context()
	a := &attempt{slot: slot, trip: tr, task: task}
	if task.Done() == caller.Done() {
		a.ctx.Init(task, clock)
		return a, nil
	}
	a.ctx.Init(withValues{caller, context.WithoutCancel(task)}, clock)
	a.unlink = context.AfterFunc(task, func() {
		if caller.Err() == nil { // or a deadline could come out as a cancellation
			a.ctx.Cancel(context.Cause(task))
		}
	})
	return a, nil
}

// withValues is a context that has the values of another too.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if v := c.values.Value(key); v != nil {
		return v
	}
	return c.Context.Value(key)
}

// release gives the slot back for good, and leaves ctx alone. Only the first call counts.
func (a *attempt) release(outcome error) {
	if a.released.Swap(true) {
		return
	}
	if a.unlink != nil {
		a.unlink()
	}
	a.trip.ended(outcome)
	a.trip.leave()
	a.slot.Done(outcome)
}

// releaseEarly is release for a response whose body is still to be read, within
// what is left of the slot's Timeout.
func (a *attempt) releaseEarly(outcome error) {
	if deadline, ok := a.task.Deadline(); ok && a.unlink != nil {
		a.stall = 0
		a.ctx.Reset(max(time.Until(deadline), 1))
	}
	a.release(outcome)
}

// finish is release once nothing more is to be read.
func (a *attempt) finish(outcome error) {
	a.release(outcome)
	a.ctx.Cancel(context.Canceled)
}

// retry ends a, and waits for the next attempt as [atmost.Slot.Retry] does.
func (a *attempt) retry(caller context.Context, outcome error, retries int, clock *watchdog.Clock) (*attempt, error) {
	if a.unlink != nil {
		a.unlink()
	}
	a.ctx.Cancel(context.Canceled)
	a.trip.ended(outcome)
	slot, err := a.slot.Retry(outcome, retries)
	if err != nil {
		a.trip.leave()
		return nil, err
	}
	return startAttempt(caller, slot, a.trip, clock)
}

// timedOut returns err, as a timeout if the slot's or a stall is what cancelled the
// attempt. HTTP/2 does not report the cause.
func (a *attempt) timedOut(err error) error {
	cause := context.Cause(&a.ctx)
	if !errors.Is(cause, context.DeadlineExceeded) || !errors.Is(err, context.Canceled) && !errors.As(err, new(watchdog.Expired)) {
		return err
	}
	if sent, ok := errors.AsType[*sendError](err); ok {
		return &sendError{explainStall(cause), sent.unsent}
	}
	return explainStall(cause)
}

// failure returns the base's error as an outcome. After a cancellation that is
// the caller's cause, which is no refusal by this host.
func (a *attempt) failure(err error) error {
	if a.ctx.Err() != nil {
		return spend(err)
	}
	return err
}

// spend returns an error that matches all that err does, but throttles no
// limiter. A base, a body or a context's cause may bear the mark.
func spend(err error) error {
	if holdsOthers(err) {
		return &spentError{err}
	}
	return err
}

// holdsOthers reports whether err, as an outcome, would affect other tasks of its key.
func holdsOthers(err error) bool {
	return errors.Is(err, atmost.ErrThrottled) || errors.Is(err, atmost.ErrGaveUp)
}

// A spentError has no Unwrap, which is how a limiter finds a throttle.
type spentError struct{ error }

func (e *spentError) Is(target error) bool { return errors.Is(e.error, target) }
func (e *spentError) As(target any) bool   { return errors.As(e.error, target) }
func (e *spentError) Temporary() bool      { return e.Timeout() }
func (e *spentError) Timeout() bool        { return isTimeout(e.error) }

func isTimeout(err error) bool {
	var timeout interface{ Timeout() bool }
	return errors.As(err, &timeout) && timeout.Timeout()
}
