package engine

import (
	"fmt"
	"math"

	"github.com/atmost/atmost/internal/queue"
)

// names knows tasks by their Unique and Debounce names.
//
// A Unique name has one leader, an ordinary task, and any number of joiners,
// which the scheduler never sees and which get the leader's result.
type names struct {
	leaders   queue.Table[record]
	debounced queue.Map[keyed, *record]
	joiners   int
}

// A keyed name means the same only within one key, so that no tenant can get or
// replace the work of another.
type keyed struct{ key, name string }

// A name is a record's side of that.
type name struct {
	key, unique, debounce string
	leading               queue.Node[record] // its hash is set for a joiner too
	joiners               queue.List[record]
	joined                bool
	superseded            bool // a newer task has taken its Debounce name
	abandoned             bool // a running leader that was cancelled because all had left
}

func (n *name) set(o *Ordering) {
	if n.key, n.unique, n.debounce = o.Key, o.Unique, o.Debounce; n.unique != "" {
		if n.leading.Hash = queue.Hash(n.unique); n.key != "" {
			n.leading.Hash = 31*n.leading.Hash + queue.Hash(n.key)
		}
	}
}

// maxJoiners is the least number of joiners that outside producers may add.
const maxJoiners = 1 << 16

// A Cell is embedded in a Job that has a result, so that joiners can share it.
type Cell[T any] struct{ Value T }

// A valued job has a Cell, whose type the engine does not know.
type valued interface {
	// copyFrom takes the result of leader. With check set it only reports
	// whether it could.
	copyFrom(leader Job, check bool) bool
}

// Self returns c, so that the Job that embeds it can be asked for it.
func (c *Cell[T]) Self() *Cell[T] { return c }

func (c *Cell[T]) copyFrom(leader Job, check bool) bool {
	from, ok := leader.(interface{ Self() *Cell[T] })
	if ok && !check {
		c.Value = from.Self().Value
	}
	return ok
}

// leaderOf returns the leader of r's Unique name, or nil.
func (ns *names) leaderOf(r *record) *record {
	if n := &r.rare.name; n.unique != "" {
		return ns.leaders.Find(n.leading.Hash, func(l *record) bool { return l.rare.name.unique == n.unique && l.rare.name.key == n.key })
	}
	return nil
}

// add gives r its names.
func (ns *names) add(r *record) {
	n := &r.rare.name
	if n.unique != "" && !n.joined {
		ns.leaders.Add(&n.leading, r)
	}
	if n.debounce != "" {
		ns.debounced.Put(keyed{n.key, n.debounce}, r)
	}
}

// remove frees r's names. If it leaves joiners behind, it returns the first,
// which has taken over the others.
func (ns *names) remove(r *record) (next *record) {
	n := &r.rare.name
	if n.debounce != "" && ns.debounced.Get(keyed{n.key, n.debounce}) == r {
		ns.debounced.Delete(keyed{n.key, n.debounce})
	}
	if n.unique == "" || n.joined {
		return nil
	}
	if next = n.joiners.First(); next != nil {
		ns.leave(next)
	}
	if ns.leaders.Remove(&n.leading); next == nil {
		return nil
	}
	successor := &next.rare.name
	successor.joined, successor.joiners, n.joiners = false, n.joiners, queue.List[record]{}
	ns.leaders.Add(&successor.leading, next)
	return next
}

// leave takes a joiner from its leader.
func (ns *names) leave(r *record) {
	ns.leaderOf(r).rare.name.joiners.Remove(&r.listing)
	ns.joiners--
}

// mismatch reports a leader whose result r could not take.
func (r *record) mismatch(leader *record) error {
	_, leaderHasValue := leader.task.Job.(valued)
	if j, ok := r.task.Job.(valued); ok && j.copyFrom(leader.task.Job, true) || !ok && !leaderHasValue {
		return nil
	}
	return fmt.Errorf("atmost: Unique(%q): a task of that name has another result type", r.rare.name.unique)
}

