package atmost

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/atmost/atmost/internal/engine"
	"github.com/atmost/atmost/internal/rule"
)

// These errors say why a task did not run. Test for them with [errors.Is].
var (
	// ErrQueueFull refuses a task when the queue is full under [Reject].
	ErrQueueFull = engine.ErrQueueFull
	// ErrBusy refuses a [NoWait] task that cannot start now, and ends one that
	// has waited for its [MaxWait].
	ErrBusy = engine.ErrBusy
	// ErrClosed refuses outside work after [Limiter.Shutdown].
	ErrClosed = engine.ErrClosed
	// ErrTooHeavy ends a task whose [Weight] is above a limit, or whose [Cost] is
	// above a [Budget].
	ErrTooHeavy = engine.ErrTooHeavy
	// ErrDropped ends the waiting task that makes room under [DropOldest].
	ErrDropped = engine.ErrDropped
	// ErrCleared ends the tasks that [Limiter.Clear] removes.
	ErrCleared = engine.ErrCleared
	// ErrReplaced ends a [Debounce] task when a newer one takes its place.
	ErrReplaced = engine.ErrReplaced
	// ErrDeadlock ends a wait that cannot end otherwise: that of a task for itself,
	// or of tasks for each other's [Key].
	ErrDeadlock = engine.ErrDeadlock
	// ErrGaveUp ends the tasks of a key whose downstream does not recover.
	// See [GiveUpAfter] and [GiveUp].
	ErrGaveUp = rule.ErrGaveUp
)

// ErrLeaseLost is the cause with which a [Shared] limiter cancels a running
// task when it can no longer be sure of the task's slots. If the task then
// fails, its error is this one too.
var ErrLeaseLost = engine.ErrLeaseLost

// These match the errors that [Throttled] and [Final] have marked, for
// [errors.Is].
var (
	ErrThrottled = errors.New("atmost: throttled")
	ErrFinal     = errors.New("atmost: not to be retried")
)

var errGoexit = errors.New("atmost: the task called runtime.Goexit")

// misuse describes a mistake in the calling program.
func misuse(format string, args ...any) error {
	return fmt.Errorf("atmost: "+format, args...)
}

// A PanicError is the result of a task that panicked.
type PanicError struct {
	Value any    // what was passed to panic
	Stack []byte // of the goroutine that panicked
}

// Error returns the panic's value and its stack.
func (e *PanicError) Error() string {
	return fmt.Sprintf("atmost: task panicked: %v\n\n%s", e.Value, e.Stack)
}

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// Throttled marks err as a refusal by the downstream. When a task returns it,
// nothing more starts under the task's [Key] for wait, which may be zero if the
// downstream named no time. The task is retried if it has a [Retry] left. With
// [Adaptive], the limiter also slows down and the retry is free. The wait then holds
// only the task itself if that seems to be the cause, or if it is over three seconds
// and no other task has been refused.
//
// The mark acts once. The error that comes out of the limiter still matches
// [ErrThrottled], but to a task that returns it in turn it is an ordinary failure.
func Throttled(err error, wait time.Duration) error {
	if err == nil {
		err = ErrThrottled
	}
	return &signalError{wrapped{err}, rule.Refused, max(wait, 0)}
}

// MaybeThrottled marks err as an answer that could be a ban, such as a bare 403.
// It is not retried, unless the limiter is [Adaptive] and the task's key has
// lately been refused. Then it is taken as [Throttled], until the task proves to
// be at fault. As a ban can overtake the refusal that earned it, a busy key also
// repeats such a task, usually once, unless many in a row have been denied. The mark
// acts once, and MaybeThrottled(nil) is nil.
func MaybeThrottled(err error) error {
	if err == nil {
		return nil
	}
	return &signalError{wrapped{err}, rule.Denied, 0}
}

// GiveUp marks err as a sign that the downstream will not recover, such as a
// spent account. The task that returns it and the waiting tasks of its [Key] end
// with an error that matches both err and [ErrGaveUp], as do new ones for a
// minute. The mark acts once.
func GiveUp(err error) error {
	return &signalError{wrapped{rule.GaveUp("", err)}, rule.Closed, 0}
}

// Final marks err as one that [Retry] must not try again. Final(nil) is nil.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return &finalError{wrapped{err}}
}

type (
	wrapped     struct{ error }
	finalError  struct{ wrapped }
	spentError  struct{ wrapped } // has a signalError that has had its effect
	signalError struct {          // says something about the downstream
		wrapped
		kind rule.Kind
		wait time.Duration
	}
)

func (w wrapped) Unwrap() error { return w.error }

func (*finalError) Is(target error) bool    { return target == ErrFinal }
func (e *signalError) Is(target error) bool { return target == ErrThrottled && e.kind == rule.Refused }

// errorReader tells the engine what a task's error means.
type errorReader struct{}

func (errorReader) Returned(err error) engine.Outcome {
	_, final := errors.AsType[*finalError](err)
	o := engine.Outcome{Err: err, Panicked: isPanic(err)}
	o.Final = final || o.Panicked
	if signal := unspentSignal(err); signal != nil {
		o.Err, o.Signal, o.Wait = &spentError{wrapped{err}}, signal.kind, signal.wait
	}
	if o.Panicked {
		o.Cause = opaqueError{err}
	}
	return o
}

func unspentSignal(err error) *signalError {
	switch err := err.(type) { //nolint:errorlint // errors.As cannot skip a branch
	case *signalError:
		return err
	case *spentError, *PanicError:
	case interface{ Unwrap() error }:
		return unspentSignal(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, branch := range err.Unwrap() {
			if signal := unspentSignal(branch); signal != nil {
				return signal
			}
		}
	}
	return nil
}

func (errorReader) Aborted(recovered any) engine.Outcome {
	if recovered == nil {
		return engine.Outcome{Err: errGoexit, Final: true}
	}
	err := &PanicError{recovered, debug.Stack()}
	return engine.Outcome{Err: err, Cause: opaqueError{err}, Final: true, Panicked: true}
}

// An opaqueError answers errors.Is for its error, but not errors.As. It is the
// cause with which other tasks are cancelled. They may return it in turn, which
// must not read as a panic of their own.
type opaqueError struct{ error }

func (e opaqueError) Is(target error) bool { return errors.Is(e.error, target) }

func isPanic(err error) bool {
	_, ok := errors.AsType[*PanicError](err)
	return ok
}
