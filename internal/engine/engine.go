// Package engine runs the tasks of one limiter. It owns the lock, the timer, the
// goroutines and the contexts, and leaves the choice of task to package sched.
//
// No task and no callback runs under the lock. A method changes the state and
// calls unlock, which starts whatever may start. Slots are granted under the
// lock and workers only execute, so the order of starts does not depend on the
// Go scheduler.
package engine

import (
	"cmp"
	"sync"
	"time"

	"github.com/atmost/atmost/backend"
	"github.com/atmost/atmost/internal/queue"
	"github.com/atmost/atmost/internal/rule"
	"github.com/atmost/atmost/internal/sched"
)

// Config is what an Engine is made with.
type Config struct {
	Rules     Rules // with the limit as Slots
	PerKey    Rules
	KeyRules  func() []rule.Rule // makes those that each key has besides, or nil
	Aging     time.Duration
	Observers []func(Event)
	Store     backend.Backend // nil unless the limit is shared
	Errors    Errors
}

// Rules are the limits of the limiter or of a key.
type Rules struct {
	Slots int
	Rates []rule.Rate
	Bound *Bound // nil for the default
}

var defaultBound = Bound{Max: 1 << 16}

// An Engine is a lock around a state. Its methods take the lock, and those of the
// state need it held. It must not be copied after Init.
type Engine struct {
	mu     sync.Mutex // guards the state, and its records, runners and groups
	state  state
	errors Errors
	worker func() // work, made once so that starting a worker allocates nothing
}

// A state is the tasks of an engine. Its methods move a task from one part to
// another. Each part owns its fields, and keeps no reference to another.
type state struct {
	sched   sched.Scheduler[record]
	totals  Totals
	closed  bool
	dirty   bool // rest may have something to do
	ages    bool
	tracked bool // every task needs a record
	probes  bool

	backlog     backlog
	fast        fastPath
	permits     permits
	workers     workers
	clock       clock
	watches     watches
	brief       briefWaits
	names       names
	events      events
	claims      claims
	signals     signals
	waits       waits
	inspections inspections
	expiries    queue.Priority[record] // tasks with a MaxWait, by its end

	kit    *kit               // nil while it is idle
	queued []*record          // in this round of the lock
	spent  queue.List[record] // ended in this round
}

// Init readies the zero Engine.
func (e *Engine) Init(c *Config) {
	st := &e.state
	st.sched.Init(sched.Limits{
		Slots: c.Rules.Slots, Rates: c.Rules.Rates, PerKey: c.PerKey.Slots, KeyRates: c.PerKey.Rates,
		KeyRules: c.KeyRules, Aging: c.Aging, External: c.Store != nil,
	})
	st.backlog.Bound, st.backlog.perKey = *cmp.Or(c.Rules.Bound, &defaultBound), c.PerKey.Bound
	e.worker = e.work
	st.watches.listener = e
	st.events.observers = c.Observers
	e.errors = c.Errors
	st.probes = c.KeyRules != nil
	st.tracked = c.Observers != nil || c.KeyRules != nil || c.Store != nil || c.Aging > 0
	st.ages = c.Aging > 0
	if c.Store != nil {
		st.claims.changes = new(backend.Changes)
		st.claims.member = c.Store.Join(backend.Limits{
			Limit: c.Rules.Slots, Rates: windowsOf(c.Rules.Rates), PerKey: c.PerKey.Slots, KeyRates: windowsOf(c.PerKey.Rates),
		}, e.hear)
	}
}

// Tracked reports whether every task needs a record, even one without options.
func (e *Engine) Tracked() bool { return e.state.tracked }

// Probes reports whether a rule may ask for a task from far down the queue.
func (e *Engine) Probes() bool { return e.state.probes }

// lock takes the lock, and brings the counts and the time up to date.
func (e *Engine) lock() *state {
	e.mu.Lock()
	e.state.catchUp()
	return &e.state
}

// look is lock, for one who must not find a cancelled task among the brief waits.
func (e *Engine) look() *state {
	st := e.lock()
	st.brief.prolong(st, rule.Never)
	st.dispatch()
	return st
}

// now returns the time, which is read once in a round of the lock.
func (st *state) now() rule.Time {
	now := st.clock.now()
	st.sched.SetTime(now)
	return now
}

// unlock starts what may start, and releases the lock.
func (e *Engine) unlock() {
	e.state.dispatch()
	e.leave()
}

