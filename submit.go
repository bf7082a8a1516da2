package atmost

import (
	"cmp"
	"fmt"
)

// terms relax the rules for one submission.
type terms uint8

const (
	outlives terms = 1 << iota // nobody waits for it, so it outlives its parent's attempt
	promised                   // part of accepted work: passes Shutdown
	patient                    // waits for room under every Overflow
	unbound                    // passes a full queue under Block

	inside = promised | unbound // a task's own submission
)

// submit hands tk to the limiter, and returns once it is accepted or refused.
// Either way its job and group are settled in the end. invalid is the misuse,
// if any, that the caller found.
func (l *Limiter) submit(tk *ticket, terms terms, invalid error) error {
	l.mu.Lock()
	// The common case of a long queue, which needs nothing that unlock does.
	if tk.record == nil && invalid == nil && l.takesFollower(tk, terms) {
		if tk.group != nil {
			tk.group.unsettled++
		}
		l.follow(tk)
		l.mu.Unlock()
		return nil
	}
	answer, err := l.enter(tk, terms, invalid, nil)
	l.unlock()
	if answer != nil {
		return <-answer
	}
	return err
}

// enter is submit under the lock. It returns either its verdict, or the channel
// on which that will come. h is non-nil if the submitter runs the task itself.
func (l *Limiter) enter(tk *ticket, terms terms, invalid error, h *holder) (chan error, error) {
	if g := tk.group; g != nil {
		g.unsettled++
		if g.draining {
			terms |= inside
		}
	}
	if tk.ctx == nil {
		return nil, l.refuse(tk, errNilContext)
	}
	if !l.hasRoom() {
		l.makeRoom()
	}
	room := l.hasRoom()
	// Finding the parent walks the context, so it is done only when it matters.
	if !room || l.closed || l.yielded > 0 {
		terms |= l.parentOf(tk.ctx).adopt(tk)
	}
	tk.ctx = l.inherit(tk.ctx, terms)
	switch {
	case invalid != nil:
		return nil, l.refuse(tk, invalid)
	case tk.ctx.Err() != nil:
		return nil, l.refuse(tk, cancellation(tk.ctx))
	case l.closed && terms&promised == 0:
		return nil, l.refuse(tk, ErrClosed)
	}
	room = room || terms&unbound != 0 && (l.overflow == Block || terms&patient != 0)

	t := tk.record
	single := t == nil && h == nil && tk.index == 0 // one plain job for a worker
	if single && room && l.last != nil && tk.alike(&l.last.ticket) {
		l.follow(tk)
		return nil, nil
	}
	l.catchUp()
	free := single && l.slotIsFree()
	if free && (!room || !l.workersLag(tk)) {
		l.takeSlots(&l.unkeyed, 1)
		l.begin(tk, &l.unkeyed, nil)
		return nil, nil
	}
	if t == nil {
		t = l.plainTask()
	}
	t.ticket, t.terms, t.holder = *tk, terms, h
	if free {
		l.express = t
	}
	return l.enqueue(t, room)
}

func (l *Limiter) hasRoom() bool { return l.waiting < l.maxWaiting && l.door.len == 0 }

// makeRoom does what is due before the queue may be called full.
func (l *Limiter) makeRoom() {
	l.catchUp()
	if l.overflow != Block {
		l.reapWatches()
		l.openDoor(0)
	}
}

// slotIsFree reports whether a plain task may start without getting in line.
func (l *Limiter) slotIsFree() bool {
	return l.used < l.limit && l.ready.len == 0 && !l.gated && l.unkeyed.pausedUntil == 0
}

