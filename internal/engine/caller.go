package engine

import (
	"context"
	"slices"

	"github.com/atmost/atmost/internal/goroutine"
)

// running holds the runners of the tasks that each goroutine is executing.
var running goroutine.Local[runner]

// here returns the tasks that the calling goroutine is executing, innermost first,
// and those on whose behalf it was started.
func here() (tasks, carried []*Context) {
	for _, w := range running.Values() {
		if c := w.contexts.current.Load(); c != nil {
			tasks = append(tasks, c)
		}
		carried = append(carried, w.carried...)
	}
	return tasks, carried
}

func tasksHere() []*Context {
	tasks, _ := here()
	return tasks
}

func (st *state) runsOneOf(tasks []*Context) bool {
	return slices.ContainsFunc(tasks, func(c *Context) bool { return c.state() == st })
}

// A Caller is a goroutine that is about to wait for tasks, in or on behalf of a
// task. The tasks that it is executing lend their slots meanwhile. Those whose
// context it only carries free nothing, but are still parents of what it waits for.
//
// The nil Caller is outside all tasks, and its methods do nothing.
type Caller struct {
	ctx      context.Context
	tasks    []*Context // that it is executing, innermost first
	carried  []*Context
	offered  bool
	waits    []*wait
	deadlock chan error
}

// CallerOf returns the calling goroutine, which has ctx. That reads its stack.
func CallerOf(ctx context.Context) *Caller {
	tasks, carried := here()
	if len(tasks)+len(carried) == 0 && !taskOf(ctx).live() {
		return nil
	}
	return &Caller{ctx: ctx, tasks: tasks, carried: carried}
}

// Carry calls fn on another goroutine, as one that has the contexts of c's tasks.
func (c *Caller) Carry(fn func()) {
	if c == nil {
		fn()
	} else {
		running.With(&runner{carried: slices.Concat(c.tasks, c.carried)}, fn)
	}
}

// A Target is what a call waits for: a scope's Members, one or more Awaitable
// jobs, or the task that a runner has queued. With none, no task becomes a subtask.
type Target struct {
	Scope    *Scope
	Job      Job
	Jobs     []Job
	CanFail  bool // the call listens to Caller.Deadlock
	FailFast bool // it ends when one of Jobs fails
	runner   *runner
}

// Await begins a wait for tasks of e, which become subtasks of c's. It may be
// called for several engines, and Resume must follow.
func (c *Caller) Await(e *Engine, target Target) {
	if c == nil {
		return
	}
	if target.Job != nil {
		target.Jobs = []Job{target.Job}
	}
	if !c.offered {
		c.offered = true
		for _, t := range c.tasks {
			t.offer(false)
		}
	}
	if target.Scope == nil && target.Jobs == nil && target.runner == nil {
		return
	}
	if target.CanFail && c.deadlock == nil {
		c.deadlock = make(chan error, 1)
	}
	st := e.lock()
	defer e.unlock()
	if w := c.beginWait(st, target); w != nil {
		w.engine = e
		c.waits = append(c.waits, w)
	}
}

// Deadlock returns a channel that gets an error if a wait that CanFail cannot end.
func (c *Caller) Deadlock() <-chan error {
	if c == nil {
		return nil
	}
	return c.deadlock
}

// Resume ends c's waits, and returns once its goroutine may execute again.
func (c *Caller) Resume() { c.resume(nil) }

// resume is Resume, for a goroutine that goes on in the task of borrower if that
// is not nil.
func (c *Caller) resume(borrower *runner) {
	if c == nil || !c.offered {
		return
	}
	for _, w := range c.waits {
		w.engine.mu.Lock()
		w.engine.state.waits.remove(w)
		w.engine.mu.Unlock()
	}
	c.waits, c.offered = nil, false
	takeBack(c.tasks, borrower, true)
}

// takeBack withdraws an offer of each task, and with block waits for the slots.
//
// Of the tasks of one engine, only the innermost executes and needs them. The
// others go on lending until it is over. Holding theirs while it waited for its
// own could take more than the limit.
func takeBack(tasks []*Context, borrower *runner, block bool) {
	for i, t := range slices.Backward(tasks) {
		inner := borrower
		if inner == nil || inner.engine != t.runner.engine {
			inner = tasks[slices.IndexFunc(tasks[:i+1], func(u *Context) bool { return u.state() == t.state() })].runner
		}
		if inner == t.runner || slices.Contains(inner.lenders, t) {
			t.withdrawOffer(block)
		} else {
			inner.lenders = slices.Insert(inner.lenders, 0, t)
		}
	}
}

// repay ends the loans to a task that is over. A Slot may end on any goroutine,
// and only the one that executes the lenders has to wait.
func repay(lenders []*Context) {
	if len(lenders) > 0 {
		takeBack(lenders, nil, slices.Contains(tasksHere(), lenders[0]))
	}
}
