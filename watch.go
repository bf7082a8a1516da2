package atmost

import "context"

// A watch withdraws waiting tasks the moment their context ends. Watching costs
// several allocations, so all tasks with the same Done channel share one.
type watch struct {
	done  <-chan struct{}
	stop  func() bool
	tasks list[task]
}

func (l *Limiter) watch(t *task) {
	// A blocked submitter watches its own context, which is cheaper.
	if t.watch != nil || t.holder != nil && t.state != started {
		return
	}
	done := t.ctx.Done()
	if done == nil {
		return
	}
	w := l.spareWatch
	if w != nil && w.done == done {
		l.spareWatch = nil
	} else if w = l.watches.m[done]; w == nil {
		w = l.newWatch(t.ctx, done)
	}
	t.watch = w
	w.tasks.push(&t.watching, t)
}

func (l *Limiter) newWatch(ctx context.Context, done <-chan struct{}) *watch {
	w := &watch{done: done}
	l.watches.put(done, w)
	w.stop = context.AfterFunc(ctx, func() {
		l.lock()
		defer l.unlock()
		for t := w.tasks.first(); t != nil; t = w.tasks.first() {
			l.cancelled(t)
		}
		if l.spareWatch == w {
			l.stopSpareWatch() // it cannot fire again
		}
		l.admit()
		l.openDoor(0)
	})
	return w
}

// unwatch keeps the latest watch to fall empty, because a queue that empties
// tends to fill again from the same context.
func (l *Limiter) unwatch(t *task) {
	w := t.watch
	if w == nil {
		return
	}
	t.watch = nil
	w.tasks.remove(&t.watching)
	if w.tasks.len == 0 {
		l.stopSpareWatch()
		l.spareWatch, l.untidy = w, true
	}
}

func (l *Limiter) stopSpareWatch() {
	if w := l.spareWatch; w != nil {
		l.spareWatch = nil
		w.stop()
		l.watches.delete(w.done)
	}
}

// cancelled acts on the end of t's context.
func (l *Limiter) cancelled(t *task) {
	err := cancellation(t.ctx)
	leader := l.leaders.m[t.unique]
	if t.state == started {
		l.unwatch(t)
	} else {
		l.withdraw(t, l.blameOutage(err))
	}
	if leader != nil {
		leader.abandonIfUnwanted(err)
	}
}
