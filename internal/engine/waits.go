package engine

import (
	"math"
	"slices"
	"time"

	"github.com/atmost/atmost/internal/queue"
	"github.com/atmost/atmost/internal/rule"
	"github.com/atmost/atmost/internal/sched"
)

// waits knows which tasks wait for which others. A task becomes a subtask only
// when one waits for it, so a program that nests no waits pays nothing.
type waits struct {
	all queue.List[wait]

	// byJob has the Awaitable tasks that may be queued more than once. While
	// indexing it has all that wait, and they form no batches.
	byJob    queue.Map[Job, *record]
	indexing bool
	failFast queue.Map[Job, *wait]

	checkAt  rule.Time     // when to look for a deadlock, or 0
	interval time.Duration // that the size of the last look calls for
}

// A wait is one call that blocks the tasks of its goroutine.
type wait struct {
	engine   *Engine
	tasks    []*Context // of the engine
	target   Target
	rights   rights // that it has passed on
	deadlock chan error
	failed   bool // it has been sent the error
	link     queue.Link[wait]
}

// rights are what subtasks have from the tasks above them.
type rights struct {
	depth int16
	loans map[string]int16 // for each key that one of those has, the Loans of subtasks with it
}

func (rs *rights) of(key string) sched.Nesting {
	return sched.Nesting{Depth: rs.depth, Loans: rs.loans[key]}
}

// lend raises the loans of key to at least n, and reports whether they were lower.
func (rs *rights) lend(key string, n int16) bool {
	if n <= rs.loans[key] {
		return false
	}
	if rs.loans == nil {
		rs.loans = map[string]int16{}
	}
	rs.loans[key] = n
	return true
}

// add merges more into rs, and reports whether that added anything.
func (rs *rights) add(more *rights) bool {
	added := more.depth > rs.depth
	rs.depth = max(rs.depth, more.depth)
	for key, n := range more.loans {
		added = rs.lend(key, n) || added
	}
	return added
}

// fewLoans is how many are merged again without a thought for the cost.
const fewLoans = 16

// inherit adds the rights that the subtasks of the live task c have.
func (rs *rights) inherit(c *Context, perKey bool) {
	w := c.runner
	rs.depth = max(rs.depth, deeper(w.depth()))
	if !perKey {
		return
	}
	t := &w.task
	if r := w.record; r != nil {
		t = &r.task
		// A task that rs already knows of has passed its rights on through one below it.
		if key := r.place.Key(); key != "" && !rs.lend(key, deeper(r.place.Nesting().Loans)) && len(rs.loans) > fewLoans {
			return
		}
		if r.rare.rights != nil {
			rs.add(r.rare.rights)
		}
	}
	if s := t.scope(); s != nil && s.rights != nil {
		rs.add(s.rights)
	}
}

// grant gives rs to r, whose key that is.
func (rs *rights) grant(st *state, r *record, key string) {
	st.sched.Promote(&r.place, rs.of(key), math.MinInt)
	rs.bequeath(r)
}

// bequeath has r pass the loans of rs on to its own subtasks.
func (rs *rights) bequeath(r *record) {
	if s := r.task.scope(); len(rs.loans) == 0 || s != nil && s.rights == rs {
		return
	}
	x := r.own()
	if x.rights == nil {
		x.rights = new(rights)
	}
	x.rights.add(&rights{loans: rs.loans})
}

// beginWait makes target's tasks subtasks of c's, and has those lend their slots.
// It returns the wait, unless it blocks no task of this engine.
func (c *Caller) beginWait(st *state, target Target) *wait {
	var rs rights
	perKey := st.sched.Policy().Keyed()
	parents := slices.DeleteFunc(slices.Clone(c.tasks), func(t *Context) bool { return t.state() != st })
	here := len(parents)
	// Only a loan of its key makes an ancestor beyond the nearest matter.
	for p := parentOf(c.ctx, st); p.live(); p = parentOf(p.Context, st) {
		if parents = append(parents, p); !perKey {
			break
		}
	}
	for _, p := range c.carried {
		if p.state() == st && p.live() {
			parents = append(parents, p)
		}
	}
	if len(parents) == 0 {
		return nil
	}
	for _, p := range parents {
		rs.inherit(p, perKey)
	}
	target.promote(st, &rs)
	for _, p := range parents {
		p.want()
	}
	if here == 0 && parents[0].yielded() {
		here = 1 // a task in Yield is taken to wait for what is done with its context
	}
	if here == 0 {
		return nil
	}
	w := &wait{tasks: parents[:here], target: target, rights: rs, deadlock: c.deadlock}
	st.waits.all.Push(&w.link, w)
	if target.FailFast {
		for _, job := range target.Jobs {
			st.waits.failFast.Put(job, w)
		}
	}
	st.waits.suspectDeadlock(st)
	st.dispatch()
	if (target.CanFail || target.runner != nil) && st.sched.Counts().Running == 0 && st.waits.all.Len()+st.backlog.accepted.Len() <= smallCheck {
		st.waits.breakDeadlocks(st)
	}
	return w
}

