package engine

import "context"

// admit gives slots to the next job of r, which the scheduler has chosen.
func (st *state) admit(r *record) {
	if !r.accepted && r.task.Index > 0 {
		st.accept(r)
	}
	if r.place.Ahead() > 0 {
		t := r.popAhead()
		st.backlog.countAhead(r, -1)
		st.sched.Admit(&r.place)
		st.grant(&t, nil)
		if r.ahead == nil { // a Map is not the oldest while it moves
			st.backlog.add(r)
		}
		return
	}
	st.sched.Admit(&r.place)
	if st.claims.member == nil || r.unclaimed {
		r.unclaimed = false
		st.start(r)
		return
	}
	if !r.accepted && !r.noWait {
		st.accept(r) // it would have started, so it needs no room
	}
	st.claims.add(r)
}

// start begins an attempt of r, or ends its Yield. It has its slots.
func (st *state) start(r *record) {
	if r.place.Resuming() {
		st.sched.Start(&r.place)
		st.workers.away--
		r.tell(nil)
		return
	}
	if !r.accepted {
		st.accept(r)
	}
	st.backlog.remove(r)
	st.fast.forget(r)
	r.since = 0
	r.rare.expiry.Leave()
	st.brief.remove(st, r)
	st.launch(r)
}

// launch hands r, which has its slots and no place in the queue, to a runner.
func (st *state) launch(r *record) {
	st.sched.Start(&r.place)
	switch {
	case r.rare.name.unique != "" && r.runner == nil: // it ends only once all who want it have left
		r.own().interrupt.open(context.WithoutCancel(r.task.Ctx))
		st.watches.add(r)
	case st.claims.member != nil:
		r.own().interrupt.open(r.task.Ctx)
	}
	for joiner := range r.rare.name.joiners.All {
		joiner.rare.expiry.Leave()
	}
	st.emit(r, Started, nil)
	if r.runner == nil {
		st.grant(&r.task, r)
		return
	}
	st.totals.Started++
	r.runner.take(&r.task, r)
	r.tell(nil)
}

// grant hands a task that has started to the workers. From here on it is sure
// to run. r is nil for a plain job.
func (st *state) grant(t *Task, r *record) {
	st.totals.Started++
	st.equip()
	st.workers.add(t, r)
}

// An interrupt lets the engine cancel an attempt.
type interrupt struct {
	ctx    context.Context // nil if the attempt runs with its task's
	cancel context.CancelCauseFunc
	cause  error
}

func (i *interrupt) open(parent context.Context) { i.ctx, i.cancel = context.WithCancelCause(parent) }

func (i *interrupt) fire(cause error) {
	i.cause = cause
	i.cancel(cause)
}

// close ends the attempt's context, and adds the cause of an interruption to o.
func (i *interrupt) close(o *Outcome) {
	if i.ctx == nil {
		return
	}
	if i.cancel(nil); i.cause != nil && o.Err != nil {
		o.Err = &interruptedError{o.Err, i.cause}
	}
	*i = interrupt{}
}
