package atmost

import "context"

// A Group is a set of tasks that succeed or fail together, like an errgroup
// whose limit is shared with all else that uses the [Limiter].
type Group struct {
	l      *Limiter
	ctx    *scope
	cancel context.CancelCauseFunc

	// Guarded by the limiter's lock.
	unsettled int
	first     outcome       // the first failure, or the first panic
	draining  bool          // Wait has been called, so only the group's tasks still add to it
	strict    bool          // a task that was replaced is a failure
	settled   chan struct{} // closed when unsettled is next zero
}

// Group returns an empty group. Its tasks get a context derived from ctx, which
// is cancelled at the first failure and when [Group.Wait] returns.
func (l *Limiter) Group(ctx context.Context) *Group {
	inner, cancel := context.WithCancelCause(ctx)
	return &Group{l: l, ctx: &scope{inner, ctx}, cancel: cancel}
}

// Go queues fn like [Limiter.Go]. An error from fn, a panic in it, or its being
// refused or dropped fails the group: running tasks are cancelled, and waiting
// ones never run. Being replaced through [Debounce] is no failure.
//
// The group's tasks may call Go too. It has no context to know them by, so they
// pass a full queue and [Limiter.Shutdown] only once Wait has been called.
// Until then, a task that must not block adds work through its own context,
// with Limiter.Go or a group of its own.
func (g *Group) Go(fn func(context.Context) error, opts ...TaskOption) {
	t, err := g.l.newTask(callGroup, opts)
	if fn == nil {
		err = nilFunction("Group.Go")
	}
	_ = g.l.submit(&ticket{job: groupJob(fn), ctx: g.ctx, group: g, record: t}, 0, err) // Wait reports it
}

type groupJob func(context.Context) error

func (fn groupJob) run(ctx *taskContext) error { return fn(ctx) }
func (groupJob) settle(error)                  {}

// Wait blocks until every task of the group has ended, and returns the first
// failure. If a task panicked it returns the [PanicError], whatever failed
// before. To end the wait early, cancel the group's context.
//
// A task that waits for a group on its own limiter must do so inside [Yield].
func (g *Group) Wait() error {
	l := g.l
	l.lock()
	g.draining = true
	for t := range l.door.all {
		if t.group == g && !t.noWait {
			l.accept(t)
		}
	}
	for g.unsettled > 0 {
		if g.settled == nil {
			g.settled = make(chan struct{})
		}
		settled := g.settled
		l.unlock()
		<-settled
		l.lock()
	}
	err := g.first.err
	l.unlock()
	g.cancel(err)
	return err
}

func (g *Group) settle(o *outcome) {
	if o.err != nil {
		g.fail(o)
	}
	if g.unsettled--; g.unsettled == 0 && g.settled != nil {
		close(g.settled)
		g.settled = nil
	}
}

func (g *Group) fail(o *outcome) {
	if o.replaced && !g.strict {
		return
	}
	if g.first.err == nil || o.panicked && !g.first.panicked {
		g.first = *o
		g.cancel(o.cause())
	}
}
