package engine

import (
	"github.com/atmost/atmost/internal/rule"
	"github.com/atmost/atmost/internal/sched"
)

// finish ends the attempt of by: it frees the slots, and settles the task or
// queues it again. It reports whether the task goes on.
func (st *state) finish(by *runner, o *Outcome) (again bool) {
	by.end()
	if o.Err == nil {
		st.totals.Succeeded++
	} else {
		st.totals.Failed++
	}
	if by.record != nil {
		return by.record.finish(st, o)
	}
	st.sched.CountPlain(by.task.depth, -1)
	if o.signals() || st.sched.NeedsTime() {
		st.judge(nil, o.forRules(nil))
	}
	if o.Err != nil {
		st.waits.failed(&by.task)
	}
	by.task.settle(o)
	return false
}

// finish is the rest of state.finish, for a task that has a record.
func (r *record) finish(st *state, o *Outcome) (again bool) {
	x := r.rare
	x.interrupt.close(o)
	if x.name.unique != "" && r.runner != nil && o.Err != nil && !o.Panicked && r.task.Ctx.Err() != nil {
		x.name.abandoned = true // a Do ends with its caller's context, whoever has joined
	}
	st.claims.release(r)
	st.emit(r, Finished, o.Err)
	var v rule.Verdict
	if o.Err != nil || !st.sched.Release(&r.place) {
		v = st.judge(r, o.forRules(r))
	}
	if v.Err != nil {
		o.Err = v.Err
	}
	if o.Err != nil && !o.Final && !v.Final && !o.last && r.wanted() && (v.Free || max(x.retry.Backoff.Spent, v.Spent) < x.retry.Retries) {
		st.retry(r, o, &v)
		return true
	}
	if o.Err != nil {
		st.waits.failed(&r.task)
	}
	st.share(r, o)
	r.task.settle(o)
	st.forget(r)
	return false
}

// judge tells the rules about the attempt of r, which is nil for a plain job,
// and carries out what their verdict means for its key.
func (st *state) judge(r *record, o rule.Outcome) rule.Verdict {
	if o.Wait > 0 || o.Kind == rule.Closed {
		st.now()
	}
	var place *sched.Task[record]
	var key string
	if r != nil {
		place, key = &r.place, r.place.Key()
	}
	v := st.sched.Report(place, &o)
	if st.claims.member != nil {
		if st.claims.pause(key, v.Pause); o.Kind == rule.Refused {
			st.claims.recall(st, &key) // they were admitted on what was known before
		}
	}
	if v.GiveUp != nil {
		st.dropWhere(func(r *record) error {
			if r.place.Key() == key && !r.place.Spared(&v) {
				return v.GiveUp
			}
			return nil
		})
	}
	return v
}

// retry queues r again.
func (st *state) retry(r *record, o *Outcome, v *rule.Verdict) {
	x, delay := r.own(), v.Delay
	if x.lastErr = o.Err; !v.Free {
		x.retry.Backoff.Spent = max(x.retry.Backoff.Spent, v.Spent)
		// A pause that the downstream asked for takes the place of the backoff.
		if o.Wait == 0 {
			delay = x.retry.Backoff.Wait()
		}
		x.retry.Backoff.Spent++
	}
	if delay > 0 {
		r.place.SetDue(rule.After(st.now(), delay))
	}
	r.await()
	st.requeue(r)
}

// requeue gives a place to an accepted task that has none. It needs no room.
func (st *state) requeue(r *record) {
	st.enlist(r)
	st.promoteMember(r, r.place.Key())
	st.sched.Enqueue(&r.place)
	st.fast.last = nil
	st.queued = append(st.queued, r)
	st.waits.suspectDeadlock(st) // it, or a probe, may now be first in its lane
	if err := st.unfit(r, r.place.Key()); err != nil {
		st.drop(r, err)
	}
}

// drop ends a task that has not started, and all who joined it, with err.
func (st *state) drop(r *record, err error) {
	if r.accepted {
		for joiner := range r.rare.name.joiners.All {
			st.withdraw(joiner, err)
		}
	}
	st.withdraw(r, err)
}

// dropWhere drops each waiting task for which reason returns an error.
func (st *state) dropWhere(reason func(*record) error) {
	for r := range st.backlog.all {
		if err := reason(r); err != nil {
			st.drop(r, err)
		}
	}
}

// withdraw ends a task that has not started with err. Those who joined it go on.
func (st *state) withdraw(r *record, err error) {
	for r.place.Ahead() > 0 {
		st.dropAhead(r, err)
	}
	replaced := err == ErrReplaced //nolint:errorlint // not a cancellation that was caused by it
	if last := r.rare.lastErr; last != nil {
		err = &retryError{err, last}
	}
	if r.rare.name.joined {
		st.names.leave(r)
	} else {
		st.claims.release(r)
		st.sched.Remove(&r.place)
		st.backlog.remove(r)
	}
	if r.accepted {
		st.backlog.slackUntil = 0
		st.totals.Dropped++
		st.emit(r, Dropped, err)
		if x := r.rare; x.onDrop != nil && x.lastErr == nil {
			st.events.drop(r.task.Group, x.onDrop, err)
		}
		r.task.settle(&Outcome{Err: err, replaced: replaced})
	} else {
		st.totals.Refused++
		st.settleRefused(&r.task, r.rare.onDrop, err)
	}
	r.tell(err)
	st.forget(r)
}

// dropAhead ends the first job ahead of r with err.
func (st *state) dropAhead(r *record, err error) {
	t := r.popAhead()
	st.skip(r, 1)
	st.totals.Dropped++
	t.settle(&Outcome{Err: err})
}

// forget lets go of a task that has settled. Its record stays readable until the
// lock is about to be released.
func (st *state) forget(r *record) {
	st.brief.remove(st, r)
	st.fast.forget(r)
	if r.indexed {
		st.waits.byJob.Delete(r.task.Job)
	}
	if r.rare != &common {
		r.rare.expiry.Leave()
		if next := st.names.remove(r); next != nil {
			st.takeOver(r, next)
		}
	}
	if !r.rare.name.joined {
		st.sched.Forget(&r.place)
	}
	st.waits.suspectDeadlock(st) // another task may now be first in its lane
	st.spent.Push(&r.listing, r)
}
