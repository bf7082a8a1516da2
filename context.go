package atmost

import (
	"context"
	"reflect"
	"runtime/pprof"
)

// A taskContext is the context that a task is given. It is a single word whose
// address is the task's identity, so that hundreds come from one allocation.
type taskContext struct{ *binding }

// A binding is what the contexts of consecutive tasks have in common.
type binding struct {
	context.Context
	holder   *holder
	yielder  *taskContext // non-nil if Yield passed this context on
	reusable bool         // for the next task of an equal context
	first    [1]taskContext
}

const contextsPerAllocation = 511 // and the allocator's header make 4 KB

func newBinding(ctx context.Context, h *holder) *binding {
	b := &binding{Context: ctx, holder: h}
	b.first[0].binding = b
	return b
}

// bind makes h hand out contexts derived from ctx.
func (h *holder) bind(ctx context.Context) {
	if t := h.record; t != nil && t.scope != nil {
		ctx = &scope{t.scope, ctx}
	}
	b := newBinding(ctx, h)
	h.binding, h.contexts, h.handedOut = b, b.first[:], 0
}

// workerContext returns the context for the task that a worker has picked up.
func (h *holder) workerContext() *taskContext {
	h.record.startTimeout()
	if b := h.binding; b == nil || !b.reusable || b.Context != h.ctx || h.record != nil && h.record.scope != nil {
		h.bind(h.ctx)
		h.binding.reusable = canCompare(h.binding.Context)
		pprof.SetGoroutineLabels(h.ctx) // or it would keep those of an earlier task
	}
	return h.nextContext()
}

// nextContext returns a new identity under the current binding.
func (h *holder) nextContext() *taskContext {
	if h.handedOut == len(h.contexts) {
		h.makeContexts()
	}
	c := &h.contexts[h.handedOut]
	h.handedOut++
	h.current.Store(c)
	return c
}

func (h *holder) makeContexts() {
	contexts := make([]taskContext, min(8*len(h.contexts), contextsPerAllocation))
	for i := range contexts {
		contexts[i].binding = h.binding
	}
	h.contexts, h.handedOut = contexts, 0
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
func (c *taskContext) adopt(tk *ticket) terms {
	if !c.live() {
		return 0
	}
	if c.yielder != nil {
		tk.depth = c.holder.depth + 1
	}
	return inside
}

// canCompare reports whether == on ctx is sure not to panic.
func canCompare(ctx context.Context) bool {
	v := reflect.ValueOf(ctx)
	return v.Kind() == reflect.Pointer || ctx == context.Background() || v.Comparable()
}
