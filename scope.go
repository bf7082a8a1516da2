package atmost

import "context"

// A scope is a context that the limiter itself cancels, at the latest when the
// attempt, Group, Map or Stream that it belongs to is over.
type scope struct {
	context.Context
	outer context.Context // the caller's, from which it was made
}

type nearestScope struct{}

func (s *scope) Value(key any) any {
	if key == (nearestScope{}) {
		return s
	}
	return s.Context.Value(key)
}

// inherit returns the context for a task that was submitted to l with ctx.
//
// It drops the parent's own context, or each generation of a crawler would keep
// all before it alive. A task that outlives its parent also leaves the parent's
// scopes, or it would be cancelled as soon as the parent returned.
func (l *Limiter) inherit(ctx context.Context, t terms) context.Context {
	if c, ok := ctx.(*taskContext); ok && (c.holder.l == l || t&outlives != 0) {
		return l.inherit(c.Context, t)
	}
	if t&outlives == 0 {
		return ctx
	}
	s, _ := ctx.Value(nearestScope{}).(*scope)
	switch {
	case s == nil || s.Done() != ctx.Done(): // the parent chose when it ends
		return ctx
	case ctx == s:
		return l.inherit(s.outer, t)
	}
	return &unscoped{l.inherit(s.outer, t), ctx}
}

// An unscoped context has the values that a parent added to its scope, but ends
// with the context outside it.
type unscoped struct {
	context.Context
	inner context.Context
}

func (c *unscoped) Value(key any) any {
	v := c.inner.Value(key)
	// Contexts, package context's included, find each other through Value.
	if found, ok := v.(context.Context); ok && found.Done() == c.inner.Done() {
		return c.Context.Value(key)
	}
	return v
}
