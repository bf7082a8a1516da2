package engine

import (
	"errors"
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// Package atmost exports and documents these.
var (
	ErrQueueFull = errors.New("atmost: the queue is full")
	ErrBusy      = errors.New("atmost: the task cannot start now")
	ErrClosed    = errors.New("atmost: the limiter is shut down")
	ErrTooHeavy  = errors.New("atmost: the task is above a limit")
	ErrDropped   = errors.New("atmost: dropped to make room for a newer task")
	ErrCleared   = errors.New("atmost: cleared from the queue")
	ErrReplaced  = errors.New("atmost: replaced by a newer task of the same name")
	ErrDeadlock  = errors.New("atmost: deadlock")
	ErrLeaseLost = errors.New("atmost: the lease on the shared limit was lost")
)

var errNilContext = errors.New("atmost: the context is nil")

// Errors reads what tasks return. That runs the user's code, so it is done before
// the lock is taken, and the engine itself never looks inside a task's error.
type Errors interface {
	// Returned is for a function that returned err, which is not nil.
	Returned(err error) Outcome
	// Aborted is for one that did not. recovered is nil if it called runtime.Goexit.
	Aborted(recovered any) Outcome
}

// An Outcome is how an attempt ended.
type Outcome struct {
	Err      error
	Cause    error         // if not nil, stands for Err as the reason to cancel other tasks
	Signal   rule.Kind     // what Err is marked to say of the downstream; Answered if nothing
	Wait     time.Duration // that the downstream asked for
	Final    bool          // it must not be retried
	Panicked bool

	last     bool // nobody is there to make another attempt
	replaced bool // by Debounce, rather than by a task that returned ErrReplaced
	harmless bool // to a Group
}

func read(errs Errors, err error) Outcome {
	if err == nil {
		return Outcome{}
	}
	return errs.Returned(err)
}

// forRules returns what o says about the downstream. r may be nil.
func (o *Outcome) forRules(r *record) rule.Outcome {
	out := rule.Outcome{Kind: o.Signal, Err: o.Err, Wait: o.Wait}
	if r != nil {
		out.Backoff = r.rare.retry.Backoff
	}
	switch {
	case o.Signal == rule.Refused && o.Final && o.Wait == 0:
		out.Kind, out.Final = rule.Faulted, true // no second attempt will show whose fault it was
	case o.signals():
	case r != nil && r.task.Ctx.Err() != nil:
		out.Kind = rule.Cancelled
	case o.Err == nil || o.Final && !o.Panicked:
	case r != nil && r.rare.retry.Retries > 0 && !o.Final:
		out.Kind = rule.Faulted
	default:
		out.Kind = rule.Failed
	}
	return out
}

func (o *Outcome) signals() bool { return o.Signal != rule.Answered }

// An interruptedError is the error of an attempt that the engine cancelled, which
// is often a bare context.Canceled, with the reason.
type interruptedError struct{ err, cause error }

func (e *interruptedError) Unwrap() []error { return []error{e.err, e.cause} }

func (e *interruptedError) Error() string {
	if errors.Is(e.err, e.cause) {
		return e.err.Error()
	}
	return e.err.Error() + ": " + e.cause.Error()
}
