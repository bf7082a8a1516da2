package atmost

import (
	"cmp"
	"context"
	"time"

	"github.com/atmost/atmost/internal/engine"
)

// A TaskOption configures one task. One that makes no sense where it is given
// fails the call with an error that says why.
type TaskOption struct {
	// A value, not a closure, so that options need not allocate.
	kind   optionKind
	n      int
	d, max time.Duration
	name   string
	onDrop func(error)
}

type optionKind uint8

const (
	optKey optionKind = iota + 1
	optPriority
	optWeight
	optUnique
	optDelay
	optDebounce
	optTimeout
	optRetry
	optBackoff
	optNoWait
	optMaxWait
	optCost
	optOnDrop
)

// Key names what the task works on, such as a host or a tenant. Keys take
// turns, and [PerKey], [Throttled] and [Adaptive] act on each key apart.
// The empty string means no key.
func Key(key string) TaskOption { return TaskOption{kind: optKey, name: key} }

// Priority lets the task start before waiting tasks of lower priority.
// The default is 0.
func Priority(n int) TaskOption { return TaskOption{kind: optPriority, n: n} }

// Weight makes the task take n slots, of the limit and of [PerKey]. Once it is
// first in line, lighter tasks wait behind it even if they would fit: that is
// the price of never starving it. A weight above a limit is [ErrTooHeavy].
func Weight(n int) TaskOption { return TaskOption{kind: optWeight, n: n} }

// Unique joins a waiting or running task of the same name and [Key], if there is
// one, and shares its result instead of running. The results must be of one type.
// To share a value, use [Submit]: with [Limiter.Do] a joiner gets only the error,
// and its own function sets nothing.
//
// The run has the function, the options and the context's values of the task that
// came first, but the highest [Priority] among them all. If that task leaves while
// it waits, the next takes its place. The name is free again when the run ends.
//
// The run's context is cancelled only once the contexts of all who want it are.
// But Do runs on its caller's goroutine, and so ends with its caller's context. If
// it then fails, the next joiner runs.
//
// Joiners take no room in the queue. Past 65,536 of them, or [MaxWaiting] if
// that is more, outside producers get [ErrQueueFull].
func Unique(name string) TaskOption { return TaskOption{kind: optUnique, name: name} }

// Delay keeps the task from starting for d. It holds no slot meanwhile.
func Delay(d time.Duration) TaskOption { return TaskOption{kind: optDelay, d: d} }

// Debounce is [Delay], but it also replaces a waiting task of the same name and
// [Key], which ends with [ErrReplaced]. One that is running goes on, but is not retried.
func Debounce(name string, d time.Duration) TaskOption {
	return TaskOption{kind: optDebounce, name: name, d: d}
}

// Timeout cancels each attempt's context d after the attempt starts; time in
// the queue does not count. The slot stays taken until the function returns.
// Zero means no timeout.
func Timeout(d time.Duration) TaskOption { return TaskOption{kind: optTimeout, d: d} }

// Retry gives a task that returns an error up to n more attempts. Each waits
// out its [Backoff] without a slot, and then queues anew. A panic, a [Final]
// error and the submitter's cancellation are not retried; an expired [Timeout]
// is. Under [Adaptive] an attempt is free if the downstream seems to be at fault, so
// a task may run more than n + 1 times.
func Retry(n int) TaskOption { return TaskOption{kind: optRetry, n: n} }

// RetriesLeft returns how many of its [Retry] attempts the task that was given ctx
// has not yet spent. Outside a task it returns 0.
func RetriesLeft(ctx context.Context) int { return engine.RetriesLeft(ctx) }

// Backoff sets the wait before a retry. It starts at first and doubles up to
// longest, and each wait is cut at random by up to half. The default is
// Backoff(100*time.Millisecond, 30*time.Second).
func Backoff(first, longest time.Duration) TaskOption {
	return TaskOption{kind: optBackoff, d: first, max: longest}
}

// NoWait starts the task now or refuses it with [ErrBusy].
func NoWait() TaskOption { return TaskOption{kind: optNoWait} }

