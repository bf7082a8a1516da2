package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// Submit hands t to the engine, and returns once it is accepted or refused.
// Either way its job and group are settled in the end. o is nil for no options.
// invalid is the misuse, if any, that the caller found.
func (e *Engine) Submit(t *Task, o *Options, invalid error) error {
	if o != nil {
		if t.timeout = o.Timeout; t.Flags&Alternating == 0 && o.onlyForRunning() {
			o = nil
		}
	}
	e.mu.Lock()
	st := &e.state
	// The common case of a long queue, which needs nothing that unlock does.
	if o == nil && invalid == nil && st.fast.fitsLast(t) && st.backlog.hasRoom() && !st.closed && st.workers.offered == 0 && t.Ctx.Err() == nil {
		if t.Group != nil {
			t.Group.unsettled++
		}
		st.extendBatch(t)
		e.mu.Unlock()
		return nil
	}
	ctx := t.Ctx
	wake, err := st.enter(t, o, invalid, nil)
	outruns := st.workers.granted.Len()+st.brief.tasks.Len() > 0 && st.backlog.accepted.Len()%yieldEvery == yieldEvery-1
	if t.scope() != nil && t.Group == nil {
		e.unlock() // a Stream needs its feeder
	} else {
		e.unlockLast()
	}
	if wake != nil {
		return e.awaitRoom(ctx, wake)
	}
	if outruns {
		runtime.Gosched()
	}
	return err
}

func (e *Engine) awaitRoom(ctx context.Context, wake <-chan error) error {
	w := Waiter{Engine: e, Ctx: ctx}
	defer w.End()
	verdict, _, _ := Block(&w, wake, nil)
	return verdict
}

// A producer gives way to the workers each time it has queued this many records, if
// they may be short of a CPU. That keeps the queue short, and so in cache.
const yieldEvery = 256

// enter is Submit under the lock. It returns either its verdict, or the channel
// on which that will come. by is non-nil if the submitter runs the task itself,
// and has the record if that has started at once.
func (st *state) enter(t *Task, o *Options, invalid error, by *runner) (<-chan error, error) {
	if t.Group != nil {
		t.Group.unsettled++
	}
	if t.Ctx == nil {
		return nil, st.refuse(t, o, errNilContext)
	}
	b := &st.backlog
	var fullKey *room
	if o != nil && b.keysAreBound() {
		fullKey = b.fullKey(o.Key)
	}
	if fullKey != nil || !b.hasRoom() {
		st.makeRoom(cmp.Or(fullKey, &b.room))
		if fullKey != nil {
			fullKey = b.fullKey(o.Key)
		}
	}
	room, blocks := b.hasRoom(), b.blocks(t)
	keyBlocks := fullKey != nil && fullKey.blocks(t)
	var rs rights
	// Finding the parent walks the context, and perhaps the stack, so it is done
	// only when it matters.
	if matters := !room && blocks || keyBlocks || st.closed; matters || st.workers.offered > 0 || st.names.joiners >= maxJoiners {
		if parent := parentOf(t.Ctx, st); parent.live() {
			rs = parent.adopt(t)
		} else if matters && st.runsOneOf(tasksHere()) {
			t.Flags |= fromInside
		}
	}
	// The parent is about to be taken out of the context.
	if parent, ok := t.Ctx.(*Context); ok && st.sched.Policy().Keyed() && t.Flags&Detached == 0 && parent.state() == st && parent.live() {
		rs.inherit(parent, true)
	}
	t.Ctx = inherit(t.Ctx, st, t.Flags&Detached != 0)
	switch {
	case invalid != nil:
		return nil, st.refuse(t, o, invalid)
	case t.Ctx.Err() != nil && t.Group != nil && t.Group.over:
		return nil, st.refuse(t, o, errGroupOver)
	case t.Ctx.Err() != nil:
		return nil, st.refuse(t, o, Cancellation(t.Ctx))
	case st.closed && t.Flags&PastShutdown == 0:
		return nil, st.refuse(t, o, ErrClosed)
	}
	room = room || blocks && t.Flags&pastCap != 0
	keyRoom := fullKey == nil || keyBlocks && t.Flags&pastCap != 0

	if o == nil && (st.tracked || len(rs.loans) > 0 || st.waits.indexing && t.Flags&Awaitable != 0) {
		o = &Defaults
	}
	single := o == nil && by == nil && t.Index == 0 // one plain job for a worker
	if single && room && st.fast.fitsLast(t) {
		st.extendBatch(t)
		return nil, nil
	}
	st.catchUp()
	free := single && t.depth == 0 && st.sched.StartsPlain()
	if free && (!room || !st.workers.lag(t)) {
		st.sched.CountPlain(0, 1)
		st.grant(t, nil)
		return nil, nil
	}
	r := newRecord(st, t, o)
	r.runner = by
	if t.depth > 0 && len(rs.loans) > 0 {
		rs.grant(st, r, o.Key)
	} else {
		rs.bequeath(r)
	}
	if free {
		st.fast.record = r
	}
	return st.enqueue(r, cmp.Or(o, &Defaults), room, keyRoom)
}

