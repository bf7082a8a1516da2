package atmost

import (
	"context"
	"errors"
	"sync"
)

// An attempt is the state of a task's current or latest try.
type attempt struct {
	tries     int     // attempts started
	spent     int     // retries used
	startedAt instant // set only if the limiter is tracked
	lastErr   error

	// scope, if not nil, stands in for the task's context until the attempt ends.
	scope       context.Context
	cancel      context.CancelCauseFunc
	stopTimeout context.CancelFunc
	cause       error // why it was interrupted
	superseded  bool  // a newer task has taken its Debounce name
	abandoned   bool  // a Unique task that was cancelled because all had left

	trial
	lease
}

// untried is the attempt of all tasks that have never been admitted, which makes
// those of a long queue much smaller. It is only ever read.
var untried attempt

var attempts = sync.Pool{New: func() any { return new(attempt) }}

// ownAttempt must come before anything is written to t's attempt.
func (t *task) ownAttempt() {
	if t.attempt == &untried {
		t.attempt = attempts.Get().(*attempt)
	}
}

// openAttempt gives the attempt a context of its own if the limiter may have to
// cancel it, or must keep its submitter from doing so.
func (l *Limiter) openAttempt(t *task) {
	t.tries++
	switch {
	case t.unique != "":
		t.scope, t.cancel = context.WithCancelCause(context.WithoutCancel(t.ctx))
		l.watch(t)
	case l.member != nil:
		t.scope, t.cancel = context.WithCancelCause(t.ctx)
		fallthrough
	default:
		l.unwatch(t)
	}
	if l.tracked {
		t.startedAt = l.now()
	}
	l.emit(t, TaskStarted, nil)
}

// startTimeout starts the clock of an attempt that is about to execute.
func (t *task) startTimeout() {
	if t == nil || t.timeout == 0 {
		return
	}
	if t.scope == nil {
		t.scope = t.ctx
	}
	t.scope, t.stopTimeout = context.WithTimeout(t.scope, t.timeout)
}

// endTimeout may be called before the lock is taken, to keep that short.
func (t *task) endTimeout() {
	if t != nil && t.stopTimeout != nil {
		t.stopTimeout()
		t.stopTimeout = nil
	}
}

// closeAttempt undoes openAttempt.
func (l *Limiter) closeAttempt(t *task, err error) {
	t.endTimeout()
	if t.cancel != nil {
		t.cancel(nil)
	}
	t.scope, t.cancel = nil, nil
	l.releaseLease(t)
	l.emit(t, TaskFinished, err)
}

// interrupt cancels the running attempt.
func (t *task) interrupt(cause error) {
	t.cause = cause
	t.cancel(cause)
}

// blameInterruption adds the reason why an attempt was interrupted to its
// error, which is often a bare context.Canceled.
func (t *task) blameInterruption(o *outcome) {
	if t.cause != nil && o.err != nil {
		o.err = &interruptedError{o.err, t.cause}
	}
	t.cause = nil
}

// An interruptedError looks inside the task's error only when asked, and so not under the lock.
type interruptedError struct{ err, cause error }

func (e *interruptedError) Unwrap() []error { return []error{e.err, e.cause} }

func (e *interruptedError) Error() string {
	if errors.Is(e.err, e.cause) {
		return e.err.Error()
	}
	return e.err.Error() + ": " + e.cause.Error()
}
