package atmost

import (
	"context"
	"time"

	"github.com/atmost/atmost/internal/adaptive"
	"github.com/atmost/atmost/internal/engine"
	"github.com/atmost/atmost/internal/rule"
)

// Adaptive finds the limit of a downstream that does not state it. The limiter's
// limit and [PerKey] become ceilings. Each [Key] starts at 6 at once, or at 2 under
// [Shared], as do the tasks without a key, and gets more for as long as that helps.
//
// A task that the downstream refuses returns [Throttled]. Its key is paused and
// then runs fewer at once or starts them further apart, whichever explains the
// refusal. The task keeps its place and runs again without spending a [Retry],
// so it must be safe to repeat; wrap the error in [Final] if it is not. Any other
// error of a task that has retries is weighed likewise, so an outage is waited out
// and errors that rise with load lower it. A task that keeps failing while others
// succeed no longer slows its key, and does spend its retries. If it is left with no
// others to succeed, it may be waited for as an outage is; see [GiveUpAfter]. A wait
// of over three seconds holds only its own task, until others are refused too.
//
// A key tries for more from time to time, and so follows a limit that changes.
// It forgets what it has learned after five idle minutes.
func Adaptive(opts ...AdaptiveOption) Option {
	return Option{apply: func(s *engine.Config) {
		c := new(adaptive.Defaults)
		for _, o := range opts {
			if o.apply != nil {
				o.apply(c)
			}
		}
		s.KeyRules = func() []rule.Rule { return []rule.Rule{adaptive.New(c, s.Store != nil)} }
	}}
}

// An AdaptiveOption configures [Adaptive].
type AdaptiveOption struct{ apply func(*adaptive.Config) }

// StartAt makes each key start at n at once, or at its ceiling if that is lower.
func StartAt(n int) AdaptiveOption {
	return AdaptiveOption{func(c *adaptive.Config) {
		mustBeAtLeast(1, n, "StartAt: n")
		c.Start, c.SharedStart = n, n
	}}
}

// GiveUpAfter ends all waiting tasks of a key with [ErrGaveUp] once its
// downstream has done nothing but refuse or fail for d, or tells several tasks to
// wait for longer than d. A single task that is told so ends alone.
//
// The default is two minutes of refusals, or a wait of over 61 minutes. The two
// minutes then begin anew after each wait of over 10 seconds that is named in the
// first four. And if the key has never had an answer, a lone task spends its retries
// after 12 seconds. If it has had one, then by default a task that is one of fewer than
// 200 does not end before it has had a turn, and those that compete for a limit of a
// few a minute get up to an hour more.
//
// If the key has had an answer and fewer than 8 tasks have been refused since, those
// may all be bad, so each is waited for that long and ends alone. If it is fewer than
// 200, the tasks that follow them are waited for that long once more.
//
// Once 200 tasks in a row have ended so, new ones get the same error for the next
// 10 seconds. After a wait that is too long they get it until that is over, but for
// an hour at most. Then they are tried, and a success makes all well again.
// While a task of the key is running, refusals end only single tasks that seem to be
// bad. Attempts that hang until they fail end all the same.
func GiveUpAfter(d time.Duration) AdaptiveOption {
	return AdaptiveOption{func(c *adaptive.Config) {
		mustBeAtLeast(1, d, "GiveUpAfter: d")
		c.GiveUpAfter, c.LoneWait, c.LongestWait, c.TurnsFor = d, d, d, 0
	}}
}

// Quota passes on what the downstream has announced to the task that was given
// ctx: it will take remaining more tasks until reset has passed. The task's key
// then starts no more than that. The first call of each attempt counts.
//
// Without [Adaptive] it only pauses the key when nothing remains. Outside a
// task, or with a negative argument, it does nothing.
func Quota(ctx context.Context, remaining int, reset time.Duration) {
	if remaining >= 0 && reset >= 0 {
		engine.Quota(ctx, remaining, reset)
	}
}

// Bucket is [Quota] for a downstream that counts units, such as tokens, in a bucket
// that refills steadily: it held remaining of size when the attempt arrived, and is
// full again after untilFull. Each task of the key then waits until it should fit.
//
// A task is weighed by its [Cost] of that name, or else by its largest. That may be
// rough, as the key learns from these reports what the downstream really charges.
// Without [Adaptive] it only pauses the key when nothing remains.
func Bucket(ctx context.Context, name string, remaining, size int, untilFull time.Duration) {
	if remaining >= 0 && size > 0 && untilFull >= 0 {
		engine.Bucket(ctx, rule.Level{Name: name, Remaining: remaining, Size: size, UntilFull: untilFull})
	}
}
