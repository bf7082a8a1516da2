package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/atmost/atmost/internal/sched"
)

// This file has the calls that act on a whole engine. Package atmost documents them.

// signals wake those who wait for the engine as a whole.
type signals struct {
	busy   int           // reasons not to be idle, besides tasks
	idle   chan struct{} // closed when the engine is next idle
	raised chan struct{} // closed when the limit is next raised
}

func (s *signals) rest() {
	if s.idle != nil || s.raised != nil {
		s.raised = nil
		notify(&s.idle)
	}
}

// listen returns *c, making it if need be.
func listen(c *chan struct{}) <-chan struct{} {
	if *c == nil {
		*c = make(chan struct{})
	}
	return *c
}

// notify wakes all who listen to *c.
func notify(c *chan struct{}) {
	if *c != nil {
		close(*c)
		*c = nil
	}
}

func (e *Engine) SetLimit(n int) {
	st := e.lock()
	defer e.unlock()
	if st.claims.member != nil {
		st.claims.changes.Limit = n
	}
	st.setLimit(n)
}

func (st *state) setLimit(n int) {
	old := st.sched.Counts().Limit
	if st.sched.SetLimit(n); n < old {
		st.dropWhere(func(r *record) error { return st.unfit(r, r.place.Key()) })
	} else if n > old {
		notify(&st.signals.raised)
	}
}

// SetRules replaces the rules of a key, or with "" those of the limiter but for its
// slots. With nil, the key has those of all others again.
func (e *Engine) SetRules(key string, rules *Rules) {
	st := e.lock()
	defer e.unlock()
	st.now()
	var limits *sched.KeyLimits
	b := &st.backlog
	switch {
	case rules == nil:
		b.byKey.Delete(key)
	case key == "":
		b.setBound(*cmp.Or(rules.Bound, &defaultBound))
	default:
		b.byKey.Put(key, cmp.Or(rules.Bound, &noBound))
	}
	if rules != nil {
		limits = &sched.KeyLimits{Slots: rules.Slots, Rates: rules.Rates}
	}
	st.claims.setRules(key, limits)
	st.setRules(key, limits)
}

func (st *state) setRules(key string, limits *sched.KeyLimits) {
	st.sched.SetLimits(key, limits)
	unfit := func(r *record) error { return st.unfit(r, r.place.Key()) }
	if key == "" {
		st.dropWhere(unfit)
		return
	}
	waiting, all := st.sched.Queued(key)
	if !all { // some are delayed or have a claim, and only the backlog knows those
		waiting = slices.DeleteFunc(slices.Collect(st.backlog.all), func(r *record) bool { return r.place.Key() != key })
	}
	st.backlog.reseat(key, waiting)
	for _, r := range waiting {
		if err := unfit(r); err != nil {
			st.drop(r, err)
		}
	}
	st.waits.suspectDeadlock(st)
}

// WatchLimit returns the limit, and a channel that is closed if it is raised
// before the engine is next idle.
func (e *Engine) WatchLimit() (int, <-chan struct{}) {
	e.mu.Lock() // neither depends on the fast path
	st := &e.state
	defer e.mu.Unlock()
	if st.idle() {
		return st.sched.Counts().Limit, nil
	}
	st.dirty = true
	return st.sched.Counts().Limit, listen(&st.signals.raised)
}

// KeepBusy adds 1 or -1 to the reasons for which the engine is not idle.
func (e *Engine) KeepBusy(n int) {
	st := e.lock()
	defer e.unlock()
	st.signals.busy += n
}

func (e *Engine) SetPaused(paused bool) {
	st := e.lock()
	defer e.unlock()
	if st.sched.SetPaused(paused); paused {
		st.claims.recall(st, nil)
	}
}

func (e *Engine) Clear() int {
	st := e.look()
	defer e.unlock()
	n := st.backlog.waiting + st.backlog.exempt
	for r := range st.backlog.accepted.All {
		st.drop(r, ErrCleared)
	}
	return n
}

// Close refuses new work from outside, that of blocked producers too.
func (e *Engine) Close() {
	st := e.lock()
	defer e.unlock()
	st.closed = true
	for r := range st.backlog.unaccepted {
		if r.task.Flags&PastShutdown == 0 {
			st.withdraw(r, ErrClosed)
		}
	}
}

var errWaitInTask = fmt.Errorf("%w: a task cannot wait for its own limiter to be idle; use a Group", ErrDeadlock)

func (e *Engine) Wait(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	e.GiveWay()
	st := e.lock()
	idle := st.idle()
	if e.unlock(); !idle {
		if err := e.awaitIdle(ctx); err != nil {
			return err
		}
	}
	if st.claims.member == nil {
		return nil
	}
	err := st.claims.member.Flush(ctx)
	if err != nil && ctx.Err() != nil {
		return Cancellation(ctx)
	}
	return err
}

func (e *Engine) awaitIdle(ctx context.Context) error {
	w := Waiter{Engine: e, Ctx: ctx}
	// The context of a Slot is all that tells of its holder.
	if c := parentOf(ctx, &e.state); c.live() && c.ofSlot || w.Caller() != nil && e.state.runsOneOf(w.Caller().tasks) {
		return errWaitInTask
	}
	idle, began := listen(&e.lock().signals.idle), time.Now()
	e.unlock()
	defer w.End()
	if _, ok, _ := Block(&w, idle, ctx.Done()); !ok {
		select {
		case <-idle:
		default:
			return e.Explain(ctx, began, "the limiter to be idle")
		}
	}
	return nil
}

// Share returns how many tasks one caller may queue ahead without holding up
// others. Under aging, all of them would come to outrank a newcomer.
func (e *Engine) Share() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.state.ages {
		return 0
	}
	return e.state.backlog.Max / 2
}