// promote gives the rights to those of target's tasks that may yet wait.
func (target *Target) promote(st *state, rs *rights) {
	if s := target.Scope; s != nil {
		if s.rights == nil {
			s.rights = new(rights)
		}
		if !s.rights.add(rs) {
			return
		}
		rs = s.rights
	}
	for _, r := range target.records(st) {
		if r.rare.name.joined {
			rs.grant(st, st.names.leaderOf(r), r.rare.name.key)
		} else {
			rs.grant(st, r, r.place.Key())
		}
	}
}

// records returns those of target's tasks that may yet wait.
func (target *Target) records(st *state) (records []*record) {
	switch s := target.Scope; {
	case s != nil: // the members that wait all have the scope's context, and so one watch
		st.brief.prolong(st, rule.Never)
		if w := st.watches.byDone.Get(s.Done()); w != nil {
			for r := range w.tasks.All {
				if r.task.scope() == s {
					records = append(records, r)
				}
			}
		}
	case target.runner != nil:
		if r := target.runner.queued; r != nil {
			records = append(records, r)
		}
	default:
		st.waits.indexAwaitables(st)
		for _, job := range target.Jobs {
			if r := st.waits.byJob.Get(job); r != nil {
				records = append(records, r)
			}
		}
	}
	return records
}

// promoteMember gives r, which is about to be queued, the rights of its scope.
func (st *state) promoteMember(r *record, key string) {
	if scope := r.task.scope(); scope != nil && scope.rights != nil {
		scope.rights.grant(st, r, key)
	}
	if r.place.Nesting().Depth > 0 {
		st.waits.suspectDeadlock(st)
	}
}

func (ws *waits) index(r *record) {
	r.indexed = true
	ws.byJob.Put(r.task.Job, r)
}

// indexAwaitables gives each Awaitable job that waits a record of its own, by
// which it can be found.
func (ws *waits) indexAwaitables(st *state) {
	if ws.indexing {
		return
	}
	ws.indexing, st.fast.last = true, nil
	for r := range st.backlog.unaccepted {
		if r.task.Flags&Awaitable != 0 {
			ws.index(r)
		}
	}
	accepted := st.backlog.accepted
	st.backlog.accepted = queue.List[record]{}
	for r := range accepted.All {
		accepted.Remove(&r.listing)
		if r.task.Flags&Awaitable != 0 {
			for r.place.Ahead() > 0 {
				ws.split(st, r)
			}
			ws.index(r)
		}
		st.backlog.accepted.Push(&r.listing, r)
	}
}

// split gives the first job of the batch r a record, in the same place.
func (ws *waits) split(st *state, r *record) {
	t := r.popAhead()
	first := newRecord(st, &t, nil)
	first.since = r.since
	first.place.TakePlaceOf(&r.place)
	st.skip(r, 1)
	st.sched.Add(&first.place, "")
	st.sched.Enqueue(&first.place)
	st.backlog.add(first)
	st.watches.add(first)
	ws.index(first)
}

func (ws *waits) remove(w *wait) {
	ws.all.Remove(&w.link)
	if w.target.FailFast {
		for _, job := range w.target.Jobs {
			if ws.failFast.Get(job) == w {
				ws.failFast.Delete(job)
			}
		}
	}
}

// failed is for a task that is about to settle with an error. If that ends a wait,
// the waiting task asks for its slots before another subtask can take them: it may
// be about to cancel the others.
func (ws *waits) failed(t *Task) {
	if t.Flags&Awaitable != 0 {
		if w := ws.failFast.Get(t.Job); w != nil && w.tasks[0].live() && w.tasks[0].runner.absence.offers == 1 {
			w.tasks[0].askBack()
		}
	}
}

func (ws *waits) rest() { ws.indexing, ws.checkAt = false, 0 }