// enqueue puts a new task in line. It gets its place even if there is no room,
// so that nobody overtakes a blocked producer and no slot idles while one could
// start. Until it is accepted, only its producer's goroutine keeps it in memory.
func (l *Limiter) enqueue(t *task, room bool) (answer chan error, err error) {
	if err := cmp.Or(l.tooHeavy(t), l.givenUp(t), l.mismatch(t)); err != nil {
		return nil, l.refuse(&t.ticket, err)
	}
	if t.delay > 0 {
		t.due = after(l.now(), t.delay)
	}
	if t.holder != nil {
		answer = t.holder.awaits(t)
	}
	t.answer = answer
	if t.debounce != "" && l.replace(t) {
		room = true
	}
	if leader := l.leaders.m[t.unique]; leader != nil {
		err := l.joinLeader(t, leader)
		l.admit()
		if err != nil {
			return nil, l.refuse(&t.ticket, err)
		}
		return answer, nil
	}

	l.register(t)
	l.door.push(&t.listing, t)
	l.schedule(t)
	if room && !t.noWait {
		l.accept(t)
	} else if answer == nil {
		answer = make(chan error, 1)
		t.answer = answer
	}
	l.admit()
	if t.isWaiting() && !t.accepted {
		l.overflowed(t)
		l.admit()
	}
	l.attend(t)
	return answer, nil
}

// register makes t known by its key and its names.
func (l *Limiter) register(t *task) {
	t.lane = l.laneOf(t.key)
	t.lane.members++
	if t.unique != "" {
		l.leaders.put(t.unique, t)
	}
	if t.debounce != "" {
		l.debounced.put(t.debounce, t)
	}
	l.untidy = true
}

// attend is for a task that may have been left waiting.
func (l *Limiter) attend(t *task) {
	if t.isWaiting() {
		l.watch(t)
		l.emitHeld(t)
	}
}

// overflowed decides on a task that was given no room and did not start.
func (l *Limiter) overflowed(t *task) {
	switch {
	case t.noWait:
		if t.state != claiming {
			l.withdraw(t, ErrBusy)
		}
	case l.overflow == Block || t.terms&patient != 0:
	case l.overflow == Reject:
		l.withdraw(t, ErrQueueFull)
	default:
		l.accept(t)
		if oldest := l.arrivals.first(); oldest.ahead.len > 0 && !oldest.ahead.sweep {
			l.dropAhead(oldest, ErrDropped)
		} else {
			l.drop(oldest, ErrDropped)
		}
	}
}

// accept lets t in from the door, and its producer go on.
func (l *Limiter) accept(t *task) {
	l.door.remove(&t.listing)
	l.enlist(t)
	if t.holder != nil {
		return
	}
	t.tell(nil)
	if t.index > 0 {
		l.unfoldSweep(t)
	} else if t.record == nil && t.place.order == l.order && canCompare(t.ctx) {
		l.last = t
	}
}

// enlist counts t as waiting.
func (l *Limiter) enlist(t *task) {
	t.accepted = true
	l.arrivals.push(&t.listing, t)
	l.waiting++
	t.lane.waiting++
	l.emit(t, TaskQueued, nil)
}

// doorSlack is how much room there must be before blocked producers wake, so
// that they do not wake once per task.
func (l *Limiter) doorSlack() int { return l.maxWaiting / 64 }

// openDoor accepts blocked producers' tasks if the queue has more than slack
// free places.
func (l *Limiter) openDoor(slack int) {
	if l.maxWaiting-l.waiting <= slack {
		return
	}
	for t := range l.door.all {
		if l.waiting >= l.maxWaiting {
			return
		}
		if !t.noWait {
			l.accept(t)
			l.emitHeld(t)
		}
	}
}

// tell wakes the goroutine that is blocked on t, if there is one.
func (t *task) tell(verdict error) {
	if t.answer != nil {
		t.answer <- verdict
		t.answer = nil
	}
}

// refuse settles a ticket that never got in line.
func (l *Limiter) refuse(tk *ticket, err error) error {
	l.totals.Refused++
	tk.settle(&outcome{err: err})
	return err
}

func (l *Limiter) tooHeavy(t *task) error {
	if limit := l.ceilingOf(t.key); t.weight > limit {
		return fmt.Errorf("%w: weight %d, limit %d", ErrTooHeavy, t.weight, limit)
	}
	return nil
}
