package sched

import (
	"github.com/atmost/atmost/internal/queue"
	"github.com/atmost/atmost/internal/rule"
)

// A level is the tasks of one depth: those that no task waits for, their
// subtasks, and so on.
//
// A task that waits for subtasks lends its slots. They are then free, but still
// count as open at its level, and no level opens more than the limit. So they can
// only serve deeper tasks, and parents do not pile up.
type level[T any] struct {
	ready   queue.Priority[lane[T]] // lanes whose first task waits only for the limiter, by turn
	held    queue.Priority[lane[T]] // lanes that wait for a time, by that time
	delayed queue.Priority[Task[T]] // by due time

	open    int // slots that its tasks hold or have lent
	lent    int
	yielded int // slots that its tasks have given up for now
	passed  int // starts that deeper levels have had ahead of it
}

// levels decides which lane is next.
type levels[T any] struct {
	top      level[T]
	nested   []*level[T]
	resuming queue.Priority[lane[T]] // ready lanes of tasks that want their slots back
	aging    aging[T]
	ready    int   // lanes, at all levels
	turn     int64 // of the latest lane to become ready
}

// deepest is the level that all tasks from that depth on share.
const deepest = 16

// overtakes is how many starts subtasks may have ahead of a level, for each slot
// that its tasks have yielded beyond the limit. More would let fewer parents pile
// up, and make other callers wait longer behind a parent that never ends.
const overtakes = 16

// at returns the level of that depth, making it if need be.
func (ls *levels[T]) at(depth int16) *level[T] {
	if depth == 0 {
		return &ls.top
	}
	for len(ls.nested) < min(int(depth), deepest) {
		ls.nested = append(ls.nested, new(level[T]))
	}
	return ls.nested[min(depth, deepest)-1]
}

// all yields the levels from the deepest up.
func (ls *levels[T]) all(yield func(*level[T]) bool) {
	for i := len(ls.nested) - 1; i >= 0; i-- {
		if !yield(ls.nested[i]) {
			return
		}
	}
	yield(&ls.top)
}

// first returns the task that is to have the next slots, or nil.
//
// Deeper levels go first, so that started parents finish before new ones begin,
// but a level that has been passed often enough has a turn.
func (ls *levels[T]) first(limit int) (first *Task[T]) {
	if l := ls.resuming.First(); l != nil {
		return l.queue.First()
	}
	if len(ls.nested) == 0 && ls.top.lent == 0 && ls.ready > 0 {
		return ls.top.ready.First().queue.First()
	}
	// A nested level is full only while a deeper one can get on. Otherwise its
	// parents might all be waiting for a task whose subtasks it keeps out.
	progress := false
	for v := range ls.all {
		if l := v.ready.First(); l != nil {
			t, patience := l.queue.First(), 1
			if v.yielded > 0 && t.Weight > limit-v.open-v.yielded {
				patience = overtakes * v.yielded
			}
			full := v.lent > 0 && t.Weight > limit-v.open && (progress || v == &ls.top)
			if !full && (first == nil || v.passed >= patience) {
				first = t
			}
		}
		progress = progress || v.open > v.lent || v.ready.Len()+v.held.Len()+v.delayed.Len() > 0
	}
	return first
}

// served notes that a task of that depth has been admitted.
func (ls *levels[T]) served(depth int16) {
	ls.at(depth).passed = 0
	for d := range min(depth, deepest) {
		if v := ls.at(d); v.ready.Len() > 0 {
			v.passed++
		}
	}
}

// unplace takes l out of the running.
func (ls *levels[T]) unplace(l *lane[T]) {
	if l.ready {
		l.ready = false
		ls.ready--
		if l.aging != nil {
			l.aging.Leave()
		}
	}
	l.entry.Leave()
}

// place puts l, whose first task is t, where h says that it belongs: ready, held
// until some time, or in neither until a task of its key ends.
func (ls *levels[T]) place(l *lane[T], t *Task[T], h rule.Hold, now rule.Time) {
	v := ls.at(t.nesting.Depth)
	if h.Reason != rule.NotHeld {
		if ls.unplace(l); h.Until != 0 {
			l.entry.Rank = queue.Rank{Order: int64(h.Until)}
			v.held.Push(&l.entry, l)
		}
		return
	}
	r := queue.Rank{Depth: int(t.nesting.Depth), Priority: ls.aging.rank(l, t, now), Order: l.entry.Order}
	if t.resuming {
		r.Depth, r.Priority = 0, 0
	}
	if !l.ready {
		l.ready = true
		ls.ready++
		ls.turn++
		r.Order = ls.turn
	} else if r == l.entry.Rank {
		return
	}
	l.entry.Leave()
	if l.entry.Rank = r; t.resuming {
		ls.resuming.Push(&l.entry, l)
	} else {
		v.ready.Push(&l.entry, l)
	}
}

// wakeAt returns the earliest time for which a lane or a task waits, or 0.
func (ls *levels[T]) wakeAt() (at rule.Time) {
	for v := range ls.all {
		if t := v.delayed.First(); t != nil {
			at = rule.Earliest(at, t.Due())
		}
		if l := v.held.First(); l != nil {
			at = rule.Earliest(at, rule.Time(l.entry.Order))
		}
	}
	return at
}
