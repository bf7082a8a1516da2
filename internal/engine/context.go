package engine

import (
	"context"
	"reflect"
	"sync/atomic"
)

// A Context is the context that a task is given. It is a single word whose
// address is the task's identity, so that hundreds come from one allocation.
type Context struct{ *binding }

// A binding is what the contexts of consecutive tasks have in common.
type binding struct {
	context.Context
	runner   *runner
	ofSlot   bool // from Slot.Context
	reusable bool // for the next task of an equal context
	first    [1]Context
}

func newBinding(ctx context.Context, w *runner) *binding {
	b := &binding{Context: ctx, runner: w}
	b.first[0].binding = b
	return b
}

// contexts are those that a runner hands out.
type contexts struct {
	// current identifies the task. A context that outlives its task is thereby
	// told from a live one, and cannot yield the slot of the next.
	current   atomic.Pointer[Context]
	binding   *binding
	array     []Context // of binding
	handedOut int
}

const contextsPerAllocation = 511 // and the allocator's header make 4 KB

func (cs *contexts) bind(ctx context.Context, w *runner) {
	b := newBinding(ctx, w)
	cs.binding, cs.array, cs.handedOut = b, b.first[:], 0
}

func (cs *contexts) boundTo(ctx context.Context) bool {
	return cs.binding != nil && cs.binding.reusable && cs.binding.Context == ctx
}

func (cs *contexts) drop() { cs.binding, cs.array = nil, nil }

// end makes the current context that of no task.
func (cs *contexts) end() {
	if cs.current.Load() != nil {
		cs.current.Store(nil)
	}
}

// next returns a new identity under the current binding.
func (cs *contexts) next() *Context {
	if cs.handedOut == len(cs.array) {
		cs.grow()
	}
	c := &cs.array[cs.handedOut]
	cs.handedOut++
	cs.current.Store(c)
	return c
}

func (cs *contexts) grow() {
	array := make([]Context, min(4*len(cs.array), contextsPerAllocation))
	for i := range array {
		array[i].binding = cs.binding
	}
	cs.array, cs.handedOut = array, 0
}

// innermost is the context key for the nearest task of any engine.
// Its *state is the key for the nearest task of one engine.
type innermost struct{}

// Value implements context.Context.
func (c *Context) Value(key any) any {
	if key == (innermost{}) || key == c.state() {
		return c
	}
	return c.Context.Value(key)
}

func (c *Context) state() *state { return &c.runner.engine.state }

// Index returns the Index of c's task, to the job that is running it.
func (c *Context) Index() int { return c.runner.task.Index }

// taskOf returns the nearest task of any engine that ctx comes from, or nil.
func taskOf(ctx context.Context) *Context {
	c, _ := ctx.Value(innermost{}).(*Context)
	return c
}

// parentOf returns the nearest task of st that ctx comes from, or nil.
func parentOf(ctx context.Context, st *state) *Context {
	c, _ := ctx.Value(st).(*Context)
	return c
}

// live reports whether c, which may be nil, belongs to a task that has not ended.
func (c *Context) live() bool {
	return c != nil && c.runner.contexts.current.Load() == c
}

// canCompare reports whether == on ctx is sure not to panic.
func canCompare(ctx context.Context) bool {
	v := reflect.ValueOf(ctx)
	return v.Kind() == reflect.Pointer || ctx == context.Background() || v.Comparable()
}