// dispatch gives slots to every task that may have them, and room to blocked
// producers. It is the only place that asks the scheduler who is next.
func (st *state) dispatch() {
	for st.fast.record == nil && st.sched.Contended() {
		next := st.sched.Next()
		if next == nil {
			break
		}
		if r := next.Owner; !next.Resuming() && r.task.Ctx.Err() != nil {
			st.cancelled(r) // ahead of its watch
		} else {
			st.admit(r)
		}
	}
	for st.backlog.blocked.Len()+len(st.backlog.opened) > 0 {
		r := st.backlog.unblock()
		if r == nil {
			break
		}
		st.accept(r)
		st.queued = append(st.queued, r)
	}
	for i, r := range st.queued {
		st.queued[i] = nil
		if r.place.Waiting() {
			st.brief.add(st, r)
			if r.accepted {
				st.emit(r, Held, nil)
			}
		}
	}
	if st.queued = st.queued[:0]; cap(st.queued) > 1024 {
		st.queued = nil
	}
}

// leave is the rest of unlock: it releases the lock, and then does what must
// not be done under it.
func (e *Engine) leave() {
	if outbox := e.leaveQuietly(); outbox != nil {
		e.deliver(outbox, false)
	}
}

// unlockLast is unlock for a caller that loses nothing if a callback ends its goroutine.
func (e *Engine) unlockLast() {
	e.state.dispatch()
	if outbox := e.leaveQuietly(); outbox != nil {
		e.deliver(outbox, true)
	}
}

// leaveQuietly is leave, but returns the callbacks that are to be made.
func (e *Engine) leaveQuietly() []delivery {
	st := &e.state
	for st.brief.tasks.Len() > 0 && st.brief.review(st) {
		st.dispatch()
	}
	if st.claims.member != nil {
		st.claims.send(max(st.backlog.waiting-st.sched.Counts().Admitted, 0))
	}
	for r := range st.spent.All {
		r.clear()
		st.kit.records.Put(r)
	}
	st.spent, st.dirty = queue.List[record]{}, true
	if st.idle() {
		st.rest()
	} else if at := st.wakeAt(); at != 0 {
		st.clock.setAlarm(at, e)
	}
	// One worker starts at a time, and starts the next if work remains. A
	// goroutine for each free slot would mostly find that short tasks were gone.
	start := !st.workers.starting && st.hasWork()
	if start {
		st.workers.starting = true
	}
	outbox := st.events.outbox
	if outbox != nil {
		st.events.outbox = nil
	}
	st.clock.fresh = false
	e.mu.Unlock()
	if start {
		go e.worker()
	}
	return outbox
}

// idle revokes the permits: it is asked before a timer or a channel is kept, and
// a task that ended without the lock would leave that behind.
func (st *state) idle() bool {
	st.permits.revokeAll(st)
	c := st.sched.Counts()
	return c.Running+c.Tasks+st.signals.busy+st.events.delivering == 0
}

// rest lets go of what a busy engine keeps for speed, and wakes Wait. Nothing
// that stays may be a timer or a channel, which would tie it to a synctest bubble.
func (st *state) rest() {
	st.dirty = false
	st.backlog.slackUntil = 0
	st.waits.rest()
	st.inspections.ring()
	st.clock.stopAlarm()
	st.watches.stopSpare()
	st.workers.trim()
	if st.kit != nil && st.workers.granted.Len() == 0 {
		st.kit.giveBack(st)
	}
	st.signals.rest()
}

// wakeAt returns when time alone next changes something, or 0.
func (st *state) wakeAt() rule.Time {
	at := rule.Earliest(st.sched.WakeAt(), rule.Earliest(st.backlog.slackUntil, st.waits.checkAt))
	if st.brief.fast {
		at = rule.Earliest(at, st.brief.endsAt())
	}
	if in := &st.inspections; in.due != nil {
		if in.dueAt == 0 {
			in.dueAt = st.now() + moment
		}
		at = rule.Earliest(at, in.dueAt)
	}
	if st.expiries.Len() > 0 {
		r := st.expiries.First()
		at = rule.Earliest(at, rule.Time(r.rare.expiry.Order))
	}
	return at
}

// ring is called when the alarm goes off.
func (e *Engine) ring() {
	st := e.lock()
	defer e.unlock()
	st.clock.alarmAt = 0
	if st.now() >= st.backlog.slackUntil {
		st.backlog.slackUntil = 0
	}
	st.brief.prolong(st, st.now()-moment)
	st.sched.Wake(func(t *sched.Task[record]) { st.fast.last, st.queued = nil, append(st.queued, t.Owner) })
	st.dispatch() // a task that can start just in time does
	for r := st.expiries.First(); r != nil && rule.Time(r.rare.expiry.Order) <= st.now(); r = st.expiries.First() {
		st.giveUpWaiting(r, ErrBusy, nil)
	}
	if st.inspections.dueAt <= st.now() {
		st.inspections.ring()
	}
	if at := st.waits.checkAt; at != 0 && at <= st.now() {
		st.waits.breakDeadlocks(st)
	}
}
