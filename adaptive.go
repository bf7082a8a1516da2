package atmost

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrGaveUp ends the tasks of a key whose downstream does nothing but refuse.
// See [GiveUpAfter].
var ErrGaveUp = errors.New("atmost: gave up")

// Adaptive finds the limit of a downstream that does not state it. The limiter's
// limit and [PerKey] become ceilings. Each [Key] starts at 6 at once, as do the
// tasks without a key, and gets more for as long as that helps.
//
// A task that the downstream refuses returns [Throttled]. Its key is paused and
// then runs fewer at once or starts them further apart, whichever explains the
// refusal. The task keeps its place and runs again without spending a [Retry],
// so it must be safe to repeat; wrap the error in [Final] if it is not. A task
// that keeps being refused while others succeed does spend its retries, and no
// longer slows its key.
//
// A key tries for more from time to time, and so follows a limit that changes.
// It forgets what it has learned after five idle minutes.
func Adaptive(opts ...AdaptiveOption) Option {
	return Option{func(l *Limiter) {
		l.tracked = true
		l.adaptive = &adaptive{start: 6, giveUpAfter: 2 * time.Minute, longestWait: time.Hour}
		for _, o := range opts {
			if o.apply != nil {
				o.apply(l.adaptive)
			}
		}
	}}
}

// An AdaptiveOption configures [Adaptive].
type AdaptiveOption struct{ apply func(*adaptive) }

type adaptive struct {
	start                    int
	giveUpAfter, longestWait time.Duration
}

// StartAt makes each key start at n at once, or at its ceiling if that is lower.
func StartAt(n int) AdaptiveOption {
	return AdaptiveOption{func(a *adaptive) {
		mustBeAtLeast(1, n, "StartAt: n")
		a.start = n
	}}
}

// GiveUpAfter ends all waiting tasks of a key with [ErrGaveUp] once its
// downstream has done nothing but refuse for d, or asks for a longer wait than d.
// The default is two minutes of refusals, or a wait of over an hour.
//
// New tasks of that key get the same error for the next 10 seconds, or until the
// wait is over, but for an hour at most. Then they are tried, and a success makes
// all well again. Refusals end nothing while a task of the key is still running.
func GiveUpAfter(d time.Duration) AdaptiveOption {
	return AdaptiveOption{func(a *adaptive) {
		mustBeAtLeast(1, d, "GiveUpAfter: d")
		a.giveUpAfter, a.longestWait = d, d
	}}
}

// Quota passes on what the downstream has announced to the task that was given
// ctx: it will take remaining more tasks until reset has passed. The task's key
// then starts no more than that. The first call of each attempt counts.
//
// Without [Adaptive] it only pauses the key when nothing remains. Outside a
// task, or with a negative argument, it does nothing.
func Quota(ctx context.Context, remaining int, reset time.Duration) {
	c, _ := ctx.Value(innermost{}).(*taskContext)
	if c == nil || remaining < 0 || reset < 0 {
		return
	}
	l := c.holder.l
	l.lock()
	defer l.unlock()
	if c.live() {
		l.noteQuota(c.holder, remaining, reset)
		l.admit()
	}
}

// A gaveUpError is ErrGaveUp with its reason. It formats late, because the text
// of a task's error is the user's code and must not run under the lock.
type gaveUpError struct {
	reason  string
	refusal error // nil if the downstream only announced a quota
}

func (e *gaveUpError) Error() string {
	if e.refusal == nil {
		return fmt.Sprintf("%v %s", ErrGaveUp, e.reason)
	}
	return fmt.Sprintf("%v %s: %v", ErrGaveUp, e.reason, e.refusal)
}

func (e *gaveUpError) Is(target error) bool { return target == ErrGaveUp }
func (e *gaveUpError) Unwrap() error        { return e.refusal }
