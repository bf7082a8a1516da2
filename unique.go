package atmost

// A Unique name has one leader, an ordinary task, and any number of joiners,
// which stand in no line and get the leader's result.

// A cell holds the result of a job that has one.
type cell[T any] struct{ value T }

// A valued job keeps its result in a cell, whose type the limiter does not know.
type valued interface {
	// copyFrom takes the result of leader. With check set it only reports
	// whether it could.
	copyFrom(leader job, check bool) bool
}

func (c *cell[T]) result() *cell[T] { return c }

func (c *cell[T]) copyFrom(leader job, check bool) bool {
	from, ok := leader.(interface{ result() *cell[T] })
	if ok && !check {
		c.value = from.result().value
	}
	return ok
}

// mismatch reports a leader whose result t could not take.
func (l *Limiter) mismatch(t *task) error {
	leader := l.leaders.m[t.unique]
	if leader == nil {
		return nil
	}
	_, leaderHasValue := leader.job.(valued)
	if j, ok := t.job.(valued); ok && j.copyFrom(leader.job, true) || !ok && !leaderHasValue {
		return nil
	}
	return misuse("Unique(%q): a task of that name has another result type", t.unique)
}

// joinLeader makes t wait for leader's result, or says why it cannot.
func (l *Limiter) joinLeader(t, leader *task) error {
	if !t.noWait {
		l.promote(leader, t)
	}
	switch {
	case t.noWait && (leader.state != started || leader.abandoned):
		return ErrBusy
	case t.addsNothingTo(leader):
		t.settle(&outcome{})
		return nil
	case l.joined >= max(l.maxWaiting, defaultMaxWaiting) && t.terms&(unbound|patient) == 0:
		return ErrQueueFull
	}
	t.state, t.accepted = joined, true
	leader.joiners.push(&t.listing, t)
	l.joined++
	if t.debounce != "" {
		l.debounced.put(t.debounce, t)
	}
	l.watch(t)
	return nil
}

// promote gives leader the rank of a joiner that would go before it.
func (l *Limiter) promote(leader, t *task) {
	leader.depth, leader.priority = max(leader.depth, t.depth), max(leader.priority, t.priority)
	if r := leader.place.rank; leader.state == lined && (r.depth != leader.depth || r.priority != leader.priority) {
		leader.place.leave()
		l.lineUp(leader, r.order)
	}
}

// addsNothingTo reports whether t would leave when leader does, and would tell
// nobody anything new. It then needs no memory, however often it is repeated.
func (t *task) addsNothingTo(leader *task) bool {
	_, hasValue := t.job.(valued)
	return !hasValue && t.holder == nil && t.onDrop == nil && t.group == leader.group &&
		leader.accepted && leader.debounce == "" && t.ctx.Done() == leader.ctx.Done()
}

func (l *Limiter) leaveLeader(t *task) {
	l.leaders.m[t.unique].joiners.remove(&t.listing)
	l.joined--
}

// abandonIfUnwanted cancels a running leader once everybody has left it.
func (t *task) abandonIfUnwanted(cause error) {
	if t.state == started && t.joiners.len == 0 && t.ctx.Err() != nil {
		t.abandoned = true
		t.interrupt(cause)
	}
}

// share gives the leader's outcome to its joiners. Those who joined after it
// was abandoned have no use for that, and stay to succeed it.
func (l *Limiter) share(leader *task, o *outcome) {
	if leader.abandoned {
		return
	}
	for t := range leader.joiners.all {
		if j, ok := t.job.(valued); ok {
			j.copyFrom(leader.job, false)
		}
		l.leaveLeader(t)
		t.settle(o)
		t.tell(o.err)
		l.unregister(t)
	}
}

// succeed passes the name of a leader that has ended to its first joiner, if
// any is left.
func (l *Limiter) succeed(leader *task) {
	t := leader.joiners.first()
	if t == nil {
		l.leaders.delete(leader.unique)
		return
	}
	l.leaveLeader(t)
	t.joiners, leader.joiners = leader.joiners, list[task]{}
	l.register(t)
	l.enlist(t)
	if leader.lastErr != nil {
		t.due = max(t.due, leader.due) // the backoff still applies
	}
	if t.due == 0 && leader.due == 0 {
		l.lineUp(t, leader.place.order)
	} else {
		l.schedule(t)
	}
	if err := l.tooHeavy(t); err != nil {
		l.drop(t, err)
	}
}

// replace ends the waiting task that has t's Debounce name, and reports whether
// that made room in the queue.
func (l *Limiter) replace(t *task) bool {
	old := l.debounced.m[t.debounce]
	if old == nil {
		return false
	}
	if old.state == started {
		old.superseded = true // a retry must not undo the newer task's work
		return false
	}
	room := old.accepted && old.state != joined
	leader := l.leaders.m[old.unique]
	l.withdraw(old, ErrReplaced)
	if leader != nil {
		leader.abandonIfUnwanted(ErrReplaced)
	}
	return room
}

func (l *Limiter) forgetDebounce(t *task) {
	if t.debounce != "" && l.debounced.m[t.debounce] == t {
		l.debounced.delete(t.debounce)
	}
}
