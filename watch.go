package atmost

import "context"

// A watch withdraws waiting tasks the moment their context ends. Watching costs
// several allocations, so all tasks with the same Done channel share one.
type watch struct {
	done  <-chan struct{}
	stop  func() bool
	tasks list[task]
	again bool // its context was also the last to be watched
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
	w := &watch{done: done, again: done == l.lastWatched}
	l.lastWatched = done
	l.watches.put(done, w)
	w.stop = context.AfterFunc(ctx, func() {
		l.lock()
		defer l.unlock()
		l.fire(w)
		l.openDoor(0)
	})
	return w
}

// fire acts on the end of w's context. It may be called again.
func (l *Limiter) fire(w *watch) {
	for t := w.tasks.first(); t != nil; t = w.tasks.first() {
		l.cancelled(t)
	}
	if l.spareWatch == w {
		l.stopSpareWatch()
	}
	l.admit()
}

// reapWatches fires a few watches whose context has ended but whose goroutine
// has yet to run, so that a caller who cancels and then submits finds the room.
func (l *Limiter) reapWatches() {
	left := 8
	for done, w := range l.watches.m {
		select {
		case <-done:
			l.fire(w)
		default:
		}
		if left--; left == 0 {
			return
		}
	}
}

// unwatch keeps a watch that falls empty if its context is a regular, because
// the queue then tends to fill again from it.
func (l *Limiter) unwatch(t *task) {
	w := t.watch
	if w == nil {
		return
	}
	t.watch = nil
	w.tasks.remove(&t.watching)
	switch {
	case w.tasks.len > 0:
	case w.again:
		l.stopSpareWatch()
		l.spareWatch, l.untidy = w, true
	default:
		l.stopWatch(w)
	}
}

func (l *Limiter) stopSpareWatch() {
	if w := l.spareWatch; w != nil {
		l.spareWatch = nil
		l.stopWatch(w)
	}
}

func (l *Limiter) stopWatch(w *watch) {
	w.stop()
	l.watches.delete(w.done)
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
