package engine

import (
	"context"
	"sync/atomic"

	"github.com/atmost/atmost/internal/rule"
)

// A Waiter is a call that may block, perhaps more than once, for a Target.
// It must End.
type Waiter struct {
	Engine *Engine
	Ctx    context.Context // the caller's
	Target Target

	caller    *Caller
	inspected bool // caller is known
}

// inspections decides when a call that blocks reads its stack, to learn whether
// it is in a task. That costs more than the blocking does, and nearly always the
// context has said so already. So after many in vain, a call whose context is no
// task's does it only once it has waited for a moment. All such calls share one
// channel, but a blocked runner has its own, and is told by briefWaits.
type inspections struct {
	inVain atomic.Int32  // in a row
	due    chan struct{} // closed when the calls that have put it off must do it
	dueAt  rule.Time
}

const eagerInspections = 64

func (in *inspections) mayPutOff() bool { return in.inVain.Load() >= eagerInspections }

func (in *inspections) ring() {
	if in.due != nil {
		in.dueAt = 0
		notify(&in.due)
	}
}

// Block waits until ready delivers or done is closed, and reports whether it was
// the first. If the wait CanFail and cannot end, it returns ErrDeadlock. Until
// End, the tasks that the goroutine is executing lend their slots.
func Block[T any](w *Waiter, ready <-chan T, done <-chan struct{}) (v T, ok bool, deadlock error) {
	due := w.begin()
	for {
		select {
		case v = <-ready:
			return v, true, nil
		case <-done:
			return v, false, nil
		case err := <-w.caller.Deadlock():
			return v, false, err
		case <-due:
			due = nil
			w.Begin()
		}
	}
}

// begin is Begin, or returns the channel until which that can wait.
func (w *Waiter) begin() <-chan struct{} {
	e := w.Engine
	if w.inspected || !e.state.inspections.mayPutOff() || taskOf(w.Ctx).live() {
		w.Begin()
		return nil
	}
	e.mu.Lock()
	defer e.leave()
	return listen(&e.state.inspections.due)
}

// Begin lends the slots ahead of Block.
func (w *Waiter) Begin() {
	if c := w.Caller(); c != nil && !c.offered {
		c.Await(w.Engine, w.Target)
	}
}

// Caller returns the calling goroutine, and reads its stack the first time.
func (w *Waiter) Caller() *Caller {
	if !w.inspected {
		w.caller, w.inspected = CallerOf(w.Ctx), true
		if inVain := &w.Engine.state.inspections.inVain; w.caller != nil && !taskOf(w.Ctx).live() {
			inVain.Store(0)
		} else if inVain.Load() < eagerInspections {
			inVain.Add(1)
		}
	}
	return w.caller
}

// End returns once the tasks have their slots back. w may block again.
func (w *Waiter) End() { w.caller.Resume() }
