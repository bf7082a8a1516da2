package atmost

import (
	"context"
	"slices"

	"github.com/atmost/atmost/internal/engine"
)

// A Group is a set of tasks that succeed or fail together, like an errgroup
// whose limit is shared with all else that uses the [Limiter].
type Group struct{ group engine.Group }

// Group returns an empty group. Its tasks get a context derived from ctx, which
// is cancelled at the first failure and when [Group.Wait] returns.
func (l *Limiter) Group(ctx context.Context) *Group {
	g := new(Group)
	g.group.Init(ctx, &l.engine, engine.OnFailure)
	return g
}

// Go queues fn like [Limiter.Go]. An error from fn, a panic in it, or its being
// refused or dropped fails the group: running tasks are cancelled, and waiting
// ones never run. Being replaced through [Debounce] is no failure.
//
// The group's own tasks may call Go too. Once Wait has returned, the group is over:
// fn does not run, and a further Wait says why.
func (g *Group) Go(fn func(context.Context) error, opts ...TaskOption) {
	var sum engine.Options
	o, err := callGroup.options(&sum, opts, fn == nil)
	_ = g.group.Submit(&engine.Task{Job: groupJob(fn)}, o, err) // Wait reports it
}

// TryGo is Go with [NoWait], except that a task which cannot start now does not
// fail the group. It reports whether the task was accepted.
func (g *Group) TryGo(fn func(context.Context) error, opts ...TaskOption) bool {
	var sum engine.Options
	o, err := callGroup.options(&sum, append(slices.Clip(opts), NoWait()), fn == nil)
	return g.group.Submit(&engine.Task{Job: groupJob(fn), Flags: engine.Optional}, o, err) == nil
}

// Context returns the context that is cancelled at the group's first failure and
// when Wait returns. A loop that calls Go can check it, to stop early.
func (g *Group) Context() context.Context { return g.group.Context() }

type groupJob func(context.Context) error

func (fn groupJob) Run(ctx *engine.Context) error { return fn(ctx) }
func (groupJob) Settle(error)                     {}

// Wait blocks until every task of the group has ended, and returns the first
// failure. If a task panicked it returns the [PanicError], whatever failed
// before. To end the wait early, cancel the group's context.
func (g *Group) Wait() error {
	w := g.group.Waiter(true)
	return g.group.Wait(&w)
}
