package atmost

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"time"
)

// finish ends the attempt that h holds: it frees the slots, settles the task or
// queues it again, and admits the next. It reports whether the task goes on.
func (l *Limiter) finish(h *holder, o *outcome) (again bool) {
	t := h.record
	k, weight := l.slotsOf(h)
	if h.current.Load() != nil {
		h.current.Store(nil)
	}
	if h.yielded {
		l.abandonYield(h)
	} else {
		l.freeSlots(k, weight)
		l.countStop(k)
	}
	if o.err == nil {
		l.totals.Succeeded++
	} else {
		l.totals.Failed++
	}
	if t != nil {
		again = l.conclude(t, o)
	} else {
		if o.throttle != nil {
			l.pauseLane(k, o.throttle.wait)
		}
		h.settle(o)
	}
	l.admit()
	return again
}

// slotsOf returns where h's task takes its slots, and how many.
func (l *Limiter) slotsOf(h *holder) (*lane, int) {
	if t := h.record; t != nil {
		return t.lane, t.weight
	}
	return &l.unkeyed, 1
}

// conclude is the part of finish for a task with a record.
func (l *Limiter) conclude(t *task, o *outcome) (again bool) {
	t.blameInterruption(o)
	l.closeAttempt(t, o.err)
	free := l.noteEnded(t, o)
	if o.throttle != nil {
		l.withdrawClaimsOf(t.lane) // they were admitted on what was known before
	}
	wanted := !o.last && !t.abandoned && !t.superseded && (t.ctx.Err() == nil || t.joiners.len > 0)
	if o.err == nil || o.final || !wanted || !free && t.spent >= t.retries {
		l.share(t, o)
		t.settle(o)
		l.unregister(t)
		return false
	}

	t.lastErr = o.err
	if t.holder != nil {
		t.answer = t.holder.awaits(t)
	}
	l.untidy = true
	l.enlist(t)
	if !free {
		// A pause that the downstream asked for takes the place of the backoff.
		if o.throttle == nil || o.throttle.wait == 0 {
			t.due = after(l.now(), backoff(t.firstBackoff, t.lastBackoff, t.spent))
		}
		t.spent++
	}
	l.schedule(t)
	l.review(t.lane)
	if err := cmp.Or(l.tooHeavy(t), l.givenUp(t)); err != nil {
		l.withdraw(t, err)
	}
	l.admit()
	l.attend(t)
	return true
}

// backoff returns first, doubled n times but no more than longest, less up to half.
func backoff(first, longest time.Duration, n int) time.Duration {
	d := longest
	if first <= longest>>n {
		d = first << n
	}
	return d - rand.N(d/2+1)
}

// drop ends a task that is not running, and all who joined it, with err.
func (l *Limiter) drop(t *task, err error) {
	if t.accepted {
		for j := range t.joiners.all {
			l.drop(j, err)
		}
	}
	l.withdraw(t, err)
}

// dropWhere drops each waiting task for which reason returns an error.
func (l *Limiter) dropWhere(reason func(*task) error) {
	// The door goes first, because a joiner that takes over from a task there
	// moves to arrivals.
	for _, tasks := range []*list[task]{&l.door, &l.arrivals} {
		for t := range tasks.all {
			if err := reason(t); err != nil {
				l.drop(t, err)
			}
		}
	}
	l.openDoor(0)
}

// withdraw ends a task that is not running with err. Those who joined it go on.
func (l *Limiter) withdraw(t *task, err error) {
	for t.ahead.len > 0 {
		l.dropAhead(t, err)
	}
	replaced := err == ErrReplaced //nolint:errorlint // not a cancellation that was caused by it
	if t.lastErr != nil {
		err = fmt.Errorf("%w (the last attempt failed: %w)", err, t.lastErr)
	}
	l.unplace(t)
	if t.accepted {
		l.totals.Dropped++
		l.emit(t, TaskDropped, err)
	} else {
		l.totals.Refused++
	}
	t.settle(&outcome{err: err, replaced: replaced})
	t.tell(err)
	l.unregister(t)
}

// unplace takes a task that is not running out of every line and list.
func (l *Limiter) unplace(t *task) {
	if t.state == joined {
		l.leaveLeader(t)
		return
	}
	if t.state == claiming {
		l.unclaim(t)
	}
	t.place.leave()
	if t.accepted {
		l.delist(t)
	} else {
		l.door.remove(&t.listing)
	}
}

// unregister undoes register and watch, for a task that needs its record no more.
func (l *Limiter) unregister(t *task) {
	wasJoiner := t.state == joined
	t.state = ended
	l.unwatch(t)
	l.forgetDebounce(t)
	if !wasJoiner {
		if t.unique != "" {
			l.succeed(t)
		}
		t.lane.members--
		l.review(t.lane)
	}
	l.recycleTask(t)
}
