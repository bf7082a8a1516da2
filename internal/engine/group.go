package engine

import (
	"cmp"
	"context"
	"fmt"
)

// A Group is a set of tasks that succeed or fail together.
type Group struct {
	engine *Engine
	scope  Scope
	cancel context.CancelCauseFunc
	policy Policy

	// Guarded by the engine's lock.
	unsettled int
	first     Outcome       // the first failure, or the first panic
	over      bool          // Wait has returned
	settled   chan struct{} // closed when unsettled is next zero
}

// A Policy says what cancels a Group.
type Policy uint8

const (
	OnFailure Policy = iota // but not on a task being replaced
	OnAnyError
	Never // its jobs keep their own errors
)

var errGroupOver = fmt.Errorf("atmost: Group.Go was called after Wait had returned: %w", context.Canceled)

// Init readies the zero Group.
func (g *Group) Init(ctx context.Context, e *Engine, policy Policy) {
	g.engine, g.policy, g.scope.Outer = e, policy, ctx
	g.scope.Context, g.cancel = context.WithCancelCause(ctx)
}

// Submit is Engine.Submit for a task of g. It sets the task's context and group.
func (g *Group) Submit(t *Task, o *Options, invalid error) error {
	t.Ctx, t.Group = &g.scope, g
	t.Flags |= Member
	return g.engine.Submit(t, o, invalid)
}

// Cancel cancels the group's tasks.
func (g *Group) Cancel() { g.cancel(nil) }

// Context returns the context from which those of the tasks derive.
func (g *Group) Context() context.Context { return g.scope.Context }

// Waiter returns one for the group's tasks. Unless canFail, it outlasts them.
func (g *Group) Waiter(canFail bool) Waiter {
	return Waiter{Engine: g.engine, Ctx: g.scope.Outer, Target: Target{Scope: &g.scope, CanFail: canFail}}
}

// Wait blocks until every task has settled, and returns the first failure.
func (g *Group) Wait(w *Waiter) error {
	e := g.engine
	defer w.End()
	e.GiveWay()
	e.lock()
	for g.unsettled > 0 {
		settled := listen(&g.settled)
		e.unlock()
		if _, _, err := Block(w, settled, nil); err != nil {
			g.cancel(err)
			return err
		}
		e.lock()
	}
	err := g.first.Err
	g.over = true
	e.unlock()
	g.cancel(err)
	return err
}

func (g *Group) settle(o *Outcome) {
	fails := o.Err != nil && !o.harmless && (g.policy == OnAnyError || g.policy == OnFailure && !o.replaced)
	if fails && (g.first.Err == nil || o.Panicked && !g.first.Panicked) {
		g.first = *o
		g.cancel(cmp.Or(o.Cause, o.Err))
	}
	if g.unsettled--; g.unsettled == 0 {
		notify(&g.settled)
	}
}
