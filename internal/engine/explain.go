package engine

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// The errors here are put into words only when asked. A million tasks may end for
// one cause, under the lock, and the text of a cause is the user's code.

// Cancellation returns an error that is both ctx.Err() and its cause.
func Cancellation(ctx context.Context) error { return because(ctx.Err(), context.Cause(ctx)) }

func because(err, cause error) error {
	if otherThan(err, cause) == nil {
		return err
	}
	return &waitError{err: err, cause: cause}
}

// otherThan returns cause, or nil if that is just err.
func otherThan(err, cause error) error {
	if cause == err { //nolint:errorlint // looking inside must wait
		return nil
	}
	return cause
}

// A waitError ends a wait, and may say how long that was and what held it.
type waitError struct {
	err, cause error // cause may be nil
	waited     time.Duration
	roughly    bool // waited is that of the oldest in its batch
	refused    bool // it did not wait
	hold       hold
	outage     error
}

// A hold is what a wait was for.
type hold struct {
	what    string // if not a task's turn
	reason  rule.Reason
	key     string
	left    time.Duration // until time ends it, or 0
	running int
	limit   int
	waiting int
}

func (e *waitError) Unwrap() []error {
	if e.cause == nil {
		return []error{e.err}
	}
	return []error{e.err, e.cause}
}

// Timeout and Temporary make it a net.Error, as context.DeadlineExceeded is.
func (e *waitError) Timeout() bool   { return errors.Is(e.err, context.DeadlineExceeded) }
func (e *waitError) Temporary() bool { return e.Timeout() }

func (e *waitError) Error() string {
	var s strings.Builder
	switch {
	case e.cause == nil:
		s.WriteString(e.err.Error())
	case errors.Is(e.cause, e.err):
		s.WriteString(e.cause.Error())
	default:
		fmt.Fprintf(&s, "%v: %v", e.err, e.cause)
	}
	if e.refused {
		fmt.Fprintf(&s, ": it would wait for %v", &e.hold)
	} else if e.hold != (hold{}) {
		s.WriteString(": waited ")
		if e.roughly {
			s.WriteString("up to ")
		}
		fmt.Fprintf(&s, "%v for %v", round(e.waited), &e.hold)
	}
	if e.outage != nil {
		fmt.Fprintf(&s, " (during an outage: %v)", e.outage)
	}
	return s.String()
}

func (h *hold) String() string {
	key := "the limiter"
	if h.key != "" {
		key = "key " + quote(h.key)
	}
	busy := fmt.Sprintf("%d of %d running", h.running, h.limit)
	left := ""
	if h.left > 0 {
		left = fmt.Sprintf(", with %v to go", round(h.left))
	}
	switch {
	case h.what != "" && h.reason == rule.ByPause:
		return fmt.Sprintf("%s, %s and %d waiting, while paused", h.what, busy, h.waiting)
	case h.what != "":
		return fmt.Sprintf("%s, %s and %d waiting", h.what, busy, h.waiting)
	}
	switch h.reason {
	case rule.ByKey:
		return key + ", " + busy
	case rule.ByRate:
		return "the rate of " + key + left
	case rule.ByPause:
		return "the limiter, which is paused"
	case rule.ByDelay:
		return "its delay" + left
	case rule.ByThrottle:
		return key + ", which is throttled" + left
	case rule.ByShared:
		if h.key != "" {
			return key + ", which is full in the shared store"
		}
		return "the shared store"
	}
	return "a slot, " + busy
}

func round(d time.Duration) time.Duration {
	if d < 10*time.Millisecond {
		return d.Round(time.Microsecond)
	}
	return d.Round(time.Millisecond)
}

// quote leaves a name bare unless it could be misread, or act on a terminal.
func quote(name string) string {
	if quoted := strconv.Quote(name); len(quoted) != len(name)+2 || strings.ContainsAny(name, " ,") {
		return quoted
	}
	return name
}

// explain returns the error for r, which has not started. leader may be nil.
func (r *record) explain(st *state, leader *record, err, cause error) *waitError {
	now := st.now()
	e := &waitError{err: err, cause: otherThan(err, cause), outage: st.claims.outage, roughly: r.ahead != nil}
	if r.since != 0 {
		e.waited = now - r.since
	}
	if r.rare.name.joined {
		if leader.place.Started() {
			e.hold = st.overallHold("the task that it had joined")
			return e
		}
		r = leader
	}
	why, c := st.sched.Why(&r.place), st.sched.Counts()
	inStore, heldInStore := st.claims.keyHold(r)
	if heldInStore {
		why = inStore
	}
	e.hold = hold{reason: why.Reason, left: why.Until - now, running: c.Running, limit: c.Limit}
	if heldInStore && why.Reason == rule.ByKey {
		e.hold.reason, e.hold.key = rule.ByShared, r.place.Key() // the counts here would mislead
	} else if heldInStore || r.place.HeldByKey() {
		k := st.sched.Key(r.place.Key())
		e.hold.key, e.hold.running, e.hold.limit = k.Name, k.Running, k.Limit
	}
	return e
}

// turnAway returns err, with which r gets no room, and says so if r's key holds it.
func (r *record) turnAway(st *state, err error) error {
	if _, heldInStore := st.claims.keyHold(r); r.place.Key() == "" || !heldInStore && !r.place.HeldByKey() {
		return err
	}
	e := r.explain(st, nil, err, nil)
	e.refused = !r.accepted
	return e
}

// OverKeyLimit is atmost.OverKeyLimit.
func OverKeyLimit(err error) (time.Duration, bool) {
	e, ok := errors.AsType[*waitError](err)
	if !ok || e.hold.key == "" || e.hold.reason == rule.ByPause {
		return 0, false
	}
	return max(e.hold.left, 0), true
}

func (st *state) overallHold(what string) hold {
	c, waiting := st.sched.Counts(), st.backlog.waiting+st.backlog.exempt
	why, _ := st.sched.WhyAll(waiting)
	return hold{what: what, reason: why, running: c.Running, limit: c.Limit, waiting: waiting}
}

// Explain returns the error for a call that has waited for what since began, and
// whose ctx has ended.
func (e *Engine) Explain(ctx context.Context, began time.Time, what string) error {
	err := &waitError{err: ctx.Err(), cause: otherThan(ctx.Err(), context.Cause(ctx)), waited: time.Since(began)}
	st := e.lock()
	defer e.unlock()
	err.hold, err.outage = st.overallHold(what), st.claims.outage
	return err
}

// A retryError ends a task that was waiting for another attempt.
type retryError struct{ err, last error }

func (e *retryError) Unwrap() []error { return []error{e.err, e.last} }
func (e *retryError) Timeout() bool   { return errors.Is(e.err, context.DeadlineExceeded) }
func (e *retryError) Temporary() bool { return e.Timeout() }

func (e *retryError) Error() string {
	return fmt.Sprintf("%v (the last attempt failed: %v)", e.err, e.last)
}