// MaxWait ends the task with [ErrBusy] unless it starts within d. It does not
// bound the waits for retries. MaxWait(0) is [NoWait].
func MaxWait(d time.Duration) TaskOption { return TaskOption{kind: optMaxWait, d: d} }

// OnDrop calls fn with the reason if a task that [Limiter.Go] accepted, or that
// was given to [Group.Go], never runs. The rules for the function of [Observe] apply to it.
func OnDrop(fn func(error)) TaskOption { return TaskOption{kind: optOnDrop, onDrop: fn} }

// A call is the entry point that a task came through.
type call uint8

const (
	callGo call = iota
	callDo
	callAcquire
	callSubmit
	callGroup
	callMap
	callEach
	callStream
)

func (c call) String() string {
	return [...]string{"Go", "Do", "Acquire", "Submit", "Group.Go", "Map", "Each", "Stream"}[c]
}

// options returns the sum of opts, in sum, or nil if there are none. The error is
// the misuse, if any.
func (c call) options(sum *engine.Options, opts []TaskOption, noFunction bool) (*engine.Options, error) {
	if len(opts) == 0 && !noFunction {
		return nil, nil
	}
	return sum, c.sum(sum, opts, noFunction)
}

func (c call) sum(sum *engine.Options, opts []TaskOption, noFunction bool) error {
	if *sum = engine.Defaults; noFunction {
		return nilFunction(c.String())
	}
	return c.add(sum, opts)
}

// add applies opts to s, and reports the first that makes no sense in c.
func (c call) add(s *engine.Options, opts []TaskOption) error {
	for i := range opts {
		if err := opts[i].apply(s); err != nil {
			return err
		}
	}
	switch {
	case s.OnDrop != nil && c != callGo && c != callGroup:
		return misuse("OnDrop is only for Go and Group.Go; %v returns the error", c)
	case s.Retry.Retries > 0 && c == callGo:
		return misuse("Retry needs a function that returns an error; use Submit or a Group instead of Go")
	case s.Retry.Retries > 0 && c == callAcquire:
		return misuse("Acquire has no function to Retry; use Do or Slot.Retry")
	case s.Unique != "" && c == callAcquire:
		return misuse("Acquire has no result for Unique to share; use Do")
	case s.NoWait && (s.Delay > 0 || s.Debounce != ""):
		return misuse("NoWait cannot be combined with Delay or Debounce")
	}
	return nil
}

func (o *TaskOption) apply(s *engine.Options) error {
	switch o.kind {
	case optKey:
		s.Key = o.name
	case optPriority:
		s.Priority = o.n
	case optWeight:
		s.Weight = o.n
		return atLeast(1, o.n, "Weight")
	case optUnique:
		s.Unique = o.name
		return named(o.name, "Unique")
	case optDelay:
		s.Delay = max(s.Delay, o.d)
	case optDebounce:
		s.Debounce, s.Delay = o.name, max(s.Delay, o.d)
		return named(o.name, "Debounce")
	case optTimeout:
		s.Timeout = o.d
		return atLeast(0, o.d, "Timeout")
	case optRetry:
		s.Retry.Retries = o.n
		return atLeast(0, o.n, "Retry")
	case optBackoff:
		s.Retry.Backoff.First, s.Retry.Backoff.Longest = o.d, o.max
		return cmp.Or(atLeast(0, o.d, "Backoff: first"), atLeast(o.d, o.max, "Backoff: longest"))
	case optNoWait:
		s.NoWait = true
	case optMaxWait:
		s.MaxWait, s.NoWait = o.d, o.d == 0
		return atLeast(0, o.d, "MaxWait")
	case optCost:
		s.Costs.Set(o.name, o.n)
		return cmp.Or(named(o.name, "Cost"), atLeast(0, o.n, "Cost"))
	case optOnDrop:
		if s.OnDrop = o.onDrop; s.OnDrop == nil {
			return nilFunction("OnDrop")
		}
	}
	return nil
}

// named refuses the empty name, which would merge tasks whose name was never set.
func named(name, option string) error {
	if name == "" {
		return misuse("%s: the name is empty", option)
	}
	return nil
}
