package atmost

import (
	"context"
	"reflect"
	"runtime/pprof"
	"sync/atomic"
)

// A holder stands for whoever executes a record: a worker, or the owner of a Slot.
// It serves one task after another.
type holder struct {
	ticket
	l *Limiter

	// current identifies the task. A context that outlives its task is thereby
	// told from a live one, and cannot yield the slot of the next.
	current atomic.Pointer[taskContext]
	unused  []taskContext
	binding *binding
	made    int // contexts made for binding

	yields  atomic.Int32 // calls of Yield in progress; written under the lock
	yielded bool         // the task's slots are given up
	resume  *task        // in line to get them back

	generation uint64     // of the Slot that may release it
	queued     *task      // the record that its owner waits on
	answer     chan error // see task.answer
	next       *holder    // among the spare ones
}

func (l *Limiter) newHolder() *holder {
	h := l.spareHolders
	if h == nil {
		return &holder{l: l}
	}
	l.spareHolders = h.next
	return h
}

func (l *Limiter) recycleHolder(h *holder) {
	if h.binding != nil || h.queued != nil || h.record != nil {
		h.ticket, h.binding, h.unused, h.queued = ticket{}, nil, nil, nil
	}
	h.depth = 0
	if h.next = l.spareHolders; h.next != nil || h.answer != nil {
		l.untidy = true
	}
	l.spareHolders = h
}

// awaits returns the channel on which h's owner hears of t.
func (h *holder) awaits(t *task) chan error {
	h.queued = t
	if h.answer == nil {
		h.answer = make(chan error, 1)
	}
	return h.answer
}

// A taskContext is the context that a task is given. It is a single word whose
// address is the task's identity, so that hundreds come from one allocation.
type taskContext struct{ *binding }

// A binding is what the contexts of consecutive tasks have in common.
type binding struct {
	context.Context                 // as submitted, or the attempt's scope
	submitted       context.Context // non-nil if Context is a scope
	holder          *holder
	yielder         *taskContext // non-nil if Yield passed this context on
	reusable        bool         // for the next task of an equal context
	first           [1]taskContext
}

const contextsPerAllocation = 256

func newBinding(ctx context.Context, h *holder) *binding {
	b := &binding{Context: ctx, holder: h}
	b.first[0].binding = b
	return b
}

// bind makes h hand out contexts derived from ctx.
func (h *holder) bind(ctx context.Context) {
	b := newBinding(ctx, h)
	if t := h.record; t != nil && t.scope != nil {
		b.Context, b.submitted = t.scope, ctx
	}
	h.binding, h.unused, h.made = b, b.first[:], 1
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

// workerContext returns the context for the task that a worker has picked up.
func (h *holder) workerContext() *taskContext {
	h.record.startTimeout()
	if b := h.binding; b == nil || !b.reusable || b.Context != h.ctx || h.record != nil && h.record.scope != nil {
		h.bind(h.ctx)
		h.binding.reusable = h.binding.submitted == nil && canCompare(h.ctx)
		pprof.SetGoroutineLabels(h.ctx) // or it would keep those of an earlier task
	}
	return h.nextContext()
}

// nextContext returns a new identity under the current binding.
func (h *holder) nextContext() *taskContext {
	if len(h.unused) == 0 {
		h.unused = make([]taskContext, min(8*h.made, contextsPerAllocation))
		h.made = len(h.unused)
	}
	c := &h.unused[0]
	h.unused = h.unused[1:]
	c.binding = h.binding
	h.current.Store(c)
	return c
}

// innermost is the context key for the nearest task of any limiter.
// A *Limiter is the key for the nearest task of that one.
type innermost struct{}

func (c *taskContext) Value(key any) any {
	if key == (innermost{}) || key == c.holder.l {
		return c
	}
	return c.Context.Value(key)
}

// parentOf returns the nearest task of l that ctx comes from, or nil.
func (l *Limiter) parentOf(ctx context.Context) *taskContext {
	c, _ := ctx.Value(l).(*taskContext)
	return c
}

// identity returns the context that c's task was given.
func (c *taskContext) identity() *taskContext {
	if c.yielder != nil {
		return c.yielder
	}
	return c
}

// live reports whether c, which may be nil, belongs to a task that has not ended.
func (c *taskContext) live() bool {
	return c != nil && c.holder.current.Load() == c.identity()
}

// adopt gives tk the rights of a submission by c's task, if c is live.
func (c *taskContext) adopt(tk *ticket, t terms) terms {
	if !c.live() {
		return t
	}
	if c.yielder != nil {
		tk.depth = c.holder.depth + 1
	}
	if id := c.identity(); t&outlives != 0 && id.submitted != nil && tk.ctx != id && tk.ctx.Done() == id.Done() {
		tk.ctx = &unscoped{id.submitted, context.WithoutCancel(tk.ctx)}
	}
	return t | inside
}

// bequest returns the context for a task that was submitted to l with c.
//
// It strips c, or each generation of a crawler would keep all before it alive.
// A task that outlives its parent also sheds the parent's scope, or it would be
// cancelled as soon as the parent returned.
func (c *taskContext) bequest(l *Limiter, t terms) context.Context {
	ctx := c.Context
	switch {
	case t&outlives == 0 && c.holder.l != l:
		return c
	case t&outlives != 0 && c.submitted != nil:
		ctx = c.submitted
	}
	if outer, ok := ctx.(*taskContext); ok {
		return outer.bequest(l, t)
	}
	return ctx
}

// unscoped does what bequest does for a context to which the parent has added values.
type unscoped struct {
	context.Context
	values context.Context
}

func (c *unscoped) Value(key any) any {
	if v := c.values.Value(key); v != nil {
		return v
	}
	return c.Context.Value(key)
}

// canCompare reports whether == on ctx is sure not to panic.
func canCompare(ctx context.Context) bool {
	v := reflect.ValueOf(ctx)
	return v.Kind() == reflect.Pointer || ctx == context.Background() || v.Comparable()
}