// makeRoom does what is due before the queue may be called full.
func (st *state) makeRoom(full *room) {
	st.catchUp()
	if full.Overflow != blockProducer {
		// A caller who cancels and then submits must find the room.
		st.brief.prolong(st, rule.Never)
		for w := range st.watches.someEnded {
			st.fire(w)
		}
		st.backlog.slackUntil = 0
		st.dispatch()
	}
}

// enqueue gives a new task its place.
func (st *state) enqueue(r *record, o *Options, room, keyRoom bool) (wake chan error, err error) {
	leader := st.names.leaderOf(r)
	if err = st.unfit(r, o.Key); err == nil && leader != nil {
		err = r.mismatch(leader)
	}
	if err != nil {
		return nil, st.refuse(&r.task, o, err)
	}
	if o.Delay > 0 {
		r.place.SetDue(rule.After(st.now(), o.Delay))
	}
	st.promoteMember(r, o.Key)
	if o.Debounce != "" && st.replace(r) {
		room, keyRoom = true, true
	}
	if leader != nil && o.Debounce != "" {
		leader = st.names.leaderOf(r) // it may have been the one replaced
	}
	if leader != nil {
		st.setExpiry(r, o.MaxWait)
		if err := st.join(r, leader); err != nil {
			return nil, st.refuse(&r.task, o, err)
		}
		return r.await(), nil
	}

	st.sched.Add(&r.place, o.Key)
	st.names.add(r)
	if st.claims.member == nil && !r.plain && r.task.Flags&Alternating == 0 && r.task.Index == 0 && st.sched.Pass(&r.place) {
		r.accepted = true
		st.register(r)
		st.emit(r, Queued, nil)
		st.launch(r)
		return nil, nil
	}
	wake = r.await()
	st.setExpiry(r, o.MaxWait)
	st.register(r)
	if s := r.task.scope(); r.task.Flags&Alternating != 0 && o.Delay == 0 {
		s.follow(r)
		st.sched.Enqueue(&r.place)
		s.lastOrder[o.Key] = r.place.Order()
	} else {
		st.sched.Enqueue(&r.place)
	}
	st.fast.last = nil
	if room && keyRoom && !r.noWait {
		st.accept(r)
	} else {
		st.backlog.block(r, !keyRoom)
		// A task that can start at once needs no room.
		st.dispatch()
		if !r.accepted && r.place.Waiting() {
			err = st.overflow(r)
		} else if !r.accepted {
			err = Cancellation(r.task.Ctx)
		}
		if wake == nil && !r.accepted && err == nil {
			wake = make(chan error, 1)
			r.wake = wake
		}
	}
	st.queued = append(st.queued, r)
	return wake, err
}

