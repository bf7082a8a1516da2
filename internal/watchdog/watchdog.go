// Package watchdog has contexts that end when their work stops making progress.
package watchdog

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atmost/atmost/internal/queue"
)

// Expired is the cause with which a Context ends when its limit passes. It is a
// timeout, and matches [context.DeadlineExceeded].
type Expired struct{ Limit time.Duration }

func (e Expired) Error() string { return fmt.Sprintf("stalled: no bytes for %v", e.Limit) }

// Unwrap returns [context.DeadlineExceeded].
func (Expired) Unwrap() error { return context.DeadlineExceeded }

// Timeout is part of net.Error.
func (Expired) Timeout() bool { return true }

// Temporary is part of net.Error.
func (Expired) Temporary() bool { return true }

// A Context ends with its parent, on Cancel, or when the limit of its latest Reset
// passes. Until it is first asked for Done or Err nobody could notice, so only then
// does it join its parent and start to count.
type Context struct {
	context.Context // the parent
	clock           *Clock

	live atomic.Bool  // inner is set
	due  atomic.Int64 // on the clock

	mu     sync.Mutex
	limit  time.Duration
	cause  error // of Cancel
	inner  context.Context
	cancel context.CancelCauseFunc
	link   queue.Link[Context] // guarded by the clock
}

const never = math.MaxInt64

// Init readies c, with no limit. It must be cancelled in the end.
func (c *Context) Init(parent context.Context, clock *Clock) { c.Context, c.clock = parent, clock }

// Reset gives c so long from now, or for ever if limit is not positive.
func (c *Context) Reset(limit time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limit = limit; c.inner != nil && c.cause == nil {
		c.arm()
	}
}

func (c *Context) arm() {
	if c.limit <= 0 {
		c.due.Store(never)
		return
	}
	now := c.clock.now()
	due := now + min(int64(c.limit), never-now)
	c.due.Store(due)
	c.clock.wakeBy(due)
}

// Cancel ends c, unless it has ended. cause must not be nil.
func (c *Context) Cancel(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end(cause)
}

func (c *Context) end(cause error) {
	if c.cause != nil {
		return
	}
	if c.cause = cause; c.inner != nil {
		c.clock.remove(c)
		c.cancel(cause)
	}
}

func (c *Context) expire(now int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.due.Load() <= now {
		c.end(Expired{c.limit})
	}
}

func (c *Context) started() context.Context {
	if c.live.Load() {
		return c.inner
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inner == nil {
		if c.inner, c.cancel = context.WithCancelCause(c.Context); c.cause != nil {
			c.cancel(c.cause)
		} else {
			c.clock.add(c)
			c.arm()
		}
		c.live.Store(true)
	}
	return c.inner
}

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} { return c.started().Done() }

// Err implements context.Context.
func (c *Context) Err() error { return c.started().Err() }

// Value implements context.Context. Package context finds the inner one through it,
// always after a call of Done or Err.
func (c *Context) Value(key any) any {
	if c.live.Load() {
		return c.inner.Value(key)
	}
	return c.Context.Value(key)
}

// A Clock is one timer for many contexts. A limit that is put off, as nearly all
// are, does not touch it. The zero value is ready to use.
type Clock struct {
	next atomic.Int64 // when it will sweep

	mu       sync.Mutex
	origin   time.Time // set by the first add
	contexts queue.List[Context]
}

func (k *Clock) now() int64 { return int64(time.Since(k.origin)) }

func (k *Clock) add(c *Context) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.origin.IsZero() {
		k.origin = time.Now()
		k.next.Store(never)
	}
	c.due.Store(never)
	k.contexts.Push(&c.link, c)
}

func (k *Clock) remove(c *Context) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.contexts.Remove(&c.link)
}

// wakeBy makes sure of a sweep at due or before. A timer that it overtakes is left
// to run out, since one from another synctest bubble must not be touched.
func (k *Clock) wakeBy(due int64) {
	for next := k.next.Load(); due < next; next = k.next.Load() {
		if k.next.CompareAndSwap(next, due) {
			time.AfterFunc(time.Duration(due-k.now()), func() { k.sweep(due) })
		}
	}
}

func (k *Clock) sweep(at int64) {
	// From here on, a context that the loop misses calls for its own sweep.
	if !k.next.CompareAndSwap(at, never) {
		return
	}
	var late []*Context
	now, next := k.now(), int64(never)
	k.mu.Lock()
	for c := range k.contexts.All {
		if due := c.due.Load(); due <= now {
			late = append(late, c)
		} else {
			next = min(next, due)
		}
	}
	k.mu.Unlock()
	k.wakeBy(next)
	for _, c := range late {
		c.expire(now)
	}
}
