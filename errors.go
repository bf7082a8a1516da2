package atmost

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// These errors say why a task did not run. Test for them with [errors.Is].
var (
	// ErrQueueFull refuses a task when the queue is full under [Reject].
	ErrQueueFull = errors.New("atmost: the queue is full")
	// ErrBusy refuses a [NoWait] task that cannot start now.
	ErrBusy = errors.New("atmost: the task cannot start now")
	// ErrClosed refuses outside work after [Limiter.Shutdown].
	ErrClosed = errors.New("atmost: the limiter is shut down")
	// ErrTooHeavy ends a task whose [Weight] is above a limit.
	ErrTooHeavy = errors.New("atmost: the task's weight is above the limit")
	// ErrDropped ends the oldest waiting task under [DropOldest].
	ErrDropped = errors.New("atmost: dropped to make room for a newer task")
	// ErrCleared ends the tasks that [Limiter.Clear] removes.
	ErrCleared = errors.New("atmost: cleared from the queue")
	// ErrReplaced ends a [Debounce] task when a newer one takes its place.
	ErrReplaced = errors.New("atmost: replaced by a newer task of the same name")
)

// These match the errors that [Throttled] and [Final] have marked, for
// [errors.Is].
var (
	ErrThrottled = errors.New("atmost: throttled")
	ErrFinal     = errors.New("atmost: not to be retried")
)

var (
	errGoexit     = errors.New("atmost: the task called runtime.Goexit")
	errNilContext = misuse("the context is nil")
)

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
// [Adaptive], the limiter also slows down, and the retry is free.
func Throttled(err error, wait time.Duration) error {
	if err == nil {
		err = ErrThrottled
	}
	return &throttledError{wrapped{err}, max(wait, 0)}
}

// Final marks err as one that [Retry] must not try again. Final(nil) is nil.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return &finalError{wrapped{err}}
}

type (
	wrapped        struct{ error }
	finalError     struct{ wrapped }
	throttledError struct {
		wrapped
		wait time.Duration
	}
)

func (w wrapped) Unwrap() error { return w.error }

func (*finalError) Is(target error) bool     { return target == ErrFinal }
func (*throttledError) Is(target error) bool { return target == ErrThrottled }

// An outcome is how an attempt ended. It is worked out before the lock is
// taken, because looking inside an error runs the user's code.
type outcome struct {
	err      error
	throttle *throttledError // non-nil if the downstream refused
	final    bool            // must not be retried
	last     bool            // nobody is there to make another attempt
	panicked bool
	replaced bool // by Debounce, rather than by a task that returned ErrReplaced
}

func outcomeOf(err error) outcome {
	if err == nil {
		return outcome{}
	}
	throttle, _ := errors.AsType[*throttledError](err)
	_, final := errors.AsType[*finalError](err)
	panicked := isPanic(err)
	return outcome{err: err, throttle: throttle, final: final || panicked, panicked: panicked}
}

// outcomeOfAbort is the outcome of a function that did not return. recovered
// is nil if it called runtime.Goexit.
func outcomeOfAbort(recovered any) outcome {
	if recovered == nil {
		return outcome{err: errGoexit, final: true}
	}
	return outcome{err: &PanicError{recovered, debug.Stack()}, final: true, panicked: true}
}

// cause returns o's error as the reason to cancel other tasks. They may return
// it in turn, which must not read as a panic or a refusal of their own.
func (o *outcome) cause() error {
	if o.panicked || o.throttle != nil {
		return hearsay{o.err}
	}
	return o.err
}

// hearsay answers errors.Is for its error, but not errors.As.
type hearsay struct{ error }

func (h hearsay) Is(target error) bool { return errors.Is(h.error, target) }

func isPanic(err error) bool {
	_, ok := errors.AsType[*PanicError](err)
	return ok
}

// cancellation returns an error that is both ctx.Err() and its cause.
func cancellation(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}