// addsNothingTo reports whether r would leave when leader does, and would tell
// nobody anything new. It then needs no memory, however often it is repeated.
func (r *record) addsNothingTo(leader *record) bool {
	_, hasValue := r.task.Job.(valued)
	return !hasValue && r.runner == nil && r.rare.onDrop == nil && r.rare.expiry.Order|leader.rare.expiry.Order == 0 && r.task.Group == leader.task.Group &&
		leader.accepted && leader.rare.name.debounce == "" && r.task.Ctx.Done() == leader.task.Ctx.Done()
}

// wanted reports whether anybody would have r tried again.
func (r *record) wanted() bool {
	n := &r.rare.name
	return !n.abandoned && !n.superseded && (r.task.Ctx.Err() == nil || n.joiners.Len() > 0)
}

// abandonIfUnwanted cancels a running leader, which may be nil, once everybody
// has left it.
func (r *record) abandonIfUnwanted(cause error) {
	if r != nil && r.runner == nil && r.place.Started() && r.rare.name.joiners.Len() == 0 && r.task.Ctx.Err() != nil {
		r.rare.name.abandoned = true
		r.rare.interrupt.fire(cause)
	}
}

// join makes r wait for leader's result, or says why it cannot.
func (st *state) join(r, leader *record) error {
	if !r.noWait {
		st.sched.Promote(&leader.place, r.place.Nesting(), r.place.Priority())
		st.backlog.rerank(leader)
	}
	switch {
	case r.noWait && (!leader.place.Started() || leader.rare.name.abandoned):
		return ErrBusy
	case r.addsNothingTo(leader):
		r.task.settle(&Outcome{})
		return nil
	case st.names.joiners >= max(st.backlog.Max, maxJoiners) && r.task.Flags&(pastCap|Blocking) == 0:
		return ErrQueueFull
	}
	r.rare.name.joined, r.accepted = true, true
	leader.rare.name.joiners.Push(&r.listing, r)
	st.names.joiners++
	st.names.add(r)
	st.brief.add(st, r)
	st.register(r)
	if leader.place.Started() {
		r.rare.expiry.Leave()
	}
	return nil
}

// share gives the leader's outcome to its joiners. Those who joined after it
// was abandoned have no use for that, and stay to take over.
func (st *state) share(leader *record, o *Outcome) {
	if leader.rare.name.abandoned {
		return
	}
	for r := range leader.rare.name.joiners.All {
		if j, ok := r.task.Job.(valued); ok {
			j.copyFrom(leader.task.Job, false)
		}
		st.names.leave(r)
		r.task.settle(o)
		r.tell(o.Err)
		st.forget(r)
	}
}

// takeOver queues the joiner that has taken over from a leader.
func (st *state) takeOver(leader, r *record) {
	if leader.rare.lastErr != nil {
		r.place.SetDue(leader.place.Due()) // the backoff still applies
	}
	if r.place.Due() == 0 && leader.place.Due() == 0 {
		r.place.TakePlaceOf(&leader.place)
	} else {
		st.now()
	}
	st.sched.Promote(&r.place, leader.place.Nesting(), math.MinInt) // whoever waits for a joiner now waits for r
	st.sched.Add(&r.place, r.rare.name.key)
	r.rare.expiry.Leave()
	st.register(r) // its MaxWait counts again
	st.requeue(r)
}

// replace ends the waiting task that has r's Debounce name, and reports whether
// that made room in the queue.
func (st *state) replace(r *record) bool {
	old := st.names.debounced.Get(keyed{r.rare.name.key, r.rare.name.debounce})
	if old == nil {
		return false
	}
	if old.place.Started() {
		old.rare.name.superseded = true // a retry must not undo the newer task's work
		return false
	}
	room, leader := old.accepted && !old.rare.name.joined, st.names.leaderOf(old)
	st.withdraw(old, ErrReplaced)
	leader.abandonIfUnwanted(ErrReplaced)
	return room
}
