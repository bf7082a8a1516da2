package atmost

import "errors"

// errStarted is the answer to a submitter that runs its task itself.
var errStarted = errors.New("atmost: started")

// schedule gives t a place at the back of its line, or among the delayed if it
// is not yet due.
func (l *Limiter) schedule(t *task) {
	if t.keptOrder != 0 {
		l.standAside(t)
	}
	l.last = nil
	if t.due != 0 && t.due > l.now() {
		t.state = delayed
		t.place.rank = rank{order: int64(t.due)}
		l.delayed.push(&t.place, t)
		return
	}
	if t.keptOrder != 0 {
		l.lineUp(t, t.keptOrder)
		return
	}
	l.order++
	l.lineUp(t, l.order)
}

// lineUp puts t in its lane, behind its equals of a lower order.
func (l *Limiter) lineUp(t *task, order int64) {
	t.state, t.due = lined, 0
	t.place.rank = rank{t.depth, t.priority, order}
	t.lane.tasks.push(&t.place, t)
	l.review(t.lane)
}

// admit starts every task that may start. It is the one place where that is
// decided, and it must follow every change that could let a task start.
func (l *Limiter) admit() {
	l.rateDue = 0
	for l.ready.len > 0 && l.used < l.limit && l.express == nil {
		t := l.ready.first().tasks.first()
		if !t.resumes && t.ctx.Err() != nil {
			l.withdraw(t, l.blameOutage(cancellation(t.ctx))) // ahead of its watch
			continue
		}
		// The first in line blocks those behind it, or light tasks would starve
		// a heavy one. A task back from Yield may be heavier than a lowered limit.
		if t.weight > l.limit-l.used && l.used > 0 {
			break
		}
		if !t.resumes && (l.paused || len(l.rates) > 0 && !l.spendRate()) {
			break
		}
		l.admitFirst(t)
	}
	if l.door.len > 0 {
		l.openDoor(l.doorSlack())
	}
	if l.rateDue != 0 || l.delayed.len+l.held.len > 0 {
		l.setAlarm()
	}
}

// admitFirst gives slots to t, which is first in line, and sends its lane to
// the back.
func (l *Limiter) admitFirst(t *task) {
	k := t.lane
	l.takeSlots(k, t.weight)
	if !t.accepted && t.index > 0 {
		l.accept(t)
	}
	if t.ahead.len > 0 {
		tk := l.popAhead(t)
		l.begin(&tk, k, nil)
		if t.ahead.sweep && k.tasks.len > 1 { // a Map takes turns with other callers
			t.place.leave()
			l.schedule(t)
			l.arrivals.remove(&t.listing)
			l.arrivals.push(&t.listing, t)
		} else if l.ready.len == 1 {
			return // the lane is as ready as it was, and has nobody to give way to
		}
	} else {
		t.place.leave()
		if t.record != nil {
			t.ownAttempt()
		}
		l.noteAdmitted(t)
		if l.member != nil {
			l.claim(t)
		} else {
			l.start(t)
		}
	}
	k.place.leave()
	l.review(k)
}

func (l *Limiter) takeSlots(k *lane, weight int) {
	l.used += weight
	k.used += weight
}

func (l *Limiter) freeSlots(k *lane, weight int) {
	l.used -= weight
	k.used -= weight
}

// start begins an attempt of t, which has left its line and has its slots.
func (l *Limiter) start(t *task) {
	if t.resumes {
		l.resumed(t)
		return
	}
	if !t.accepted {
		l.accept(t)
	}
	l.delist(t)
	t.state = started
	if t.record != nil {
		l.openAttempt(t)
	}
	l.begin(&t.ticket, t.lane, t.holder)
	t.tell(errStarted)
	if t.record == nil {
		l.unregister(t) // it was only a place in line
	}
}

// delist undoes enlist.
func (l *Limiter) delist(t *task) {
	l.arrivals.remove(&t.listing)
	l.waiting--
	t.lane.waiting--
}

// begin counts tk as running, and hands it to h or else to a worker. From here
// on it is sure to run.
func (l *Limiter) begin(tk *ticket, k *lane, h *holder) {
	l.countStart(k)
	if h != nil {
		h.record, h.depth = tk.record, tk.depth
	} else {
		l.granted.push(*tk)
	}
}

func (l *Limiter) countStart(k *lane) {
	l.running++
	k.running++
	l.totals.Started++
}

func (l *Limiter) countStop(k *lane) {
	l.running--
	k.running--
}
