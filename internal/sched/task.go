package sched

import (
	"github.com/atmost/atmost/internal/queue"
	"github.com/atmost/atmost/internal/rule"
)

// A Task is what the scheduler knows of one. It lives inside its Owner.
type Task[T any] struct {
	Owner  *T
	Weight int

	// ahead counts the jobs that stand in front of the task's own, at consecutive
	// places. Each weighs 1, has no key, and leaves as a plain job.
	ahead int

	entry    queue.Entry[Task[T]] // in its lane; keeps the order while outside
	key      *key[T]
	history  *rule.History
	timer    *queue.Entry[Task[T]] // among the delayed; its Order is the due time
	extra    *extra
	priority int

	nesting  Nesting
	counted  Nesting // as it was when it got the slots that it holds or has lent
	state    State
	placing  placing
	resuming bool // it has started before, and only wants its slots back
	lends    bool // while it is without its slots, they are kept for subtasks
	parked   bool // it has its key's slots but not the limiter's
}

// extra is what a Task needs only for budgets and aging.
type extra struct {
	costs    rule.Costs
	first    [1]rule.Cost // room for the usual list
	queuedAt rule.Time
}

func (t *Task[T]) own() *extra {
	if t.extra == nil {
		t.extra = new(extra)
	}
	return t.extra
}

// Costs returns t's, which may be nil.
func (t *Task[T]) Costs() *rule.Costs {
	if t.extra == nil || t.extra.costs.List == nil {
		return nil
	}
	return &t.extra.costs
}

// AddCost must come before Add, or else reserve nothing.
func (t *Task[T]) AddCost(name string, reserved int) {
	x := t.own()
	if x.costs.List == nil {
		x.costs.List = x.first[:0]
	}
	x.costs.List = append(x.costs.List, rule.Cost{Name: name, Reserved: reserved})
}

// A Nesting says how deep a task lies below those that wait for it.
type Nesting struct {
	Depth int16
	Loans int16 // the depth among the tasks of its own key
}

// rank orders a lane. A task that may borrow a slot of its key must not stand
// behind one that may not.
func (n Nesting) rank() int { return int(n.Loans)<<15 | int(n.Depth) }

// A State is how far a Task has got.
type State uint8

const (
	Outside   State = iota // not added, or between attempts
	Delayed                // not yet due
	Queued                 // due, and without slots
	Admitted               // it has slots, and has not started
	Running                // it has slots, and has started
	Suspended              // it has started, and given up its slots for now
)

// A placing says where a task next joins its lane.
type placing uint8

const (
	atBack    placing = iota
	samePlace         // at the order that it has
	nextPlace         // one place after that
)

// State returns how far t has got.
func (t *Task[T]) State() State { return t.state }

// Waiting reports whether t has an attempt that has yet to start.
func (t *Task[T]) Waiting() bool { return t.state >= Delayed && t.state <= Admitted && !t.resuming }

// Started reports whether t has an attempt that has started and not ended.
func (t *Task[T]) Started() bool { return t.state >= Running || t.resuming }

// Away reports whether t has Started and is not Running.
func (t *Task[T]) Away() bool { return t.state == Suspended || t.resuming }

// Resuming reports whether t is on its way back from Suspended.
func (t *Task[T]) Resuming() bool { return t.resuming }

// Lent reports whether t keeps its slots for subtasks, and at which of its key's
// Loans they count.
func (t *Task[T]) Lent() (loans int16, ok bool) { return t.counted.Loans, t.lends && t.Away() }

// HeldByKey reports whether t is Queued, and waits for its key and not the limiter.
func (t *Task[T]) HeldByKey() bool { return t.state == Queued && !t.key.laneOf(t).ready }

// First returns the first task in the lane of t, which is Queued.
func (t *Task[T]) First() *Task[T] { return t.key.laneOf(t).queue.First() }

// Spared reports whether t outlasts the GiveUp of v.
func (t *Task[T]) Spared(v *rule.Verdict) bool {
	return v.Tried != nil && t.history.Owed(v.Tried)
}

// Ahead returns the number of jobs in front of t's own.
func (t *Task[T]) Ahead() int { return t.ahead }

// Key returns the name of t's key, which it has from Add until Forget.
func (t *Task[T]) Key() string { return t.key.name }

// Nesting returns how deep t lies.
func (t *Task[T]) Nesting() Nesting { return t.nesting }

// Priority returns t's priority.
func (t *Task[T]) Priority() int { return t.priority }

// Order returns t's place among the arrivals of its lane.
func (t *Task[T]) Order() int64 { return t.entry.Order }

// Init readies the zero Task.
func (t *Task[T]) Init(owner *T, weight, priority int, depth int16) {
	t.Owner, t.Weight, t.priority, t.nesting.Depth = owner, weight, priority, depth
}

// Leftovers are the memory of an ended Task that another can use.
type Leftovers struct{ extra *extra }

// Leftovers returns t's, cleared.
func (t *Task[T]) Leftovers() Leftovers {
	if t.extra != nil {
		*t.extra = extra{}
	}
	return Leftovers{t.extra}
}

// Reuse gives them to the zero Task.
func (t *Task[T]) Reuse(l Leftovers) { t.extra = l.extra }

// Due returns when t's delay ends, or 0.
func (t *Task[T]) Due() rule.Time {
	if t.timer == nil {
		return 0
	}
	return rule.Time(t.timer.Order)
}

// SetDue delays t, which must be Outside, until the given time at least.
func (t *Task[T]) SetDue(due rule.Time) {
	if due > t.Due() {
		if t.timer == nil {
			t.timer = new(queue.Entry[Task[T]])
		}
		t.timer.Order = int64(due)
	}
}

// TakePlaceOf makes t, which must be Outside, join the queue where old stood.
func (t *Task[T]) TakePlaceOf(old *Task[T]) {
	t.entry.Order, t.placing = old.entry.Order, samePlace
	if old.extra != nil {
		t.own().queuedAt = old.extra.queuedAt
	}
}

// Follow makes t, which must be Outside, join the queue one place after the given
// order. That takes no place from later arrivals, so a series of tasks that each
// follow the last alternates with them.
func (t *Task[T]) Follow(order int64) { t.entry.Order, t.placing = order, nextPlace }

// remember returns t's history, making it if need be.
func (t *Task[T]) remember() *rule.History {
	if t.history == nil {
		t.history = new(rule.History)
	}
	return t.history
}
