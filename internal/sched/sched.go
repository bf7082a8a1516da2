// Package sched decides which task is next. It owns the slots, the keys and
// their turns, ranks and delays, and asks the rules.
//
// It has no lock, goroutine or context, and is told the time. A task goes
//
//	Add → Enqueue → Next → Admit → Start → Report → Forget
//
// and for a retry from Report back to Enqueue. A job with no options needs no
// Task; see [Scheduler.StartsPlain].
package sched

import (
	"math"
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// A Scheduler orders the tasks of one limiter, whose owners are of type T.
// It must not be copied after Init.
type Scheduler[T any] struct {
	slots  slots[T]
	tasks  int // between Add and Forget
	paused bool

	rules rulebook[T]
	now   rule.Time

	keys keys[T]
}

// Limits configure a Scheduler.
type Limits struct {
	Slots           int
	PerKey          int // slots, or 0 for no limit
	Rates, KeyRates []rule.Rate
	External        bool // a shared store enforces the rates
	Aging           time.Duration
	KeyRules        func() []rule.Rule // makes the rules of each key; may be nil
}

// Init readies the zero Scheduler.
func (s *Scheduler[T]) Init(l Limits) {
	s.slots.limit, s.slots.levels.aging.step = l.Slots, l.Aging
	p := &s.keys.policy
	p.perKey, p.keyed, p.external = KeyLimits{l.PerKey, l.KeyRates}, l.PerKey > 0, l.External
	s.keys.rated = len(p.enforced(l.KeyRates)) > 0
	if len(l.Rates) > 0 {
		s.SetLimits("", &KeyLimits{Rates: l.Rates})
	}
	if s.keys.newRules = l.KeyRules; l.KeyRules != nil {
		s.rules.load = &s.slots
		s.keys.unnamed.rules = l.KeyRules()
	}
}

// SetTime tells the time. It is needed before a call that involves a delay or a
// pause, and before every call while NeedsTime.
func (s *Scheduler[T]) SetTime(now rule.Time) {
	s.now = now
	if len(s.rules.windows) > 0 && len(s.keys.policy.rates) == 0 {
		s.rules.windows = rule.Prune(s.rules.windows, now) // or the limiter would never be plain again
	}
	if s.keys.bound.Len() > 0 {
		s.keys.expire(now)
	}
}

// NeedsTime reports whether any decision may depend on the time.
func (s *Scheduler[T]) NeedsTime() bool {
	return len(s.rules.windows) > 0 || s.keys.newRules != nil || s.keys.rated || s.slots.levels.aging.step > 0 || s.now < s.keys.horizon
}

// SetLimit changes the number of slots.
func (s *Scheduler[T]) SetLimit(n int) { s.slots.limit = n }

// SetElsewhere tells how many slots of a shared limit other processes use.
func (s *Scheduler[T]) SetElsewhere(n int) { s.slots.elsewhere = n }

// SetPaused stops or allows the start of new attempts.
func (s *Scheduler[T]) SetPaused(paused bool) { s.paused = paused }

// PauseKey keeps a key from starting anything before the given time. 0 ends its pause.
func (s *Scheduler[T]) PauseKey(name string, until rule.Time) {
	k := s.keys.use(name)
	if s.keys.pause(k, s.now, until); until == 0 {
		k.pausedUntil = 0
	}
	s.review(k)
	if k.tasks == 0 {
		s.keys.retire(k, s.now)
	}
}

// Add makes t a task of the named key.
func (s *Scheduler[T]) Add(t *Task[T], name string) {
	t.key = s.keys.use(name)
	t.key.tasks++
	s.tasks++
}

// Forget undoes Add, for a task that is Outside.
func (s *Scheduler[T]) Forget(t *Task[T]) {
	k := t.key
	if t.history != nil {
		t.history.Join(nil)
	}
	t.key = nil
	s.tasks--
	if k.tasks--; k.tasks == 0 {
		s.keys.retire(k, s.now)
	}
}

// Enqueue asks for an attempt of t, which is Outside.
func (s *Scheduler[T]) Enqueue(t *Task[T]) {
	t.key.waiting++
	s.schedule(t)
}

// schedule puts t in its lane, or among the delayed.
func (s *Scheduler[T]) schedule(t *Task[T]) {
	l := t.key.laneOf(t)
	if t.Due() > s.now {
		t.state = Delayed
		s.slots.levels.at(t.nesting.Depth).delayed.Push(t.timer, t)
		return
	}
	t.timer = nil
	if s.slots.levels.aging.step > 0 && (t.placing != samePlace || t.own().queuedAt == 0) {
		t.own().queuedAt = s.now
	}
	switch t.placing {
	case atBack:
		l.order++
		t.entry.Order = l.order
	case nextPlace: // the order may be that of an earlier lane
		t.entry.Order = min(t.entry.Order, l.order+int64(l.queue.Len())) + 1
	}
	s.push(t)
}

// push puts t in its lane, at the order that it has.
func (s *Scheduler[T]) push(t *Task[T]) {
	switch {
	case !t.resuming:
		t.entry.Depth, t.entry.Priority = t.nesting.rank(), s.slots.levels.aging.order(t)
	case t.key.limit == 0:
		t.entry.Depth = 0
	case t.lends: // no task may stand in front of one whose loan keeps it out of the key
		t.entry.Depth = math.MaxInt
	default: // nor in front of one that may borrow
		t.entry.Depth = int(t.nesting.Loans)
	}
	t.state = Queued
	l := t.key.laneOf(t)
	l.queue.Push(&t.entry, t)
	// A rule may care how many are queued. The limits only look at the first.
	if l.queue.First() == t || len(t.key.rules) > 0 {
		s.review(t.key)
	}
}

// Promote raises t's nesting and priority to those given, where they are higher.
func (s *Scheduler[T]) Promote(t *Task[T], n Nesting, priority int) {
	n = Nesting{max(n.Depth, t.nesting.Depth), max(n.Loans, t.nesting.Loans)}
	if priority = max(priority, t.priority); n == t.nesting && priority == t.priority {
		return
	}
	if t.state == Delayed {
		t.timer.Leave()
	}
	t.entry.Leave()
	moves := n.Depth != t.nesting.Depth && !t.resuming
	t.nesting, t.priority = n, priority
	switch {
	case t.state == Delayed, t.state == Queued && moves:
		t.placing = atBack
		s.schedule(t)
	case t.state == Queued:
		s.push(t)
	}
	if t.state != Outside {
		s.review(t.key) // it may have left a lane
	}
}

// Remove takes back Enqueue, for a task that is Waiting with no job ahead.
func (s *Scheduler[T]) Remove(t *Task[T]) {
	t.key.waiting--
	s.leave(t)
	t.state = Outside
	s.review(t.key)
}

// leave takes t, which is not Running, out of its queue or its slots.
func (s *Scheduler[T]) leave(t *Task[T]) {
	switch t.state {
	case Delayed:
		t.timer.Leave()
	case Queued:
		t.entry.Leave()
	case Admitted:
		if s.slots.unadmit(t); !t.resuming {
			s.rules.report(s.now, t, t.key, &rule.Outcome{Kind: rule.Unused})
		}
	}
}

// Next returns the task whose next job may start now, or nil. It takes
// nothing, so the caller may still remove the task.
func (s *Scheduler[T]) Next() *Task[T] {
	s.rules.hold = rule.Hold{}
	if !s.Free() {
		return nil
	}
	for due := &s.slots.levels.aging.due; due.Len() > 0 && rule.Time(due.First().aging.Order) <= s.now; {
		s.review(due.First().queue.First().key)
	}
	// The first task blocks those behind it, or light tasks would starve a heavy
	// one. One that resumes may be heavier than a lowered limit.
	if t := s.slots.levels.first(s.slots.limit); t != nil && s.allows(t) {
		return t
	}
	return nil
}

// allows reports whether the limiter as a whole lets t have its slots.
func (s *Scheduler[T]) allows(t *Task[T]) bool {
	switch {
	case t.Weight > s.slots.limit-s.slots.used && s.slots.used > 0:
		return false
	case t.resuming:
	case s.paused:
		return false
	case len(s.rules.windows) > 0:
		s.rules.hold = check(s.now, s.rules.windows, s.rules.attemptOf(t, t.key))
		return s.rules.hold.Reason == rule.NotHeld
	}
	return true
}

// Pass is Enqueue, Next and Admit for a task that finds nobody to wait behind and
// nothing to wait for. Otherwise it does nothing, and reports false.
func (s *Scheduler[T]) Pass(t *Task[T]) bool {
	k, ls := t.key, &s.slots.levels
	if s.Contended() || k.waiting > 0 || k.resuming != nil && k.resuming.queue.Len() > 0 || ls.top.lent > 0 || ls.aging.step > 0 || t.timer != nil || t.nesting != (Nesting{}) {
		return false
	}
	if h, _ := s.keyHold(t); h.Reason != rule.NotHeld || !s.allows(t) {
		return false
	}
	k.waiting++
	k.top.order++
	t.entry.Order = k.top.order
	s.rules.take(s.now, t) // none waits, so there is none to lift
	s.slots.admit(t)
	return true
}

// Admit gives slots to the task that Next returned, and ends its lane's turn.
// If a job is ahead of the task's own, they go to that, which is then running
// as a plain job.
func (s *Scheduler[T]) Admit(t *Task[T]) {
	k, l, ls := t.key, t.key.laneOf(t), &s.slots.levels
	if !t.resuming {
		l.order, l.servedAt = max(l.order, t.entry.Order), s.now
		if len(ls.nested) > 0 {
			ls.served(t.nesting.Depth)
		}
	}
	if t.ahead > 0 {
		if len(s.rules.windows) > 0 {
			take(s.now, s.rules.windows, s.rules.attemptOf(nil, k))
		}
		t.Skip(1)
		s.CountPlain(t.nesting.Depth, 1)
		if ls.ready == 1 {
			return // the lane is as ready as it was, and has nobody to give way to
		}
	} else {
		t.entry.Leave()
		if !t.resuming {
			if s.rules.take(s.now, t); t.history != nil && t.history.Flight.Lead.Probe {
				l.liftProbe(t, t.history.Flight.Lead)
			}
		}
		s.slots.admit(t)
	}
	if ls.ready > 1 {
		ls.unplace(l)
	}
	s.review(k)
}

// Start makes an Admitted task Running.
func (s *Scheduler[T]) Start(t *Task[T]) {
	s.slots.add(t.key, 0, 1, -1)
	if !t.resuming {
		t.key.waiting--
		if t.history != nil {
			t.history.Flight.Started = s.now
		}
	}
	t.state, t.resuming = Running, false
	if t.parked {
		s.slots.setParked(t, false)
		s.review(t.key)
	}
}

// Release is Report for an attempt that has succeeded, if no rule needs to hear of
// that. Otherwise it does nothing, and reports false.
func (s *Scheduler[T]) Release(t *Task[T]) bool {
	if s.keys.newRules != nil { // windows have already counted it
		return false
	}
	s.slots.release(t)
	t.state = Outside
	s.review(t.key)
	return true
}

// Report tells the rules about the attempt of t. Unless the outcome is Announced,
// it also ends the attempt and frees its slots. t is nil for a plain job, whose
// slot is freed with CountPlain.
func (s *Scheduler[T]) Report(t *Task[T], o *rule.Outcome) rule.Verdict {
	k, ends := &s.keys.unnamed, t != nil && o.Kind != rule.Announced
	if t != nil {
		k = t.key
	}
	if ends {
		s.slots.release(t)
		t.state = Outside
	}
	v := o.Verdict()
	if len(s.rules.windows)+len(k.rules) > 0 {
		v = s.rules.report(s.now, t, k, o)
	}
	if ends && v.KeepPlace {
		t.placing = samePlace
	}
	if v.Probe {
		k.laneOf(t).liftProbe(t, v.Lift)
	}
	if v.Pause > 0 {
		s.keys.pause(k, s.now, rule.After(s.now, v.Pause))
	}
	if v.GiveUp != nil && v.GiveUpFor > 0 {
		s.keys.pause(k, s.now, rule.After(s.now, v.GiveUpFor))
		k.gaveUp = v.GiveUp
	}
	s.review(k)
	return v
}

// Suspend takes the slots from a task that has Started, or ends its wait for them.
// With lend they are kept for subtasks, unless the task has already given them up.
func (s *Scheduler[T]) Suspend(t *Task[T], lend bool) {
	lend = lend && (t.state == Running || t.lends)
	s.slots.release(t)
	t.state, t.lends = Suspended, lend
	s.slots.away(t, t.Weight)
	s.review(t.key)
}

// Resume queues a Suspended task for its slots, ahead of every task that has not
// started. No rule or pause holds it. With admitted it has them at once, for a
// shared store to decide: those here may be with tasks that it will put behind.
func (s *Scheduler[T]) Resume(t *Task[T], admitted bool) {
	t.resuming = true
	l := t.key.laneOf(t)
	l.order++
	t.entry.Priority = -l.order // tasks resume in the order of their return
	if admitted {
		s.slots.admit(t)
		s.review(t.key)
	} else {
		s.push(t)
	}
}

// Wake moves on whatever has become due, and calls due with each task whose
// delay has ended.
func (s *Scheduler[T]) Wake(due func(*Task[T])) {
	for v := range s.slots.levels.all {
		for l := v.held.First(); l != nil && rule.Time(l.entry.Order) <= s.now; l = v.held.First() {
			l.entry.Leave()
			s.review(l.queue.First().key)
		}
		for t := v.delayed.First(); t != nil && t.Due() <= s.now; t = v.delayed.First() {
			t.timer.Leave()
			s.schedule(t)
			due(t)
		}
	}
}

// WakeAt returns when Wake is next needed, as of the latest Next, or 0.
func (s *Scheduler[T]) WakeAt() rule.Time {
	if !s.Contended() {
		s.rules.hold = rule.Hold{}
	}
	if ls := &s.slots.levels; len(ls.nested)+ls.top.delayed.Len()+ls.top.held.Len() > 0 {
		return rule.Earliest(s.rules.hold.Until, ls.wakeAt())
	}
	return s.rules.hold.Until
}

// review puts k's lanes where they now belong. It must follow every change to k.
func (s *Scheduler[T]) review(k *key[T]) {
	// A task that waits for others of its key to end blocks the lanes after its
	// own, or their light tasks would starve a heavy one.
	var floor rule.Hold
	if k.resuming != nil {
		floor = s.reviewLane(k.resuming, floor)
	}
	// So does one that waits for a budget, whichever its lane.
	if len(k.nested) > 0 && len(k.rules) > 0 && floor.Reason == rule.NotHeld {
		for l := range k.lanes {
			if t := l.queue.First(); t != nil && t.Costs() != nil {
				if h, _ := s.keyHold(t); h.Until > floor.Until {
					floor = h
				}
			}
		}
	}
	floor = s.reviewLane(&k.top, floor)
	for _, l := range k.nested {
		floor = s.reviewLane(l, floor)
	}
}

// reviewLane holds l by floor, if that is a hold. It returns the floor for the next.
func (s *Scheduler[T]) reviewLane(l *lane[T], floor rule.Hold) rule.Hold {
	t := l.queue.First()
	if t == nil {
		s.slots.levels.unplace(l)
		return floor
	}
	h := floor
	if h.Reason == rule.NotHeld {
		var busy bool
		if h, busy = s.keyHold(t); busy {
			floor = h
		}
	}
	s.slots.levels.place(l, t, h, s.now)
	return floor
}