func (st *state) setExpiry(r *record, maxWait time.Duration) {
	if maxWait > 0 {
		r.since = st.now()
		r.own().expiry.Order = int64(rule.After(r.since, maxWait))
	}
}

// register notes a task that may wait, under its Job and its MaxWait.
func (st *state) register(r *record) {
	if r.rare.expiry.Order != 0 {
		st.expiries.Push(&r.rare.expiry, r)
	}
	if r.task.Flags&Awaitable != 0 && (st.waits.indexing || !r.plain && (st.tracked || r.rare != &common)) {
		st.waits.index(r)
	}
}

// unfit returns why r can never start under the given key, if that is so.
func (st *state) unfit(r *record, key string) error {
	if r.place.Weight > 1 || r.place.Costs() != nil {
		if excess := st.sched.Policy().Excess(key, st.sched.Counts().Limit, r.place.Weight, r.place.Costs()); excess != "" {
			return fmt.Errorf("%w: %s", ErrTooHeavy, excess)
		}
	}
	return st.sched.GaveUp(key)
}

// overflow decides on a task that was given no room and did not start. Unless it
// is accepted or refused with the error, its producer is to block.
func (st *state) overflow(r *record) (err error) {
	b := &st.backlog
	full := &b.room
	if r.isKeyBlocked() {
		full = &r.rare.seat.room.room
	}
	switch {
	case r.noWait && r.rare.claim != 0: // the store will say
	case r.noWait:
		err = ErrBusy
	case full.blocks(&r.task) && r.task.Flags&pastCap != 0:
		st.accept(r)
	case full.blocks(&r.task):
		if full == &b.room && b.blocked.Len() == 1 && b.Max >= 64 {
			b.slackUntil = st.now() + slackFor
		}
	case full.Overflow == reject && full != &b.room:
		err = fmt.Errorf("%w for key %s", ErrQueueFull, quote(r.place.Key()))
	case full.Overflow == reject:
		err = ErrQueueFull
	default:
		if full != &b.room {
			// If the key's victim has no room in the limiter to leave it, r needs its own.
			b.unlist(r)
			b.block(r, false)
			if victim := full.victims.First(); victim != r && !victim.accepted {
				st.drop(victim, ErrDropped)
				return st.overflow(r)
			}
		}
		st.accept(r)
		if victim := full.victims.First(); victim.place.Ahead() > 0 && victim.ahead != nil {
			st.dropAhead(victim, ErrDropped)
		} else {
			st.drop(victim, victim.turnAway(st, ErrDropped))
		}
	}
	if err != nil {
		err = r.turnAway(st, err)
		st.withdraw(r, err)
	}
	return err
}

// accept counts a new task as waiting, and lets its producer go on.
func (st *state) accept(r *record) {
	st.enlist(r)
	if r.runner != nil {
		return
	}
	r.tell(nil)
	if n := r.task.Index; n > 0 {
		r.task.Group.unsettled += n
		r.place.Spread(n)
		st.backlog.countAhead(r, n)
	} else if r.plain && r.place.Last() && canCompare(r.task.Ctx) {
		st.fast.last = r
	}
}

// enlist counts r as waiting.
func (st *state) enlist(r *record) {
	st.backlog.add(r)
	st.emit(r, Queued, nil)
}

// refuse settles a task that never got a place.
func (st *state) refuse(t *Task, o *Options, err error) error {
	st.totals.Refused++
	if o == nil {
		o = &Defaults
	}
	st.settleRefused(t, o.OnDrop, err)
	return err
}

// settleRefused ends a task that was never accepted. A Group's Go has no error to
// return, so its OnDrop hears of this too.
func (st *state) settleRefused(t *Task, onDrop func(error), err error) {
	optional := t.Flags&Optional != 0
	if onDrop != nil && t.Group != nil && !optional {
		st.events.drop(t.Group, onDrop, err)
	}
	t.settle(&Outcome{Err: err, harmless: optional && t.Ctx.Err() == nil && errors.Is(err, ErrBusy)})
}
